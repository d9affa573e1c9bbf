"""One step of a store: what its unit may do, what a plain thermostat would do, and the order for one."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gridhelm.assets.heat.store import RATED_OUTDOOR_C, HeatMode, HeatSetPoint, HeatStore
from gridhelm.assets.kind import Notes
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Need, Offer, Span

if TYPE_CHECKING:
    from gridhelm.assets.views import Site, State

MERIT = (Merit.DRAW_LESS, Merit.DRAW_LESS)


def outdoor_c(state: State) -> float:
    return RATED_OUTDOOR_C if state.outdoor_c is None else state.outdoor_c


def steering_c(store: HeatStore, state: State) -> float | None:
    """Its temperature. None if a sensor that it needs has failed, which leaves it to its own thermostat."""
    is_blind = store.needs_outdoor and state.outdoor_c is None
    return None if is_blind else state.heat_stores[store.name].temperature_c


def assumed_c(store: HeatStore, state: State) -> float:
    known_c = steering_c(store, state)
    return store.band(state.heat_stores[store.name]).middle_c if known_c is None else known_c


def edges_c(store: HeatStore, state: State) -> tuple[float, float]:
    """Of its band: the edge that it drifts to, and the one that its unit drives it to."""
    band = store.band(state.heat_stores[store.name])
    return (band.max_c, band.min_c) if store.cools else band


def offer(site: Site, store: HeatStore, state: State, hours: float) -> Offer:
    """Availability wins over timers, and those over the far edge of the band, which it is not driven past."""
    now, start_c, (near_c, far_c) = (
        state.heat_stores[store.name],
        assumed_c(store, state),
        edges_c(store, state),
    )
    idle = Offer(store.name, IDLE, None, MERIT, 0.0, False, True, now.on, True, False)

    def to_reach_kw(end_c: float, within_hours: float) -> float:
        return min(store.max_kw, store.power_to_reach_kw(start_c, end_c, outdoor_c(state), within_hours))

    if not now.available:
        return idle
    wish_kw = to_reach_kw((near_c + far_c) / 2, site.step_hours)
    if steering_c(store, state) is None:
        # Its own thermostat is expected to make up the loss. It is blocked only to keep the balance.
        held = idle._replace(running=Span(-wish_kw, -wish_kw), may_run=True)
        return held._replace(need=Need(-wish_kw, math.inf, -wish_kw, 0.0)) if wish_kw > ROUNDING_KW else idle
    is_locked, least_kw = store.minutes_locked(now) > 0, store.least_running_kw
    most_kw = to_reach_kw(far_c, hours)
    if not (now.on if is_locked else most_kw > ROUNDING_KW):
        return idle
    drawn = Span(least_kw, max(least_kw, most_kw))
    wish_kw = drawn.clip(wish_kw) if wish_kw > least_kw / 2 else 0.0
    is_urgent = wish_kw and to_reach_kw((3 * near_c + far_c) / 4, site.step_hours) > 0
    need = Need(None, math.inf, -wish_kw, 0.0, is_urgent=bool(is_urgent))
    return idle._replace(
        running=Span(-drawn.high_kw, -least_kw), may_stop=not is_locked, may_run=True, need=need
    )


def set_points(
    site: Site, state: State, powers_kw: Mapping[str, float], notes: Notes
) -> dict[str, HeatSetPoint]:
    state = state.in_force() if site.heat_stores else state
    return {
        store.name: _set_point(store, state, powers_kw.get(store.name, 0.0), state.hours_left(site), notes)
        for store in site.heat_stores
    }


def _set_point(store: HeatStore, state: State, power_kw: float, hours: float, notes: Notes) -> HeatSetPoint:
    """The target is where the step is expected to end. While the unit rests, it is the band's near edge."""
    now, (near_c, far_c) = state.heat_stores[store.name], edges_c(store, state)
    band, start_c = store.band(now), steering_c(store, state)
    mode: HeatMode = "normal"
    if start_c is None:
        target_c = band.middle_c
        is_wanted = store.power_to_reach_kw(target_c, target_c, outdoor_c(state), hours) > ROUNDING_KW
        if not now.available or (is_wanted and not power_kw):
            mode, target_c = "off", near_c
    elif power_kw:
        end_c = store.after_c(start_c, power_kw, outdoor_c(state), hours, 0.0)
        target_c = band.clip(round(notes.get(f"{store.name}.end", [end_c])[0], 1))
        mode = "boost" if abs(target_c - far_c) < abs(target_c - near_c) else "normal"
    else:
        mode, target_c = "off", near_c
    return HeatSetPoint(
        power_kw=power_kw, mode=mode, target_c=target_c, temperature_c=now.temperature_c, **band._asdict()
    )


def thermostat_kw(store: HeatStore, state: State, order: HeatSetPoint, hours: float) -> float:
    """The mean power of a simulated unit that takes only `mode` and `target_c`, and feels the true draw."""
    now = state.heat_stores[store.name]
    if order.mode == "off" or now.temperature_c is None:
        return 0.0
    needed_kw = store.power_to_reach_kw(
        now.temperature_c, order.target_c, outdoor_c(state), hours, now.draw_kw
    )
    return Span(0.0, store.max_kw).clip(needed_kw)
