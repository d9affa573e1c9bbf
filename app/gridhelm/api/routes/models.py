"""The registry's model versions."""

from datetime import datetime

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from gridhelm.api.access import Role
from gridhelm.api.dependencies import Caller, PathName, TheService
from gridhelm.errors import InputError
from gridhelm.registry.loading import MisfitError
from gridhelm.registry.manifest import Manifest, Validation
from gridhelm.registry.store import BadModelError
from gridhelm.runtime.fleet import Fleet

router = APIRouter(tags=["models"])


class ModelSummary(BaseModel):
    site: str
    version: str
    active: bool
    algorithm: str
    created_at: datetime
    validation: Validation


class RefusedModel(BaseModel):
    site: str
    version: str
    reason: str


class ModelList(BaseModel):
    models: list[ModelSummary]
    refused: list[RefusedModel] = Field(description="Corrupt, half-copied or of a newer format")


class ModelDetail(Manifest):
    active: bool


@router.get("/models")
def list_models(service: TheService, grant: Caller) -> ModelList:
    """By site, oldest first."""
    service.fleet.refresh()
    listing, registry = ModelList(models=[], refused=[]), service.fleet.registry
    for site in filter(grant.sees, registry.site_names()):
        for version in registry.versions(site):
            try:
                listing.models.append(ModelSummary(**dict(_detail(service.fleet, site, version))))
            except InputError as error:
                listing.refused.append(RefusedModel(site=site, version=version, reason=str(error)))
    return listing


@router.get("/models/{site}/{version}")
def get_model(site: PathName, version: PathName, service: TheService, grant: Caller) -> ModelDetail:
    """One version in full: settings, data, validation figures and training curves."""
    grant.require(site)
    service.fleet.refresh()
    try:
        return _detail(service.fleet, site, version)
    except BadModelError as error:
        raise HTTPException(409, str(error)) from None


@router.post("/models/{site}/{version}/activate")
def activate_model(site: PathName, version: PathName, service: TheService, grant: Caller) -> ModelDetail:
    """Serve this version: here at once, and on replicas that share the registry within seconds."""
    grant.require(site, Role.ADMIN)
    try:
        service.fleet.activate(site, version)
    except (BadModelError, MisfitError) as error:
        raise HTTPException(409, str(error)) from None
    except OSError as error:
        raise HTTPException(409, f"The registry cannot be written: {error.strerror}.") from None
    return _detail(service.fleet, site, version)


def _detail(fleet: Fleet, site: str, version: str) -> ModelDetail:
    fleet.registry.weights(site, version)
    served = fleet.sites.get(site)
    active = served is not None and served.active_version == version
    fields = dict(fleet.registry.manifest(site, version), site=site, version=version, active=active)
    return ModelDetail(**fields)
