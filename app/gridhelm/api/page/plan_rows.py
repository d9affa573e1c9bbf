"""Reading a plan's rows."""

from collections.abc import Sequence

from gridhelm.assets.records import HOUR
from gridhelm.dispatch.expected_plan import PlanStep
from gridhelm.plant.state import State

ROUNDING_SHARE = 1e-3
"""Of a job's energy."""


def hours_of(row: PlanStep) -> float:
    return (row.end - row.start) / HOUR


def drawn_kw(row: PlanStep, name: str) -> float:
    """For the job that the load has now."""
    load = row.flexible_loads.get(name)
    return load.power_kw if load and not load.expected else 0.0


def left_after_kwh(state: State, name: str, plan: Sequence[PlanStep]) -> float:
    """What a job that outlasts the plan is still owed as the plan ends."""
    job = state.flexible_loads[name]
    if plan and job.has_ended(plan[-1].end):
        return 0.0
    left_kwh = job.energy_kwh - sum(drawn_kw(row, name) * hours_of(row) for row in plan)
    return left_kwh if left_kwh > ROUNDING_SHARE * job.energy_kwh else 0.0
