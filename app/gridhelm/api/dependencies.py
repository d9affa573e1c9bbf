"""What a route may ask for by annotating a parameter."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from fastapi.security import HTTPBearer

from gridhelm.api.access import Grant, Keys, site_for
from gridhelm.plant.site import FOLDER_NAME_PATTERN
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.service import Service

BEARER = HTTPBearer(auto_error=False, description="Needed once GRIDHELM_API_KEYS is set")


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def grant_of(request: Request) -> Grant:
    keys: Keys = request.app.state.keys
    return keys.grant(request.headers.get("authorization"))


async def _service(request: Request) -> Service:
    return service_of(request)


async def caller(request: Request, _: Annotated[object, Depends(BEARER)]) -> Grant:
    return grant_of(request)


TheService = Annotated[Service, Depends(_service)]
Caller = Annotated[Grant, Depends(caller)]
"""What the request's key may do. Without a valid key the answer is 401."""
PathName = Annotated[str, Path(pattern=FOLDER_NAME_PATTERN)]


async def _readable_site(site: PathName, service: TheService, grant: Caller) -> ServedSite:
    return site_for(service.fleet, grant, site)


ReadableSite = Annotated[ServedSite, Depends(_readable_site)]
"""The `{site}` of the path, if it is served and the key may read it."""
Since = Annotated[str | None, Query(description="A local date, or a time with an offset (+ is %2B)")]
Until = Annotated[str | None, Query(description="As `since`, but not included")]
