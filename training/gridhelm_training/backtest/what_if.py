"""Histories that did not happen: more erratic PV, and forecasts made from the true future."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np

from gridhelm.dispatch.observation import Observation
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import correlated_noise
from gridhelm_training.timeline import PV, Timeline

ERROR_KEPT_PER_HOUR = 0.8
"""Independent errors would cancel, and flatter a forecast."""


@dataclass(frozen=True)
class ForecastTimeline(Timeline):
    """Unlike a plain Timeline, it tells policies something of the true future."""

    forecasts: Timeline
    """What is forecast for each row; NaN for a series that has no forecast."""

    def observation(self, row: int) -> Observation:
        observation = super().observation(row)
        forecast = self.forecasts.window(row, 1, len(observation.ahead))
        return replace(observation, ahead=np.where(np.isnan(forecast), observation.ahead, forecast))


def with_pv_noise(timeline: Timeline, deviation: float, seed: int) -> Timeline:
    """Each row's available PV times max(0, 1 + deviation × z), with z standard normal and independent."""
    noise = np.random.default_rng([seed, len(SERIES)]).standard_normal(len(timeline))
    values = timeline.values.copy()
    values[:, PV] *= np.maximum(0.0, 1 + deviation * noise)
    return replace(timeline, values=values)


def with_forecasts(timeline: Timeline, errors: dict[str, float], seed: int) -> Timeline:
    """Forecasts each series in `errors` as its true value times max(0, 1 + error × z)."""
    forecasts = np.full_like(timeline.values, np.nan)
    memory_steps = -1 / math.log(ERROR_KEPT_PER_HOUR**timeline.site.step_hours)
    for name, error in errors.items():
        series = SERIES.index(name)
        noise = correlated_noise(np.random.default_rng([seed, series]), len(timeline), memory_steps)
        forecasts[:, series] = timeline.values[:, series] * np.maximum(0.0, 1 + error * noise)
    same = {each.name: getattr(timeline, each.name) for each in fields(Timeline)}
    return ForecastTimeline(**same, forecasts=replace(timeline, values=forecasts))
