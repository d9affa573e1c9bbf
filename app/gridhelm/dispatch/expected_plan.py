"""The plan: the look-ahead that decided, as the mean of its scenarios.

A row is one of its stages, cut where the clock's hour or a price changes.
"""

import math
from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel, Field

from gridhelm.assets import kinds_of
from gridhelm.assets.battery import PlannedBattery
from gridhelm.assets.demand_charge import PlannedTier
from gridhelm.assets.flexible_load import PlannedJob, PlannedLoad
from gridhelm.assets.heat.store import PlannedHeat
from gridhelm.assets.kind import Fields, Rows
from gridhelm.assets.local_time import local_seconds
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dispatcher import Dispatch, Dispatcher, Grounds
from gridhelm.dispatch.foresight import likely_unserved_kwh
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import GridBand
from gridhelm.dispatch.planned_orders import add_orders, settled
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.plant.decision import Costs, GeneratorSetPoint
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State

__all__ = ["ExpectedPlan", "PlanStep", "PlanSummary", "PlannedLoad", "expected_plan"]


class PlanStep(BaseModel):
    """Powers and prices are means from `start` to `end`. Names and signs are the answer's."""

    start: datetime
    end: datetime
    load_kw: float
    pv_available_kw: float
    pv_kw: float = Field(description="Renewable power used, kW")
    import_price: float
    export_price: float
    generators: dict[str, GeneratorSetPoint] = Field(default_factory=dict)
    batteries: dict[str, PlannedBattery] = Field(default_factory=dict)
    flexible_loads: dict[str, PlannedLoad] = Field(default_factory=dict)
    heat_stores: dict[str, PlannedHeat] = Field(default_factory=dict)
    grid_kw: float
    grid_band: GridBand | None
    unbalance_kw: float
    cost: float


class PlanSummary(BaseModel):
    jobs: dict[str, PlannedJob] = Field(default_factory=dict, description="By load: the job that it has now")
    peak_kw: dict[str, float] = Field(default_factory=dict, description="By demand charge: in this period")
    unserved_kwh: float = Field(0.0, description="After this step, in the middle scenario")
    tiers: dict[str, PlannedTier] = Field(
        default_factory=dict, description="By demand charge with tiers: the one aimed for in this period"
    )
    costs: Costs = Field(description="The rows' costs, added up by part")


class ExpectedPlan(BaseModel):
    plan: list[PlanStep]
    plan_summary: PlanSummary


def expected_plan(
    dispatcher: Dispatcher, observation: Observation, state: State, grounds: Grounds, dispatch: Dispatch
) -> ExpectedPlan:
    """It begins with `dispatch`, the decision that was made in `state`."""
    site, planner = dispatcher.site, dispatcher.planning_critic.planner
    solution = dispatcher.look_ahead(observation, state, grounds, dispatch)
    rows = _rows(site, state, observation, planner, solution)
    columns: Fields = {
        "load_kw": rows.mean(solution.problem.horizon.series.load_kw),
        "pv_available_kw": rows.mean(solution.problem.horizon.series.pv_kw),
        "import_price": rows.import_price,
        "export_price": rows.export_price,
    }
    costs = {part: np.zeros(len(rows.stage)) for part in Costs.model_fields}
    costs["unbalance"] += (
        rows.hours * site.unbalance_cost_per_kwh * (rows.of("unserved_kw") + rows.of("surplus_kw"))
    )
    summary: Fields = {"unserved_kwh": round(float(likely_unserved_kwh(planner, solution)[-1]), 6)}
    for kind in kinds_of(site):
        planned = kind.planned(site, state, rows)
        columns, summary = columns | planned.columns, summary | planned.summary
        for part, by_row in planned.costs.items():
            costs[part] += by_row
    means = settled(site, rows)
    columns |= {
        "pv_kw": means.of("pv_kw"),
        "grid_kw": means.of("import_kw") - means.of("export_kw"),
        "unbalance_kw": means.of("unserved_kw") - means.of("surplus_kw"),
    }
    for part, cost in dispatch.outcome.costs:
        costs[part][0] = cost
    summary["costs"] = {part: float(by_row.sum()) for part, by_row in costs.items()}
    times = [datetime.fromtimestamp(each, UTC) for each in rows.edges_s.tolist()]
    columns |= {"start": [state.time, *times[1:-1]], "end": times[1:], "cost": sum(costs.values())}
    lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values())
    steps = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    add_orders(site, state, rows, means, _worth_per_kwh(site, state, planner, solution), steps)
    steps[0] |= {"grid_band": dispatch.order.grid_band}
    steps[0] |= {"unbalance_kw": dispatch.outcome.unbalance_kw, "grid_kw": dispatch.decision.grid_kw}
    for name, battery in steps[0].get("batteries", {}).items():
        battery["mode"] = dispatch.order.modes[name]
    return ExpectedPlan.model_validate({"plan": steps, "plan_summary": summary})


def _rows(site: Site, state: State, observation: Observation, planner: Planner, solution: Plan) -> Rows:
    horizon, step_s = solution.problem.horizon, 60 * site.step_minutes
    steps = np.rint(horizon.hours[1 : 1 + solution.problem.stages] / site.step_hours).astype(int)
    stage, end_s = np.arange(1, 1 + len(steps)).repeat(steps), state.end(site).timestamp()
    starts_s = end_s + step_s * np.arange(len(stage))
    known = observation.ahead[: len(stage), SERIES.index("import_price") :].T
    prices = np.where(np.isnan(known), np.array(horizon.series[2:])[:, 0, stage].round(7), known)
    hour = local_seconds(site.zone, starts_s) // 3600
    begins = np.flatnonzero(np.diff([stage, hour, *prices], prepend=-math.inf).any(axis=0))
    import_price, export_price = np.column_stack([state.readings[2:], prices[:, begins]])
    edges_s = np.concatenate([[state.time.timestamp()], starts_s[begins], [starts_s[-1] + step_s]])
    solved, chances = planner.solved(solution), solution.problem.chances
    return Rows(horizon, solved, chances, np.append(0, stage[begins]), edges_s, import_price, export_price)


def _worth_per_kwh(site: Site, state: State, planner: Planner, solution: Plan) -> Array:
    """[battery][stage]"""
    sizes_kwh = np.array([b.capacity_kwh * state.batteries[b.name].state_of_health for b in site.batteries])
    duals = planner.duals(solution, "soc_balance").reshape(len(sizes_kwh), planner.steps)
    return np.asarray(-duals / sizes_kwh[:, None])
