"""A few days of a history as one problem of the site's formulation, with all that will happen known."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np

from gridhelm.assets.flexible_load import Arrival, Job
from gridhelm.dispatch.arrays import Indices, Mask
from gridhelm.dispatch.compiler import Program
from gridhelm.dispatch.planner import Planner
from gridhelm.plant.limits import step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import cold_state
from gridhelm_training.timeline import Timeline

CARRIED = ("soc", "job_kwh", "peak_kw")
"""The variables [unit][step] that one step hands to the next."""


@dataclass(frozen=True, slots=True)
class Window:
    rows: range
    planner: Planner
    problem: Program
    scale: float
    """How many units of the problem's objective make one of money."""
    turned: Mask
    """By demand charge: it starts again from its floor, whatever the window before it reached."""

    def columns(self, name: str, step: int) -> Indices:
        return self.planner.model.columns[name].reshape(-1, self.planner.steps)[:, step]


def window_problem(timeline: Timeline, rows: range, run: list[range]) -> Window:
    """From a cold plant at the run's start; elsewhere after an extra step that may end in any state."""
    is_cut, stretch = rows.start > run[0].start, next(each for each in run if rows.start in each)
    series = timeline.values[[rows.start] * is_cut + [*rows]]
    planner = _planner(_bound_site(timeline).model_dump_json(), len(series))
    site, start = (
        planner.site,
        timeline.time(rows.start) - is_cut * timeline.site.step_length,
    )
    state = cold_state(site, start).with_readings(series[0].tolist())
    state = state.model_copy(update={"limits_ahead": timeline.outages_within(rows)})
    arrivals = [
        Arrival(job.name, max(start, since), Job(energy_kwh=job.energy_kwh, deadline=deadline))
        for job in timeline.jobs_within(stretch)
        if job.rows.stop > rows.start and job.rows.start < rows.stop
        for since, deadline in [timeline.period(job.rows)]
    ]
    # A first step takes its ranges from the state, so a job that is there already belongs in it.
    present = {each.name: each.job for each in arrivals if each.start == start}
    state = state.model_copy(update={"flexible_loads": present})
    later = [each for each in arrivals if each.start > start]
    problem, scale = planner.problem(state, step_limits(site, state), series[1:], arrivals=later)
    window, problem.least_on = (
        Window(rows, planner, problem, scale, _turned_in_gap(timeline, rows, run, start)),
        None,
    )
    floors_kw = np.array([charge.floor_kw for charge in site.demand_charges])
    problem.upper[window.columns("peak_kw", 0)[window.turned]] = floors_kw[window.turned]
    # Not every policy puts the balance first, so the first step too may miss it at its price.
    for name in ("unserved_kw", "surplus_kw"):
        problem.upper[window.columns(name, 0)] = abs(state.load_kw) + state.pv_kw + site.supply_kw
    problem.integer[planner.model.columns["charging"]] = 0
    if is_cut:
        _drop_first_step(planner, problem)
    return window


def links(before: Window, after: Window) -> tuple[Indices, Indices]:
    """The columns at the end of one window, and those at the start of the next that must equal them."""
    ends, starts = (
        np.concatenate([each.columns(name, at) for name in CARRIED])
        for each, at in ((before, -1), (after, 0))
    )
    kept = ~np.isin(starts, after.columns("peak_kw", 0)[after.turned])
    return ends[kept], starts[kept]


def _turned_in_gap(timeline: Timeline, rows: range, run: list[range], extra_time: datetime) -> Mask:
    """By demand charge: whether its period turned between the run's previous row and the extra step."""
    site = timeline.site
    previous = max(
        (min(each.stop, rows.start) - 1 for each in run if each.start < rows.start), default=rows.start
    )
    ends = (charge.period_of(site.zone, timeline.time(previous))[1] for charge in site.demand_charges)
    return np.array([end <= extra_time for end in ends], bool)


def _drop_first_step(planner: Planner, problem: Program) -> None:
    """Of the first step only what it carries remains, free of charge and of any rule but its range."""
    columns, steps = planner.model.columns, planner.steps
    per_step = [
        name
        for name, each in columns.items()
        if name not in (*CARRIED, "later_start") and not len(each) % steps
    ]
    dropped = np.concatenate([columns[name][::steps] for name in per_step])
    entry_rows = np.repeat(np.arange(len(problem.row_lower)), np.diff(problem.row_starts))
    rows = entry_rows[np.isin(problem.row_columns, dropped)]
    problem.row_lower[rows], problem.row_upper[rows] = -math.inf, math.inf
    problem.cost[dropped] = problem.integer[dropped] = 0


def _bound_site(timeline: Timeline) -> Site:
    """Without the reserve. A backup is a hard floor if no outage or overload could ever draw on it."""
    site = timeline.site.model_copy(update={"reserve_kw": 0.0})
    if not (site.grid and any(battery.backup_soc for battery in site.batteries)):
        return site
    most_load_kw = timeline.values[:, 0].max() + sum(load.max_kw for load in site.flexible_loads)
    if most_load_kw > site.grid.import_limit_kw or not timeline.grid_available.all():
        return site
    floored = [
        b.model_copy(update={"soc_min": b.backup_soc}) if b.soc_min < (b.backup_soc or 0) < b.soc_max else b
        for b in site.batteries
    ]
    return site.model_copy(update={"batteries": floored})


@lru_cache(maxsize=8)
def _planner(site_json: str, steps: int) -> Planner:
    """Windows come in a few lengths only, and compiling takes longer than an LP."""
    return Planner(Site.model_validate_json(site_json), steps, break_ties=False)
