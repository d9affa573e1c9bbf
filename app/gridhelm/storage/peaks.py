"""Each demand charge's peak by billing period, for summaries. The meter is the one that decisions read."""

from bisect import bisect_left
from copy import copy
from datetime import datetime
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from pydantic import BaseModel, Field

from gridhelm.plant.site import DemandCharge, Site
from gridhelm.storage.calls import StoredCalls
from gridhelm.storage.held import IN_ORDER, SINCE_MS, SITE, UNTIL_MS, bound
from gridhelm.storage.meter import FIRST_MS, LAST_MS, Meter, counted_since_ms, meter_terms
from gridhelm.storage.meter_days import checksum, minutes_by_day, settled_until_ms
from gridhelm.storage.minutes import Minutes
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE, decisions, from_ms, to_ms

SEEN_SHARE = 0.9
"""Of a peak that the site has sent. The import that is worked out from its calls is never quite the same."""
_LAST = (
    sa.select(decisions.c.time_ms, decisions.c.site_hash)
    .where(decisions.c.site == SITE, decisions.c.time_ms >= SINCE_MS, decisions.c.time_ms < UNTIL_MS)
    .order_by(*map(sa.desc, IN_ORDER))
    .limit(1)
)


class Peak(BaseModel):
    name: str = Field(description="Of the demand charge")
    since: datetime = Field(description="The billing period's start")
    until: datetime = Field(description="The billing period's end")
    peak_kw: float = Field(
        description="From the billing period's start, as far as the time asked about. "
        "It is the mean of the highest days, or a ratchet's level, where the charge bills that"
    )
    set_at: datetime | None = Field(
        description="The start of the interval that set it. Null if the stored calls show none that high"
    )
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
        self._stored: StoredCalls | None = None

    def between(self, connection: sa.Connection, since_ms: int, until_ms: int) -> list[Peak]:
        """One for each charge and billing period with a decision in that time. Oldest first.

        Each is billed by the site file of its last decision.
        """
        if self._stored is None or self._stored.connection is not connection:
            self._stored = StoredCalls(connection, self._site)
        stored, found = self._stored, dict[tuple[datetime, str], Peak]()
        since_ms, until_ms = max(since_ms, FIRST_MS), min(until_ms, LAST_MS)
        before_ms = until_ms
        while last := connection.execute(_LAST, bound(self._site, since_ms, before_ms)).first():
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
        until_ms = min(self._until_ms, LAST_MS) + site.interval_minutes * MS_PER_MINUTE
        history = _of_settled_days(stored, site, counted_since_ms(site, self._since_ms), until_ms)
        history.count_to(stored, until_ms - until_ms % MS_PER_MINUTE)
        self._histories.append(history)
        return history


class _Counted(NamedTuple):
    terms: tuple[object, ...]
    checksum: object
    history: "_History"


_last_counted: dict[str, _Counted] = {}
"""By site. Under a yearly charge, each look at today would else count the whole year again."""


def _of_settled_days(stored: StoredCalls, site: Site, since_ms: int, until_ms: int) -> "_History":
    def checksum_to(end_ms: int) -> object:
        return checksum(stored.connection, stored.site, since_ms, end_ms)

    end_ms = settled_until_ms(stored.connection, stored.site, since_ms, until_ms)
    terms, known = (*meter_terms(site), since_ms), _last_counted.get(stored.site)
    history = _History(site, since_ms)
    if known and known.terms == terms and known.history.time_ms <= end_ms:
        history = known.history.fork() if known.checksum == checksum_to(known.history.time_ms) else history
    if history.time_ms < end_ms:
        # Taken first: a day that changes during the count has a mark, and then another checksum.
        before = checksum_to(end_ms)
        history.count_to(stored, end_ms)
        _last_counted[stored.site] = _Counted(terms, before, history.fork())
    return history


class _Record(NamedTuple):
    """An interval that was the highest so far in a charge's period, which ends at `until_ms`."""

    start_ms: int
    mean_kw: float
    until_ms: int


class _History(Meter):
    """A meter that notes each change of its peaks, with the start of the interval that brought it."""

    def __init__(self, site: Site, time_ms: int) -> None:
        super().__init__(site, time_ms)
        self._changes = [(time_ms - 1, self.peaks)]
        self._doubted: list[tuple[int, float]] = []
        self._records: dict[str, tuple[_Record, ...]] = {}

    def fork(self) -> "_History":
        other = copy(self)
        other._changes, other._doubted = [*self._changes], [*self._doubted]
        return other

    def count_to(self, stored: StoredCalls, until_ms: int) -> None:
        self.count(minutes_by_day(stored, self.time_ms, until_ms), until_ms)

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
        if not stored.connection.execute(_LAST, bound(stored.site, start_ms, since_ms)).first():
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
            and charge.applies(self.site, from_ms(self._interval_start_ms(time_ms)))
        )
        records = [
            each for each in self._records.get(charge.name, ()) if start_ms <= each.start_ms < until_ms
        ]
        is_seen = records and records[-1].mean_kw >= SEEN_SHARE * peak_kw > 0
        cost, found_cost = charge.bill(peak_kw), charge.bill(found_kw)
        return Peak(
            name=charge.name,
            since=period[0],
            until=period[1],
            peak_kw=peak_kw,
            set_at=from_ms(records[-1].start_ms) if is_seen else None,
            cost=cost,
            added_cost=cost - found_cost,
            doubted_kw=max(doubted_kw, default=None),
        )

    def _peak_kw(self, charge: DemandCharge, start_ms: int, time_ms: int) -> float:
        """After the intervals that begin before then, in the period that begins at `start_ms`."""
        changed_ms, peaks = self._changes[max(0, bisect_left(self._changes, time_ms, key=itemgetter(0)) - 1)]
        return peaks[self._charges.index(charge)].peak_kw if changed_ms >= start_ms else 0.0

    def _interval_start_ms(self, time_ms: int) -> int:
        return to_ms(self.site.start_of(from_ms(time_ms), self.site.interval_minutes))

    def _count_day(self, minutes: Minutes, until_ms: int) -> None:
        super()._count_day(minutes, until_ms)
        for minute in np.flatnonzero(minutes.doubted_kw).tolist():
            self._doubted.append((minutes.day_ms + minute * MS_PER_MINUTE, minutes.doubted_kw.item(minute)))

    def _close(self) -> None:
        super()._close()
        mean_kw, start_ms = self._mean_kw, self._start_ms
        for charge in self._charges:
            records = self._records.get(charge.name, ())
            is_record = mean_kw > (records[-1].mean_kw if records and start_ms < records[-1].until_ms else 0)
            if is_record and charge.applies(self.site, from_ms(start_ms)):
                until_ms = to_ms(charge.period_of(self._zone, from_ms(start_ms))[1])
                self._records = self._records | {
                    charge.name: (*records, _Record(start_ms, mean_kw, until_ms))
                }
        if self.peaks is not self._changes[-1][1]:
            self._changes.append((start_ms, self.peaks))
