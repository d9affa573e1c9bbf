"""Jobs of flexible loads as rows of the formulation. Here power is what a load draws.

jobₜ = jobₜ₋₁ + arrivingₜ − Δt × powerₜ − missedₜ, and jobₜ ≤ what full power can still deliver

So energy counts as missed as soon as it is out of reach. In the first step the solver keeps a load at 0 or
above its minimum power. A look-ahead adds timers, a margin, and cuts that stand for that minimum.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gridhelm.assets.kind import PATH, Array, Fields, Horizon, Model, Terms, by_unit
from gridhelm.assets.offer import ROUNDING_KW, Offer
from gridhelm.assets.records import HOUR
from gridhelm.assets.timers import add_timers, next_out_hours, timer_inputs

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

SURE_SHARE = 0.9
"""Of its power, what a job counts on where it may taper or has to share the link."""
MARGIN_PRICE_FACTOR = 2.0
"""On the dearest price: what a plan pays for each kWh by which a job uses up its margin."""


class Arrivals(NamedTuple):
    """Jobs that only hindsight or a forecast knows of, each [job]. They are `expected["arrivals"]`, transposed."""

    scenario: Array
    load: Array
    """Its position in the site file."""
    start_h: Array
    deadline_h: Array
    """In hours from now."""
    energy_kwh: Array


class _Present(NamedTuple):
    """Each is [load][1], and 0 for a load without a job. Times are hours from now."""

    ready_h: Array
    deadline_h: Array
    cap_kw: Array
    energy_kwh: Array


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


def add_job_cuts(m: Model, site: Site, given_kw: list[Any]) -> None:
    units, loads = site.flexible_loads, m.flexible_loads
    m.unsunny_share, m.most_running = m.parameter(m.steps), m.parameter(m.steps)
    m.running_per_kw = m.parameter(loads)
    m.sure_kwh, m.late_kwh = m.parameter(loads, m.steps), m.variable(loads, m.whole_path)
    for f, t in product(loads, m.steps):
        m.row("job_margin", m.job_kwh[f, t] - m.late_kwh[f, PATH] <= m.sure_kwh[f, t])
    for t in m.steps[1:]:
        # A load whose minimum is above the PV's surplus needs other supply for a share of what it draws.
        m.row(
            "job_above_surplus", given_kw[t] >= m.unsunny_share[t] * sum(m.flexible_kw[f, t] for f in loads)
        )
        m.row(
            "jobs_at_once", sum(m.running_per_kw[f] * m.flexible_kw[f, t] for f in loads) <= m.most_running[t]
        )
    timed = [f for f, unit in enumerate(units) if unit.minds_switching]
    m.least_running_kw, m.most_running_kw = m.parameter(timed, m.steps), m.parameter(timed, m.steps)
    m.running, m.under_minimum_kw = m.binary(timed, m.steps), m.variable(timed, m.steps)
    add_timers(m, "load", m.running, {f: _timer_reach(site, units[f], len(m.steps)) for f in timed})
    for f, t in product(timed, m.steps):
        power_kw, running = m.flexible_kw[f, t], m.running[f, t]
        m.row("load_least_power", power_kw + m.under_minimum_kw[f, t] >= m.least_running_kw[f, t] * running)
        m.row("load_most_power", power_kw <= m.most_running_kw[f, t] * running)


def job_inputs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
    units, scenarios = site.flexible_loads, len(horizon.on_grid)
    present = _Present(*np.array([_facts(unit, state) for unit in units]).T[:, :, None])
    if "rates_kw" in horizon.expected:
        present = present._replace(cap_kw=np.minimum(present.cap_kw, horizon.expected["rates_kw"][:, :1]))
    by_stage = _by_stage(horizon, 0.0, *present)
    arriving_kwh, most_kw, most_left_kwh = parts = by_stage[:, None].repeat(scenarios, axis=1)
    if len(table := horizon.expected.get("arrivals", np.zeros(0))):
        jobs = Arrivals(*table.T[:, :, None])
        at, loads = (each[:, 0].astype(np.intp) for each in (jobs.scenario, jobs.load))
        cap_kw = np.array([[unit.max_kw] for unit in units])[loads]
        coming = _by_stage(horizon, jobs.start_h, jobs.start_h, jobs.deadline_h, cap_kw, jobs.energy_kwh)
        for part, each in zip(parts, coming, strict=True):
            np.add.at(part, (at, loads), each)
    least_kw = np.array([-offer.running.high_kw for offer in offers])
    most_kw[:, :, 0] = [-offer.running.low_kw * offer.may_run for offer in offers]
    most_missed_kwh = arriving_kwh.copy()
    most_missed_kwh[:, :, 1:] += most_left_kwh[:, :, :-1]
    inputs = {
        "arriving_kwh": arriving_kwh,
        "job_kwh.upper": most_left_kwh,
        "missed_kwh.upper": most_missed_kwh,
        "missed_cost": site.unbalance_cost_per_kwh + horizon.forcing_cost[:, None],
        "flexible_kw.upper": most_kw,
        "flexible_kw.lower": horizon.first_only(least_kw * [not offer.may_stop for offer in offers]),
        "flexible_kw.least_on": horizon.first_only(least_kw),
    }
    if not horizon.looks_ahead:
        return inputs
    # Of jobs that cannot all be finished, the last to be due is short, as it will be when each is served.
    inputs["missed_cost"] = inputs["missed_cost"] * (
        1 - 1e-4 * present.deadline_h[:, 0] / (24 + present.deadline_h[:, 0])
    )
    inputs |= _supply_inputs(site, horizon, present, most_kw, by_stage[2])
    return inputs | _timer_inputs(site, state, offers, horizon, present, most_kw)


def _supply_inputs(
    site: Site, horizon: Horizon, present: _Present, most_kw: Array, reach_kwh: Array
) -> Fields:
    """For the cuts and the margin. `most_kw` is [scenario][load][stage]."""
    series, ratings = horizon.series, horizon.ratings
    least_kw, rated_kw = np.array([(u.least_running_kw, u.max_kw) for u in site.flexible_loads]).T
    is_open, surplus_kw = most_kw > 0, series.pv_kw - series.load_kw
    smallest_kw = np.where(is_open, least_kw[:, None], np.inf).min(axis=1)
    unsunny = (1 - surplus_kw / np.maximum(smallest_kw, ROUNDING_KW)).clip(0, 1)
    steady_kw = surplus_kw + ratings["import_kw"] * horizon.on_grid + ratings["generator_kw"].sum(axis=0)
    by_size = least_kw.argsort(kind="stable")
    together_kw = (is_open[:, by_size] * least_kw[by_size, None]).cumsum(axis=1)
    fits = together_kw <= (steady_kw + ratings["discharge_kw"].sum(axis=0))[:, None] + ROUNDING_KW
    running = (is_open[:, by_size] & fits).sum(axis=1)

    is_present = (present.deadline_h > horizon.edges_hours[:-1]) & (present.energy_kwh > 0)
    spare_kw = np.maximum(steady_kw.mean(axis=0), ROUNDING_KW)
    is_tight = (most_kw.mean(axis=0).sum(axis=0) > spare_kw) & (
        horizon.on_grid.all(axis=0) | (site.grid is None)
    )
    shares_link = (is_present & is_tight)[:, 1:].any(axis=1, keepdims=True)
    idle_kw = float(horizon.expected["unseen_share"][0]) * rated_kw @ (present.energy_kwh[:, 0] == 0)
    fair_share = (
        min(1.0, float(np.median(spare_kw)) / (present.cap_kw.sum() + idle_kw + ROUNDING_KW))
        if idle_kw
        else 1
    )
    sure_kw = np.minimum(
        horizon.expected["rates_kw"][:, 1:],
        present.cap_kw * fair_share * np.where(shares_link, SURE_SHARE, 1),
    )
    sure_kwh = sure_kw * (
        present.deadline_h - horizon.edges_hours[1:] - horizon.step_hours * shares_link
    ).clip(min=0)
    has_margin = sure_kwh < np.minimum(reach_kwh, present.energy_kwh) - ROUNDING_KW
    return {
        "unsunny_share": unsunny,
        "job_above_surplus.applies": ((unsunny > 0) & (unsunny < 1))[:, 1:],
        "running_per_kw": 1 / np.maximum(most_kw[:, :, 1:].max(axis=(0, 2)), 1e-3 * rated_kw),
        "most_running": running,
        "jobs_at_once.applies": (running < is_open.sum(axis=1))[:, 1:],
        "sure_kwh": sure_kwh,
        "job_margin.applies": has_margin.ravel(),
        "late_kwh.upper": present.energy_kwh * has_margin.any(axis=1, keepdims=True),
        "late_kwh.cost": MARGIN_PRICE_FACTOR * horizon.dearest_price,
    }


def _timer_inputs(
    site: Site, state: State, offers: Sequence[Offer], horizon: Horizon, present: _Present, most_kw: Array
) -> Fields:
    """A job that may not be interrupted has a minimum up time of its whole length. Its end wins over any timer."""
    timed = [f for f, unit in enumerate(site.flexible_loads) if unit.minds_switching]
    if not timed:
        return {}
    units, begins = [site.flexible_loads[f] for f in timed], horizon.edges_hours[:-1]
    facts = [
        (u.min_up_minutes / 60 if u.interruptible else 1e6, u.min_down_minutes / 60, u.least_running_kw / u.max_kw,
         u.minutes_locked(job) / 60 if (job := state.flexible_loads.get(u.name)) and u.interruptible else 1e6)
        for u in units
    ]  # fmt: skip
    up_h, down_h, least_share, locked_h = np.array(facts).T[:, :, None]
    is_on, may_run, may_stop = np.array(
        [(offers[f].is_on, offers[f].may_run, offers[f].may_stop) for f in timed]
    ).T
    (_, deadline_h, cap_kw, energy_kwh), most_kw = (each[timed] for each in present), most_kw[:, timed]
    run_h = energy_kwh / np.maximum(cap_kw, ROUNDING_KW)
    up_until = np.minimum(
        np.minimum(horizon.on_step(begins + up_h), begins + run_h),
        next_out_hours(horizon, begins < deadline_h),
    )
    held_h = np.minimum(np.minimum(horizon.on_step(locked_h), run_h), deadline_h)[:, 0] * (is_on & ~may_stop)
    least_on, least_kw = horizon.share_before(held_h) * (most_kw[0] > 0), least_share * most_kw
    least_on[:, 0], least_kw[:, :, 0] = ~may_stop, [-offers[f].running.high_kw for f in timed]
    lags = max(max(_timer_reach(site, unit, horizon.steps)) for unit in units)
    down_until = np.minimum(horizon.on_step(begins + down_h), deadline_h)
    return timer_inputs("load", horizon, is_on, up_until, down_until, lags) | {
        "running.lower": least_on,
        "running.upper": most_kw > 0,
        "least_running_kw": least_kw,
        "most_running_kw": most_kw,
        "under_minimum_kw.upper": least_kw * (begins > 0),
        "under_minimum_kw.cost": horizon.hours
        * (site.unbalance_cost_per_kwh + horizon.forcing_cost[:, None, None]),
    }


def _timer_reach(site: Site, unit: FlexibleLoad, steps: int) -> tuple[int, int]:
    up, down = (
        min(steps, site.whole_steps(each) + bool(each))
        for each in (unit.min_up_minutes, unit.min_down_minutes)
    )
    return up if unit.interruptible else steps, down


def _facts(unit: FlexibleLoad, state: State) -> tuple[float, ...]:
    if (job := state.flexible_loads.get(unit.name)) is None:
        return 0.0, 0.0, 0.0, 0.0
    ready_h = 0.0 if job.on else unit.minutes_locked(job) / 60
    return ready_h, (job.deadline - state.time) / HOUR, unit.cap_kw(job), job.energy_kwh


def _by_stage(
    horizon: Horizon,
    start_h: Array | float,
    ready_h: Array,
    deadline_h: Array,
    cap_kw: Array,
    energy_kwh: Array,
) -> Array:
    """[the energy that arrives, the most power, the most that may be left at the stage's end][job][stage]"""
    edges = horizon.edges_hours
    usable_hours = np.maximum(0.0, deadline_h - np.maximum(edges, ready_h)).round(9)
    begun = edges > start_h + 1e-9
    arriving_kwh = energy_kwh * (begun[..., 1:] & ~begun[..., :-1])
    most_kw = cap_kw * (usable_hours[:, :-1] - usable_hours[:, 1:]) / horizon.hours
    return np.array([arriving_kwh, most_kw, cap_kw * (usable_hours * begun)[:, 1:]])
