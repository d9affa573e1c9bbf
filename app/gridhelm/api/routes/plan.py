"""What a site is expected to do next."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.runtime.plans import StoredPlan
from gridhelm.storage.periods import instant_ms
from gridhelm.storage.queries import newest

router = APIRouter(tags=["decisions"])


@router.get("/sites/{site}/plan")
async def get_plan(
    served: ReadableSite,
    service: TheService,
    at: Annotated[str | None, Query(description="The latest at or before this time (+ is %2B)")] = None,
) -> StoredPlan:
    """The plan of the site's latest stored decision."""
    at_ms = instant_ms("at", at, served.site.zone)
    row = await service.ledger.read(
        partial(newest, site=served.name, until_ms=None if at_ms is None else at_ms + 1)
    )
    return await (service.latest_plans.of(served, row) if row else service.plans.of_latest(served, at_ms))
