"""What dispatch asks of a learned critic."""

from typing import Protocol

from app.dispatch.arrays import Context
from app.dispatch.moment import Moment
from app.dispatch.planner import Plan
from app.dispatch.solver import Effort
from app.plant.decision import Decision
from app.plant.state import State


class Critic(Protocol):
    """Built from a site and weights. It holds no state between calls, so threads may share it."""

    def context(self, moment: Moment) -> Context:
        """All that the critic needs to know of the time, the past and the forecast."""

    def plan(self, state: State, context: Context, effort: Effort) -> Plan:
        """The decision that the critic likes best of those that the formulation allows."""

    def value_per_kwh(
        self, state: State, context: Context, decision: Decision, after: State
    ) -> dict[str, float]:
        """What one more stored kWh is worth, by battery."""
