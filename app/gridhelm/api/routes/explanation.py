"""A decision in words."""

from fastapi import APIRouter, HTTPException, Request
from pydantic import BaseModel, ValidationError

from gridhelm.api.access import site_for
from gridhelm.api.dependencies import Caller, TheService
from gridhelm.api.page.case import Case
from gridhelm.api.page.explanation import Explanation, explain
from gridhelm.api.routes.decisions import ReadableDecision
from gridhelm.api.routes.dispatch import read_body
from gridhelm.assets import KINDS
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import FieldError
from gridhelm.runtime.plans import PlannedAnswer

router = APIRouter(tags=["decisions"])


class DryRun(BaseModel):
    request: DispatchRequest
    answer: PlannedAnswer


@router.get("/decisions/{id}/explanation")
async def explain_decision(row: ReadableDecision, service: TheService) -> Explanation:
    """The set-points, the limits that bound at that time, what storage is worth, and the plan."""
    if row.site_definition is None:
        raise HTTPException(409, "The database has lost the site file of that time.")
    served = service.fleet.sites.get(row.site)
    return explain(Case.stored(row, await service.latest_plans.if_any(served, row) if served else None))


@router.post("/page/explanation", include_in_schema=False)
async def explain_dry_run(request: Request, service: TheService, grant: Caller) -> Explanation:
    """A dry run has no id, so the page hands back what it asked and what it got."""
    try:
        run = DryRun.model_validate_json(await read_body(request))
        return _explain_run(site_for(service.fleet, grant, run.answer.site).site, run)
    except ValidationError:
        raise FieldError("body", "must hold the `request` and the `answer` of a dry run") from None


def _explain_run(site: Site, run: DryRun) -> Explanation:
    kinds = [kind.key for kind in KINDS if kind.exported]
    if any({unit.name for unit in getattr(site, kind)} != set(getattr(run.answer, kind)) for kind in kinds):
        raise FieldError("answer", "its assets are not those of the site file; solve again")
    return explain(Case.of(site, run.request, run.answer, run.answer.expected))
