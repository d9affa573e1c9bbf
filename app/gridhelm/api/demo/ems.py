"""A stand-in for the EMS of the demo's sites, so that the page has something to show."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, time, timedelta
from functools import partial

import sqlalchemy as sa
from pydantic_core import to_json

from gridhelm.api.demo.scenarios import SCENARIOS, Call
from gridhelm.plant.request import DispatchRequest
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.service import Service, repeat
from gridhelm.storage.queries import find, within
from gridhelm.storage.tables import decisions, to_ms

KEY_PREFIX = "simulated-"
DAYS_BEFORE_TODAY = 3
POLL_S = 20.0


@asynccontextmanager
async def simulated_ems(service: Service) -> AsyncIterator[None]:
    """Runs beside the service, and only if the user named neither a registry nor a database."""
    if service.settings.registry or service.settings.database_url:
        yield
        return
    task = asyncio.create_task(repeat(lambda: simulate(service, datetime.now(UTC)), POLL_S))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def simulate(service: Service, now: datetime) -> None:
    """Ask for each step of the last few days that comes after those already simulated."""
    first = datetime.combine(now.date() - timedelta(days=DAYS_BEFORE_TODAY), time(), UTC)
    for name, readings in SCENARIOS.items():
        served = service.fleet.sites[name]
        last = await service.ledger.read(partial(_last_call, site=name, since=first))
        while (start := last.answer.valid_until if last else first) <= now:
            body = to_json({"site": name, "timestamp": start, **readings(served.site, start, first, last)})
            request = DispatchRequest.model_validate_json(body)
            # The key keeps two demos that share a data folder from storing a step twice.
            key = f"{KEY_PREFIX}{to_ms(start)}"
            call = Intake.read(served, request, body.decode(), key, service.overrides.joining(name, start))
            last = Call(request, Answer.model_validate_json(await service.dispatch(call, simulated=True)))


def _last_call(connection: sa.Connection, site: str, since: datetime) -> Call | None:
    query = sa.select(decisions.c.id).where(
        decisions.c.idempotency_key.startswith(KEY_PREFIX), *within(site, to_ms(since), None)
    )
    newest = connection.scalar(query.order_by(decisions.c.time_ms.desc()).limit(1))
    row = find(connection, newest) if newest else None
    if row is None:
        return None
    return Call(DispatchRequest.model_validate_json(row.request), Answer.model_validate_json(row.answer))
