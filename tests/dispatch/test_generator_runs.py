"""A look-ahead pays for whole starts. Each world repeats one day."""

import pytest

from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, battery, generator, grid, site


def starts(run):
    return sum(call.dispatch.decision.generators["gen"].on > call.state.generators["gen"].on for call in run)


def test_a_small_shortage_before_sunrise_is_covered_by_one_run():
    engine = generator(max_kw=4, min_kw=1, cost_b=0.5, cost_c=0.8, start_cost=0.7)
    plant = site(engine, battery(capacity_kwh=20), CURTAILABLE, step_minutes=30)
    world = World(plant, 2, hourly(0, (8, 17, 8)))
    run = world.play(world.state(0, ess={"soc": 0.525}), 9)
    # Of the night's 16 kWh the battery holds 10.5. The rest takes three steps.
    assert (starts(run), run.kwh("unbalance_kw")) == (1, 0)
    assert run.cost == pytest.approx(0.7 + 1.5 * 0.8 + 5.5 * 0.5, rel=0.02)


def test_with_no_sun_a_diesel_cycles_the_battery_and_does_not_idle_beside_it():
    engine = generator(max_kw=40, min_kw=10, cost_b=0.5, cost_c=5, start_cost=6)
    world = World(site(engine, battery(capacity_kwh=120), reserve_kw=5), 10)
    run = world.play(world.state(ess={"soc": 1}), 32)
    # At best it runs four hours at full power in each sixteen.
    assert starts(run) == 2
    assert run.kw("gen")[run.kw("gen") > 0] == pytest.approx(40)


@pytest.mark.parametrize(("load_kw", "cost", "runs"), [(2, 4 * 0.8, 0), (40, 6 + 2 * 4 + 80 * 0.4, 1)])
def test_a_site_buys_ahead_where_a_run_is_too_small_to_pay_for_its_start(load_kw, cost, runs):
    """At full power a kWh of the engine costs 0.575, and 4 kWh would cost 14. The grid asks 0.8 before."""
    engine = generator(max_kw=40, min_kw=10, cost_b=0.4, cost_c=4, start_cost=6)
    prices = hourly(0.1, (0, 1, 0.8), (1, 3, 9))
    world = World(site(grid(), engine, battery()), hourly(0, (1, 3, load_kw)), 0, prices)
    run = world.play(world.state(ess={"soc": 0}), 3)
    assert (starts(run), run.cost) == (runs, pytest.approx(cost, rel=0.02))
