"""A sent load or PV forecast counts by its record."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.forecast.forecaster import day_one_weights
from gridhelm.dispatch.forecast.vendor import Prior, Record, prior_name
from gridhelm.dispatch.observation import noted_leads
from gridhelm.plant.state import cold_state
from gridhelm.storage.database import parse_url
from gridhelm_training.forecast.vendor import vendor_priors
from gridhelm_training.history import read_history
from gridhelm_training.sent_history import read_sent_history
from gridhelm_training.simulation import request_for
from gridhelm_training.timeline import Timeline
from tests.api.support import running, set_points
from tests.backtest.histories import timeline
from tests.files.builders import every, make_site, run_import
from tests.forecast.support import LOAD, NEXT_DAY, PV, SITE, pinball

DAYS = 16
SUN = np.maximum(0, -np.cos(np.arange(24) * np.pi / 12))
RNG = np.random.default_rng(0)
PV_KW = np.outer(RNG.uniform(10, 100, DAYS), SUN).ravel()
LOAD_KW = RNG.uniform(30, 70, DAYS).repeat(24) + RNG.normal(0, 2, 24 * DAYS)
ROW = 24 * 10 - 1


def history(said_kw=None, series=PV, of=SITE):
    """Each day's weather and load are drawn anew, so only a vendor can know them."""
    fine = 60 // of.step_minutes
    values = np.column_stack([LOAD_KW, PV_KW, np.full((24 * DAYS, 2), [0.3, 0.1])]).repeat(fine, axis=0)
    forecasts = np.full((len(values), 2), np.nan)
    forecasts[:, series] = np.nan if said_kw is None else said_kw.repeat(fine)
    return replace(timeline(of, values), forecasts=forecasts)


def loss(of, series=PV):
    forecaster, rows = Forecaster(SITE), range(7 * 24, 14 * 24, 7)
    found = [forecaster(of.observation(row)) for row in rows]
    scenarios = [(each.load_kw, each.pv_kw)[series][NEXT_DAY] for each in found]
    return pinball(scenarios, [of.values[row + 2 : row + 26, series] for row in rows])


def test_a_record_is_a_regression_on_the_departures_from_each_hours_mean():
    sent = np.random.default_rng(1).uniform(0, 10, (1, 2, 26))
    record = Record.of(5 + sent / 2, sent, np.eye(26))
    assert (record.slope, record.unexplained) == (pytest.approx(0.5, abs=1e-4), pytest.approx(0, abs=1e-4))
    assert record.read_kw == pytest.approx(5 + record.sent_kw / 2)
    assert (record.days == 2).all()


@pytest.mark.parametrize("minutes", [60, 15])
@pytest.mark.parametrize(("times", "hour"), [(1, 0), (1, 30), (1, ROW), (0.5, ROW), (2, ROW + 9)])
def test_an_exact_forecast_is_followed_from_the_first_call_and_a_wrong_scale_is_learned(minutes, times, hour):
    of = history(times * PV_KW, of=SITE.model_copy(update={"step_minutes": minutes}))
    row, day = hour * 60 // minutes, of.site.steps_per_day
    found = Forecaster(of.site)(of.observation(row))
    assert found.mean_by_step()[:day, PV] == pytest.approx(of.values[row + 1 : row + 1 + day, PV], abs=0.3)
    assert hour < ROW or np.ptp(found.pv_kw, axis=1).max() < 2


@pytest.mark.parametrize(("series", "true_kw"), [(LOAD, LOAD_KW), (PV, PV_KW)])
def test_a_fair_forecast_helps_and_a_useless_one_does_little_harm(series, true_kw):
    alone, rng = loss(history(), series), np.random.default_rng(2)
    fair_kw = 1.3 * true_kw * rng.normal(1, 0.1, DAYS).repeat(24)
    assert loss(history(fair_kw, series), series) < 0.6 * alone
    for useless_kw in (0 * true_kw, rng.uniform(0, 100, len(true_kw)), np.roll(true_kw, 24)):
        assert loss(history(useless_kw, series), series) < 1.1 * alone


def test_a_forecast_that_is_good_only_for_the_next_hour_is_followed_only_so_far():
    seen = history(PV_KW).observation(ROW + 11)
    for name in list(noted_leads(SITE, PV))[1:]:
        seen.weeks.series[name][:] = 40
    raised = replace(seen, ahead=seen.ahead + np.array([0, 10, 0, 0]))
    seen.weeks.series["pv_forecast_kw.24h"][:] = np.random.default_rng(3).uniform(0, 200, 28 * 24)
    before, after = (Forecaster(SITE)(each).mean_by_step()[:, PV] for each in (seen, raised))
    assert (after - before)[0] == pytest.approx(10, abs=0.2)
    assert (after - before)[23] < 1


def test_the_first_unusual_day_of_a_steady_forecast_is_believed():
    values = np.tile([50.0, 0, 0.3, 0.1], (24 * DAYS, 1))
    values[:, LOAD] += np.random.default_rng(4).normal(0, 1, len(values))
    forecasts = np.tile([50, np.nan], (len(values), 1))
    forecasts[ROW + 10, LOAD] = 200
    found = Forecaster(SITE)(replace(timeline(SITE, values), forecasts=forecasts).observation(ROW))
    assert found.mean_by_step()[9, LOAD] > 150


def test_a_wild_reading_does_not_spoil_the_record():
    of = history(PV_KW)
    of.values[36, PV] *= 1000
    found = Forecaster(SITE)(of.observation(ROW))
    assert found.mean_by_step()[:24, PV] == pytest.approx(PV_KW[ROW + 1 : ROW + 25], abs=0.3)


def test_a_model_knows_its_vendor_from_the_first_call_and_notices_another():
    doubled = history(2 * PV_KW)
    priors = vendor_priors(doubled, np.arange(len(doubled)))
    assert list(priors) == [prior_name(PV)]
    assert Prior(*priors[prior_name(PV)])[:3] == pytest.approx((0.5, 1, 0), abs=1e-3)
    forecaster = Forecaster(SITE, {**day_one_weights(), **priors})
    for of, row in ((doubled, 0), (history(PV_KW), ROW)):
        found = forecaster(of.observation(row)).mean_by_step()[:24, PV]
        assert found == pytest.approx(PV_KW[row + 1 : row + 25], rel=0.03, abs=0.01)


def test_the_service_remembers_over_a_restart_and_training_recovers_the_column(tmp_path, monkeypatch):
    of, seen, forecast = history(2 * PV_KW), [], Forecaster.__call__
    monkeypatch.setattr(Forecaster, "__call__", lambda self, each: seen.append(each) or forecast(self, each))

    def ask(client, row, query="", minutes=0):
        state = cold_state(SITE, of.time(row)).with_readings(of.values[row].tolist())
        observation = replace(of.observation(row), timestamp=of.time(row) + timedelta(minutes=minutes))
        body = request_for(SITE, state, observation).model_dump(mode="json", exclude_none=True)
        return set_points(client.post(f"/dispatch{query}", json=body).json())

    with running(tmp_path, SITE) as client:
        for row in range(36):
            ask(client, row)
        ask(client, 30, minutes=30)
        before = ask(client, 36, "?dry_run=true")
    with running(tmp_path) as client:
        assert ask(client, 36, "?dry_run=true") == before
    for name in noted_leads(SITE, PV):
        expected = of.observation(36).weeks.series[name]
        assert seen[-1].weeks.series[name] == pytest.approx(expected, nan_ok=True, abs=1e-4)
    sent = read_sent_history(parse_url(f"sqlite:///{tmp_path}/decisions.db"), SITE)
    assert "load_forecast_kw" not in sent
    assert sent["pv_forecast_kw"].tolist() == pytest.approx([np.nan, *2 * PV_KW[1:36]], nan_ok=True)


def test_an_imported_forecast_may_have_gaps_and_is_sent_ahead(tmp_path):
    run_import(tmp_path, every(60, [1, 2, 3, 4]))
    run_import(tmp_path, every(60, [5, 6, 7]), series="load_forecast_kw")
    site = make_site().model_copy(update={"grid": None})
    frame = read_history(tmp_path / "history.csv", site)
    pd.testing.assert_index_equal(frame.columns[4:], pd.Index(["load_forecast_kw"]))
    ahead = Timeline.from_history(site, frame).observation(0).ahead
    assert ahead[:3, LOAD] == pytest.approx([6, 7, np.nan], nan_ok=True)
    assert np.isnan(ahead[:, PV]).all()
