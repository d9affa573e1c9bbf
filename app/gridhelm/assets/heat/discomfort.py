"""The expected discomfort of each stage's last temperature, as bounds and costs of its parts.

The parts cut the scale of temperature where the expected discomfort bends, and each costs that curve's slope.
The curve is convex, so they fill in order. It has the band's two edges, and within them the margins against
a surprising draw: a scenario knows its own draws, and would otherwise keep none.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gridhelm.assets.heat.outlook import COLD_CHANCES, SPARE_CHANCES
from gridhelm.assets.heat.store import OUTDOOR
from gridhelm.assets.heat.thermostat import steering_c
from gridhelm.assets.kind import Array, Fields, Horizon

if TYPE_CHECKING:
    from gridhelm.assets.views import Site, State

GROUPS = len(COLD_CHANCES) + len(SPARE_CHANCES)
FAR_C = 1e5


def bands_c(site: Site, state: State, horizon: Horizon) -> Array:
    """[floor, ceiling][store][stage]"""
    if horizon.ratings:
        return np.array([-horizon.ratings["minus_min_c"], horizon.ratings["max_c"]])
    return np.array([store.band(state.heat_stores[store.name]) for store in site.heat_stores]).T[:, :, None]


def filled(by_stage: Array, horizon: Horizon) -> Array:
    """With the last value in the stages that it lacks."""
    return by_stage.take(np.arange(horizon.steps), axis=-1, mode="clip").astype(float)


def discomfort_inputs(site: Site, state: State, horizon: Horizon, kwh_per_c: Array) -> Fields:
    """A stage's last temperature is the next one's measured one. `kwh_per_c` is electric, as [store][1]."""
    stores, hours = site.heat_stores, horizon.hours
    during_c = bands_c(site, state, horizon)
    floor_c, ceiling_c = filled(during_c[..., min(1, horizon.steps - 1) :], horizon)
    margins_c, chances = np.zeros((len(stores), 2, horizon.steps)), np.ones(2)
    is_cold_side = np.array([True, False])
    if horizon.looks_ahead:
        floor_c, ceiling_c = np.maximum(floor_c, during_c[0]), np.minimum(ceiling_c, during_c[1])
        margins_c = np.hstack([margins_c, filled(horizon.expected["heat_margins_c"], horizon)])
        chances = np.concatenate(
            [[1 - COLD_CHANCES.sum(), 1 - SPARE_CHANCES.sum()], COLD_CHANCES, SPARE_CHANCES]
        )
        is_cold_side = np.append(is_cold_side, np.arange(GROUPS) < len(COLD_CHANCES))
    # Each hinge is [store][hinge][stage], and costs its chance for each degree on its bad side.
    is_floor = (is_cold_side != [[store.cools] for store in stores])[:, :, None]
    hinges_c = np.where(is_floor, floor_c[:, None] + margins_c, ceiling_c[:, None] - margins_c)
    for h, store in enumerate(stores):
        if steering_c(store, state) is None:
            hinges_c[h] = (floor_c[h] + ceiling_c[h]) / 2
    order = hinges_c.argsort(axis=1, kind="stable")
    bends_c = np.take_along_axis(hinges_c, order, 1)
    slopes = np.concatenate([np.zeros_like(bends_c[:, :1]), chances[order].cumsum(axis=1)], axis=1) - 1
    at_first_bend = (is_floor * chances[:, None] * (hinges_c - bends_c[:, :1])).sum(axis=1)
    weights_h = (np.append(site.step_hours, hours[1:]) + np.append(hours[1:], site.step_hours)) / 2
    weights_h[-1] *= horizon.steers
    stated = np.array([[store.discomfort_cost_per_degree_hour] for store in stores])
    prices = _giving_way(site, horizon, stated, kwh_per_c) * weights_h
    now_c = [s.band(now).outside_c(now.temperature_c) for s in stores for now in [state.heat_stores[s.name]]]
    far_c = np.full_like(bends_c[:, :1], FAR_C)
    used = len(horizon.expected[OUTDOOR]) if horizon.looks_ahead else horizon.steps
    costs = prices[:, :, None] * slopes
    if horizon.looks_ahead:
        # No unit may drive its store past the far edge, so no later stage may count on gaining by it.
        for h, store in enumerate(stores):
            beyond = costs[:, h, 0 if store.cools else -1]
            beyond[...] = store.sign * np.maximum(np.abs(beyond), horizon.dearest_price * kwh_per_c[h])
    return {
        "store_part_c.lower": np.concatenate([-far_c, 0 * bends_c], axis=1),
        "store_part_c.upper": np.concatenate([bends_c[:, :1], np.diff(bends_c, axis=1), far_c], axis=1),
        "store_part_c.cost": costs,
        "discomfort_offset": (prices * at_first_bend - costs[:, :, 0] * bends_c[:, 0])[..., :used].sum(
            axis=(1, 2)
        )
        + hours[0] * stated[:, 0] @ now_c,
    }


def _giving_way(site: Site, horizon: Horizon, prices: Array, kwh_per_c: Array) -> Array:
    """[scenario][store][1]. Where the load may need the batteries, no kWh of heat is worth a kWh of load."""
    series, ratings = horizon.series, horizon.ratings
    is_short = np.zeros(len(series.load_kw), bool)
    if horizon.looks_ahead:
        steady_kw = (
            series.pv_kw + ratings["import_kw"] * horizon.on_grid + ratings["generator_kw"].sum(axis=0)
        )
        is_short = (series.load_kw > steady_kw).any(axis=1)
    most = site.unbalance_cost_per_kwh * kwh_per_c / (horizon.most_hours + site.step_hours)
    return np.where(is_short[:, None, None], np.minimum(prices, most), prices)
