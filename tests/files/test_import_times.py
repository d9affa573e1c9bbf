import pandas as pd
import pytest

from gridhelm.errors import InputError
from tests.files.builders import every, imported, make_site, run_import, table

BERLIN = make_site(timezone="Europe/Berlin")


def by_utc_hour(series):
    return {stamp[11:13]: value for stamp, value in series.items()}


def on(day, hours):
    return [f"{day} {hour:02d}:00" for hour in hours]


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize(
    ("times", "stamps", "first_utc_hour"),
    [
        (on("2024-03-31", [0, 1, 3, 4]), None, 23),
        (on("2024-10-27", [0, 1, 2, 2]), None, 22),
        (on("2024-10-27", [1, 2, 2, 3]), "start", 23),
        (on("2024-03-31", [1, 3, 4, 5]), "end", 23),
        (on("2024-10-27", [1, 2, 2, 3]), "end", 22),
        (on("2024-03-31", [1, 2, 4, 5]), "end", 23),
        (on("2024-10-27", [2, 3, 3, 4]), "end", 23),
        (on("2024-03-31", [1, 2, 4, 5]), None, 23),
    ],
)
def test_clock_changes_leave_no_gap_and_no_twin(tmp_path, times, stamps, first_utc_hour, newest_first):
    order = -1 if newest_first else 1
    series, _ = run_import(tmp_path, table(times[::order], [5, 6, 7, 8][::order]), BERLIN, stamps=stamps)
    assert by_utc_hour(series) == {f"{(first_utc_hour + n) % 24:02d}": 5 + n for n in range(4)}


def test_a_doubled_hour_with_a_missing_row(tmp_path):
    times = [
        f"2024-10-27 {clock}" for clock in ("01:30", "02:00", "02:15", "02:45", "02:00", "02:15", "02:30")
    ]
    site = make_site(timezone="Europe/Berlin", step_minutes=15)
    assert imported(tmp_path, table(times[1:], [1, 2, 4, 5, 6, 7]), site) == [1, 2, 3, 4, 5, 6, 7]


def test_a_clock_without_summer_time_needs_its_zone(tmp_path):
    text = table(on("2024-03-31", range(5)), range(5))
    with pytest.raises(InputError, match=r"line 4: .* does not exist in Europe/Berlin.*--timezone"):
        run_import(tmp_path, text, BERLIN)
    series, _ = run_import(tmp_path, text, BERLIN, timezone="UTC+01:00")
    assert by_utc_hour(series) == {"23": 0, "00": 1, "01": 2, "02": 3, "03": 4}


@pytest.mark.parametrize(
    ("name", "timezone", "utc_hour"),
    [
        ("time_utc", None, "12"),
        ("Time (UTC+1)", None, "11"),
        ("Time GMT-03:30", None, "16"),
        ("utc", "Asia/Tokyo", "03"),
    ],
)
def test_a_zone_in_the_header_beats_the_sites(tmp_path, name, timezone, utc_hour):
    text = table(on("2024-07-01", [12, 13]), [1, 1], f"{name},value")
    assert next(iter(by_utc_hour(run_import(tmp_path, text, BERLIN, timezone=timezone)[0]))) == utc_hour


def test_an_empty_row_in_the_skipped_hour_is_ignored(tmp_path):
    assert imported(tmp_path, table(on("2024-03-31", range(5)), [1, 2, "", 3, 4]), BERLIN) == [1, 2, 3, 4]


def test_ambiguous_dates_stop_until_told(tmp_path):
    text = table(on("01/02/2024", [0, 1]), [1, 2])
    with pytest.raises(InputError, match="--date-order"):
        run_import(tmp_path, text)
    assert "2024-02-01T00:00:00Z" in run_import(tmp_path, text, date_order="day-first")[0]
    assert "2024-01-02T00:00:00Z" in run_import(tmp_path, text, date_order="month-first")[0]


@pytest.mark.parametrize(
    "spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H.%M", "%b %d %Y %H:%M"]
)
def test_the_last_rows_decide_the_order_for_the_first(tmp_path, spelling):
    times = pd.date_range("2024-02-01", "2024-02-13", freq="h")
    series, _ = run_import(tmp_path, table(times.strftime(spelling), [1] * len(times)))
    assert list(series) == list(times.strftime("%Y-%m-%dT%H:%M:%SZ"))


def test_two_digit_years_in_front_are_not_taken_for_days(tmp_path):
    with pytest.raises(InputError, match="four-digit years"):
        run_import(tmp_path, table([f"24-01-{day} 00:00" for day in range(10, 20)], range(10)))


@pytest.mark.parametrize(
    ("header", "period"),
    [
        ("period", "2024-01-15 {:02d}:00 to 2024-01-15 {:02d}:00"),
        ("period", "15.01.2024 {:02d}:00 – {:02d}:00"),
        ("period", "2024-01-15 {:02d}:00-{:02d}:00"),
        ("from,to", "2024-01-15 {:02d}:00,2024-01-15 {:02d}:00"),
        ("End,Start", "2024-01-15 {1:02d}:00,2024-01-15 {0:02d}:00"),
        ("date,start time,end time", "2024-01-15,{0:02d}:00,{0:02d}:59"),
        ("Interval end", "2024-01-15 {1:02d}:00"),
    ],
)
def test_periods(tmp_path, header, period):
    text = table(
        [period.format(hour, hour + 1) for hour in range(18, 24)], [3, 1, 4, 1, 5, 9], f"{header},value"
    )
    series, _ = run_import(tmp_path, text, unit="kWh")
    assert by_utc_hour(series) == {"18": 3, "19": 1, "20": 4, "21": 1, "22": 5, "23": 9}


def test_periods_of_unequal_length(tmp_path):
    periods = ["2024-01-15 00:00 - 00:30", "2024-01-15 00:30 - 01:00", "2024-01-15 01:00 - 04:00"]
    assert imported(tmp_path, table(periods, [1, 2, 12]), unit="kWh") == [3, 4, 4, 4]


def test_steps_start_on_local_hours(tmp_path):
    series, _ = run_import(tmp_path, every(30, [1, 3, 5, 7]), make_site(timezone="Asia/Kolkata"))
    assert series == {"2024-01-14T18:30:00Z": 2, "2024-01-14T19:30:00Z": 6}


@pytest.mark.parametrize(("start", "weeks"), [("2024-01-15", 26), ("2024-03-28", 4), ("2024-11-07", -2)])
def test_a_shift_keeps_the_weekday_and_the_local_hour(tmp_path, start, weeks):
    times = pd.date_range(start, periods=24 * 7, freq="h", tz="Europe/Berlin")
    series, _ = run_import(
        tmp_path, table(times, times.day_of_week * 24 + times.hour), BERLIN, shift_weeks=weeks
    )
    moved = pd.DatetimeIndex(list(series)).tz_convert("Europe/Berlin")
    assert moved[0].tz_localize(None) == pd.Timestamp(start) + pd.Timedelta(weeks=weeks)
    assert set(moved.diff()[1:]) == {pd.Timedelta(hours=1)}
    misplaced = [
        time
        for time, value in zip(moved, series.values(), strict=True)
        if value != time.day_of_week * 24 + time.hour
    ]
    assert misplaced == ([pd.Timestamp("2024-04-28 02:00+02:00")] if weeks == 4 else [])
