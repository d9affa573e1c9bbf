"""What past days say of coming peaks: of the next hours' surges, and of the rest of the billing period.

A past day is replayed against today's site file. That gives the energy that each of its steps needed to keep
each level, and the lowest level that a full store could have kept. Coming days are drawn from those of
their kind, working days or weekends: from the past week, and from the same season of the site's history.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.experience import days_apart_in_the_year, is_weekend
from gridhelm.dispatch.estimate.outlook import Pool
from gridhelm.dispatch.estimate.shaving import Demand, needed_kwh, share_out_of_reach

SEASON_DAYS = 35.0
OUT_OF_SEASON_WEIGHT = 0.05
WEEK_WEIGHT = 2.0
"""Of a day of the past week, where one of the history in its season weighs 1."""

BLUR = 0.04
"""Of a day's level, as a share of it: no day repeats another."""
MARGIN = 1.04
"""Hindsight kept those levels. A controller needs a little more."""
LEVELS = np.linspace(0, 1.4, 43, dtype=np.float32)

HOURS_NEAR = np.array([-0.75, 0.25, 1.25])
"""A surge may come at another hour than it did, and before there is time to charge for it."""
ACTIVITY_HOURS = 0.75
QUIET_SHARE = 0.2
"""Of the highest load. Loads far below that are all alike."""
ALIKE = 0.3
"""A past step whose recent load differs from today's by this, as a logarithm, weighs a quarter."""
PERSISTENCE = 0.7
"""The share of that difference which carries over to what followed."""
OTHER_KIND_WEIGHT = 0.02
MOST_ALIKE = 128
RANKED_LEVELS = 20
SURGE_ODDS = np.array([1.0, 0.75, 0.5, 0.35, 0.22, 0.12, 0.06, 0.03, 0.015, 0.005, 0.0])
"""Surges are ranked. Each path stands for those between two of these chances of a greater one."""
SURGE_GROWTH = np.array([1.0, 1.0, 1.0, 1.0, 1.05, 1.1, 1.15, 1.25, 1.35, 1.5])
"""Of each path's load. The rarest surges were not all seen, and a battery that is emptied stays so for hours."""


@dataclass(frozen=True, slots=True)
class PastDays:
    """For one demand charge."""

    days: Indices
    share_known: Array
    lowest_kw: Array
    """[day]"""
    clock_h: Array
    activity_kw: Array
    """[row]: the recent load."""
    levels_kw: Array
    needed_kwh: Array
    """[row][level]: of the batteries."""

    @classmethod
    def replay(cls, clock_h: Array, demand: Demand, pool: Pool, in_window: Mask, spans: int) -> Self:
        """`demand` has one path, with a row for each of `clock_h`."""
        highest_kw = float((demand.net_kw + demand.latest_kw)[in_window].max(initial=1e-3))
        levels_kw = np.linspace(0, highest_kw, spans + 1, dtype=np.float32)
        needed, _ = needed_kwh(
            demand, pool, np.where(in_window[:, None], levels_kw, np.float32(1e9))[:, None]
        )
        beyond_room = needed[:, 0] - demand.room_kwh
        day, step_hours = (clock_h // 24).astype(np.intp), float(demand.hours[0, 0])
        starts = np.flatnonzero(np.diff(day, prepend=day[0] - 1))
        unshaved_kw = (demand.net_kw - demand.discharge_kw)[:, 0] * in_window
        most_kwh, most_kw = (np.maximum.reduceat(each, starts) for each in (beyond_room, unshaved_kw))
        fading = np.exp(-np.arange(0, 3 * ACTIVITY_HOURS, step_hours) / ACTIVITY_HOURS)
        return cls(
            days=day[starts],
            share_known=np.diff(starts, append=len(day)) * step_hours / 24,
            lowest_kw=share_out_of_reach(most_kwh, most_kw, levels_kw).sum(axis=1) * levels_kw[1],
            clock_h=clock_h,
            activity_kw=np.convolve(demand.net_kw[:, 0].clip(min=0), fading / fading.sum())[: len(day)],
            levels_kw=levels_kw,
            needed_kwh=np.maximum(beyond_room + demand.room_kwh.min(), 0).astype(np.float32),
        )


class Precedents:
    """The past week and the history, weighed for one moment."""

    def __init__(self, week: PastDays, history: PastDays | None, clock_h: float) -> None:
        self._clock_h, self._activity_kw = clock_h, float(week.activity_kw[-1])
        self._pasts = [(week, WEEK_WEIGHT * week.share_known)]
        if history:
            apart = days_apart_in_the_year(history.days, clock_h / 24) / SEASON_DAYS
            season = np.exp(-0.5 * np.square(apart)) + OUT_OF_SEASON_WEIGHT
            self._pasts.append((history, history.share_known * season))

    def later_peak(self, days_left: Indices) -> tuple[Array, Array]:
        """Levels, and the chance that the working days and the weekend days left all stay under each."""
        lowest_kw = np.concatenate([past.lowest_kw for past, _ in self._pasts]).astype(np.float32)
        weekend = is_weekend(np.concatenate([past.days for past, _ in self._pasts]))
        weights = np.concatenate([weights for _, weights in self._pasts]) * np.array([~weekend, weekend])
        size_kw = lowest_kw.max(initial=1e-3)
        levels_kw, blur_kw = size_kw * LEVELS, BLUR * (lowest_kw + 0.2 * size_kw)
        over = 0.5 - 0.5 * np.tanh((levels_kw[:, None] - MARGIN * lowest_kw) / blur_kw)
        under = 1 - over @ weights.T / (weights.sum(axis=1) + 1e-12)
        return levels_kw, (under.clip(0, 1) ** days_left).prod(axis=1)

    def surges_kwh(self, levels_kw: Array) -> Array:
        """[path][level]: what days like today needed from about this hour on, scaled to today's load."""
        wanted_kw, levels_kw = levels_kw, np.linspace(levels_kw[0] / SURGE_GROWTH[-1], levels_kw[-1], RANKED_LEVELS, dtype=np.float32)
        parts = [self._alike(past, weights, levels_kw) for past, weights in self._pasts]
        needed, weights = (np.concatenate(each) for each in zip(*parts, strict=True))
        order, columns = (-needed).argsort(axis=0), np.arange(len(levels_kw))
        greater = weights[order].cumsum(axis=0) / weights.sum()
        ranks = (greater[:-1] < ((SURGE_ODDS[1:] + SURGE_ODDS[:-1]) / 2)[:, None, None]).sum(axis=1)
        paths = zip(SURGE_GROWTH.tolist(), needed[order[ranks, columns], columns], strict=True)
        return np.array([growth * np.interp(wanted_kw / growth, levels_kw, path) for growth, path in paths])

    def _alike(self, past: PastDays, day_weights: Array, levels_kw: Array) -> tuple[Array, Array]:
        today = self._clock_h // 24
        wanted_h = (self._clock_h + 24 * (past.days - today))[:, None] + HOURS_NEAR
        rows = past.clock_h[:-1].searchsorted(wanted_h - 1e-6)
        known = (np.abs(past.clock_h[rows] - wanted_h) < 1) & (np.abs(wanted_h - self._clock_h) > 12)
        quiet_kw = QUIET_SHARE * past.levels_kw[-1]
        busier = np.log((self._activity_kw + quiet_kw) / (past.activity_kw[rows] + quiet_kw)).ravel()
        kind = np.where(is_weekend(past.days) == is_weekend(np.array(today)), 1, OTHER_KIND_WEIGHT)
        weights = ((day_weights * kind)[:, None] * known).ravel() / (1 + np.square(busier / ALIKE)) ** 2
        kept = weights.argsort()[-MOST_ALIKE:]
        # A day that is g times as heavy needs g times the energy to keep g times the level.
        growth = np.exp(PERSISTENCE * busier[kept].clip(-0.7, 0.7), dtype=np.float32)[:, None]
        at = np.minimum(levels_kw / past.levels_kw[1] / growth, len(past.levels_kw) - 1.001)
        below = at.astype(np.intp)
        cells = below + rows.ravel()[kept, None] * len(past.levels_kw)
        lower, upper = past.needed_kwh.take(cells), past.needed_kwh.take(cells + 1)
        return growth * (lower + (upper - lower) * (at - below)), weights[kept] + 1e-12
