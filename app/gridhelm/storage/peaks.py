"""Each demand charge's peak by billing period, for summaries. The meter is the one that decisions read."""

from bisect import bisect_left
from datetime import datetime
from operator import itemgetter

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from gridhelm.plant.site import DemandCharge, Site
from gridhelm.storage.calls import StoredCalls
from gridhelm.storage.held import IN_ORDER
from gridhelm.storage.meter import FIRST_MS, LAST_MS, Meter, counted_since_ms, meter_terms
from gridhelm.storage.meter_days import minutes_by_day
from gridhelm.storage.minutes import Minutes
from gridhelm.storage.queries import within
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE, decisions, from_ms, to_ms

_LAST = sa.select(decisions.c.time_ms, decisions.c.site_hash).order_by(*map(sa.desc, IN_ORDER)).limit(1)


class Peak(BaseModel):
    name: str = Field(description="Of the demand charge")
    since: datetime = Field(description="The billing period's start")
    until: datetime = Field(description="The billing period's end")
    peak_kw: float = Field(description="From the billing period's start, as far as the time asked about")
    cost: float = Field(description="What that peak bills, or the charge's floor if that is more")
    added_cost: float = Field(description="The part of `cost` that rises in the time asked about added")
    doubted_kw: float | None = Field(
        description="The highest import above `peak_kw` that does not count, as its load was a doubtful one"
    )


class Peaks:
    """Of one site within one stretch of time, which is read once however many parts of it are asked about."""

    def __init__(self, site: str, since_ms: int, until_ms: int) -> None:
        self._site, self._since_ms, self._until_ms = site, since_ms, until_ms
        self._histories: list[_History] = []

    def between(self, connection: sa.Connection, since_ms: int, until_ms: int) -> list[Peak]:
        """One for each charge and billing period with a decision in that time. Oldest first.

        Each is billed by the site file of its last decision.
        """
        stored, found = StoredCalls(connection, self._site), dict[tuple[datetime, str], Peak]()
        since_ms, until_ms = max(since_ms, FIRST_MS), min(until_ms, LAST_MS)
        before_ms = until_ms
        while last := connection.execute(_LAST.where(*within(self._site, since_ms, before_ms))).first():
            site, starts_ms = stored.site_file(last.site_hash), [last.time_ms - MS_PER_DAY]
            if site and site.demand_charges:
                periods = [c.period_of(site.zone, from_ms(last.time_ms)) for c in site.demand_charges]
                starts_ms = [to_ms(start) for start, _ in periods]
                for charge, period in zip(site.demand_charges, periods, strict=True):
                    if (period[0], charge.name) not in found:
                        history = self._history(stored, site)
                        found[period[0], charge.name] = history.peak(
                            stored, charge, period, since_ms, until_ms
                        )
            before_ms = min(last.time_ms, max(starts_ms))
        return [found[key] for key in sorted(found)]

    def _history(self, stored: StoredCalls, site: Site) -> "_History":
        for history in self._histories:
            if meter_terms(history.site) == meter_terms(site):
                return history
        history = _History(site, counted_since_ms(site, self._since_ms))
        until_ms = min(self._until_ms, LAST_MS) + site.interval_minutes * MS_PER_MINUTE
        history.count(minutes_by_day(stored, history.time_ms, until_ms), until_ms - until_ms % MS_PER_MINUTE)
        self._histories.append(history)
        return history


class _History(Meter):
    """A meter that notes each change of its peaks, with the start of the interval that brought it."""

    def __init__(self, site: Site, time_ms: int) -> None:
        super().__init__(site, time_ms)
        self._changes = [(time_ms - 1, self.peaks_kw)]
        self._doubted: list[tuple[int, float]] = []

    def peak(
        self,
        stored: StoredCalls,
        charge: DemandCharge,
        period: tuple[datetime, datetime],
        since_ms: int,
        until_ms: int,
    ) -> Peak:
        start_ms, end_ms = map(to_ms, period)
        since_ms, until_ms = max(since_ms, start_ms), min(until_ms, end_ms)
        peak_kw, found_kw = (self._peak_kw(charge, start_ms, each) for each in (until_ms, since_ms))
        if not stored.times_ms(start_ms, since_ms, 1):
            # What the period's first decision found was not added in this time.
            (first_ms,) = stored.times_ms(since_ms, None, 1)
            found_kw = self._peak_kw(charge, start_ms, self._interval_start_ms(first_ms))
            for first in stored.meter_readings(first_ms, first_ms + 1):
                if first.stamp_ms >= start_ms:
                    found_kw = self.by_name(first.peaks_kw).get(charge.name, found_kw)
        doubted_kw = (
            kw
            for time_ms, kw in self._doubted
            if since_ms <= time_ms < until_ms
            and kw > peak_kw
            and charge.applies(self.site.zone, from_ms(self._interval_start_ms(time_ms)))
        )
        cost, found_cost = (charge.price_per_kw * max(kw, charge.floor_kw) for kw in (peak_kw, found_kw))
        return Peak(
            name=charge.name,
            since=period[0],
            until=period[1],
            peak_kw=peak_kw,
            cost=cost,
            added_cost=cost - found_cost,
            doubted_kw=max(doubted_kw, default=None),
        )

    def _peak_kw(self, charge: DemandCharge, start_ms: int, time_ms: int) -> float:
        """After the intervals that begin before then, in the period that begins at `start_ms`."""
        changed_ms, peaks_kw = self._changes[
            max(0, bisect_left(self._changes, time_ms, key=itemgetter(0)) - 1)
        ]
        return peaks_kw[charge.name] if changed_ms >= start_ms else 0.0

    def _interval_start_ms(self, time_ms: int) -> int:
        return to_ms(self.site.start_of(from_ms(time_ms), self.site.interval_minutes))

    def _count_day(self, minutes: Minutes, until_ms: int) -> None:
        super()._count_day(minutes, until_ms)
        for minute in np.flatnonzero(minutes.doubted_kw).tolist():
            self._doubted.append((minutes.day_ms + minute * MS_PER_MINUTE, minutes.doubted_kw.item(minute)))

    def _close(self) -> None:
        super()._close()
        if self.peaks_kw is not self._changes[-1][1]:
            self._changes.append((self._start_ms, self.peaks_kw))
