"""Hours as markets write them: ranges, numbers, and the days on which the clocks change."""

import pandas as pd
import pytest

from gridhelm.errors import InputError
from tests.files.builders import hourly, make_site, row, run_import, table

OSLO = make_site(timezone="Europe/Oslo")
PRICE = {"series": "import_price", "unit": "per_kWh", "columns": ()}
DAY = list(range(24))


def prices(folder, times, header, **options):
    """The nth row's price is n."""
    return run_import(folder, table(times, range(len(times)), header), OSLO, **PRICE, **options)[0]


@pytest.mark.parametrize(
    ("header", "spelling", "options"),
    [
        (",Hours,NO1", "15-01-2024,{:02d}\xa0-\xa0{:02d}", {}),
        ("Date,Hour,NO1", "2024-01-15,{}–{}", {}),
        ("Date,Hour,NO1", "2024-01-15,{}h-{}h", {}),
        ("Date,Hour,NO1", "15012024,{:02d}-{:02d}", {"time_format": "%d%m%Y"}),
        ("Datum,Zeit,DE", "15.01.2024,{:02d}:00 - {:02d}:00 Uhr", {}),
        ("Tid,NO1", "2024-01-15 Kl. {:02d}-{:02d}", {}),
        ("Tid,NO1", "2024-01-15 Kl. {:02d}-{:02d}", {"time_format": "%Y-%m-%d Kl. %H-%M"}),
        ("Tid,NO1", "15.01.2024 kl {:02d}.00", {}),
        ("Time,NO1", "2024-01-15 {:02d}", {}),
        ("Date,Hour,NO1", "2024-01-15,{0}", {}),
    ],
)
@pytest.mark.parametrize("midnight", [0, 24])
def test_a_price_for_each_hour(tmp_path, header, spelling, options, midnight):
    times = [spelling.format(hour, hour + 1 if hour < 23 else midnight) for hour in DAY]
    assert prices(tmp_path, times, header, **options) == hourly("2024-01-14 23:00", DAY)


def test_ranges_of_hours_across_a_header(tmp_path):
    text = row("Day", *(f"{hour}-{hour + 1}" for hour in DAY)) + row("2024-01-15", *DAY)
    assert run_import(tmp_path, text, OSLO, **PRICE)[0] == hourly("2024-01-14 23:00", DAY)


def test_an_hour_and_a_minute_are_no_range(tmp_path):
    times = [f"2024-01-15 {clock}" for clock in ("14-00", "14-15", "14-30", "14-45")]
    with pytest.raises(InputError, match="--time-format"):
        prices(tmp_path, times, "Time,NO1")
    assert prices(tmp_path, times, "Time,NO1", time_format="%Y-%m-%d %H-%M") == hourly(
        "2024-01-15 13:00", [1.5]
    )


@pytest.mark.parametrize(
    ("date", "hours", "first_utc"),
    [
        ("2024-01-15", range(1, 25), "2024-01-14 23:00"),
        ("2024-03-31", range(1, 24), "2024-03-30 23:00"),
        ("2024-03-31", [1, 2, *range(4, 25)], "2024-03-30 23:00"),
        ("2024-10-27", range(1, 26), "2024-10-26 22:00"),
        ("2024-10-27", [1, 2, 3, *range(3, 25)], "2024-10-26 22:00"),
        ("2024-10-27", ["01 - 02", "02 - 03", "02 - 03", "03 - 04"], "2024-10-26 23:00"),
    ],
)
def test_numbered_hours_on_days_of_any_length(tmp_path, date, hours, first_utc):
    times = [f"{date},{hour}" for hour in hours]
    assert prices(tmp_path, times, "Date,Hour Ending,NO1") == hourly(first_utc, range(len(times)))


def test_numbered_half_hours(tmp_path):
    times = [f"2024-01-15,{period}" for period in range(1, 49)]
    expected = hourly("2024-01-14 23:00", [2 * hour + 0.5 for hour in DAY])
    assert prices(tmp_path, times, "Settlement Date,Settlement Period,NO1") == expected


def test_part_of_a_day_does_not_show_where_its_numbers_begin(tmp_path):
    times, header = ["2024-01-15,5", "2024-01-15,6"], "Date,Hour,NO1"
    with pytest.raises(InputError, match="may count from 0 or from 1"):
        prices(tmp_path, times, header)
    assert prices(tmp_path, times, header, stamps="end") == hourly("2024-01-15 03:00", [0, 1])


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize(
    ("name", "last_day", "options"),
    [
        ("MTU (CET/CEST)", "2024-04-02", {}),
        ("MTU", "2024-04-02", {"timezone": "Europe/Oslo"}),
        ("MTU", "2024-10-28", {}),
    ],
)
def test_a_filled_in_skipped_hour_is_reported_where_summer_time_is_evident(
    tmp_path, minutes, name, last_day, options
):
    step = pd.Timedelta(minutes=minutes)
    real = pd.date_range("2024-03-31", last_day, freq=step, tz="Europe/Oslo", inclusive="left")
    rows = [(time.tz_localize(None), time.tz_convert("UTC").hour) for time in real]
    skipped = pd.date_range("2024-03-31 02:00", periods=60 // minutes, freq=step)
    rows[120 // minutes : 120 // minutes] = [(time, 99) for time in skipped]
    periods = [f"{start:%d.%m.%Y %H:%M} - {start + step:%d.%m.%Y %H:%M}" for start, _ in rows]
    text = table(periods, [price for _, price in rows], f"{name},Price")
    series, said = run_import(tmp_path, text, OSLO, **PRICE, **options)
    assert series == hourly("2024-03-30 23:00", [(23 + n) % 24 for n in range(len(real) * minutes // 60)])
    assert f"from line {2 + 120 // minutes}, readings lie in an hour that the clocks skip" in said
