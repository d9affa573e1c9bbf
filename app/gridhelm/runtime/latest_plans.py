"""The plan that was last asked for of each site, kept as long as that decision is the one asked about."""

import logging

from gridhelm.errors import InputError
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.plans import Plans, StoredPlan
from gridhelm.storage.tables import DecisionRow

logger = logging.getLogger(__name__)


class LatestPlans:
    def __init__(self, plans: Plans) -> None:
        self._plans = plans
        self._by_site: dict[str, StoredPlan] = {}

    async def of(self, served: ServedSite, row: DecisionRow) -> StoredPlan:
        """Or that of the decision that has corrected it."""
        plan = self._by_site.get(served.name)
        if plan is None or plan.decision_id != row.id:
            plan = self._by_site[served.name] = await self._plans.of_latest(served, row.time_ms)
        return plan

    async def if_any(self, served: ServedSite, row: DecisionRow) -> StoredPlan | None:
        """None if that very decision's cannot be had."""
        try:
            plan = await self.of(served, row)
        except (UnavailableError, InputError):
            return None
        except Exception:
            logger.exception("the plan failed for site %s", served.name)
            return None
        return plan if plan.decision_id == row.id else None
