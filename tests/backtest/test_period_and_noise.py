from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gridhelm.errors import InputError
from gridhelm.registry.manifest import TrainingData
from gridhelm_training.backtest.period import select_stretches, share_trained_on
from gridhelm_training.backtest.study import WhatIf
from tests.backtest.histories import START, timeline
from tests.sites import grid, site

BERLIN = timeline(site(grid(day_ahead_prices=True), timezone="Europe/Berlin"), [(10, 20, 3, 1)] * 24 * 200)


@pytest.mark.parametrize(
    ("period", "expected"),
    [
        ({}, [(0, 4800)]),
        ({"since": "2025-03-02", "until": "2025-03-02"}, [(23, 47)]),
        ({"since": "2025-03-01T06:00", "until": "2025-03-01T08:00Z"}, [(5, 8)]),
        ({"days": "30", "months": "3"}, [(695, 718)]),
        ({"days": "2, 4-5", "until": "2025-03-31"}, [(23, 47), (71, 119)]),
        ({"days": "1,31", "months": "3-4"}, [(0, 23), (718, 766)]),
    ],
)
def test_a_period_is_in_the_sites_time(period, expected):
    assert select_stretches(BERLIN, **period) == [range(*ends) for ends in expected]


def test_a_gap_ends_a_stretch():
    assert select_stretches(timeline(site(), [(1, 0, 0, 0)] * 4, [0, 1, 5, 6])) == [range(2), range(2, 4)]


@pytest.mark.parametrize(
    ("period", "message"),
    [
        ({"since": "03/04/2025"}, "--since: '03/04/2025'"),
        ({"days": "31-21"}, "--days: '31-21'"),
        ({"months": "1,13"}, "--months: '13'"),
        ({"months": ""}, "--months"),
        ({"since": "2026-01-01"}, "runs from 2025-03-01 to 2025-09-17"),
    ],
)
def test_a_bad_period_is_named(period, message):
    with pytest.raises(InputError, match=message):
        select_stretches(BERLIN, **period)


@pytest.mark.parametrize(("rows", "share"), [(range(24), 1), (range(18, 42), 0.25), (range(24, 48), 0)])
def test_the_overlap_with_training(rows, share):
    data = TrainingData(fingerprint="", rows=24, periods=[(START, START + timedelta(days=1))], ranges={})
    assert share_trained_on(BERLIN, [rows], data) == share


def test_pv_noise_is_seeded_and_touches_only_pv():
    one, same, other = (WhatIf(0.2, seed=seed).applied_to(BERLIN).values for seed in (1, 1, 2))
    assert_array_equal(one, same)
    assert_array_equal(one[:, [0, 2, 3]], BERLIN.values[:, [0, 2, 3]])
    assert (one[:, 1].mean(), one[:, 1].std()) == pytest.approx((20, 4), abs=0.2)
    assert (one[:, 1] != other[:, 1]).all()
    assert WhatIf(2).applied_to(BERLIN).values.min() == 0


def test_by_default_nothing_changes_and_nothing_is_forecast():
    assert_array_equal(WhatIf().applied_to(BERLIN).values, BERLIN.values)
    assert np.isnan(WhatIf().applied_to(BERLIN).observation(5).ahead[:, :2]).all()
    assert not list(WhatIf().notes())


def test_a_forecast_without_error_is_the_noisy_future_and_reveals_no_other_series():
    history = WhatIf(0.2, {"pv_kw": 0}).applied_to(BERLIN)
    ahead = history.observation(5).ahead
    assert_array_equal(ahead[:, 1], history.values[6:54, 1])
    assert_array_equal(ahead[:, [0, 2, 3]], BERLIN.observation(5).ahead[:, [0, 2, 3]])


def test_a_forecasts_error_has_its_stated_size_lasts_for_hours_and_is_not_drawn_again():
    history = WhatIf(forecast_errors={"load_kw": 0.1}).applied_to(BERLIN)
    errors = np.concatenate([history.observation(row).ahead[:, 0] for row in range(0, 4700, 48)]) / 10 - 1
    assert errors.std() == pytest.approx(0.1, abs=0.01)
    assert np.corrcoef(errors[1:], errors[:-1])[0, 1] == pytest.approx(0.8, abs=0.03)
    assert history.observation(0).ahead[9, 0] == history.observation(9).ahead[0, 0]
    assert_array_equal(history.values, BERLIN.values)


@pytest.mark.parametrize("deviation", [-0.1, 20, float("nan")])
def test_noise_is_a_share(deviation):
    with pytest.raises(InputError, match="for 20%"):
        WhatIf(deviation)
