from dataclasses import replace

import numpy as np
import pytest

from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.forecast.cleaning import wild_readings, without_wild
from gridhelm.dispatch.forecast.forecaster import day_one_weights
from gridhelm.dispatch.observation import Observation
from gridhelm.registry.loading import load_model
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm_training.closed_loop import model_policy, score
from gridhelm_training.demo import synthetic_history
from gridhelm_training.timeline import Timeline
from tests.backtest.histories import timeline
from tests.forecast.support import LOAD, NEXT_STEP, PRICE, SITE, generated_history, steady_history
from tests.sites import at

EVENING = 7 * 24 + 19


@pytest.fixture(scope="module")
def demo():
    """Its history, and the cost of the three days after EVENING."""
    registry = Registry(DEMO_REGISTRY)
    site = registry.site("demo")
    history = Timeline.from_history(site, synthetic_history(site, days=15, seed=5))
    policy = model_policy(load_model(registry, site).dispatcher)

    def next_days_cost(values):
        return score(policy, replace(history, values=values), [range(EVENING + 1, EVENING + 73)]).cost

    return history.values, next_days_cost, next_days_cost(history.values)


@pytest.mark.parametrize(
    ("series", "factor", "hours"), [(PRICE, 1000, 1), (LOAD, 17, 1), (PRICE, 10, 2), (LOAD, 1.5, 2)]
)
def test_a_wild_reading_or_a_true_spike_leaves_the_demos_next_days_alone(demo, series, factor, hours):
    clean, next_days_cost, clean_cost = demo
    values = clean.copy()
    values[EVENING + 1 - hours : EVENING + 1, series] *= factor
    assert next_days_cost(values) == pytest.approx(clean_cost, rel=0.01)


@pytest.mark.parametrize(
    "rows", [[30], [30, 100], [47, 48], range(60, 90)], ids=["one", "two", "midnight", "30 hours"]
)
@pytest.mark.parametrize("factor", [1000, -1000])
def test_just_the_wild_readings_leave_a_history(rows, factor):
    values = steady_history(10).values[:-5]
    values[5:9] = np.nan
    spoiled = values.copy()
    spoiled[rows, LOAD] *= factor
    values[rows, LOAD] = np.nan
    np.testing.assert_array_equal(without_wild(spoiled, 24), values)


def test_a_spike_that_comes_on_three_days_of_the_week_stays():
    values = np.full((7 * 96, 4), 0.3)
    values[[70, 270, 470], LOAD] = [11, 9, 10]
    np.testing.assert_array_equal(without_wild(values, 96), values)


def test_a_peak_that_comes_once_a_week_stays_and_a_lone_spike_does_not():
    values = np.full((35 * 24, 4), 10.0)
    values[14 :: 7 * 24, LOAD] = 40
    spoiled = values.copy()
    spoiled[400, LOAD], values[400, LOAD] = 400, np.nan
    np.testing.assert_array_equal(without_wild(spoiled, 24), values)


def test_hardly_a_reading_of_any_kind_of_site_is_wild():
    quarters = SITE.model_copy(update={"step_minutes": 15})
    cleaned = [without_wild(generated_history(seed, 14, quarters).values, 96) for seed in range(40)]
    assert np.isnan(cleaned).mean(axis=(0, 1)).max() < 0.001


def test_a_new_level_is_followed_at_once_as_far_as_the_fence_and_wholly_after_three_hours():
    history = steady_history(10)
    history.values[200:, LOAD] += 150
    first, third = (Forecaster(SITE)(history.observation(row)) for row in (200, 202))
    assert 70 < first.past.load_kw[-1] < 80
    assert third.past.load_kw[-3:] == pytest.approx(history.values[200:203, LOAD])
    assert third.load_kw[NEXT_STEP].mean() > 130


def test_a_wild_reading_now_is_named_with_its_fence():
    """The load runs from 40 to 60 kW, a range of 20 + 60/4 kW. Half of that is the margin."""
    observation = timeline(SITE, np.tile([[40, 0, 0.3, 0.1], [60, 0, 0.3, 0.1]], (100, 1))).observation(180)
    assert wild_readings(observation) == {}
    found = wild_readings(replace(observation, now=np.array([9999, np.nan, 300, 0.1])))
    assert list(found) == ["load_kw", "import_price"]
    assert (found["load_kw"].low, found["load_kw"].high) == (22.5, 77.5)


def test_nothing_is_wild_on_the_first_day():
    history = steady_history(2)
    assert not any(wild_readings(history.observation(row)) for row in range(48))


def test_a_quiet_first_day_forecasts_no_surplus():
    """A trained site's first day is a holiday, at 10 kW where Mondays draw 400 and Sundays 10."""
    typical = np.zeros((4, 168), np.float32)
    typical[LOAD] = np.where(np.arange(168) < 120, 400, 10)
    past = np.full((168, 4), np.nan)
    past[-12:] = now = np.array([10.0, 0, 0.1, 0])
    seen = Observation(at(12), now, past, np.full((48, 4), np.nan))
    forecast = Forecaster(SITE, {**day_one_weights(), "typical_week": typical})(seen)
    assert forecast.load_kw.min() >= 0
