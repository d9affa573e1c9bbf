"""Cars, heaters and appliances in closed loop, on days whose best answer is plain."""

import numpy as np
import pytest

from gridhelm.plant.events import with_job
from gridhelm_training.convex.stored_history import stored_history
from tests.backtest.histories import timeline
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, at, battery, charge, grid, job, load, site, window

LOSSY = {"charge_efficiency": 0.95, "discharge_efficiency": 0.95}
CHEAP_NIGHT = hourly(0.4, (0, 5, 0.1))


@pytest.mark.parametrize("exact", [True, False])
def test_the_battery_does_not_empty_itself_into_the_car(exact):
    world = World(site(grid(), battery(capacity_kwh=20, **LOSSY), load()), 2, 0, CHEAP_NIGHT, exact=exact)
    run = world.play(world.state(18, ess={"soc": 0.8}, car=job(30, by_hour=31)), 13)
    assert run.between(18, 24).kw("car") == pytest.approx(0)
    assert run.between(18, 24).kw("ess") == pytest.approx(2)
    assert run.between(24, 29).kwh("car") == pytest.approx(30)


@pytest.mark.parametrize("step_minutes", [60, 15])
@pytest.mark.parametrize("min_kw", [0, 4, 10])
def test_a_car_with_no_battery_takes_its_cheapest_hours(step_minutes, min_kw):
    prices = hourly(0.3, (1, 2, 0.2), (3, 4, 0.1), (4, 5, 0.15), (6, 9, 0.01))
    world = World(site(grid(), load(min_kw=min_kw), step_minutes=step_minutes), 0, 0, prices)
    run = world.play(world.state(car=job(25, by_hour=6)), 6)
    assert run.kwh("car") == pytest.approx(25)
    # On or off for a whole hour, it cannot take just 5 kWh before its last.
    best = 10 * 0.1 + 10 * 0.15 + 5 * 0.2 if (min_kw, step_minutes) != (10, 60) else 2 + 1 + 5 * 0.15
    assert run.cost == pytest.approx(best, rel=0.03)


@pytest.mark.parametrize("step_minutes", [60, 15])
@pytest.mark.parametrize(("min_kw", "max_kw"), [(0, 7.4), (1.4, 7.4), (2, 2)])
@pytest.mark.parametrize("capacity_kwh", [4, 12])
def test_a_job_that_gains_nothing_by_waiting_runs_at_once(step_minutes, min_kw, max_kw, capacity_kwh):
    """The load alone empties the battery, so the car gains nothing from it. Waiting only risks an outage."""
    small = battery(capacity_kwh=capacity_kwh, charge_limit_kw=1, discharge_limit_kw=1, **LOSSY)
    car = load(min_kw=min_kw, max_kw=max_kw)
    world = World(site(grid(), small, car, step_minutes=step_minutes), 0.5, 0, 0.22, 0.06)
    run = world.play(world.state(ess={"soc": 0.9}, car=job(3.4, by_hour=8)), 1)
    assert run.kwh("car") == pytest.approx(min(3.4, max_kw))


def test_a_car_that_stays_for_days_waits_for_nights_beyond_the_forecast():
    world = World(site(grid(), load()), 0, 0, hourly(0.3, (2, 4, 0.1)))
    assert world.play(world.state(8, car=job(60, by_hour=104)), 72).cost == pytest.approx(60 * 0.1)


def test_a_car_takes_surplus_pv_and_no_more():
    world = World(site(grid(), load()), 2, hourly(0, (10, 15, 8)), 0.3, 0.05)
    run = world.play(world.state(8, car=job(27, by_hour=17)), 9)
    assert run.kwh("car") == pytest.approx(27)
    assert run.between(10, 15).kw("grid_kw").max() <= 1e-6
    assert run.between(10, 15).kwh("car") == pytest.approx(27)


@pytest.mark.parametrize("step_minutes", [60, 15])
@pytest.mark.parametrize("seed", range(4))
def test_an_appliance_starts_at_its_cheapest_whole_run(step_minutes, seed):
    prices = np.random.default_rng(seed).uniform(0.1, 0.5, 24)
    washer = load("washer", max_kw=2, min_kw=2, interruptible=False)
    world = World(site(grid(), washer, step_minutes=step_minutes), 0, 0, prices)
    run = world.play(world.state(washer=job(5, by_hour=9)), 9)
    by_step = prices[:9].repeat(60 // step_minutes)
    draws_kwh = np.diff(np.minimum(np.arange(0, 3.01, step_minutes / 60) * 2, 5))
    draws_kwh = draws_kwh[draws_kwh > 0]
    assert run.kwh("washer") == pytest.approx(5)
    assert run.cost == pytest.approx(np.correlate(by_step, draws_kwh).min(), rel=0.005)


@pytest.mark.parametrize("count", [2, 3, 8, 30])
def test_chargers_behind_a_tight_link_all_finish(count):
    """Together they need nine tenths of what the link can give, and the cheap hours come last."""
    cars = [load(f"car{each}") for each in range(count)]
    world = World(site(grid(import_limit_kw=4 * count), *cars), 0, 0, hourly(0.4, (6, 10, 0.1)))
    jobs = {car.name: job(36, by_hour=10) for car in cars}
    run = world.play(world.state(**jobs), 10)
    assert run.kwh("grid_kw") == pytest.approx(36 * count, rel=1e-3)
    assert run.cost <= 1.03 * count * (16 * 0.1 + 20 * 0.4)


@pytest.mark.parametrize(("seed", "count", "min_kw"), [(0, 12, 0), (1, 12, 0), (2, 12, 4), (3, 100, 0)])
def test_a_depot_costs_little_more_than_with_hindsight(seed, count, min_kw):
    rng = np.random.default_rng(seed)
    cars = [load(f"car{each}", max_kw=11, min_kw=min_kw) for each in range(count)]
    due = rng.integers(3, 13, len(cars))
    energy_kwh = (due * rng.uniform(1, 7, len(cars))).round()
    least_kw = max(energy_kwh[due <= hour].sum() / hour for hour in due)
    depot, prices = site(grid(import_limit_kw=1.1 * least_kw), *cars), rng.uniform(0.1, 0.4, 24)
    world = World(depot, 0, 0, prices)
    start = world.state(
        **{car.name: job(kwh, int(by)) for car, kwh, by in zip(cars, energy_kwh, due, strict=True)}
    )
    run = world.play(start, 12)
    assert run.cost <= 1.05 * world.least_cost(start, 12)


def test_a_car_is_charged_before_announced_load_shedding():
    world = World(site(grid(), load()), 0, 0, hourly(0.4, (3, 6, 0.1)))
    shedding = window(3, 5, grid={"available": False})
    run = world.play(world.state(car=job(30, by_hour=6), limits_ahead=[shedding]), 6)
    assert run.cost == pytest.approx(10 * 0.1 + 20 * 0.4)


def test_a_car_is_spread_so_that_it_sets_no_peak():
    world = World(site(grid(demand_charges=[charge()]), load(max_kw=22)), 10, 0, 0.2)
    start = world.state(car=job(40, by_hour=8), grid={"peak_kw": {"peak": 16}})
    run = world.play(start, 8)
    assert run.kwh("car") == pytest.approx(40)
    assert run.kw("grid_kw").max() <= 16.5


def test_the_battery_is_ready_for_a_car_that_usually_comes():
    """It comes at 18:00 for two hours at full power, of which the link can give half."""
    of = site(grid(import_limit_kw=10), CURTAILABLE, battery(capacity_kwh=24, **LOSSY), load())
    jobs = [("car", range(24 * day + 18, 24 * day + 20), 20.0) for day in range(14)]
    history = timeline(of, np.zeros((14 * 24, 4)), start=at(-14 * 24), jobs=jobs)

    def comes(now):
        return with_job(now, "car", 20, at(20)) if now.time == at(18) else now

    def delivered_kwh(weights):
        world = World(of, 5, 0, 0.3, weights=weights)
        return world.play(world.state(12), 8, events=comes).kwh("car")

    assert delivered_kwh({}) == pytest.approx(10)
    assert delivered_kwh(stored_history(history, history.stretches()).as_weights()) == pytest.approx(20)
