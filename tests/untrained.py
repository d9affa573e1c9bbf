"""Valid weights with nothing learned, for tests that need a model of any site at once."""

import numpy as np
import torch

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.convex.learned import features
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.forecast.stages import STAGES
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, cold_state
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork
from gridhelm_training.forecast.networks import QuantileNetworks


def untrained_weights(site: Site, seed: int = 0) -> Weights:
    """It expects the past week's mean day, and has no value network."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        forecaster = QuantileNetworks()
    return {
        **forecaster.export(),
        "typical_week": np.zeros((len(SERIES), 7 * site.steps_per_day), np.float32),
        "scenario_ranks": np.tile(np.arange(QUANTILES, dtype=np.int8), (2, STAGES, 1)),
        "power_unit_kw": np.array([site.supply_kw / 4 or 1.0]),
    }


def random_network(site: Site, seed: int) -> Weights:
    """A value network that may wish for anything. A site with no battery has none."""
    if not site.batteries:
        return {}
    state = cold_state(site)
    context = ConvexCritic(site, {}).context(Observation.alone(site, state), state, {})
    read = torch.tensor(features(site, state, context, site.supply_kw / 4 or 1.0)[None])
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = ValueNetwork(len(site.batteries), ConvexSettings(), read)
        torch.nn.init.normal_(network.layers[-1].bias, std=3)
    return network.export()
