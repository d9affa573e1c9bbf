"""A few days of a history as one problem of the site's formulation, with all that will happen known."""

import math
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np

from gridhelm.assets import KINDS
from gridhelm.assets.flexible_load import Job
from gridhelm.assets.job_rows import Arrivals
from gridhelm.assets.peaks import Peaks
from gridhelm.assets.records import HOUR
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.compiler import Program
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site import Site
from gridhelm.plant.state import LimitsWindow, cold_state
from gridhelm_training.timeline import Timeline

CARRIED = [name for kind in KINDS for name in kind.carried]
"""The variables that one step hands to the next."""


@dataclass(frozen=True, slots=True)
class Window:
    problem: Program
    scale: float
    """How many units of the problem's objective make one of money."""
    starts: Indices
    ends: Indices
    """The columns of what it takes over, and of what it hands on."""
    peaks: list[tuple[int, datetime, int]]
    """For each slot of each demand charge: the charge, a time in the slot, and the column of its peak."""


def window_problem(timeline: Timeline, rows: range, run: list[range]) -> Window:
    """From a cold plant at the run's start; elsewhere after an extra step that may end in any state."""
    is_cut, stretch = rows.start > run[0].start, next(each for each in run if rows.start in each)
    taken = [rows.start] * is_cut + [*rows]
    series, known = timeline.values[taken], timeline.heat.hindsight(taken) if timeline.heat else {}
    planner = _planner(_bound_site(timeline).model_dump_json(), len(series))
    site, columns = planner.site, planner.model.columns
    start = timeline.time(rows.start) - is_cut * site.step_length
    present, arrivals = _jobs(timeline, rows, stretch, start)
    state = cold_state(site, start).with_readings(series[0].tolist())
    windows = timeline.outages_within(rows) + _scheduled(timeline, rows)
    state = state.model_copy(update={"limits_ahead": windows, "flexible_loads": present})
    if timeline.heat:
        state = timeline.heat.entered(site, state, rows.start)
    built = planner.problem(state, Outlook.of_steps(site, series[1:], arrivals=arrivals, **known))
    problem = built.form.program
    problem.least_on = problem.step = None
    # Not every policy puts the balance first, so the first step too may miss it at its price.
    for name in ("unserved_kw", "surplus_kw"):
        problem.upper[columns[name][0]] = abs(state.load_kw) + state.pv_kw + site.supply_kw
    problem.integer[columns["charging"]] = 0
    starts, ends = (
        np.concatenate([columns[name][..., step].ravel() for name in CARRIED]) for step in (0, -1)
    )
    if is_cut:
        _drop_first_step(planner, problem, starts)
    peaks = []
    for c, charge in enumerate(site.demand_charges):
        own = columns["period_peak_kw"][c, :, 0]
        problem.upper[own] = np.minimum(problem.upper[own], site.supply_kw)
        slots = Peaks.empty(charge).ahead(site.zone, start, len(own))
        for slot, column in zip(slots, own.tolist(), strict=True):
            time = max(slot.start, timeline.time(rows.start))
            if time < min(charge.slot_of(site.zone, slot.start)[1], timeline.period(rows)[1]):
                peaks.append((c, time, column))
    return Window(problem, built.scale, starts, ends, peaks)


def _scheduled(timeline: Timeline, rows: range) -> list[LimitsWindow]:
    """Without their levels of charge: a battery may miss a target, or enter a window above its ceiling."""
    windows = scheduled(timeline.site, *timeline.period(rows))
    return [
        each.model_copy(
            update={
                "batteries": {
                    name: {key: value for key, value in own.items() if key not in ("soc_min", "soc_max")}
                    for name, own in each.batteries.items()
                }
            }
        )
        for each in windows
    ]


def _jobs(timeline: Timeline, rows: range, stretch: range, start: datetime) -> tuple[dict[str, Job], Array]:
    """A first step takes its ranges from the state, so a job that is there already belongs in it."""
    names, present, later = [unit.name for unit in timeline.site.flexible_loads], {}, []
    for job in timeline.jobs_within(stretch):
        if job.rows.stop > rows.start and job.rows.start < rows.stop:
            since, deadline = timeline.period(job.rows)
            if since <= start:
                present[job.name] = Job.ending(deadline, job.energy_kwh, job.worth_per_kwh)
            else:
                hours = ((time - start) / HOUR for time in (since, deadline))
                worth = math.inf if job.worth_per_kwh is None else job.worth_per_kwh
                later.append((0, names.index(job.name), *hours, job.energy_kwh, worth))
    return present, np.array(later, float).reshape(-1, len(Arrivals._fields))


def _drop_first_step(planner: Planner, problem: Program, carried: Indices) -> None:
    """Of the first step only what it carries remains, free of charge and of any rule but its range."""
    dropped = np.setdiff1d(np.flatnonzero(planner.model.last_index == 0), carried)
    entry_rows = np.repeat(np.arange(len(problem.row_lower)), np.diff(problem.row_starts))
    rows = entry_rows[np.isin(problem.row_columns, dropped)]
    problem.row_lower[rows], problem.row_upper[rows] = -math.inf, math.inf
    problem.cost[dropped] = problem.integer[dropped] = 0


def _bound_site(timeline: Timeline) -> Site:
    """Without the reserve. A backup is a hard floor if no outage or overload could ever draw on it."""
    # A charge that cell balancing leaves above `soc_max` may stay there.
    raised = [b.model_copy(update={"soc_max": b.balancing_soc or b.soc_max}) for b in timeline.site.batteries]
    site = _with_unpriced_peaks(timeline.site).model_copy(
        update={"reserve_kw": 0.0, "schedule": [], "batteries": raised}
    )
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


def _with_unpriced_peaks(site: Site) -> Site:
    """A bill spans windows, so a window only finds the peak of each slot."""
    unpriced = {"price_per_kw": 0.0, "tiers": [], "mean_of_days": 1, "ratchet_share": 0.0, "floor_kw": 0.0}
    charges = [charge.model_copy(update=unpriced | {"period": charge.slot}) for charge in site.demand_charges]
    return site.model_copy(
        update={"grid": site.grid and site.grid.model_copy(update={"demand_charges": charges})}
    )


@lru_cache(maxsize=8)
def _planner(site_json: str, steps: int) -> Planner:
    """Windows come in a few lengths only, and compiling takes longer than an LP."""
    return Planner(Site.model_validate_json(site_json), steps, break_ties=False)
