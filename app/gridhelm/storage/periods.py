"""Periods as callers name them, and a site's local days, in Unix milliseconds."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from gridhelm.plant.telemetry import FieldError
from gridhelm.storage.tables import from_ms, to_ms

# Beyond these, a local date may lie outside the years 1 to 9999.
FIRST_MS, LAST_MS = (to_ms(datetime.fromisoformat(f"{day}T00:00Z")) for day in ("0001-01-03", "9999-12-29"))


class LocalDay(NamedTuple):
    day: date
    since_ms: int
    until_ms: int


def local_days(zone: ZoneInfo, since_ms: int, until_ms: int) -> Iterator[LocalDay]:
    """The period, cut at each midnight."""
    since_ms, until_ms = max(since_ms, FIRST_MS), min(until_ms, LAST_MS)
    day = local_date(zone, since_ms)
    while since_ms < until_ms:
        following = day + timedelta(days=1)
        end_ms = min(until_ms, midnight_ms(zone, following))
        if end_ms > since_ms:
            yield LocalDay(day, since_ms, end_ms)
        day, since_ms = following, max(since_ms, end_ms)


def local_date(zone: ZoneInfo, time_ms: int) -> date:
    return from_ms(min(max(time_ms, FIRST_MS), LAST_MS)).astimezone(zone).date()


def midnight_ms(zone: ZoneInfo, day: date) -> int:
    """When that day begins."""
    return to_ms(datetime.combine(day, time(), zone))


def instant_ms(field: str, text: str | None, zone: ZoneInfo) -> int | None:
    """Reads a date, which stands for its local midnight, or a time with an offset."""
    if text is None:
        return None
    with suppress(ValueError):
        return midnight_ms(zone, date.fromisoformat(text))
    with suppress(ValueError):
        if (instant := datetime.fromisoformat(text)).tzinfo:
            return to_ms(instant)
    raise FieldError(field, "must be a date such as 2027-01-21, or a time such as 2027-01-21T06:00Z")


def period_ms(since: str | None, until: str | None, zone: ZoneInfo) -> tuple[int | None, int | None]:
    since_ms, until_ms = instant_ms("since", since, zone), instant_ms("until", until, zone)
    if since_ms is not None and until_ms is not None and until_ms <= since_ms:
        raise FieldError("until", "must be later than `since`, as it is not included")
    return since_ms, until_ms
