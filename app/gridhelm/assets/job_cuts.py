"""What a look-ahead adds for jobs: a margin, and cuts that stand for a minimum power in its relaxed stages.

margin:         jobₜ − late ≤ what the power that it can count on still delivers
above surplus:  other supplyₜ ≥ (1 − surplusₜ / minimum) × Σ powerₜ
at once:        Σ (powerₜ / its most + idleₜ) ≤ how many loads the supply carries at their minimums
crowded out:    Σ powerₜ ≤ supply − rest × the share of the time in which all on/off loads run
least peak:     peak ≥ Σ the share of a job that is done in t × the import while its load is at its minimum
last step:      Σ Δt × idleₜ ≥ what an on/off load leaves unused of the step that finishes its job
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.demand_charge import charges_at
from gridhelm.assets.job_rows import StagedJobs
from gridhelm.assets.kind import PATH, Array, Fields, Horizon, Model
from gridhelm.assets.offer import ROUNDING_KW

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.assets.views import Site, State

SURE_SHARE = 0.9
"""Of its power, what a job counts on where it may taper or has to share the link."""
MARGIN_PRICE_FACTOR = 2.0
"""On the dearest price: what a plan pays for each kWh by which a job uses up its margin."""
SLIVER = 1e-3
"""Of a rating or of a step: less is rounding."""


def add_job_cuts(m: Model, site: Site, given_kw: list[Any]) -> None:
    loads, later, on_off = m.flexible_loads, m.steps[1:], _on_off(site)
    m.sure_kwh, m.late_kwh = m.parameter(loads, m.steps), m.variable(loads, m.whole_path)
    for f, t in product(loads, m.steps):
        m.row("job_margin", m.job_kwh[f, t] - m.late_kwh[f, PATH] <= m.sure_kwh[f, t])
    m.unsunny_share, m.most_running = m.parameter(m.steps), m.parameter(m.steps)
    m.running_per_kw, m.idle_share = m.parameter(loads), m.variable(on_off, m.steps)
    m.claim_per_kw, m.most_claimed_kw = m.parameter(loads, m.steps), m.parameter(m.steps)
    for t in later:
        drawn_kw = [m.flexible_kw[f, t] for f in loads]
        m.row("job_above_surplus", given_kw[t] >= m.unsunny_share[t] * sum(drawn_kw))
        running = sum(m.running_per_kw[f] * drawn_kw[f] for f in loads)
        m.row("jobs_at_once", running + sum(m.idle_share[f, t] for f in on_off) <= m.most_running[t])
        m.row(
            "jobs_crowded_out", sum(m.claim_per_kw[f, t] * drawn_kw[f] for f in loads) <= m.most_claimed_kw[t]
        )
    m.idle_hours, m.idle_hours_per_kw = m.parameter(on_off), m.parameter(on_off)
    m.open_hours, m.idle_hours_per_kwh = m.parameter(on_off, m.steps), m.parameter(on_off, m.steps)
    for f in on_off:
        spared_hours = sum(m.idle_hours_per_kwh[f, t] * m.missed_kwh[f, t] for t in m.steps)
        needed_hours = m.idle_hours[f] + m.idle_hours_per_kw[f] * m.flexible_kw[f, 0] - spared_hours
        m.row("job_last_step", sum(m.open_hours[f, t] * m.idle_share[f, t] for t in later) >= needed_hours)
    m.peak_per_kw = m.parameter(m.demand_charges, loads, m.steps)
    for c, f in product(m.demand_charges, loads):
        least_kw = sum(m.peak_per_kw[c, f, t] * m.flexible_kw[f, t] for t in later)
        m.row("job_least_peak", m.period_peak_kw[c, 0, PATH] >= least_kw)


def cut_inputs(site: Site, state: State, horizon: Horizon, jobs: StagedJobs) -> Fields:
    ratings, surplus_kw = horizon.ratings, horizon.series.pv_kw - horizon.series.load_kw
    steady_kw = surplus_kw + ratings["import_kw"] * horizon.on_grid + ratings["generator_kw"].sum(axis=0)
    smallest_kw = np.where(jobs.most_kw > 0, jobs.present.least_kw, np.inf).min(axis=1)
    unsunny = (1 - surplus_kw / np.maximum(smallest_kw, ROUNDING_KW)).clip(0, 1)
    supply_kw = steady_kw + ratings["discharge_kw"].sum(axis=0)
    return {
        "unsunny_share": unsunny,
        "job_above_surplus.applies": ((unsunny > 0) & (unsunny < 1))[:, 1:],
        **_at_once_inputs(site, horizon, jobs, supply_kw),
        **_crowding_inputs(site, jobs, supply_kw),
        **_peak_inputs(site, state, horizon, jobs, supply_kw - ratings["import_kw"] * horizon.on_grid),
        **_margin_inputs(site, horizon, jobs, steady_kw),
    }


def _at_once_inputs(site: Site, horizon: Horizon, jobs: StagedJobs, supply_kw: Array) -> Fields:
    """`supply_kw` is [scenario][stage]."""
    least_kw, is_open = jobs.present.least_kw, jobs.most_kw > 0
    by_size = least_kw[:, 0].argsort(kind="stable")
    together_kw = (is_open * least_kw)[:, by_size].cumsum(axis=1)
    count = (is_open[:, by_size] & (together_kw <= supply_kw[:, None] + ROUNDING_KW)).sum(axis=1)
    top_kw, is_crowded = jobs.most_kw[:, :, 1:].max(axis=(0, 2)), count < is_open.sum(axis=1)
    inputs = {
        "running_per_kw": 1 / np.maximum(top_kw, [SLIVER * unit.max_kw for unit in site.flexible_loads]),
        "most_running": count,
        "jobs_at_once.applies": is_crowded[:, 1:],
    }
    if on_off := _on_off(site):
        inputs |= _last_step_inputs(horizon, jobs, on_off, is_crowded=bool(is_crowded[:, 1:].any()))
    return inputs


def _crowding_inputs(site: Site, jobs: StagedJobs, supply_kw: Array) -> Fields:
    """The rest is what all on/off loads together leave of the supply, where no other load can run on it."""
    least_kw, is_open = jobs.present.least_kw, jobs.most_kw > 0
    is_fixed = is_open & np.array([[unit.is_on_or_off] for unit in site.flexible_loads])
    rest_kw, count = supply_kw - (is_fixed * least_kw).sum(axis=1), is_fixed.sum(axis=1)
    smallest_kw = np.where(is_open & ~is_fixed, least_kw, np.inf).min(axis=1)
    is_lost = (rest_kw > 0) & (rest_kw + ROUNDING_KW < smallest_kw) & (smallest_kw < np.inf) & (count > 0)
    return {
        "claim_per_kw": 1 + is_fixed * (rest_kw * is_lost)[:, None] / np.maximum(least_kw, ROUNDING_KW),
        "most_claimed_kw": supply_kw + rest_kw * (count - 1),
        "jobs_crowded_out.applies": is_lost[:, 1:],
    }


def _last_step_inputs(horizon: Horizon, jobs: StagedJobs, on_off: list[int], *, is_crowded: bool) -> Fields:
    """The unused time depends on whether the load runs now. Missing the job's remainder spares it."""
    _, cap_kw, ready_h, deadline_h, energy_kwh, _ = (each[on_off] for each in jobs.present)
    now_kw, step_kwh = jobs.most_kw[0, on_off, :1], np.maximum(cap_kw, ROUNDING_KW) * horizon.step_hours
    steps = (energy_kwh - now_kw * [0, horizon.hours[0]]) / step_kwh
    used = steps % 1
    idle_hours = (1 - used) * horizon.step_hours * ((used > SLIVER) & (cap_kw > 0) & is_crowded)
    is_present = horizon.edges_hours[:-1] < deadline_h
    is_open = is_present & (ready_h < horizon.edges_hours[1:])
    spared_hours = (idle_hours / np.maximum(used, SLIVER) / step_kwh).max(axis=1, keepdims=True)
    needs_time = idle_hours.any(axis=1, keepdims=True) & (deadline_h <= horizon.edges_hours[-1])
    return {
        "idle_hours": idle_hours[:, 0],
        "idle_hours_per_kw": (np.diff(idle_hours) / np.maximum(now_kw, ROUNDING_KW))[:, 0],
        "idle_hours_per_kwh": spared_hours * is_present,
        "open_hours": horizon.hours * is_open,
        "idle_share.upper": is_open & needs_time & (horizon.edges_hours[:-1] > 0),
        "job_last_step.applies": needs_time[:, 0],
    }


def _peak_inputs(site: Site, state: State, horizon: Horizon, jobs: StagedJobs, own_kw: Array) -> Fields:
    """For the peak that is billed now. `own_kw` is the most that the site can spare without the grid."""
    if not site.demand_charges:
        return {}
    present, edges_hours = jobs.present, horizon.edges_hours
    edges_s = (state.time.timestamp() + 3600 * edges_hours).round(3)
    applies, ends_s = charges_at(site, edges_s[:-1], by_slot=True)
    counts = applies & (edges_s[1:] <= ends_s[:, :1])
    # A load may run for only one step of a longer interval.
    least_kw = present.least_kw * min(1.0, site.step_minutes / site.interval_minutes)
    import_kw = (least_kw - own_kw[:, None]).clip(min=0) * (least_kw > 0) * horizon.on_grid[:, None]
    whole_kwh = np.maximum(present.energy_kwh, present.least_kw * horizon.step_hours + ROUNDING_KW)
    done_per_kw = horizon.hours * (edges_hours[1:] <= present.deadline_h + 1e-9) / whole_kwh
    per_kw = counts[:, None] * (import_kw * done_per_kw)[:, None]
    return {"peak_per_kw": per_kw, "job_least_peak.applies": per_kw.any(axis=3).reshape(len(per_kw), -1)}


def _margin_inputs(site: Site, horizon: Horizon, jobs: StagedJobs, steady_kw: Array) -> Fields:
    """Jobs that share a full link end early, unless their powers are free and the load is certain."""
    present, edges_hours = jobs.present, horizon.edges_hours
    has_job, spare_kw = present.energy_kwh > 0, np.maximum(steady_kw.mean(axis=0), ROUNDING_KW)
    must_finish = np.isinf(present.worth_per_kwh)
    is_tight = (jobs.most_kw.mean(axis=0) * must_finish).sum(axis=0) > spare_kw
    is_tight &= horizon.on_grid.all(axis=0) | (site.grid is None)
    is_tight &= (np.ptp(steady_kw, axis=0) > SLIVER * spare_kw) | present.least_kw.any()
    shares_link = ((present.deadline_h > edges_hours[:-1]) & is_tight)[:, 1:].any(axis=1, keepdims=True)
    rated_kw = np.array([unit.max_kw for unit in site.flexible_loads])
    sure_kw = present.cap_kw * np.where(shares_link, SURE_SHARE, 1)
    if unseen_kw := float(horizon.expected["unseen_share"][0] * rated_kw @ ~has_job[:, 0]):
        sure_kw *= min(1.0, np.median(spare_kw) / (present.cap_kw[must_finish].sum() + unseen_kw))
    hours_at_cap = jobs.reach_kwh / np.maximum(present.cap_kw, ROUNDING_KW)
    early_hours = np.array([[spare_hours(site, unit)] for unit in site.flexible_loads])
    sure_hours = (hours_at_cap - early_hours * shares_link).clip(min=0)
    sure_kwh = np.minimum(horizon.expected["rates_kw"][:, 1:], sure_kw) * sure_hours
    has_margin = must_finish & (sure_kwh < np.minimum(jobs.reach_kwh, present.energy_kwh) - ROUNDING_KW)
    return {
        "sure_kwh": sure_kwh,
        "job_margin.applies": has_margin.ravel(),
        "late_kwh.upper": present.energy_kwh * has_margin.any(axis=1, keepdims=True),
        "late_kwh.cost": MARGIN_PRICE_FACTOR * horizon.dearest_price,
    }


def spare_hours(site: Site, unit: FlexibleLoad) -> float:
    """How early a job ends on a full link. If another displaces it, it loses its minimum down time."""
    return max(1, site.whole_steps(unit.min_down_minutes)) * site.step_hours


def _on_off(site: Site) -> list[int]:
    return [f for f, unit in enumerate(site.flexible_loads) if unit.is_on_or_off]
