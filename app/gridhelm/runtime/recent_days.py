"""What a site has sent in the past days, one mean a step, as the forecast reads it."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gridhelm.assets.past import KEPT_DAYS, PastJobs, is_same_job, load_key
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import PAST_DAYS, PastWeeks
from gridhelm.plant.state import SERIES
from gridhelm.storage.calls import Arrival, Readings
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE

MS_PER_SECOND = 1000
ALWAYS_KEPT = (*SERIES, "grid_available")


class RecentDays(NamedTuple):
    """Each minute keeps its first reading, which stands until the next one of its step.

    So bunched calls do not outweigh the rest. `after` changes nothing in place, and shares what stays.
    """

    step_ms: int
    means: Mapping[int, Mapping[str, Array]]
    """By UTC day since 1970 and by name: a value for each step, but for that of the last reading."""
    last_step: tuple[tuple[int, Mapping[str, float]], ...] = ()
    """Its readings, each with its time cut to the second."""
    jobs: Array = np.zeros((0, len(PastJobs._fields)))
    """As `PastWeeks.jobs`."""
    deadlines_s: Mapping[str, float] = {}
    """By load: of its last job."""

    def new_jobs(self, jobs: Iterable[Arrival]) -> list[Arrival]:
        return [job for job in jobs if not is_same_job(job.deadline_s, self.deadlines_s.get(job.load))]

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
        recent = self._with_jobs(time_ms, new) if (new := self.new_jobs(readings.jobs)) else self
        if not recent.is_news(time_ms):
            return recent
        time_ms -= time_ms % MS_PER_SECOND
        recent = recent._moved_to(time_ms)
        earlier = step[:-1] if (step := recent.last_step) and step[-1][0] == time_ms else step
        return recent._replace(last_step=(*earlier, (time_ms, readings.series)))

    def weeks(self, time_ms: int) -> tuple[PastWeeks, Array]:
        """As `Observation.weeks` and `Observation.past`."""
        means, none = self._moved_to(time_ms).means, self._no_readings()
        today, step = divmod(time_ms // self.step_ms, len(none))
        days = [means.get(day, {}) for day in range(today - KEPT_DAYS, today + 1)]
        series = {
            name: np.concatenate([day.get(name, none) for day in days])[step : step + KEPT_DAYS * len(none)]
            for name in {*ALWAYS_KEPT}.union(*days)
        }
        jobs = self.jobs[self.jobs[:, 0] >= (time_ms - KEPT_DAYS * MS_PER_DAY) / MS_PER_SECOND]
        return PastWeeks(series, jobs), np.column_stack(
            [series[name][-PAST_DAYS * len(none) :] for name in SERIES]
        )

    def earlier_in_step(self, time_ms: int) -> Array | None:
        """As `Observation.earlier`. This minute is left out, so a repeated call gets the same answer."""
        since_ms, until_ms = (time_ms - time_ms % length_ms for length_ms in (self.step_ms, MS_PER_MINUTE))
        earlier = [
            [each[name] for name in SERIES] for at_ms, each in self.last_step if since_ms <= at_ms < until_ms
        ]
        return np.array(earlier, np.float32) if earlier else None

    def _with_jobs(self, time_ms: int, new: list[Arrival]) -> "RecentDays":
        start_s = time_ms / MS_PER_SECOND
        kept = self.jobs[self.jobs[:, 0] >= start_s - (KEPT_DAYS + 1) * MS_PER_DAY / MS_PER_SECOND]
        rows = [(start_s, job.deadline_s, job.energy_kwh, load_key(job.load)) for job in sorted(new)]
        deadlines_s = {**self.deadlines_s, **{job.load: job.deadline_s for job in new}}
        return self._replace(jobs=np.vstack([kept, rows]), deadlines_s=deadlines_s)

    def _moved_to(self, time_ms: int) -> "RecentDays":
        if not self.last_step or (number := self.last_step[0][0] // self.step_ms) >= time_ms // self.step_ms:
            return self
        day, step = divmod(number, MS_PER_DAY // self.step_ms)
        means = {each: of_day for each, of_day in self.means.items() if each >= day - KEPT_DAYS}
        means[day] = of_day = dict(means.get(day, {}))
        for name in set[str]().union(*(readings for _, readings in self.last_step)):
            of_day[name] = of_day[name].copy() if name in of_day else self._no_readings()
            of_day[name][step] = self._mean(name, (number + 1) * self.step_ms)
        return self._replace(means=means, last_step=())

    def _mean(self, name: str, end_ms: int) -> float:
        """Over time, from the step's first value that is known."""
        area, since_ms = 0.0, end_ms
        for time_ms, readings in reversed(self.last_step):
            if not math.isnan(value := readings.get(name, math.nan)):
                area, since_ms = area + value * (since_ms - time_ms), time_ms
        return area / (end_ms - since_ms) if since_ms < end_ms else math.nan

    def _no_readings(self) -> Array:
        return np.full(MS_PER_DAY // self.step_ms, np.nan, np.float32)
