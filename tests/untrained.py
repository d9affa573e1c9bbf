"""Valid weights with nothing learned, for tests that need a model of any site at once."""

import numpy as np
import torch

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.forecast.stages import STAGES
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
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
