"""What is known at the time of a decision: the readings now, the past week, and any forecast."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

PAST_DAYS = 7
AHEAD_DAYS = 2
PARTS_PER_STEP = 4
MOST_DAYS_KEPT = 24
SECONDS_PER_DAY = 86_400
PRICE_HOLDS_S = 3600


@dataclass(frozen=True, slots=True)
class Observation:
    """Each array has the columns of SERIES, and NaN for what is not known."""

    timestamp: datetime
    now: Array
    past: Array
    """A row for each step of the PAST_DAYS before this step."""
    ahead: Array
    """A row for each step of the AHEAD_DAYS after this step."""


def forecast_steps(site: Site, timestamp: datetime, now: Array, times_s: Array, points: Array) -> Array:
    """An EMS's forecast as `Observation.ahead`. `times_s` are the points' rising Unix times.

    A value stands until the next point of its series, and the last for as long as the one before it.
    """
    step_s = 60 * site.step_minutes
    ahead = np.full((AHEAD_DAYS * site.steps_per_day, len(SERIES)), np.nan)
    edges_s = step_s * np.arange(1.0, len(ahead) + 2)
    given = ~np.isnan(points)
    for series in np.flatnonzero(given.any(axis=0)):
        starts_s, values = times_s[given[:, series]] - timestamp.timestamp(), points[given[:, series], series]
        end_s = 2 * starts_s[-1] - starts_s[-2] if len(starts_s) > 1 else starts_s[-1] + step_s
        if SERIES[series].endswith("price") and 0 < starts_s[0] <= PRICE_HOLDS_S:
            knots_s, values = (
                np.concatenate([[0], starts_s, [end_s]]),
                np.concatenate([[now[series]], values]),
            )
        else:
            knots_s = np.concatenate([starts_s, [end_s]])
        integral = np.concatenate([[0], np.cumsum(values * (knots_s[1:] - knots_s[:-1]))])
        covered_s = np.minimum(np.maximum(edges_s, knots_s[0]), end_s)
        sums, seconds = np.diff(np.interp(covered_s, knots_s, integral)), np.diff(covered_s)
        np.divide(sums, seconds, out=ahead[:, series], where=seconds >= step_s / 2)
    return ahead


class RecentReadings:
    """What a site has sent, one mean a step. Not thread-safe.

    A step is cut into parts and each part keeps its earliest reading. So the result is the same in any
    order of arrival, and repeated or bunched calls do not outweigh the rest.
    """

    def __init__(self, step_minutes: int) -> None:
        self._step_s = 60 * step_minutes
        self._steps_per_day = SECONDS_PER_DAY // self._step_s
        self._no_readings = np.full((self._steps_per_day, len(SERIES)), np.nan, np.float32)
        self._days: OrderedDict[int, tuple[Array, Array]] = OrderedDict()

    def is_news(self, timestamp: datetime) -> bool:
        """Whether `record` would keep a reading of that time."""
        day, step, part, second = self._place(timestamp)
        return day not in self._days or not self._days[day][0][step, part, 0] <= second

    def record(self, timestamp: datetime, readings: Sequence[float]) -> None:
        """`readings` follow SERIES, with NaN for one that must not be learned from."""
        if not self.is_news(timestamp):
            return
        day, step, part, second = self._place(timestamp)
        parts, means = self._day(day)
        parts[step, part] = (second, *readings)
        for series, values in enumerate(parts[step, :, 1:].T.tolist()):
            known = [value for value in values if not math.isnan(value)]
            means[step, series] = sum(known) / len(known) if known else math.nan

    def holds(self, day: int) -> bool:
        """Whether that UTC day, counted from 1970, is in memory. The least recently used days make room."""
        return day in self._days

    def week_before(self, timestamp: datetime) -> Array:
        """As `Observation.past`."""
        today, step, _, _ = self._place(timestamp)
        days = range(today - PAST_DAYS, today + 1)
        means = [self._day(day)[1] if day in self._days else self._no_readings for day in days]
        return np.concatenate(means)[step : step + PAST_DAYS * self._steps_per_day]

    def _place(self, timestamp: datetime) -> tuple[int, int, int, int]:
        day, second = divmod(math.floor(timestamp.timestamp()), SECONDS_PER_DAY)
        step, into_step_s = divmod(second, self._step_s)
        return day, step, into_step_s * PARTS_PER_STEP // self._step_s, second

    def _day(self, day: int) -> tuple[Array, Array]:
        if day not in self._days:
            parts = np.full((self._steps_per_day, PARTS_PER_STEP, 1 + len(SERIES)), np.nan, np.float32)
            self._days[day] = parts, self._no_readings.copy()
            if len(self._days) > MOST_DAYS_KEPT:
                self._days.popitem(last=False)
        self._days.move_to_end(day)
        return self._days[day]
