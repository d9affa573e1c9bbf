"""Reading the dynamic program's tables as convex curves: for stored energy, and for each peak."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.prior.days import cells_of, steps_per_stage
from gridhelm.dispatch.prior.load_chain import nearness
from gridhelm.dispatch.prior.peak_curves import PeakCurves
from gridhelm.dispatch.prior.tables import Tables
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

FULL_RISK_SCATTER = 0.2
"""Where days scatter less, the scenarios hide little, and so less of a peak's risk is added to them."""
UNKNOWN_RISK_SHARE = 1e-3
"""Of the price of energy. It only breaks ties: charge is not spent now where it would save the same later."""


@dataclass(frozen=True, slots=True)
class Risk:
    cell_kwh: float
    worth_per_kwh: Array
    """[cell]: what the risks add to the worth of stored energy, from the lowest kWh up."""
    peaks: PeakCurves

    @classmethod
    def unknown(cls, site: Site, state: State, counted_kwh: Array, price: float) -> "Risk":
        """Before any day is known."""
        curves = PeakCurves(site, state)
        for c in range(len(site.demand_charges)):
            curves.at_full_price(c)
        room_kwh = float(counted_kwh @ [b.soc_max - b.soc_min for b in site.batteries])
        cell_kwh = room_kwh / cells_of(site) if site.demand_charges else 0.0
        return cls(cell_kwh, np.full(cells_of(site), UNKNOWN_RISK_SHARE * price), curves)


def risk_now(tables: Tables, state: State, hour: float, net_kw: Array, counted_kwh: Array) -> Risk:
    """`net_kw` is by step, and ends with the current one. `counted_kwh` is each battery's capacity."""
    site, steps, curves = tables.site, steps_per_stage(tables.site), PeakCurves(tables.site, state)
    stage = min(int(hour / site.step_hours + 1e-6), site.steps_per_day - 1) // steps
    chain = tables.days.chain(weekend=(tables.days.history.today + 3) % 7 >= 5)
    nodes = chain.shares(stage, net_kw[: -site.steps_per_day - 1 : -1].reshape(-1, steps).sum(axis=1) / steps)
    cell_kwh, worths = tables.days.plant.room_kwh / cells_of(site), np.zeros(cells_of(site))
    stored_cells, floor_cells, backup_cells = counted_kwh @ _levels(site, state) / cell_kwh
    if tables.shortage is not None:
        worths += _worths(nodes @ tables.shortage[stage], floor_cells) * state.grid.available
    for c, charge in enumerate(site.demand_charges):
        levels_kw = tables.levels_kw[c]
        if charge.tiers:
            own = np.tensordot(nodes, tables.caps[c].overshoot_cost[stage], 1)
            aim_kw = curves.by_tiers(c, tables.caps[c])
        else:
            own = np.tensordot(nodes, tables.peaks_after(stage)[:, c], 1)
            stored = nearness(stored_cells - backup_cells, cells_of(site) + 1)
            shares = np.diff(own @ stored) / np.diff(levels_kw) / (charge.slot_price_per_kw or 1)
            aim_kw = curves.by_shares(c, (levels_kw[1:] + levels_kw[:-1]) / 2, shares, tables.next_period[c])
        at_aim = nearness(float(np.interp(aim_kw, levels_kw, range(len(levels_kw)))), len(levels_kw))
        worths += min(1.0, chain.scatter / FULL_RISK_SCATTER) * _worths(at_aim @ own, backup_cells)
    return Risk(cell_kwh, np.sort(worths / cell_kwh)[::-1].clip(min=0), curves)


def _levels(site: Site, state: State) -> Array:
    """[battery][its SOC, its live floor, the floor for a peak], each above the site's `soc_min`."""
    levels = []
    for battery in site.batteries:
        now = state.batteries[battery.name]
        floor = max(battery.soc_min, now.soc_min or 0.0)
        levels.append(np.array([now.soc, floor, max(floor, battery.backup_soc or 0.0)]) - battery.soc_min)
    return np.reshape(levels, (-1, 3))


def _worths(costs: Array, kept_cells: float) -> Array:
    """By cell, from the costs at the cells' edges, where the lowest cells cannot be drawn on."""
    cells = np.arange(len(costs) - 1)
    return np.asarray(np.interp(cells - kept_cells, cells, -np.diff(costs)))
