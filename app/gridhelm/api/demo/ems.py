"""A stand-in for the demo site's EMS, so that the page has something to show. Its data is synthetic."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from gridhelm.api.demo.registry import SITE
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import synthetic_readings
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.service import Service, repeat
from gridhelm.storage.queries import within
from gridhelm.storage.tables import decisions, to_ms

KEY_PREFIX = "simulated-"
DAYS_BEFORE_TODAY = 3
POLL_S = 20.0
# One evening's outage shows what an unbalance looks like.
OUTAGE_AFTER = timedelta(days=1, hours=19)
OUT_OF_SERVICE = ("dg2", "dg3")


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
    served = service.fleet.sites[SITE]
    first = datetime.combine(now.date() - timedelta(days=DAYS_BEFORE_TODAY), time(), UTC)
    last = await service.ledger.read(lambda connection: _last_answer(connection, first))
    while (start := last.valid_until if last else first) <= now:
        body = _readings(served.site, start) | _assets(served.site, last)
        if start == first + OUTAGE_AFTER:
            for name in OUT_OF_SERVICE:
                body["generators"][name]["available"] = False
        text = json.dumps(body)
        # The key keeps two demos that share a data folder from storing a step twice.
        call = Intake.read(
            served, DispatchRequest.model_validate_json(text), text, f"{KEY_PREFIX}{to_ms(start)}"
        )
        last = Answer.model_validate_json(await service.dispatch(call, simulated=True))


def _last_answer(connection: sa.Connection, since: datetime) -> Answer | None:
    query = sa.select(decisions.c.answer).where(
        decisions.c.idempotency_key.startswith(KEY_PREFIX), *within(SITE, to_ms(since), None)
    )
    found = connection.scalar(query.order_by(decisions.c.time_ms.desc()).limit(1))
    return Answer.model_validate_json(found) if found else None


def _readings(site: Site, start: datetime) -> dict[str, Any]:
    """Seeded by the date, so that a day is the same whenever the demo is started."""
    midnight = datetime.combine(start.date(), time(), UTC)
    day = synthetic_readings(midnight, site.steps_per_day, site.step_minutes, seed=start.toordinal())
    values = day[(start - midnight) // timedelta(minutes=site.step_minutes)].tolist()
    return {"site": site.name, "timestamp": start.isoformat(), **dict(zip(SERIES, values, strict=True))}


def _assets(site: Site, last: Answer | None) -> dict[str, Any]:
    """The plant did as it was told. At first its generators run low and its batteries are half full."""
    if last is None:
        return {
            "generators": {g.name: {"power_kw": g.start_kw(site.step_hours) / 2} for g in site.generators},
            "batteries": {b.name: {"soc": 0.5} for b in site.batteries},
        }
    return {
        "generators": {name: point.model_dump() for name, point in last.generators.items()},
        "batteries": {name: {"soc": point.soc_after} for name, point in last.batteries.items()},
    }
