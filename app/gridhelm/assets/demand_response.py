"""Demand response: a window of time that pays for each kWh by which the import stays under a level.

cost = −Δt × reward × max(0, level − import), while the grid is up

A kWh less earns nothing above the level, so the cost is not convex and takes a binary.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Array, CostPart, Fields, Horizon, Kind, Model, Planned, Rows, Terms
from gridhelm.assets.offer import IDLE, Offer, Span

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, Site, State


def reward_per_kwh(site: Site, state: State, grid_kw: float) -> float:
    """What one more kWh of import would forgo."""
    level_kw, reward = _offered(site, state)
    return reward if grid_kw < level_kw else 0.0


def _offered(site: Site, state: State) -> tuple[float, float]:
    """The level and the reward now."""
    now = state.in_force()
    if now.grid.reward_per_kwh is None or not is_on_grid(site, now):
        return 0.0, 0.0
    return now.grid.reward_below_kw or 0.0, now.grid.reward_per_kwh


def _offered_ahead(site: Site, state: State, horizon: Horizon) -> Array:
    """[level, reward][scenario][stage]"""
    found = np.zeros((2, *horizon.on_grid.shape))
    if horizon.ratings:
        found[:] = horizon.ratings["reward"][:, None]
        found[np.isinf(found) | ~horizon.on_grid] = 0
    found[:, :, 0] = np.array(_offered(site, state))[:, None]
    return found


class DemandResponseKind(Kind):
    """It draws no power, so it makes no offer. Its state is the grid's."""

    key = label = "demand_response"
    cost_parts = (CostPart(key, "demand response", "Demand response, earned", accrues=True),)

    def is_at(self, site: Site) -> bool:
        return site.grid is not None

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        level_kw, reward = _offered(site, state)
        return {self.key: 0.0 - hours * reward * max(0.0, level_kw - max(decision.grid_kw, 0.0))}

    def rated_kw(self, site: Site) -> Span:
        return IDLE

    def size(self, site: Site) -> int:
        return 0

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        offered = state.grid.reward_below_kw, state.grid.reward_per_kwh
        return {"reward": [np.inf if each is None else each for each in offered]}

    def add_rows(self, m: Model, site: Site) -> Terms:
        """rewarded ≤ level × responds, and rewarded ≤ level − import if it responds"""
        steps: Any = (m.steps[:1] if m.looks_ahead else m.steps) if site.grid else range(0)
        m.reward_level_kw, m.rewarded_kw, m.responds = m.parameter(steps), m.variable(steps), m.binary(steps)
        for t in steps:
            most_kw = site.supply_kw * (1 - m.responds[t])
            m.row("reward_needs_response", m.rewarded_kw[t] <= m.reward_level_kw[t] * m.responds[t])
            m.row("reward_under_level", m.rewarded_kw[t] + m.import_kw[t] <= m.reward_level_kw[t] + most_kw)
        return Terms()

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """A look-ahead's later stages earn along the chord from the net load to the least import."""
        level_kw, reward = _offered_ahead(site, state, horizon)
        exact, earned = slice(1 if horizon.looks_ahead else None), reward * horizon.hours
        pays = earned[:, exact] > 0
        inputs = {
            "reward_level_kw": level_kw[:, exact],
            "rewarded_kw.upper": level_kw[:, exact],
            "rewarded_kw.cost": -earned[:, exact],
            "responds.upper": pays,
            "responds.integer": pays,
            "reward_needs_response.applies": pays,
            "reward_under_level.applies": pays,
        }
        if horizon.looks_ahead and earned[:, 1:].any():
            net_kw = np.maximum(horizon.series.load_kw - horizon.series.pv_kw, level_kw)
            least_kw = (net_kw - site.own_supply_kw).clip(min=0)
            is_above = net_kw > level_kw
            shares = np.divide(
                level_kw - least_kw, net_kw - least_kw + 1e-12, np.ones(net_kw.shape), where=is_above
            )
            shares[:, 0] = 0
            inputs["import_kw.cost"] = earned * shares.clip(min=0)
        return inputs

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        level_kw, reward = _offered_ahead(site, state, rows.horizon)
        under_kw = (level_kw - (rows.solved("import_kw") - rows.solved("export_kw")).clip(min=0)).clip(min=0)
        return Planned(costs={self.key: 0.0 - rows.hours * rows.mean(reward * under_kw)})
