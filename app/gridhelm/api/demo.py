"""A stand-in for the demo site's EMS, so that the page has something to show. Its data is synthetic."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import synthetic_readings
from gridhelm.runtime.answer import Answer, build_answer
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.intake import Intake, new_decision_id
from gridhelm.runtime.profiles import Profile
from gridhelm.runtime.service import Service
from gridhelm.storage.queries import within
from gridhelm.storage.store import Store
from gridhelm.storage.tables import DecisionRow, decisions, to_ms

SITE = "demo"
REPLICA = "simulated"
DAYS_BEFORE_TODAY = 3
POLL_S = 20.0
# One evening's outage shows what an unbalance looks like.
OUTAGE_AFTER = timedelta(days=1, hours=19)
OUT_OF_SERVICE = ("dg2", "dg3")

logger = logging.getLogger(__name__)


@contextmanager
def simulated_ems(service: Service) -> Iterator[None]:
    """Runs beside the service, and only if the user named neither a registry nor a database."""
    if service.settings.registry or service.settings.database_url:
        yield
        return
    stop = threading.Event()
    thread = threading.Thread(target=_keep_up, args=(service, stop), name="demo", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def simulate(served: ServedSite, store: Store, now: datetime) -> Iterator[DecisionRow]:
    """A decision for each step of the last few days that comes after those already simulated."""
    site = served.site
    first = datetime.combine(now.date() - timedelta(days=DAYS_BEFORE_TODAY), time(), UTC)
    profile = Profile(site.step_minutes)
    with store.engine.connect() as connection:
        last = _last_answer(connection, first)
        start = last.valid_until if last else first
        if start <= now:
            profile.load(connection, site.name, profile.missing_days(start))
    while start <= now:
        body = _readings(site, start) | _assets(site, last)
        if start == first + OUTAGE_AFTER:
            for name in OUT_OF_SERVICE:
                body["generators"][name]["available"] = False
        last, row = _decide(served, profile, json.dumps(body))
        yield row
        start = last.valid_until


def _keep_up(service: Service, stop: threading.Event) -> None:
    store = service.ledger.store
    while not stop.is_set():
        try:
            steps = simulate(service.fleet.sites[SITE], store, datetime.now(UTC))
            if rows := list(takewhile(lambda _: not stop.is_set(), steps)):
                store.add_to_database(rows)
        except Exception:
            logger.exception("the demo's simulation failed, and will be tried again")
        stop.wait(POLL_S)


def _last_answer(connection: sa.Connection, since: datetime) -> Answer | None:
    query = sa.select(decisions.c.answer).where(
        decisions.c.replica == REPLICA, *within(SITE, to_ms(since), None)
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


def _decide(served: ServedSite, profile: Profile, body: str) -> tuple[Answer, DecisionRow]:
    request = DispatchRequest.model_validate_json(body)
    start = request.timestamp
    # The key keeps two demos that share a data folder from storing a step twice.
    call = Intake.read(served, request, body, f"{REPLICA}-{to_ms(start)}")
    context = served.dispatcher.context(call.observation(profile.week_before(start)))
    dispatch = served.dispatcher.decide(call.state, context)
    answer = build_answer(new_decision_id(), served, start, dispatch, call.notices())
    profile.record(to_ms(start), call.readings)
    return answer, call.row(answer, context, dispatch.solve_ms, replica=REPLICA, in_profile=True)
