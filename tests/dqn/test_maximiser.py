"""The MIP against a forward pass, and against decisions that the independent oracle allows."""

import itertools

import numpy as np
import pytest

from gridhelm.dispatch.dispatcher import Dispatcher, Grounds
from gridhelm.dispatch.dqn import search
from gridhelm.dispatch.dqn.action_set import Boxes
from gridhelm.dispatch.dqn.bounds import bound
from gridhelm.dispatch.dqn.critic import VECTOR, DqnCritic
from gridhelm.dispatch.network import Layer, Network
from gridhelm.dispatch.solver import UNTIL_PROVED, SolveLimits
from gridhelm_training.dqn.policies import critic_policy
from tests.backtest.histories import timeline
from tests.dispatch import oracle
from tests.dispatch.random_cases import Cases
from tests.dqn.support import NO_CONTEXT, random_weights
from tests.sites import battery, generator, grid, powers, running, site, state

SAMPLES = 4000
PLANT = site(grid(import_limit_kw=10, export_limit_kw=10), generator(min_kw=20), generator("big"), battery())
BUSY = state(PLANT, load_kw=110, import_price=0.2, gen=running(50), big=running(50), ess={"soc": 0.5})


def q_of(critic, weights, now, powers_kw, on):
    """For a row of powers a sample: generators, then batteries."""
    encoding = critic.encoding
    switches = np.tile([2.0 * on[g] - 1 for g in encoding.switched], (len(powers_kw), 1))
    observed = np.tile(encoding.observe(now, NO_CONTEXT[VECTOR]), (len(powers_kw), 1))
    values = np.hstack([observed, (powers_kw - encoding.rest_kw(now)) / encoding.unit_kw, switches])
    for n in range(sum(name.startswith("critic.") for name in weights) // 2):
        total = values @ weights[f"critic.{n}.weight"] + weights[f"critic.{n}.bias"]
        values = np.maximum(total, 0)
    return total[:, 0]


def q_of_decision(critic, weights, now, decision):
    points = decision.generators.values()
    powers_kw = [point.power_kw for point in points] + list(decision.battery_kw.values())
    return q_of(critic, weights, now, np.array([powers_kw]), [point.on for point in points])[0]


def feasible_samples(of, now, rng):
    """By commitment, rows of powers with the least unbalance and reserve miss. Many lie on a limit."""
    least_kw, least_miss_kw = oracle.least_misses(of, now)
    (grid_low, grid_high), (pv_low, pv_high) = oracle.grid_range(of, now), oracle.pv_range(of, now)
    batteries = [oracle.battery_range(of, b, now.batteries[b.name]) for b in of.batteries]
    for commitment in oracle.commitments(of, now):
        low, high = np.reshape([option or (0, 0) for option in commitment] + batteries, (-1, 2)).T
        drawn = low + (high - low) * rng.uniform(-0.2, 1.2, (SAMPLES, len(low))).clip(0, 1)
        ends = now.load_kw - grid_high - pv_high - least_kw, now.load_kw - grid_low - pv_low + least_kw
        for unit in rng.permutation(len(low)):
            total = drawn.sum(axis=1)
            drawn[:, unit] = (drawn[:, unit] + total.clip(*ends) - total).clip(low[unit], high[unit])
        total, stored = drawn.sum(axis=1), drawn[:, len(commitment) :]
        firm_kw = total + (now.load_kw - total - pv_high).clip(grid_low, grid_high)
        miss_kw = of.reserve_kw + firm_kw - oracle._firm_rating(of, now, commitment)
        allowed = (np.abs(total.clip(*ends) - total) < 1e-9) & (miss_kw <= least_miss_kw + 1e-9)
        allowed &= (stored >= 0).all(axis=1) | (stored <= 0).all(axis=1)
        yield drawn[allowed], [option is not oracle.OFF for option in commitment]


@pytest.mark.parametrize("seed", range(40))
def test_the_mips_q_is_the_forward_pass_and_no_feasible_action_beats_it(seed):
    cases, rng = Cases(seed, most_generators=3), np.random.default_rng(seed)
    hidden = [[12], [10, 8], [6, 6, 6]][seed % 3]
    weights = random_weights(cases.site, [cases.readings() for _ in range(20)], hidden, seed)
    critic = DqnCritic(cases.site, weights)
    for now in (cases.state() for _ in range(4)):
        plan = critic.plan(now, NO_CONTEXT, UNTIL_PROVED)
        unbalance_kw, miss_kw = oracle.misses_of(cases.site, now, plan.decision)
        least = pytest.approx(oracle.least_misses(cases.site, now), abs=1e-4)
        assert plan.proved
        assert (abs(unbalance_kw), miss_kw) == least
        assert -plan.objective == pytest.approx(q_of_decision(critic, weights, now, plan.decision), abs=1e-4)
        tried = [q_of(critic, weights, now, *each) for each in feasible_samples(cases.site, now, rng)]
        assert np.concatenate(tried).max() <= -plan.objective + 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_narrowing_leaves_the_optimum_of_the_mip_over_all_actions(seed, monkeypatch):
    """So many neurons stay open without it that they are tightened by LP and go to branch and cut."""
    critic = DqnCritic(PLANT, random_weights(PLANT, [BUSY.readings], [20, 16], seed))
    narrowed = critic.plan(BUSY, NO_CONTEXT, UNTIL_PROVED)
    monkeypatch.setattr(search, "MOST_ROUNDS", 1)
    assert critic.plan(BUSY, NO_CONTEXT, UNTIL_PROVED).objective == pytest.approx(
        narrowed.objective, abs=1e-5
    )


def test_bounds_hold_throughout_each_box():
    rng = np.random.default_rng(0)
    layers = [
        Layer(rng.normal(size=(m, n)), rng.normal(size=m)) for n, m in itertools.pairwise([3, 9, 9, 9, 1])
    ]
    low = rng.uniform(-1, 1, (50, 3))
    high = low + rng.uniform(0, 1, (50, 3)) ** 3
    bounds = bound(layers, Boxes(low, high))
    points = low + (high - low) * rng.uniform(-0.2, 1.2, (500, 50, 3)).clip(0, 1)
    *hidden, q = (each.T.reshape(500, 50, -1) for each in Network(layers).sums(points.reshape(-1, 3).T))
    hidden = np.concatenate(hidden, axis=2)
    assert ((bounds.low - 1e-9 <= hidden) & (hidden <= bounds.high + 1e-9)).all()
    assert (q[..., 0] <= bounds.height + (bounds.slopes * points).sum(axis=2) + 1e-9).all()


def test_out_of_time_the_decision_still_keeps_every_limit():
    critic = DqnCritic(PLANT, random_weights(PLANT, [BUSY.readings], [20, 16]))
    dispatch = Dispatcher(PLANT, critic).decide(BUSY, Grounds(NO_CONTEXT), SolveLimits(deadline=0))
    assert dispatch.status == "time_limit"
    assert oracle.misses_of(PLANT, BUSY, dispatch.decision) == pytest.approx((0, 0), abs=1e-6)


def test_a_critic_solved_by_hand_with_and_without_the_balance():
    """Q = relu(SOC's input + 5) + relu(discharge / 50): it wants all 50 kW, and the bus takes only 30."""
    home = site(grid(export_limit_kw=10), battery())
    now = state(home, load_kw=20, import_price=0.2, ess={"soc": 0.75})
    weights = random_weights(home, [now.readings], [2]) | {
        "critic.0.weight": np.eye(2),
        "critic.0.bias": np.array([5.0, 0.0]),
        "critic.1.weight": np.ones((2, 1)),
        "critic.1.bias": np.zeros(1),
        "reward_scale": np.array([15.0]),
    }
    dispatch = Dispatcher(home, DqnCritic(home, weights)).decide(now, Grounds(NO_CONTEXT))
    assert powers(dispatch.decision) == pytest.approx({"ess": 30, "grid_kw": -10})
    assert dispatch.value_per_kwh == pytest.approx({"ess": 15 * 2 / 100})
    observation = timeline(home, [now.readings]).observation(0)
    assert powers(critic_policy(home, weights)(now, observation)) == pytest.approx(
        {"ess": 50, "grid_kw": -10}
    )
