"""What a call says of the grid meter, and the import that counts from one call to the next."""

import logging
from abc import ABC, abstractmethod
from datetime import datetime
from typing import NamedTuple

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from gridhelm.assets.grid import GridReading
from gridhelm.assets.readings import LEAST_NOISE_KW
from gridhelm.plant.site import DemandCharge, Site
from gridhelm.storage.queries import Row
from gridhelm.storage.tables import MS_PER_HOUR, MS_PER_MINUTE, DecisionRow, from_ms, to_ms

LATE_CALL_MS = MS_PER_MINUTE
"""A call this soon after the last decision ran out leaves no gap."""
REACH_MS = MS_PER_HOUR + 2 * LATE_CALL_MS
"""Calls that are further apart have a gap between them, as no step is longer than an hour."""
WILD_SHARE_OF_IMPORT_LIMIT = 2

logger = logging.getLogger(__name__)


class _Notes(TypedDict, total=False):
    """What a `MeterReading` needs beside a row's other columns. Revision 0002 kept a count in these."""

    time_ms: int
    """The request's timestamp."""
    peaks: dict[str, tuple[int, float]]
    """Each with the time at which it was sent. One that this call did not send is a count."""
    interval_kwh: float
    unseen_hours: float
    """Only beside an `interval_kwh` that is a count."""
    is_doubted: bool


_NOTES = TypeAdapter(_Notes)


class SentEnergy(NamedTuple):
    since_ms: int
    kwh: float


class MeterReading(NamedTuple):
    stamp_ms: int
    start_ms: int
    """Of its decision, as is `until_ms`."""
    until_ms: int
    decided_kw: float
    measured_kw: float | None
    is_doubted: bool
    """The load may be a wild reading, and the decided import with it."""
    peaks_kw: dict[str, float]
    """Those that it sent, by `charge_key`."""
    interval: SentEnergy | None

    @classmethod
    def of(cls, row: Row | DecisionRow, site: Site | None) -> "MeterReading":
        """`site` is the file that it was decided under."""
        notes = _notes(row.demand)
        stamp, peaks = notes.get("time_ms", row.time_ms), notes.get("peaks", {})
        sent = GridReading(peak_kw={name: kw for name, (sent_ms, kw) in peaks.items() if sent_ms == stamp})
        if "interval_kwh" in notes and "unseen_hours" not in notes:
            sent["interval_kwh"] = notes["interval_kwh"]
        if row.metered_kw is not None:
            sent["power_kw"] = row.metered_kw
        until_ms = row.time_ms + (row.valid_ms or row.step_minutes * MS_PER_MINUTE)
        decided = stamp, row.time_ms, until_ms, max(0.0, row.grid_kw)
        return cls.sent(site, sent, *decided, is_doubted=notes.get("is_doubted", False))

    @classmethod
    def sent(
        cls,
        site: Site | None,
        sent: GridReading,
        stamp_ms: int,
        start_ms: int,
        until_ms: int,
        decided_kw: float,
        *,
        is_doubted: bool,
        keeps_wild: bool = False,
    ) -> "MeterReading":
        """`keeps_wild` is for the call's own decision, which takes its peaks and energy as sent."""
        measured_kw, peaks_kw, interval = None, {}, None
        if site and ("power_kw" in sent or "interval_kwh" in sent or sent.get("peak_kw")):
            wild = wild_fields(site, sent)
            if "power_kw" in sent and "power_kw" not in wild:
                measured_kw = max(0.0, sent["power_kw"])
            for charge in site.demand_charges:
                if charge.name in sent.get("peak_kw", ()) and (
                    keeps_wild or f"peak_kw.{charge.name}" not in wild
                ):
                    peaks_kw[charge_key(charge)] = sent["peak_kw"][charge.name]
            if "interval_kwh" in sent and site.demand_charges and (keeps_wild or "interval_kwh" not in wild):
                since = site.start_of(from_ms(stamp_ms), site.interval_minutes)
                interval = SentEnergy(to_ms(since), sent["interval_kwh"])
        return cls(stamp_ms, start_ms, until_ms, decided_kw, measured_kw, is_doubted, peaks_kw, interval)


def charge_key(charge: DemandCharge) -> str:
    """Its whole table, by which it is known again under another name."""
    return charge.model_dump_json(exclude_defaults=True)


def noted(timestamp: datetime, start: datetime, sent: GridReading, *, is_doubted: bool) -> str | None:
    """For `DecisionRow.demand`. `start` is the decision's."""
    notes = _Notes()
    if timestamp != start:
        notes["time_ms"] = to_ms(timestamp)
    if peaks_kw := sent.get("peak_kw"):
        notes["peaks"] = {name: (to_ms(timestamp), kw) for name, kw in peaks_kw.items()}
    if "interval_kwh" in sent:
        notes["interval_kwh"] = sent["interval_kwh"]
    if is_doubted:
        notes["is_doubted"] = True
    return _NOTES.dump_json(notes).decode() if notes else None


def stamp_ms(time_ms: int, demand: str | None) -> int:
    """Of a row with those columns."""
    return _notes(demand).get("time_ms", time_ms) if demand else time_ms


def is_doubted(demand: str | None) -> bool:
    """Of a row with that column."""
    return _notes(demand).get("is_doubted", False)


def _notes(demand: str | None) -> _Notes:
    try:
        return _NOTES.validate_json(demand) if demand else {}
    except ValueError:
        logger.error("what a stored decision says of the grid meter cannot be read, and is passed over")
        return {}


def wild_fields(site: Site, sent: GridReading) -> list[str]:
    """Those of a request's `grid` that are far beyond the import limit."""
    most_kw = WILD_SHARE_OF_IMPORT_LIMIT * (site.grid.import_limit_kw if site.grid else 0.0) + LEAST_NOISE_KW
    powers_kw = {f"peak_kw.{name}": kw for name, kw in sent.get("peak_kw", {}).items()}
    powers_kw["power_kw"] = sent.get("power_kw", 0.0)
    if "interval_kwh" in sent:
        powers_kw["interval_kwh"] = sent["interval_kwh"] * 60 / site.interval_minutes
    return [field for field, power_kw in powers_kw.items() if power_kw > most_kw]


class Span(NamedTuple):
    """From one call to the next, or else to the end of its decision."""

    since_ms: int
    until_ms: int
    import_kw: float | None
    """None if nothing tells it."""
    doubted_kw: float = 0.0
    """A decided import that does not count, as its load was doubtful."""

    @classmethod
    def between(cls, first: MeterReading, second: MeterReading | None) -> "Span":
        """The meter at the first call still shows the order before, and at the second the load has moved on.

        So the decided import counts, as far as it lies between the two. That also drops a lone wild reading.
        """
        if second and second.start_ms > first.until_ms + LATE_CALL_MS:
            second = None
        times_ms = first.start_ms, second.start_ms if second else first.until_ms
        measured_kw = [each.measured_kw for each in (first, second) if each and each.measured_kw is not None]
        if first.is_doubted and not (second and second.is_doubted):
            return cls(*times_ms, min(measured_kw, default=None), 0.0 if measured_kw else first.decided_kw)
        if not measured_kw:
            return cls(*times_ms, first.decided_kw)
        return cls(*times_ms, min(max(first.decided_kw, min(measured_kw)), max(measured_kw)))


class Tally(ABC):
    """Takes readings in the order of their timestamps, and counts what lies from `time_ms` on."""

    def __init__(self, time_ms: int) -> None:
        self.time_ms = time_ms
        self._last: MeterReading | None = None
        self._spans: tuple[Span, ...] = ()
        """Not yet counted to their end: after an early call, the step's last seconds are still to come."""

    def read(self, reading: MeterReading) -> None:
        if self._last:
            self._spans += (Span.between(self._last, reading),)
        self._last = reading
        if reading.stamp_ms >= self.time_ms:
            self.run_to(reading.stamp_ms)
            if reading.interval or reading.peaks_kw:
                self._take_sent(reading)

    def finish(self) -> None:
        """No call follows."""
        if self._last:
            self._spans += (Span.between(self._last, None),)
            self.run_to(self._last.until_ms)

    def run_to(self, time_ms: int) -> None:
        for span in self._spans:
            since_ms, until_ms = max(span.since_ms, self.time_ms), min(span.until_ms, time_ms)
            if since_ms < until_ms:
                self._add(since_ms, until_ms, span)
        self._spans = tuple(span for span in self._spans if span.until_ms > time_ms)
        self.time_ms = max(self.time_ms, time_ms)

    @abstractmethod
    def _add(self, since_ms: int, until_ms: int, span: Span) -> None: ...

    @abstractmethod
    def _take_sent(self, reading: MeterReading) -> None:
        """What the site sends replaces what was counted up to its timestamp."""
