"""Jobs of flexible loads as rows of the formulation. Here power is what a load draws.

jobₜ = jobₜ₋₁ + arrivingₜ − Δt × powerₜ − missedₜ, and jobₜ ≤ what full power can still deliver

So energy counts as missed as soon as it is out of reach. In the first step the solver keeps a load at 0 or
above its minimum power. A look-ahead adds the rows of `job_cuts` and `job_timers`.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridhelm.assets.kind import Array, Fields, Horizon, Model, Terms, by_unit
from gridhelm.assets.offer import Offer
from gridhelm.assets.records import HOUR

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State


class Arrivals(NamedTuple):
    """Jobs that only hindsight or a forecast knows of: the columns of `expected["arrivals"]`."""

    scenario: Array
    load: Array
    """Its position in the site file."""
    start_h: Array
    deadline_h: Array
    """In hours from now."""
    energy_kwh: Array


class Present(NamedTuple):
    """Each is [load][1]. A load without a job has its minimum power, and else 0. Times are hours from now."""

    least_kw: Array
    cap_kw: Array
    ready_h: Array
    deadline_h: Array
    energy_kwh: Array


class StagedJobs(NamedTuple):
    """The present jobs and the coming ones, laid over a horizon's stages."""

    present: Present
    reach_kwh: Array
    """[load][stage]: what the present job can still get after the stage."""
    arriving_kwh: Array
    most_kw: Array
    most_left_kwh: Array
    """These three are [scenario][load][stage]."""


def staged_jobs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> StagedJobs:
    units, scenarios = site.flexible_loads, len(horizon.on_grid)
    present = Present(*np.array([_facts(unit, state) for unit in units]).T[:, :, None])
    if "rates_kw" in horizon.expected:
        present = present._replace(cap_kw=np.minimum(present.cap_kw, horizon.expected["rates_kw"][:, :1]))
    by_stage = _by_stage(horizon, 0.0, present.cap_kw, *present[2:])
    arriving_kwh, most_kw, most_left_kwh = parts = by_stage[:, None].repeat(scenarios, axis=1)
    if len(table := horizon.expected.get("arrivals", np.zeros(0))):
        jobs = Arrivals(*table.T[:, :, None])
        at, loads = (each[:, 0].astype(np.intp) for each in (jobs.scenario, jobs.load))
        cap_kw = np.array([[unit.max_kw] for unit in units])[loads]
        coming = _by_stage(horizon, jobs.start_h, cap_kw, jobs.start_h, jobs.deadline_h, jobs.energy_kwh)
        for part, each in zip(parts, coming, strict=True):
            np.add.at(part, (at, loads), each)
    most_kw[:, :, 0] = [-offer.running.low_kw * offer.may_run for offer in offers]
    return StagedJobs(present, by_stage[2], arriving_kwh, most_kw, most_left_kwh)


def add_job_rows(m: Model, site: Site) -> Terms:
    m.flexible_loads = loads = range(len(site.flexible_loads))
    m.arriving_kwh, m.missed_cost = m.parameter(loads, m.steps), m.parameter(loads)
    m.flexible_kw, m.job_kwh, m.missed_kwh = (m.variable(loads, m.steps) for _ in range(3))
    for f, t in product(loads, m.steps):
        before_kwh = (m.job_kwh[f, t - 1] if t else 0) + m.arriving_kwh[f, t]
        done_kwh = m.hours[t] * m.flexible_kw[f, t] + m.missed_kwh[f, t]
        m.row("job_balance", m.job_kwh[f, t] == before_kwh - done_kwh)
    cost = sum(m.missed_cost[f] * m.missed_kwh[f, t] for f, t in m.missed_kwh)
    drawn_kw = by_unit(m.flexible_kw, loads, m.steps)
    sooner = sum((2 * m.doubt_cost[t] - 0.3 * m.tie_cost[t]) * own[t] for own in drawn_kw for t in m.steps)
    return Terms([[-each for each in own] for own in drawn_kw], cost + sooner)


def job_inputs(site: Site, offers: list[Offer], horizon: Horizon, jobs: StagedJobs) -> Fields:
    least_kw = np.array([-offer.running.high_kw for offer in offers])
    most_missed_kwh = jobs.arriving_kwh.copy()
    most_missed_kwh[:, :, 1:] += jobs.most_left_kwh[:, :, :-1]
    missed_cost = site.unbalance_cost_per_kwh + horizon.forcing_cost[:, None]
    if horizon.looks_ahead:
        # Of jobs that cannot all be finished, the last to be due is short, as it will be when each is served.
        deadline_h = jobs.present.deadline_h[:, 0]
        missed_cost = missed_cost * (1 - 1e-4 * deadline_h / (24 + deadline_h))
    return {
        "arriving_kwh": jobs.arriving_kwh,
        "job_kwh.upper": jobs.most_left_kwh,
        "missed_kwh.upper": most_missed_kwh,
        "missed_cost": missed_cost,
        "flexible_kw.upper": jobs.most_kw,
        "flexible_kw.lower": horizon.first_only(least_kw * [not offer.may_stop for offer in offers]),
        "flexible_kw.least_on": horizon.first_only(least_kw),
    }


def _facts(unit: FlexibleLoad, state: State) -> tuple[float, ...]:
    if (job := state.flexible_loads.get(unit.name)) is None:
        return unit.least_running_kw, 0.0, 0.0, 0.0, 0.0
    ready_h = 0.0 if job.on else unit.minutes_locked(job) / 60
    return (
        unit.least_running_kw,
        unit.cap_kw(job),
        ready_h,
        (job.deadline - state.time) / HOUR,
        job.energy_kwh,
    )


def _by_stage(
    horizon: Horizon,
    start_h: Array | float,
    cap_kw: Array,
    ready_h: Array,
    deadline_h: Array,
    energy_kwh: Array,
) -> Array:
    """[the energy that arrives, the most power, the most that may be left at the stage's end][job][stage]"""
    edges = horizon.edges_hours
    usable_hours = np.maximum(0.0, deadline_h - np.maximum(edges, ready_h)).round(9)
    begun = edges > start_h + 1e-9
    arriving_kwh = energy_kwh * (begun[..., 1:] & ~begun[..., :-1])
    most_kw = cap_kw * (usable_hours[:, :-1] - usable_hours[:, 1:]) / horizon.hours
    return np.array([arriving_kwh, most_kw, cap_kw * (usable_hours * begun)[:, 1:]])
