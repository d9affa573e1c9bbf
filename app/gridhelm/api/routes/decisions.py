"""Stored decisions."""

import json
from datetime import datetime
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from fastapi import APIRouter, Depends, HTTPException, Path, Query, Response
from pydantic import BaseModel, Field, JsonValue
from pydantic_core import to_json

from gridhelm.api.dependencies import Caller, Since, TheService, Until
from gridhelm.plant.site import FOLDER_NAME_PATTERN
from gridhelm.runtime.answer import Answer
from gridhelm.storage import queries
from gridhelm.storage.periods import instant_ms
from gridhelm.storage.tables import DecisionRow, from_ms

MAX_PAGE = 1000
FULL_PAGE_BYTES = 4_000_000
"""A page ends once it is this large, even if that is before its `limit`."""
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


def shown(row: DecisionRow) -> dict[str, Any]:
    """A StoredDecision. It is not validated again, so that it stays what an older release answered."""
    extras = {
        "request": json.loads(row.request),
        "created_at": from_ms(row.created_ms),
        "solve_ms": row.solve_ms,
    }
    return {**json.loads(row.answer), **extras}


async def _find(
    decision_id: Annotated[str, Path(alias="id")], service: TheService, grant: Caller
) -> DecisionRow:
    row = await service.ledger.find(decision_id) if decision_id.isalnum() else None
    if row is None or not grant.sees(row.site):
        raise HTTPException(404, "id: there is no such decision.")
    return row


ReadableDecision = Annotated[DecisionRow, Depends(_find)]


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

    def read(connection: sa.Connection) -> bytes:
        return _page(
            connection, queries.newest_positions(connection, sites, limit + 1, *period_ms, before), limit
        )

    return Response(await service.ledger.read(read), media_type="application/json")


@router.get("/decisions/{id}", response_model=StoredDecision)
async def get_decision(row: ReadableDecision) -> Response:
    """One decision as it was answered, with its request."""
    return Response(to_json(shown(row)), media_type="application/json")


def _page(connection: sa.Connection, positions: list[queries.Position], limit: int) -> bytes:
    """A DecisionPage of the first of those positions."""
    wanted, parts, size = positions[:limit], [], 0
    last = wanted[-1] if wanted else None
    for position, row in queries.at_positions(connection, wanted):
        parts.append(to_json(shown(row)))
        size += len(parts[-1])
        if size >= FULL_PAGE_BYTES:
            last = position
            break
    following = f"{last.time_ms}_{last.seq}" if last and last != positions[-1] else None
    return b'{"decisions":[%b],"next":%b}' % (b",".join(parts), to_json(following))
