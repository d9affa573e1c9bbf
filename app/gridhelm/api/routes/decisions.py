"""Stored decisions."""

import json
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from fastapi import APIRouter, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field, JsonValue
from pydantic_core import to_json

from gridhelm.api.dependencies import Caller, Since, TheService, Until
from gridhelm.plant.site import FOLDER_NAME_PATTERN
from gridhelm.runtime.answer import Answer
from gridhelm.storage import queries
from gridhelm.storage.summary import instant_ms
from gridhelm.storage.tables import DecisionRow, from_ms

MAX_PAGE = 1000
CURSOR_PATTERN = r"^-?[0-9]{1,18}_[0-9]{1,18}$"

router = APIRouter(tags=["decisions"])


class StoredDecision(Answer):
    """A decision as it was answered, with its request."""

    request: dict[str, JsonValue]
    created_at: datetime = Field(description="By the server's clock")
    solve_ms: float


class DecisionPage(BaseModel):
    decisions: list[StoredDecision]
    next: str | None = Field(description="The `cursor` of the next page; null on the last")


def shown(row: DecisionRow | queries.Row) -> dict[str, Any]:
    """A StoredDecision. It is not validated again, so that it stays what an older release answered."""
    extras = {
        "request": json.loads(row.request),
        "created_at": from_ms(row.created_ms),
        "solve_ms": row.solve_ms,
    }
    return {**json.loads(row.answer), **extras}


@router.get("/decisions", response_model=DecisionPage)
async def list_decisions(
    service: TheService,
    grant: Caller,
    since: Since = None,
    until: Until = None,
    site: Annotated[str | None, Query(pattern=FOLDER_NAME_PATTERN)] = None,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100,
    cursor: Annotated[
        str | None, Query(pattern=CURSOR_PATTERN, description="`next` of the page before")
    ] = None,
) -> Response:
    """Newest first, by the requests' timestamps. Without a `site`, a date is in UTC."""
    if site:
        grant.require(site)
    sites = [site] if site else grant.sites
    served = service.fleet.sites.get(site or "")
    zone = served.site.zone if served else ZoneInfo("UTC")
    period_ms = instant_ms("since", since, zone), instant_ms("until", until, zone)
    before = queries.Position(*map(int, cursor.split("_"))) if cursor else None

    def page(rows: list[queries.Row]) -> bytes:
        following = f"{rows[limit - 1].time_ms}_{rows[limit - 1].seq}" if len(rows) > limit else None
        return to_json({"decisions": [shown(row) for row in rows[:limit]], "next": following})

    body = await service.ledger.read(
        lambda connection: page(queries.newest_first(connection, sites, limit + 1, *period_ms, before))
    )
    return Response(body, media_type="application/json")


@router.get("/decisions/{id}", response_model=StoredDecision)
async def get_decision(
    decision_id: Annotated[str, Path(alias="id")], service: TheService, grant: Caller
) -> Response:
    """One decision as it was answered, with its request."""
    row = await service.ledger.find(decision_id) if decision_id.isalnum() else None
    if row is None or not grant.sees(row.site):
        raise HTTPException(404, "id: there is no such decision.")
    return Response(to_json(shown(row)), media_type="application/json")
