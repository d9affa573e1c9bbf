"""Random critics for any site, and a toy site whose best policy is known."""

from itertools import pairwise

import numpy as np

from gridhelm.dispatch.dqn.critic import VECTOR
from gridhelm.dispatch.dqn.encoding import CONTEXT
from gridhelm.dispatch.dqn.networks import network_weights
from gridhelm.dispatch.network import Layer, Network
from gridhelm_training.dqn.scaling import fit_encoding
from gridhelm_training.dqn.settings import PRESETS
from gridhelm_training.learner import TrainingJob
from tests.backtest.histories import timeline
from tests.sites import battery, grid, site

NO_CONTEXT = {VECTOR: np.zeros(len(CONTEXT), np.float32)}

TOY = site(grid(export_limit_kw=0), battery(capacity_kwh=40, charge_limit_kw=40, discharge_limit_kw=40))
TOY_DAY_WITHOUT_BATTERY = 12 * 40 * (0.1 + 0.5)
TOY_DAY_AT_BEST = 24 * 40 * 0.1

TINY = {
    "episodes": 2,
    "width": 8,
    "actor_width": 8,
    "warm_up_steps": 48,
    "collect_steps": 24,
    "batch_size": 32,
}


def toy_timeline(days=5):
    """A load of 40 kW, and cheap and dear hours in turn: the battery can carry every dear one."""
    return timeline(TOY, [(40, 0, 0.1, 0), (40, 0, 0.5, 0)] * 12 * days)


def job(history, seed=0):
    return TrainingJob(history, history.stretches(), [], seed, workers=1, progress=False)


def settings(preset="default", **changes):
    return PRESETS[preset].model_copy(update=changes)


def random_weights(of, readings, hidden, seed=0):
    """The biases are small, so most neurons change sign among the allowed actions."""
    rng = np.random.default_rng(seed)
    encoding = fit_encoding(
        of, settings(), np.array(readings, float), np.zeros((len(readings), len(CONTEXT)))
    )
    observed, actions = len(encoding.observed), encoding.action_size
    weights = encoding.weights() | {"reward_scale": np.ones(1)}
    for name, sizes in {"actor": [observed, 4, actions], "critic": [observed + actions, *hidden, 1]}.items():
        layers = [
            Layer(rng.normal(0, 1.5 / np.sqrt(n + 1), (n, m)).T, rng.normal(0, 0.1, m))
            for n, m in pairwise(sizes)
        ]
        weights |= network_weights(Network(layers), name)
    weights["critic.0.weight"][:observed] *= 0.2
    return weights


def linear_weights(of, now, slopes):
    """Q = 100 + slopes · action, in money."""
    weights = random_weights(of, [now.readings], [1])
    first = np.append(np.zeros(len(weights["encoding.observed"])), slopes)[:, None]
    layers = [Layer(first.T, np.array([100.0])), Layer(np.ones((1, 1)), np.zeros(1))]
    return weights | network_weights(Network(layers), "critic")
