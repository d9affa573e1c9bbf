"""Reading the dynamic program's tables as convex curves: for stored energy, and for each peak."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.prior.days import cells_of, steps_per_stage
from gridhelm.dispatch.prior.load_chain import nearness
from gridhelm.dispatch.prior.tables import Tables
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LEAST_SHARE = 0.04
"""Of its price: no rise of a peak is free."""
SPAN_ENDS = np.array([0.045, 0.07, 0.12, 0.2, 0.31, 0.45, 0.6, 0.77, 0.93])
"""A peak's curve is cut where a rise costs these shares of its price. The last span pays all of it."""
SPANS = len(SPAN_ENDS) + 1
LIKELY_SHARE = 0.5
AIM_SHARE = 0.1
"""Stored energy is valued at the peak up to which a rise costs less than this share."""
UNSEEN_SHARE = 0.6
"""Of what a peak adds to the worth of stored energy. The scenarios see the rest for themselves."""


@dataclass(frozen=True, slots=True)
class Risk:
    cell_kwh: float
    worth_per_kwh: Array
    """[cell]: what the risks add to the worth of stored energy, from the lowest kWh up."""
    span_kw: Array
    price_shares: Array
    """[charge][this period, the next][span]: of a rise from the billed level."""

    @classmethod
    def unknown(cls, site: Site) -> "Risk":
        """Before any day is known, a rise costs its whole price."""
        span_kw = np.zeros((len(site.demand_charges), 2, SPANS))
        span_kw[..., -1] = np.inf
        return cls(0.0, np.zeros(cells_of(site)), span_kw, np.ones(span_kw.shape))


def risk_now(tables: Tables, state: State, hour: float, net_kw: Array, counted_kwh: Array) -> Risk:
    """`net_kw` is by step, and ends with the current one. `counted_kwh` is each battery's capacity."""
    site, steps, risk = tables.site, steps_per_stage(tables.site), Risk.unknown(tables.site)
    stage = min(int(hour / site.step_hours + 1e-6), site.steps_per_day - 1) // steps
    chain = tables.days.chain(weekend=(tables.days.history.today + 3) % 7 >= 5)
    nodes = chain.shares(stage, net_kw[: -site.steps_per_day - 1 : -1].reshape(-1, steps).sum(axis=1) / steps)
    cell_kwh, worths = tables.days.plant.room_kwh / cells_of(site), np.zeros(cells_of(site))
    stored_cells, floor_cells, backup_cells = counted_kwh @ _levels(site, state) / cell_kwh
    if tables.shortage is not None:
        worths += _worths(nodes @ tables.shortage[stage], floor_cells) * state.grid.available
    if site.demand_charges:
        table = tables.peaks[stage]
        by_charge = (nodes @ table.reshape(len(nodes), -1)).reshape(table.shape[1:])
        stored = nearness(stored_cells - backup_cells, cells_of(site) + 1)
        for c, (charge, levels_kw, own) in enumerate(
            zip(site.demand_charges, tables.levels_kw, by_charge, strict=True)
        ):
            middles_kw, billed_kw = (levels_kw[1:] + levels_kw[:-1]) / 2, charge.billed_kw(state)
            shares = _rising(np.diff(own @ stored) / np.diff(levels_kw) / (charge.price_per_kw or 1))
            for period, (each, lowest_kw) in enumerate(
                [(shares, billed_kw), (_rising(tables.next_period[c]), charge.floor_kw)]
            ):
                edges_kw = np.maximum(np.append(0, np.interp(SPAN_ENDS, each, middles_kw)), lowest_kw)
                risk.span_kw[c, period, :-1] = np.diff(edges_kw)
                risk.price_shares[c, period, :-1] = np.interp(
                    (edges_kw[1:] + edges_kw[:-1]) / 2, middles_kw, each
                )
            # What the next period will reach anyway is no reason to do anything now.
            risk.price_shares[c, 1] *= risk.price_shares[c, 1] > LIKELY_SHARE
            aim_kw = max(billed_kw, float(np.interp(AIM_SHARE, shares, middles_kw)))
            at_aim = nearness(float(np.interp(aim_kw, levels_kw, range(len(levels_kw)))), len(levels_kw))
            worths += UNSEEN_SHARE * _worths(at_aim @ own, backup_cells)
    return Risk(cell_kwh, np.sort(worths / cell_kwh)[::-1].clip(min=0), risk.span_kw, risk.price_shares)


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


def _rising(shares: Array) -> Array:
    rising: Array = np.maximum.accumulate(shares.clip(LEAST_SHARE, 1)) + 1e-9 * np.arange(len(shares))
    return rising
