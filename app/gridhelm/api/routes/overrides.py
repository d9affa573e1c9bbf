"""What an operator tells a site."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field, TypeAdapter

from gridhelm.api.access import Role
from gridhelm.api.dependencies import Caller, ReadableSite, TheService
from gridhelm.api.openapi import OVERRIDE_OPERATION
from gridhelm.api.page.override_cost import OverrideCost, expected_cost
from gridhelm.api.page.wording import Wording
from gridhelm.api.routes.dispatch import parse_body, read_body, read_flags
from gridhelm.plant.limits_ahead import WindowReading
from gridhelm.plant.site import FOLDER_NAME_PATTERN, Site
from gridhelm.runtime.override import Override, check

OverrideName = Annotated[str, Path(pattern=FOLDER_NAME_PATTERN, description="Of your own choosing")]

_WINDOW = TypeAdapter(WindowReading)

router = APIRouter(tags=["overrides"])


class OverrideList(BaseModel):
    overrides: dict[str, Override]


class SetOverride(BaseModel):
    override: Override
    words: str
    cost: OverrideCost | None = Field(description="Only in a dry run")


class Choice(BaseModel):
    name: str = Field(description="To set it under")
    label: str
    limits: dict[str, Any] = Field(description="A window, without its times")
    unit: str | None = Field(None, description="The one asset that it is for")
    note: str | None = None


class ChoiceList(BaseModel):
    choices: list[Choice]


@router.get("/sites/{site}/overrides")
async def list_overrides(served: ReadableSite, service: TheService) -> OverrideList:
    """Those that have not ended."""
    return OverrideList(
        overrides={each["name"]: each for each in await service.overrides.standing(served.name)}
    )


@router.put("/sites/{site}/overrides/{name}", openapi_extra=OVERRIDE_OPERATION)
async def set_override(
    served: ReadableSite, name: OverrideName, request: Request, service: TheService, grant: Caller
) -> SetOverride:
    """One `limits_ahead` window, which joins each request of the site until it ends."""
    dry_run, now = bool(read_flags(request, "dry_run")), datetime.now(UTC)
    grant.require(served.name, Role.READ if dry_run else Role.DISPATCH)
    window = parse_body(_WINDOW.validate_json, WindowReading, await read_body(request))
    override: Override = {"name": name, **window, "set_by": grant.role.name.lower(), "set_at": now}
    check(served.site, override)
    words = Wording(served.site, now).override(override)
    await service.overrides.refuse_ended(served.name, override)
    if dry_run:
        return SetOverride(
            override=override, words=words, cost=await expected_cost(service, served, override)
        )
    await service.overrides.put(served.name, override)
    return SetOverride(override=override, words=words, cost=None)


@router.delete("/sites/{site}/overrides/{name}", status_code=204)
async def end_override(
    served: ReadableSite, name: OverrideName, service: TheService, grant: Caller
) -> Response:
    """It joins no further request."""
    grant.require(served.name, Role.DISPATCH)
    await service.overrides.end(served.name, name, grant.role.name.lower())
    return Response(status_code=204)


@router.get("/sites/{site}/override-choices")
async def override_choices(served: ReadableSite) -> ChoiceList:
    """The usual overrides for the site's assets, as the page and the command line offer them."""
    return ChoiceList(choices=list(_choices(served.site)))


def _choices(site: Site) -> Iterator[Choice]:
    """Each is for all batteries, as one band moves them all."""
    if site.batteries:
        batteries = "the battery" if len(site.batteries) == 1 else "the batteries"
        yield Choice(
            name="keep-full",
            label=f"Keep {batteries} full",
            limits={"batteries": {unit.name: {"soc_min": unit.soc_max} for unit in site.batteries}},
            note="Charging ends by the start, whatever it costs, so a later start is cheaper.",
        )
        at_rest = {"charge_limit_kw": 0, "discharge_limit_kw": 0}
        yield Choice(
            name="hold",
            label=f"Hold {batteries}",
            limits={"batteries": {unit.name: at_rest for unit in site.batteries}, "unless_needed": True},
            note="There is no charging. There is no discharging, unless load would otherwise go unserved.",
        )
    for number, unit in enumerate(site.generators, start=1):
        yield Choice(
            name=f"out-{unit.name}"
            if re.fullmatch(FOLDER_NAME_PATTERN, f"out-{unit.name}")
            else f"out.{number}",
            label=f"Take {unit.name} out of service",
            limits={"generators": {unit.name: {"available": False}}},
            unit=unit.name,
            note="gridhelm will not order it to run. That does not make it safe to work on: lock it out too.",
        )
    if site.grid:
        yield Choice(
            name="cap-import",
            label="Cap the import",
            limits={"grid": {"import_limit_kw": site.grid.import_limit_kw}},
            note="Load that the other sources cannot carry goes unserved.",
        )
