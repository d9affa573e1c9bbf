"""The standing order that goes with a decision. It follows from what stored energy is worth.

A battery asks `worth / η_discharge + wear` for a kWh that it gives, and bids `worth × η_charge` for one
that it takes. So it covers load where the import price is above its ask, and stores surplus where its bid
is above the export price.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from gridhelm.assets.battery import SOC_ROUNDING
from gridhelm.assets.grid import link_span
from gridhelm.dispatch.order import NO_CAP, GridBand, ImportCaps, Mode, Order
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Span, step_limits
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


class Flows(NamedTuple):
    """What a band is made from, for a decision or for a row of a plan."""

    grid_kw: float
    battery_kw: float
    covers: bool
    """Whether the batteries should cover more load."""
    stores: bool
    """Whether they should store more surplus."""
    link: Span
    caps: ImportCaps = NO_CAP
    must_keep: bool = False
    """Whether the load may not draw them below their power, short of a peak or the link's limit."""
    must_refuse: bool = False
    """Whether a limit that their inverter may not know of keeps them from taking a surplus."""

    @property
    def highest_kw(self) -> float:
        return max(self.grid_kw, min(self.link.high_kw, self.caps.worthwhile_kw))


def order_for(
    site: Site,
    state: State,
    decision: Decision,
    value_per_kwh: Mapping[str, float],
    caps: ImportCaps = NO_CAP,
    risk_per_kwh: float = 0.0,
    standing: Order | None = None,
) -> Order:
    """With no values, as in a fallback, the batteries serve self-consumption.

    `risk_per_kwh` is how much more a kWh would be worth if they followed the load until the step's end.
    """
    if site.grid is None or not state.in_force().grid.available:
        follower = _follower(site, state, decision)
        modes = {
            n: "self_consume" if n == follower else fixed_mode(kw) for n, kw in decision.battery_kw.items()
        }
        return Order(battery_kw=decision.battery_kw, modes=modes, grid_band=None, follower=follower)
    covers, stores = _local_uses(site, state, decision, value_per_kwh)
    kept, refusing = _held_by_limits(site, state, decision)
    covers, stores = covers | dict.fromkeys(kept, False), stores | dict.fromkeys(refusing, False)
    flows = Flows(
        decision.grid_kw,
        sum(decision.battery_kw.values()),
        any(covers.values()),
        any(stores.values()),
        link_span(site, state.in_force()),
        caps,
        0 < len(kept) == len(site.batteries)
        or _is_running_low(site, state, decision, value_per_kwh, risk_per_kwh),
        0 < len(refusing) == len(site.batteries),
    )
    edges = edges_kw(site, flows)
    if standing and _still_fits(site, flows, edges, standing, decision):
        assert standing.grid_band is not None
        edges = Span(standing.grid_band.low_kw, standing.grid_band.high_kw)
    curtailed_kw = step_limits(site, state).pv.high_kw - decision.pv_kw
    floor_kw = curtail_below_kw(
        site, flows, state.import_price, state.export_price, decision.pv_kw, curtailed_kw
    )
    modes = {
        name: mode(power_kw, flows.grid_kw, edges, covers.get(name, False), stores.get(name, False))
        for name, power_kw in decision.battery_kw.items()
    }
    band = GridBand(low_kw=edges.low_kw, high_kw=edges.high_kw, curtail_below_kw=floor_kw)
    return Order(battery_kw=decision.battery_kw, modes=modes, grid_band=band, follower=None)


def edges_kw(site: Site, flows: Flows) -> Span:
    grid_kw, battery_kw, covers, stores, link, caps, *_ = flows
    moves, link = abs(battery_kw) > TOLERANCE_KW, Span(link.low_kw, flows.highest_kw)
    edge_kw = next((kw for kw in (0.0, *link) if abs(grid_kw - kw) <= TOLERANCE_KW), None)
    if moves and grid_kw >= caps.free_kw - TOLERANCE_KW:
        # The batteries hold the peak. If the load has dropped since it was read, they must not set a new one.
        high_kw = min(max(grid_kw, caps.free_kw), flows.link.high_kw)
        return _guarded(
            site, flows, Span(high_kw if high_kw - caps.free_kw <= TOLERANCE_KW else caps.free_kw, high_kw)
        )
    if moves and edge_kw is not None:
        # The batteries' power is only what load and PV left, so it must not be held when those move.
        return _guarded(site, flows, Span(edge_kw, edge_kw))
    # A battery that covers load must not export when the load drops, nor one that stores surplus import.
    high_kw = 0.0 if covers or (battery_kw < 0 and grid_kw < 0) else link.high_kw
    low_kw = 0.0 if stores or (battery_kw > 0 and grid_kw > 0) else link.low_kw
    if moves:
        low_kw = link.low_kw if battery_kw > 0 > grid_kw else low_kw
        high_kw = link.high_kw if battery_kw < 0 < grid_kw else high_kw
    return _guarded(site, flows, Span(low_kw, high_kw))


def curtail_below_kw(
    site: Site, flows: Flows, import_price: float, export_price: float, used_kw: float, curtailed_kw: float
) -> float:
    """By the prices, as far as the decision agrees with them."""
    if not site.pv.curtailable:
        return flows.link.low_kw
    by_prices = [flows.link.low_kw, *[0.0] * (export_price < 0), *[flows.highest_kw] * (import_price < 0)]
    floor_kw = max(
        each for each in by_prices if each <= flows.grid_kw + TOLERANCE_KW or used_kw <= TOLERANCE_KW
    )
    return (
        flows.grid_kw if curtailed_kw > TOLERANCE_KW and floor_kw < flows.grid_kw - TOLERANCE_KW else floor_kw
    )


def mode(power_kw: float, grid_kw: float, edges: Span, covers: bool, stores: bool) -> Mode:
    """A mode follows the load or the surplus only where the band does too."""
    charges, discharges = power_kw < -TOLERANCE_KW, power_kw > TOLERANCE_KW
    at_zero = abs(grid_kw) <= TOLERANCE_KW
    covers = edges.high_kw <= TOLERANCE_KW and (covers or (discharges and at_zero))
    stores = edges.low_kw >= -TOLERANCE_KW and (stores or (charges and at_zero))
    if (charges and (grid_kw > TOLERANCE_KW or not stores)) or (
        discharges and (grid_kw < -TOLERANCE_KW or not covers)
    ):
        return fixed_mode(power_kw)
    if covers:
        return "self_consume" if stores else "cover_load"
    return "charge_surplus" if stores else "hold"


def fixed_mode(power_kw: float) -> Mode:
    return "hold" if abs(power_kw) <= TOLERANCE_KW else "discharge" if power_kw > 0 else "charge"


def gain_of_importing(
    site: Site, state: State, decision: Decision, value_per_kwh: Mapping[str, float]
) -> float:
    """Per kWh, before any peak: by what charging bids, or else by what discharging asks."""
    charges = sum(decision.battery_kw.values()) < -TOLERANCE_KW
    prices = [(b.bid_per_kwh if charges else b.ask_per_kwh)(value_per_kwh[b.name]) for b in site.batteries]
    return min(prices, default=math.inf) - state.import_price


def _guarded(site: Site, flows: Flows, edges: Span) -> Span:
    """No edge may lead the batteries into what a limit or a rule of the connection forbids."""
    assert site.grid is not None
    low_kw, high_kw = map(flows.link.clip, edges)
    if flows.must_keep and high_kw <= TOLERANCE_KW:
        high_kw = flows.highest_kw
    if flows.must_refuse and flows.battery_kw <= TOLERANCE_KW:
        low_kw = flows.link.low_kw
    if not site.grid.allow_grid_charging:
        low_kw = min(low_kw, 0.0)
        high_kw = min(high_kw, max(flows.grid_kw, 0.0)) if flows.battery_kw < -TOLERANCE_KW else high_kw
    if not site.grid.allow_battery_export:
        high_kw = max(high_kw, 0.0)
        low_kw = max(low_kw, min(flows.grid_kw, 0.0)) if flows.battery_kw > TOLERANCE_KW else low_kw
    return Span(min(low_kw, high_kw), high_kw)


def _still_fits(site: Site, flows: Flows, new: Span, standing: Order, decision: Decision) -> bool:
    """Whether the standing band goes with the new decision and guards as well: then nothing is written."""
    if (band := standing.grid_band) is None:
        return False
    edges, slack_kw, free_kw = (
        Span(band.low_kw, band.high_kw),
        TOLERANCE_KW + 1e-6 * abs(flows.grid_kw),
        flows.caps.free_kw,
    )
    changes_kw = (abs(standing.battery_kw[name] - power_kw) for name, power_kw in decision.battery_kw.items())
    return (
        _guarded(site, flows, edges) == edges
        and edges.low_kw <= free_kw + slack_kw
        and edges.high_kw <= max(free_kw, new.high_kw) + slack_kw
        and (edges.low_kw == edges.high_kw or max(changes_kw, default=0.0) <= slack_kw)
        and edges.low_kw - slack_kw <= flows.grid_kw <= edges.high_kw + slack_kw
    )


def _held_by_limits(site: Site, state: State, decision: Decision) -> tuple[list[str], list[str]]:
    """The batteries that may give no more, and those that may take nothing, though they are not empty or full."""
    kept, refusing = [], []
    for battery, offer in zip(
        site.batteries, step_limits(site, state).by_kind.get("batteries", ()), strict=True
    ):
        soc, (low_kw, high_kw) = state.batteries[battery.name].soc, offer.running
        due_kw = offer.need.due_kw if offer.need and offer.need.due_kw is not None else math.inf
        is_barred = high_kw <= TOLERANCE_KW and soc > battery.soc_min + SOC_ROUNDING
        if is_barred or decision.battery_kw[battery.name] >= due_kw - TOLERANCE_KW:
            kept.append(battery.name)
        if low_kw >= -TOLERANCE_KW and soc < battery.soc_max - SOC_ROUNDING:
            refusing.append(battery.name)
    return kept, refusing


def _is_running_low(
    site: Site, state: State, decision: Decision, value_per_kwh: Mapping[str, float], risk_per_kwh: float
) -> bool:
    """Whether following the load until the step's end could leave too little for a peak or an outage."""
    if risk_per_kwh <= 0 or sum(decision.battery_kw.values()) < -TOLERANCE_KW:
        return False
    return all(
        b.ask_per_kwh(value_per_kwh[b.name] + risk_per_kwh) > state.import_price for b in site.batteries
    )


def _local_uses(
    site: Site, state: State, decision: Decision, value_per_kwh: Mapping[str, float]
) -> tuple[dict[str, bool], dict[str, bool]]:
    """For each available battery: whether it should cover load, and whether it should store surplus."""
    surplus_price = max(state.export_price, 0.0) if site.pv.curtailable else state.export_price
    # Where the worth jumps, the decision itself shows on which side of the price it lies. One band moves all.
    spans, power_kw = step_limits(site, state).batteries, sum(decision.battery_kw.values())
    holds_back = decision.grid_kw > TOLERANCE_KW and power_kw < sum(s.high_kw for s in spans) - TOLERANCE_KW
    lets_go = decision.grid_kw < -TOLERANCE_KW and power_kw > sum(s.low_kw for s in spans) + TOLERANCE_KW
    covers, stores = {}, {}
    for battery in site.batteries:
        if not state.in_force().batteries[battery.name].available:
            continue
        worth = value_per_kwh.get(battery.name)
        ask = -math.inf if worth is None else battery.ask_per_kwh(worth)
        bid = math.inf if worth is None else battery.bid_per_kwh(worth)
        covers[battery.name] = ask < state.import_price and not holds_back
        stores[battery.name] = bid > surplus_price and not lets_go
    return covers, stores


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
