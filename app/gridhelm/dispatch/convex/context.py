"""The convex critic's context, z: what the forecast says, in numbers of about size 1."""

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.storage_worth import SEGMENTS, StorageWorth
from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.forecast.stages import STAGES, calendar, step_of_week
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.site import Site

PRICE_UNIT = 0
"""Where the context holds the mean price, which is the unit of every other amount of money in it."""
WORTH = slice(1, 1 + SEGMENTS)
"""Where it holds the first estimate of each storage segment's worth."""
OUTLOOK = slice(1 + SEGMENTS, None)

STAGE_GROUPS = ((0, 1), (1, 3), (3, 4), (4, 5), (5, 7), (7, 9), (9, 13), (13, 19), (19, 26))
SPREAD_GROUPS = 3
SIZE = 1 + SEGMENTS + 3 * len(STAGE_GROUPS) + 2 * SPREAD_GROUPS + 2


class ContextMaker:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._site = site
        self._forecaster = Forecaster(site, weights)
        self._storage_worth = StorageWorth(site) if site.batteries else None
        self._power_unit_kw = float(weights["power_unit_kw"][0])
        self._groups = np.array(
            [[(low <= s < high) / (high - low) for low, high in STAGE_GROUPS] for s in range(STAGES)]
        )
        self._fuel_prices = [g.full_load_price() for g in site.generators]

    def __call__(self, observation: Observation) -> Context:
        forecast = self._forecaster(observation)
        load_kw, pv_kw = forecast.load_kw, forecast.pv_kw
        prices = np.array([forecast.import_price, forecast.export_price])
        dates = calendar(self._site.step_minutes, step_of_week(self._site, observation.timestamp))
        price_unit = self._mean_price(prices)

        context = np.zeros(SIZE, np.float32)
        context[PRICE_UNIT] = price_unit
        if self._storage_worth:
            worth = self._storage_worth.per_kwh(load_kw, pv_kw, prices, observation.now[2:], forecast.hours)
            context[WORTH] = worth / price_unit
        net = np.sort(load_kw - pv_kw, axis=1) / self._power_unit_kw
        mean = net.sum(axis=1) / net.shape[1]
        levels = np.array([mean, *(prices / price_unit)]) @ self._groups
        spreads = (net[:, [1, -2]].T - mean) @ self._groups[:, :SPREAD_GROUPS]
        context[OUTLOOK] = np.concatenate([levels.ravel(), spreads.ravel(), dates.clock[4:6, 0]])
        return context

    def _mean_price(self, prices: Array) -> float:
        sources = [*self._fuel_prices, float(np.abs(prices).sum()) / prices.size]
        return max(sum(sources) / len(sources), 1e-6 * self._site.unbalance_cost_per_kwh)
