"""What dispatch asks of a learned critic."""

from typing import Protocol, runtime_checkable

from gridhelm.dispatch.arrays import Context, Inputs
from gridhelm.dispatch.forecast import Forecast
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import ImportCaps
from gridhelm.dispatch.planner import Plan
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.state import State


class Critic(Protocol):
    """Built from a site and weights. It holds no state between calls, so threads may share it."""

    def context(self, observation: Observation, state: State) -> Context:
        """All that the critic needs to know of the time, the past, the forecast and the limits ahead."""

    def plan(self, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
        """The decision that the critic likes best of those that the formulation allows."""

    def value_per_kwh(
        self, state: State, context: Context, decision: Decision, after: State
    ) -> dict[str, float]:
        """What one more stored kWh is worth, by battery."""


@runtime_checkable
class SteadyCritic(Critic, Protocol):
    """One that can also price keeping an order, and raising a peak."""

    def forecast(self, observation: Observation) -> Forecast: ...

    def plan_within(self, state: State, context: Context, solve_limits: SolveLimits, bounds: Inputs) -> Plan:
        """As `plan`, with some of the formulation's variables bounded anew."""

    def mean_price(self, context: Context) -> float:
        """Per kWh, of what the site will buy and sell."""

    def import_caps_kw(self, state: State, context: Context, gain_per_kwh: float) -> ImportCaps:
        """For an import that gains so much a kWh, before any peak."""
