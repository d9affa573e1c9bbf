"""What an export says of itself: its unit, its zone, its missing readings, its resolution and its format."""

import pandas as pd
import pytest

from gridhelm.errors import InputError
from tests.files.builders import every, hourly, imported, make_site, row, run_import, table

OSLO = make_site(timezone="Europe/Oslo")
PRICE = {"series": "import_price", "unit": "per_MWh"}
NOON = ["2024-07-01 12:00", "2024-07-01 13:00"]


def nem12_day(date, value, flag="A"):
    return row(300, date, *[value] * 48, flag, "", "")


def nem12_channel(unit):
    return row(200, 4100000001, "E1", 1, "E1", "", 77, unit, 30, "")


@pytest.mark.parametrize(
    "text",
    [
        table(NOON, [500, 700], "time,value (Wh)"),
        table(NOON, [500, 700], "time,VALUE_WH"),
        table(NOON, [500, 700], "time,value\n,[Wh]"),
        table(NOON, ["500,Wh", "700,Wh"], "time,value,Unit"),
        table(NOON, ["500,WH", "0.7,kWh"], "time,value,unit_of_measurement"),
    ],
)
def test_the_files_unit_is_used_and_another_is_refused(tmp_path, text):
    assert imported(tmp_path, text, unit="") == [0.5, 0.7]
    for unit in ("kWh", "W"):
        with pytest.raises(InputError, match=f"is in Wh, but --unit is {unit}; .*--force-unit"):
            run_import(tmp_path, text, unit=unit)
    assert imported(tmp_path, text, unit="kW", force_unit=True)[0] == 500


@pytest.mark.parametrize("header", ["time,value [EUR/MWh]", "Prices in EUR/MWh\ntime,value"])
def test_a_prices_unit_is_checked(tmp_path, header):
    text = table(NOON, [50, 70], header)
    assert imported(tmp_path, text, **PRICE) == [0.05, 0.07]
    with pytest.raises(InputError, match="is in per_MWh, but --unit is per_kWh"):
        run_import(tmp_path, text, series="import_price", unit="per_kWh")


@pytest.mark.parametrize("name", ["value", "value kWh/h", "value W (kW)", "value w/ pump", "value of 5 kWp"])
def test_a_name_that_states_no_single_unit_needs_one(tmp_path, name):
    text = table(NOON, [1, 2], f"time,{name}")
    assert imported(tmp_path, text, unit="kW") == [1, 2]
    with pytest.raises(InputError, match="give --unit W, kW"):
        run_import(tmp_path, text, unit="")


def test_reactive_energy_is_no_load(tmp_path):
    with pytest.raises(InputError, match="is in KVARH, which is no unit of load_kw"):
        run_import(tmp_path, nem12_channel("KVARH") + nem12_day(20240115, 1), unit="kWh")


@pytest.mark.parametrize("opening", [row(100, "NEM12", 202401200000, "A", "B"), ""])
def test_nem12_has_its_own_units_and_null_intervals(tmp_path, opening):
    text = opening + nem12_channel("WH") + nem12_day(20240115, 500, "V")
    text += row(400, 1, 8, "A") + row(400, 9, 20, "N") + row(400, 21, 48, "S14")
    text += nem12_channel("KWH") + nem12_day(20240116, 1) + row(900)
    series, _ = run_import(tmp_path, text, unit="")
    assert series == hourly("2024-01-14 14:00", [1] * 4) | hourly("2024-01-15 00:00", [1] * 14 + [2] * 24)


def test_a_damaged_nem12_record_is_not_passed_over(tmp_path):
    text = nem12_channel("KWH") + nem12_day(20240115, 1) + nem12_day(20240116, 1).replace("300", "3OO")
    with pytest.raises(InputError, match="line 3: '3OO' is no kind of NEM12 record"):
        run_import(tmp_path, text, unit="")


def test_readings_flagged_as_missing_are_a_gap(tmp_path):
    text = every(60, ["1,OK", "0,Missing", "0,no data", "4,Estimated"]).replace("value", "value,Quality")
    assert imported(tmp_path, text, max_gap_minutes=0) == [1, 4]


@pytest.mark.parametrize("titles", ["", "Radiation database:\tPVGIS-SARAH3\n\nSlope: 30 deg.\n"])
def test_pvgis_gives_hours_in_utc(tmp_path, titles):
    text = titles + table(["20200701:1010", "20200701:1110"], [900, 1100], "time,P") + "\n\nP: power (W)\n"
    options = {"series": "pv_kw", "unit": "W", "columns": ("P",)}
    assert run_import(tmp_path, text, OSLO, **options)[0] == hourly("2020-07-01 10:00", [0.9, 1.1])


@pytest.mark.parametrize(
    ("title", "utc_hour"),
    [
        ("Time zone:,UTC", 12),
        ("All times are in UTC+3.", 9),
        ("# Units: time in UTC, local_time in Europe/London", 12),
        ("Timezone: Europe/London", 11),
        ("latitude,longitude,timezone\n59.9,10.7,GMT\n", 12),
        ("Radiation database:,PVGIS-ERA5", 12),
        ("Exported at 09:15 UTC", 10),
        ("Time zone: (UTC+01:00) Amsterdam", 10),
    ],
)
def test_a_zone_above_the_header(tmp_path, title, utc_hour):
    text = table(NOON, [1, 2], f"{title}\ntime,value")
    assert run_import(tmp_path, text, OSLO)[0] == hourly(f"2024-07-01 {utc_hour}:00", [1, 2])


@pytest.mark.parametrize("hours", [6, 24, 24 * 7])
@pytest.mark.parametrize("options", [{"unit": "kWh"}, {"unit": "kW"}, {"unit": "kWh", "counter": True}])
def test_long_totals_are_refused(tmp_path, hours, options):
    with pytest.raises(InputError, match=f"one reading for every {hours} hours"):
        run_import(tmp_path, every(60 * hours, [0, 20, 45, 61]), series="pv_kw", **options)


def test_a_price_may_hold_for_a_day(tmp_path):
    assert imported(tmp_path, every(1440, [100, 200]), **PRICE) == [0.1] * 24 + [0.2] * 24


def test_daily_totals_before_hourly_readings_are_left_out(tmp_path):
    times = [*pd.date_range("2024-01-01", periods=14), *pd.date_range("2024-01-15", periods=24, freq="h")]
    series, said = run_import(tmp_path, table(times, [48] * 14 + [1] * 24), unit="kWh")
    assert series == hourly("2024-01-15", [1] * 24)
    assert "Left out 672.00 kWh in 14 readings" in said


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("XML", '<?xml version="1.0"?>\n<feed><value>1</value></feed>'),
        ("XML", '\ufeff<Prices xmlns="urn:x">\n<Point>2024-01-15 00:00,1</Point></Prices>'),
        ("JSON", '{\n "data": [{"time": "2024-01-15 00:00", "value": 1}]}'),
        ("JSON", '[["2024-01-15 00:00", 1]]'),
        ("HTML", "\n<!DOCTYPE html><html><body>Please log in</body></html>"),
        ("HTML", "<table><tr><td>2024-01-15 00:00</td><td>1</td></tr></table>"),
    ],
)
def test_other_formats_are_named(tmp_path, name, text):
    with pytest.raises(InputError, match=f"this is {name}, and XML, JSON and HTML files are not read"):
        run_import(tmp_path, text)


@pytest.mark.parametrize("header", ["<time>,<value>", "[time],[value]", "[Meter 1]\ntime,value"])
def test_brackets_in_a_header_are_still_csv(tmp_path, header):
    assert imported(tmp_path, table(NOON, [1, 2], header)) == [1, 2]
