"""The coming day as the served policy expects it: the policy itself, played on the forecast's mean.

Rows are the clock's hours, so the work does not grow with shorter steps. They are cut where an announced
window begins or ends. The plan holds no job yet to come.
"""

import math
from datetime import datetime, timedelta

import numpy as np
from pydantic import BaseModel, Field

from gridhelm.assets.battery import Mode
from gridhelm.dispatch.dispatcher import Dispatch, Dispatcher
from gridhelm.dispatch.observation import Observation, add_tariff
from gridhelm.dispatch.order import GridBand
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.decision import GeneratorSetPoint
from gridhelm.plant.state import State

PLAN_LENGTH = timedelta(hours=24)
MOST_ROWS = 60
"""Beyond this, windows cut no more rows."""
PLAN_SOLVE_LIMITS = SolveLimits(relative_gap=1e-5, most_nodes=200)


class PlannedBattery(BaseModel):
    power_kw: float
    soc_after: float
    mode: Mode


class PlannedLoad(BaseModel):
    power_kw: float


class PlanStep(BaseModel):
    """Powers and prices are means from `start` to `end`. Names and signs are the answer's."""

    start: datetime
    end: datetime
    load_kw: float
    pv_available_kw: float
    pv_kw: float = Field(description="Renewable power used, kW")
    import_price: float
    export_price: float
    generators: dict[str, GeneratorSetPoint]
    batteries: dict[str, PlannedBattery]
    flexible_loads: dict[str, PlannedLoad]
    grid_kw: float
    grid_band: GridBand | None
    unbalance_kw: float
    cost: float


def expected_plan(
    dispatcher: Dispatcher, observation: Observation, state: State, dispatch: Dispatch
) -> list[PlanStep]:
    """It begins with `dispatch`, the decision that was made in `state`."""
    site, plan = dispatcher.site, [_planned(state, dispatch)]
    step, steps_per_row = site.step_length, max(1, 60 // site.step_minutes)
    future = dispatcher.forecast(observation).mean_by_step()
    future[:, :2] = future[:, :2].clip(min=0)
    readings = np.vstack([observation.past, observation.now, future])
    ahead = np.vstack([observation.ahead, np.full_like(observation.ahead, np.nan)])
    add_tariff(site, state.time, ahead)
    played = 0
    while plan[-1].end < plan[0].start + PLAN_LENGTH:
        state = dispatch.outcome.after
        count = steps_per_row - state.time.astimezone(site.zone).minute // site.step_minutes % steps_per_row
        if len(plan) < MOST_ROWS:
            edges = (edge for window in state.limits_ahead for edge in (window.start, window.until))
            count = min(
                [count, *(math.ceil((edge - state.time) / step) for edge in edges if edge > state.time)]
            )
        state = state.with_readings(future[played : played + count].mean(axis=0).tolist())
        state = state.covering(state.time, state.time + count * step)
        played += count
        # What follows the row is seen from its last step.
        now = len(observation.past) + played
        seen = Observation(
            state.end(site) - step,
            readings[now],
            readings[played:now],
            ahead[played:][: len(observation.ahead)],
            expected_steps=played,
        )
        dispatch = dispatcher.decide(state, dispatcher.context(seen, state), PLAN_SOLVE_LIMITS)
        plan.append(_planned(state, dispatch))
    return plan


def _planned(state: State, dispatch: Dispatch) -> PlanStep:
    decision, outcome, modes = dispatch.decision, dispatch.outcome, dispatch.order.modes
    return PlanStep(
        start=state.time,
        end=outcome.after.time,
        load_kw=state.load_kw,
        pv_available_kw=state.pv_kw,
        pv_kw=decision.pv_kw,
        import_price=state.import_price,
        export_price=state.export_price,
        generators=decision.generators,
        batteries={
            name: PlannedBattery(
                power_kw=power_kw, soc_after=outcome.after.batteries[name].soc, mode=modes[name]
            )
            for name, power_kw in decision.battery_kw.items()
        },
        flexible_loads={
            name: PlannedLoad(power_kw=power_kw) for name, power_kw in decision.flexible_kw.items()
        },
        grid_kw=decision.grid_kw,
        grid_band=dispatch.order.grid_band,
        unbalance_kw=outcome.unbalance_kw,
        cost=outcome.costs.total,
    )
