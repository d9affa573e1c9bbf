from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.forecast.forecaster import day_one_weights
from gridhelm.dispatch.forecast.plain import plain_forecast
from gridhelm.dispatch.observation import Observation
from gridhelm_training.forecast.day_one import learn_day_one
from tests.backtest.histories import START, timeline
from tests.forecast.support import (
    LOAD,
    NEXT_DAY,
    NEXT_STEP,
    PV,
    SITE,
    generated_history,
    load_loss,
    pinball,
    steady_history,
)

NAN = np.nan
forecast = Forecaster(SITE)


def first_call(hour, now):
    return Observation(
        START.replace(hour=hour), np.array(now, float), np.full((168, 4), NAN), np.full((48, 4), NAN)
    )


@pytest.fixture(scope="module")
def trials():
    """Forecasts for new sites, each with its observation and the day that came."""
    found = []
    for seed in range(80):
        history = generated_history(seed, 16)
        for row in range(168 + seed % 24, 336, 31):
            observation = history.observation(row)
            found.append((observation, forecast(observation), history.values[row + 2 : row + 26]))
    return found


def test_it_beats_the_past_weeks_quantiles_on_new_sites(trials):
    for series, name in [(LOAD, "load_kw"), (PV, "pv_kw")]:
        ours = theirs = 0
        for observation, found, came in trials:
            days = np.roll(observation.past[:, series].reshape(7, 24), -2, axis=1)
            ours += pinball(getattr(found, name)[NEXT_DAY], came[:, series])
            theirs += pinball(np.quantile(days, (np.arange(16) + 0.5) / 16, axis=0).T, came[:, series])
        assert ours < 0.93 * theirs


def test_the_highest_load_scenario_is_passed_about_one_time_in_32(trials):
    passed = [came[:, LOAD] > found.load_kw[NEXT_DAY].max(axis=1) for _, found, came in trials]
    assert 0.02 < np.mean(passed) < 0.045


def test_scenarios_persist_so_that_a_days_energy_lies_among_them(trials):
    """Stages drawn on their own would average out, and miss about half the time."""
    for series, name in [(LOAD, "load_kw"), (PV, "pv_kw")]:
        totals = [
            (getattr(found, name)[NEXT_DAY].sum(axis=0), came[:, series].sum()) for _, found, came in trials
        ]
        assert np.mean([not scenarios.min() <= came <= scenarios.max() for scenarios, came in totals]) < 0.2


def test_what_never_varies_is_forecast_exactly():
    history = steady_history(10)
    found = forecast(history.observation(200))
    assert np.abs(found.pv_kw[NEXT_DAY].T - history.values[202:226, PV]).max() < 0.1
    assert found.import_price == pytest.approx(0.3, abs=1e-4)


def test_a_site_three_times_the_size_gets_three_times_the_forecast():
    observation = steady_history(10).observation(200)
    grown = replace(observation, now=3 * observation.now, past=3 * observation.past)
    assert forecast(grown).load_kw == pytest.approx(3 * forecast(observation).load_kw, rel=1e-3)


def test_a_dull_morning_foretells_a_dull_afternoon_and_no_sun_at_night():
    history = steady_history(9)
    history.values[:, PV] *= np.repeat([1, 0.4, 0.9, 1, 0.3, 0.8, 0.6, 1, 1], 24)
    bright = forecast(history.observation(7 * 24 + 10)).mean_by_step()[:, PV]
    history.values[7 * 24 :, PV] *= 0.2
    dull = forecast(history.observation(7 * 24 + 10))
    assert dull.mean_by_step()[:6, PV].sum() < 0.5 * bright[:6].sum()
    assert dull.pv_kw[10:19].max() == 0


def test_the_first_call_goes_by_its_reading_and_the_clock():
    found = forecast(first_call(12, [10, 30, 0.3, 0.1]))
    by_hour = np.roll(found.mean_by_step()[:24], 13, axis=0)
    assert by_hour[:, LOAD] == pytest.approx(10, rel=0.6)
    assert by_hour[[11, 13], PV] == pytest.approx(30, rel=0.5)
    assert by_hour[[22, 23, 0, 1, 2, 3], PV].max() == 0
    assert np.ptp(found.load_kw[NEXT_DAY], axis=1).min() > 3
    assert found.import_price == pytest.approx(0.3, abs=1e-3)
    assert found.past.known.tolist() == [False] * 167 + [True]


def test_power_in_the_dark_is_wind_and_goes_on():
    assert forecast(first_call(1, [10, 30, 0.3, 0.1])).pv_kw[NEXT_STEP].mean() == pytest.approx(30, rel=0.4)


def test_with_no_past_the_day_that_was_sent_comes_again():
    observation = first_call(0, [10, 0, 0.1, 0.1])
    observation.ahead[:23, 2] = np.where(np.arange(1, 24) < 12, 0.1, 0.5)
    prices = forecast(observation).mean_by_step()[:, 2]
    assert prices[25:33].mean() < 0.2 < 0.4 < prices[37:47].mean()


def test_a_sent_price_is_taken_as_it_is_and_a_sent_load_keeps_some_doubt():
    observation = steady_history(10).observation(200)
    observation.ahead[0] = [200, NAN, 0.9, NAN]
    found = forecast(observation)
    assert found.import_price[NEXT_STEP] == pytest.approx(0.9)
    assert found.load_kw[NEXT_STEP].mean() == pytest.approx(200)
    assert 4 < np.ptp(found.load_kw[NEXT_STEP]) < 14


def test_stages_start_after_this_step_and_sent_prices_keep_their_steps():
    quarters = SITE.model_copy(update={"step_minutes": 15})
    observation = timeline(quarters, np.ones((700, 4))).observation(672)
    observation.ahead[:8, 2] = np.arange(8)
    found = Forecaster(quarters)(observation)
    assert found.starts_h[:4].tolist() == [0.25, 0.5, 1, 2]
    assert found.import_price[:3] == pytest.approx([0, 1.5, 4.5])
    assert found.mean_by_step()[:8, 2].tolist() == list(range(8))


def test_noise_on_the_reading_now_hardly_moves_the_coming_hours():
    quarters, moves = SITE.model_copy(update={"step_minutes": 15}), []
    for seed in range(20):
        observation = generated_history(seed, 8, quarters).observation(672 + 4 * seed)
        noisy = replace(observation, now=observation.now * [1.04, 1, 1, 1])
        before, after = (
            Forecaster(quarters)(o).mean_by_step()[:24, LOAD].sum() for o in (observation, noisy)
        )
        moves.append(abs(after / before - 1))
    assert np.mean(moves) < 0.04 / 3


def test_the_earlier_readings_of_the_step_outweigh_a_kettle():
    observation = steady_history(10).observation(200)
    calm = replace(observation, now=np.array([50, 0, 0.3, 0.1]))
    kettle = replace(calm, now=np.array([77, 0, 0.3, 0.1]), earlier=np.tile([47, 0, 9, 9], (9, 1)))
    assert forecast(kettle).mean_by_step() == pytest.approx(forecast(calm).mean_by_step())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from([5, 15, 24, 45, 60]),
    st.floats(0, 1),
    st.sampled_from([0, 1e-30, 1, 1e7]),
    st.integers(0, 999),
)
def test_any_past_gives_a_finite_forecast_of_more_than_a_day(step_minutes, share_known, size, seed):
    of, rng = SITE.model_copy(update={"step_minutes": step_minutes}), np.random.default_rng(seed)
    day = of.steps_per_day
    observation = timeline(of, size * rng.lognormal(0, 2, (9 * day, 4))).observation(7 * day + seed % day)
    observation.past[rng.random(observation.past.shape) > share_known**4] = NAN
    observation.now[PV] = NAN if seed % 2 else observation.now[PV]
    found = Forecaster(of)(observation)
    assert found.hours.sum() > 24
    assert min(found.load_kw.min(), found.pv_kw.min()) >= 0
    for each in (found, plain_forecast(of, observation, 0.75)):
        assert np.isfinite(each.mean_by_step()).all()
        assert np.isfinite([each.past.load_kw, each.past.pv_kw]).all()


def test_the_plain_forecast_is_the_mean_day_plus_a_fading_error():
    observation = timeline(SITE, np.tile(np.arange(24.0)[:, None], (8, 4))).observation(168)
    observation.now[:] += 8
    observation.ahead[2, LOAD] = 77
    found = plain_forecast(SITE, observation, error_kept_per_hour=0.5).mean_by_step()
    assert found[:4, LOAD].tolist() == [1 + 4, 2 + 2, 77, 4 + 0.5]
    assert len(found) == 23


def test_the_command_that_makes_it_learns_weights_of_the_shipped_form():
    made, history = learn_day_one(sites=60, updates=60), generated_history(3, 16)
    assert {name: each.shape for name, each in made.items()} == {
        name: each.shape for name, each in day_one_weights().items()
    }
    mean_day = {**made, **{name: 0 * made[name] for name in ("forecaster.2.weight", "forecaster.2.bias")}}
    assert load_loss(made, history, range(168, 336, 5)) < 0.85 * load_loss(
        mean_day, history, range(168, 336, 5)
    )
