"""What the networks read: departures from the past week's mean day, in units of their usual size.

So a forecaster follows a site to levels that it never saw, and a flat tariff stays exactly flat.
Stored models rely on the order of the features: a new one goes at the end.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.forecast.cleaning import clean_week
from gridhelm.dispatch.forecast.forecast import PastWeek
from gridhelm.dispatch.forecast.gaps import fill_gaps
from gridhelm.dispatch.forecast.stages import STAGES, Calendar
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.plant.state import SERIES

FEATURES = 59
LARGEST_SIGNAL = 10.0
TINY = 1e-20
AHEAD, BACK = slice(STAGES), slice(STAGES, None)
"""Of the spans: the stages, then the looks back."""
LEVEL_IN_DOUBT = np.array([[1], [1], [0], [0]], np.float32)
"""On the first days even a steady load or PV may move. A flat price is taken to stay."""


@dataclass(frozen=True, slots=True)
class Evidence:
    features: Array
    """[series][feature][stage]"""
    usual: Array
    """[series][stage]: the mean of the past week at that time of day."""
    variance: Array
    """[series][stage]: of the past week at that time of day."""
    scale: Array
    """[series][1]: the usual size of a departure from it."""
    unit: Array
    """[series][stage]: what an output of 1 stands for. For PV it rises and sets with the sun."""
    sent_share: Array
    """[series][stage]: how much of the stage the EMS's forecast covers."""
    sent: Array
    """[series][stage]: that share times the mean of what it says."""
    past: PastWeek


def gather_evidence(observation: Observation, calendar: Calendar, weights: Weights) -> Evidence:
    week = clean_week(observation)
    known = ~np.isnan(week)
    week = fill_gaps(week, known, observation.ahead, calendar.week_step, weights.get("typical_week"))
    seen = (known.sum(axis=1, dtype=np.float32) / PAST_DAYS) @ calendar.stages.mean_of_day.T
    unseen = 1 - seen[:, -1:]
    is_sent = ~np.isnan(observation.ahead.T)
    sent_share = is_sent.astype(np.float32) @ calendar.stages.mean_ahead.T
    sent = np.where(is_sent, observation.ahead.T, 0).astype(np.float32) @ calendar.stages.mean_ahead.T

    days = week @ calendar.stages.mean_of_day.T  # [series][day][span]
    ranked = np.sort(days, axis=1)
    usual, lowest, median, highest = days.sum(axis=1) / PAST_DAYS, ranked[:, 0], ranked[:, 3], ranked[:, -1]
    yesterday, week_ago, same_kind, other_kind = np.einsum("ksd,cds->kcs", calendar.like_days, days)
    variance = np.square(days - usual[:, None]).sum(axis=1) / PAST_DAYS
    spread, recent, level = np.sqrt(variance), days[:, -1, BACK], usual[:, -1:]
    departure = recent - usual[:, BACK]
    # The share of the level keeps rounding noise from looking like a signal.
    shown = np.sqrt(_mean(variance) + 0.1 * np.square(departure[:, :1])) + 1e-4 * np.abs(level) + TINY
    # A few days show less than a week's departures, and one day none.
    doubt = (
        weights["doubt_of_unseen"] * unseen**4 * (_mean(np.abs(usual - level)) + LEVEL_IN_DOUBT * abs(level))
    )
    scale = shown + doubt
    best = np.abs(highest[:, AHEAD])
    unit = scale * (1 + weights["follows_best"] * (best / (_mean(best) + TINY) - 1))
    # Against the best of the week, as cloud is measured against a clear sky.
    clearness = (recent + 0.05 * scale) / (np.abs(highest[:, BACK]) + 0.1 * scale)
    near = np.array([usual, same_kind, highest, spread])[:, :, AHEAD] @ calendar.stages.neighbours
    noise, persistence = _noise(week, calendar)
    sent_departure = _mean(sent - sent_share * usual[:, AHEAD]) / (_mean(sent_share) + 0.01)
    sent_departure[:2] = 0  # A sent load or PV is weighed afterwards, against a forecast made without it.

    features = np.empty((FEATURES, len(SERIES), STAGES), np.float32)
    features[:5] = np.array([yesterday, week_ago, same_kind, highest, lowest])[:, :, AHEAD]
    features[5] = recent[:, :1]
    features[6:9] = highest[:, AHEAD] * clearness.T[[0, 2, 3], :, None]
    features[:9] -= usual[:, AHEAD]
    features[9:13] = departure.T[:, :, None]
    features[13:17] = (recent - same_kind[:, BACK]).T[:, :, None]
    features[17], features[18] = spread[:, AHEAD], spread[:, STAGES, None]
    features[19] = 0.3 * (usual[:, AHEAD] - level)
    features[:20] /= scale
    features[20] = unseen[0]
    features[21:29] = calendar.clock[:, None]

    features[29], features[30], features[31:34] = median[:, AHEAD], other_kind[:, AHEAD], near[:3]
    features[29:34] -= usual[:, AHEAD]
    features[34], features[35] = near[3], 0.2 * usual[:, AHEAD]
    features[36], features[37], features[38] = 0.2 * level, spread[:, -1:], noise
    features[39] = days[:, -3:, -1].sum(axis=1, keepdims=True) / 3 - level
    features[40] = sent_departure
    features[41:43] = 0.3 * highest[:, [STAGES, STAGES + 2]].T[:, :, None]
    features[43] = (recent - other_kind[:, BACK])[:, 2:3]
    features[44] = unit
    features[29:45] /= scale
    features[45:49] = clearness.T[:, :, None]
    features[49:53] = persistence
    features[53], features[54] = 1 - seen[:, AHEAD], doubt / scale
    features[55:58] = calendar.setting[:, None]
    features[58] = unseen * ("typical_week" in weights)
    np.clip(features, -LARGEST_SIGNAL, LARGEST_SIGNAL, out=features)
    past = PastWeek(week[0].ravel(), week[1].ravel(), known[0].ravel())
    return Evidence(
        features.transpose(1, 0, 2), usual[:, AHEAD], variance[:, AHEAD], scale, unit, sent_share, sent, past
    )


def _noise(week: Array, calendar: Calendar) -> tuple[Array, Array]:
    """The size of what the time and the kind of day leave unexplained, and its correlation at each lag."""
    mean_day = week.sum(axis=1, keepdims=True) / PAST_DAYS
    residual = week - mean_day
    contrast = calendar.weekend_contrast
    residual -= contrast * (contrast * residual).sum(axis=1, keepdims=True)
    residual = residual.reshape(len(SERIES), -1)
    power = np.vecdot(residual, residual) + TINY
    lagged = np.array([np.vecdot(residual[:, lag:], residual[:, :-lag]) for lag in calendar.stages.lags])
    return np.sqrt(power / residual.shape[1])[:, None], (lagged / power)[:, :, None]


def _mean(values: Array) -> Array:
    mean: Array = values.sum(axis=1, keepdims=True) / values.shape[1]
    return mean
