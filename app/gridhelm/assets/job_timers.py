"""A look-ahead's rows for the loads that have timers or may not be interrupted.

minimum × runningₜ ≤ powerₜ ≤ most × runningₜ, with the rows of `timers` on running
Σ Δt × powerₜ / owed ≤ was on + Σ startsₜ, so that no job is done by a fraction of one start

A job that may not be interrupted has a minimum up time of its whole length. Its end wins over any timer.
"""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from gridhelm.assets.job_rows import StagedJobs
from gridhelm.assets.kind import Fields, Horizon, Model
from gridhelm.assets.offer import ROUNDING_KW, Offer
from gridhelm.assets.timers import add_timers, next_out_hours, timer_inputs

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad
    from gridhelm.assets.views import Site, State

MOST_SWITCHES = 5
"""With more loads to search over, one that starts below its full power counts as a part of a start."""


def add_job_timers(m: Model, site: Site) -> None:
    timed = _timed(site)
    m.least_running_kw, m.most_running_kw, m.done_per_kw = (m.parameter(timed, m.steps) for _ in range(3))
    m.start_counts = m.parameter(timed, m.steps)
    m.running, m.under_minimum_kw = m.binary(timed, m.steps), m.variable(timed, m.steps)
    reach = {f: _reach(site, site.flexible_loads[f], len(m.steps)) for f in timed}
    starts, _ = add_timers(m, "load", m.running, reach)
    for f, t in product(timed, m.steps):
        power_kw, running = m.flexible_kw[f, t], m.running[f, t]
        m.row("load_least_power", power_kw + m.under_minimum_kw[f, t] >= m.least_running_kw[f, t] * running)
        m.row("load_most_power", power_kw <= m.most_running_kw[f, t] * running)
    for f in timed:
        done = sum(m.done_per_kw[f, t] * m.flexible_kw[f, t] for t in m.steps)
        started = sum(m.start_counts[f, t] * starts[f, t] for t in m.steps)
        m.row("job_needs_a_start", done <= m.load_was_on[f] + started)


def job_timer_inputs(
    site: Site, state: State, offers: list[Offer], horizon: Horizon, jobs: StagedJobs
) -> Fields:
    if not (timed := _timed(site)):
        return {}
    units, begins = [site.flexible_loads[f] for f in timed], horizon.edges_hours[:-1]
    up_h, down_h, locked_h = np.array([_minutes(unit, state) for unit in units]).T[:, :, None] / 60
    is_on, may_stop = np.array([(offers[f].is_on, offers[f].may_stop) for f in timed]).T
    least_kw, cap_kw, _, deadline_h, energy_kwh, _ = (each[timed] for each in jobs.present)
    most_kw, is_present = jobs.most_kw[:, timed], begins < deadline_h
    run_h = energy_kwh / np.maximum(cap_kw, ROUNDING_KW)
    up_until = np.minimum(horizon.on_step(begins + up_h), begins + run_h)
    # A window ends a run. A load that may not be interrupted keeps clear of that, unless it must start now.
    out_h = next_out_hours(horizon, is_present & (most_kw[0] > 0))
    keeps_clear = np.isinf(up_h) & ((begins > 0) | may_stop[:, None])
    up_until = np.minimum(up_until, np.where(keeps_clear, next_out_hours(horizon, is_present), out_h))
    down_until = np.minimum(horizon.on_step(begins + down_h), deadline_h)
    held_h = np.min([horizon.on_step(locked_h), run_h, deadline_h, out_h[:, :1]], axis=0)[:, 0] * (
        is_on & ~may_stop
    )
    least_on = horizon.share_before(held_h) * (most_kw[0] > 0)
    least_kw = (least_kw / np.where(cap_kw, cap_kw, [[unit.max_kw] for unit in units])).clip(max=1) * most_kw
    least_on[:, 0], least_kw[:, :, 0] = ~may_stop, [-offers[f].running.high_kw for f in timed]
    # The power of an on/off load already says whether it runs.
    is_vague = least_kw[0] < most_kw[0]
    lags = max(max(_reach(site, unit, horizon.steps)) for unit in units)
    price = site.unbalance_cost_per_kwh + horizon.forcing_cost[:, None, None]
    return timer_inputs("load", horizon, is_on.tolist(), up_until, down_until, lags) | {
        "running.lower": least_on,
        "running.upper": most_kw > 0,
        "running.integer": is_vague & (is_vague[:, 0].sum() <= MOST_SWITCHES),
        "load_stop.upper": (begins > 0) | is_on[:, None],
        "least_running_kw": least_kw,
        "most_running_kw": most_kw,
        "start_counts": is_present,
        "done_per_kw": horizon.hours
        * is_present
        / np.maximum(energy_kwh, cap_kw * horizon.step_hours + 1e-3),
        "under_minimum_kw.upper": least_kw * (begins > 0),
        "under_minimum_kw.cost": horizon.hours * price,
    }


def _timed(site: Site) -> list[int]:
    return [f for f, unit in enumerate(site.flexible_loads) if unit.minds_switching]


def _minutes(unit: FlexibleLoad, state: State) -> tuple[float, float, float]:
    """Its minimum up and down times, and how much longer it must stay on if it runs."""
    if not unit.interruptible:
        return math.inf, unit.min_down_minutes, math.inf
    job = state.flexible_loads.get(unit.name)
    return unit.min_up_minutes, unit.min_down_minutes, unit.minutes_locked(job) if job else 0.0


def _reach(site: Site, unit: FlexibleLoad, steps: int) -> tuple[int, int]:
    """The most stages that its minimum up and down times span."""
    up, down = (
        min(steps, site.whole_steps(each) + bool(each))
        for each in (unit.min_up_minutes, unit.min_down_minutes)
    )
    return up if unit.interruptible else steps, down
