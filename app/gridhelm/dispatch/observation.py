"""What is known at the time of a decision: the readings now, the past week, and any forecast."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm.dispatch.arrays import Array
from gridhelm.plant.clock import step_start
from gridhelm.plant.site import MINUTES_PER_DAY, Site
from gridhelm.plant.state import SERIES

PAST_DAYS = 7
AHEAD_DAYS = 2
MOST_DAYS_KEPT = 24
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
    earlier: Array | None = None
    """A row for each earlier reading of this step."""
    expected_steps: int = 0
    """In a plan: so many of the last steps of `past` are only expected."""


def add_tariff(site: Site, time: datetime, ahead: Array) -> None:
    """Fills in the prices that `Observation.ahead` lacks, for a decision at that time."""
    if site.grid and site.grid.tariff:
        next_s = step_start(site, time).timestamp() + 60 * site.step_minutes
        site.grid.fill_from_tariff(
            ahead[:, SERIES.index("import_price") :], site.zone, site.step_minutes, next_s
        )


def forecast_steps(site: Site, timestamp: datetime, now: Array, times_s: Array, points: Array) -> Array:
    """An EMS's forecast as `Observation.ahead`. `times_s` are the points' rising Unix times.

    A value holds until the next point of its series, and the last for the time between the last two.
    """
    step_s = 60 * site.step_minutes
    ahead = np.full((AHEAD_DAYS * site.steps_per_day, len(SERIES)), np.nan)
    into_step_s = (timestamp - step_start(site, timestamp)).total_seconds()
    edges_s = step_s * np.arange(1.0, len(ahead) + 2) - into_step_s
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
        integral = np.concatenate([[0], (values * (knots_s[1:] - knots_s[:-1])).cumsum()])
        covered_s = np.minimum(np.maximum(edges_s, knots_s[0]), end_s)
        so_far, seconds = np.interp(covered_s, knots_s, integral), covered_s[1:] - covered_s[:-1]
        np.divide(so_far[1:] - so_far[:-1], seconds, out=ahead[:, series], where=seconds >= step_s / 2)
    return ahead


class RecentReadings:
    """What a site has sent, one mean a step. Not thread-safe.

    Each minute keeps its earliest reading, which stands until the next one of its step. So the result is the
    same in any order of arrival, and bunched calls do not outweigh the rest. A reading with the stamp of
    one that is held, to the second, corrects it: record those in the order in which they were sent.
    """

    def __init__(self, step_minutes: int) -> None:
        self._step_minutes = step_minutes
        self._steps_per_day = MINUTES_PER_DAY // step_minutes
        self._no_readings = np.full((self._steps_per_day, len(SERIES)), np.nan, np.float32)
        self._days: OrderedDict[int, _Day] = OrderedDict()

    def is_news(self, timestamp: datetime) -> bool:
        """Whether `record` would keep a reading of that time."""
        day, step, minute, second = self._place(timestamp)
        return day not in self._days or not self._days[day].minutes[step, minute, 0] < second

    def record(self, timestamp: datetime, readings: Sequence[float]) -> None:
        """`readings` follow SERIES, with NaN for one that must not be learned from."""
        if self.is_news(timestamp):
            day, step, minute, second = self._place(timestamp)
            held = self._day(day)
            held.minutes[step, minute] = (second, *readings)
            held.changed_steps.add(step)

    def holds(self, day: int) -> bool:
        """Whether that UTC day, counted from 1970, is in memory. The least recently used days make room."""
        return day in self._days

    def week_before(self, timestamp: datetime) -> Array:
        """As `Observation.past`."""
        today, step, _, _ = self._place(timestamp)
        days = range(today - PAST_DAYS, today + 1)
        means = [self._day(day).step_means() if day in self._days else self._no_readings for day in days]
        return np.concatenate(means)[step : step + PAST_DAYS * self._steps_per_day]

    def earlier_in_step(self, timestamp: datetime) -> Array | None:
        """As `Observation.earlier`. This minute is left out, so a repeated call gets the same answer."""
        day, step, minute, _ = self._place(timestamp)
        if not minute or day not in self._days:
            return None
        held = self._days[day].minutes[step, :minute]
        return held[~np.isnan(held[:, 0]), 1:]

    def _place(self, timestamp: datetime) -> tuple[int, int, int, int]:
        """The day, the step of that day, and the minute and the second of that step."""
        day, second = divmod(math.floor(timestamp.timestamp()), SECONDS_PER_DAY)
        step, second = divmod(second, 60 * self._step_minutes)
        return day, step, second // 60, second

    def _day(self, day: int) -> "_Day":
        if day not in self._days:
            shape = (self._steps_per_day, self._step_minutes, 1 + len(SERIES))
            self._days[day] = _Day(np.full(shape, np.nan, np.float32), self._no_readings.copy(), set())
            if len(self._days) > MOST_DAYS_KEPT:
                self._days.popitem(last=False)
        self._days.move_to_end(day)
        return self._days[day]


@dataclass(frozen=True, slots=True)
class _Day:
    minutes: Array
    """[step][minute]: the reading's second of the step, then SERIES."""
    means: Array
    changed_steps: set[int]
    """Those whose mean is out of date."""

    def step_means(self) -> Array:
        while self.changed_steps:
            step = self.changed_steps.pop()
            held = [row for row in self.minutes[step].tolist() if not math.isnan(row[0])]
            seconds, *series = zip(*held, strict=True)
            self.means[step] = [
                _mean_over_time(seconds, values, 60 * self.minutes.shape[1]) for values in series
            ]
        return self.means


def _mean_over_time(seconds: Sequence[float], values: Sequence[float], end_s: float) -> float:
    """From the first value that is known to `end_s`."""
    area, start_s = 0.0, end_s
    for second, value in zip(reversed(seconds), reversed(values), strict=True):
        if not math.isnan(value):
            area, start_s = area + value * (start_s - second), second
    return area / (end_s - start_s) if start_s < end_s else math.nan
