"""Starts and minimum times in a look-ahead, for the units that have a minimum power or timers."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from gridhelm.assets.kind import Array, Fields, Horizon, Model
from gridhelm.assets.offer import Offer
from gridhelm.assets.timers import add_timers, next_out_hours, timer_inputs

if TYPE_CHECKING:
    from gridhelm.assets.heat.store import HeatStore
    from gridhelm.assets.views import Site, State

START_HOURS = 0.05
"""A start must gain what the unit's full power costs for this long, at the mean price."""
MOST_TIMER_STAGES = 24


def add_heat_timers(m: Model, site: Site) -> None:
    timed = [h for h, store in enumerate(site.heat_stores) if store.minds_switching]
    m.heating, m.heat_under_minimum_kw = m.binary(timed, m.steps), m.variable(timed, m.steps)
    m.least_heat_kw = m.parameter(timed, m.steps)
    add_timers(m, "heat", m.heating, {h: _timer_reach(site, site.heat_stores[h]) for h in timed})
    for h, t in product(timed, m.steps):
        power_kw, on = m.heat_kw[h, t], m.heating[h, t]
        m.row("heat_least_power", power_kw + m.heat_under_minimum_kw[h, t] >= m.least_heat_kw[h, t] * on)
        m.row("heat_most_power", power_kw <= site.heat_stores[h].max_kw * on)


def switching_inputs(
    site: Site, state: State, offers: list[Offer], horizon: Horizon, most_kw: Array
) -> Fields:
    timed = [h for h, store in enumerate(site.heat_stores) if store.minds_switching]
    if not timed:
        return {}
    stores, begins = [site.heat_stores[h] for h in timed], horizon.edges_hours[:-1]
    facts = [
        (s.min_up_minutes / 60, s.min_down_minutes / 60, s.least_running_kw, s.max_kw,
         s.minutes_locked(state.heat_stores[s.name]) / 60)
        for s in stores
    ]  # fmt: skip
    up_h, down_h, least_kw, rated_kw, locked_h = np.array(facts).T[:, :, None]
    was_on, may_stop = np.array([(offers[h].is_on, offers[h].may_stop) for h in timed]).T
    may_run = most_kw[timed] > 0
    out_h, locked = next_out_hours(horizon, may_run), horizon.on_step(locked_h)
    least_on = horizon.share_before(np.minimum(locked, out_h[:, :1])[:, 0] * was_on)
    most_on = may_run * (1 - horizon.share_before(locked[:, 0] * ~was_on))
    least_kw = least_kw.repeat(horizon.steps, axis=1)
    least_on[:, 0], most_on[:, 0] = ~may_stop, may_run[:, 0]
    least_kw[:, 0] = [-offers[h].running.high_kw for h in timed]
    up_until = np.minimum(horizon.on_step(begins + up_h), out_h)
    lags = max(max(_timer_reach(site, store)) for store in stores)
    price = np.abs(horizon.series.import_price).mean() or horizon.dearest_price
    return timer_inputs("heat", horizon, was_on, up_until, horizon.on_step(begins + down_h), lags) | {
        "heating.lower": least_on,
        "heating.upper": most_on,
        "heat_start.cost": START_HOURS * price * rated_kw,
        "least_heat_kw": least_kw,
        "heat_under_minimum_kw.upper": least_kw * (begins > 0),
        "heat_under_minimum_kw.cost": horizon.hours * site.unbalance_cost_per_kwh,
    }


def _timer_reach(site: Site, store: HeatStore) -> tuple[int, int]:
    up, down = (
        min(MOST_TIMER_STAGES, site.whole_steps(each) + bool(each))
        for each in (store.min_up_minutes, store.min_down_minutes)
    )
    return up, down
