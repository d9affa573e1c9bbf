"""The critic in the MIP against the network that was trained."""

import pickle

import numpy as np
import pytest
import torch

from gridhelm.dispatch.convex.context import PRICE_UNIT, SIZE, WORTH
from gridhelm.dispatch.convex.controls import control_vector
from gridhelm.dispatch.convex.critic import ConvexCritic, day_one_critic
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork
from tests.sites import battery, charge, decision, generator, grid, running, site, state
from tests.untrained import untrained_weights

POWER_UNIT_KW = 40.0
LOSSY = {"charge_efficiency": 0.9, "discharge_efficiency": 0.95, "soc_min": 0.1, "soc_max": 0.9}
TIMED = generator("timed", min_kw=20, start_cost=3, min_up_minutes=180, min_down_minutes=120)
RAMPED = generator("ramped", cost_b=0.2, cost_c=1, ramp_up_kw_per_hour=30, ramp_down_kw_per_hour=30)
SITES = {
    "one battery": site(grid(), battery(**LOSSY)),
    "no battery": site(grid(), TIMED, RAMPED),
    "two of each": site(grid(), TIMED, RAMPED, battery(**LOSSY), battery("big", capacity_kwh=400)),
}


class Case:
    """A network with random weights, and a random context and state."""

    def __init__(self, of, seed):
        torch.manual_seed(seed)
        rng, self.site = np.random.default_rng(seed), of
        self.network = ValueNetwork(of, ConvexSettings(), POWER_UNIT_KW, torch.randn(50, SIZE)).eval()
        torch.nn.init.normal_(self.network.layers[-1].weight, std=0.4)
        weights = untrained_weights(of) | self.network.export() | {"power_unit_kw": np.array([POWER_UNIT_KW])}
        self.critic = ConvexCritic(of, weights)
        self.context = rng.standard_normal(SIZE).astype(np.float32)
        self.context[PRICE_UNIT] = 0.25
        self.context[WORTH] = np.sort(rng.uniform(0, 2, len(self.context[WORTH])))[::-1]
        assets = {b.name: {"soc": rng.uniform(0.2, 0.8)} for b in of.batteries}
        for unit in of.generators:
            minutes = {"minutes_in_state": float(rng.choice([60, 120, 600]))}
            assets[unit.name] = running(rng.uniform(20, 100), **minutes) if rng.random() < 0.6 else minutes
        self.state = state(of, load_kw=rng.uniform(50, 100), import_price=0.3, export_price=0.1, **assets)

    def value(self, after):
        controls = torch.tensor([[control_vector(self.site, after)]], dtype=torch.float32)
        parts = self.network(torch.from_numpy(self.context)[None], controls)
        return 0.25 * POWER_UNIT_KW * sum(parts).item()

    def plan(self):
        return self.critic.plan(self.state, self.context, UNTIL_PROVED)


@pytest.fixture(params=[(name, seed) for name in SITES for seed in range(4)], ids=str)
def case(request):
    return Case(SITES[request.param[0]], request.param[1])


def test_the_objective_is_the_true_cost_plus_the_forward_pass(case):
    plan = case.plan()
    outcome = step(case.site, case.state, plan.decision)
    assert plan.objective == pytest.approx(outcome.costs.total + case.value(outcome.after), abs=2e-3)


def test_no_sampled_decision_is_better_by_the_forward_pass(case):
    rng, limits, totals = np.random.default_rng(0), step_limits(case.site, case.state), []
    for _ in range(300):
        end = rng.integers(2)
        powers = {
            b.name: rng.random() * span[end]
            for b, span in zip(case.site.batteries, limits.batteries, strict=True)
        }
        for unit, allowed in zip(case.site.generators, limits.generators, strict=True):
            if rng.random() < 0.6:
                powers[unit.name] = rng.uniform(*allowed.running)
        sampled = decision(case.site, case.state.load_kw - sum(powers.values()), **powers)
        outcome = step(case.site, case.state, sampled)
        if not outcome.faults:
            totals.append(outcome.costs.total + case.value(outcome.after))
    assert len(totals) > 20
    assert case.plan().objective <= min(totals) + 2e-3


def test_no_weights_can_make_a_unit_idle_that_could_start_as_well():
    of = site(grid(), RAMPED.model_copy(update={"cost_b": 5, "cost_c": 0.01}), battery())
    points = [Case(of, seed).plan().decision.generators["ramped"] for seed in range(30)]
    assert any(not point.on for point in points)
    assert all(point.power_kw > 0 for point in points if point.on)


def test_a_stored_kwh_is_worth_the_slope_of_the_forward_pass():
    case = Case(SITES["two of each"], seed=1)
    worths = case.critic.value_per_kwh(case.state, case.context, case.plan().decision, case.state)
    for unit in case.site.batteries:
        now = case.state.batteries[unit.name]
        fuller = case.state.batteries | {
            unit.name: now.model_copy(update={"soc": now.soc + 0.05 / unit.capacity_kwh})
        }
        gain = case.value(case.state) - case.value(case.state.model_copy(update={"batteries": fuller}))
        assert worths[unit.name] == pytest.approx(gain / 0.05, abs=5e-3)


def test_a_critic_that_has_weighed_a_demand_charge_can_be_pickled_for_a_worker():
    billed = site(grid(demand_charges=[charge()]), battery())
    critic, now, readings = day_one_critic(billed), state(billed, load_kw=30), np.array([30, 0, 0.2, 0.1])
    seen = Observation(now.time, readings, np.tile(readings, (7 * 24, 1)), np.full((48, 4), np.nan))
    context = critic.context(seen, now)
    assert np.array_equal(pickle.loads(pickle.dumps(critic)).context(seen, now), context)
