"""A plan's rows, carried out on the plant. That parts its cost, and gives its peaks and what it leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

from gridhelm.assets.records import HOUR
from gridhelm.dispatch.expected_plan import PlannedLoad, PlanStep
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import decision_in

ROUNDING_SHARE = 1e-3
"""Of a job's energy."""


@dataclass(frozen=True, slots=True)
class PlayedPlan:
    paid: float
    demand_cost: float
    """The part of `paid` that rises of the peaks make up."""
    peaks_kw: dict[str, float]
    unserved_kwh: float
    short_kwh: float
    after: State

    @classmethod
    def of(cls, site: Site, state: State, plan: Sequence[PlanStep]) -> "PlayedPlan":
        short_kwh = sum(planned_short_kwh(state, name, plan) for name in state.flexible_loads)
        paid, demand_cost, peaks_kw = 0.0, 0.0, state.grid.peak_kw
        idle = {unit.name: PlannedLoad(power_kw=0.0) for unit in site.flexible_loads}
        for row in plan:
            state = in_row(state, row)
            whole = row.model_copy(update={"flexible_loads": idle | row.flexible_loads})
            outcome = step(site, state, decision_in(site, state, whole))
            state, paid, demand_cost = (
                outcome.after,
                paid + outcome.costs.paid,
                demand_cost + outcome.costs.demand,
            )
            peaks_kw = {name: max(kw, peaks_kw.get(name, 0.0)) for name, kw in state.grid.peak_kw.items()}
        unserved_kwh = sum(max(row.unbalance_kw, 0.0) * hours_of(row) for row in plan)
        return cls(paid, demand_cost, peaks_kw, unserved_kwh, short_kwh, state)


def hours_of(row: PlanStep) -> float:
    return (row.end - row.start) / HOUR


def in_row(state: State, row: PlanStep) -> State:
    readings = row.load_kw, row.pv_available_kw, row.import_price, row.export_price
    return state.with_readings(readings).covering(row.start, row.end)


def drawn_kw(row: PlanStep, name: str) -> float:
    return row.flexible_loads[name].power_kw if name in row.flexible_loads else 0.0


def planned_left_kwh(state: State, name: str, plan: Sequence[PlanStep]) -> float:
    """What a job is still owed at its deadline, or at the plan's end if that comes first."""
    job = state.flexible_loads[name]
    left_kwh = job.energy_kwh - sum(
        drawn_kw(row, name) * hours_of(row) for row in plan if row.start < job.deadline
    )
    return left_kwh if left_kwh > ROUNDING_SHARE * job.energy_kwh else 0.0


def planned_short_kwh(state: State, name: str, plan: Sequence[PlanStep]) -> float:
    is_due = plan and state.flexible_loads[name].deadline <= plan[-1].end
    return planned_left_kwh(state, name, plan) if is_due else 0.0
