"""Putting the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI

from gridhelm.api import openapi
from gridhelm.api.access import Keys
from gridhelm.api.demo.ems import simulated_ems
from gridhelm.api.middleware import LocalOnly, Observed
from gridhelm.api.openapi import DESCRIPTION, PROBLEM_RESPONSES, DocumentedApi
from gridhelm.api.page import routes as page
from gridhelm.api.problems import install_handlers
from gridhelm.api.routes import (
    decisions,
    dispatch,
    explanation,
    export,
    health,
    models,
    overrides,
    plan,
    report,
    sites,
    summary,
)
from gridhelm.runtime.service import Service

# Matched in this order. A route asks for a key by taking `Caller` or `ReadableSite`.
ROUTERS = (
    dispatch.router,
    decisions.router,
    explanation.router,
    sites.router,
    plan.router,
    overrides.router,
    summary.router,
    report.router,
    export.router,
    models.router,
    health.router,
    openapi.router,
    page.router,
)


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with service.running(), simulated_ems(service):
            yield

    app = DocumentedApi(
        title="gridhelm",
        version=version("gridhelm"),
        description=DESCRIPTION,
        responses=PROBLEM_RESPONSES,
        # Relative addresses work under whatever path a proxy puts in front.
        servers=[{"url": "."}],
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.service = service
    app.state.keys = Keys(service.settings.api_keys.get_secret_value(), lambda: service.fleet.sites)
    for router in ROUTERS:
        app.include_router(router)
    install_handlers(app)
    if not app.state.keys:
        app.add_middleware(LocalOnly)
    app.add_middleware(Observed, metrics=service.metrics)
    return app
