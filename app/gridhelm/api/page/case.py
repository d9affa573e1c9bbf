"""A decision as it was answered, with all that its explanation reads."""

from collections.abc import Sequence
from dataclasses import dataclass

from gridhelm.api.page.wording import Wording
from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Decided
from gridhelm.assets.words import meets
from gridhelm.dispatch.expected_plan import ExpectedPlan, PlanStep
from gridhelm.plant.connection import JointLimit
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import points_of, step
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer, decided_state, decision_in
from gridhelm.storage.tables import DecisionRow


@dataclass(frozen=True, slots=True)
class Case(Decided):
    site: Site
    state: State
    limits: Limits
    decision: Decision
    answer: Answer
    expected: ExpectedPlan | None
    """None if it cannot be had."""

    @classmethod
    def of(
        cls, site: Site, request: DispatchRequest, answer: Answer, expected: ExpectedPlan | None = None
    ) -> "Case":
        state = decided_state(site, request, answer)
        limits, decision = step_limits(site, state), decision_in(site, state, answer)
        after = step(site, state, decision).after
        return cls(site, limits.state, limits, decision, after, answer.unbalance_kw, {}, answer, expected)

    @classmethod
    def stored(cls, row: DecisionRow, expected: ExpectedPlan | None = None) -> "Case":
        site, request = (
            Site.model_validate_json(row.site_definition),
            DispatchRequest.model_validate_json(row.request),
        )
        return cls.of(site, request, Answer.model_validate_json(row.answer), expected)

    @property
    def plan(self) -> Sequence[PlanStep]:
        return self.expected.plan if self.expected else ()

    @property
    def words(self) -> Wording:
        return Wording(self.site, self.state.time)

    @property
    def is_in_outage(self) -> bool:
        return self.site.grid is not None and not self.on_grid

    @property
    def on_grid(self) -> bool:
        return is_on_grid(self.site, self.state)

    def binding_rules(self) -> list[JointLimit]:
        """The connection's rules that the decision stands against."""
        points, found = points_of(self.site, self.limits, self.decision), []
        for limit in self.limits.joint:
            powers_kw = [points[unit][1] for unit in limit.members]
            if any(powers_kw) and any(meets(sum(powers_kw), edge_kw) for edge_kw in limit.span):
                found.append(limit)
        return found

    def marginal_prices(self) -> dict[str, float]:
        """What one more kWh costs from each running generator."""
        prices = {}
        for unit in self.site.generators:
            if (point := self.answer.generators[unit.name]).on:
                now = self.state.generators[unit.name]
                # A central difference, which is the exact slope of a quadratic.
                more, less = (unit.fuel_cost_per_hour(point.power_kw + half, now) for half in (0.5, -0.5))
                prices[unit.name] = more - less
        return prices
