"""What past days say of coming peaks: of the next hours' surges, and of the rest of the billing period.

A past day is replayed against today's site file. That gives the energy that each of its steps needed to keep
each level, and the lowest level that a full store could have kept. Coming days are drawn from those of
their kind, working days or weekends: from the past week, and from the same season of the site's history.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.experience import is_weekend
from gridhelm.dispatch.estimate.like_days import WEEK_WEIGHT, fading, kind_weights, season_weights
from gridhelm.dispatch.estimate.outlook import Pool
from gridhelm.dispatch.estimate.peak_scenarios.shaving import Demand, needed_kwh, share_out_of_reach

BLUR = 0.04
"""Of a day's level, as a share of it: no day repeats another."""
MARGIN = 1.04
"""Hindsight kept those levels. A controller needs a little more."""
LEVELS = np.linspace(0, 1.4, 85, dtype=np.float32)

HOURS_NEAR = (-0.5, 0.25, 1.0)
"""A surge may come at another hour than it did, and before there is time to charge for it."""
ACTIVITY_HOURS = 0.75
QUIET_SHARE = 0.2
"""Of the highest load. Loads far below that are all alike."""
ALIKE = 0.3
"""A past step whose recent load differs from today's by this, as a logarithm, weighs a quarter."""
PERSISTENCE = 0.7
"""The share of that difference which carries over to what followed."""
MOST_DAYS_ALIKE = 48
REPLAYED_SPANS = 24
RANKED_LEVELS = np.linspace(0, 1, 18)
SURGE_ODDS = np.array([1.0, 0.75, 0.5, 0.35, 0.22, 0.12, 0.06, 0.03, 0.015, 0.005, 0.0])
"""Surges are ranked. Each path stands for those between two of these chances of a greater one."""
SURGE_MIDDLES = (SURGE_ODDS[1:] + SURGE_ODDS[:-1]) / 2
SURGE_GROWTH = np.array([1.0, 1.0, 1.0, 1.0, 1.0, 1.04, 1.1, 1.2, 1.35, 1.6])
"""Of each path's load. The rarest were not all seen, and an emptied battery stays so for hours."""


@dataclass(frozen=True, slots=True)
class PastDays:
    """For one demand charge. Every array begins with [day]."""

    days: Indices
    lowest_kw: Array
    span_kw: Array
    """Between the levels of `needed_kwh`, which begin at 0."""
    known: Mask
    """[day][step]"""
    activity_kw: Array
    """[day][step]: the recent load."""
    needed_kwh: Array
    """[day][step][level]: of the batteries."""

    @classmethod
    def replay(cls, clock_h: Array, demand: Demand, pool: Pool, in_window: Mask) -> Self:
        """`demand` has one path, with a row for each of `clock_h`."""
        highest_kw = float((demand.net_kw + demand.latest_kw)[in_window].max(initial=1e-3))
        levels_kw = np.linspace(0, highest_kw, REPLAYED_SPANS + 1, dtype=np.float32)
        allowed_kw = np.where(in_window[:, None], levels_kw, np.float32(np.inf))
        beyond_room = needed_kwh(demand, pool, allowed_kw[:, None])[0][:, 0] - demand.room_kwh
        step_hours = float(demand.hours[0, 0])
        days, starts, day = np.unique((clock_h // 24).astype(np.intp), return_index=True, return_inverse=True)
        unshaved_kw = (demand.net_kw - demand.discharge_kw)[:, 0] * in_window
        most_kwh, most_kw = (np.maximum.reduceat(each, starts) for each in (beyond_room, unshaved_kw))
        shape, place = (
            (len(days), round(24 / step_hours)),
            (day, (clock_h % 24 / step_hours + 0.01).astype(np.intp)),
        )
        known, activity_kw = np.zeros(shape, bool), np.zeros(shape, np.float32)
        needed = np.zeros((*shape, len(levels_kw)), np.float32)
        known[place] = True
        weights = fading(step_hours, ACTIVITY_HOURS)
        activity_kw[place] = np.convolve(demand.net_kw[:, 0].clip(min=0), weights)[: len(day)]
        needed[place] = np.maximum(beyond_room + demand.room_kwh.min(), 0)
        lowest_kw = share_out_of_reach(most_kwh, most_kw, levels_kw).sum(axis=1) * levels_kw[1]
        return cls(days, lowest_kw, np.full(len(days), levels_kw[1]), known, activity_kw, needed)


class Precedents:
    """The past week and the history, weighed for one day."""

    def __init__(self, week: PastDays, history: PastDays | None, today: int, days_left: Indices) -> None:
        pasts, weights = [week], np.full(len(week.days), WEEK_WEIGHT)
        if history:
            pasts, weights = [week, history], np.append(weights, season_weights(history.days, today))
        past = PastDays(
            *(np.concatenate([getattr(each, name) for each in pasts]) for name in PastDays.__slots__)
        )
        self.later_kw, self.later_chance = _later_peak(past, weights * past.known.mean(axis=1), days_left)
        """Levels, and the chance that all of the period's later days stay under each."""
        weights = weights * kind_weights(past.days, weekend=bool(is_weekend(np.array(today))))
        kept = weights.argsort(kind="stable")[-MOST_DAYS_ALIKE:]
        self._alike = PastDays(*(getattr(past, name)[kept] for name in PastDays.__slots__))
        self._weights = weights[kept, None] * self._alike.known + 1e-12

    def surges_kwh(self, hour: float, activity_kw: float, levels_kw: Array) -> Array:
        """[path][level]: what days like today needed from about this hour on, scaled to today's load."""
        past, (days, steps) = self._alike, self._weights.shape
        near = [min(max(int((hour + hours) * steps / 24 + 0.01), 0), steps - 1) for hours in HOURS_NEAR]
        quiet_kw = QUIET_SHARE * REPLAYED_SPANS * past.span_kw[:, None]
        busier = np.log((activity_kw + quiet_kw) / (past.activity_kw[:, near] + quiet_kw))
        weights = (self._weights[:, near] / np.square(1 + np.square(busier / ALIKE))).ravel()
        # A day that is g times as heavy needs g times the energy to keep g times the level.
        growth = np.exp(PERSISTENCE * busier.clip(-0.7, 0.7))
        lowest_kw = levels_kw[0] / SURGE_GROWTH[-1]
        ranked_kw = (lowest_kw + (levels_kw[-1] - lowest_kw) * RANKED_LEVELS).astype(np.float32)
        at = np.minimum(ranked_kw[:, None] / (growth * past.span_kw[:, None]).ravel(), REPLAYED_SPANS - 1e-3)
        below = at.astype(np.intp)
        cells = below + (np.arange(days)[:, None] * steps + near).ravel() * (REPLAYED_SPANS + 1)
        lower, upper = past.needed_kwh.take(cells), past.needed_kwh.take(cells + 1)
        needed = growth.ravel() * (lower + (upper - lower) * (at - below))
        order, rows = (-needed).argsort(), np.arange(len(needed))
        greater = (weights / weights.sum())[order].cumsum(axis=1) + rows[:, None]
        ranks = greater.ravel().searchsorted(SURGE_MIDDLES[:, None] + rows)
        paths = needed[rows, order.take(ranks)]
        # Laid end to end, all paths are read at once.
        more, last = SURGE_GROWTH[:, None], len(rows) - 1
        at = ((levels_kw / more - lowest_kw) * (last / (levels_kw[-1] - lowest_kw))).clip(0, last)
        places = np.arange(paths.size).reshape(paths.shape)
        surges_kwh: Array = more * np.interp(places[:, :1] + at, places.ravel(), paths.ravel())
        return surges_kwh


def _later_peak(past: PastDays, weights: Array, days_left: Indices) -> tuple[Array, Array]:
    """P(peak < q) = P(a working day's < q) ^ working days left × the same for weekend days"""
    weekend, size_kw = is_weekend(past.days), past.lowest_kw.max(initial=1e-3)
    by_kind = weights * np.array([~weekend, weekend])
    levels_kw, blur_kw = size_kw * LEVELS, BLUR * (past.lowest_kw + 0.2 * size_kw)
    over = 0.5 - 0.5 * np.tanh((levels_kw[:, None] - MARGIN * past.lowest_kw) / blur_kw)
    under = 1 - over @ by_kind.T / (by_kind.sum(axis=1) + 1e-12)
    return levels_kw, (under.clip(0, 1) ** days_left).prod(axis=1)
