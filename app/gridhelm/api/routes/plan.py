"""What a site is expected to do next."""

from typing import Annotated

from fastapi import APIRouter, Query

from gridhelm.api.dependencies import ReadableSite, TheService
from gridhelm.runtime.plans import StoredPlan
from gridhelm.storage.periods import instant_ms

router = APIRouter(tags=["decisions"])


@router.get("/sites/{site}/plan")
async def get_plan(
    served: ReadableSite,
    service: TheService,
    at: Annotated[str | None, Query(description="The latest at or before this time (+ is %2B)")] = None,
) -> StoredPlan:
    """The plan of the site's latest stored decision."""
    return await service.plans.of_latest(served, instant_ms("at", at, served.site.zone))
