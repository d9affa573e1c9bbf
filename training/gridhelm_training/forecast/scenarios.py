"""Scenarios that join the quantiles of the stages as errors really hang together: a Gaussian copula."""

from itertools import product

import numpy as np
import torch

from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.forecast.stages import STAGES
from gridhelm_training.forecast.examples import POWERS, Examples
from gridhelm_training.forecast.networks import QuantileNetworks

MOST_CASES = 4000
PAIRS = QUANTILES // 2
SWEEPS = 12
LEAST_TELLING_SPREAD = 0.3


def error_correlation(networks: QuantileNetworks, examples: Examples) -> Array:
    """Of load's and PV's errors in all stages, as ranks. Stages with no doubt, as PV's nights, are mute."""
    rows = torch.arange(min(len(examples.targets), MOST_CASES * STAGES))
    with torch.no_grad():
        quantiles = torch.cat([networks(examples, part)[POWERS] for part in torch.split(rows, 4096)], dim=1)
    targets = examples.targets[rows].T[POWERS]
    telling = (quantiles[..., -1] - quantiles[..., 0] > LEAST_TELLING_SPREAD) & ~targets.isnan()
    ranks = ((quantiles < targets[..., None]).float().mean(dim=2) - 0.5) * telling
    ranks, counted = (
        each.reshape(2, -1, STAGES).transpose(0, 1).flatten(1).double() for each in (ranks, telling)
    )
    covariance = (ranks.T @ ranks) / (counted.T @ counted + 1)
    deviation = covariance.diagonal().sqrt().clamp(min=1e-6)
    correlation: Array = (covariance / deviation / deviation[:, None]).clamp(-1, 1).fill_diagonal_(1).numpy()
    return correlation


def drawn_ranks(correlation: Array, rng: np.random.Generator) -> Indices:
    """[load, PV][stage][scenario]: each stage uses each quantile once. The second half mirrors the first."""
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    halves = eigenvectors * np.sqrt(eigenvalues.clip(min=1e-6)) @ rng.standard_normal((2 * STAGES, PAIRS))
    ranks: Indices = np.hstack([halves, -halves]).argsort(axis=1).argsort(axis=1)
    return ranks.reshape(2, STAGES, QUANTILES)


def fitted_ranks(correlation: Array, start: Indices) -> Indices:
    """Reorders one stage at a time while the scenarios' correlation gets nearer. Near stages count most."""
    middle = (QUANTILES - 1) / 2
    ranks = start.reshape(2 * STAGES, QUANTILES)[:, :PAIRS] - middle
    target, weight = correlation * (ranks[0] @ ranks[0]), np.tile(1 / (8 + np.arange(STAGES)), 2)
    moves = _swaps_and_mirrorings(PAIRS)
    for stage in np.tile(np.arange(2 * STAGES), SWEEPS):
        options, others = moves @ ranks[stage], np.arange(2 * STAGES) != stage
        misfit = np.square(options @ ranks[others].T - target[stage, others]) @ weight[others]
        ranks[stage] = options[misfit.argmin()]
    return (np.hstack([ranks, -ranks]) + middle).astype(np.int8).reshape(start.shape)


def _swaps_and_mirrorings(size: int) -> Array:
    """Matrices that swap two entries or none, with or without a change of their signs."""
    moves = []
    for first, second, sign in product(range(size), range(size), (1, -1)):
        move = np.eye(size)
        move[[first, second]] = sign * move[[second, first]]
        moves.append(move)
    return np.array(moves)
