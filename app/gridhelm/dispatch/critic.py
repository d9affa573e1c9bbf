"""What dispatch asks of a learned critic."""

from typing import Protocol

from gridhelm.dispatch.arrays import Context, Notes
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.state import State


class Critic(Protocol):
    """Built from a site and weights. No call changes what a later one gives, so threads may share it."""

    def context(self, observation: Observation, state: State, noted: Notes) -> Context:
        """All that the critic needs to know of the time, the past, the forecast and the limits ahead."""

    def plan(self, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
        """The decision that the critic likes best of those that the formulation allows."""

    def value_per_kwh(self, state: State, context: Context, plan: Plan) -> dict[str, float]:
        """What one more stored kWh is worth, by battery."""
