"""A site's cost and energy, day by day."""

from datetime import UTC, date, datetime
from functools import partial
from typing import Annotated
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.plant.telemetry import FieldError
from gridhelm.storage.peaks import Peak, Peaks
from gridhelm.storage.periods import LocalDay, local_days, period_ms
from gridhelm.storage.summary import Totals, add_up, last_end_ms, totals
from gridhelm.storage.tables import MS_PER_DAY, to_ms

USUAL_DAYS = 31
MOST_DAYS = 400
DAYS_PER_READ = 7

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
    peaks: list[Peak] = Field(description="By demand charge and billing period, oldest first")


@router.get("/sites/{site}/summary")
async def summary(
    served: ReadableSite, service: TheService, since: Since = None, until: Until = None
) -> Summary:
    """A decision counts until the next one or the end of its validity, and what is paid once counts once."""
    site, read, now_ms = served.site, service.ledger.read, to_ms(datetime.now(UTC))
    since_ms, until_ms = period_ms(since, until, site.zone)
    if until_ms is None:
        # One request from an EMS whose clock was years ahead must not hide all others.
        latest = partial(last_end_ms, site=served.name)
        sound_end_ms = await read(partial(latest, before_ms=now_ms + MS_PER_DAY))
        is_asked_for = sound_end_ms is not None and (since_ms is None or since_ms < sound_end_ms)
        until_ms = sound_end_ms if is_asked_for else await read(latest)
    asked, days, found_peaks = _days(site.zone, since_ms, until_ms), [], []
    if asked:
        whole_ms = asked[0].since_ms, asked[-1].until_ms
        peaks = Peaks(served.name, *whole_ms)
        # A week at a time, so that a long period keeps no reader from other callers.
        for first in range(0, len(asked), DAYS_PER_READ):
            days += await read(
                partial(_day_totals, served.name, asked[first : first + DAYS_PER_READ], now_ms, peaks)
            )
        found_peaks = await read(lambda connection: peaks.between(connection, *whole_ms))
    return Summary(
        site=served.name,
        timezone=site.timezone,
        currency=site.currency,
        total=add_up(Totals, days),
        days=days,
        peaks=found_peaks,
    )


def _day_totals(
    site: str, days: list[LocalDay], now_ms: int, peaks: Peaks, connection: sa.Connection
) -> list[DayTotals]:
    found = {each.day: totals(connection, site, each.since_ms, each.until_ms, now_ms, peaks) for each in days}
    return [DayTotals(day=day, **dict(figures)) for day, figures in found.items() if figures.hours]


def _days(zone: ZoneInfo, since_ms: int | None, until_ms: int | None) -> list[LocalDay]:
    if until_ms is None:
        return []
    if since_ms is None:
        return list(local_days(zone, until_ms - (USUAL_DAYS + 1) * MS_PER_DAY, until_ms))[-USUAL_DAYS:]
    if until_ms - since_ms > MOST_DAYS * MS_PER_DAY:
        raise FieldError("since", f"a summary covers at most {MOST_DAYS} days; move it, or set `until`")
    return list(local_days(zone, since_ms, until_ms))
