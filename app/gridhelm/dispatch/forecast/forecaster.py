"""Quantiles of load, PV and prices in each coming stage, joined into scenarios."""

from functools import cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.forecast.evidence import FEATURES, gather_evidence
from gridhelm.dispatch.forecast.forecast import Forecast
from gridhelm.dispatch.forecast.stages import STAGES, calendar, step_of_week
from gridhelm.dispatch.forecast.vendor import Vendor
from gridhelm.dispatch.network import Network
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

QUANTILES = 16
DAY_ONE_FILE = Path(__file__).with_name("day_one.safetensors")


@cache
def day_one_weights() -> Weights:
    """Learned from generated sites alone, by `python -m gridhelm_training.forecast.day_one`."""
    return safetensors.numpy.load_file(DAY_ONE_FILE)


class Forecaster:
    """Without weights it needs no history of the site. It holds no state, so threads may share it."""

    def __init__(self, site: Site, weights: Weights | None = None) -> None:
        self._site = site
        self._weights = _padded(day_one_weights() if weights is None else weights)
        self._network = Network.from_weights(self._weights, "forecaster")
        self._vendor = Vendor(site, self._weights)
        # Each scenario takes, in each stage, one of the quantiles: [load, PV][stage][scenario].
        self._scenarios = (
            self._weights["scenario_ranks"].astype(np.intp) * STAGES + np.arange(STAGES)[:, None]
        )

    def __call__(self, observation: Observation) -> Forecast:
        dates = calendar(self._site.step_minutes, step_of_week(self._site, observation.timestamp))
        evidence = gather_evidence(observation, dates, self._weights)
        departures = np.sort(self._network(evidence.features), axis=1)
        # [series][quantile][stage]
        quantiles = evidence.usual[:, None] + evidence.unit[:, None] * departures
        sent = self._vendor.follow(observation, quantiles, evidence, dates.stages)
        # A published price is certain.
        own_prices = quantiles[2:].sum(axis=1) / QUANTILES
        import_price, export_price = (1 - evidence.sent_share[2:]) * own_prices + evidence.sent[2:]
        # A filled gap can lie below 0, and must not show a surplus that the site never had.
        lowest_kw = evidence.past.load_kw.min(initial=0, where=evidence.past.known)
        return Forecast(
            step_hours=self._site.step_hours,
            hours=dates.stages.hours,
            load_kw=np.maximum(quantiles[0].take(self._scenarios[0]), lowest_kw),
            pv_kw=np.maximum(quantiles[1].take(self._scenarios[1]), 0),
            import_price=import_price,
            export_price=export_price,
            sent=sent,
            past=evidence.past,
        )


def _padded(weights: Weights) -> Weights:
    """A stored model gives no weight to what was added after it was trained."""
    first, none = weights["forecaster.0.weight"], np.zeros((len(SERIES), 1), np.float32)
    widened = np.pad(first, [(0, 0), (0, 0), (0, FEATURES - first.shape[2])])
    return {"doubt_of_unseen": none, "follows_best": none, **weights, "forecaster.0.weight": widened}
