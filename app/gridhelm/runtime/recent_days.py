"""What a site has sent in the past weeks: one mean a step of each series, and the jobs that arrived."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from gridhelm.assets.past import KEPT_DAYS, PastJobs, is_same_job, load_key
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.observation import PAST_DAYS, PastWeeks
from gridhelm.plant.state import SERIES
from gridhelm.storage.calls import Readings
from gridhelm.storage.first_readings import MS_PER_SECOND, FirstReadings
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE

ALWAYS_KEPT = (*SERIES, "grid_available")


class RecentDays(NamedTuple):
    """Each minute keeps its first reading, which stands until the next one of its step.

    So bunched calls do not outweigh the rest. `after` changes nothing in place, and shares what stays.
    """

    step_ms: int
    means: Mapping[int, Mapping[str, Array]] = MappingProxyType({})
    """By UTC day since 1970 and by name: a value for each step."""
    jobs: Array = np.zeros((0, len(PastJobs._fields)))
    """As `PastWeeks.jobs`."""
    deadlines_s: Mapping[str, float] = MappingProxyType({})
    """By load: the last that was sent."""
    last_step: tuple[tuple[int, Readings], ...] = ()
    """Its readings, each with its time cut to the second. They are not yet counted in the fields above."""

    @classmethod
    def of(cls, step_ms: int, readings: FirstReadings) -> "RecentDays":
        """The same as `after` each of them."""
        if not len(readings.times_ms):
            return cls(step_ms)
        earlier, last_step = readings.split(readings.times_ms[-1] // step_ms * step_ms)
        return cls(step_ms)._with_steps(earlier)._replace(last_step=last_step)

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
        recent = self._moved_to(time_ms)
        earlier = step[:-1] if (step := recent.last_step) and step[-1][0] == time_ms else step
        return recent._replace(last_step=(*earlier, (time_ms, readings)))

    def weeks(self, time_ms: int) -> tuple[PastWeeks, Array]:
        """As `Observation.weeks` and `Observation.past`."""
        recent, none = self._moved_to(time_ms), self._no_readings()
        today, step = divmod(time_ms // self.step_ms, len(none))
        days = [recent.means.get(day, {}) for day in range(today - KEPT_DAYS, today + 1)]
        series = {
            name: np.concatenate([day.get(name, none) for day in days])[step : step + KEPT_DAYS * len(none)]
            for name in {*ALWAYS_KEPT}.union(*days)
        }
        past = np.column_stack([series[name][-PAST_DAYS * len(none) :] for name in SERIES])
        return PastWeeks(series, recent._jobs_kept_at(time_ms)), past

    def earlier_in_step(self, time_ms: int) -> Array | None:
        """As `Observation.earlier`. This minute is left out, so a repeated call gets the same answer."""
        since_ms, until_ms = (time_ms - time_ms % length_ms for length_ms in (self.step_ms, MS_PER_MINUTE))
        earlier = [each.series for at_ms, each in self.last_step if since_ms <= at_ms < until_ms]
        return (
            np.array([[each[name] for name in SERIES] for each in earlier], np.float32) if earlier else None
        )

    def _moved_to(self, time_ms: int) -> "RecentDays":
        if not self.last_step or self.last_step[0][0] // self.step_ms >= time_ms // self.step_ms:
            return self
        return self._with_steps(FirstReadings.of(self.last_step))

    def _with_steps(self, readings: FirstReadings) -> "RecentDays":
        """They are all that their steps have."""
        if not len(times_ms := readings.times_ms):
            return self
        none, oldest_day = self._no_readings(), times_ms[-1] // MS_PER_DAY - KEPT_DAYS
        means = {day: of_day for day, of_day in self.means.items() if day >= oldest_day}
        for name, values in readings.series.items():
            steps, found = _step_means(times_ms, values, self.step_ms)
            days, of_day = np.divmod(steps, len(none))
            for day in set(days.tolist()):
                own = means.get(day, {}).get(name, none).copy()
                own[of_day[days == day]] = found[days == day]
                means[day] = {**means.get(day, {}), name: own}
        deadlines_s, arrived = dict(self.deadlines_s), []
        for at, jobs in readings.jobs.items():
            for load, deadline_s, energy_kwh in jobs:
                if deadline_s != (earlier_s := deadlines_s.get(load)):
                    deadlines_s[load] = deadline_s
                    if not is_same_job(deadline_s, earlier_s):
                        arrived.append((times_ms[at] / MS_PER_SECOND, deadline_s, energy_kwh, load_key(load)))
        all_jobs = np.vstack([self._jobs_kept_at(times_ms[-1]), arrived]) if arrived else self.jobs
        return RecentDays(self.step_ms, means, all_jobs, deadlines_s)

    def _jobs_kept_at(self, time_ms: int) -> Array:
        """A day less than is read after a restart, when a job that was under way looks like a new one."""
        since_s = (time_ms // MS_PER_DAY - KEPT_DAYS + 1) * MS_PER_DAY / MS_PER_SECOND
        return self.jobs[self.jobs[:, 0].searchsorted(since_s) :]

    def _no_readings(self) -> Array:
        return np.full(MS_PER_DAY // self.step_ms, np.nan, np.float32)


def _step_means(times_ms: Indices, values: Array, step_ms: int) -> tuple[Indices, Array]:
    """The steps since 1970 that have a known value, and each one's mean over time from its first."""
    known = ~np.isnan(values)
    times_ms, values = times_ms[known], values[known]
    steps = times_ms // step_ms
    ends_ms, is_first = (steps + 1) * step_ms, np.ones(len(steps), bool)
    ends_ms[:-1], is_first[1:] = np.minimum(ends_ms[:-1], times_ms[1:]), steps[1:] > steps[:-1]
    own_step, held_ms = is_first.cumsum() - 1, ends_ms - times_ms
    return steps[is_first], np.bincount(own_step, values * held_ms) / np.bincount(own_step, held_ms)
