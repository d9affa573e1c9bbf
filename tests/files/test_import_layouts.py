"""Exports in the shapes that meters, inverters and markets give them."""

import pandas as pd
import pytest

from gridhelm.errors import InputError
from tests.files.builders import every, hourly, imported, make_site, row, run_import, table, write

ROME, HELSINKI = make_site(timezone="Europe/Rome"), make_site(timezone="Europe/Helsinki")
HOURS = list(range(1, 25))
PERIODS = [f"{hour - 1:02d}:00-{hour % 24:02d}:00" for hour in HOURS]


@pytest.mark.parametrize(
    "times",
    [
        PERIODS,
        [f"{hour - 1}:00" for hour in HOURS],
        [f"{hour}:00" for hour in HOURS],
        [f"{hour % 24:02d}:00:00" for hour in HOURS],
    ],
)
def test_a_day_in_each_row(tmp_path, times):
    header, second_day = row("Day", *times, "Total"), [100 + hour for hour in HOURS]
    text = (
        "Meter 7\n" + header + row("13/01/2024", *HOURS, 300) + header + row("14/01/2024", *second_day, 2700)
    )
    series, _ = run_import(tmp_path, text, ROME, columns=(), unit="kWh")
    assert series == hourly("2024-01-12 23:00", HOURS + second_day)


@pytest.mark.parametrize("placeholder", ["", 0])
def test_a_days_row_has_a_cell_for_the_hour_that_is_skipped(tmp_path, placeholder):
    text = row("Day", *PERIODS) + row("2024-03-31", 1, 2, placeholder, *HOURS[3:])
    assert run_import(tmp_path, text, ROME)[0] == hourly("2024-03-30 23:00", [1, 2, *HOURS[3:]])


def test_a_fault_in_a_days_row_names_its_line(tmp_path):
    text = row("Day", *PERIODS) + row("2024-01-13", *HOURS) + row("2024-01-14", *HOURS[1:], "lots")
    with pytest.raises(InputError, match="line 3: 'lots'"):
        run_import(tmp_path, text)


def test_nem12_keeps_its_channels_apart_and_ignores_summer_time(tmp_path):
    def channel(suffix, kwh):
        days = [row(300, day, *[kwh] * 48, flag, "", "") for day, flag in ((20240115, "A"), (20240116, "N"))]
        return row(200, 4100000001, "E1B1", suffix, suffix, "", 77, "KWH", 30, "") + "".join(days)

    text = row(100, "NEM12", 202401200000, "A", "B") + channel("E1", 0.25) + channel("B1", 2) + row(900)
    sydney = make_site(timezone="Australia/Sydney")
    with pytest.raises(InputError, match=r"--where 'channel=\.\.\.'.*'E1', 'B1'"):
        run_import(tmp_path, text, sydney, columns=(), unit="kWh")
    series, _ = run_import(tmp_path, text, sydney, columns=("E1",), unit="kWh")
    assert series == hourly("2024-01-14 14:00", [0.5] * 24)
    with pytest.raises(InputError, match="line 3: does not fit the interval"):
        run_import(tmp_path, text.replace("KWH,30", "KWH,60"), sydney)


def test_a_typical_year_needs_a_year_and_is_in_standard_time(tmp_path):
    text = "Tilt:,20\n\nMonth,Day,Hour,value\n7,1,11,5\n7,1,12,6\nTotals, , ,11\n"
    with pytest.raises(InputError, match="--year"):
        run_import(tmp_path, text, ROME)
    assert run_import(tmp_path, text, ROME, year=2023)[0] == hourly("2023-07-01 10:00", [5, 6])


def test_the_parts_of_a_real_time_are_local(tmp_path):
    text = "Year,Month,Day,Hour,Minute,value\n2023,7,1,11,0,5\n2023,7,1,11,30,7\n"
    assert run_import(tmp_path, text, ROME)[0] == hourly("2023-07-01 09:00", [6])
    dated = "Zeit,Month,Day,Hour,value\n2023-07-01 11:00,7,1,11,5\n2023-07-01 12:00,7,1,12,7\n"
    assert imported(tmp_path, dated, ROME) == [5, 7]


@pytest.mark.parametrize(
    ("spelling", "options"),
    [
        ("%Y%m%d:%H%M", {}),
        ("%Y%m%d%H%M", {}),
        ("%Y%m%d,%H:%M", {}),
        ("%a %d %b %Y at %Hh", {"time_format": "%a %d %b %Y at %Hh"}),
        ("%y/%m/%d %H%M+0000", {"time_format": "%y/%m/%d %H%M%z"}),
        ("%d.%m. %H:%M", {"time_format": "%d.%m. %H:%M", "year": 2024}),
    ],
)
def test_other_spellings_of_time(tmp_path, spelling, options):
    times = pd.date_range("2024-02-29 22:00", periods=4, freq="h").strftime(spelling)
    text = table(times, [202411, 2, 3, 4], "day,clock,value" if "," in spelling else "time,value")
    assert run_import(tmp_path, text, **options)[0] == hourly("2024-02-29 22:00", [202411, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--time-format and --header-row"),
        ({"time_format": "%d %Hh"}, "--year"),
        ({"time_format": "%Y %Q"}, "--time-format: "),
        ({"encoding": "morse"}, "--encoding: 'morse'"),
    ],
)
def test_refusals_name_the_option(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_import(tmp_path, table(["day 1 at 3h", "day 1 at 4h"], [1, 2]), **options)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    export = write(tmp_path, "")
    export.write_text(every(60, [1, 2]).replace("value", "Zähler"), encoding)
    with pytest.raises(InputError, match=r"not UTF-8 .*--encoding"):
        run_import(tmp_path, export, columns=("Zähler",))
    assert imported(tmp_path, export, columns=("Zähler",), encoding=encoding) == [1, 2]


def test_a_table_that_describes_the_file_is_passed_over(tmp_path):
    about = "Meter,From,Until\n4711,2024-01-15,2024-01-16\n"
    assert imported(tmp_path, about + every(60, [1, 2])) == [1, 2]
    longer = about + "4712,2024-01-15,2024-01-16\n" + every(60, [3, 4]).replace("time", "From")
    with pytest.raises(InputError, match="--header-row"):
        run_import(tmp_path, longer)
    assert imported(tmp_path, longer, header_row=4) == [3, 4]


def test_a_stacked_header_names_a_column_by_any_of_its_lines(tmp_path):
    text = ";SN 1;SN 1\n;Yield;Power\n;Counter;Analog\nMM/dd/yyyy HH:mm;kWh;kW\n"
    text += "02/01/2024 10:00;500;1\n02/01/2024 11:00;501;2\n"
    assert run_import(tmp_path, text, columns=("Power",))[0] == hourly("2024-02-01 10:00", [1, 2])


def test_only_the_last_rows_may_be_totals_without_a_label(tmp_path):
    assert imported(tmp_path, every(60, [1, 2]) + "\n\n,3\n") == [1, 2]
    with pytest.raises(InputError, match="line 3: '' in column 'time' is not a time"):
        run_import(tmp_path, every(60, [1, 2, 3]).replace("2024-01-15 01:00:00", ""))


def test_columns_without_numbers_need_no_choice(tmp_path):
    text = table(["2024-01-15 00:00,7,ok,", "2024-01-15 01:00,7,ok,"], [1, 2], "time,Meter ID,note,kW 2,kW 1")
    assert imported(tmp_path, text, columns=()) == imported(tmp_path, text, columns=("kW",)) == [1, 2]


@pytest.mark.parametrize("unit", ["kW", "kWh"])
def test_tariff_registers_take_turns(tmp_path, unit):
    times, names = pd.date_range("2024-01-15", periods=24, freq="h"), ["night"] * 7 + ["day"] * 16 + ["night"]
    pairs = list(zip(names, HOURS, strict=True))
    wide = table(times, [f"{kw}," if name == "day" else f",{kw}" for name, kw in pairs], "time,day,night")
    assert imported(tmp_path, wide, columns=("day", "night"), unit=unit) == HOURS
    long = table(
        [*times, *times], [f"{n},{kw}" for n, kw in pairs] + ["fed in,9"] * 24, "time,register,value"
    )
    assert imported(tmp_path, long, where=("register=day", "register=night"), unit=unit) == HOURS
    both = imported(tmp_path, long, where=("register=day", "register=fed in"), unit=unit)
    assert both[7:23] == [kw + 9 for kw in HOURS[7:23]]


def test_meters_that_report_in_turn_are_added_and_not_mixed(tmp_path):
    text = every(15, ["1,", ",10"] * 8).replace("value", "a,b")
    assert imported(tmp_path, text, columns=("a", "b")) == [11, 11]


@pytest.mark.parametrize(
    ("name", "utc_hour"), [("MTU (CET/CEST)", 10), ("Time EET", 9), ("Time (Europe/London)", 11), ("West", 9)]
)
def test_a_zone_by_name_in_the_header(tmp_path, name, utc_hour):
    text = table(["2024-07-01 12:00", "2024-07-01 13:00"], [1, 2], f"{name},value")
    assert run_import(tmp_path, text, HELSINKI)[0] == hourly(f"2024-07-01 {utc_hour}:00", [1, 2])


def test_a_label_tells_which_of_a_doubled_hour_is_meant(tmp_path):
    times = ["26/10/2025 02:00 (CET) - 26/10/2025 03:00", "26/10/2025 03:00 - 26/10/2025 04:00"]
    assert run_import(tmp_path, table(times, [1, 2]), ROME)[0] == hourly("2025-10-26 01:00", [1, 2])


def test_other_labels_count_only_in_their_own_zone(tmp_path):
    text = table(["2024-11-03 01:00 CDT", "2024-11-03 01:00 CST"], [1, 2])
    with pytest.raises(InputError, match=r"line 2: .*--timezone"):
        run_import(tmp_path, text, ROME)
    assert run_import(tmp_path, text, timezone="America/Chicago")[0] == hourly("2024-11-03 06:00", [1, 2])


@pytest.mark.parametrize("midnight", ["2024-01-16 00:00", "2024-01-15 24:00", "2024-01-15 00:00"])
@pytest.mark.parametrize("order", [1, -1])
def test_days_that_close_at_midnight_are_stamped_at_ends(tmp_path, midnight, order):
    times = [*(f"2024-01-15 {hour}:00" for hour in HOURS[:-1]), midnight]
    assert run_import(tmp_path, table(times[::order], HOURS[::order]))[0] == hourly("2024-01-15", HOURS)


def test_a_day_that_opens_at_a_quarter_past_need_not_be_whole(tmp_path):
    assert run_import(tmp_path, every(15, [1, 2, 3, 6], start="2024-01-15 00:15"))[0] == hourly(
        "2024-01-15", [3]
    )


def test_a_markets_day_on_a_clock_an_hour_ahead_is_not_taken_for_ends(tmp_path):
    text = every(60, HOURS, start="2024-01-15 01:00")
    series, said = run_import(tmp_path, text, HELSINKI, series="import_price", unit="per_kWh")
    assert series == hourly("2024-01-14 23:00", HOURS)
    assert "--stamps end" in said


@pytest.mark.parametrize(("stamps", "first"), [("start", "2024-01-15 01:00"), ("end", "2024-01-15 00:00")])
def test_hours_from_one_oclock_that_stop_within_a_day_are_refused_until_told(tmp_path, stamps, first):
    text, site = every(60, [1, 2], start="2024-01-15 01:00"), make_site(timezone="UTC")
    with pytest.raises(InputError, match="--stamps start or --stamps end"):
        run_import(tmp_path, text, site)
    series, said = run_import(tmp_path, text, site, stamps=stamps)
    assert series == hourly(first, [1, 2])
    assert "warning" not in said


@pytest.mark.parametrize(("at_three", "kw", "report"), [("-", 7, "none: 1."), (3, 3, "Left out: 1.")])
def test_a_stray_row_in_the_skipped_hour_is_reported(tmp_path, at_three, kw, report):
    times = [f"2024-03-31 {clock}" for clock in ("01:00", "01:30", "02:00", "03:00", "03:30")]
    site = make_site(timezone="Europe/Rome", step_minutes=30)
    series, said = run_import(tmp_path, table(times, [1, 2, 7, at_three, 4], "Start,value"), site)
    assert list(series.values()) == [1, 2, kw, 4]
    assert "from line 4" in said
    assert report in said


def test_a_log_of_outages_holds_each_state_until_the_next(tmp_path):
    times = ["2024-01-15 00:00", "2024-01-18 00:10", "2024-01-18 02:20", "2024-01-18 04:00"]
    text = table(times, ["on", "off", "on", "off"])
    assert imported(tmp_path, text, series="grid_available", unit="")[:76] == [1] * 72 + [0, 0, 1, 1]
