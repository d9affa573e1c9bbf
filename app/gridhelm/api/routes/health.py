"""For whatever watches the service."""

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from gridhelm.api.dependencies import Caller, TheService
from gridhelm.runtime.errors import UnavailableError

router = APIRouter(tags=["health"])


class Health(BaseModel):
    status: str = "ok"


class Readiness(Health):
    database_up: bool = Field(description="While false, decisions go to the spool")


@router.get("/healthz")
async def alive() -> Health:
    """The process answers. No key is needed."""
    return Health()


@router.get("/readyz")
async def ready(service: TheService) -> Readiness:
    """A site is loaded, and decisions can be stored. No key is needed."""
    if not service.fleet.sites:
        raise UnavailableError("The registry holds no site that can be served.")
    if not service.ledger.ready:
        raise UnavailableError("Neither the database nor the spool can store decisions.")
    return Readiness(database_up=service.ledger.database_up)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(service: TheService, grant: Caller) -> Response:
    """For Prometheus. They tell of every site, so the key must not be limited to some."""
    if grant.sites is not None:
        raise HTTPException(403, "This needs a key for all sites.")
    service.fleet.refresh()
    return Response(service.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)
