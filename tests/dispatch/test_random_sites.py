"""Any site in any state gets a right decision. GRIDHELM_TEST_CASES=100000 makes this the long run."""

import os
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.observation import Observation
from tests.dispatch import oracle
from tests.dispatch.critics import FlatCritic, at_worth
from tests.dispatch.random_cases import Cases
from tests.untrained import random_network, untrained_weights

STATES_PER_SITE = 20
SITES = int(os.environ.get("GRIDHELM_TEST_CASES", "400")) // STATES_PER_SITE
HARD_FOR_THE_SOLVER = (107, 800, 1829, 1860, 2183, 2236, 2939, 3055, 3200, 3250, 4693, 4892, 4910, 5566)
TOLERANCE_KW = 1e-4


def dispatcher_and_grounds(cases, seed):
    """By turns: the default critic, a flat one that may wish for anything, and that after three steps."""
    site, rng = cases.site, cases.rng
    if seed % 3:
        flat = Dispatcher(site, FlatCritic(site, steps=1 if seed % 3 == 1 else 3))
        return flat, lambda _: at_worth(cases.price * rng.choice([0, 0, 0.5, -0.5, 100]))
    weights = untrained_weights(site) | (random_network(site, seed) if seed % 2 else {})
    dispatcher = Dispatcher(site, ConvexCritic(site, weights))

    def grounds(state):
        time = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=365 * rng.random())
        return dispatcher.grounds(replace(Observation.alone(site, state), timestamp=time), state)

    return dispatcher, grounds


def check(site, state, dispatch, *, best_reserve):
    least_unbalance_kw, least_miss_kw = oracle.least_misses(site, state)
    unbalance_kw, miss_kw = oracle.misses_of(site, state, dispatch.decision)
    outcome, flows = dispatch.outcome, dispatch.decision.battery_kw.values()
    assert abs(unbalance_kw) == pytest.approx(least_unbalance_kw, abs=TOLERANCE_KW)
    assert not best_reserve or miss_kw <= least_miss_kw + TOLERANCE_KW
    assert (outcome.unbalance_kw, outcome.reserve_miss_kw) == pytest.approx((unbalance_kw, miss_kw), abs=2e-6)
    assert min(flows, default=0) > -TOLERANCE_KW or max(flows) < TOLERANCE_KW, "one battery charges another"
    cost = oracle.cost_of(site, state, dispatch.decision, outcome.unbalance_kw)
    assert outcome.costs.total == pytest.approx(cost, rel=1e-6, abs=1e-12)
    warned = {notice.code for notice in dispatch.warnings}
    assert least_miss_kw < TOLERANCE_KW or not best_reserve or "reserve_miss" in warned
    assert least_miss_kw > 0 or not best_reserve or "reserve_miss" not in warned
    assert least_unbalance_kw > 0 or not warned & {"surplus", "unserved_load"}


@pytest.mark.parametrize("seed", sorted({*range(SITES), *HARD_FOR_THE_SOLVER}))
def test_the_solver_and_the_rule_keep_every_limit_and_miss_by_the_least(seed):
    cases = Cases(seed)
    site, (dispatcher, grounds) = cases.site, dispatcher_and_grounds(cases, seed)
    for _ in range(STATES_PER_SITE):
        state = cases.state()
        solved = dispatcher.decide(state, grounds(state))
        assert solved.status != "fallback", solved.warnings[-1].message
        check(site, state, solved, best_reserve=True)
        # The rule does not search commitments, so minimum powers can cost it some reserve.
        unhindered = all(not g.min_kw and not g.ramp_down_kw_per_hour for g in site.generators)
        check(site, state, dispatcher.decide_by_rule(state, "a test"), best_reserve=unhindered)
