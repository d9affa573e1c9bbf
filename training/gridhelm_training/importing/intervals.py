"""Readings as rates that hold over intervals, and their means over a site's steps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm_training.importing.clock import Floats
from gridhelm_training.importing.options import StampPosition

JITTER = 1.5
"""A spacing up to this many times the usual one is a late reading, not a missing one."""
MIN_COVERAGE = 0.95
"""The share of a step that readings must cover for it to have a value."""


@dataclass(frozen=True)
class Intervals:
    """Sorted and not overlapping. Times are Unix seconds; a rate is kW or a price."""

    start: Floats
    end: Floats
    rate: Floats
    is_estimate: NDArray[np.bool_]

    def take(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Intervals":
        return Intervals(self.start[rows], self.end[rows], self.rate[rows], self.is_estimate[rows])

    @property
    def total_hours(self) -> float:
        """Rate × hours: kWh, for power."""
        return float(self.rate @ (self.end - self.start)) / 3600


def usual_spacing(spacing: Floats) -> Floats:
    """The median nearby, since a file may change its resolution part of the way through."""
    nearby = pd.Series(spacing).rolling(11, center=True, min_periods=1).quantile(0.5, interpolation="lower")
    return nearby.to_numpy(dtype=float)


def reading_spans(
    seconds: Floats, position: StampPosition, stated: Floats, hold_seconds: Floats
) -> tuple[Floats, Floats]:
    """Where each reading starts and ends.

    A stated length wins. Regular readings last their usual spacing. Irregular ones, as from a sensor that
    reports changes, last until the next if that comes within their `hold_seconds`.
    """
    if position == "end":
        ends, starts = reading_spans(-seconds[::-1], "start", stated[::-1], hold_seconds[::-1])
        return -starts[::-1], -ends[::-1]
    spacing = np.diff(seconds)
    usual = usual_spacing(spacing)
    multiples = spacing / usual
    is_regular = np.mean(np.abs(multiples - np.maximum(1, multiples.round())) < 0.05) > 0.8
    is_regular &= np.mean(multiples < JITTER) > 0.6
    longest = JITTER * usual if is_regular else np.maximum(JITTER * usual, hold_seconds[:-1])
    inferred = np.append(np.where(spacing <= longest, spacing, usual), usual[-1])
    # A period may be written to end at 00:14 or at 00:14:59 for 00:15.
    until_next = np.append(spacing, inferred[-1])
    reaches_next = (until_next - stated <= 60) & np.append(
        np.full(len(spacing), True), stated[-1] <= inferred[-1]
    )
    length = np.where(np.isnan(stated), inferred, np.where(reaches_next, until_next, stated))
    return seconds, seconds + length


def hold_limits(values: Floats, is_stepwise: bool, max_gap_seconds: float) -> Floats:
    """A tariff, or a sensor at 0 overnight, has no change to report for hours."""
    return np.where(is_stepwise | (values == 0), max(SECONDS_PER_DAY, max_gap_seconds), max_gap_seconds)


def fill_short_gaps(known: Intervals, max_gap_seconds: float) -> Intervals:
    """Each takes the mean of the rates on its two sides."""
    start, end = known.end[:-1], known.start[1:]
    short = (end > start) & (end - start <= max_gap_seconds)
    rate = (known.rate[:-1] + known.rate[1:]) / 2
    both = Intervals(
        np.append(known.start, start[short]),
        np.append(known.end, end[short]),
        np.append(known.rate, rate[short]),
        np.append(known.is_estimate, short[short]),
    )
    return both.take(np.argsort(both.start, kind="stable"))


def step_starts(first: float, last: float, step_seconds: int, phase: float) -> Floats:
    """Of all steps that touch the time from `first` to `last`."""
    return np.arange(first - (first - phase) % step_seconds, last, step_seconds, dtype=float)


def step_means(intervals: Intervals, step_seconds: int, phase: float) -> pd.DataFrame:
    """By each covered step's start: its mean `value`, its `coverage`, and whether it `is_filled` in."""
    starts = step_starts(intervals.start[0], intervals.end[-1], step_seconds, phase)
    # Cut at every edge of a step or an interval, so that each piece lies within one of each.
    cuts = np.unique(np.concatenate([starts, intervals.start, intervals.end]))
    owner = np.maximum(np.searchsorted(intervals.start, cuts[:-1], side="right") - 1, 0)
    inside = (cuts[:-1] >= intervals.start[owner]) & (cuts[:-1] < intervals.end[owner])
    step = np.searchsorted(starts, cuts[:-1], side="right") - 1
    share = np.diff(cuts) * inside / step_seconds

    def per_step(weights: Floats) -> Floats:
        return np.bincount(step, weights, len(starts)).astype(float)

    coverage = per_step(share)
    covered = coverage >= MIN_COVERAGE
    value = per_step(share * intervals.rate[owner])[covered] / coverage[covered]
    is_filled = per_step(share * intervals.is_estimate[owner])[covered] > 1 - MIN_COVERAGE
    return pd.DataFrame(
        {"value": value, "coverage": coverage[covered], "is_filled": is_filled}, starts[covered]
    )
