"""Joining the coming steps into stages: short where much changes or the time is near, and long elsewhere."""

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.plant.site import Site

WEIGHTS = np.array([1.0, 1.5, 1.5])
"""Of a change in the net load, the import price and the export price, each in units of its spread."""
CLOCK_WEIGHT = 0.15
"""Where nothing changes, stages end on the roundest hours."""
ROUND_MINUTES = np.array([480, 240, 120, 60, 30, 1])


def stage_starts(site: Site, first_step_of_day: int, means: Array, breaks: Mask, count: int) -> Indices:
    """The steps at which stages begin. `means` are [net load, import price, export price][step].

    Each edge between two steps is scored, and the best are kept. `breaks` by step are those that must be.
    """
    steps = np.arange(1, means.shape[1])
    if len(steps) < count:
        return np.arange(means.shape[1])
    spreads, levels = means.std(axis=1), np.abs(means).mean(axis=1)
    price_scale = spreads[1] + spreads[2] + 0.05 * levels[1]
    scales = np.array([spreads[0] + 0.1 * levels[0], price_scale, price_scale]) + 1e-12
    changes = WEIGHTS / scales @ np.abs(np.diff(means))
    is_round = ((first_step_of_day + steps) * site.step_minutes)[:, None] % ROUND_MINUTES == 0
    round_hours = np.maximum(ROUND_MINUTES[is_round.argmax(axis=1)] / 60, site.step_hours)
    scores = (changes * np.sqrt(round_hours) + CLOCK_WEIGHT * round_hours) / (1 + steps * site.step_hours)
    scores += 1e6 * (breaks[1:] | (steps == 1)) / steps
    return np.append(0, np.sort(steps[np.argsort(-scores, kind="stable")[: count - 1]]))
