from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gridhelm.dispatch.observation import forecast_steps
from tests.sites import site

NOON = datetime(2025, 10, 26, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)
LOAD, PRICE, NAN = 0, 2, np.nan


def ahead(points, series=LOAD, step_minutes=60):
    """`points` maps minutes from now to a value. The readings now are all 1."""
    table = np.full((len(points), 4), NAN)
    table[:, series] = list(points.values())
    times_s = NOON.timestamp() + 60.0 * np.array(list(points))
    return forecast_steps(site(step_minutes=step_minutes), NOON, np.ones(4), times_s, table)


@pytest.mark.parametrize(
    ("points", "series", "step_minutes", "expected"),
    [
        ({}, LOAD, 60, []),
        ({60: 5}, LOAD, 60, [5]),
        ({60: 5, 180: 7}, LOAD, 60, [5, 5, 7, 7]),
        ({60: 4, 75: 8, 90: 0, 105: 0}, LOAD, 60, [3]),
        ({30: 2, 90: 4, 150: 8}, LOAD, 60, [3, 6, 8]),
        ({-600: 3, 120: 9, 180: 2}, LOAD, 60, [3, 9, 2]),
        ({-600: 3, -540: 9}, LOAD, 60, []),
        ({45: 5, 60: 6}, LOAD, 15, [NAN, NAN, 5, 6]),
        ({45: 5, 60: -6}, PRICE, 15, [1, 1, 5, -6]),
        ({180: 5}, PRICE, 60, [NAN, NAN, 5]),
        ({60: 5, 60 * 24 * 365: 9}, LOAD, 60, [5] * 48),
    ],
)
def test_a_forecast_on_the_sites_steps(points, series, step_minutes, expected):
    found = ahead(points, series, step_minutes)
    assert_allclose(found[: len(expected), series], expected)
    assert np.isfinite(found).sum() == np.isfinite(expected).sum()


def test_a_point_that_lacks_a_series_does_not_end_it():
    points = np.array([[5, NAN, 1, NAN], [NAN, NAN, 2, NAN], [7, NAN, 3, NAN]])
    found = forecast_steps(site(), NOON, np.ones(4), NOON.timestamp() + 3600.0 * np.arange(1, 4), points)
    assert_allclose(found[:5, [LOAD, PRICE]].T, [[5, 5, 7, 7, NAN], [1, 2, 3, NAN, NAN]])


def test_a_call_inside_a_step_sees_the_forecast_on_the_sites_own_steps():
    points = np.array([[NAN, NAN, price, NAN] for price in (1, 9, 1)])
    times_s = NOON.timestamp() + 3600.0 * np.arange(1, 4)
    found = forecast_steps(site(), NOON + HOUR / 2, np.ones(4), times_s, points)
    assert_allclose(found[:4, PRICE], [1, 9, 1, NAN])
