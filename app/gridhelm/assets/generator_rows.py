"""The generators' rows beyond one step's range: fuel, ramps and permits, and the later stages' numbers."""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.generator_cuts import restart_inputs
from gridhelm.assets.kind import Array, Fields, Horizon, Model
from gridhelm.assets.offer import Offer
from gridhelm.assets.standby import permitted_to_run
from gridhelm.assets.timers import next_out_hours, timer_inputs

if TYPE_CHECKING:
    from gridhelm.assets.generator import Generator
    from gridhelm.assets.views import Site, State

FUEL_TOLERANCE = 5e-4
"""The tangents' largest error, as a share of the hourly cost at full power."""
MOST_TANGENTS = 24
COARSE_CORNERS = 4
"""Of the fuel curve in a look-ahead's later stages."""


def timer_reach(site: Site) -> list[tuple[int, int]]:
    """A timer that starts in a short first step spills into one step more.

    With a ramp there is always a row, or a start and a stop in one step would cancel, and lift the ramp.
    """
    return [
        (site.whole_steps(up) + bool(up or ramped), site.whole_steps(down) + bool(down or ramped))
        for unit in site.generators
        for up, down, ramped in [
            (unit.min_up_minutes, unit.min_down_minutes, unit.is_ramped(site.step_hours))
        ]
    ]


def add_ramps(m: Model, site: Site, starts: Any, stops: Any) -> None:
    """Pₜ − Pₜ₋₁ ≤ ramp up × (onₜ − startₜ) + reach of a start × startₜ, and likewise downward."""
    m.ramp_up_kw, m.start_kw, m.ramp_down_kw, m.stop_kw = (
        m.parameter(m.generators, m.steps) for _ in range(4)
    )
    for g, t in product(_ramped(site), m.steps[1:]):
        rise_kw, stays_on = m.power_kw[g, t] - m.power_kw[g, t - 1], m.on[g, t] - starts[g, t]
        m.row("ramp_up", rise_kw <= m.ramp_up_kw[g, t] * stays_on + m.start_kw[g, t] * starts[g, t])
        m.row("ramp_down", -rise_kw <= m.ramp_down_kw[g, t] * stays_on + m.stop_kw[g, t] * stops[g, t])


def add_standby(m: Model, site: Site, starts: Any) -> None:
    """With the grid up, onₜ ≤ Σ starts whose minimum up time covers stage t."""
    standby = [g for g, unit in enumerate(site.generators) if unit.only_in_outages]
    m.may_stay_on = m.parameter(m.generators if standby else (), m.steps)
    for g, t in product(standby, m.steps[1:]):
        lags = range(1, min(t + 1, timer_reach(site)[g][0]))
        held = sum(m.generator_up_share[g, t, lag] * starts[g, t - lag] for lag in lags)
        m.row("standby", m.on[g, t] <= m.may_stay_on[g, t] + held)


def _ramped(site: Site) -> list[int]:
    return [g for g, unit in enumerate(site.generators) if unit.is_ramped(site.step_hours)]


def add_fuel(m: Model, site: Site) -> Any:
    """A unit's time is shared among the corners of its fuel curve: on = Σ shareₖ, and P = Σ shareₖ × Pₖ."""
    cost = 0
    for g, unit in enumerate(site.generators):
        fine, coarse = _fuel_corners(unit), _fuel_corners(unit, COARSE_CORNERS)
        for steps, corners in ((m.steps[:1], fine), (m.steps[1:], coarse if m.looks_ahead else fine)):
            shares = m.variable(range(len(corners)), steps, bounds=lambda *_: (0, 1))
            m.named(f"fuel_share_{g}_{steps.start}", shares)
            for t in steps:
                power_kw, on = m.power_kw[g, t], m.on[g, t]
                m.row("fuel_time", on == sum(shares[k, t] for k in range(len(corners))))
                m.row(
                    "fuel_power",
                    power_kw == sum(at_kw * shares[k, t] for k, (at_kw, _) in enumerate(corners)),
                )
                cost += m.fuel_cost[g, t] * sum(fuel * shares[k, t] for k, (_, fuel) in enumerate(corners))
                cost += m.tie_cost[t] * (power_kw + unit.max_kw * on)
    return cost


def _fuel_corners(unit: Generator, count: int | None = None) -> list[tuple[float, float]]:
    """Power and hourly fuel. HiGHS has no MIQP, so by default they are where tangents from below meet."""
    ends = [(at_kw, unit.fuel_per_hour(at_kw)) for at_kw in sorted({unit.min_kw, unit.max_kw})]
    if not unit.cost_a or len(ends) == 1:
        return ends
    if count:
        return [
            (at_kw, unit.fuel_per_hour(at_kw))
            for at_kw in np.linspace(unit.min_kw, unit.max_kw, count).tolist()
        ]
    spacing_kw = 2 * math.sqrt(FUEL_TOLERANCE * unit.fuel_per_hour(unit.max_kw) / unit.cost_a)
    gaps = min(MOST_TANGENTS - 1, math.ceil((unit.max_kw - unit.min_kw) / spacing_kw))
    half_kw = (unit.max_kw - unit.min_kw) / gaps / 2
    between_kw = [unit.min_kw + (2 * gap + 1) * half_kw for gap in range(gaps)]
    return ends + [(at_kw, unit.fuel_per_hour(at_kw) - unit.cost_a * half_kw**2) for at_kw in between_kw]


def later_inputs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
    """An announced outage or cap wins over the minimum up time and the ramp."""
    most_kw, begins, hours = horizon.ratings["generator_kw"], horizon.edges_hours[:-1], horizon.hours
    # Nothing forces a unit to run in a window that would have to give way for it.
    rating_kw = np.where(begins > 0, horizon.kept["generator_kw"], most_kw)
    facts = [
        (
            *(unit.min_up_minutes / 60, unit.min_down_minutes / 60),
            unit.minutes_locked(state.generators[unit.name]) / 60,
            *(unit.min_kw, unit.max_kw, unit.ramp_up_kw(1), unit.ramp_down_kw(1)),
            *(unit.must_run, unit.grid_forming, offer.is_on, offer.may_run, offer.may_stop),
        )
        for unit, offer in zip(site.generators, offers, strict=True)
    ]
    up_h, down_h, locked_h, min_kw, max_kw, up_kw, down_kw, *flags = np.array(facts).T[:, :, None]
    must_run, forms, is_on, may_run_now, may_stop_now = np.array(flags, bool)
    up_until, down_until = (horizon.on_step(begins + each.clip(min=1e-6)) for each in (up_h, down_h))
    out_h, held = (
        next_out_hours(horizon, rating_kw),
        horizon.share_before(horizon.on_step(locked_h.clip(min=1e-6))[:, 0]),
    )
    most_on = (most_kw > 0) * (1 - held * ~may_run_now)
    permitted = permitted_to_run(site, horizon.ratings, horizon.on_grid) | ((begins == 0) & may_run_now)
    is_out = (rating_kw == 0) | (~permitted & np.logical_or.accumulate(permitted | is_on, axis=-1))
    # A unit that has been out, or that the balance may stop now, cannot be counted on until it has rested.
    rested = np.maximum.accumulate(down_until * is_out, axis=-1) <= begins + 1e-9
    sure = rested & (most_on == 1) & permitted
    least_on = np.maximum(must_run & sure, held * ~may_stop_now * (begins < out_h[:, :1]) * most_on)
    sure &= ~(is_on & may_stop_now & (begins > 0) & (begins + 1e-9 < down_until[:, :1]))
    formed = horizon.on_grid | horizon.ratings["battery_forms"].any(axis=0)
    rise_kw, fall_kw = np.minimum(up_kw * hours, max_kw), np.minimum(down_kw * hours, max_kw)
    derated = (np.diff(rating_kw, prepend=rating_kw[:, :1]) < 0) | (rating_kw < most_kw) | ~permitted
    ramped, lags = _ramped(site), max(map(max, timer_reach(site)))
    run_kw = _run_kw(site, horizon, min_kw, np.minimum(rating_kw, np.maximum(min_kw, rise_kw))) * sure
    falls_slowly = ((fall_kw < max_kw) & ~derated)[..., ramped, 1:]
    inputs = timer_inputs("generator", horizon, is_on[:, 0], np.minimum(up_until, out_h), down_until, lags)
    if horizon.looks_ahead:
        inputs |= restart_inputs(site, state, offers, horizon, sure.any(axis=-2))
    return inputs | {
        "on.lower": np.maximum(least_on, run_kw > 0),
        "on.upper": most_on,
        "may_stay_on": np.maximum(permitted, held * is_on),
        "generator_start.upper": np.where(permitted, np.inf, 0.0),
        "power_kw.lower": run_kw,
        "power_kw.upper": most_kw,
        "cap_kw": most_kw * most_on.astype(bool),
        "needs_former": (forms & sure).any(axis=-2) & ~formed,
        "ramp_up_kw": rise_kw,
        "start_kw": np.maximum(min_kw, rise_kw),
        "ramp_down_kw": fall_kw,
        "stop_kw": np.maximum(min_kw, fall_kw),
        "ramp_up.applies": (rise_kw < max_kw)[ramped, 1:].ravel(),
        "ramp_down.applies": falls_slowly.reshape(*falls_slowly.shape[:-2], len(ramped) * len(hours[1:])),
    }


def _run_kw(site: Site, horizon: Horizon, min_kw: Array, reach_kw: Array) -> Array:
    """The least power of the later runs that windows ask for, as far as load and export can take it."""
    asked_kw = -horizon.ratings["minus_run_at_kw"] * (horizon.edges_hours[:-1] > 0)
    if not asked_kw.any():
        return asked_kw
    taken_kw = horizon.series.load_kw + horizon.ratings["export_kw"] * horizon.on_grid
    taken_kw = (taken_kw - horizon.series.pv_kw * (not site.pv.curtailable)).clip(min=0)[:, None]
    return np.minimum(np.minimum(asked_kw, reach_kw), taken_kw) * (taken_kw >= min_kw)
