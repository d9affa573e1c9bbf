"""What a site has sent in the past days, one mean a step, as the forecast reads it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm.plant.state import SERIES
from gridhelm.storage.calls import Readings
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE

MS_PER_SECOND = 1000


class RecentDays(NamedTuple):
    """Each minute keeps its first reading, which stands until the next one of its step.

    So bunched calls do not outweigh the rest. `after` changes nothing in place, and shares what stays.
    """

    step_ms: int
    means: Mapping[int, Array]
    """By UTC day since 1970: a row of SERIES for each step, but for that of the last reading."""
    last_step: tuple[tuple[int, Readings], ...] = ()
    """Its readings, each with its time cut to the second."""

    def is_news(self, time_ms: int) -> bool:
        """Whether it is the first of its minute, or corrects that one: it has the same second."""
        last_ms = self.last_step[-1][0] if self.last_step else None
        return (
            last_ms is None
            or time_ms < last_ms + MS_PER_SECOND
            or time_ms // MS_PER_MINUTE > last_ms // MS_PER_MINUTE
        )

    def after(self, time_ms: int, readings: Readings) -> "RecentDays":
        """They must come in time order."""
        if not self.is_news(time_ms):
            return self
        time_ms -= time_ms % MS_PER_SECOND
        step_ms, means, step = self._moved_to(time_ms)
        earlier = step[:-1] if step and step[-1][0] == time_ms else step
        return RecentDays(step_ms, means, (*earlier, (time_ms, readings)))

    def past(self, time_ms: int) -> Array:
        """As `Observation.past`."""
        means, none = self._moved_to(time_ms).means, self._no_readings()
        today, step = divmod(time_ms // self.step_ms, len(none))
        days = [means.get(day, none) for day in range(today - PAST_DAYS, today + 1)]
        return np.concatenate(days)[step : step + PAST_DAYS * len(none)]

    def earlier_in_step(self, time_ms: int) -> Array | None:
        """As `Observation.earlier`. This minute is left out, so a repeated call gets the same answer."""
        since_ms, until_ms = (time_ms - time_ms % length_ms for length_ms in (self.step_ms, MS_PER_MINUTE))
        earlier = [readings for at_ms, readings in self.last_step if since_ms <= at_ms < until_ms]
        return np.array(earlier, np.float32) if earlier else None

    def _moved_to(self, time_ms: int) -> "RecentDays":
        if not self.last_step or (number := self.last_step[0][0] // self.step_ms) >= time_ms // self.step_ms:
            return self
        day, step = divmod(number, MS_PER_DAY // self.step_ms)
        means = {each: of_day for each, of_day in self.means.items() if each >= day - PAST_DAYS}
        means[day] = means[day].copy() if day in means else self._no_readings()
        means[day][step] = [self._mean(series, (number + 1) * self.step_ms) for series in range(len(SERIES))]
        return RecentDays(self.step_ms, means)

    def _mean(self, series: int, end_ms: int) -> float:
        """Over time, from the step's first value that is known."""
        area, since_ms = 0.0, end_ms
        for time_ms, readings in reversed(self.last_step):
            if not math.isnan(readings[series]):
                area, since_ms = area + readings[series] * (since_ms - time_ms), time_ms
        return area / (end_ms - since_ms) if since_ms < end_ms else math.nan

    def _no_readings(self) -> Array:
        return np.full((MS_PER_DAY // self.step_ms, len(SERIES)), np.nan, np.float32)
