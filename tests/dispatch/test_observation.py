from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gridhelm.dispatch.observation import RecentReadings, forecast_steps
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


def loads_before(calls, now=NOON):
    recent = RecentReadings(60)
    for timestamp, load_kw in calls:
        recent.record(timestamp, [load_kw, 0, 0, 0])
    return recent.week_before(now)[:, LOAD]


def test_the_week_ends_with_the_step_before_this_one():
    calls = [(NOON - hours * HOUR, hours) for hours in range(-3, 200)]
    assert_array_equal(loads_before(calls, NOON + HOUR / 2), np.arange(168, 0, -1))


def test_the_hour_that_the_clock_repeats_is_two_steps():
    stamps = [datetime.fromisoformat(f"2025-10-26T02:30+0{offset}:00") for offset in (2, 1)]
    assert_array_equal(loads_before(zip(stamps, (1, 2), strict=True))[-13:-9], [NAN, 1, 2, NAN])


def test_a_burst_of_calls_weighs_no_more_than_its_share_of_the_step():
    burst = [(NOON - HOUR + timedelta(seconds=second), 100) for second in range(0, 900, 10)]
    rest = [(NOON - quarters * HOUR / 4, 0) for quarters in (1, 2, 3)]
    assert loads_before(burst + rest)[-1] == 25


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1, 20_000), min_size=1), st.randoms())
def test_late_and_repeated_calls_change_nothing(seconds, rng):
    calls = [(NOON - timedelta(seconds=second), second % 97) for second in sorted(seconds, reverse=True)]
    assert_array_equal(loads_before(rng.sample(calls * 2, 2 * len(calls))), loads_before(calls))


def test_a_clock_that_is_a_year_off_wipes_nothing():
    week = [(NOON - hours * HOUR, 5) for hours in range(168, 0, -1)]
    astray = [(NOON + timedelta(days=days), 900) for days in (365, -365)]
    assert_array_equal(loads_before(week + astray), [5] * 168)


def test_a_reading_that_is_not_to_be_learned_leaves_the_rest():
    recent = RecentReadings(60)
    recent.record(NOON - HOUR, [10, NAN, 1, NAN])
    recent.record(NOON - HOUR / 2, [20, 8, 1, NAN])
    assert_array_equal(recent.week_before(NOON)[-1], [15, 8, 1, NAN])


def test_old_days_make_room():
    recent, today = RecentReadings(60), int(NOON.timestamp() // 86_400)
    for days in range(100):
        recent.record(NOON + timedelta(days=days), [1, 1, 1, 1])
    assert [day for day in range(100) if recent.holds(today + day)] == list(range(76, 100))


def test_a_reading_with_the_same_stamp_corrects_the_first():
    assert loads_before([(NOON - HOUR, 9999), (NOON - HOUR / 2, 20), (NOON - HOUR, 10)])[-1] == 15


def test_with_many_calls_the_mean_of_the_step_is_learned():
    """A 2 kW hob from 11:05 to 11:11, on 0.3 kW."""
    calls = [(NOON - HOUR + timedelta(seconds=s), 0.3 + 2 * (300 <= s < 660)) for s in range(0, 3600, 10)]
    assert_allclose(loads_before(calls)[-1], 0.5, rtol=1e-6)


def test_a_reading_that_comes_after_the_week_was_read_still_counts():
    recent = RecentReadings(60)
    recent.record(NOON - HOUR, [10, 0, 0, 0])
    recent.week_before(NOON)
    recent.record(NOON - HOUR / 4, [30, 0, 0, 0])
    assert recent.week_before(NOON)[-1, LOAD] == 15


def test_earlier_readings_are_those_of_this_step_before_this_minute():
    recent = RecentReadings(60)
    for minutes in (-1, 0, 7, 20, 21):
        recent.record(NOON + timedelta(minutes=minutes), [minutes, 0, 0, 0])
    assert_array_equal(recent.earlier_in_step(NOON + timedelta(minutes=20, seconds=30))[:, LOAD], [0, 7])


def test_a_call_inside_a_step_sees_the_forecast_on_the_sites_own_steps():
    points = np.array([[NAN, NAN, price, NAN] for price in (1, 9, 1)])
    times_s = NOON.timestamp() + 3600.0 * np.arange(1, 4)
    found = forecast_steps(site(), NOON + HOUR / 2, np.ones(4), times_s, points)
    assert_allclose(found[:4, PRICE], [1, 9, 1, NAN])
