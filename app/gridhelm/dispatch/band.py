"""The standing order that goes with a decision. It follows from what stored energy is worth.

A battery asks `worth / η_discharge + wear` for a kWh that it gives, and bids `worth × η_charge` for one
that it takes. So it covers load where the import price is above its ask, and stores surplus where its bid
is above the export price.
"""

import math
from collections.abc import Mapping

from gridhelm.assets.offer import IDLE
from gridhelm.dispatch.order import NO_CAP, GridBand, ImportCaps, Mode, Order
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Span, step_limits
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LAST_SHARE = 0.2
"""Of the batteries' usable energy. Under a demand charge, a jump in the load gets it only above the peak."""


def order_for(
    site: Site,
    state: State,
    decision: Decision,
    value_per_kwh: Mapping[str, float],
    caps: ImportCaps = NO_CAP,
) -> Order:
    """With no values, as in a fallback, the batteries serve self-consumption."""
    if site.grid is None or not state.grid.available:
        follower = _follower(site, state, decision)
        modes = {
            name: "self_consume" if name == follower else _fixed_mode(power_kw)
            for name, power_kw in decision.battery_kw.items()
        }
        return Order(battery_kw=decision.battery_kw, modes=modes, grid_band=None, follower=follower)
    limits = step_limits(site, state)
    link = Span(limits.grid.low_kw, max(decision.grid_kw, min(limits.grid.high_kw, caps.worthwhile_kw)))
    covers, stores = _local_uses(site, state, decision, limits.batteries, value_per_kwh)
    band = _band(site, state, decision, link, any(covers.values()), any(stores.values()))
    if is_running_low(site, state, decision):
        band = band.model_copy(update={"high_kw": link.high_kw})
    if (
        abs(sum(decision.battery_kw.values())) > TOLERANCE_KW
        and decision.grid_kw >= caps.free_kw - TOLERANCE_KW
    ):
        # The batteries hold the peak. If the load has dropped since it was read, they must not set a new one.
        high_kw = max(decision.grid_kw, caps.free_kw)
        low_kw = high_kw if high_kw - caps.free_kw <= TOLERANCE_KW else caps.free_kw
        band = GridBand(low_kw=low_kw, high_kw=high_kw, curtail_below_kw=min(band.curtail_below_kw, low_kw))
    # An inverter knows of no window, so the order must not ask it for what one forbids.
    named = {name for each in state.limits_ahead if each.holds_at(state.time) for name in each.batteries}
    spans = {
        b.name: span for b, span in zip(site.batteries, limits.batteries, strict=True) if b.name in named
    }
    keep = {name for name, span in spans.items() if span.high_kw <= TOLERANCE_KW}
    refuse = {name for name, span in spans.items() if span.low_kw >= -TOLERANCE_KW}
    covers, stores = covers | dict.fromkeys(keep, False), stores | dict.fromkeys(refuse, False)
    for held, edge in ((keep, "high_kw"), (refuse, "low_kw")):
        if held and len(held) == len(site.batteries):
            band = band.model_copy(update={edge: getattr(limits.grid, edge)})
    modes = {
        name: _mode(power_kw, decision.grid_kw, covers.get(name, False), stores.get(name, False))
        for name, power_kw in decision.battery_kw.items()
    }
    return Order(battery_kw=decision.battery_kw, modes=modes, grid_band=band, follower=None)


def is_running_low(site: Site, state: State, decision: Decision) -> bool:
    """Whether following the load until the step's end could leave too little for a peak.

    The batteries then hold their power. That loses little, as what is left will be used anyway.
    """
    if not site.demand_charges or sum(decision.battery_kw.values()) < -TOLERANCE_KW:
        return False
    hours = state.hours_left(site)
    spare_kwh = sum(
        (state.batteries[b.name].soc - b.soc_min) * b.capacity_kwh
        - LAST_SHARE * b.usable_kwh
        - b.discharge_limit_kw * hours
        for b in site.batteries
    )
    return spare_kwh < 0


def gain_of_importing(
    site: Site, state: State, decision: Decision, value_per_kwh: Mapping[str, float]
) -> float:
    """Per kWh, before any peak: by what charging bids, or else by what discharging asks."""
    charges = sum(decision.battery_kw.values()) < -TOLERANCE_KW
    prices = [(b.bid_per_kwh if charges else b.ask_per_kwh)(value_per_kwh[b.name]) for b in site.batteries]
    return min(prices, default=math.inf) - state.import_price


def _local_uses(
    site: Site, state: State, decision: Decision, spans: list[Span], value_per_kwh: Mapping[str, float]
) -> tuple[dict[str, bool], dict[str, bool]]:
    """For each available battery: whether it should cover load, and whether it should store surplus."""
    surplus_price = max(state.export_price, 0.0) if site.pv.curtailable else state.export_price
    # Where the worth jumps, the decision itself shows on which side of the price it lies. One band moves all.
    power_kw, (low_kw, high_kw) = sum(decision.battery_kw.values()), map(sum, zip(IDLE, *spans, strict=True))
    holds_back = decision.grid_kw > TOLERANCE_KW and power_kw < high_kw - TOLERANCE_KW
    lets_go = decision.grid_kw < -TOLERANCE_KW and power_kw > low_kw + TOLERANCE_KW
    covers, stores = {}, {}
    for battery in site.batteries:
        if not state.batteries[battery.name].available:
            continue
        worth = value_per_kwh.get(battery.name)
        ask = -math.inf if worth is None else battery.ask_per_kwh(worth)
        bid = math.inf if worth is None else battery.bid_per_kwh(worth)
        covers[battery.name] = ask < state.import_price and not holds_back
        stores[battery.name] = bid > surplus_price and not lets_go
    return covers, stores


def _band(site: Site, state: State, decision: Decision, link: Span, covers: bool, stores: bool) -> GridBand:
    grid_kw, battery_kw = decision.grid_kw, sum(decision.battery_kw.values())
    moves = abs(battery_kw) > TOLERANCE_KW
    edge_kw = next((kw for kw in (0.0, *link) if abs(grid_kw - kw) <= TOLERANCE_KW), None)
    if moves and edge_kw is not None:
        # The batteries' power is only what load and PV left, so it must not be held when those move.
        low_kw = high_kw = edge_kw
    else:
        # A battery that covers load must not export when the load drops, nor one that stores surplus import.
        high_kw = 0.0 if covers or (battery_kw < 0 and grid_kw < 0) else link.high_kw
        low_kw = 0.0 if stores or (battery_kw > 0 and grid_kw > 0) else link.low_kw
        if moves:
            low_kw = link.low_kw if battery_kw > 0 > grid_kw else low_kw
            high_kw = link.high_kw if battery_kw < 0 < grid_kw else high_kw
    return GridBand(low_kw=low_kw, high_kw=high_kw, curtail_below_kw=_curtail_below_kw(site, state, link))


def _curtail_below_kw(site: Site, state: State, link: Span) -> float:
    if not site.pv.curtailable or min(state.import_price, state.export_price) >= 0:
        return link.low_kw
    return link.high_kw if state.import_price < 0 else 0.0


def _mode(power_kw: float, grid_kw: float, covers: bool, stores: bool) -> Mode:
    charges, discharges = power_kw < -TOLERANCE_KW, power_kw > TOLERANCE_KW
    imports, exports = grid_kw > TOLERANCE_KW, grid_kw < -TOLERANCE_KW
    if charges and (imports or (exports and not stores)):
        return "charge"
    if discharges and (exports or (imports and not covers)):
        return "discharge"
    if covers or discharges:
        return "self_consume" if stores or charges else "cover_load"
    return "charge_surplus" if stores or charges else "hold"


def _fixed_mode(power_kw: float) -> Mode:
    return "hold" if abs(power_kw) <= TOLERANCE_KW else "discharge" if power_kw > 0 else "charge"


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
