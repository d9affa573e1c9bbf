"""The demand meter: the peaks that a site's readings make under its charges."""

import json
from collections.abc import Iterable
from copy import copy
from datetime import UTC, datetime
from functools import lru_cache
from typing import Self

import numpy as np

from gridhelm.assets.demand_charge import assumed_import_kw
from gridhelm.assets.peaks import Peaks
from gridhelm.plant.site import MINUTES_PER_DAY, Site
from gridhelm.storage.calls import StoredCalls
from gridhelm.storage.meter_days import minutes_by_day, pruned_until_ms
from gridhelm.storage.meter_reading import REACH_MS, MeterReading, Span, Tally, charge_key
from gridhelm.storage.minutes import Minutes, whole_minute_ms
from gridhelm.storage.periods import LocalDay, local_days
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_HOUR, MS_PER_MINUTE, from_ms, to_ms

DECIMALS = 8
"""As in an answer. Sums by minute and by call then agree."""
FIRST_MS, LAST_MS = (to_ms(datetime(year, 6, 1, tzinfo=UTC)) for year in (2, 9998))
"""Beyond these a period may have no date, and nothing is counted."""


def counted_since_ms(site: Site, time_ms: int) -> int:
    """From when the readings bear on the bill at that time."""
    time = from_ms(min(max(time_ms, FIRST_MS), LAST_MS))
    return min(
        (to_ms(charge.bears_on_since(site.zone, time)) for charge in site.demand_charges), default=time_ms
    )


def meter_terms(site: Site) -> tuple[object, ...]:
    """All of a site file that its past is counted by."""
    return site.step_minutes, site.timezone, site.demand_charges, site.holidays


class Meter(Tally):
    """Its peaks are replaced and never changed, so that a copy is cheap."""

    def __init__(self, site: Site, time_ms: int = FIRST_MS) -> None:
        super().__init__(time_ms)
        self.site, self._length_ms = site, site.interval_minutes * MS_PER_MINUTE
        self._charges, self._zone = site.demand_charges, site.zone
        self._keys = tuple(map(charge_key, self._charges))
        self.peaks = [Peaks.empty(charge) for charge in self._charges]
        self._day = _local_day(site, time_ms)
        self._open(time_ms)

    @classmethod
    def stored(cls, stored: StoredCalls, site: Site, until_ms: int, asked_ms: int) -> tuple[Self, int | None]:
        """After the calls before `until_ms`, and until when calls were pruned.

        If they were pruned beyond `until_ms`, it has counted on as far as `asked_ms`.
        """
        # Later calls do not bear on the minutes before this.
        by_minute_ms = min(max(until_ms - REACH_MS, FIRST_MS), LAST_MS)
        by_minute_ms = to_ms(site.start_of(from_ms(by_minute_ms), site.interval_minutes))
        if (pruned_ms := pruned_until_ms(stored.connection, stored.site)) is not None:
            by_minute_ms = max(by_minute_ms, min(pruned_ms, whole_minute_ms(asked_ms), LAST_MS))
        meter = cls(site, min(counted_since_ms(site, asked_ms), counted_since_ms(site, by_minute_ms)))
        meter.count(minutes_by_day(stored, meter.time_ms, by_minute_ms), by_minute_ms)
        for reading in stored.meter_readings(by_minute_ms - REACH_MS, until_ms):
            meter.read(reading)
        return meter, pruned_ms

    @property
    def peaks_kw(self) -> dict[str, float]:
        return {each.charge.name: each.peak_kw for each in self.peaks}

    @property
    def interval_kwh(self) -> float:
        """With the part of which nothing is known, at the level that is assumed for it."""
        unseen_hours = (self.time_ms - self._start_ms - self._seen_ms) / MS_PER_HOUR
        assumed_kw = (
            assumed_import_kw(self.site, self.peaks_kw, from_ms(self._start_ms)) if unseen_hours else 0
        )
        return round(self._energy_kwh + assumed_kw * unseen_hours, DECIMALS)

    def after(self, reading: MeterReading) -> Self:
        meter = copy(self)
        meter.read(reading)
        return meter

    def under(self, site: Site) -> "Meter":
        """A stand-in under another site file, until the stored readings are counted anew."""
        meter = Meter(site, self.time_ms)
        meter._take_peaks(dict(zip(self._keys, (each.own_kw for each in self.peaks), strict=True)))
        meter._last, meter._spans = self._last, self._spans
        return meter

    def by_name(self, sent_kw: dict[str, float]) -> dict[str, float]:
        """Peaks that were sent under any site file, by the names in this one."""
        return {name: kw for sent, kw in sent_kw.items() for name in _names_now(sent, self._keys)}

    def read(self, reading: MeterReading) -> None:
        if reading.stamp_ms < LAST_MS:
            super().read(reading)

    def run_to(self, time_ms: int) -> None:
        super().run_to(min(time_ms, LAST_MS))
        self._move_to(self.time_ms)

    def count(self, days: Iterable[Minutes], until_ms: int) -> None:
        """Up to a whole minute. Readings from then on may follow."""
        for minutes in days:
            self.run_to(minutes.day_ms)
            self._count_day(minutes, min(until_ms, minutes.day_ms + MS_PER_DAY))
        self.run_to(until_ms)

    def _count_day(self, minutes: Minutes, until_ms: int) -> None:
        import_kwh, time_ms = minutes.import_kwh.tolist(), self.time_ms
        last_sent = {
            charge: np.maximum.accumulate(np.where(np.isnan(sent), -1, np.arange(MINUTES_PER_DAY))).tolist()
            for charge, sent in minutes.peaks_kw.items()
        }
        while time_ms < until_ms:
            end_ms = min(self._end_ms, until_ms)
            first, end = (
                (time_ms - minutes.day_ms) // MS_PER_MINUTE,
                (end_ms - minutes.day_ms) // MS_PER_MINUTE,
            )
            self._energy_kwh += sum(import_kwh[first:end])
            self._seen_ms += end_ms - time_ms
            if last_sent:
                sent = sorted(
                    (at[end - 1], charge) for charge, at in last_sent.items() if at[end - 1] >= first
                )
                self._take_peaks({charge: minutes.peaks_kw[charge].item(minute) for minute, charge in sent})
            self._move_to(time_ms := end_ms)
        self.time_ms = time_ms

    def _add(self, since_ms: int, until_ms: int, span: Span) -> None:
        while span.import_kw is not None and since_ms < until_ms:
            self._move_to(since_ms)
            end_ms = min(until_ms, self._end_ms)
            self._energy_kwh += span.import_kw * (end_ms - since_ms) / MS_PER_HOUR
            self._seen_ms += end_ms - since_ms
            since_ms = end_ms

    def _take_sent(self, reading: MeterReading) -> None:
        self._take_peaks(reading.peaks_kw)
        # Under another `minutes` it may be the energy of another interval.
        if reading.interval and reading.interval.since_ms == self._start_ms:
            self._energy_kwh, self._seen_ms = reading.interval.kwh, reading.stamp_ms - self._start_ms

    def _take_peaks(self, sent_kw: dict[str, float]) -> None:
        found = self.by_name(sent_kw)
        told = [
            each.told(found[name]) if (name := each.charge.name) in found else each for each in self.peaks
        ]
        if told != self.peaks:
            self.peaks = told

    def _move_to(self, time_ms: int) -> None:
        if time_ms >= self._end_ms:
            self._close()
            if time_ms >= self._day.until_ms:
                self._turn_day(time_ms)
            closed_ms = self._end_ms
            self._open(time_ms)
            if closed_ms < self._start_ms:
                self.peaks = [self._after_gap(each, closed_ms) for each in self.peaks]

    def _after_gap(self, peaks: Peaks, since_ms: int) -> Peaks:
        """An interval with no call counts as 0 kW, which is enough to bill a ratchet's level."""
        if (after := peaks.closed(0.0)) is peaks:
            return peaks
        since_ms = max(since_ms, to_ms(peaks.charge.period_of(self._zone, from_ms(self._start_ms))[0]))
        starts = map(from_ms, range(since_ms, self._start_ms, self._length_ms))
        return after if any(peaks.charge.applies(self.site, start) for start in starts) else peaks

    def _open(self, time_ms: int) -> None:
        """The interval that `Site.start_of` gives."""
        self._start_ms = time_ms - (time_ms - self._day.since_ms) % self._length_ms
        self._end_ms = min(self._start_ms + self._length_ms, self._day.until_ms)
        self._energy_kwh, self._seen_ms = 0.0, 0

    @property
    def _mean_kw(self) -> float:
        """Of the running interval, as it closes."""
        return round(self._energy_kwh * MS_PER_HOUR / self._length_ms, DECIMALS)

    def _close(self) -> None:
        mean_kw = self._mean_kw
        for c, peaks in enumerate(self.peaks):
            after = peaks.closed(mean_kw)
            if after is not peaks and peaks.charge.applies(self.site, from_ms(self._start_ms)):
                self.peaks = [*self.peaks[:c], after, *self.peaks[c + 1 :]]

    def _turn_day(self, time_ms: int) -> None:
        then, now = from_ms(self._day.since_ms), from_ms(time_ms)
        self.peaks = [each.moved(self._zone, then, now) for each in self.peaks]
        self._day = _local_day(self.site, time_ms)


def _local_day(site: Site, time_ms: int) -> LocalDay:
    return next(
        day
        for day in local_days(site.zone, time_ms - 2 * MS_PER_DAY, time_ms + 2 * MS_PER_DAY)
        if time_ms < day.until_ms
    )


@lru_cache(maxsize=4096)
def _names_now(sent: str, charges: tuple[str, ...]) -> list[str]:
    """The charges that a peak was sent for: that of its name, or else any that differs in name alone."""
    then, now = json.loads(sent), [json.loads(charge) for charge in charges]
    if any(charge["name"] == then["name"] for charge in now):
        return [then["name"]]
    return [charge["name"] for charge in now if charge | {"name": then["name"]} == then]
