"""What a model is measured against: plain rules, 24-hour MPC and the perfect-foresight bound."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from gridhelm.dispatch.arrays import Inputs
from gridhelm.dispatch.compiler import Model, parameter
from gridhelm.dispatch.forecast.plain import plain_forecast
from gridhelm.dispatch.inverter_rule import charge_on_arrival, self_consumption
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm_training.backtest.bound import block_bound, blocks
from gridhelm_training.closed_loop import Policy
from gridhelm_training.timeline import Timeline

STORE_SOONER_SHARE_OF_PENALTY = 1e-5
PENALTY_RAISED_FOR_PEAKS = 100
"""A site with a demand charge prices unbalance about so much higher than others, to outweigh a peak."""
MPC_ERROR_KEPT_PER_HOUR = 0.75
MPC_GAP = 1e-3
MPC_SECONDS = 1.0


def myopic_policy(site: Site) -> Policy:
    """The cheapest decision for this step alone; of equals, the one that stores the most."""
    planner, credit = Planner(site, 1, _add_storage_credit), _storage_credit(site, 1, 0.0)
    return lambda state, _: planner.plan(state, critic_inputs=credit).decision


def charge_on_arrival_policy(site: Site) -> Policy:
    return lambda state, _: charge_on_arrival(site, state)


def self_consumption_policy(site: Site) -> Policy:
    return lambda state, _: self_consumption(site, state)


def mpc_policy(site: Site) -> Policy:
    """A day's plan on a plain forecast. Energy left over is worth what it costs to replace at best.

    It knows the peaks so far, the jobs that have arrived and what is announced, and expects no others.
    """
    planner = Planner(site, site.steps_per_day, _add_storage_credit)

    def decide(state: State, observation: Observation) -> Decision:
        later = plain_forecast(site, observation, MPC_ERROR_KEPT_PER_HOUR).mean_by_step()
        prices = [generator.cost_b * generator.fuel_price for generator in site.everyday_generators]
        if site.grid and site.grid.import_limit_kw:
            prices.append(min(state.import_price, later[:, 2].min()))
        credit = _storage_credit(site, planner.steps, min(prices, default=0.0))
        solve_limits = SolveLimits(deadline=time.monotonic() + MPC_SECONDS, relative_gap=MPC_GAP)
        try:
            return planner.plan(
                state, Outlook.of_steps(site, later), critic_inputs=credit, solve_limits=solve_limits
            ).decision
        except NoSolutionError:
            return merit_order_decision(site, state)

    return decide


def perfect_foresight_bound(
    timeline: Timeline, stretches: Iterable[range], solve_limits: SolveLimits
) -> float:
    """No schedule from a cold plant costs less. More effort makes the bound tighter."""
    parts = [block for run in timeline.runs(stretches) for block in blocks(timeline, run)]
    return sum(block_bound(timeline, block, solve_limits) for block in parts)


def _add_storage_credit(m: Model) -> Any:
    m.soc_credit = parameter(m.batteries, m.steps)
    return -sum(m.soc_credit[b, t] * m.soc[b, t] for b in m.batteries for t in m.steps)


def _storage_credit(site: Site, steps: int, per_kwh_delivered: float) -> Inputs:
    sooner = STORE_SOONER_SHARE_OF_PENALTY * site.unbalance_cost_per_kwh * site.step_hours
    sooner /= PENALTY_RAISED_FOR_PEAKS if site.demand_charges else 1
    credit = np.full((len(site.batteries), steps), sooner)
    for b, battery in enumerate(site.batteries):
        credit[b, -1] += max(per_kwh_delivered - battery.wear_cost_per_kwh, 0) * battery.discharge_efficiency
        credit[b] *= battery.capacity_kwh
    return {"soc_credit": credit}
