"""Decisions that are plainly right, and regret against hindsight where the future is known."""

from functools import cache, partial

import numpy as np
import pytest

from gridhelm.registry.loading import load_model
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm_training.closed_loop import day_one_policy, drive, model_policy
from gridhelm_training.demo import synthetic_history
from gridhelm_training.timeline import Timeline
from tests.dispatch.random_worlds import TRAITS, USUAL_PRICE, random_world
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, battery, grid, site, state

LOSSY = {"charge_efficiency": 0.95, "discharge_efficiency": 0.95}
SUN_KW = 90 * np.maximum(0, -np.cos(np.arange(24) * np.pi / 12))


@cache
def demo():
    registry = Registry(DEMO_REGISTRY)
    of = registry.site("demo")
    return of, load_model(registry, of).weights


@pytest.fixture(params=["day one", "trained"])
def demo_world(request):
    """The demo on a roomy link, with a real forecast's doubt."""
    of, weights = demo()
    of = of.model_copy(update={"grid": grid(import_limit_kw=500, export_limit_kw=500), "pv": CURTAILABLE})
    return partial(World, of, weights=weights if request.param == "trained" else {}, exact=False)


@pytest.mark.parametrize("hour", [3, 12, 18])
def test_an_empty_battery_charges_at_full_power_before_an_hour_in_which_export_pays_more(demo_world, hour):
    world = demo_world(50, 0, 2.8, hourly(0.5, (hour + 1, hour + 2, 11.5), hours=240))
    run = world.play(world.state(hour), 2)
    assert run.kw("ess") == pytest.approx([-100, 100 * 0.95**2])


@pytest.mark.parametrize("export_kw", [0, 20])
def test_no_pv_is_curtailed_while_the_battery_has_room(demo_world, export_kw):
    world = demo_world(40, 8 * SUN_KW, 3, 0.5)
    run = world.play(world.state(6, ess={"soc": 0.4}, grid={"export_limit_kw": export_kw}), 12)
    curtailing = [call for call in run if call.dispatch.outcome.curtailed_kw > 1e-3]
    assert len(curtailing) > 5
    for call in curtailing:
        power_kw = call.dispatch.decision.battery_kw["ess"]
        assert power_kw <= 0
        assert power_kw == pytest.approx(-100) or call.after.batteries["ess"].soc == pytest.approx(0.8)
    assert min(call.dispatch.value_per_kwh["ess"] for call in run) > -1e-4


def test_pv_is_stored_even_if_the_battery_will_fill_anyway(demo_world):
    world = demo_world(40, 8 * SUN_KW, 3, 0)
    dispatch = world.decide(world.state(8, grid={"export_limit_kw": 0}))
    assert dispatch.decision.battery_kw["ess"] == pytest.approx(-100)


@pytest.mark.parametrize("pv_kw", [0, SUN_KW], ids=["no PV", "PV"])
@pytest.mark.parametrize("price", [0.3, 2.5])
def test_on_a_flat_tariff_stored_energy_is_used_before_any_is_bought(demo_world, price, pv_kw):
    world = demo_world(40, pv_kw, price, price / 6)
    run = world.play(world.state(ess={"soc": 0.5}), 24)
    socs = [call.after.batteries["ess"].soc for call in run if call.dispatch.decision.grid_kw > 1e-3]
    assert socs
    assert max(socs) == pytest.approx(0.2)


@pytest.mark.parametrize("trained", [False, True])
def test_a_worn_battery_works_as_hard_as_a_new_one_of_what_is_left(trained):
    of = demo()[0]
    smaller = of.model_copy(update={"batteries": [of.batteries[0].model_copy(update={"capacity_kwh": 300})]})

    def given_kwh(plant, health):
        history = Timeline.from_history(plant, synthetic_history(plant, days=10, seed=1))
        policy = (
            model_policy(load_model(Registry(DEMO_REGISTRY), plant).dispatcher)
            if trained
            else day_one_policy(plant)
        )
        start = state(plant, time=history.time(168), ess={"state_of_health": health})
        return sum(
            max(0, each.decision.battery_kw["ess"])
            for each in drive(policy, history, range(168, 240), start=start)
        )

    worn_kwh = given_kwh(of, 0.6)
    assert worn_kwh == pytest.approx(given_kwh(smaller, 1), rel=0.2)
    assert worn_kwh > smaller.batteries[0].usable_kwh / 4


NOT_CONVEX = {"negative prices": 0.015, "export above import": 0.03, "feed-in tariff": 0.05}
POOLED = {"several batteries": 0.02, "jobs": 0.015, "jobs and no battery": 0.01, "windows": 0.01}


@pytest.mark.parametrize("trait", TRAITS)
def test_with_a_known_future_a_day_costs_little_more_than_the_optimum(trait):
    """As a share of what the day's load costs at the usual price."""
    world, start = random_world(trait, seed=0)
    bill = USUAL_PRICE * world.rows(start.time, 0, 24)[:, 0].sum()
    assert -1e-3 < world.regret(world.play(start, 24)) / bill < (NOT_CONVEX | POOLED).get(trait, 0.003)


def test_of_several_batteries_none_is_left_empty_when_the_power_of_all_is_needed():
    units = [battery("a", discharge_limit_kw=20), battery("b", discharge_limit_kw=20)]
    world = World(site(grid(import_limit_kw=30), *units), hourly(20, (5, 6, 70)), 0, hourly(0.2, (0, 5, 0.5)))
    run = world.play(world.state(a={"soc": 0.7}, b={"soc": 0.7}), 6)
    assert run.kwh("unbalance_kw") == pytest.approx(0, abs=1e-3)


def test_of_two_batteries_the_one_that_wears_less_does_the_work():
    units = [battery("tough", **LOSSY), battery("frail", wear_cost_per_kwh=0.3, **LOSSY)]
    world = World(site(grid(), *units), 30, 0, hourly(0.1, (4, 10, 0.3)))
    run = world.play(world.state(), 12)
    assert run.between(4, 10).kwh("tough") == pytest.approx(95)
    assert run.kw("frail") == pytest.approx(0)
