"""Past jobs of flexible loads, moved onto the site's steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from gridhelm.dispatch.arrays import Indices
from gridhelm.plant.site import Site


@dataclass(frozen=True, slots=True)
class PastJob:
    name: str
    """Of its flexible load."""
    rows: range
    """It arrives at the start of the first, and is due at the end of the last."""
    energy_kwh: float


def jobs_on_rows(site: Site, jobs: pd.DataFrame, origin: pd.Timestamp, steps: Indices) -> list[PastJob]:
    """In order of arrival. A job that meets a gap, or an end of the history, is left out."""
    placed = []
    for name, of_load in jobs[jobs["energy_kwh"] > 0].sort_values("start").groupby("name"):
        for first, end, energy_kwh in _visits(site, of_load, origin):
            row, stop = steps.searchsorted([first, end]).tolist()
            if stop - row == end - first:
                placed.append(PastJob(str(name), range(row, stop), energy_kwh))
    return sorted(placed, key=lambda job: job.rows.start)


def _visits(site: Site, jobs: pd.DataFrame, origin: pd.Timestamp) -> Iterator[tuple[int, int, float]]:
    """First step, end step and kWh of one load's jobs. Those that overlap become one."""
    step = pd.Timedelta(minutes=site.step_minutes)
    starts, deadlines = ((jobs[column] - origin) / step for column in ("start", "deadline"))
    visits: list[tuple[int, int, float]] = []
    for start, deadline, energy_kwh in zip(starts, deadlines, jobs["energy_kwh"], strict=True):
        first = round(start)
        end = first + max(1, math.ceil(deadline - start))
        if visits and first < visits[-1][1]:
            first, earlier_end, earlier_kwh = visits.pop()
            end, energy_kwh = max(end, earlier_end), energy_kwh + earlier_kwh
        visits.append((first, end, energy_kwh))
    yield from visits
