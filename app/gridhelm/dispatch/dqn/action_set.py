"""The actions that a state allows, as boxes that can be cut. It may hold too many actions, never too few."""

import math
from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.actions import balancing_span
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.limits import Span, step_limits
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
    """Knows the units' limits, the switches and the balance. The MIP adds reserve and grid forming."""

    def __init__(self, encoding: Encoding, state: State, *, balanced: bool = True) -> None:
        limits = step_limits(encoding.site, state)
        rest_kw, unit_kw = encoding.rest_kw(state), encoding.unit_kw
        units, self._switched = limits.generators, encoding.switched
        spans = [Span(0.0 if g.may_stop else g.running.low_kw, g.running.high_kw) for g in units]
        powers = (np.reshape(spans + limits.batteries, (-1, 2)).T - rest_kw) / unit_kw
        switches = [(1 - 2 * units[g].may_stop, 2 * units[g].may_run - 1) for g in self._switched]
        ends = np.hstack([powers, np.reshape(switches, (-1, 2)).T])
        self.whole = Boxes(ends[:1], ends[1:])
        self.powers, self.switches = slice(len(unit_kw)), slice(len(unit_kw), None)
        self._batteries = slice(len(units), len(unit_kw))
        # The power entry of each switched generator: when it is off, and the least when it is on.
        self.off = (-rest_kw / unit_kw)[self._switched]
        self.least_on = self.off + [units[g].running.low_kw / unit_kw[g] for g in self._switched]
        slack_kw = least_unbalance_kw(limits, state.load_kw) if balanced else math.inf
        least_kw, most_kw = balancing_span(limits, state.load_kw)
        totals_kw = np.array([least_kw - slack_kw, most_kw + slack_kw])
        self._shares = encoding.unit_shares
        # The balance holds where actions · shares lies between these two.
        self.totals = (totals_kw - rest_kw.sum()) / encoding.largest_kw

    def narrowed(self, boxes: Boxes) -> tuple[Boxes, np.ndarray]:
        """Each box less the parts that are plainly not allowed, and whether anything is left of it."""
        low, high = boxes.low.copy(), boxes.high.copy()
        self._follow_switches(low, high)
        self._share_a_direction(low[:, self._batteries], high[:, self._batteries])
        self._keep_balance(low[:, self.powers], high[:, self.powers])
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

    @staticmethod
    def _share_a_direction(low: Array, high: Array) -> None:
        """Where one battery must discharge no other may charge, and the other way round."""
        discharging, charging = (low > ROUNDING).any(axis=1), (high < -ROUNDING).any(axis=1)
        low[discharging], high[charging] = np.maximum(low[discharging], 0), np.minimum(high[charging], 0)

    def _keep_balance(self, low: Array, high: Array) -> None:
        """A unit can go only as far as all others can make up for."""
        may_fall, may_rise = high @ self._shares - self.totals[0], self.totals[1] - low @ self._shares
        floor = high - (may_fall[:, None] + ROUNDING_OF_TOTAL) / self._shares
        np.minimum(high, low + (may_rise[:, None] + ROUNDING_OF_TOTAL) / self._shares, out=high)
        np.maximum(low, floor, out=low)
