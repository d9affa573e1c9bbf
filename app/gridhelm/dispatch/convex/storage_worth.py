"""A first estimate of what stored energy is worth, which the critic's network reads and corrects.

As in hydro scheduling, fix a worth per stored kWh. At that worth the merit order says how much the
pooled batteries would take or give in each stage. Going back through the stages, within the pool's size,
gives how much of the energy held now is worth at least that. All worths and scenarios go at once.
This only prices energy: it sees no timer or ramp, and no limit depends on it.
"""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.plant.site import Generator, Site

SEGMENTS = 24
"""Equal shares of the pooled batteries' usable energy, each with a worth of its own."""
PRICE_LEVELS = 36
MOST_FUEL_LEVELS = 32


class StorageWorth:
    def __init__(self, site: Site) -> None:
        self._site = site
        batteries = site.batteries
        sizes_kwh = [battery.usable_kwh for battery in batteries]
        self._usable_kwh = sum(sizes_kwh)
        self._charge_kw = sum(battery.charge_limit_kw for battery in batteries)
        self._discharge_kw = sum(battery.discharge_limit_kw for battery in batteries)
        traits = [(b.charge_efficiency, b.discharge_efficiency, b.wear_cost_per_kwh) for b in batteries]
        self._charge_efficiency, self._discharge_efficiency, self._wear = np.average(
            traits, 0, sizes_kwh
        ).tolist()
        self._fuel_prices, self._fuel_kw = _fuel_supply(site.generators)
        penalty = site.unbalance_cost_per_kwh
        self._own_prices = np.array(
            [0.0, penalty, -penalty, *_spread(self._fuel_prices, MOST_FUEL_LEVELS // 2)]
        )
        self._segment_starts = np.arange(SEGMENTS, dtype=np.float32)[:, None]

    def per_kwh(self, load_kw: Array, pv_kw: Array, prices: Array, prices_now: Array, hours: Array) -> Array:
        """By segment, emptiest first. Powers are [stage][scenario]; prices [import, export][stage]."""
        edges = self._worth_levels(prices, prices_now)
        worth = (edges[1:] + edges[:-1]) / 2
        charge_kw = self._spare_kw(worth * self._charge_efficiency, load_kw, pv_kw, prices)
        discharge_kw = self._spare_kw(worth / self._discharge_efficiency + self._wear, load_kw, pv_kw, prices)
        charge_kw.clip(0, self._charge_kw, out=charge_kw)
        discharge_kw.clip(-self._discharge_kw, 0, out=discharge_kw)
        segments_per_kw = (hours * (SEGMENTS / self._usable_kwh))[:, None]
        gains = charge_kw.reshape(len(hours), -1) * (segments_per_kw * self._charge_efficiency)
        gains += discharge_kw.reshape(len(hours), -1) * (segments_per_kw / self._discharge_efficiency)

        # Past the horizon the same two days come again and end half full, if that needs no penalty.
        scenarios = load_kw.shape[1]
        dearest = self._fuel_prices.max(initial=prices.max()) / self._charge_efficiency
        at_the_end = SEGMENTS / 2 * ((worth < 0) + (worth < max(dearest, 0)).astype(np.float32))
        held = (np.tile(at_the_end, scenarios) - gains.sum(axis=0)).clip(0, SEGMENTS)
        empty, full = np.zeros_like(held), np.full_like(held, SEGMENTS)
        for gain in gains[::-1]:
            np.minimum(np.maximum(held - gain, empty), full, out=held)
        widths = np.tile(np.diff(edges) / scenarios, scenarios)
        per_kwh: Array = edges[0] + (held - self._segment_starts).clip(0, 1) @ widths
        return per_kwh

    def _worth_levels(self, prices: Array, prices_now: Array) -> Array:
        """Where the merit order changes. The prices now are among them, so they compare exactly."""
        exact = self._as_worths(np.concatenate([self._own_prices, prices_now]))
        return np.unique(np.concatenate([exact, _spread(self._as_worths(prices.ravel()), PRICE_LEVELS)]))

    def _as_worths(self, prices: Array) -> Array:
        return np.concatenate(
            [prices / self._charge_efficiency, (prices - self._wear) * self._discharge_efficiency]
        )

    def _spare_kw(self, bid: Array, load_kw: Array, pv_kw: Array, prices: Array) -> Array:
        """[stage][scenario][bid]: what the rest of the site would deliver to a battery that bids so much."""
        site = self._site
        offered_kw = np.tile(self._fuel_kw[self._fuel_prices.searchsorted(bid)], (prices.shape[1], 1))
        if site.grid:
            offered_kw += site.grid.import_limit_kw * (prices[0, :, None] < bid)
            offered_kw -= site.grid.export_limit_kw * (prices[1, :, None] >= bid)
        offered_kw[:, bid > site.unbalance_cost_per_kwh] = np.inf
        offered_kw[:, bid < -site.unbalance_cost_per_kwh] = -np.inf
        spare_kw = offered_kw.astype(np.float32)[:, None, :] + (pv_kw - load_kw)[:, :, None]
        if site.pv.curtailable:
            spare_kw[:, :, : bid.searchsorted(0)] -= pv_kw[:, :, None]
        return spare_kw


def _fuel_supply(generators: list[Generator]) -> tuple[Array, Array]:
    """Rising prices, and the generators' joint output below the first and from each one on.

    A unit joins at its lowest cost per kWh, as if it could run for any share of the time.
    """
    offers = []
    for generator in generators:
        grid_kw = np.linspace(generator.min_kw or generator.max_kw / 8, generator.max_kw, 8)
        costs = [generator.fuel_cost_per_hour(power_kw) for power_kw in grid_kw]
        best = 0 if generator.must_run else int(np.argmin(costs / grid_kw))
        offers.append((-np.inf if generator.must_run else costs[best] / grid_kw[best], grid_kw[best]))
        if generator.max_kw > generator.min_kw:
            more_kw = np.diff(grid_kw[best:])
            offers += zip(np.diff(costs[best:]) / more_kw, more_kw, strict=True)
    prices, powers_kw = np.array(sorted(offers)).reshape(-1, 2).T
    always = np.isinf(prices)
    return prices[~always], powers_kw[always].sum() + np.concatenate([[0], np.cumsum(powers_kw[~always])])


def _spread(values: Array, most: int) -> Array:
    """At most so many of the distinct values, evenly by rank, with the lowest and the highest."""
    distinct = np.unique(values)
    if len(distinct) <= most:
        return distinct
    return distinct[np.arange(most) * (len(distinct) - 1) // (most - 1)]
