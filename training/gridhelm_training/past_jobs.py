"""Past jobs of flexible loads, moved onto the site's steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from gridhelm.dispatch.arrays import Indices
from gridhelm.errors import InputError
from gridhelm.plant.site import Site

WORTH = "worth_per_kwh"
"""The optional column of a jobs file."""


@dataclass(frozen=True, slots=True)
class PastJob:
    name: str
    """Of its flexible load."""
    rows: range
    """It arrives at the start of the first, and is due at the end of the last."""
    energy_kwh: float
    worth_per_kwh: float | None = None
    """If it names one it has no deadline, and only leaves at that end."""


class _Visit(NamedTuple):
    first_step: int
    end_step: int
    energy_kwh: float
    worth_per_kwh: float | None


def jobs_on_rows(site: Site, jobs: pd.DataFrame, origin: pd.Timestamp, steps: Indices) -> list[PastJob]:
    """In order of arrival. A job that meets a gap, or an end of the history, is left out."""
    ratings_kw, placed = {load.name: load.max_kw for load in site.flexible_loads}, []
    for name, of_load in jobs[jobs["energy_kwh"] > 0].sort_values("start").groupby("name"):
        if name not in ratings_kw:
            raise InputError(f"there are jobs of '{name}', and the site has no such flexible load")
        for first, end, energy_kwh, worth in _visits(site, of_load, origin, ratings_kw[str(name)]):
            row, stop = steps.searchsorted([first, end]).tolist()
            if stop - row == end - first:
                placed.append(PastJob(str(name), range(row, stop), energy_kwh, worth))
    return sorted(placed, key=lambda job: job.rows.start)


def _visits(site: Site, jobs: pd.DataFrame, origin: pd.Timestamp, max_kw: float) -> list[_Visit]:
    """One load's jobs, from and to the nearest step. Rounding never puts a job's energy out of reach.

    Of two that overlap, the first ends as the second starts; if that leaves it too little time, they merge.
    """
    step, step_kwh = pd.Timedelta(minutes=site.step_minutes), max_kw * site.step_hours

    def steps_needed(energy_kwh: float, steps_had: float) -> int:
        return max(1, math.ceil(min(energy_kwh / step_kwh, steps_had) - 1e-9))

    starts, deadlines = ((jobs[column] - origin) / step for column in ("start", "deadline"))
    visits: list[_Visit] = []
    worths = [None if math.isnan(each) else each for each in jobs.reindex(columns=[WORTH])[WORTH]]
    for start, deadline, energy_kwh, worth in zip(starts, deadlines, jobs["energy_kwh"], worths, strict=True):
        first = round(start)
        end = max(round(deadline), first + steps_needed(energy_kwh, deadline - start))
        if visits and first < visits[-1].end_step:
            earlier = visits.pop()
            had = earlier.end_step - earlier.first_step
            if earlier.first_step + steps_needed(earlier.energy_kwh, had) <= first:
                visits.append(earlier._replace(end_step=first))
            else:
                had += end - first
                first, energy_kwh = earlier.first_step, energy_kwh + earlier.energy_kwh
                worth = None if earlier.worth_per_kwh is None else worth
                end = max(end, earlier.end_step, first + steps_needed(energy_kwh, had))
        visits.append(_Visit(first, end, energy_kwh, worth))
    return visits
