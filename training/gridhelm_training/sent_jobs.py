"""Past jobs, pieced together from the requests that named them."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from typing import Any

import pandas as pd
import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.runtime.saving.shadow import NEW_JOB_SHARE
from gridhelm.storage.database import open_database
from gridhelm.storage.one_offs import deadline_ms
from gridhelm.storage.readings import sent_jobs
from gridhelm_training.jobs import JOB_COLUMNS
from gridhelm_training.past_jobs import WORTH


@dataclass(slots=True)
class _Job:
    name: str
    start_ms: int
    deadline_ms: int
    energy_kwh: float
    worth_per_kwh: float | None


def read_sent_jobs(url: sa.URL, site: Site, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
    """Like `read_jobs`. All of `earlier` are kept, and those sent for a load begin after its last there."""
    with open_database(url) as engine, engine.connect() as connection:
        found = [astuple(job) for job in _pieced_together(sent_jobs(connection, site.name), site)]
    jobs = pd.DataFrame(found, columns=[*JOB_COLUMNS, WORTH]).astype({"energy_kwh": float, WORTH: float})
    jobs = jobs if jobs[WORTH].notna().any() else jobs.drop(columns=WORTH)
    for column in ("start", "deadline"):
        jobs[column] = pd.to_datetime(jobs[column], unit="ms", utc=True)
    jobs = jobs[jobs["name"].isin([load.name for load in site.flexible_loads])]
    if earlier is not None:
        covered_until = earlier.groupby("name")["deadline"].max().reindex(jobs["name"]).set_axis(jobs.index)
        jobs = pd.concat([earlier, jobs[~(jobs["start"] < covered_until)]])
    return jobs.sort_values("start", kind="stable", ignore_index=True)


def _pieced_together(requests: Iterable[tuple[int, dict[str, Any]]], site: Site) -> Iterator[_Job]:
    """A job has the most energy that it was owed, and the last deadline that it was given.

    One with no deadline leaves a step after the last request that named it.
    """
    latest: dict[str, _Job] = {}
    owed_kwh: dict[str, float] = {}
    for time_ms, named in requests:
        owed_before_kwh, owed_kwh = owed_kwh, {}
        for name, sent in named.items():
            energy_kwh, job, worth = sent["energy_kwh"], latest.get(name), None
            if "deadline" in sent:
                due_ms = deadline_ms(sent["deadline"])
            else:
                due_ms, worth = time_ms + 60_000 * site.step_minutes, sent[WORTH]
            if due_ms <= time_ms or energy_kwh <= 0:
                continue
            owed_kwh[name] = energy_kwh
            is_still_there = job and job.worth_per_kwh is not None and name in owed_before_kwh
            if job and (time_ms < job.deadline_ms or is_still_there):
                rise_kwh = energy_kwh - owed_before_kwh.get(name, 0.0)
                goes_on = name in owed_before_kwh and rise_kwh <= NEW_JOB_SHARE * job.energy_kwh
                if worth == job.worth_per_kwh and (due_ms == job.deadline_ms or goes_on):
                    job.deadline_ms, job.energy_kwh = due_ms, max(job.energy_kwh, energy_kwh)
                    continue
                job.deadline_ms = min(job.deadline_ms, time_ms)
            if job:
                yield job
            latest[name] = _Job(name, time_ms, due_ms, energy_kwh, worth)
    yield from latest.values()
