"""What a model keeps of its site's history for the first estimate: load, PV, jobs and outages.

Times are hours on the local clock since 1970. Nothing here depends on the site file, so a changed battery or
tariff counts at once.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np

from gridhelm.assets.local_time import DAYS_PER_YEAR, EPOCH_WEEKDAY, SATURDAY
from gridhelm.dispatch.arrays import Array, Indices, Mask, Weights
from gridhelm.dispatch.estimate.job_worth import Arrivals
from gridhelm.dispatch.estimate.outlook import Jobs

SOON_SHARE, MOST_OF_A_WINDOW = 0.4, 0.7
"""A guessed job comes within this share of a present one's time, and needs at most that share of its own."""
LARGER = 1.5
"""It is so much larger than what the present one is still owed."""
PREFIX = "experience."


def weekday(day: Array | Indices) -> Array | Indices:
    """Days count from 1 January 1970."""
    return (day + EPOCH_WEEKDAY) % 7


def is_weekend(day: Array | Indices) -> Mask:
    return weekday(day) >= SATURDAY


def days_apart_in_the_year(days: Array | Indices, day: float) -> Array:
    apart: Array = np.abs((days - day + DAYS_PER_YEAR / 2) % DAYS_PER_YEAR - DAYS_PER_YEAR / 2)
    return apart


def load_key(name: str) -> float:
    return float(zlib.crc32(name.encode()))


@dataclass(frozen=True)
class Experience:
    """Empty on a site's first day."""

    clock_h: Array
    """[row]"""
    load_kw: Array
    pv_kw: Array
    jobs: Array
    """[job][start, deadline, kWh, the load's key], by start."""
    outages_per_hour: Array
    """[hour of the day]: the chance that one begins."""
    outage_hours: Array
    """[outage]: how long each lasted."""
    held_out_days: Array
    """Those of validation. They inform all other days, and never their own."""

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        empty = {"jobs": np.zeros((0, 4)), "outages_per_hour": np.zeros(24)}
        return cls(
            *(weights.get(PREFIX + field.name, empty.get(field.name, np.zeros(0))) for field in fields(cls))
        )

    def as_weights(self) -> Weights:
        return {
            PREFIX + field.name: np.ascontiguousarray(getattr(self, field.name)) for field in fields(self)
        }

    def without_held_out(self) -> Self:
        rows, jobs = (~np.isin(each // 24, self.held_out_days) for each in (self.clock_h, self.jobs[:, 0]))
        series = {name: getattr(self, name)[rows] for name in ("clock_h", "load_kw", "pv_kw")}
        return replace(self, **series, jobs=self.jobs[jobs], held_out_days=np.zeros(0))

    @cached_property
    def days(self) -> Indices:
        return np.unique(self.clock_h // 24).astype(np.intp)


class PastJobs:
    """Those of the loads that the site still has. They say what tends to arrive."""

    def __init__(self, experience: Experience, max_kw_by_load: Mapping[str, float], scenarios: int) -> None:
        position_of = {load_key(name): position for position, name in enumerate(max_kw_by_load)}
        table = experience.jobs[np.isin(experience.jobs[:, 3], list(position_of))]
        self._load = np.array([position_of[key] for key in table[:, 3]], np.intp)
        self._table = np.vstack([table[:, :3].T, np.array(list(max_kw_by_load.values()))[self._load]])
        days = experience.days
        followed = days[np.isin(days + 1, days)]
        self._days, self._scenarios = followed if len(followed) else days, scenarios
        self._longest_h = float((table[:, 1] - table[:, 0]).max(initial=0))

    def __len__(self) -> int:
        return len(self._load)

    def between(self, start_h: float, end_h: float) -> Jobs:
        """All that are open at some time between the two, and a few more."""
        first, end = self._table[0].searchsorted([start_h - self._longest_h, end_h])
        return Jobs(*self._table[:, first:end])

    def arrivals(self, clock_h: float, from_h: float, until_h: float, busy_h: Array) -> Arrivals:
        """Each scenario repeats one past day like today. A load takes no new job while it is `busy_h`."""
        if not len(self):
            return Arrivals(Jobs(*np.zeros((4, 0))), np.zeros(0, np.intp))
        then_h = clock_h + self._hours_to_days_like(int(clock_h // 24))
        firsts, ends = self._table[0].searchsorted([then_h + from_h - 1e-6, then_h + until_h])
        scenario = np.repeat(np.arange(self._scenarios), ends - firsts)
        rows = np.arange(len(scenario)) + (ends - np.cumsum(ends - firsts))[scenario]
        free = self._table[0, rows] - then_h[scenario] >= busy_h[self._load[rows]] - 1e-6
        scenario, (start_h, deadline_h, energy_kwh, max_kw) = scenario[free], self._table[:, rows[free]]
        return Arrivals(
            Jobs(start_h - then_h[scenario], deadline_h - then_h[scenario], energy_kwh, max_kw), scenario
        )

    @lru_cache(maxsize=16)  # noqa: B019  Bounded, and unlike an instance's own cache it can be pickled.
    def _hours_to_days_like(self, today: int) -> Indices:
        """[scenario]: the hours from today to its past day."""
        days = self._days
        unlike = 2.0 * (is_weekend(days) != is_weekend(np.array(today)))
        unlike += is_weekend(days + 1) != is_weekend(np.array(today + 1))
        order = (DAYS_PER_YEAR * unlike + days_apart_in_the_year(days, today)).argsort(kind="stable")
        alike = order[: max(1, int((unlike == unlike.min()).sum()))]
        return 24 * (days[np.resize(alike, self._scenarios)] - today)


def arrivals_like(present: Jobs, idle_kw: Array, from_h: float, scenarios: int) -> Arrivals:
    """With no past jobs to go by, idle loads may soon get jobs like those that are here.

    Few do in the first scenario, and all in the last. Else work is put off into a link that they fill.
    """
    scenario, load = np.nonzero(
        np.arange(len(idle_kw)) + 0.5 < np.linspace(0, len(idle_kw), scenarios)[:, None]
    )
    like = (scenario + load) % len(present.max_kw)
    deadline_h, max_kw = present.deadline_h[like], idle_kw[load]
    start_h = np.maximum(from_h, SOON_SHARE * deadline_h * ((3 * scenario + load) % 4 + 1) / 4)
    room_kwh = max_kw * (deadline_h - start_h).clip(min=0)
    energy_kwh = np.minimum(LARGER * present.energy_kwh[like], MOST_OF_A_WINDOW * room_kwh)
    comes = energy_kwh > 0
    return Arrivals(
        Jobs(start_h[comes], deadline_h[comes], energy_kwh[comes], max_kw[comes]), scenario[comes]
    )
