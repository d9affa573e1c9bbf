"""The reward of a step, and the cost that it may be measured against."""

import numpy as np
from numpy.typing import NDArray

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.decision import Outcome
from gridhelm.plant.events import with_grid
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import cold_state
from gridhelm_training.dqn.settings import PRESETS

AUTHORS = PRESETS["authors"]
NO_MEMORY = {"ramp_up_kw_per_hour": None, "ramp_down_kw_per_hour": None, "start_cost": 0.0, "min_kw": 0.0}


def reward(
    site: Site,
    outcome: Outcome,
    unbalance_penalty: float | None = AUTHORS.unbalance_penalty,
    scale: float = AUTHORS.reward_scale or 1.0,
) -> float:
    """−(operating cost + penalty × unbalance in kWh) / scale; by default the authors' reward.

    A penalty of None is the site's own price of unbalance.
    """
    return -(operating_cost(outcome) + unbalance_cost(site, outcome.unbalance_kw, unbalance_penalty)) / scale


def unbalance_cost(site: Site, unbalance_kw: float, penalty: float | None) -> float:
    return (site.unbalance_cost_per_kwh if penalty is None else penalty) * abs(unbalance_kw) * site.step_hours


def operating_cost(outcome: Outcome) -> float:
    return outcome.costs.total - outcome.costs.unbalance


def baseline_costs(site: Site, readings: Array, grid_available: NDArray[np.bool_]) -> Array:
    """Each row's operating cost with no battery, ramp, start, job or peak. No action changes it."""
    generators = [generator.model_copy(update=NO_MEMORY) for generator in site.generators]
    grid = site.grid and site.grid.model_copy(update={"demand_charges": []})
    left_out = {"batteries": [], "flexible_loads": [], "reserve_kw": 0.0}
    plain = site.model_copy(update={"generators": generators, "grid": grid, **left_out})
    cold = cold_state(plain)
    rows = zip(readings.tolist(), grid_available.tolist(), strict=True)
    states = (with_grid(cold.with_readings(row), available) for row, available in rows)
    return np.array([operating_cost(step(plain, now, merit_order_decision(plain, now))) for now in states])


def usual_hourly_cost(site: Site, baselines: Array) -> float:
    """Never 0: where energy is free, unbalance is all that there is to pay for."""
    floor = 1e-5 * site.unbalance_cost_per_kwh * max(site.supply_kw, 1.0)
    return max(float(np.abs(baselines).mean()) / site.step_hours, floor)
