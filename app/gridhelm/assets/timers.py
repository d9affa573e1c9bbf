"""Starts, stops and minimum times as rows, for any kind whose units are off or on.

startₜ − stopₜ = onₜ − onₜ₋₁
Σ starts whose minimum up time covers stage t ≤ onₜ;  Σ stops whose minimum down time does ≤ 1 − onₜ

In a stage of several steps, `on` is the share of the time, and a timer counts for the share that it covers.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gridhelm.assets.kind import Array, Fields, Horizon, Model


def add_timers(m: Model, name: str, on: Any, reach: Mapping[int, tuple[int, int]]) -> tuple[Any, Any]:
    """Returns starts and stops, [unit][step]. `reach` is by unit: the most stages that each timer spans."""
    units, lags = list(reach), range(max((max(each) for each in reach.values()), default=0))
    was_on = m.named(f"{name}_was_on", m.parameter(units))
    up, down = (m.named(f"{name}_{side}_share", m.parameter(units, m.steps, lags)) for side in ("up", "down"))
    starts, stops = (m.named(f"{name}_{each}", m.variable(units, m.steps)) for each in ("start", "stop"))
    for u, (up_stages, down_stages) in reach.items():
        for t in m.steps:
            before = on[u, t - 1] if t else was_on[u]
            m.row(f"{name}_switching", starts[u, t] - stops[u, t] == on[u, t] - before)
            if t and up_stages:
                started = sum(up[u, t, lag] * starts[u, t - lag] for lag in range(min(t + 1, up_stages)))
                m.row(f"{name}_minimum_up_time", started <= on[u, t])
            if t and down_stages:
                stopped = sum(down[u, t, lag] * stops[u, t - lag] for lag in range(min(t + 1, down_stages)))
                m.row(f"{name}_minimum_down_time", stopped <= 1 - on[u, t])
    return starts, stops


def timer_inputs(
    name: str, horizon: Horizon, was_on: list[bool], up_until: Array, down_until: Array, lags: int
) -> Fields:
    """The times are [unit][stage], in hours from now: until when a start, or a stop, then would hold."""
    switched_in = (np.arange(horizon.steps)[:, None] - np.arange(lags)).clip(min=0)
    begins, hours = horizon.edges_hours[:-1, None], horizon.hours[:, None]
    up, down = (
        ((each[:, switched_in] - begins) / hours).round(9).clip(0, 1) for each in (up_until, down_until)
    )
    return {f"{name}_was_on": was_on, f"{name}_up_share": up, f"{name}_down_share": down}


def next_out_hours(horizon: Horizon, may_run: Any) -> Array:
    """[unit][stage]: when the first stage from this one on begins in which the unit cannot run."""
    begins = np.where(may_run, np.inf, horizon.edges_hours[:-1])
    return np.minimum.accumulate(begins[:, ::-1], axis=1)[:, ::-1]
