"""The running service: its parts, and the way of a request from reading to commit."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from gridhelm.dispatch.dispatcher import Dispatch, Grounds
from gridhelm.dispatch.expected_plan import ExpectedPlan, expected_plan
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.site import Site
from gridhelm.registry.store import Registry
from gridhelm.runtime.admission import Admission
from gridhelm.runtime.answer import build_answer
from gridhelm.runtime.errors import ConflictError
from gridhelm.runtime.fleet import Fleet, ServedSite
from gridhelm.runtime.intake import Intake, new_decision_id
from gridhelm.runtime.last_calls import LastCalls
from gridhelm.runtime.latest_plans import LatestPlans
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.memory import Memory
from gridhelm.runtime.metrics import Metrics
from gridhelm.runtime.notices import clock_skew
from gridhelm.runtime.overrides import FOLLOW_EVERY_S, Overrides
from gridhelm.runtime.plans import Plans
from gridhelm.runtime.saving.keeper import Keeper
from gridhelm.runtime.saving.period import PATIENCE_S, Period, read_period
from gridhelm.runtime.saving.today import Today
from gridhelm.runtime.settings import Settings
from gridhelm.runtime.situation import Situation
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage.periods import LocalDay

POLL_S, SETTLE_EVERY_S = 1.0, 1800.0
SOLVER_THREADS = 4
# Shares of the deadline by which each stage must have ended. What is left is the spool's.
PROFILE_LOADED, SOLVER_STOPPED, SOLVER_GIVEN_UP, DATABASE_GIVEN_UP = 0.25, 0.55, 0.65, 0.8
LEAST_DATABASE_SHARE = 0.1

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, settings: Settings, registry: Registry) -> None:
        self.settings = settings
        self.ledger = Ledger(settings.open_store(), settings.deadline_s)
        self.overrides = Overrides(self.ledger)
        self.fleet = Fleet(registry)
        self.fleet.refresh()
        self.keeper = Keeper(self.fleet, self.ledger)
        self.today = Today(self.ledger, self.keeper)
        self._last_calls = LastCalls(self.ledger)
        self.metrics = Metrics(self.fleet, self.ledger, self._last_calls)
        self._replica = secrets.token_hex(4)
        self._memory = Memory(self.ledger, self._replica, self._last_calls)
        self._solvers = ThreadPool(threads=SOLVER_THREADS)
        self._admission = Admission(settings.max_in_flight)
        self.plans = Plans(self.fleet, self.ledger, self._memory, self._admission)
        self.latest_plans = LatestPlans(self.plans)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = (
            self._memory.follow_spool,
            self._memory.follow_database,
            self.ledger.catch_up,
            lambda: self._last_calls.read_new_sites(self.fleet.sites),
            lambda: asyncio.to_thread(self.fleet.refresh),
        )
        await self.overrides.follow_database()
        tasks = [asyncio.create_task(repeat(chore, POLL_S)) for chore in chores]
        tasks.append(asyncio.create_task(repeat(self.keeper.keep_all, SETTLE_EVERY_S)))
        tasks.append(asyncio.create_task(repeat(self.overrides.follow_database, FOLLOW_EVERY_S)))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            self.keeper.stop()
            await asyncio.wait(tasks)
            if self.ledger.database_up and self.ledger.store.spool_depth:
                await self.ledger.catch_up()
            self.ledger.close()

    async def up_to_date(self, served: ServedSite) -> ServedSite:
        """Workers share an address, so what one has activated must hold for the next call to any."""
        if self.settings.workers > 1 and self.fleet.has_changed(served.name):
            await asyncio.to_thread(self.fleet.refresh)
        return self.fleet.sites.get(served.name, served)

    async def period(
        self, site: Site, days: list[LocalDay], now_ms: int, patience_s: float = PATIENCE_S
    ) -> Period:
        return await read_period(self.ledger, self.keeper, site, days, now_ms, patience_s)

    async def dispatch(
        self, call: Intake, *, dry_run: bool = False, plan: bool = False, simulated: bool = False
    ) -> str:
        """The answer as JSON. A `simulated` call may be of any time, and is neither logged nor counted."""
        with self._admission.place(call.served.name, len(self.fleet.sites), dry_run=dry_run) as turn:
            answer, make_plan = await self._dispatch(call, turn, dry_run, simulated)
        if plan:
            return await self.plans.added_to(call.served, answer, make_plan, self.settings.deadline_s)
        return answer

    async def _dispatch(
        self, call: Intake, turn: asyncio.Lock, dry_run: bool, simulated: bool
    ) -> tuple[str, Callable[[], ExpectedPlan] | None]:
        """The answer, and what makes its plan unless it is an earlier call's."""
        started, served = time.monotonic(), call.served
        wait_s = self._seconds_until(PROFILE_LOADED, started)
        recalled = await self._memory.recall(served.site, call.place, wait_s, deciding=not dry_run)
        situation = Situation.of(call, recalled)
        notices = situation.notices
        if not (dry_run or simulated):
            notices += clock_skew(served.site, call.request.timestamp, self.settings.clock_tolerance_s)
        grounds, dispatch = await self._decide(call, situation, turn, started)
        answer = build_answer(
            None if dry_run else new_decision_id(), served, situation.state, dispatch, notices, call.overrides
        )
        make_plan = partial(
            expected_plan, served.dispatcher, situation.observation, situation.state, grounds, dispatch
        )
        if dry_run:
            return answer.model_dump_json(), make_plan

        row = call.row(
            answer,
            situation.observation,
            grounds,
            dispatch,
            replica=self._replica,
            recent=recalled.before.recent,
        )
        wait_s = max(
            self._seconds_until(DATABASE_GIVEN_UP, started), LEAST_DATABASE_SHARE * self.settings.deadline_s
        )
        if earlier := await self.ledger.add(row, wait_s):
            if earlier.request_hash != row.request_hash:
                raise ConflictError("Idempotency-Key: it was used for this site with another body.")
            return earlier.answer, None
        self._memory.record(row, served.site)
        if not simulated:
            # This can wait until the answer is on its way.
            asyncio.get_running_loop().call_soon(
                self.metrics.report, answer, dispatch.solve_ms, situation.standing
            )
        return row.answer, make_plan

    async def _decide(
        self, call: Intake, situation: Situation, turn: asyncio.Lock, started: float
    ) -> tuple[Grounds, Dispatch]:
        dispatcher, pv_capped = call.served.dispatcher, call.request.pv_capped
        solve_limits = SolveLimits(deadline=started + SOLVER_STOPPED * self.settings.deadline_s)

        def solve() -> tuple[Grounds, Dispatch]:
            grounds = dispatcher.grounds(situation.observation, situation.state, situation.standing)
            return grounds, dispatcher.decide(situation.state, grounds, solve_limits, pv_capped=pv_capped)

        try:
            async with asyncio.timeout(self._seconds_until(SOLVER_GIVEN_UP, started)), turn:
                return await self._solvers.run(solve)
        except TimeoutError:
            why = "the solver did not answer in time"
        except Exception:
            logger.exception("the model failed for site %s", call.served.name)
            why = "the model failed"
        return Grounds(), dispatcher.decide_by_rule(situation.state, why, pv_capped=pv_capped)

    def _seconds_until(self, share_of_deadline: float, started: float) -> float:
        return max(0.0, started + share_of_deadline * self.settings.deadline_s - time.monotonic())


async def repeat(chore: Callable[[], Awaitable[None]], pause_s: float) -> None:
    while True:
        try:
            await chore()
        except Exception:
            logger.exception("a background task failed, and will be tried again")
        await asyncio.sleep(pause_s)
