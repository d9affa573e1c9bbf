"""What the site's own controllers make of an order between calls, given the true load and PV."""

import math
from collections.abc import Sequence

from gridhelm.assets.offer import IDLE, Span
from gridhelm.dispatch.order import Order
from gridhelm.plant.connection import INVERTER, NO_BATTERY_EXPORT, NO_GRID_CHARGING
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of, points_of
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def follow(site: Site, state: State, decision: Decision, order: Order) -> Decision:
    """On the grid the batteries keep the band; off it the follower moves first. No generator starts.

    What the link and those cannot take up goes to the running generators, and then jobs are slowed or PV
    is curtailed. The rest is unbalance.
    """
    limits = step_limits(site, state)
    bus, link, band = _Bus(site, state, limits, decision, order), limits.grid, order.grid_band
    if band:
        bus.hold_grid(bus.batteries, Span(link.clip(band.low_kw), link.clip(band.high_kw)))
    bus.hold_grid([unit for unit in bus.batteries if limits.offers[unit].name == order.follower], link)
    bus.hold_grid([unit for unit in bus.generators if limits.offers[unit].name == order.follower], link)
    bus.hold_grid(bus.batteries, link)
    bus.hold_grid(bus.generators, link)
    bus.hold_grid(bus.jobs, Span(-math.inf, link.high_kw))
    bus.curtail_to(link.clip(band.curtail_below_kw) if band else link.low_kw)
    bus.kw[bus.grid] = link.clip(bus.kw[bus.grid])
    return decision_of(site, state, limits, list(zip(bus.on, bus.kw, strict=True)))


class _Bus:
    """Each unit's power, by its position in `limits.offers`. The grid's is whatever the others leave."""

    def __init__(self, site: Site, state: State, limits: Limits, decision: Decision, order: Order) -> None:
        units = limits.cut_by_kind(list(range(len(limits.offers))))
        (self.pv,), (self.grid,) = units["pv"], units["grid"]
        self.batteries, self.generators = units.get("batteries", []), units.get("generators", [])
        self.jobs = [unit for kind in limits.kinds if kind.draws for unit in units[kind.key]]
        self._joint = {limit.name: limit for limit in limits.joint}

        points = list(zip(limits.offers, points_of(site, limits, decision), strict=True))
        self.on = [offer.may_run and (on or not offer.may_stop) for offer, (on, _) in points]
        self._spans = [
            offer.running if on else IDLE for offer, on in zip(limits.offers, self.on, strict=True)
        ]
        self.kw = [power_kw for _, (_, power_kw) in points]
        for unit in self.batteries:
            self.kw[unit] = order.battery_kw[limits.offers[unit].name]
        self.kw[self.pv] = limits.pv.high_kw
        self._share_inverter()
        self.kw = [span.clip(power_kw) for span, power_kw in zip(self._spans, self.kw, strict=True)]
        self.kw[self.grid] += state.load_kw - sum(self.kw)
        self._move(self.batteries, self._allowed_of_batteries().clip(0.0))

    def hold_grid(self, units: Sequence[int], within: Span) -> None:
        change_kw = self.kw[self.grid] - within.clip(self.kw[self.grid])
        if units and change_kw:
            are_batteries = units[0] in self.batteries
            self._move(units, self._allowed_of_batteries().clip(change_kw) if are_batteries else change_kw)

    def curtail_to(self, grid_kw: float) -> None:
        rooms_kw = [self._slack(name).low_kw for name in (INVERTER, NO_GRID_CHARGING)]
        self._move([self.pv], min(0.0, max(self.kw[self.grid] - grid_kw, *rooms_kw)))

    def _move(self, units: Sequence[int], change_kw: float) -> None:
        """Shared by each unit's room. All reach 0 kW before any passes it, so no battery charges another."""
        for past_zero in (False, True):
            if not change_kw:
                return
            rooms_kw = [self._room_kw(unit, change_kw > 0, past_zero) for unit in units]
            if room_kw := sum(rooms_kw):
                share = min(1.0, change_kw / room_kw)
                for unit, each_kw in zip(units, rooms_kw, strict=True):
                    self.kw[unit] += share * each_kw
                self.kw[self.grid] -= share * room_kw
                change_kw = change_kw - room_kw if share == 1 else 0.0

    def _room_kw(self, unit: int, upward: bool, past_zero: bool) -> float:
        span, power_kw = self._spans[unit], self.kw[unit]
        end_kw = (span.high_kw if upward else span.low_kw) if past_zero else span.clip(0.0)
        return max(0.0, end_kw - power_kw) if upward else min(0.0, end_kw - power_kw)

    def _allowed_of_batteries(self) -> Span:
        """The change that the connection's rules leave them. What they give, the grid exports."""
        return Span(self._slack(NO_GRID_CHARGING).low_kw, -self._slack(NO_BATTERY_EXPORT).low_kw)

    def _slack(self, name: str) -> Span:
        """How far the sum under a joint limit may move."""
        if (limit := self._joint.get(name)) is None:
            return Span(-math.inf, math.inf)
        total_kw = sum(self.kw[unit] for unit in limit.members)
        return Span(limit.span.low_kw - total_kw, limit.span.high_kw - total_kw)

    def _share_inverter(self) -> None:
        """PV has the first claim on it, and its batteries store what it would clip."""
        if (limit := self._joint.get(INVERTER)) is None:
            return
        shared = {unit: self._spans[unit] for unit in limit.members if unit != self.pv}
        whole = Span(*map(sum, zip(*shared.values(), strict=True)))
        left = Span(*(whole.clip(edge_kw - self.kw[self.pv]) for edge_kw in limit.span))
        self.kw[self.pv] = min(self.kw[self.pv], limit.span.high_kw - left.high_kw)
        for unit, span in shared.items():
            self._spans[unit] = Span(*(_part_of(total_kw, whole, span) for total_kw in left))


def _part_of(total_kw: float, whole: Span, own: Span) -> float:
    """One unit's part of a total. All stand at the same share of the way from rest to their limits."""
    if not (end_kw := whole.high_kw if total_kw > 0 else whole.low_kw):
        return own.clip(0.0)
    return own.clip(total_kw / end_kw * (own.high_kw if total_kw > 0 else own.low_kw))
