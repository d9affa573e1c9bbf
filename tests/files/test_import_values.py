import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridhelm.errors import InputError
from tests.files.builders import every, imported, make_site, run_import, table

COUNTER = {"unit": "kWh", "counter": True}
PRICE = {"series": "import_price", "unit": "per_kWh"}


@pytest.mark.parametrize(
    ("unit", "kw"), [("W", 0.003), ("kW", 3), ("MW", 3000), ("Wh", 0.006), ("kwh", 6), ("MWh", 6000)]
)
def test_units(tmp_path, unit, kw):
    assert imported(tmp_path, every(30, [2, 4]), unit=unit) == [kw]


def test_coarse_energy_is_spread(tmp_path):
    assert imported(tmp_path, every(60, [2, 4]), make_site(step_minutes=30), unit="kWh") == [2, 2, 4, 4]


def test_a_file_that_changes_its_resolution(tmp_path):
    times = [
        *pd.date_range("2024-01-15", periods=8, freq="h"),
        *pd.date_range("2024-01-15 08:00", periods=32, freq="15min"),
    ]
    assert imported(tmp_path, table(times, [1] * 40), unit="kWh") == [1] * 8 + [4] * 8


def test_irregular_power_holds_until_the_next_reading(tmp_path):
    clocks = [
        "00:00",
        "00:06",
        "00:13",
        "00:15",
        "00:51",
        "01:00",
        "07:00",
        "07:01",
        "07:12",
        "07:30",
        "08:00",
    ]
    text = table([f"2024-01-15 {clock}" for clock in clocks], [10, 10, 10, 20, 20, 0, 6, 6, 6, 2, 1])
    assert imported(tmp_path, text) == [17.5, 0, 0, 0, 0, 0, 0, 4]


@pytest.mark.parametrize("unit", ["kW", "kWh"])
def test_short_gaps_are_filled_and_long_ones_stay(tmp_path, unit):
    hours = [0, 1, 2, 4, 5, 6, 7, 11, 12, 13]
    text = table([f"2024-01-15 {hour}:00" for hour in hours], [1, 1, 2, 4, "-", 8, 1, 9, 9, 9])
    series, report = run_import(tmp_path, text, unit=unit)
    assert list(series.values()) == [1, 1, 2, 3, 4, 6, 8, 1, 9, 9, 9]
    assert "Steps filled in short gaps: 2." in report
    assert "the longest is 3 hours from 2024-01-15 08:00" in report


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    minutes=st.sampled_from([5, 10, 15, 20, 60, 120]),
    step=st.sampled_from([5, 15, 30, 40, 60]),
    stamps=st.sampled_from(["start", "end"]),
    seed=st.integers(0, 1000),
)
def test_energy_matches_a_count_minute_by_minute(tmp_path_factory, minutes, step, stamps, seed):
    wh = np.random.default_rng(seed).integers(0, 5000, 360 // minutes)
    start = pd.Timestamp("2024-01-15") + pd.Timedelta(minutes=minutes * (stamps == "end"))
    kw = imported(
        tmp_path_factory.mktemp("energy"),
        every(minutes, wh, start),
        make_site(step_minutes=step),
        unit="Wh",
        stamps=stamps,
    )
    kwh_by_minute = np.repeat(wh / 1000 / minutes, minutes)
    assert kw == pytest.approx(kwh_by_minute.reshape(-1, step).sum(axis=1) * 60 / step)


@pytest.mark.parametrize(
    ("readings", "kw"),
    [
        ([500, 501, 503, 506], [1, 2, 3]),
        ([500, 502, 504, 1, 3], [2, 2, 1, 2]),
        ([0, 2, 5, 0, 3, 6, 0, 2], [2, 3, 0, 3, 3, 0, 2]),
        ([500, 501, "unavailable", 505, 506], [1, 2, 2, 1]),
        ([500, 501, 502, 0, 504, 505], [1, 1, 1, 1, 1]),
        ([500, 501, 502, 0, 0, 505, 506], [1, 1, 1, 1, 1, 1]),
        ([500, 501, 502, 480, 504, 505], [1, 1, 1, 1, 1]),
        ([500, 501, 502, 9000, 504, 505], [1, 1, 1, 1, 1]),
        ([500, 501, 500.9, 502, 503], [1, 0, 1, 1]),
        ([500, 501, 502, 300, 301, 302], [1, 1, 1, 1, 1]),
        ([500, 501, 502, 70000, 70001, 70002], [1, 1, 1, 1, 1]),
        ([0, 5000, 5001, 5002, 5003], [1, 1, 1]),
        ([7, 7, 7], [0, 0]),
    ],
)
def test_counters(tmp_path, readings, kw):
    assert imported(tmp_path, every(60, readings), **COUNTER) == pytest.approx(kw)


@pytest.mark.parametrize("resets_daily", [False, True])
def test_bursts_on_a_quiet_counter_are_real(tmp_path, resets_daily):
    day_kwh = [0.001] * 18 + [11] + [0.001] * 5
    totals = np.tile(np.cumsum(day_kwh), 3) if resets_daily else np.cumsum(day_kwh * 3)
    assert imported(tmp_path, every(60, [0, *totals]), **COUNTER) == pytest.approx(day_kwh * 3)


def test_a_counter_read_at_odd_times(tmp_path):
    times = [f"2024-01-15 {clock}" for clock in ("00:00", "00:40", "01:20", "02:00")]
    assert imported(tmp_path, table(times, [10, 12, 16, 17]), **COUNTER) == [4, 3]


def test_energy_of_a_long_gap_is_reported_and_not_spread(tmp_path):
    times = [f"2024-01-15 {hour}:00" for hour in (0, 1, 2, 12, 13, 14)]
    series, report = run_import(tmp_path, table(times, [0, 1, 2, 22, 23, 24]), **COUNTER)
    assert list(series.values()) == [1, 1, 1, 1]
    assert "Left out 20.00 kWh" in report


def test_a_counter_and_plain_energy_are_not_mistaken_for_each_other(tmp_path):
    with pytest.raises(InputError, match="add --counter"):
        run_import(tmp_path, every(60, range(8000, 8048)), unit="kWh")
    with pytest.raises(InputError, match="leave out --counter"):
        run_import(tmp_path, every(60, [1, 2, 3, 2] * 12), **COUNTER)


def test_market_price_with_factor_and_fee(tmp_path):
    options = {"series": "import_price", "unit": "per_MWh", "factor": 1.2, "fee": 0.1}
    assert imported(tmp_path, every(30, [100, 200, -50, -50]), **options) == [0.28, 0.04]


def test_numbers_that_read_both_ways_stop_until_told(tmp_path):
    text = every(60, ["1.250", "2.500"]).replace(",", ";")
    with pytest.raises(InputError, match=r"line 2: '1\.250'.*--decimal"):
        run_import(tmp_path, text)
    assert imported(tmp_path, text, decimal="point") == [1.25, 2.5]
    assert imported(tmp_path, text, decimal="comma") == [1250, 2500]


def test_a_time_of_use_table_follows_the_local_clock(tmp_path):
    site = make_site(timezone="America/New_York")
    run_import(
        tmp_path, every(60, [1] * 72, start="2024-05-30"), site
    )  # Thursday, Friday, and a Saturday in June
    tariff = """Days;Months;From;To;Price
        ;;00:00;24:00;0,2
        Mon-Fri;Nov-May;7:30;9:00;0,4
        weekend;;23:00;01:00;0,1"""
    prices = imported(tmp_path, tariff, site, time_of_use=True, columns=(), **PRICE)
    weekday = [0.2] * 7 + [0.3, 0.4] + [0.2] * 15
    assert prices == weekday * 2 + [0.1] + [0.2] * 22 + [0.1]


@pytest.mark.parametrize(
    ("tariff", "message"),
    [
        ("from,to,price\n07:00,22:00,0.3", "no row covers 00:00 on a Monday"),
        ("from,to,price\n07:00,22:00,0.3\n00:00,24:00,0.2", "line 2: later rows cover all"),
        ("from,to,price\n00:00,25:00,0.3", "line 2: '25:00' is not a time"),
        ("from,to,price\n00:00,24:00,0,3", "line 2: more cells"),
        ("from,to,price,days\n00:00,24:00,0.3,Funday", "line 2: 'funday' is not one of"),
        ("from,to,price,weekday\n00:00,24:00,0.3,Mon", "rename column 'weekday'"),
        ("hour,price\n7,0.3", "needs the columns from, to and price"),
    ],
)
def test_faulty_time_of_use_tables(tmp_path, tariff, message):
    run_import(tmp_path, every(60, [1, 1]))
    with pytest.raises(InputError, match=message):
        run_import(tmp_path, tariff, time_of_use=True, columns=(), **PRICE)
