"""The running service: its parts, and the way of a request from reading to commit."""

import asyncio
import logging
import os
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
from gridhelm.runtime.answer import build_answer
from gridhelm.runtime.errors import ConflictError, UnavailableError
from gridhelm.runtime.fleet import Fleet
from gridhelm.runtime.intake import Intake, new_decision_id
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.metrics import Metrics
from gridhelm.runtime.profiles import Profile, Profiles
from gridhelm.runtime.settings import Settings
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage.store import Store

POLL_S = 1.0
# Shares of the deadline by which each stage must have ended. What is left is the spool's.
PROFILE_LOADED, SOLVER_STOPPED, SOLVER_GIVEN_UP, DATABASE_GIVEN_UP = 0.25, 0.55, 0.65, 0.8
LEAST_DATABASE_SHARE = 0.1
STAND_BY_SHARE, CROWD = 0.005, 16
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
        self._solvers = ThreadPool("solver", threads=min(8, max(2, os.cpu_count() or 1)))
        self._in_flight = 0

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
            self._solvers.close()
            self.ledger.close()

    async def dispatch(self, call: Intake, *, dry_run: bool = False, reported: bool = True) -> str:
        """The answer as JSON. Unless `reported`, the decision stays out of the log and the metrics."""
        if self._in_flight >= self.settings.max_in_flight:
            raise UnavailableError("Too many requests are being decided.")
        self._in_flight += 1
        try:
            return await self._dispatch(call, dry_run, reported)
        finally:
            self._in_flight -= 1

    async def _dispatch(self, call: Intake, dry_run: bool, reported: bool) -> str:
        started, served, timestamp = time.monotonic(), call.served, call.request.timestamp
        profile, notices = self._profiles.of(served.name, served.site.step_minutes), call.notices()
        wait_s = self._seconds_until(PROFILE_LOADED, started)
        if not await self._profiles.load_week(served.name, profile, timestamp, wait_s):
            notices.append(PROFILE_INCOMPLETE)
        context, dispatch = await self._decide(call, profile, started)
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
        if reported:
            # This can wait until the answer is on its way.
            asyncio.get_running_loop().call_soon(self.metrics.report, answer, dispatch.solve_ms)
        return row.answer

    async def _decide(self, call: Intake, profile: Profile, started: float) -> tuple[Context, Dispatch]:
        dispatcher, pv_capped = call.served.dispatcher, call.request.pv_capped
        solve_limits = SolveLimits(deadline=started + SOLVER_STOPPED * self.settings.deadline_s)

        def solve() -> tuple[Context, Dispatch]:
            context = dispatcher.context(
                call.observation(profile.week_before(call.request.timestamp)), call.state
            )
            return context, dispatcher.decide(call.state, context, solve_limits, pv_capped=pv_capped)

        # In a crowd the loop must stay free, to keep deadlines and to refuse what is too much.
        stand_by_s = STAND_BY_SHARE * self.settings.deadline_s if self._in_flight <= CROWD else 0.0
        try:
            return await self._solvers.run(solve, self._seconds_until(SOLVER_GIVEN_UP, started), stand_by_s)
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
