"""Sites, histories and a score for the forecast's tests."""

import numpy as np

from gridhelm.dispatch.forecast import Forecaster
from gridhelm_training.forecast.generated import GeneratedSite
from tests.backtest.histories import timeline
from tests.sites import battery, grid, site

SITE = site(grid(), battery())
LOAD, PV, PRICE = range(3)
NEXT_STEP, NEXT_DAY = 0, slice(2, 26)
LEVELS = (np.arange(16) + 0.5) / 16


def steady_history(days):
    """Load is uniform from 40 to 60 kW, PV is the same each day, and the tariff is flat."""
    hours = 24 * days
    pv_kw = 80 * np.maximum(0, -np.cos(np.arange(hours) * np.pi / 12))
    load_kw = np.random.default_rng(0).uniform(40, 60, hours)
    return timeline(SITE, np.column_stack([load_kw, pv_kw, np.full(hours, 0.3), np.full(hours, 0.1)]))


def generated_history(seed, days, of=SITE):
    """Of a site that the day-one forecaster has not seen. It starts on a Monday, as generated sites do."""
    values = GeneratedSite(np.random.default_rng([1, seed]), days).readings(of.step_minutes)
    return timeline(of, values, steps=2 * of.steps_per_day + np.arange(len(values)))


def pinball(scenarios, came):
    errors = np.asarray(came)[..., None] - np.sort(scenarios)
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


def load_loss(weights, history, rows):
    """Over the next day, at hourly steps."""
    forecaster = Forecaster(history.site, weights)
    scenarios = [forecaster(history.observation(row)).load_kw[NEXT_DAY] for row in rows]
    return pinball(scenarios, [history.values[row + 2 : row + 26, LOAD] for row in rows])
