"""A site's cost and energy, day by day."""

from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.plant.telemetry import FieldError
from gridhelm.storage.summary import MS_PER_DAY, LocalDay, Totals, last_end_ms, local_days, period_ms, totals
from gridhelm.storage.tables import to_ms

USUAL_DAYS = 31
MOST_DAYS = 400

Since = Annotated[
    str | None,
    Query(description=f"A local date, or a time with an offset (+ is %2B). Default: {USUAL_DAYS} days back"),
]
Until = Annotated[str | None, Query(description="Not included. Default: the end of the latest decision")]

router = APIRouter(tags=["decisions"])


class DayTotals(Totals):
    day: date = Field(description="In the site's time zone, so it may have 23 or 25 hours")


class Summary(BaseModel):
    site: str
    timezone: str
    currency: str | None
    total: Totals
    days: list[DayTotals] = Field(description="Oldest first. A day with no decision in force is left out")


@router.get("/sites/{site}/summary")
async def summary(
    served: ReadableSite, service: TheService, since: Since = None, until: Until = None
) -> Summary:
    """A decision counts until the next one or the end of its step, and a start counts once."""
    site, read = served.site, service.ledger.read
    since_ms, until_ms = period_ms(since, until, site.zone)
    if until_ms is None:
        # One request from an EMS whose clock was years ahead must not hide all others.
        latest = partial(last_end_ms, site=served.name)
        tomorrow_ms = to_ms(datetime.now(UTC)) + MS_PER_DAY
        sound_end_ms = await read(partial(latest, before_ms=tomorrow_ms))
        is_asked_for = sound_end_ms is not None and (since_ms is None or since_ms < sound_end_ms)
        until_ms = sound_end_ms if is_asked_for else await read(latest)
    days = []
    # A query for each day, so that a long period keeps no reader from other callers.
    for each in _days(site.zone, since_ms, until_ms):
        found = await read(partial(totals, site=served.name, since_ms=each.since_ms, until_ms=each.until_ms))
        if found.hours:
            days.append(DayTotals(day=each.day, **dict(found)))
    total = Totals(**{name: sum(getattr(day, name) for day in days) for name in Totals.model_fields})
    return Summary(site=served.name, timezone=site.timezone, currency=site.currency, total=total, days=days)


def _days(zone: ZoneInfo, since_ms: int | None, until_ms: int | None) -> list[LocalDay]:
    if until_ms is None:
        return []
    if since_ms is None:
        return list(local_days(zone, until_ms - (USUAL_DAYS + 1) * MS_PER_DAY, until_ms))[-USUAL_DAYS:]
    if until_ms - since_ms > MOST_DAYS * MS_PER_DAY:
        raise FieldError("since", f"a summary covers at most {MOST_DAYS} days; move it, or set `until`")
    return list(local_days(zone, since_ms, until_ms))
