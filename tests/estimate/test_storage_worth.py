"""The first estimate of a stored kWh's worth, by hand and against the many-step formulation."""

import numpy as np
import pytest

from gridhelm.dispatch.estimate.experience import Experience
from gridhelm.dispatch.estimate.first_estimate import FirstEstimate
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.forecast.forecast import Forecast, PastWeek
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.planner import Planner
from gridhelm.plant.site import Pv
from tests.dispatch.random_worlds import random_world
from tests.sites import CURTAILABLE, at, battery, generator, grid, site, state, window

ROOMY = {"capacity_kwh": SEGMENTS * 10, "charge_limit_kw": 500, "discharge_limit_kw": 500}
"""Each segment holds 10 kWh."""
REFILL = (0, 900, 0.2)
WIDE = grid(import_limit_kw=1000)


def worths(of, *scenarios, export_price=0.0, **live):
    """A scenario's coming hours are rows of load, PV and import price."""
    load_kw, pv_kw, prices = (
        np.array(scenarios, np.float32).transpose(2, 1, 0).repeat(QUANTILES // len(scenarios), axis=2)
    )
    week, price = np.zeros(168), prices[:, 0].astype(float)
    forecast = Forecast(
        1.0,
        np.ones(len(price)),
        load_kw,
        pv_kw,
        price,
        0 * price + export_price,
        np.zeros((0, 4)),
        PastWeek(week, week, week == 0),
    )
    return FirstEstimate(of, Experience.from_weights({}))(state(of, **live), None, forecast).storage_per_kwh


def steps(*levels):
    """Each is a count of segments and their worth. The rest are worth nothing."""
    worth = [each for count, each in levels for _ in range(count)]
    return pytest.approx(worth + [0] * (SEGMENTS - len(worth)), rel=0.01, abs=1e-5)


def test_energy_serves_the_dearest_hours_first_and_is_worthless_once_the_sun_will_refill():
    of = site(WIDE, CURTAILABLE, battery(**ROOMY))
    assert worths(of, [(30, 0, 0.5), (20, 0, 0.2), REFILL]) == steps((3, 0.5), (2, 0.2))


def test_energy_is_worth_no_more_than_buying_it_before_it_is_needed():
    of = site(WIDE, CURTAILABLE, battery(**ROOMY, charge_efficiency=0.8))
    assert worths(of, [(0, 0, 0.2), (30, 0, 0.5), REFILL]) == steps((3, 0.2 / 0.8))


def test_losses_and_wear_come_off_and_a_generator_sets_the_price_on_an_island():
    of = site(
        generator(cost_b=0.3), CURTAILABLE, battery(**ROOMY, discharge_efficiency=0.5, wear_cost_per_kwh=0.1)
    )
    assert worths(of, [(20, 0, 0), (0, 900, 0)]) == steps((4, 0.5 * (0.3 - 0.1)))
    assert worths(of, [(20, 0, 0), (0, 900, 0)], gen={"fuel_price": 2}) == steps((4, 0.5 * (0.6 - 0.1)))


def test_a_peak_above_the_link_is_priced_by_its_chance():
    of = site(grid(import_limit_kw=100), CURTAILABLE, battery(**ROOMY), unbalance_cost_per_kwh=10)
    assert worths(of, [(120, 0, 0.2), REFILL], [(0, 0, 0.2), REFILL]) == steps((2, 10 / 2), (10, 0.2 / 2))


def test_a_live_discharge_limit_leaves_less_for_the_dear_hour():
    of = site(WIDE, CURTAILABLE, battery(**ROOMY))
    assert worths(of, [(30, 0, 0.5), (20, 0, 0.2), REFILL], ess={"discharge_limit_kw": 10}) == steps(
        (1, 0.5), (1, 0.2)
    )


def test_energy_that_may_not_be_exported_is_worth_only_the_load():
    day, prices = [(20, 0, 0.5), REFILL], np.array([0.4, 0])
    free, bound = (
        site(grid(allow_battery_export=may), CURTAILABLE, battery(**ROOMY)) for may in (True, False)
    )
    assert worths(free, day, export_price=prices) == steps((2, 0.5), (10, 0.4))
    assert worths(bound, day, export_price=prices) == steps((2, 0.5))


def test_energy_that_may_not_be_bought_keeps_its_worth_through_a_cheap_hour():
    of = site(grid(allow_grid_charging=False), CURTAILABLE, battery(**ROOMY))
    assert worths(of, [(0, 0, 0.2), (30, 0, 0.5), REFILL]) == steps((3, 0.5))


def test_a_shared_inverter_limits_what_a_cheap_hour_can_refill():
    of = site(WIDE, Pv(curtailable=True, inverter_kw=20), battery(**ROOMY, shares_pv_inverter=True))
    assert worths(of, [(0, 0, 0.2), (30, 0, 0.5), (30, 0, 0.5), REFILL]) == steps((2, 0.5), (2, 0.2))


def test_two_hours_in_which_export_pays_more_both_earn_their_whole_price():
    of = site(grid(), CURTAILABLE, battery(**ROOMY | {"discharge_limit_kw": 100}))
    found = worths(of, [(0, 0, 0.3), (0, 0, 0.3), REFILL], export_price=np.array([1.2, 1.0, 0]))
    assert found == steps((10, 1.2), (10, 1.0))


def test_a_feed_in_tariff_that_a_battery_may_not_earn_adds_nothing_to_its_worth():
    of = site(grid(allow_battery_export=False), CURTAILABLE, battery(**ROOMY))
    assert worths(of, [(20, 0, 0.3), (20, 0, 0.3), REFILL], export_price=np.array([0.6, 0.6, 0])) == steps(
        (4, 0.3)
    )


def test_room_before_a_negative_price_is_worth_that_price():
    of = site(grid(import_limit_kw=30, export_limit_kw=0), CURTAILABLE, battery(**ROOMY))
    assert worths(of, [(0, 0, -0.1), *[(30, 0, 0.2)] * 8]) == steps((SEGMENTS - 3, 0.2), (3, -0.1))


def test_an_announced_outage_is_worth_the_unbalance_cost():
    of, outage = site(WIDE, CURTAILABLE, battery(**ROOMY)), window(1, 2, grid={"available": False})
    assert worths(of, [(30, 0, 0.2), (20, 0, 0.2), REFILL], limits_ahead=[outage]) == steps((3, 10), (2, 0.2))


def test_a_generator_that_only_stands_by_changes_nothing():
    days = [(10, 0, 0.3)] * 6
    alone, backed = (
        worths(site(WIDE, battery(**ROOMY, charge_efficiency=0.8), *more), days)
        for more in ([], [generator(cost_b=2)])
    )
    assert backed == pytest.approx(alone)
    assert backed.max() < 0.3


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "trait", ["plain", "tight link", "windows", "no grid charging", "no battery export", "shared inverter"]
)
def test_the_worth_is_what_the_many_step_formulation_saves_with_more_charge(trait, seed):
    world, now = random_world(trait, seed)
    unit, planner = world.site.batteries[0], Planner(world.site, 48, break_ties=False)
    forecast = world.dispatcher.forecast(world.observation(now))
    found = FirstEstimate(world.site, Experience.from_weights({}))(
        now, world.observation(now), forecast
    ).storage_per_kwh

    def cost_from(soc):
        charged = {"ess": now.batteries["ess"].model_copy(update={"soc": soc})}
        return world.least_cost(now.model_copy(update={"time": at(1), "batteries": charged}), 48, planner)

    costs = [cost_from(soc) for soc in np.linspace(unit.soc_min, unit.soc_max, 5)]
    saved_per_kwh = -np.diff(costs) / (unit.usable_kwh / 4)
    assert found.reshape(4, -1).mean(axis=1) == pytest.approx(saved_per_kwh, rel=0.04, abs=0.005)
