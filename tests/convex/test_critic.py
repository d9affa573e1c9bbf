"""The critic in the MIP against the network that was trained."""

import numpy as np
import pytest
import torch

from gridhelm.dispatch.convex.critic import ConvexCritic, day_one_critic
from gridhelm.dispatch.convex.learned import features
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork
from tests.sites import battery, decision, generator, grid, running, site, state
from tests.untrained import random_network, untrained_weights

POWER_UNIT_KW = 40.0
LOSSY = {"charge_efficiency": 0.9, "discharge_efficiency": 0.95, "soc_min": 0.1, "soc_max": 0.9}
TIMED = generator("timed", min_kw=20, start_cost=3, min_up_minutes=180, min_down_minutes=120)
RAMPED = generator("ramped", cost_b=0.2, cost_c=1, ramp_up_kw_per_hour=30, ramp_down_kw_per_hour=30)
SITES = {
    "one battery": site(grid(), battery(**LOSSY)),
    "two of each": site(grid(), TIMED, RAMPED, battery(**LOSSY), battery("big", capacity_kwh=400)),
}


class Case:
    """A network with random weights, and a random past and state."""

    def __init__(self, of, seed):
        torch.manual_seed(seed)
        rng, self.site = np.random.default_rng(seed), of
        assets = {b.name: {"soc": rng.uniform(0.2, 0.8)} for b in of.batteries}
        for unit in of.generators:
            minutes = {"minutes_in_state": float(rng.choice([60, 120, 600]))}
            assets[unit.name] = running(rng.uniform(20, 100), **minutes) if rng.random() < 0.6 else minutes
        self.state = state(of, load_kw=rng.uniform(50, 100), import_price=0.3, export_price=0.1, **assets)
        readings = np.array(self.state.readings)
        past = np.tile(readings, (7 * 24, 1)) * rng.uniform(0.5, 1.5, (7 * 24, 4))
        seen = Observation(self.state.time, readings, past, np.full((48, 4), np.nan))
        plain = untrained_weights(of) | {"power_unit_kw": np.array([POWER_UNIT_KW])}
        self.context = ConvexCritic(of, plain).context(seen, self.state, {})
        read = torch.tensor(features(of, self.state, self.context, POWER_UNIT_KW))
        network = ValueNetwork(len(of.batteries), ConvexSettings(), read + torch.randn(50, len(read))).eval()
        torch.nn.init.normal_(network.layers[-1].weight, std=0.4)
        self.critic = ConvexCritic(of, plain | network.export())
        corrections = network(read[None])[0].detach().numpy()
        self.worths = self.context["end_prices"][:4] + self.context["price"][0] * corrections

    def total(self, first_step):
        return self.critic.plan(self.state, self.context, UNTIL_PROVED, first_step).objective

    def plan(self):
        return self.critic.plan(self.state, self.context, UNTIL_PROVED)


@pytest.fixture(params=[(name, seed) for name in SITES for seed in range(2)], ids=str)
def case(request):
    return Case(SITES[request.param[0]], request.param[1])


def test_the_served_network_is_the_one_that_was_trained(case):
    assert case.critic.end_worth(case.state, case.context) == pytest.approx(case.worths.clip(min=0), abs=1e-3)


@pytest.mark.parametrize(("correction", "soc"), [(-0.5, 0.0), (0.5, 1.0)])
def test_the_network_sets_what_is_left_at_the_end_of_the_horizon(correction, soc):
    """On a flat tariff the prior gives a kWh the tariff's price."""
    of = site(grid(export_limit_kw=0), battery())
    now = state(of, load_kw=40, import_price=0.2, ess={"soc": 0.5})
    seen, weights = Observation.alone(of, now), untrained_weights(of) | random_network(of, 0)
    seen.past[:] = now.readings
    critic = ConvexCritic(of, weights | {"worth.1.bias": np.full(4, correction)})
    plan = critic.plan(now, critic.context(seen, now, {}), UNTIL_PROVED)
    assert plan.values[critic.planner.model.columns["soc"][0, plan.problem.stages]] == pytest.approx(soc)


def test_no_sampled_decision_is_better(case):
    rng, limits, totals = np.random.default_rng(0), step_limits(case.site, case.state), []
    for _ in range(40):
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
            totals.append(case.total(sampled))
    assert len(totals) > 2
    assert case.plan().objective <= min(totals) + 2e-2


def test_no_weights_can_make_a_unit_idle_that_could_start_as_well():
    of = site(grid(), RAMPED.model_copy(update={"cost_b": 5, "cost_c": 0.01}), battery())
    points = [Case(of, seed).plan().decision.generators["ramped"] for seed in range(10)]
    assert any(not point.on for point in points)
    assert all(point.power_kw > 0 for point in points if point.on)


def test_a_stored_kwh_is_worth_the_price_at_which_it_will_be_used():
    """The battery is far too small for the dear hours, so one more kWh at its terminals saves 0.5 × 0.95."""
    of = site(grid(export_limit_kw=0), battery(charge_limit_kw=10, **LOSSY))
    now = state(of, load_kw=40, import_price=0.1, ess={"soc": 0.3})
    seen, critic = Observation.alone(of, now), day_one_critic(of)
    seen.past[:] = seen.ahead[:] = [40, 0, 0.1, 0]
    seen.ahead[:4, 2] = 0.5
    context = critic.context(seen, now, {})
    plan = critic.plan(now, context, UNTIL_PROVED)
    assert critic.value_per_kwh(now, context, plan)["ess"] == pytest.approx(0.5 * 0.95, rel=0.01)
