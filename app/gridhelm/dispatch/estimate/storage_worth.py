"""What stored energy is worth, as water is valued in hydro scheduling.

Fix a worth w per stored kWh. The pool then bids w·η_charge and asks w/η_discharge + wear, and the supply
curve says what it would gain in each stage, g(w). Going back through the stages,

    held(w) ← clip(held(w) − g(w), floor, ceiling)

is the energy that is worth at least w. All worths and scenarios go at once. Each scenario is played with
hindsight, and the result is their mean. This only prices energy: no limit depends on it.
"""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.outlook import Outlook
from gridhelm.dispatch.estimate.supply import Supply
from gridhelm.plant.site import Site

SEGMENTS = 24
"""Equal shares of the pool's rated energy, each with a worth of its own."""
SEGMENT_EDGES = np.arange(SEGMENTS + 1, dtype=np.float32)
THINNEST = 0.01
IMPATIENCE = 1e-3
"""Of two uses that pay alike, the sooner is the surer."""
TARGET_SHARE_OF_PENALTY = 0.5
"""A SOC target is worth more than any price, and less than the load."""


def storage_worth_per_kwh(site: Site, outlook: Outlook, supply: Supply) -> Array:
    """By segment, emptiest first."""
    pool, penalty = outlook.pool, site.unbalance_cost_per_kwh
    prices = supply.prices
    if has_target := bool(pool.target_kwh.any()):
        prices = np.append(prices, TARGET_SHARE_OF_PENALTY * penalty)
    asked = (prices - pool.wear_cost_per_kwh) * pool.discharge_efficiency
    edges = np.array(sorted({*(prices / pool.charge_efficiency).tolist(), *asked.tolist()}))
    worth = (edges[1:] + edges[:-1]) / 2
    per_kwh = SEGMENTS / pool.rated_kwh
    gains = _gains(site, outlook, supply, worth, per_kwh)

    floor, ceiling = (pool.floor_kwh * per_kwh).tolist(), (pool.ceiling_kwh * per_kwh).tolist()
    floors: list[float] | Array = floor
    if has_target:
        kept = (worth < TARGET_SHARE_OF_PENALTY * penalty)[:, None] & supply.keeps_targets[:, None, :]
        floors = np.maximum(kept * pool.target_kwh[:, None, None], pool.floor_kwh[:, None, None]) * per_kwh
    # Past the horizon the same two days come again, and end with half the pool still to be used.
    last_use = max(0.0, (supply.dearest_price - pool.wear_cost_per_kwh) * pool.discharge_efficiency)
    at_the_end = ((worth < 0) * 0.5 + (worth < last_use) * 0.5) * ceiling[-1]
    held = (at_the_end[:, None] - gains.sum(axis=0)).clip(floors[-1], ceiling[-1]).astype(np.float32)
    for gain, lowest, highest in zip(gains[:0:-1], floors[:0:-1], ceiling[:0:-1], strict=True):
        held -= gain
        np.maximum(held, lowest, out=held)
        np.minimum(held, highest, out=held)
    widths = ((edges[1:] - edges[:-1])[:, None] * supply.chances).ravel()
    # A segment that a live limit cuts is worth what its usable part is.
    lows, highs = (SEGMENT_EDGES[ends].clip(floor[1], ceiling[0]) for ends in (slice(-1), slice(1, None)))
    lows = np.minimum(lows, ceiling[0] - THINNEST)
    shares = (held.ravel() - lows[:, None]) / np.maximum(highs - lows, THINNEST)[:, None]
    worth_per_kwh: Array = edges[0] + shares.clip(0, 1) @ widths
    return worth_per_kwh * (1 - IMPATIENCE)


def _gains(site: Site, outlook: Outlook, supply: Supply, worth: Array, segments_per_kwh: float) -> Array:
    """[stage][worth][scenario], in segments."""
    pool = outlook.pool
    bids = supply.prices.searchsorted(worth * pool.charge_efficiency)
    asks = supply.prices.searchsorted(worth / pool.discharge_efficiency + pool.wear_cost_per_kwh)
    taken_kw = np.minimum(np.maximum(supply.for_charging_kw, 0), pool.charge_kw[:, None, None])
    given_kw = np.maximum(np.minimum(supply.for_discharging_kw, 0), -pool.discharge_kw[:, None, None])
    per_kw = (outlook.hours * segments_per_kwh)[:, None, None]
    taken_kw *= per_kw * pool.charge_efficiency
    given_kw *= per_kw / pool.discharge_efficiency
    gains: Array = taken_kw.take(bids, axis=1)
    gains += given_kw.take(asks, axis=1)
    return gains
