"""Quantiles of load, PV and prices in each coming stage, from the site's past week.

The network sees departures from the week's mean day, in units of their usual size. So it follows
a site to levels that it never saw in training, and a flat tariff stays exactly flat.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.forecast.forecast import Forecast, PastWeek
from gridhelm.dispatch.forecast.stages import (
    CLOCK_FEATURES,
    LOOKS_BACK,
    STAGES,
    Calendar,
    calendar,
    step_of_week,
)
from gridhelm.dispatch.network import Network
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

QUANTILES = 16
SIGNALS = 9 + 2 * LOOKS_BACK
FEATURES = SIGNALS + 4 + CLOCK_FEATURES
LARGEST_SIGNAL = 10.0
TINY = 1e-20
SPREAD_LEFT_BY_A_FORECAST = np.array([0.4, 0.4, 0, 0], np.float32)[:, None, None]
"""An EMS's load and PV forecasts still err. Published prices do not."""


@dataclass(frozen=True, slots=True)
class Evidence:
    features: Array
    """[series][feature][stage]"""
    usual: Array
    """[series][stage]: the mean of the past week at that time of day."""
    scale: Array
    """[series][1]: the usual size of a departure from it."""
    past: PastWeek


class Forecaster:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._site = site
        self._network = Network.from_weights(weights, "forecaster")
        self._typical_week = weights["typical_week"]
        # Each scenario takes, in each stage, one of the quantiles: [load, PV][stage][scenario].
        self._scenarios = weights["scenario_ranks"].astype(np.intp) * STAGES + np.arange(STAGES)[:, None]

    def __call__(self, observation: Observation) -> Forecast:
        week_step = step_of_week(self._site, observation.timestamp)
        dates = calendar(self._site.step_minutes, week_step)
        evidence = gather_evidence(observation, week_step, dates, self._typical_week)
        departures = np.sort(self._network(evidence.features), axis=1)
        quantiles = evidence.usual[:, None] + evidence.scale[:, None] * departures
        quantiles = _follow_forecast(quantiles, observation.ahead, dates.stages.mean_ahead)
        import_price, export_price = quantiles[2:].sum(axis=1) / QUANTILES
        return Forecast(
            step_hours=self._site.step_hours,
            hours=dates.stages.hours,
            load_kw=quantiles[0].take(self._scenarios[0]),
            pv_kw=np.maximum(quantiles[1].take(self._scenarios[1]), 0),
            import_price=import_price,
            export_price=export_price,
            sent=observation.ahead,
            past=evidence.past,
        )


def gather_evidence(
    observation: Observation, week_step: int, calendar: Calendar, typical_week: Array
) -> Evidence:
    week, coverage = _past_week(observation, week_step, typical_week)
    days = week @ calendar.stages.mean_of_day.T  # [series][day][span]
    usual, highest, lowest = days.sum(axis=1) / PAST_DAYS, days.max(axis=1), days.min(axis=1)
    yesterday, week_ago, same_kind = np.einsum("ksd,cds->kcs", calendar.like_days, days)
    ahead, back = slice(STAGES), slice(STAGES, None)
    recent = days[:, -1, back]
    variance = np.square(days - usual[:, None]).sum(axis=1) / PAST_DAYS
    departure = recent - usual[:, back]
    level = usual[:, -1:]
    # The share of the level keeps rounding noise from looking like a signal.
    scale = np.sqrt(_mean(variance) + 0.1 * np.square(departure[:, :1])) + 1e-4 * np.abs(level) + TINY
    # Against the best of the week, as cloud is measured against a clear sky.
    clearness = (recent + 0.05 * scale) / (np.abs(highest[:, back]) + 0.1 * scale)

    features = np.empty((len(SERIES), FEATURES, STAGES), np.float32)
    guesses = [yesterday, week_ago, same_kind, highest, lowest, recent[:, :1]]
    guesses += [highest * clearness[:, look, None] for look in (0, 2, 3)]
    for row, guess in enumerate(guesses):
        features[:, row] = guess[:, ahead]
    features[:, :9] -= usual[:, None, ahead]
    features[:, 9:SIGNALS] = np.concatenate([departure, recent - same_kind[:, back]], axis=1)[:, :, None]
    features[:, SIGNALS] = np.sqrt(variance[:, ahead])
    features[:, SIGNALS + 1] = np.sqrt(variance[:, STAGES, None])
    features[:, SIGNALS + 2] = 0.3 * (usual[:, ahead] - level)
    signals = features[:, : SIGNALS + 3]
    signals /= scale[:, None]
    np.clip(signals, -LARGEST_SIGNAL, LARGEST_SIGNAL, out=signals)
    features[:, SIGNALS + 3] = 1 - coverage
    features[:, SIGNALS + 4 :] = calendar.clock
    known = ~np.isnan(np.append(observation.past[1:, 0], observation.now[0]))
    return Evidence(features, usual[:, ahead], scale, PastWeek(week[0].ravel(), week[1].ravel(), known))


def _past_week(observation: Observation, week_step: int, typical_week: Array) -> tuple[Array, float]:
    """[series][day][step], ending now, and the share of it that is known.

    A missing reading is the typical week's, moved by what other days show at that time.
    """
    shape = (len(SERIES), PAST_DAYS, -1)
    week = np.concatenate(
        [observation.past[1:].T, observation.now[:, None]], axis=1, dtype=np.float32
    ).reshape(shape)
    missing = np.isnan(week)
    if not missing.any():
        return week, 1.0
    typical = np.roll(typical_week, -week_step - 1, axis=1).reshape(shape)
    known_days = (~missing).sum(axis=1, keepdims=True, dtype=np.float32)
    shift = np.where(missing, 0, week - typical).sum(axis=1, keepdims=True) / np.maximum(known_days, 1)
    return np.where(missing, typical + shift, week), 1 - float(missing[0].mean())


def _follow_forecast(quantiles: Array, ahead: Array, mean_ahead: Array) -> Array:
    """Centre the quantiles on what the EMS says, in the share of each stage that it covers."""
    unknown = np.isnan(ahead)
    if unknown.all():
        return quantiles
    share = (mean_ahead @ ~unknown).T[:, None]
    told = (mean_ahead @ np.where(unknown, 0, ahead).astype(np.float32)).T[:, None]
    own = quantiles.sum(axis=1, keepdims=True) / QUANTILES
    followed: Array = quantiles + told - share * (quantiles - SPREAD_LEFT_BY_A_FORECAST * (quantiles - own))
    return followed


def _mean(values: Array) -> Array:
    mean: Array = values.sum(axis=1, keepdims=True) / values.shape[1]
    return mean
