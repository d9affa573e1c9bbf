"""Announced limits and outages in closed loop, on days whose best answer is plain."""

import numpy as np
import pytest

from gridhelm.plant.events import with_grid
from gridhelm_training.convex.stored_history import stored_history
from tests.backtest.histories import timeline
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, at, battery, generator, grid, site, window

LOSSY = {"charge_efficiency": 0.9, "discharge_efficiency": 0.9}
OFF = {"available": False}
CHEAP_AT_2 = hourly(0.3, (2, 4, 0.28))
"""Too little apart to pay for a lossy battery's cycle."""


@pytest.mark.parametrize(("step_minutes", "by_hour"), [(60, 18), (15, 17.75), (60, 17.5)])
def test_a_target_is_reached_at_the_cheapest_hours(step_minutes, by_hour):
    of = site(grid(), battery(**LOSSY), step_minutes=step_minutes)
    world = World(of, 20, 0, hourly(0.3, (13, 15, 0.28)))
    storm = window(by_hour, 20, batteries={"ess": {"soc_min": 1}})
    run = world.play(world.state(11, ess={"soc": 0.4}, limits_ahead=[storm]), 9)
    assert run.between(0, by_hour).soc() == pytest.approx(1)
    assert run.between(15, 20).kw("ess") == pytest.approx(0, abs=1e-3)
    assert run.between(0, 13).kw("ess").min() >= 0


def test_the_battery_is_full_before_a_diesels_planned_work():
    of = site(generator(max_kw=60), battery(**LOSSY))
    world, work = World(of, 23), window(8, 12, generators={"gen": OFF})
    run = world.play(world.state(limits_ahead=[work]), 14)
    assert run.between(0, 8).soc() == pytest.approx(1)
    assert run.kwh("unbalance_kw") == pytest.approx(4 * 23 - 90)


@pytest.mark.parametrize(
    ("step_minutes", "start", "until"), [(60, 6, 8), (15, 6, 8), (15, 6.25, 8.25), (15, 6.75, 7.25)]
)
def test_load_shedding_is_prepared_for_at_the_cheapest_hours_and_no_further(step_minutes, start, until):
    world = World(site(grid(), battery(**LOSSY), step_minutes=step_minutes), 20, 0, CHEAP_AT_2)
    run = world.play(world.state(1, limits_ahead=[window(start, until, grid=OFF)]), 8)
    needed_kwh = 20 * (until - start) / 0.81
    assert run.kwh("unbalance_kw") == 0
    assert needed_kwh - 1e-3 <= -run.between(2, 4).kwh("ess") <= needed_kwh + 5
    assert run.between(4, start).kwh("ess") == pytest.approx(0, abs=2)


def test_load_shedding_off_the_hour_is_prepared_for_on_an_hourly_site():
    world = World(site(grid(), battery(**LOSSY)), 20, 0, CHEAP_AT_2)
    run = world.play(world.state(1, limits_ahead=[window(6.5, 8.5, grid=OFF)]), 8, minutes=30)
    assert run.kwh("unbalance_kw") == 0
    assert -run.between(0, 6.5).kwh("ess") <= 60 / 0.81 + 5, "for the three steps that it touches"


@pytest.mark.parametrize(("step_minutes", "start"), [(60, 12), (15, 12), (15, 12.5)])
def test_room_is_kept_for_the_pv_that_an_export_cap_would_waste(step_minutes, start):
    of = site(grid(), CURTAILABLE, battery(), step_minutes=step_minutes)
    world = World(of, 10, hourly(0, (9, 16, 50)), 0.3, 0.1)
    cap = window(start, start + 2, grid={"export_limit_kw": 0})
    run = world.play(world.state(9, ess={"soc": 0.5}, limits_ahead=[cap]), 7)
    assert run.kwh("curtailed_kw") == pytest.approx(0, abs=0.5)
    assert run.soc() == pytest.approx(1)


@pytest.mark.parametrize("exact", [True, False])
def test_an_outage_with_negative_prices_ahead_neither_curtails_nor_drains(exact):
    of = site(grid(), CURTAILABLE, battery(capacity_kwh=400, **LOSSY))
    world = World(of, 20, hourly(0, (9, 16, 55)), *[hourly(0.2, (11, 16, -0.1))] * 2, exact=exact)
    run = world.play(world.state(10, ess={"soc": 0.3}, grid=OFF), 6)
    assert run.kw("ess") == pytest.approx([-35] * 6)


def test_a_derating_is_expected_to_last_unless_its_end_is_announced():
    world = World(site(grid(), battery(**LOSSY)), hourly(10, (4, 6, 50)), 0, 0.3)
    derated = {"import_limit_kw": 30}
    run = world.play(world.state(grid=derated), 6)
    assert run.kwh("unbalance_kw") == 0
    assert run.between(4, 6).kwh("ess") >= 40 - 1e-6
    ending = world.state(grid=derated, limits_ahead=[window(-1, 3, grid=derated)])
    assert world.play(ending, 6).kw("ess") == pytest.approx(0)


def test_a_battery_with_a_lower_charge_limit_begins_sooner():
    world = World(
        site(grid(), battery()), hourly(0, (6, 7, 50)), 0, [0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.9] + [0.1] * 17
    )
    run = world.play(world.state(ess={"charge_limit_kw": 12.5}), 7)
    assert run.kw("ess") == pytest.approx([0, 0, -12.5, -12.5, -12.5, -12.5, 50], abs=0.1)


def outages_learned(of, days_with_one):
    """From 30 days, some of them without the grid from 19:00 to 21:00."""
    rows = [24 * day + hour for day in days_with_one for hour in (19, 20)]
    history = timeline(of, np.zeros((30 * 24, 4)), start=at(-30 * 24), outages=rows)
    return stored_history(history, history.stretches()).as_weights()


def test_charge_is_kept_for_the_hour_at_which_outages_come():
    of, prices = site(grid(), battery(**LOSSY)), hourly(0.2, (6, 19, 0.4))

    def evening(weights):
        world = World(of, 20, 0, prices, weights=weights)
        return world.play(
            world.state(6, ess={"soc": 1}),
            15,
            events=lambda now: with_grid(now, not at(19) <= now.time < at(21)),
        )

    assert evening(outages_learned(of, [])).kwh("unbalance_kw") == pytest.approx(40)
    learned = evening(outages_learned(of, range(0, 30, 3)))
    assert learned.kwh("unbalance_kw") == 0
    assert learned.between(6, 14).kwh("ess") > 20, "what no outage needs is still used"


def test_nothing_is_kept_for_outages_that_would_be_announced():
    of = site(grid(outages_announced=True), battery(**LOSSY))
    world = World(of, 20, 0, hourly(0.2, (6, 19, 0.4)), weights=outages_learned(of, range(0, 30, 3)))
    assert world.play(world.state(6, ess={"soc": 1}), 13).soc() == pytest.approx(0, abs=1e-6)


def test_the_charge_of_a_car_that_is_away_is_not_counted_on_for_load_shedding():
    world = World(site(grid(), battery(**LOSSY), battery("car", **LOSSY)), 10, 0, hourly(0.3, (6, 12, 0.4)))
    ahead = [window(6, 20, batteries={"car": OFF}), window(12, 18, grid=OFF)]
    run = world.play(world.state(6, ess={"soc": 1}, car={"soc": 0.9}, limits_ahead=ahead), 12)
    assert run.kwh("unbalance_kw") == 0
    assert run.between(6, 12).kwh("ess") == pytest.approx(90 - 60, abs=4)
