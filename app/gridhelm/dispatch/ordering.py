"""The standing order that goes with a decision."""

import math
from collections.abc import Mapping

from gridhelm.assets.battery import SOC_ROUNDING, Battery, live_battery, power_to_reach_kw
from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.assets.demand_response import reward_per_kwh
from gridhelm.assets.offer import ROUNDING_KW, TOLERANCE_KW, Offer, Span
from gridhelm.dispatch.band import Flows, Side, Use, band, fixed_mode, gains, guarded, modes, wanted_edges
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.order import NO_CAP, ImportCaps, Order
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import Record, State


class Stakes(Record):
    """What a look-ahead found that bears on the band. It is stored as JSON."""

    peak_kw: float | None = 0.0
    """The level up to which a higher peak costs less than the stored energy that it spares. None for any."""
    risk_per_kwh: float = 0.0
    """How much more a kWh would be worth if the batteries followed the load until the step's end."""


NO_STAKES = Stakes()


def reachable(
    site: Site,
    state: State,
    decision: Decision,
    value_per_kwh: Mapping[str, float],
    stakes: Stakes,
    standing: Order | None = None,
) -> tuple[Decision, Order]:
    """The decision as local control will carry it out, and its order.

    Local control moves the batteries before it curtails, so not every decision that curtails has an order.
    """
    order = order_for(site, state, decision, value_per_kwh, stakes, standing)
    if site.batteries and decision.pv_kw < step_limits(site, state).pv.high_kw - TOLERANCE_KW:
        followed = follow(site, state, decision, order)
        moved_kw = sum(followed.battery_kw.values()) - sum(decision.battery_kw.values())
        differs = max(abs(moved_kw), abs(followed.pv_kw - decision.pv_kw)) > TOLERANCE_KW
        # Off the grid only the follower moves, and it may then charge while another battery discharges.
        lowest_kw, highest_kw = min(followed.battery_kw.values()), max(followed.battery_kw.values())
        is_opposed = order.follower and lowest_kw < -ROUNDING_KW and highest_kw > ROUNDING_KW
        if differs and not is_opposed and not step(site, state, followed).faults:
            return followed, order_for(site, state, followed, value_per_kwh, stakes, standing)
    return decision, order


def order_for(
    site: Site,
    state: State,
    decision: Decision,
    value_per_kwh: Mapping[str, float],
    stakes: Stakes = NO_STAKES,
    standing: Order | None = None,
) -> Order:
    """With no values, as in a fallback, the batteries serve self-consumption."""
    limits, powers_kw = step_limits(site, state), decision.battery_kw
    if not limits.is_on_grid:
        follower = _follower(site, state, decision)
        by_name = {n: "self_consume" if n == follower else fixed_mode(kw) for n, kw in powers_kw.items()}
        return Order(battery_kw=powers_kw, modes=by_name, grid_band=None, follower=follower)
    offers, state = limits.by_kind.get("batteries", []), limits.state
    power_kw, curtailed_kw = sum(powers_kw.values()), limits.pv.high_kw - decision.pv_kw
    at_top = power_kw >= sum(span.high_kw for span in limits.batteries) - TOLERANCE_KW
    at_bottom = power_kw <= sum(span.low_kw for span in limits.batteries) + TOLERANCE_KW
    uses, barred = [], []
    import_price = state.import_price + reward_per_kwh(site, state, decision.grid_kw)
    for battery, offer in zip(site.batteries, offers, strict=True):
        is_there = state.batteries[battery.name].available
        covers, stores = gains(
            site, battery, value_per_kwh.get(battery.name), import_price, state.export_price
        )
        is_free = is_there and offer.running.high_kw > -TOLERANCE_KW
        uses.append(Use(powers_kw[battery.name], covers and is_there, stores and is_there, is_free))
        if is_there:
            barred.append(_bars(battery, state, offer, powers_kw[battery.name], limits.hours))
    barred = barred or [(True, True)]
    flows = Flows(
        decision.grid_kw,
        uses,
        decision.grid_kw + power_kw + decision.pv_kw + sum(g.power_kw for g in decision.generators.values()),
        decision.pv_kw,
        curtailed_kw if curtailed_kw > ROUNDING_KW else 0.0,
        import_price,
        state.export_price,
        limits.grid,
        _caps(site, state, stakes.peak_kw),
        Side(at_top, any(giving for giving, _ in barred)),
        Side(at_bottom, any(taking for _, taking in barred)),
        power_kw >= -TOLERANCE_KW and _is_running_low(site, state, value_per_kwh, stakes.risk_per_kwh),
    )
    edges = guarded(site, flows, wanted_edges(flows))
    if standing:
        edges = _standing_edges(site, flows, edges, standing, decision) or edges
    by_name = dict(zip((b.name for b in site.batteries), modes(flows.grid_kw, edges, uses), strict=True))
    return Order(battery_kw=powers_kw, modes=by_name, grid_band=band(site, flows, edges), follower=None)


def gain_of_importing(
    site: Site, state: State, decision: Decision, value_per_kwh: Mapping[str, float]
) -> float:
    """Per kWh, before any peak: by what charging bids, or else by what discharging asks."""
    charges = sum(decision.battery_kw.values()) < -TOLERANCE_KW
    prices = [(b.bid_per_kwh if charges else b.ask_per_kwh)(value_per_kwh[b.name]) for b in site.batteries]
    return min(prices, default=math.inf) - state.import_price - reward_per_kwh(site, state, decision.grid_kw)


def _caps(site: Site, state: State, peak_kw: float | None) -> ImportCaps:
    if not (site.demand_charges and (free_kw := import_ceilings_kw(site, state))):
        return NO_CAP
    worthwhile_kw = import_ceilings_kw(site, state, math.inf if peak_kw is None else peak_kw)
    return ImportCaps(min(free_kw.values()), min(worthwhile_kw.values()))


def _standing_edges(site: Site, flows: Flows, new: Span, standing: Order, decision: Decision) -> Span | None:
    """If they go with the new decision and guard as well. Then nothing is written to the inverter."""
    if (old := standing.grid_band) is None:
        return None
    edges, free_kw = Span(old.low_kw, old.high_kw), flows.caps.free_kw
    slack_kw = TOLERANCE_KW + 1e-6 * abs(flows.grid_kw)
    changes_kw = (abs(standing.battery_kw[name] - power_kw) for name, power_kw in decision.battery_kw.items())
    # An edge at a limit or a peak that no longer holds would move the batteries for nothing.
    has_reasons = all(kw in (0, *flows.link, *new) or (kw > 0 and free_kw < math.inf) for kw in edges)
    fits = (
        has_reasons
        and guarded(site, flows, edges) == edges
        and edges.low_kw <= free_kw + slack_kw
        and edges.high_kw <= max(free_kw, new.high_kw) + slack_kw
        and (edges.low_kw == edges.high_kw or max(changes_kw, default=0.0) <= slack_kw)
        and edges.low_kw - slack_kw <= flows.grid_kw <= edges.high_kw + slack_kw
    )
    return edges if fits else None


def _bars(battery: Battery, state: State, offer: Offer, power_kw: float, hours: float) -> tuple[bool, bool]:
    """Whether it must not be led to give more, and to take more.

    Its inverter may not know of a window, which so bars it once it is within reach. A backup or a live floor
    is a setting of the inverter, and bars it only once it is reached.
    """
    now, low_kw = state.batteries[battery.name], offer.running.low_kw
    live, begun = (
        live_battery(battery, now),
        [each for each in state.limits_ahead if each.holds_at(state.time)],
    )
    told = {
        field
        for window in begun
        for field, value in window.batteries.get(battery.name, {}).items()
        if value == getattr(now, field) and getattr(now, field) < getattr(battery, field, 0)
    }
    floor = max(live.soc_min, min(now.soc, battery.backup_soc or 0.0))
    to_floor_kw, to_ceiling_kw = (
        power_to_reach_kw(battery, now, soc, hours) for soc in (floor, live.soc_max)
    )
    due_kw = offer.need.due_kw if offer.need and offer.need.due_kw is not None else math.inf
    has_ceiling = live.soc_max < battery.soc_max - SOC_ROUNDING and low_kw <= to_ceiling_kw + TOLERANCE_KW
    return (
        "discharge_limit_kw" in told
        or due_kw < to_floor_kw - TOLERANCE_KW
        or (floor > battery.soc_min + SOC_ROUNDING and power_kw >= to_floor_kw - TOLERANCE_KW),
        "charge_limit_kw" in told
        or (has_ceiling and ("soc_max" in told or power_kw <= low_kw + TOLERANCE_KW)),
    )


def _is_running_low(
    site: Site, state: State, value_per_kwh: Mapping[str, float], risk_per_kwh: float
) -> bool:
    """Whether following the load until the step's end could leave too little for a peak or an outage."""
    return risk_per_kwh > 0 and all(
        b.ask_per_kwh(value_per_kwh[b.name] + risk_per_kwh) > state.import_price for b in site.batteries
    )


def _follower(site: Site, state: State, decision: Decision) -> str | None:
    """The grid-forming unit in service with the most room to move both ways, and then upward."""
    limits = step_limits(site, state)
    units = [
        (battery.name, decision.battery_kw[battery.name], span)
        for battery, span in zip(site.batteries, limits.batteries, strict=True)
        if battery.grid_forming and state.batteries[battery.name].available
    ]
    units += [
        (generator.name, point.power_kw, Span(generator.min_kw, allowed.cap_kw or 0.0))
        for generator, allowed in zip(site.generators, limits.generators, strict=True)
        if generator.grid_forming and (point := decision.generators[generator.name]).on
    ]
    room_kw = {name: (min(high - kw, kw - low), high - kw) for name, kw, (low, high) in units}
    return max(room_kw, key=room_kw.__getitem__, default=None)
