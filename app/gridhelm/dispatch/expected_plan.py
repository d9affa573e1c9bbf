"""The plan: the look-ahead that decided, as the mean of its scenarios.

A row is one of its stages, cut where the clock's hour or a price changes.
"""

import math
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from gridhelm.assets import kinds_of
from gridhelm.assets.battery import Mode, PlannedBattery
from gridhelm.assets.demand_charge import planned_caps_kw
from gridhelm.assets.flexible_load import PlannedJob, PlannedLoad
from gridhelm.assets.kind import Fields, Rows, median
from gridhelm.assets.local_time import local_seconds
from gridhelm.assets.offer import Span
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.band import Flows, curtail_below_kw, edges_kw, fixed_mode, mode
from gridhelm.dispatch.dispatcher import Dispatch, Dispatcher, Grounds
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import GridBand, ImportCaps
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.plant.decision import Costs, GeneratorSetPoint
from gridhelm.plant.physics import TOLERANCE_KW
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
    grid_kw: float
    grid_band: GridBand | None
    unbalance_kw: float
    cost: float


class PlanSummary(BaseModel):
    jobs: dict[str, PlannedJob] = Field(default_factory=dict, description="By load: the job that it has now")
    peak_kw: dict[str, float] = Field(default_factory=dict, description="By demand charge: in this period")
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
        "unbalance_kw": rows.of("unserved_kw") - rows.of("surplus_kw"),
    }
    costs = {part: np.zeros(len(rows.stage)) for part in Costs.model_fields}
    costs["unbalance"] += (
        rows.hours * site.unbalance_cost_per_kwh * (rows.of("unserved_kw") + rows.of("surplus_kw"))
    )
    summary: Fields = {}
    for kind in kinds_of(site):
        planned = kind.planned(site, state, rows)
        columns, summary = columns | planned.columns, summary | planned.summary
        for part, by_row in planned.costs.items():
            costs[part] += by_row
    for part, cost in dispatch.outcome.costs:
        costs[part][0] = cost
    summary["costs"] = {part: float(by_row.sum()) for part, by_row in costs.items()}
    times = [datetime.fromtimestamp(each, UTC) for each in rows.edges_s.tolist()]
    columns |= {"start": [state.time, *times[1:-1]], "end": times[1:], "cost": sum(costs.values())}
    lists = (each.tolist() if isinstance(each, np.ndarray) else each for each in columns.values())
    steps = [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
    _add_orders(site, state, rows, planner, solution, steps)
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


def _add_orders(
    site: Site, state: State, rows: Rows, planner: Planner, solution: Plan, steps: list[dict[str, Any]]
) -> None:
    """A row's band and modes are those of the middle scenario. In the mean, one that buys would make all buy."""
    horizon, solved, batteries = rows.horizon, rows.solved, site.batteries

    def middle(values: Array) -> list[Any]:
        return list(median(values, rows.chances).T.round(6).tolist())

    grid_kw = middle(solved("import_kw") - solved("export_kw"))
    battery_kw = middle(solved("discharge_kw") - solved("charge_kw"))
    sizes_kwh = [[b.capacity_kwh * state.batteries[b.name].state_of_health] for b in batteries]
    worth = (
        -planner.duals(solution, "soc_balance").reshape(len(batteries), horizon.steps)
        / np.reshape(sizes_kwh, (-1, 1))
    ).T.tolist()
    caps_kw = planned_caps_kw(site, rows)
    links_kw = zip(
        (-horizon.ratings["export_kw"][0]).tolist(), horizon.ratings["import_kw"][0].tolist(), strict=True
    )
    links, on_grid = [Span(*each) for each in links_kw], (horizon.on_grid.mean(axis=0) > 0.5).tolist()
    for step, t, cap_kw in zip(steps, rows.stage.tolist(), caps_kw, strict=True):
        modes: list[Mode] = [
            "self_consume" if b.grid_forming else fixed_mode(kw)
            for b, kw in zip(batteries, battery_kw[t], strict=True)
        ]
        step["grid_band"], buy, sell = None, step["import_price"], step["export_price"]
        if on_grid[t]:
            covers = [b.ask_per_kwh(each) < buy for b, each in zip(batteries, worth[t], strict=True)]
            stores = [b.bid_per_kwh(each) > sell for b, each in zip(batteries, worth[t], strict=True)]
            at_kw = min(grid_kw[t], cap_kw)
            flows = Flows(
                at_kw, sum(battery_kw[t]), any(covers), any(stores), links[t], ImportCaps(cap_kw, cap_kw)
            )
            edges = edges_kw(site, flows)
            floor_kw = curtail_below_kw(site, flows, buy, sell, max(step["pv_kw"], TOLERANCE_KW * 2), 0.0)
            step["grid_band"] = {
                "low_kw": edges.low_kw,
                "high_kw": edges.high_kw,
                "curtail_below_kw": floor_kw,
            }
            modes = [
                mode(kw, at_kw, edges, *uses) for kw, *uses in zip(battery_kw[t], covers, stores, strict=True)
            ]
        for battery, each in zip(batteries, modes, strict=True):
            step["batteries"][battery.name]["mode"] = each
