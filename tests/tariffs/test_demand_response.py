import pytest

from gridhelm.dispatch.expected_plan import expected_plan
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import score
from tests.backtest.histories import timeline
from tests.dispatch.worlds import World
from tests.sites import battery, charge, grid, site, state, window

LOSSY = battery(charge_efficiency=0.9)


def event(level_kw):
    return [window(3, 5, grid={"reward_below_kw": level_kw, "reward_per_kwh": 2})]


def test_the_battery_is_filled_for_an_event_and_the_plan_counts_on_the_reward():
    world = World(site(grid(import_limit_kw=200), LOSSY), 80, 0, 0.2)
    now = world.state(limits_ahead=event(60))
    grounds, dispatch = world.grounds(now), world.decide(now)
    plan = expected_plan(world.dispatcher, world.observation(now), now, grounds, dispatch)
    run = world.play(now, 5)
    assert run.between(3, 5).kw("grid_kw") == pytest.approx([30, 30])
    assert run.cost == pytest.approx(0.2 * (3 * 80 + 100 / 0.9 + 2 * 30) - 2 * 2 * 30)
    assert plan.plan_summary.costs.demand_response == pytest.approx(-120, rel=0.05)


def test_a_level_out_of_reach_moves_nothing_and_sheds_nothing():
    world = World(site(grid(import_limit_kw=200), LOSSY), 80, 0, 0.2)
    run = world.play(world.state(limits_ahead=event(25)), 5)
    assert run.cost == pytest.approx(0.2 * 5 * 80)


def test_a_scheduled_reward_is_in_the_backtest_and_its_bound():
    """Only the bound charges ahead, and so imports nothing in that hour."""
    row = {"from": "02:00", "to": "03:00", "grid": {"reward_below_kw": 50, "reward_per_kwh": 2}}
    history = timeline(
        site(grid(), battery(), schedule=[row | {"unless_needed": True}]), [(40, 0, 0.2, 0)] * 4
    )
    assert score(myopic_policy(history.site), history, [range(4)]).cost == pytest.approx(32 - 2 * 10)
    assert perfect_foresight_bound(history, [range(4)], UNTIL_PROVED) == pytest.approx(32 - 2 * 50)


@pytest.mark.parametrize(("level_kw", "grid_kw"), [(60, 30), (25, 90)])
def test_the_rule_gives_all_for_a_reward_within_reach(level_kw, grid_kw):
    """Otherwise it fills the battery under the billed peak."""
    plant = site(grid(demand_charges=[charge(floor_kw=90)]), battery())
    now = state(plant, time=event(0)[0]["start"], load_kw=80, ess={"soc": 0.6}, limits_ahead=event(level_kw))
    assert merit_order_decision(plant, now).grid_kw == pytest.approx(grid_kw)
