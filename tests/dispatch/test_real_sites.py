"""Random sites with every rule at once. GRIDHELM_TEST_CASES=100000 makes this the long run."""

import os

import pytest

from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Planner
from gridhelm.plant.physics import step
from tests.dispatch.critics import FlatCritic, at_worth
from tests.dispatch.random_cases import RealCases
from tests.dispatch.ranked_oracle import RankedStep

STATES_PER_SITE = 8
SITES = int(os.environ.get("GRIDHELM_TEST_CASES", "800")) // 20
TOLERANCE_KW = 1e-3


@pytest.mark.parametrize("seed", range(SITES))
def test_the_solver_and_the_rule_reach_what_an_outside_solver_does_at_each_rank(seed):
    cases = RealCases(seed, tame=True, heat=True)
    site, planner = cases.site, Planner(cases.site, break_ties=False)
    for _ in range(STATES_PER_SITE // 2):
        state = cases.state()
        best, plan = RankedStep(site, state).best(), planner.plan(state)
        solved = RankedStep(site, state).best(plan.decision)
        ruled = RankedStep(site, state).best(merit_order_decision(site, state))
        ranks = [name for name in best if name not in ("set-points", "reserve", "cost")]
        # With true costs alone, an overload has no price. test_following.py checks the set-points.
        if max(best["set-points"], solved["set-points"]) > TOLERANCE_KW:
            continue
        # No engine charges a battery to its target where the grid may not.
        if site.generators and site.grid and not site.grid.allow_grid_charging and state.limits_ahead:
            ranks = [name for name in ranks if name not in state.batteries]
        elif len(site.batteries) < 2:
            assert solved == pytest.approx(best, rel=1e-5, abs=10 * TOLERANCE_KW)
        assert step(site, state, plan.decision).costs.total == pytest.approx(
            solved["cost"], rel=1e-5, abs=10 * TOLERANCE_KW
        )
        for found in (solved, ruled):
            assert [found[name] for name in ranks] == pytest.approx(
                [best[name] for name in ranks], abs=TOLERANCE_KW
            )


@pytest.mark.parametrize("seed", range(SITES))
def test_no_size_or_conflict_defeats_the_solver_or_the_rule(seed):
    cases = RealCases(seed, tame=False, heat=True)
    dispatcher = Dispatcher(cases.site, FlatCritic(cases.site, steps=4 if seed % 2 else 1))
    for _ in range(STATES_PER_SITE):
        state = cases.state()
        solved = dispatcher.decide(state, at_worth(cases.price * cases.rng.choice([0, 0.5, -0.5])))
        assert solved.status != "fallback", solved.warnings[-1].message
        ruled = dispatcher.decide_by_rule(state, "a test")
        assert abs(solved.outcome.unbalance_kw) == pytest.approx(abs(ruled.outcome.unbalance_kw), abs=2e-4)


@pytest.mark.parametrize("seed", [3, 67, 95, 163, 232, 294, 321, 373, 378])
def test_a_look_ahead_decides_where_its_later_stages_rule_out_the_first_step_that_the_balance_needs(seed):
    cases = RealCases(seed, tame=bool(seed % 2), heat=True)
    dispatcher = Dispatcher(cases.site, day_one_critic(cases.site))
    for _ in range(STATES_PER_SITE):
        state = cases.state().in_force()
        solved = dispatcher.decide(state, dispatcher.grounds(Observation.alone(cases.site, state), state))
        assert solved.status != "fallback", solved.warnings[-1].message
        ruled = dispatcher.decide_by_rule(state, "a test")
        assert abs(solved.outcome.unbalance_kw) == pytest.approx(abs(ruled.outcome.unbalance_kw), abs=2e-4)
