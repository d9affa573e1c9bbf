"""The convex critic's context, z: what the forecast and the first estimate say.

It begins with SIZE numbers of about size 1, which the network reads. A site with demand charges or jobs
has more after them, in money, which go into the MIP as they are.
"""

from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.estimate.experience import Experience
from gridhelm.dispatch.estimate.first_estimate import Estimate, FirstEstimate
from gridhelm.dispatch.estimate.job_worth import JOB_SEGMENTS
from gridhelm.dispatch.estimate.peak_worth import SPANS
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.forecast.stages import STAGES, calendar, step_of_week
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

PRICE_UNIT = 0
"""Where the context holds the mean price, which is the network's unit of money."""
WORTH = slice(1, 1 + SEGMENTS)
"""Where it holds the first estimate of each storage segment's worth."""
NET_LOAD_SOON = WORTH.stop + np.array([0, 2, 3, 4])
"""Where it holds the mean load less PV of the next four hours or so, in power units."""

STAGE_GROUPS = ((0, 1), (1, 3), (3, 4), (4, 5), (5, 7), (7, 9), (9, 13), (13, 19), (19, 26))
IMPORT_PRICES = slice(WORTH.stop + len(STAGE_GROUPS), WORTH.stop + 2 * len(STAGE_GROUPS))
"""Where it holds the import price of each group of stages, in mean prices."""
SPREAD_GROUPS = 3
SIZE = 1 + SEGMENTS + 3 * len(STAGE_GROUPS) + 2 * SPREAD_GROUPS + 2
GROUP_MEANS = np.array(
    [[(low <= s < high) / (high - low) for low, high in STAGE_GROUPS] for s in range(STAGES)]
)


class Extras(NamedTuple):
    """What follows the network's part."""

    shaving_per_kwh: Array
    """[segment]: what the demand charges add to the worth of stored energy."""
    lowest_kw: Array
    span_kw: Array
    rise_price_per_kw: Array
    """[charge][span]: of raising a peak through each span above `lowest_kw`."""
    job_per_kwh: Array
    """[job][segment]"""


def extras_of(site: Site, context: Context) -> Extras:
    charges, rest = len(site.demand_charges), context[SIZE:].astype(float)
    first, end = SEGMENTS * bool(charges), SEGMENTS * bool(charges) + charges * (2 + SPANS)
    peaks = rest[first:end].reshape(charges, 2 + SPANS)
    shaving = rest[:first] if charges else np.zeros(SEGMENTS)
    return Extras(shaving, peaks[:, 0], peaks[:, 1], peaks[:, 2:], rest[end:].reshape(-1, JOB_SEGMENTS))


def power_unit_kw(weights: Weights) -> float:
    return float(weights["power_unit_kw"][0]) if "power_unit_kw" in weights else 1.0


class ContextMaker:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._site = site
        self.forecaster = Forecaster(site, weights if "scenario_ranks" in weights else None)
        self._estimate = FirstEstimate(site, Experience.from_weights(weights))
        self._power_unit_kw = power_unit_kw(weights)
        self._fuel_prices = [generator.full_load_price() for generator in site.generators]

    def __call__(self, observation: Observation, state: State) -> Context:
        forecast = self.forecaster(observation)
        estimate = self._estimate(state, observation, forecast)
        prices = np.array([forecast.import_price, forecast.export_price])
        price_unit = self._mean_price(prices)
        net = np.sort(forecast.load_kw - forecast.pv_kw, axis=1) / self._power_unit_kw
        mean = net.sum(axis=1) / net.shape[1]
        levels = np.array([mean, *(prices / price_unit)]) @ GROUP_MEANS
        spreads = (net[:, [1, -2]].T - mean) @ GROUP_MEANS[:, :SPREAD_GROUPS]
        clock = calendar(self._site.step_minutes, step_of_week(self._site, observation.timestamp)).clock
        parts = [
            np.array([price_unit]),
            estimate.storage_per_kwh / price_unit,
            levels.ravel(),
            spreads.ravel(),
        ]
        return np.concatenate([*parts, clock[4:6, 0], *self._extras(estimate)], dtype=np.float32)

    def _extras(self, estimate: Estimate) -> list[Array]:
        parts = [sum((p.storage_per_kwh for p in estimate.peaks if p), np.zeros(SEGMENTS))] * bool(
            estimate.peaks
        )
        for peak in estimate.peaks:
            parts += (
                [np.array([peak.lowest_kw, peak.span_kw]), peak.rise_price_per_kw]
                if peak
                else [np.zeros(2 + SPANS)]
            )
        return [*parts, estimate.job_per_kwh.ravel()]

    def _mean_price(self, prices: Array) -> float:
        sources = [*self._fuel_prices, float(np.abs(prices).sum()) / prices.size]
        return max(sum(sources) / len(sources), 1e-6 * self._site.unbalance_cost_per_kwh)
