"""The actions that a state allows, as boxes that can be cut. It may hold too many actions, never too few."""

import math
from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.actions import acting_units, action_limits
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.limits import Limits, Span
from gridhelm.plant.state import State

ROUNDING = 1e-9
ROUNDING_OF_TOTAL = 1e-13


class Boxes(NamedTuple):
    """A row for each box, a column for each entry of the action."""

    low: Array
    high: Array

    def where(self, chosen: np.ndarray) -> "Boxes":
        return Boxes(self.low[chosen], self.high[chosen])


class ActionSet:
    """Knows own and joint limits, the switches and the balance. The MIP adds reserve and grid forming."""

    def __init__(self, encoding: Encoding, state: State, *, balanced: bool = True) -> None:
        limits = action_limits(encoding.site, state)
        rest_kw, unit_kw = encoding.rest_kw(state), encoding.unit_kw
        units, self._switched = limits.generators, encoding.switched
        spans = [Span(0.0 if g.may_stop else g.running.low_kw, g.running.high_kw) for g in units]
        powers = (np.reshape(spans + limits.batteries, (-1, 2)).T - rest_kw) / unit_kw
        switches = [(1 - 2 * units[g].may_stop, 2 * units[g].may_run - 1) for g in self._switched]
        ends = np.hstack([powers, np.reshape(switches, (-1, 2)).T])
        self.whole = Boxes(ends[:1], ends[1:])
        self.powers, self.switches = slice(len(unit_kw)), slice(len(unit_kw), None)
        # A battery that must charge, or stores what the inverter would clip, may do so against the others.
        batteries = enumerate(zip(encoding.site.batteries, limits.batteries, strict=True), start=len(units))
        self._together = [at for at, (b, span) in batteries if span.high_kw >= 0 and not b.shares_pv_inverter]
        # The power entry of each switched generator: when it is off, and the least when it is on.
        self.off = (-rest_kw / unit_kw)[self._switched]
        self.least_on = self.off + [units[g].running.low_kw / unit_kw[g] for g in self._switched]
        slack_kw = least_unbalance_kw(limits, state.load_kw) if balanced else math.inf
        self._shares = encoding.unit_shares
        # For groups of units, the range of actions · shares. That of all units is the balance.
        self._sums = {
            group: (np.array(span) - rest_kw[[*group]].sum()) / encoding.largest_kw
            for group, span in _sums_kw(limits, state.load_kw, slack_kw).items()
        }
        self.totals = self._sums[tuple(range(len(unit_kw)))]

    def narrowed(self, boxes: Boxes) -> tuple[Boxes, np.ndarray]:
        """Each box less the parts that are plainly not allowed, and whether anything is left of it."""
        low, high = boxes.low.copy(), boxes.high.copy()
        self._follow_switches(low, high)
        if len(self._together) > 1:
            self._share_a_direction(low, high)
        for group, totals in self._sums.items():
            self._keep_sum(low, high, [*group], totals)
        is_left = np.asarray((low <= high + ROUNDING).all(axis=1))
        return Boxes(np.minimum(low, high), np.maximum(low, high)), is_left

    def best_corners(self, boxes: Boxes, slopes: Array) -> Array:
        """Where each box's linear function is highest under the balance: a knapsack, filled greedily."""
        corners = np.where(slopes > 0, boxes.high, boxes.low)
        powers = corners[:, self.powers]
        total = powers @ self._shares
        missing = (total.clip(*self.totals) - total)[:, None]
        room = np.abs(np.where(missing > 0, boxes.high, boxes.low) - corners)[:, self.powers] * self._shares
        order = np.argsort(np.abs(slopes[:, self.powers]) / self._shares, axis=1)
        rows = np.arange(len(corners))[:, None]
        room = room[rows, order]
        taken = np.minimum(np.maximum(np.abs(missing) - room.cumsum(axis=1) + room, 0), room)
        powers[rows, order] += np.sign(missing) * taken / self._shares[order]
        return corners

    def _follow_switches(self, low: Array, high: Array) -> None:
        """A switch that is settled limits its generator's power, and the other way round."""
        power_low, power_high = low[:, self._switched], high[:, self._switched]
        on = (low[:, self.switches] > -1) | (power_low > self.off + ROUNDING)
        off = (high[:, self.switches] < 1) | (power_high < self.least_on - ROUNDING)
        low[:, self.switches], high[:, self.switches] = 2 * on - 1, 1 - 2 * off
        low[:, self._switched] = np.where(on, np.maximum(power_low, self.least_on), power_low)
        high[:, self._switched] = np.where(off, np.minimum(power_high, self.off), power_high)

    def _share_a_direction(self, low: Array, high: Array) -> None:
        """Where one battery must discharge no other may charge, and the other way round."""
        least, most = low[:, self._together], high[:, self._together]
        discharging = least.max(axis=1, keepdims=True) > ROUNDING
        charging = most.min(axis=1, keepdims=True) < -ROUNDING
        low[:, self._together] = np.where(discharging, np.maximum(least, 0), least)
        high[:, self._together] = np.where(charging, np.minimum(most, 0), most)

    def _keep_sum(self, low: Array, high: Array, group: list[int], totals: Array) -> None:
        """A unit can go only as far as the others of its group can make up for."""
        least, most, shares = low[:, group], high[:, group], self._shares[group]
        may_fall, may_rise = most @ shares - totals[0], totals[1] - least @ shares
        low[:, group] = np.maximum(least, most - (may_fall[:, None] + ROUNDING_OF_TOTAL) / shares)
        high[:, group] = np.minimum(most, least + (may_rise[:, None] + ROUNDING_OF_TOTAL) / shares)


def _sums_kw(limits: Limits, load_kw: float, slack_kw: float) -> dict[tuple[int, ...], Span]:
    """The range of the total power of groups of the action's units.

    The balance bounds the sum of all offers, and a joint limit that of its members, and so that of the rest.
    The grid and PV are not in the action, so their ranges are taken off each bound.
    """
    everything, units = set(range(len(limits.offers))), acting_units(limits)
    bounds = [(everything, load_kw - slack_kw, load_kw + slack_kw)]
    for limit in limits.joint:
        members, (low_kw, high_kw) = set(limit.members), limit.span
        bounds += [(members, low_kw, high_kw)]
        bounds += [(everything - members, load_kw - slack_kw - high_kw, load_kw + slack_kw - low_kw)]
    sums: dict[tuple[int, ...], Span] = {}
    for members, low_kw, high_kw in bounds:
        others = [limits.offers[at].running for at in members.difference(units)]
        group = tuple(n for n, at in enumerate(units) if at in members)
        known = sums.get(group, Span(-math.inf, math.inf))
        sums[group] = Span(
            known.clip(low_kw - sum(span.high_kw for span in others)),
            known.clip(high_kw - sum(span.low_kw for span in others)),
        )
    return sums
