"""What a history's forecast columns say of the vendor, for a service that has no record of its own yet."""

import numpy as np

from gridhelm.dispatch.arrays import Indices, Weights
from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.dispatch.forecast.stages import calendar
from gridhelm.dispatch.forecast.vendor import RECORD_DAYS, Prior, Record, prior_name
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm_training.timeline import Timeline

TRAINED_DAYS = 3.0
"""As `Prior.days`. It is low, since the site may have changed its vendor or its roof."""


def vendor_priors(timeline: Timeline, rows: Indices) -> Weights:
    """The mean of the records of a few weeks each, so that knowing the season counts as no skill."""
    if timeline.forecasts is None:
        return {}
    day, priors = timeline.site.steps_per_day, {}
    blocks, step = np.divmod(timeline.steps[rows], RECORD_DAYS * day)
    block = np.unique(blocks, return_inverse=True)[1]
    mean_of_day = calendar(timeline.site.step_minutes, 0).stages.mean_of_day
    pairs = zip(without_wild(timeline.values[rows], day).T, timeline.forecasts[rows].T, strict=False)
    for series, pair in enumerate(pairs):
        known = ~np.isnan(pair).any(axis=0)
        read_kw, sent_kw = np.sum(pair, axis=1, where=known)
        if known.sum() < PAST_DAYS * day or min(read_kw, sent_kw) <= 0:
            continue
        laid_out = np.full((2, block[-1] + 1, RECORD_DAYS * day), np.nan)
        laid_out[:, block, step] = pair
        read, sent = laid_out.reshape(2, -1, RECORD_DAYS, day)
        record, gain = Record.of(read, sent, mean_of_day), read_kw / sent_kw
        # A record of one day has no departures, and says nothing.
        weights = (record.days.mean(axis=1) - 1).clip(min=1e-6)
        slope, unexplained = np.average([record.slope, record.unexplained], 1, weights)
        priors[prior_name(series)] = np.array(
            Prior(gain, slope / gain, unexplained, TRAINED_DAYS), np.float32
        )
    return priors
