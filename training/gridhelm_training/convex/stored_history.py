"""What a model keeps of a history: its latest days, their jobs, and its outages."""

import numpy as np
import pandas as pd

from gridhelm.assets.past import PastJobs, load_key
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.lookahead.history import StoredHistory
from gridhelm.plant.state import Series
from gridhelm_training.timeline import Timeline

MOST_DAYS = 400
NEIGHBOURS = np.array([0.25, 0.5, 0.25])
"""Outages are few, so each also counts for the hours beside its own."""


def stored_history(timeline: Timeline, stretches: list[range]) -> StoredHistory:
    """Held-out days are kept too, as no day is shown its own future. Outages count in `stretches` alone."""
    site, first = timeline.site, max(0, len(timeline) - MOST_DAYS * timeline.site.steps_per_day)
    local = timeline.times().tz_convert(site.zone).tz_localize(None)
    # The hour that a clock change repeats stands still.
    clock_h = np.maximum.accumulate(((local - pd.Timestamp(0)) / pd.Timedelta(hours=1)).to_numpy())
    jobs = [
        (start_h, start_h + len(job.rows) * site.step_hours, job.energy_kwh, load_key(job.name))
        for job in timeline.jobs_arriving(range(first, len(timeline)))
        if job.worth_per_kwh is None
        for start_h in [clock_h[job.rows.start]]
    ]
    series = Series(*timeline.values[first:].T.astype(np.float32))
    outages = _outages(timeline, stretches, clock_h.astype(np.intp) % 24)
    return StoredHistory(
        clock_h[first:],
        series.load_kw,
        series.pv_kw,
        np.array(jobs).reshape(-1, len(PastJobs._fields)),
        *outages,
    )


def _outages(timeline: Timeline, stretches: list[range], hour: Indices) -> tuple[Array, Array]:
    """The chance an hour that one begins, by hour of the day, and how long each lasted."""
    begun, exposed_h, lengths = np.zeros(24), np.zeros(24), list[int]()
    for rows in stretches:
        up, hours = timeline.grid_available[rows.start : rows.stop], hour[rows.start + 1 : rows.stop]
        begun += np.bincount(hours, up[:-1] & ~up[1:], 24)
        exposed_h += np.bincount(hours, up[:-1], 24) * timeline.site.step_hours
        changes = np.flatnonzero(np.diff(up, prepend=True, append=True))
        lengths += (changes[1::2] - changes[::2]).tolist()
    begun, exposed_h = (
        np.convolve(np.pad(each, 1, "wrap"), NEIGHBOURS, "valid") for each in (begun, exposed_h)
    )
    return begun / np.maximum(exposed_h, 1), np.array(lengths) * timeline.site.step_hours
