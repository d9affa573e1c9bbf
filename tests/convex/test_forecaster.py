from dataclasses import replace

import numpy as np
import pytest
import torch

from gridhelm.dispatch.forecast.forecaster import Forecaster
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.settings import PRESETS
from tests.backtest.histories import timeline
from tests.sites import battery, grid, site

SITE = site(grid(), battery())
HOURS = 24 * 60
NEXT_STEP, NEXT_DAY = 0, slice(2, 26)


@pytest.fixture(scope="module")
def history():
    """Load is uniform from 40 to 60 kW, PV is the same each day, and the tariff is flat."""
    pv_kw = 80 * np.maximum(0, -np.cos(np.arange(HOURS) * np.pi / 12))
    load_kw = np.random.default_rng(0).uniform(40, 60, HOURS)
    return timeline(SITE, np.column_stack([load_kw, pv_kw, np.full(HOURS, 0.3), np.full(HOURS, 0.1)]))


@pytest.fixture(scope="module")
def forecast(history):
    torch.manual_seed(0)
    weights, _ = fit_forecaster(history, [range(HOURS)], PRESETS["quick"], np.random.default_rng(0))

    def quantiles(observation):
        found = Forecaster(SITE, weights)(observation)
        prices = [np.tile(price, (16, 1)) for price in (found.import_price, found.export_price)]
        return np.array([np.sort(found.load_kw).T, np.sort(found.pv_kw).T, *prices])

    return quantiles


def test_quantiles_are_those_of_the_known_distribution(history, forecast):
    found = np.mean([forecast(history.observation(row))[0, :, NEXT_STEP] for row in range(500, 600)], axis=0)
    assert found == pytest.approx(40 + 20 * (np.arange(16) + 0.5) / 16, abs=2)


def test_what_never_varies_is_forecast_exactly(history, forecast):
    _, pv_kw, import_price, _ = forecast(history.observation(500))
    assert np.abs(pv_kw[:, NEXT_DAY] - history.values[502:526, 1]).max() < 0.1
    assert np.abs(import_price - 0.3).max() < 1e-4


def test_a_site_that_grows_threefold_gets_three_times_the_forecast(history, forecast):
    observation = history.observation(500)
    grown = replace(observation, now=3 * observation.now, past=3 * observation.past)
    assert forecast(grown)[0] == pytest.approx(3 * forecast(observation)[0], rel=1e-3)


def test_with_no_past_the_typical_week_stands_in(history, forecast):
    observation = history.observation(500)
    load_kw, pv_kw, _, _ = forecast(replace(observation, past=np.full_like(observation.past, np.nan))).mean(
        axis=1
    )
    assert load_kw[NEXT_DAY] == pytest.approx(50, abs=10)
    assert pv_kw[NEXT_DAY] == pytest.approx(history.values[502:526, 1], rel=0.3, abs=0.1)


def test_a_sent_price_is_taken_as_it_is_and_a_sent_load_keeps_some_doubt(history, forecast):
    observation = history.observation(500)
    observation.ahead[0] = [200, np.nan, 0.9, np.nan]
    load_kw, _, import_price, _ = forecast(observation)[:, :, NEXT_STEP]
    assert import_price == pytest.approx(0.9)
    assert load_kw.mean() == pytest.approx(200)
    assert 4 < np.ptp(load_kw) < 12
