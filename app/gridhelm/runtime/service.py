"""The running service: its parts, and the way of a request from reading to commit."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import numpy as np

from gridhelm.dispatch.arrays import Context
from gridhelm.dispatch.dispatcher import Dispatch
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.decision import Notice
from gridhelm.registry.store import Registry
from gridhelm.runtime.admission import Admission
from gridhelm.runtime.answer import build_answer
from gridhelm.runtime.errors import ConflictError
from gridhelm.runtime.fleet import Fleet, ServedSite
from gridhelm.runtime.intake import Intake, new_decision_id
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.metrics import Metrics
from gridhelm.runtime.profiles import Profile, Profiles
from gridhelm.runtime.settings import Settings
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage.store import Store

POLL_S = 1.0
SOLVER_THREADS = 4
# Shares of the deadline by which each stage must have ended. What is left is the spool's.
PROFILE_LOADED, SOLVER_STOPPED, SOLVER_GIVEN_UP, DATABASE_GIVEN_UP = 0.25, 0.55, 0.65, 0.8
LEAST_DATABASE_SHARE = 0.1
NO_CONTEXT = np.zeros(0, np.float32)
PROFILE_INCOMPLETE = Notice(
    code="profile_incomplete",
    message="The database did not give the past week in time; what is in memory stands in.",
)

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings = settings
        self.ledger = Ledger(Store(settings.database, settings.spool_file), settings.deadline_s)
        self.fleet = Fleet(registry)
        self.fleet.refresh()
        self.metrics = Metrics(self.fleet, self.ledger)
        self._replica = secrets.token_hex(4)
        self._profiles = Profiles(self.ledger, self._replica)
        self._solvers = ThreadPool(threads=SOLVER_THREADS)
        self._admission = Admission(settings.max_in_flight)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._profiles.follow_replicas()
        chores = (
            self.ledger.catch_up,
            self._profiles.follow_replicas,
            lambda: asyncio.to_thread(self.fleet.refresh),
        )
        tasks = [asyncio.create_task(repeat(chore, POLL_S)) for chore in chores]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            if self.ledger.database_up and self.ledger.store.spool_depth:
                await self.ledger.catch_up()
            self.ledger.close()

    async def up_to_date(self, served: ServedSite) -> ServedSite:
        """Workers share an address, so what one has activated must hold for the next call to any."""
        if self.settings.workers > 1 and self.fleet.has_changed(served.name):
            await asyncio.to_thread(self.fleet.refresh)
        return self.fleet.sites.get(served.name, served)

    async def dispatch(self, call: Intake, *, dry_run: bool = False, simulated: bool = False) -> str:
        """The answer as JSON. A `simulated` call may be of any time, and is neither logged nor counted."""
        with self._admission.place(call.served.name, len(self.fleet.sites), dry_run=dry_run) as turn:
            return await self._dispatch(call, turn, dry_run, simulated)

    async def _dispatch(self, call: Intake, turn: asyncio.Lock, dry_run: bool, simulated: bool) -> str:
        started, served, timestamp = time.monotonic(), call.served, call.request.timestamp
        profile, notices = self._profiles.of(served.name, served.site.step_minutes), call.notices()
        if not (dry_run or simulated):
            notices += call.clock_skew(self.settings.clock_tolerance_s)
        wait_s = self._seconds_until(PROFILE_LOADED, started)
        if not await self._profiles.load_week(served.name, profile, timestamp, wait_s):
            notices.append(PROFILE_INCOMPLETE)
        context, dispatch = await self._decide(call, profile, turn, started)
        answer = build_answer(
            None if dry_run else new_decision_id(), served, timestamp, call.state, dispatch, notices
        )
        if dry_run:
            return answer.model_dump_json()

        row = call.row(
            answer, context, dispatch.solve_ms, replica=self._replica, in_profile=profile.is_news(timestamp)
        )
        wait_s = max(
            self._seconds_until(DATABASE_GIVEN_UP, started), LEAST_DATABASE_SHARE * self.settings.deadline_s
        )
        if earlier := await self.ledger.add(row, wait_s):
            if earlier.request_hash != row.request_hash:
                raise ConflictError("Idempotency-Key: it was used for this site with another body.")
            return earlier.answer
        profile.record(row.time_ms, call.readings)
        if not simulated:
            # This can wait until the answer is on its way.
            asyncio.get_running_loop().call_soon(self.metrics.report, answer, dispatch.solve_ms)
        return row.answer

    async def _decide(
        self, call: Intake, profile: Profile, turn: asyncio.Lock, started: float
    ) -> tuple[Context, Dispatch]:
        dispatcher, pv_capped = call.served.dispatcher, call.request.pv_capped
        solve_limits = SolveLimits(deadline=started + SOLVER_STOPPED * self.settings.deadline_s)

        def solve() -> tuple[Context, Dispatch]:
            context = dispatcher.context(
                call.observation(profile.week_before(call.request.timestamp)), call.state
            )
            return context, dispatcher.decide(call.state, context, solve_limits, pv_capped=pv_capped)

        try:
            async with asyncio.timeout(self._seconds_until(SOLVER_GIVEN_UP, started)), turn:
                return await self._solvers.run(solve)
        except TimeoutError:
            why = "the solver did not answer in time"
        except Exception:
            logger.exception("the model failed for site %s", call.served.name)
            why = "the model failed"
        return NO_CONTEXT, dispatcher.decide_by_rule(call.state, why, pv_capped=pv_capped)

    def _seconds_until(self, share_of_deadline: float, started: float) -> float:
        return max(0.0, started + share_of_deadline * self.settings.deadline_s - time.monotonic())


async def repeat(chore: Callable[[], Awaitable[None]], pause_s: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            logger.exception("a background task failed, and will be tried again")
        await asyncio.sleep(pause_s)
