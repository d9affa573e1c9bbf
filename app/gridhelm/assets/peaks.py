"""What a demand charge remembers of the import. The plant, the service and the plan all count with it.

peak = max(the mean of the N highest days, ratchet share × the highest of the earlier months)

A day that has not come yet counts as 0 kW, so the peak only rises within a period.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple
from zoneinfo import ZoneInfo

from gridhelm.assets.charge_terms import DemandCharge
from gridhelm.assets.offer import ROUNDING_KW

if TYPE_CHECKING:
    from gridhelm.assets.grid import GridState
    from gridhelm.assets.views import Site, State

TOP_SHARE = 0.99
"""A tier is used up to this share of its top, as no meter is exact and one watt more costs the next tier."""


class Peaks(NamedTuple):
    charge: DemandCharge
    peak_kw: float
    """What the period's costs have counted so far. A ratchet joins it as the first interval counts."""
    days_kw: tuple[float, ...]
    """Only under a mean of N days: today's peak, then the N highest before it, falling."""
    months_kw: tuple[float, ...]
    """Only under a ratchet: this month's own peak, then those before it, the latest first."""

    @classmethod
    def empty(cls, charge: DemandCharge) -> Peaks:
        days = 1 + charge.mean_of_days if charge.mean_of_days > 1 else 0
        months = 1 + charge.ratchet_months if charge.ratchet_share else 0
        return cls(charge, 0.0, (0.0,) * days, (0.0,) * months)

    @classmethod
    def of(cls, charge: DemandCharge, grid: GridState) -> Peaks:
        name, (_, _, days_kw, months_kw) = charge.name, cls.empty(charge)
        peak_kw = grid.peak_kw.get(name, 0.0)
        return cls(
            charge,
            peak_kw,
            (*grid.day_peaks_kw.get(name, ()), *days_kw)[: len(days_kw)],
            (*grid.month_peaks_kw.get(name, [peak_kw]), *months_kw)[: len(months_kw)],
        )

    @property
    def own_kw(self) -> float:
        """The peak without the ratchet."""
        return self.months_kw[0] if self.months_kw else self.peak_kw

    @property
    def ratchet_kw(self) -> float:
        return self.charge.ratchet_share * max(self.months_kw[1:]) if self.months_kw else 0.0

    @property
    def billed_kw(self) -> float:
        """The level that this period's bill has reached."""
        return max(self.charge.floor_kw, self.peak_kw, self.ratchet_kw)

    @property
    def reached_kw(self) -> float:
        """Up to here the slot's peak changes nothing, now or later in the period."""
        if not self.days_kw:
            return self.billed_kw
        today_kw, *earlier_kw = self.counted_days_kw
        return max(today_kw, earlier_kw[-1])

    @property
    def free_kw(self) -> float:
        """The most that the slot, and each later one of the period, may reach at no more cost."""
        charge, level_kw = self.charge, self.billed_kw
        if charge.tiers:
            level_kw = max(level_kw, TOP_SHARE * [*charge.tops_kw, math.inf][charge.tier_of(level_kw)])
        if not self.days_kw:
            return level_kw
        days_kw = self.counted_days_kw
        return max(days_kw[0], even_level_kw(days_kw, charge.mean_of_days, level_kw))

    @property
    def counted_days_kw(self) -> tuple[float, ...]:
        """`days_kw`, made to agree with a peak that the site has sent. Unseen days are taken to be alike."""
        count, own_kw = self.charge.mean_of_days, self.own_kw
        mean_kw = _mean_of_highest(self.days_kw, count) if self.days_kw else own_kw
        if own_kw < mean_kw - ROUNDING_KW:
            return tuple(each * own_kw / mean_kw for each in self.days_kw)
        if own_kw > mean_kw + ROUNDING_KW:
            level_kw = even_level_kw(self.days_kw, count, own_kw)
            return self.days_kw[0], *(max(each, level_kw) for each in self.days_kw[1:])
        return self.days_kw

    def told(self, own_kw: float) -> Peaks:
        """With the peak that the site has sent."""
        peak_kw = max(own_kw, self.ratchet_kw) if own_kw or self.peak_kw else 0.0
        return Peaks(self.charge, peak_kw, self.days_kw, self.months_kw and (own_kw, *self.months_kw[1:]))

    def closed(self, mean_kw: float) -> Peaks:
        """After an interval in the charge's window. The same object if that changes nothing."""
        days_kw, own_kw = self.days_kw, self.own_kw
        if mean_kw <= (days_kw[0] if days_kw else own_kw) and self.ratchet_kw <= self.peak_kw:
            return self
        if days_kw:
            today_kw, *earlier_kw = self.counted_days_kw
            days_kw = max(today_kw, mean_kw), *earlier_kw
            mean_kw = _mean_of_highest(days_kw, self.charge.mean_of_days)
        own_kw = max(own_kw, mean_kw)
        months_kw = self.months_kw and (own_kw, *self.months_kw[1:])
        return Peaks(self.charge, max(own_kw, self.peak_kw, self.ratchet_kw), days_kw, months_kw)

    def moved(self, zone: ZoneInfo, time: datetime, later: datetime) -> Peaks:
        """After the days and periods that turn between those times."""
        charge = self.charge
        start, end = charge.slot_of(zone, time)
        if start <= later < end:
            return self
        start, end = charge.period_of(zone, time)
        if start <= later < end:
            return self._replace(days_kw=(0.0, *sorted(self.counted_days_kw, reverse=True)[:-1]))
        months_kw = self.months_kw if end <= later else Peaks.empty(charge).months_kw
        while end <= later and any(months_kw):
            months_kw, end = (0.0, *months_kw[:-1]), charge.period_of(zone, end)[1]
        return Peaks.empty(charge)._replace(months_kw=months_kw)

    def ahead(self, zone: ZoneInfo, time: datetime, count: int) -> list[Slot]:
        """The slot that holds that time, and those after it, if no more were imported."""
        slots = [Slot(time, 0, self)]
        while len(slots) < count:
            before, period, peaks = slots[-1]
            start = self.charge.slot_of(zone, before)[1]
            period += start >= self.charge.period_of(zone, before)[1]
            slots.append(Slot(start, period, peaks.moved(zone, before, start)))
        return slots


class Slot(NamedTuple):
    start: datetime
    period: int
    """From 0 for the billing period of the first slot."""
    peaks: Peaks


def peaks_of(site: Site, state: State) -> list[Peaks]:
    return [Peaks.of(charge, state.grid) for charge in site.demand_charges]


def grid_fields(peaks: Iterable[Peaks]) -> dict[str, Any]:
    """Of a `GridState`."""
    named = {each.charge.name: each for each in peaks}
    return {
        "peak_kw": {name: each.peak_kw for name, each in named.items()},
        "day_peaks_kw": {name: [*each.days_kw] for name, each in named.items() if each.days_kw},
        "month_peaks_kw": {name: [*each.months_kw] for name, each in named.items() if each.months_kw},
    }


def even_level_kw(days_kw: Sequence[float], count: int, mean_kw: float) -> float:
    """What any number of further days may reach, if the mean of the `count` highest is to be at most that."""
    highest_kw = sorted(days_kw, reverse=True)
    return min((count * mean_kw - sum(highest_kw[:kept])) / (count - kept) for kept in range(count))


def _mean_of_highest(days_kw: Sequence[float], count: int) -> float:
    return sum(sorted(days_kw, reverse=True)[:count]) / count
