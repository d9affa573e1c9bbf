from dataclasses import replace

import numpy as np
import pytest
import torch

from gridhelm.dispatch.forecast import Forecaster
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.forecast.scenarios import drawn_ranks, fitted_ranks
from tests.forecast.support import (
    LEVELS,
    LOAD,
    NEXT_DAY,
    NEXT_STEP,
    PV,
    SITE,
    generated_history,
    load_loss,
    steady_history,
)


def tuned(history, days):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    settings = ConvexSettings(forecast_starts=600, forecast_updates=300)
    return fit_forecaster(history, [range(24 * days)], settings, np.random.default_rng(0))[0]


@pytest.fixture(scope="module")
def steady():
    """With one wild load among the days that are learned from."""
    history = steady_history(110)
    history.values[1000, LOAD] = 9999
    return history, tuned(history, 90)


def test_a_long_history_teaches_the_sites_own_distribution(steady):
    history, weights = steady
    rows = range(24 * 90, 24 * 108, 5)

    def error_kw(of_weights):
        forecaster = Forecaster(SITE, of_weights)
        found = [np.sort(forecaster(history.observation(row)).load_kw[NEXT_STEP]) for row in rows]
        return np.abs(np.mean(found, axis=0) - (40 + 20 * LEVELS)).mean()

    assert error_kw(weights) < min(1, 0.8 * error_kw(None))
    assert load_loss(weights, history, rows) < load_loss(None, history, rows)


def test_with_no_past_the_typical_week_stands_in(steady):
    history, weights = steady
    observation = history.observation(500)
    found = Forecaster(SITE, weights)(replace(observation, past=np.full_like(observation.past, np.nan)))
    assert found.load_kw[NEXT_DAY].mean(axis=1) == pytest.approx(50, abs=8)
    assert found.pv_kw[NEXT_DAY].mean(axis=1) == pytest.approx(history.values[502:526, PV], rel=0.3, abs=0.1)


@pytest.mark.parametrize(("seed", "days"), [(0, 2), (1, 8), (2, 12), (3, 20)])
def test_a_short_history_leaves_the_forecast_no_worse_than_day_one(seed, days):
    history, rows = generated_history(seed, 80), range(24 * 28, 24 * 78, 7)
    assert load_loss(tuned(history, days), history, rows) < 1.02 * load_loss(None, history, rows)


def test_scenarios_use_each_quantile_once_and_keep_the_spread_of_a_days_sum():
    stage = np.arange(35)
    correlation = np.kron(np.eye(2), 0.8 ** np.abs(stage - stage[:, None]))
    ranks = fitted_ranks(correlation, drawn_ranks(correlation, np.random.default_rng(0)))
    assert (np.sort(ranks) == np.arange(16)).all()
    # Stages drawn on their own would give 4.9, and stages in lockstep 24.
    spread = ranks[:, :24].sum(axis=1).std(axis=1) / np.arange(16).std()
    assert spread == pytest.approx(np.sqrt(correlation[:24, :24].sum()), rel=0.25)
