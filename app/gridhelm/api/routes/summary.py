"""A site's cost and energy, day by day."""

from datetime import UTC, datetime
from functools import partial
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.plant.decision import Notice
from gridhelm.plant.telemetry import FieldError
from gridhelm.runtime.saving.period import ComparedPeak, DayFigures, Figures
from gridhelm.storage.periods import LocalDay, local_days, period_ms
from gridhelm.storage.summary import last_end_ms
from gridhelm.storage.tables import MS_PER_DAY, to_ms

USUAL_DAYS = 31
MOST_DAYS = 400

Since = Annotated[
    str | None,
    Query(description=f"A local date, or a time with an offset (+ is %2B). Default: {USUAL_DAYS} days back"),
]
Until = Annotated[str | None, Query(description="Not included. Default: the end of the latest decision")]

router = APIRouter(tags=["decisions"])


class Summary(BaseModel):
    site: str
    timezone: str
    currency: str | None
    total: Figures
    days: list[DayFigures] = Field(description="Oldest first. A day with no decision in force is left out")
    peaks: list[ComparedPeak] = Field(description="By demand charge and billing period, oldest first")
    warnings: list[Notice] = Field(description="Why a saving is left out")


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
    period = await service.period(site, _days(site.zone, since_ms, until_ms), now_ms)
    return Summary(
        site=served.name,
        timezone=site.timezone,
        currency=site.currency,
        total=period.total,
        days=period.days,
        peaks=period.peaks,
        warnings=period.warnings,
    )


def _days(zone: ZoneInfo, since_ms: int | None, until_ms: int | None) -> list[LocalDay]:
    if until_ms is None:
        return []
    if since_ms is None:
        return list(local_days(zone, until_ms - (USUAL_DAYS + 1) * MS_PER_DAY, until_ms))[-USUAL_DAYS:]
    if until_ms - since_ms > MOST_DAYS * MS_PER_DAY:
        raise FieldError("since", f"a summary covers at most {MOST_DAYS} days; move it, or set `until`")
    return list(local_days(zone, since_ms, until_ms))
