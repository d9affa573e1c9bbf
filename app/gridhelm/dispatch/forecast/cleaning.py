"""Telling wild readings from a site's own ups and downs, for all that reads the past.

A level belongs to a site once it has come on several days or has lasted some hours. A reading far beyond
all such levels is wild: a fault, a wrong unit, or a true event that says nothing of next week.
So daily spikes stay, and a new level is followed as soon as it lasts.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.state import SERIES

LASTING_HOURS = 3
RECURRING_DAYS = 3
WIDER_DAYS = RECURRING_DAYS * PAST_DAYS
MARGIN = 0.5
"""How far beyond the site's own range a reading may lie, as a share of that range."""
LEAST_RANGE_SHARE_OF_LEVEL = 0.25
DAYS_TO_KNOW_THE_RANGE = 5
"""With fewer, the margin is wider in proportion. With less than one, nothing is wild."""
LARGEST_GROWTH = 100
"""Over the median day's peak. More is a wrong unit, however long it lasts, until most days show it."""


@dataclass(frozen=True, slots=True)
class Fence:
    """What lies outside is wild."""

    low: float
    high: float

    def excludes(self, values: Array) -> Mask:
        return (values < self.low) | (values > self.high)


def clean_week(observation: Observation) -> Array:
    """[series][day][step], ending with the current step, and NaN where a reading is missing or wild.

    While the reading now is wild a new level may have begun, so the last hours are held at the fence.
    """
    week = _as_days(observation.past, _step_so_far(observation))
    for series, fence in _broken_fences(week).items():
        values = week[series].reshape(-1)
        if not fence.low <= values[-1] <= fence.high:
            latest = values[-_lasting_steps(week.shape[2]) :]
            latest.clip(fence.low, fence.high, out=latest)
        values[fence.excludes(values)] = np.nan
    return week


def wild_readings(observation: Observation) -> dict[str, Fence]:
    """The series whose reading now is wild, by name."""
    return {
        SERIES[series]: fence
        for series, fence in _broken_fences(_as_days(observation.past, observation.now)).items()
        if observation.now[series] < fence.low or observation.now[series] > fence.high
    }


def without_wild(values: Array, steps_per_day: int) -> Array:
    """A history with NaN for each wild reading. It has a row of SERIES for every step, and NaN in gaps.

    A reading must be wild both in the week around it and in the weeks around it, so a weekly peak stays.
    """
    days = math.ceil(len(values) / steps_per_day)
    padded = np.full((days * steps_per_day, len(SERIES)), np.nan)
    padded[: len(values)] = values
    read = padded.T.reshape(len(SERIES), days, steps_per_day).copy()
    fences = [
        _broken_fences(read[:, first : first + PAST_DAYS]) for first in range(max(1, days - PAST_DAYS + 1))
    ]
    for day, rows in enumerate(padded.reshape(days, steps_per_day, len(SERIES))):
        for series, fence in fences[min(max(day - PAST_DAYS // 2, 0), len(fences) - 1)].items():
            if (is_wild := fence.excludes(rows[:, series])).any():
                first = max(min(day - WIDER_DAYS // 2, days - WIDER_DAYS), 0)
                if wider := _broken_fences(read[series, None, first : first + WIDER_DAYS]):
                    rows[is_wild & wider[0].excludes(rows[:, series]), series] = np.nan
    return padded[: len(values)]


def _step_so_far(observation: Observation) -> Array:
    """The mean load and PV, so that a kettle or a cloud hardly moves the forecast, and the prices now."""
    if observation.earlier is None:
        return observation.now
    powers = np.vstack([observation.earlier, observation.now])[:, :2]
    counts = (~np.isnan(powers)).sum(axis=0)
    means = np.where(counts, np.nansum(powers, axis=0) / np.maximum(counts, 1), np.nan)
    return np.append(means, observation.now[2:])


def _as_days(past: Array, now: Array) -> Array:
    week = np.empty(past.shape[::-1], np.float32)
    week[:, :-1], week[:, -1] = past[1:].T, now
    return week.reshape(len(SERIES), PAST_DAYS, -1)


def _broken_fences(week: Array) -> dict[int, Fence]:
    """By series, for those that have a wild reading."""
    broken = {}
    extremes = zip(np.fmin.reduce(week, axis=2).tolist(), np.fmax.reduce(week, axis=2).tolist(), strict=True)
    for series, (lows, highs) in enumerate(extremes):
        troughs = sorted(low for low in lows if not math.isnan(low))
        peaks = sorted((high for high in highs if not math.isnan(high)), reverse=True)
        if len(peaks) < 2:
            continue
        rank = min(RECURRING_DAYS - 1, (len(peaks) + 1) // 3)
        size = max(abs(peaks[len(peaks) // 2]), abs(troughs[len(peaks) // 2]))
        most = LARGEST_GROWTH * size if size and len(peaks) >= RECURRING_DAYS else math.inf
        # Most weeks pass this narrowest fence, which saves sorting them.
        fence = _fence(troughs[rank], peaks[rank], most, MARGIN)
        if fence.low <= troughs[0] and peaks[0] <= fence.high:
            continue
        values = np.sort(week[series][~np.isnan(week[series])]).tolist()
        known_days, lasting = len(values) / week.shape[2], _lasting_steps(week.shape[2])
        if known_days >= 1:
            low, high = min(troughs[rank], values[lasting - 1]), max(peaks[rank], values[-lasting])
            broken[series] = _fence(
                low, high, most, MARGIN * max(1, DAYS_TO_KNOW_THE_RANGE / known_days) ** 2
            )
    return broken


def _fence(low: float, high: float, most: float, margin: float) -> Fence:
    low, high = max(low, -most), min(high, most)
    beyond = margin * (high - low + LEAST_RANGE_SHARE_OF_LEVEL * max(-low, high))
    return Fence(low - beyond, high + beyond)


def _lasting_steps(steps_per_day: int) -> int:
    return math.ceil(LASTING_HOURS * steps_per_day / 24)
