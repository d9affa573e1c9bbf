"""The owner's report."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.api.page.month_report import month_report
from gridhelm.api.page.wording import Wording
from gridhelm.errors import FieldError
from gridhelm.registry.store import NotFoundError
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.saving.period import PENDING
from gridhelm.storage.periods import local_days, midnight_ms
from gridhelm.storage.tables import MS_PER_HOUR, from_ms, to_ms

router = APIRouter(tags=["sites"])


@router.get("/sites/{site}/report", response_class=HTMLResponse)
async def report(
    served: ReadableSite,
    service: TheService,
    month: Annotated[str | None, Query(description="Such as 2027-01. Default: the last whole month")] = None,
) -> HTMLResponse:
    """The bill, the saving and the peaks of a month, as one page that needs no network."""
    site, now = served.site, datetime.now(UTC)
    try:
        last_month = now.astimezone(site.zone).date().replace(day=1) - timedelta(days=1)
        first = date.fromisoformat(f"{month}-01") if month else last_month.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    except (ValueError, OverflowError):
        raise FieldError("month", "must be a year and a month, such as 2027-01") from None
    since_ms, until_ms = (midnight_ms(site.zone, each) for each in (first, following))
    period = await service.period(site, list(local_days(site.zone, since_ms, until_ms)), to_ms(now))
    if not period.days:
        raise NotFoundError(f"Site {site.name} has no decision in {first:%B %Y}.")
    if PENDING in period.warnings:
        raise UnavailableError(PENDING.message)
    # As of the month's end, so that each time in it is given with its day.
    page = month_report(Wording(site, from_ms(until_ms)), first, (until_ms - since_ms) / MS_PER_HOUR, period)
    headers = {
        "Content-Disposition": f'attachment; filename="{site.name}-{first:%Y-%m}.html"',
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
    }
    return HTMLResponse(page, headers=headers)
