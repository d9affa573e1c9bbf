"""Histories in which heat is drawn."""

import numpy as np
import pandas as pd

from gridhelm_training.closed_loop import day_one_policy, drive
from gridhelm_training.ems import EXACT
from gridhelm_training.timeline import Timeline
from tests.sites import at, state


def history(days, step_minutes=60, **hourly):
    """Each column is a number, or a value an hour that repeats."""
    times = pd.date_range(at(0), periods=days * 1440 // step_minutes, freq=f"{step_minutes}min")
    hours = np.arange(len(times)) * step_minutes // 60
    columns = {"load_kw": 1, "pv_kw": 0, "import_price": 0.2, "export_price": 0} | hourly
    named = {name.replace("__", "."): np.atleast_1d(each) for name, each in columns.items()}
    return pd.DataFrame(
        {name: each.take(hours, mode="wrap") for name, each in named.items()}, times, dtype=float
    )


def last_day(of, frame, ems=EXACT, hours=24, **start):
    """The day-one critic's calls in the history's last day but one. The days before are its past."""
    timeline = Timeline.from_history(of, frame)
    first = len(timeline) - 2 * of.steps_per_day
    rows, start = (
        range(first, first + round(hours / of.step_hours)),
        state(of, time=timeline.time(first), **start),
    )
    calls = list(drive(day_one_policy(of), timeline, rows, ems, start))
    assert not [fault for call in calls for fault in call.outcome.faults]
    return calls


def kw(calls, name="tank"):
    return np.array([call.decision.heat_kw[name] for call in calls])


def celsius(calls, name="tank"):
    return np.array([call.state.heat_stores[name].temperature_c for call in calls])
