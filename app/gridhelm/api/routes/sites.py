"""The sites at a glance, and one site over time."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from heapq import nlargest
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from gridhelm.api.dependencies import Caller, ReadableSite, TheService
from gridhelm.api.page.case import Case
from gridhelm.api.page.troubles import Trouble, needs_plan, troubles
from gridhelm.api.page.wording import Wording
from gridhelm.api.routes.decisions import shown
from gridhelm.assets import kinds_of
from gridhelm.errors import InputError
from gridhelm.plant.decision import Notice
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import FieldError
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.override import Override
from gridhelm.runtime.saving.period import ComparedPeak, Figures
from gridhelm.runtime.service import Service
from gridhelm.storage import queries, series
from gridhelm.storage.held import LONGEST_HELD_MS
from gridhelm.storage.periods import local_days, period_ms
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_HOUR, DecisionRow, to_ms

MOST_INCIDENTS_LISTED = 5
CHART_PATIENCE_S = 1.0
# Unbalances with no longer a pause between them are one incident.
INCIDENT_PAUSE_MS = 3 * MS_PER_HOUR

Edge = Annotated[str | None, Query(description="A local date, or a time with an offset")]

router = APIRouter(tags=["sites"])


class Activity(BaseModel):
    last_decision: dict[str, Any] | None = Field(
        description="As `GET /decisions/{id}` gives it. One stamped over a day ahead counts only if all are"
    )
    today: Figures = Field(description="Of the site's local day, as its summary has it")
    is_followed: bool = Field(description="False while the site does not follow its orders")
    troubles: list[Trouble] = Field(description="Of the last decision, while that stands")


class OverrideInWords(BaseModel):
    override: Override
    words: str


class Glance(BaseModel):
    name: str
    definition: Site = Field(description="The current site file")
    model_version: str | None = Field(description="Null while the day-one critic decides")
    warnings: list[Notice] = Field(description="What is wrong in the registry")
    overrides: list[OverrideInWords] = Field(description="Those that have not ended")
    activity: Activity | None = Field(description="Null while the database does not answer")


class RefusedSite(BaseModel):
    name: str
    reason: str


class SiteList(BaseModel):
    now: datetime = Field(description="By the server's clock")
    role: str = Field(description="Of the caller's key: read, dispatch or admin")
    demo: bool = Field(description="Whether this is the bundled demo, whose data is synthetic")
    sites: list[Glance]
    refused: list[RefusedSite] = Field(description="Not served, as the site file is invalid")


class Outage(BaseModel):
    since_ms: int
    until_ms: int


class Series(BaseModel):
    width_ms: int = Field(description="Of the intervals into which the period is cut; a day is a local one")
    points: list[series.Point]
    total: Figures
    peaks: list[ComparedPeak] = Field(description="Of each demand charge, by billing period")
    unbalances: list[series.Unbalance] = Field(description="The worst decision of the worst incidents")
    outages: list[Outage] = Field(description="Of the grid. Several within one point count as one")
    warnings: list[Notice] = Field(description="Why a saving is left out")


@router.get("/sites")
async def list_sites(
    service: TheService, grant: Caller, site: Annotated[str | None, Query(description="Only this one")] = None
) -> SiteList:
    """Those that the key may read."""
    now, glances = datetime.now(UTC), []

    def is_listed(name: str) -> bool:
        return grant.sees(name) and site in (None, name)

    for served in [each for each in service.fleet.sites.values() if is_listed(each.name)]:
        words, standing = Wording(served.site, now), await service.overrides.standing(served.name)
        activity = None
        if service.ledger.database_up:
            with suppress(UnavailableError):
                activity = await _activity(service, served, to_ms(now))
        glances.append(
            Glance(
                name=served.name,
                definition=served.site,
                model_version=served.version,
                warnings=list(served.notices),
                overrides=[OverrideInWords(override=each, words=words.override(each)) for each in standing],
                activity=activity,
            )
        )
    demo = service.settings.registry is None
    refused = [
        RefusedSite(name=name, reason=why) for name, why in service.fleet.refused.items() if is_listed(name)
    ]
    return SiteList(now=now, role=grant.role.name.lower(), demo=demo, sites=glances, refused=refused)


@router.get("/sites/{site}/series")
async def site_series(
    served: ReadableSite, service: TheService, since: Edge = None, until: Edge = None
) -> Series:
    """At most 750 points to draw. By default the period is a day, and ends now."""
    since_ms, until_ms = _checked(*period_ms(since, until, served.site.zone))

    def read(connection: sa.Connection) -> tuple[list[series.Point], list[series.Unbalance]]:
        points = series.points(
            connection, served.name, served.site.zone, since_ms, until_ms, kinds_of(served.site)
        )
        heights = [max(incident, key=_by_unbalance) for incident in _incidents(points)]
        worst = nlargest(MOST_INCIDENTS_LISTED, heights, key=_by_unbalance)
        return points, [series.worst_unbalance(connection, served.name, point) for point in worst]

    points, unbalances = await service.ledger.read(read)
    days = list(local_days(served.site.zone, since_ms, until_ms))
    period = await service.period(served.site, days, to_ms(datetime.now(UTC)), CHART_PATIENCE_S)
    return Series(
        width_ms=series.width_for(until_ms - since_ms),
        points=points,
        total=period.total,
        peaks=period.peaks,
        unbalances=unbalances,
        outages=_outages(points),
        warnings=period.warnings,
    )


async def _activity(service: Service, served: ServedSite, now_ms: int) -> Activity:
    last = await service.ledger.read(partial(queries.latest, site=served.name, now_ms=now_ms))
    period = await service.today.of(served.site, now_ms)
    return Activity(
        last_decision=shown(last) if last else None,
        today=period.total,
        is_followed=period.is_followed_at_end,
        troubles=await _troubles(service, served, last, now_ms),
    )


async def _troubles(
    service: Service, served: ServedSite, last: DecisionRow | None, now_ms: int
) -> list[Trouble]:
    if last is None or not last.site_definition or last.time_ms + LONGEST_HELD_MS < now_ms:
        return []
    try:
        case = Case.stored(last)
    except (ValueError, InputError):
        return []  # One unreadable decision must not hide every site.
    if needs_plan(case):
        case = replace(case, expected=await service.latest_plans.if_any(served, last))
    return list(troubles(case))


def _outages(points: list[series.Point]) -> list[Outage]:
    outages: list[Outage] = []
    for since_ms, until_ms in ((point.outage_since_ms, point.outage_until_ms) for point in points):
        if since_ms is not None and until_ms is not None:
            if outages and since_ms <= outages[-1].until_ms:
                since_ms = outages.pop().since_ms
            outages.append(Outage(since_ms=since_ms, until_ms=until_ms))
    return outages


def _incidents(points: list[series.Point]) -> list[list[series.Point]]:
    incidents: list[list[series.Point]] = []
    for point in filter(_by_unbalance, points):
        if not incidents or point.start_ms - incidents[-1][-1].start_ms > INCIDENT_PAUSE_MS:
            incidents.append([])
        incidents[-1].append(point)
    return incidents


def _by_unbalance(point: series.Point) -> float:
    return point.peak_unbalance_kw


def _checked(since_ms: int | None, until_ms: int | None) -> tuple[int, int]:
    until_ms = to_ms(datetime.now(UTC)) if until_ms is None else until_ms
    since_ms = until_ms - MS_PER_DAY if since_ms is None else since_ms
    if until_ms <= since_ms:
        raise FieldError("until", "the period must end after it begins")
    if until_ms - since_ms > series.LONGEST_PERIOD_DAYS * MS_PER_DAY:
        raise FieldError("since", f"the period may be at most {series.LONGEST_PERIOD_DAYS} days long")
    return since_ms, until_ms
