"""What a site's policy expects to do next. A plan is made when it is asked for, and never stored."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from pydantic import Field

from gridhelm.dispatch.expected_plan import ExpectedPlan, PlanStep, PlanSummary, expected_plan
from gridhelm.errors import InputError
from gridhelm.plant.decision import Notice
from gridhelm.registry.store import NotFoundError
from gridhelm.runtime.admission import Admission
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.errors import ConflictError, UnavailableError
from gridhelm.runtime.fleet import Fleet, ServedSite
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.memory import Memory
from gridhelm.runtime.recent_days import RecentDays
from gridhelm.runtime.replay import decide_again
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage import queries
from gridhelm.storage.calls import Place
from gridhelm.storage.tables import DecisionRow, from_ms

STORED_PLAN_TIMEOUT_S = 30.0

logger = logging.getLogger(__name__)


class PlannedAnswer(Answer):
    plan: list[PlanStep] | None = Field(None, description="Only with `plan=true`")
    plan_summary: PlanSummary | None = Field(None, description="Only with `plan=true`")

    @property
    def expected(self) -> ExpectedPlan | None:
        if self.plan and self.plan_summary:
            return ExpectedPlan(plan=self.plan, plan_summary=self.plan_summary)
        return None


class StoredPlan(ExpectedPlan):
    decision_id: str
    site: str
    valid_from: datetime


class Plans:
    def __init__(self, fleet: Fleet, ledger: Ledger, memory: Memory, admission: Admission) -> None:
        self._fleet, self._ledger, self._memory, self._admission = fleet, ledger, memory, admission
        self._threads = ThreadPool(threads=1)

    async def added_to(
        self,
        served: ServedSite,
        answer_json: str,
        make: Callable[[], ExpectedPlan] | None,
        timeout_s: float,
    ) -> str:
        """With no `make`, the plan of the stored decision. The set-points go out even if no plan can."""
        answer, plan = PlannedAnswer.model_validate_json(answer_json), None
        try:
            if make:
                plan = await self._run(served, make, timeout_s)
            elif row := await self._ledger.find(str(answer.id)):
                plan = await self._of_row(served, row, timeout_s)
        except (UnavailableError, ConflictError) as error:
            logger.warning("no plan for site %s: %s", served.name, error)
        except Exception:
            logger.exception("the plan failed for site %s", served.name)
        if plan:
            answer.plan, answer.plan_summary = plan.plan, plan.plan_summary
        else:
            answer.warnings.append(
                Notice(code="no_plan", message="No plan could be made; the log has the cause.")
            )
        return answer.model_dump_json()

    async def of_latest(self, served: ServedSite, at_ms: int | None) -> StoredPlan:
        until_ms = None if at_ms is None else at_ms + 1
        row = await self._ledger.read(lambda connection: queries.newest(connection, served.name, until_ms))
        if row is None:
            raise NotFoundError(
                f"site {served.name} has no stored decision{'' if at_ms is None else ' by then'}"
            )
        plan = await self._of_row(served, row, STORED_PLAN_TIMEOUT_S)
        return StoredPlan(decision_id=row.id, site=row.site, valid_from=from_ms(row.time_ms), **dict(plan))

    async def _of_row(self, served: ServedSite, row: DecisionRow, timeout_s: float) -> ExpectedPlan:
        if row.step_minutes != served.site.step_minutes:
            raise ConflictError("The site's step has changed since that decision.")
        recalled = await self._memory.recall(served.site, Place.of(row), timeout_s, deciding=False)
        return await self._run(
            served, lambda: self._plan_again(served, row, recalled.before.recent), timeout_s
        )

    def _plan_again(self, served: ServedSite, row: DecisionRow, recent: RecentDays) -> ExpectedPlan:
        try:
            again = decide_again(self._fleet.registry, row, served)
            call = Intake.read(replace(served, site=again.dispatcher.site), again.request, row.request, None)
        except InputError as error:
            raise ConflictError(f"That decision cannot be made again: {error}") from None
        return expected_plan(
            again.dispatcher, call.observe(recent)[0], again.state, again.grounds, again.dispatch
        )

    async def _run(
        self, served: ServedSite, make: Callable[[], ExpectedPlan], timeout_s: float
    ) -> ExpectedPlan:
        """In a dry run's place, so that plans give way to decisions."""
        with self._admission.place(served.name, len(self._fleet.sites), dry_run=True) as turn:
            try:
                async with asyncio.timeout(timeout_s), turn:
                    return await self._threads.run(make)
            except TimeoutError:
                raise UnavailableError("The plan was not ready in time.") from None
