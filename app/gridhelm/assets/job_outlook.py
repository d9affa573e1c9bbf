"""What a look-ahead expects of flexible loads: the jobs that will arrive, and the power that each takes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridhelm.assets.job_cuts import SURE_SHARE
from gridhelm.assets.kind import Array, Notes
from gridhelm.assets.past import Past, is_same_job, load_key

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.assets.views import Decision, Site, State

FOLLOWS_SHARE = 0.85
"""A load that draws less than this share of its set-point cannot take more."""
SETTLING_MINUTES = 1.0
UNPROVEN_SHARE = 0.6
"""Of its rating: what a charger counts on until its car has shown more."""


class Rate(NamedTuple):
    """What a job's measured power has shown."""

    deadline_s: float
    shown_kw: float
    is_limit: float


def learned_rates(
    site: Site, state: State, last: Decision | None, noted: Notes, minutes: float
) -> dict[str, list[float]]:
    rates = {}
    for name, job in state.flexible_loads.items():
        if job.is_measured:
            rate = Rate(*noted.get(f"{name}.rate", (math.inf, 0.0, 0.0)))
            deadline_s = job.deadline.timestamp() if job.deadline else 0.0
            if not is_same_job(deadline_s, rate.deadline_s):
                rate, ordered_kw = Rate(0.0, 0.0, 0.0), 0.0
            else:
                ordered_kw = last.flexible_kw.get(name, 0.0) if last and minutes >= SETTLING_MINUTES else 0.0
            if job.on and job.power_kw < FOLLOWS_SHARE * min(ordered_kw, job.max_kw or math.inf):
                rate = Rate(0.0, job.power_kw, 1.0)
            elif job.power_kw > rate.shown_kw:
                rate = Rate(
                    0.0, job.power_kw, float(rate.is_limit and FOLLOWS_SHARE * job.power_kw < rate.shown_kw)
                )
            rates[f"{name}.rate"] = [deadline_s, *rate[1:]]
    return rates


def rates_kw(site: Site, state: State, noted: Notes) -> Array:
    """[load][the most that it will take, what it can count on]"""

    def of(unit: FlexibleLoad) -> tuple[float, float]:
        if f"{unit.name}.rate" not in noted:
            return math.inf, math.inf
        rate = Rate(*noted[f"{unit.name}.rate"])
        if rate.is_limit:
            return max(
                rate.shown_kw, unit.min_kw if unit.min_kw < unit.max_kw else 0
            ), SURE_SHARE * rate.shown_kw
        if unit.is_on_or_off:
            return math.inf, math.inf
        return math.inf, SURE_SHARE * max(rate.shown_kw, UNPROVEN_SHARE * unit.max_kw)

    return np.array([of(unit) for unit in site.flexible_loads])


def arrivals(site: Site, state: State, past: Past, edges_hours: Array) -> Array:
    """As `Arrivals`. Each scenario repeats a similar day's jobs, but for those whose load is still busy."""
    jobs, then_h = past.jobs, past.clock_h - 24.0 * past.days_back
    firsts, ends = jobs.start_h.searchsorted([then_h + edges_hours[1] - 1e-6, then_h + edges_hours[-1]])
    scenario = np.arange(len(then_h)).repeat(ends - firsts)
    rows = np.arange(len(scenario)) + (ends - np.cumsum(ends - firsts))[scenario]
    keys = np.array([load_key(unit.name) for unit in site.flexible_loads])
    load = keys.argsort()[np.sort(keys).searchsorted(jobs.load_key[rows]).clip(max=len(keys) - 1)]
    busy_h = np.array(
        [
            job.hours_left(state.time) if (job := state.flexible_loads.get(u.name)) else 0
            for u in site.flexible_loads
        ]
    )
    start_h, deadline_h = (each[rows] - then_h[scenario] for each in (jobs.start_h, jobs.deadline_h))
    # What a past job could not get, it cannot be blamed on this plan.
    energy_kwh = np.minimum(
        jobs.energy_kwh[rows],
        np.array([u.max_kw for u in site.flexible_loads])[load] * (deadline_h - start_h),
    )
    comes = (keys[load] == jobs.load_key[rows]) & (start_h >= busy_h[load] - 1e-6)
    columns = (
        scenario,
        load,
        start_h.clip(min=edges_hours[1]),
        deadline_h,
        energy_kwh,
        np.full(len(load), np.inf),
    )
    return np.column_stack([each[comes] for each in columns])
