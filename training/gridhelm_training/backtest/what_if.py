"""Histories that did not happen: more erratic PV, and forecasts made from the true future."""

import math
from dataclasses import replace

import numpy as np

from gridhelm.dispatch.observation import FORECAST_COLUMNS
from gridhelm.plant.state import SERIES
from gridhelm.plant.synthetic import correlated_noise
from gridhelm_training.timeline import PV, Timeline

ERROR_KEPT_PER_HOUR = 0.8
"""Independent errors would cancel, and flatter a forecast."""


def with_pv_noise(timeline: Timeline, deviation: float, seed: int) -> Timeline:
    """Each row's available PV times max(0, 1 + deviation × z), with z standard normal and independent."""
    noise = np.random.default_rng([seed, len(SERIES)]).standard_normal(len(timeline))
    values = timeline.values.copy()
    values[:, PV] *= np.maximum(0.0, 1 + deviation * noise)
    return replace(timeline, values=values)


def with_forecasts(timeline: Timeline, errors: dict[str, float], seed: int) -> Timeline:
    """Forecasts each series in `errors` as its true value times max(0, 1 + error × z)."""
    forecasts = np.full((len(timeline), len(FORECAST_COLUMNS)), np.nan)
    if timeline.forecasts is not None:
        forecasts[:] = timeline.forecasts
    memory_steps = -1 / math.log(ERROR_KEPT_PER_HOUR**timeline.site.step_hours)
    for name, error in errors.items():
        series = SERIES.index(name)
        noise = correlated_noise(np.random.default_rng([seed, series]), len(timeline), memory_steps)
        forecasts[:, series] = timeline.values[:, series] * np.maximum(0.0, 1 + error * noise)
    return replace(timeline, forecasts=forecasts)
