"""Filling the gaps of the past week, down to a site of which nothing is known but the reading now."""

from functools import lru_cache

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.observation import AHEAD_DAYS
from gridhelm.plant.state import SERIES

SOLAR_NOON_HOUR, HALF_DAYLIGHT_HOURS = 12.75, 6.5
LOAD_PEAK_HOUR, LOAD_SWING = 15, 0.2
SHAPE_DOUBT = np.array([[1e-9], [0.05], [1e-9], [1e-9]], np.float32)
"""Keeps one PV reading at dawn from being scaled up to a huge noon."""


def fill_gaps(week: Array, known: Mask, ahead: Array, week_step: int, typical_week: Array | None) -> Array:
    """A missing reading is the typical one, moved by what the other days show at that time.

    `week` and `known` are [series][day][step] and end with `week_step`. `typical_week` is
    [series][step of the week], if training has seen the site.
    """
    if known.all():
        return week
    known_days = known.sum(axis=1, keepdims=True, dtype=np.float32)
    if typical_week is not None:
        typical = np.roll(typical_week, -week_step - 1, axis=1).reshape(week.shape)
    elif known_days.all():
        typical = np.zeros_like(known_days)
    else:
        typical = _guess_day(week, ahead, week_step)[:, None]
    shift = np.where(known, week - typical, 0).sum(axis=1, keepdims=True) / np.maximum(known_days, 1)
    return np.where(known, week, typical + shift)


def _guess_day(week: Array, ahead: Array, week_step: int) -> Array:
    """[series][step]: the EMS's forecast, and elsewhere a common shape at the level of all that is known."""
    day = week.shape[2]
    days = np.concatenate([week, ahead.T.reshape(len(SERIES), AHEAD_DAYS, day)], axis=1, dtype=np.float32)
    known = ~np.isnan(days)
    counts = known.sum(axis=1, dtype=np.float32)
    means = np.where(known, days, 0).sum(axis=1) / np.maximum(counts, 1)
    shapes = _common_shapes(day, (week_step + 1) % day)
    dark = (shapes == 0) & (counts > 0)
    wind = (means * dark).sum(axis=1, keepdims=True) / np.maximum(dark.sum(axis=1, keepdims=True), 1)
    # Least squares: level = Σ shape·(mean − wind) / Σ shape², over the times of day that are known.
    seen = shapes * (counts > 0)
    fit = (seen * (means - wind)).sum(axis=1, keepdims=True)
    level = fit / (np.square(seen).sum(axis=1, keepdims=True) + SHAPE_DOUBT)
    guess: Array = np.where(counts > 0, means, wind + level * shapes).astype(np.float32)
    return guess


@lru_cache(maxsize=512)
def _common_shapes(day: int, first_step: int) -> Array:
    """A load that is a little higher by day, the sun, and flat prices."""
    hour = (first_step + np.arange(day) + 0.5) % day * 24 / day
    load = 1 + LOAD_SWING * np.cos(np.pi * (hour - LOAD_PEAK_HOUR) / 12)
    sun = np.square(np.maximum(0, 1 - np.square((hour - SOLAR_NOON_HOUR) / HALF_DAYLIGHT_HOURS)))
    return np.array([load, sun, np.ones(day), np.ones(day)], np.float32)
