import random

import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.planner import Planner
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.events import with_job
from gridhelm.plant.physics import step
from tests.dispatch.critics import dispatch
from tests.sites import at, battery, decision, generator, grid, job, load, powers, site, state


def drawn_kw(plant, now, prices):
    """In closed loop with a critic that knows nothing of jobs."""
    planner, found = Planner(plant), []
    for price in prices:
        now = now.model_copy(update={"import_price": price})
        chosen = planner.plan(now).decision
        outcome = step(plant, now, chosen)
        assert (outcome.faults, outcome.costs.missed_jobs) == ([], 0)
        now, found = outcome.after, [*found, chosen.flexible_kw.get("car", 0)]
    return found


@pytest.mark.parametrize(
    ("unit", "prices", "expected"),
    [
        ({}, [1, 1, 1, 1, 1], [0, 0, 3, 10, 10]),
        ({"min_kw": 4}, [1, 1, 1, 1, 1], [0, 0, 4, 9, 10]),
        ({"min_kw": 10}, [-1, 1, 1, 1, 1], [10, 0, 0, 10, 3]),
        ({"min_kw": 10, "interruptible": False}, [-1, 1, 1, 1, 1], [10, 10, 3, 0, 0]),
        ({"min_kw": 10, "min_up_minutes": 120}, [-1, 1, 1, 1, 1], [10, 10, 0, 0, 3]),
        ({"min_kw": 10, "min_down_minutes": 120}, [-1, 1, -1, 1, 1], [10, 0, 0, 10, 3]),
        # A stop after the first hour would keep it off for too long.
        ({"min_kw": 10, "min_down_minutes": 180}, [-1, 1, 1, 1, 1], [10, 10, 3, 0, 0]),
    ],
)
def test_a_job_waits_no_longer_than_its_deadline_and_its_timers_allow(unit, prices, expected):
    plant = site(grid(), load(**unit))
    assert drawn_kw(plant, with_job(state(plant), "car", 23, at(5)), prices) == pytest.approx(expected)


def test_a_short_supply_serves_the_load_and_then_the_earliest_deadline():
    plant = site(grid(import_limit_kw=20), load("late"), load("soon"))
    now = state(plant, load_kw=6, late=job(20, 2), soon=job(12, 1))
    for found in (dispatch(plant, now).decision, merit_order_decision(plant, now)):
        outcome = step(plant, now, found)
        assert (found.flexible_kw, outcome.unbalance_kw) == ({"late": 4, "soon": 10}, 0)
        assert (outcome.costs.missed_jobs, list(outcome.after.flexible_loads)) == (20, ["late"])


def test_a_deadline_starts_an_engine_and_comes_before_the_reserve():
    plant = site(generator(max_kw=10, cost_b=99), load(), reserve_kw=5)
    found = dispatch(plant, state(plant, car=job(10, 1)))
    assert (powers(found.decision), found.outcome.reserve_miss_kw) == ({"gen": 10, "car": 10}, 5)


@pytest.mark.parametrize("power_kw", [0, 2, 7])
def test_the_check_refuses_too_little_for_the_deadline_and_more_than_is_owed(power_kw):
    plant = site(grid(), load())
    assert step(plant, state(plant, car=job(6, 1)), decision(plant, grid_kw=power_kw, car=power_kw)).faults


def test_the_rule_charges_early_from_the_grid_and_not_from_the_battery():
    plant = site(grid(), battery(), load())
    now = state(plant, load_kw=5, import_price=1, ess={"soc": 1}, car=job(30, 10))
    assert powers(merit_order_decision(plant, now)) == {"grid_kw": 10, "ess": 5, "car": 10}


@pytest.mark.parametrize("min_kw", [4.1, 11])
def test_a_depot_is_solved_within_a_few_nodes_and_close_to_its_bound(min_kw):
    def add_worth(m):
        return sum(rng.uniform(0.3, 0.5) * m.job_kwh[f, 0] for f in m.flexible_loads)

    rng, names = random.Random(0), [f"bay{number}" for number in range(100)]
    plant = site(grid(import_limit_kw=300), *(load(name, max_kw=11, min_kw=min_kw) for name in names))
    now = state(
        plant,
        load_kw=9.5,
        import_price=0.2,
        **{name: job(rng.uniform(12, 40), rng.randint(3, 12)) for name in names},
    )
    plan = Planner(plant, 1, add_worth).plan(now, solve_limits=SolveLimits(most_nodes=20))
    assert step(plant, now, plan.decision).faults == []
    assert plan.decision.grid_kw > 300 - min_kw
    assert plan.objective - plan.lower_bound < 11 * 0.3
