"""Jobs of flexible loads as rows of the formulation. Here power is what a load draws.

jobₜ = jobₜ₋₁ + arrivingₜ − Δt × powerₜ − missedₜ, and jobₜ ≤ what full power can still deliver

So energy counts as missed as soon as it is out of reach. In the first step the solver keeps a load at 0 or
at one of its set-points. A look-ahead adds the rows of `job_cuts` and `job_timers`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridhelm.assets.job_limits import Caps, JobLimits, SetPoints
from gridhelm.assets.kind import Array, Fields, Horizon, Model, Terms, by_unit
from gridhelm.assets.offer import Offer
from gridhelm.assets.records import HOUR

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.assets.views import Site, State

MEAN_STAY_HOURS = 24.0
"""Of a job with no deadline."""
WAITING_TIES = 2.5
"""A job that waits pays the ties of the grid (1.5) and a battery (1), or it would wait just to win them."""


class Arrivals(NamedTuple):
    """Jobs that only hindsight or a forecast knows of: the columns of `expected["arrivals"]`."""

    scenario: Array
    load: Array
    """Its position in the site file."""
    start_h: Array
    deadline_h: Array
    """In hours from now."""
    energy_kwh: Array
    worth_per_kwh: Array
    """Infinite for a job that must be finished. Any other leaves at its `deadline_h`."""


class Present(NamedTuple):
    """Each is [load][1]. A load without a job has its minimum power, and no time or energy."""

    least_kw: Array
    cap_kw: Array
    ready_h: Array
    deadline_h: Array
    """In hours from now."""
    energy_kwh: Array
    worth_per_kwh: Array
    """Infinite for a job that must be finished."""


class StagedJobs(NamedTuple):
    """The present jobs and the coming ones, laid over a horizon's stages."""

    present: Present
    reach_kwh: Array
    """[load][stage]: what the present job can still get after the stage."""
    arriving_kwh: Array
    most_kw: Array
    most_left_kwh: Array
    worth_per_kwh: Array
    """These four are [scenario][load][stage]."""


def staged_jobs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> StagedJobs:
    units, scenarios, edges = site.flexible_loads, len(horizon.on_grid), horizon.edges_hours
    facts, caps = zip(*(_facts(site, state, unit, horizon) for unit in units), strict=True)
    present = Present(*np.array(facts).T[:, :, None])
    if "rates_kw" in horizon.expected:
        present = present._replace(cap_kw=np.minimum(present.cap_kw, horizon.expected["rates_kw"][:, :1]))
    by_stage = _by_stage(horizon, caps, 0.0, *present[1:5])
    arriving_kwh, most_kw, most_left_kwh = parts = by_stage[:, None].repeat(scenarios, axis=1)
    worth = np.where(edges[:-1] < present.deadline_h, present.worth_per_kwh, np.inf)
    worth = worth[None].repeat(scenarios, axis=0)
    if len(table := horizon.expected.get("arrivals", np.zeros(0))):
        jobs = Arrivals(*table.T[:, :, None])
        at, loads = (each[:, 0].astype(np.intp) for each in (jobs.scenario, jobs.load))
        idle = [Caps.of(site, state, unit, None, soft=horizon.steers) for unit in units]
        cap_kw, caps = np.array([[max(each.caps_kw)] for each in idle])[loads], tuple(idle[f] for f in loads)
        coming = _by_stage(
            horizon, caps, jobs.start_h, cap_kw, jobs.start_h, jobs.deadline_h, jobs.energy_kwh
        )
        for part, each in zip(parts, coming, strict=True):
            np.add.at(part, (at, loads), each)
        for j in np.flatnonzero(np.isfinite(jobs.worth_per_kwh)):
            is_there = (edges[1:] > jobs.start_h[j] + 1e-9) & (edges[:-1] < jobs.deadline_h[j] - 1e-9)
            worth[at[j], loads[j], is_there] = jobs.worth_per_kwh[j]
    most_kw[:, :, 0] = [-offer.running.low_kw * offer.may_run for offer in offers]
    return StagedJobs(present, by_stage[2], arriving_kwh, most_kw, most_left_kwh, worth)


def add_job_rows(m: Model, site: Site) -> Terms:
    m.flexible_loads = loads = range(len(site.flexible_loads))
    m.arriving_kwh = m.parameter(loads, m.steps)
    m.flexible_kw, m.job_kwh, m.missed_kwh = (m.variable(loads, m.steps) for _ in range(3))
    for f, t in product(loads, m.steps):
        before_kwh = (m.job_kwh[f, t - 1] if t else 0) + m.arriving_kwh[f, t]
        done_kwh = m.hours[t] * m.flexible_kw[f, t] + m.missed_kwh[f, t]
        m.row("job_balance", m.job_kwh[f, t] == before_kwh - done_kwh)
    drawn_kw = by_unit(m.flexible_kw, loads, m.steps)
    sooner = sum((2 * m.doubt_cost[t] - 0.3 * m.tie_cost[t]) * own[t] for own in drawn_kw for t in m.steps)
    waiting = sum((m.doubt_cost[t] + m.trust_cost[t]) * own[t] for own in drawn_kw for t in m.steps[1:])
    return Terms([[-each for each in own] for own in drawn_kw], sooner + WAITING_TIES * waiting)


def job_inputs(site: Site, offers: list[Offer], horizon: Horizon, jobs: StagedJobs) -> Fields:
    least_kw = np.array([-offer.running.high_kw for offer in offers])
    most_missed_kwh = jobs.arriving_kwh.copy()
    most_missed_kwh[:, :, 1:] += jobs.most_left_kwh[:, :, :-1]
    missed_cost = site.unbalance_cost_per_kwh + horizon.forcing_cost[:, None, None]
    missed_cost = np.where(np.isinf(jobs.worth_per_kwh), missed_cost, jobs.worth_per_kwh)
    inputs = {
        "arriving_kwh": jobs.arriving_kwh,
        "job_kwh.upper": jobs.most_left_kwh,
        "missed_kwh.upper": most_missed_kwh,
        "missed_kwh.cost": missed_cost,
        "flexible_kw.upper": jobs.most_kw,
        "flexible_kw.lower": horizon.first_only(least_kw * [not offer.may_stop for offer in offers]),
        "flexible_kw.least_on": horizon.first_only(least_kw),
    }
    if any(steps_kw := [offer.step_kw for offer in offers]):
        inputs["flexible_kw.step"] = horizon.first_only(steps_kw)
    if horizon.looks_ahead:
        # Of jobs that cannot all be finished, the last to be due is short, as it will be when each is served.
        missed_cost *= 1 - 1e-4 * jobs.present.deadline_h / (24 + jobs.present.deadline_h)
        if np.isfinite(jobs.present.worth_per_kwh).any():
            inputs["flexible_kw.cost"] = _cost_of_waiting(horizon, jobs.present.worth_per_kwh)
    return inputs


def _cost_of_waiting(horizon: Horizon, worth_per_kwh: Array) -> Array:
    """[scenario][load][stage], per kW. A job with no deadline may be gone before it gets a later gain."""
    series = horizon.series
    prices = np.where(series.pv_kw > series.load_kw, series.export_price, series.import_price)
    gone = 1 - np.exp(-horizon.edges_hours[:-1] / MEAN_STAY_HOURS)
    gains = (worth_per_kwh - (prices * horizon.on_grid)[:, None]).clip(min=0)
    return np.asarray(np.nan_to_num(gains, posinf=0) * gone * horizon.hours)


def _facts(site: Site, state: State, unit: FlexibleLoad, horizon: Horizon) -> tuple[tuple[float, ...], Caps]:
    """As `Present`. A lower bound takes it that each window gives way that may."""
    if (job := state.flexible_loads.get(unit.name)) is None:
        return (SetPoints.of(unit, None).least_kw(unit), 0, 0, 0, 0, math.inf), Caps([0.0], [0.0])
    limits = JobLimits.of(site, state, unit, job, horizon.hours[0])
    caps = limits.possible if horizon.steers else Caps.of(site, state, unit, job, soft=False)
    ready_h, deadline_h = 0.0 if job.on else unit.minutes_locked(job) / 60, limits.hours_left
    if job.deadline is None:
        deadline_h = (
            (job.leaves - state.time) / HOUR if job.leaves and not horizon.steers else horizon.edges_hours[-1]
        )
    worth = math.inf if job.worth_per_kwh is None else job.worth_per_kwh
    return (limits.points.least_kw(unit), max(caps.caps_kw), ready_h, deadline_h, job.energy_kwh, worth), caps


def _by_stage(
    horizon: Horizon,
    caps: Sequence[Caps],
    start_h: Array | float,
    cap_kw: Array,
    ready_h: Array,
    deadline_h: Array,
    energy_kwh: Array,
) -> Array:
    """[the energy that arrives, the most power, the most that may be left at the stage's end][job][stage]"""
    edges = horizon.edges_hours
    later_kwh = cap_kw * np.maximum(0.0, deadline_h - np.maximum(edges, ready_h)).round(9)
    for j, own in enumerate(caps):
        if len(own.caps_kw) > 1:
            times_h = np.append(edges.clip(ready_h[j, 0], deadline_h[j, 0]), deadline_h[j])
            so_far_kwh = own.kwh_until(times_h, cap_kw[j, 0])
            later_kwh[j] = (so_far_kwh[-1] - so_far_kwh[:-1]).round(9)
    begun = edges > start_h + 1e-9
    arriving_kwh = energy_kwh * (begun[..., 1:] & ~begun[..., :-1])
    return np.array([arriving_kwh, -np.diff(later_kwh) / horizon.hours, (later_kwh * begun)[:, 1:]])
