"""Heat stores as rows of the formulation: one heat balance for each store and stage.

Tₜ = keptₜ × Tₜ₋₁ + gainₜ × powerₜ + driftₜ, where T = Σₖ partₖ

The parts carry the cost of discomfort: see `discomfort`.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.heat.discomfort import GROUPS, discomfort_inputs, filled
from gridhelm.assets.heat.store import OUTDOOR
from gridhelm.assets.heat.switching import switching_inputs
from gridhelm.assets.heat.thermostat import assumed_c, outdoor_c
from gridhelm.assets.kind import Fields, Horizon, Model, Terms, by_unit
from gridhelm.assets.offer import Offer

if TYPE_CHECKING:
    from gridhelm.assets.views import Site, State

END_RANK = 0.25
"""Among the horizon's prices: that of the heat which is left at its end."""


def add_heat_rows(m: Model, site: Site) -> Terms:
    m.heat_stores = stores = range(len(site.heat_stores))
    parts = range(3 + GROUPS * m.looks_ahead)
    m.heat_kw, m.store_part_c = m.variable(stores, m.steps), m.variable(stores, parts, m.steps)
    m.kept_share, m.gain_c_per_kw, m.drift_c = (m.parameter(stores, m.steps) for _ in range(3))
    m.discomfort_offset = m.parameter()

    def temperature_c(h: int, t: int) -> Any:
        return sum(m.store_part_c[h, k, t] for k in parts)

    for h, t in product(stores, m.steps):
        before_c = m.kept_share[h, t] * temperature_c(h, t - 1) if t else 0
        gained_c = m.gain_c_per_kw[h, t] * m.heat_kw[h, t] + m.drift_c[h, t]
        m.row("heat_balance", temperature_c(h, t) == before_c + gained_c)
    drawn_kw = by_unit(m.heat_kw, stores, m.steps)
    later = sum((m.trust_cost[t] + m.tie_cost[t]) * own[t] for own in drawn_kw for t in m.steps)
    return Terms(
        [[-each for each in own] for own in drawn_kw], (later + m.discomfort_offset) if stores else 0
    )


def heat_inputs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
    stores, hours = site.heat_stores, horizon.hours
    outdoors_c = filled(horizon.expected.get(OUTDOOR, np.array([outdoor_c(state)])), horizon)
    draw_kw = filled(horizon.expected.get("heat_draw_kw", np.zeros(1)), horizon)
    constants = [(store.kwh_per_degree, store.loss_kw_per_degree) for store in stores]
    size, loss = np.array(horizon.expected.get("heat_constants", constants), float).T[:, :, None]
    # A stage of several steps is that many of the plant's own steps at one power.
    step_hours = np.append(hours[0], np.full(len(hours) - 1, site.step_hours))
    rate = np.maximum(loss / size, 1e-9)
    kept = (1 - rate * step_hours).clip(min=0) ** (hours / step_hours).round()
    c_per_kw = np.where(loss > 0, (1 - kept) / rate, hours) / size
    kept = np.where(loss > 0, kept, 1.0)
    heat_per_kw = np.array([store.heat_per_kw(outdoors_c) for store in stores])
    free_kw = -loss * np.array([store.lift_c(0.0, outdoors_c) for store in stores]) - draw_kw
    start_c = [assumed_c(store, state) for store in stores]
    least_kw = np.array([-offer.running.high_kw for offer in offers])
    most_kw = np.array(horizon.ratings.get("heat_kw", np.zeros((len(stores), 1))))
    most_kw[:, 0] = [-offer.running.low_kw * offer.may_run for offer in offers]
    inputs: Fields = {
        "kept_share": kept,
        "gain_c_per_kw": c_per_kw * heat_per_kw,
        "drift_c": c_per_kw * free_kw + horizon.first_only(kept[:, 0] * start_c),
        "heat_kw.upper": most_kw,
        "heat_kw.lower": horizon.first_only(least_kw * [not offer.may_stop for offer in offers]),
        "heat_kw.least_on": horizon.first_only(least_kw),
        **discomfort_inputs(site, state, horizon, size / np.abs(heat_per_kw).max(axis=1, keepdims=True)),
    }
    if not horizon.looks_ahead:
        return inputs
    last = len(horizon.expected[OUTDOOR]) - 1
    holding_kw = (loss * np.array(start_c)[:, None] - free_kw) / heat_per_kw
    is_needed = holding_kw.mean(axis=0)[:, : last + 1] @ hours[: last + 1] > 0
    worth_per_c = is_needed * _end_price(horizon, last) * size[:, 0] / heat_per_kw[:, last]
    inputs["store_part_c.cost"][..., last] -= worth_per_c[:, None]
    return inputs | switching_inputs(site, state, offers, horizon, most_kw)


def _end_price(horizon: Horizon, last: int) -> float:
    load_kw, pv_kw, bought, sold = (each[:, : last + 1] for each in horizon.series)
    prices = np.sort(np.where(load_kw > pv_kw, bought, sold), axis=None)
    return max(0.0, float(prices[int(END_RANK * len(prices))]))
