"""How a site's net load moves through a day, as a Markov chain that is counted from past days.

A node is a level of the net load in one stage, with the recent hours light, usual or heavy for that level.
Each past day is shared among the nodes around it, and its weight is added to the moves between them.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from gridhelm.dispatch.arrays import Array

LOADS, RECENTS = 9, 3
"""A stage has so many levels of net load, each with so many of the recent hours."""
RECENT_HOURS = 1.5
RECENT_DEVIATIONS = 1.6
"""Between the nodes of the recent hours."""
LOWEST_DEVIATIONS = 2.5
"""Below the mean. No peak comes of a rare dip, so no level is spent on it."""
VARIANTS, VARIANT_WEIGHTS = np.array([-1, 0, 1]), np.array([0.25, 0.5, 0.25])
SHIFT_HOURS, GROWTH = 0.25, 0.4
"""Each day counts in three variants: earlier or later by the first, and lighter or heavier by the second
over the root of the number of days."""
GROWTH_PER_SPREAD = 2.5
"""Days that are much alike vary less: by at most so many times the spread of their peaks."""
BORROWED = (1e-2, 1e-5, 1e-9)
"""A node that few days passed borrows moves: of its own load, of the loads beside it, and of any."""


@dataclass(frozen=True, slots=True)
class LoadChain:
    net_kw: Array
    pv_kw: Array
    """[stage][node]"""
    moves: Array
    """[stage][node][next node]: chances. The last stage's lead into the next day."""
    scales: Array
    """[stage]: where its nodes lie, as `_shares` reads it."""
    mean_kw: Array
    """[stage]"""
    scatter: float
    """How far the days lie from their mean, as a share of the net load. Both are root mean squares."""

    @classmethod
    def counted(cls, load_kw: Array, pv_kw: Array, weights: Array) -> Self:
        """Powers are [day][stage]. Days of weight 0 only say what went before and after the others."""
        stages, used = load_kw.shape[1], np.flatnonzero(weights)
        weights = weights[used] / weights.sum()
        peaks_kw, rarity = load_kw[used].max(axis=1), weights @ weights
        spread = np.sqrt(
            weights @ np.square(peaks_kw / (weights @ peaks_kw + 1e-9) - 1) + (GROWTH * rarity**2) ** 2
        )
        growths = 1 + VARIANTS * min(GROWTH, GROWTH_PER_SPREAD * spread) * np.sqrt(rarity)
        shifts = round(SHIFT_HOURS * stages / 24) * VARIANTS[(np.arange(len(used))[:, None] + VARIANTS) % 3]
        rows = np.arange(stages + 1)[:, None, None] + stages * used[:, None] + shifts
        weights = np.outer(weights, VARIANT_WEIGHTS).ravel().astype(np.float32)

        def paths(load_kw: Array, pv_kw: Array) -> Array:
            """[stage][day and variant]"""
            net_kw = load_kw.take(rows, mode="clip") * growths - pv_kw.take(rows, mode="clip")
            return np.asarray(net_kw.reshape(stages + 1, -1), np.float32)

        recent = (np.convolve(each.ravel(), _fading(24 / stages))[: each.size] for each in (load_kw, pv_kw))
        net_kw, recent_kw = paths(load_kw, pv_kw), paths(*recent)
        scales = _scales(net_kw[:-1], recent_kw[:-1], weights)
        shares = _shares(np.vstack([scales, scales[:1]]).T[:, :, None], net_kw, recent_kw)
        passed = (shares[:-1] * weights[:, None]).mT
        levels_kw = (scales[:, :1] + scales[:, 1:2] * np.arange(LOADS, dtype=np.float32)).repeat(RECENTS, 1)
        mean_pv_kw = np.vecdot(passed, -paths(0 * load_kw, pv_kw)[:-1, None]) / (passed.sum(axis=2) + 1e-12)
        mean_kw = net_kw[:-1] @ weights
        apart_kw, size_kw = (
            np.sqrt(np.square(each).mean(axis=0) @ weights)
            for each in (net_kw[:-1] - mean_kw[:, None], net_kw[:-1])
        )
        return cls(
            levels_kw,
            np.maximum(mean_pv_kw, -levels_kw),
            _chances(passed @ shares[1:]),
            scales,
            mean_kw,
            float(apart_kw / (size_kw + 1e-9)),
        )

    def shares(self, stage: int, latest_kw: Array) -> Array:
        """[node]: how much each stands for a site with this net load in its latest stages, newest first."""
        weights = _fading(24 / len(self.scales))
        return _shares(self.scales[stage], latest_kw[0], np.float32(latest_kw[: len(weights)] @ weights))


def nearness(position: Array | float, points: int) -> Array:
    """[…][point]: weights that interpolate between the points 0, 1, 2 and so on, and hold at both ends."""
    within = np.minimum(np.maximum(position, 0), points - 1)[..., None]
    weights: Array = np.maximum(1 - np.abs(within - np.arange(points, dtype=np.float32)), 0)
    return weights


@cache
def _fading(stage_hours: float) -> Array:
    """Weights on the latest stages, newest first, that give the recent load."""
    weights = np.exp(-np.arange(0, 3 * RECENT_HOURS, stage_hours) / RECENT_HOURS)
    shares: Array = weights / weights.sum()
    return shares


def _scales(net_kw: Array, recent_kw: Array, weights: Array) -> Array:
    """The lowest level and the step to the next; the line of recent on net load, and the step across it."""
    mean_kw, mean_recent_kw = net_kw @ weights, recent_kw @ weights
    more_kw, more_recent_kw = net_kw - mean_kw[:, None], recent_kw - mean_recent_kw[:, None]
    least_kw = 1e-3 * np.abs(net_kw).max() + 1e-6
    variance = np.square(more_kw) @ weights + least_kw**2
    slope = (more_kw * more_recent_kw) @ weights / variance
    across_kw = np.sqrt(np.square(more_recent_kw - slope[:, None] * more_kw) @ weights) + least_kw
    lowest_kw = np.maximum(net_kw.min(axis=1), mean_kw - LOWEST_DEVIATIONS * np.sqrt(variance))
    step_kw = np.maximum(net_kw.max(axis=1) - lowest_kw, least_kw) / (LOADS - 1)
    intercept_kw = mean_recent_kw - slope * mean_kw
    return np.column_stack([lowest_kw, step_kw, intercept_kw, slope, RECENT_DEVIATIONS * across_kw])


def _shares(scales: Array, net_kw: Array | np.float32, recent_kw: Array | np.float32) -> Array:
    """[…][node]: of the four nodes around each point, by how near it is to them."""
    lowest_kw, step_kw, intercept_kw, slope, across_kw = scales
    by_load = nearness((net_kw - lowest_kw) / step_kw, LOADS)
    by_recent = nearness((recent_kw - intercept_kw - slope * net_kw) / across_kw + (RECENTS - 1) / 2, RECENTS)
    shares: Array = (by_load[..., :, None] * by_recent[..., None, :]).reshape(*by_load.shape[:-1], -1)
    return shares


def _chances(counts: Array) -> Array:
    by_node = counts.reshape(len(counts), LOADS, RECENTS, -1)
    own = by_node.sum(axis=2, keepdims=True)
    beside = np.pad(own, [(0, 0), (1, 1), (0, 0), (0, 0)])
    lenders = (own, beside[:, :-2] + beside[:, 2:], own.sum(axis=1, keepdims=True))
    borrowed = sum(share * each for share, each in zip(BORROWED, lenders, strict=True))
    counts = (by_node + borrowed).reshape(counts.shape)
    chances: Array = counts / counts.sum(axis=2, keepdims=True)
    return chances
