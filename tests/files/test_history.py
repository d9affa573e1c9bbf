import re

import pandas as pd
import pytest

from gridhelm.errors import InputError
from gridhelm_training.history import read_history, write_history
from tests.files.builders import GRID, make_site, plausible_history, write

HEADER = "timestamp,load_kw,pv_kw,import_price,export_price"
ROWS = ["2024-01-15T00:00:00Z,1200.5,0,0.25,0.1", "2024-01-15T01:00:00Z,2.125,3.5,-0.5,-0.75"]
CLEAN = "\n".join([HEADER, *ROWS, ""])
VALUES = [[1200.5, 0, 0.25, 0.1], [2.125, 3.5, -0.5, -0.75]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(folder, text, **site):
    return read_history(write(folder, text, "history.csv"), make_site(**site))


SPELLINGS = {
    "clean": CLEAN,
    "mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and points": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "typeset minus": CLEAN.replace(",-", ",−"),
    "headers as words": CLEAN.replace(HEADER, "Timestamp , Load (kW), PV kW, IMPORT PRICE, Export price"),
    "title": "Plant 7\nExported,2024-02-01 10:00\nMeter,4711\n\n" + CLEAN,
    "units row": CLEAN.replace(HEADER, HEADER + "\n,kW,kW,EUR/kWh,EUR/kWh"),
    "empty rows and columns": CLEAN.replace("\n", ",,\n\n,,,,\n"),
    "total": CLEAN + "Total,1202.625,3.5,,\n",
    "newest first": "\n".join([HEADER, *ROWS[::-1]]),
    "pasted twice": CLEAN + CLEAN,
    "unnamed time column": CLEAN.removeprefix("timestamp"),
    "mixed offsets": CLEAN.replace("T00:00:00Z", "T05:30:00+05:30").replace("15T01:00:00Z", "14 20:00-0500"),
    "day first": CLEAN.replace("2024-01-15T", "15/01/2024 ").replace(":00Z", ""),
    "month first": CLEAN.replace("2024-01-15T00:00:00Z", "1/15/24 12:00 AM").replace(
        "2024-01-15T01:00:00Z", "1/15/24 1:00 AM"
    ),
    "month name": CLEAN.replace("2024-01-15T", "15 Jan 2024 "),
    "date and time apart": CLEAN.replace("timestamp", "date,time").replace("15T", "15,"),
    "Unix time": CLEAN.replace("2024-01-15T00:00:00Z", "1705276800").replace(
        "2024-01-15T01:00:00Z", "1705280400"
    ),
    "spreadsheet days": CLEAN.replace("2024-01-15T00:00:00Z", "45306").replace(
        "2024-01-15T01:00:00Z", "45306.04167"
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(tmp_path, spelling):
    history = read(tmp_path, SPELLINGS[spelling])
    assert history.to_numpy().tolist() == VALUES
    assert [start.isoformat() for start in history.index] == [f"2024-01-15T0{h}:00:00+00:00" for h in (0, 1)]


def test_workbook_with_a_cover_sheet(tmp_path):
    rows = pd.DataFrame(VALUES, columns=HEADER.split(",")[1:])
    rows.insert(0, "timestamp", pd.to_datetime(["2024-01-15 00:00:00.000", "2024-01-15 00:59:59.995"]))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"About": ["Plant 7"]}).to_excel(book, sheet_name="Cover")
        rows.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert read_history(tmp_path / "book.xlsx", make_site()).to_numpy().tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (HEADER, "found no rows"),
        ("\n".join(ROWS), "line 1: there is no header"),
        (CLEAN.replace("3.5", "lots"), "line 3: 'lots' in column 'pv_kw' is not a number"),
        (CLEAN.replace("3.5", "inf"), "line 3: 'inf' in column 'pv_kw' is not a number"),
        (CLEAN.replace("3.5", "1e9"), "line 3: '1e9' in column 'pv_kw' is beyond"),
        (CLEAN.replace("3.5", "-3.5"), "line 3: '-3.5' in column 'pv_kw' is too far below 0"),
        (CLEAN.replace("3.5", "3,5"), "line 3: more cells than the header's 5"),
        (CLEAN.replace("3.5", '"3.5'), "line 3: not CSV"),
        (
            CLEAN.replace("01-15T01", "02-30T01"),
            "line 3: '2024-02-30T01:00:00Z' in column 'timestamp' is not a real",
        ),
        (CLEAN.replace("2024-01-15T00:00:00Z", "noon"), "line 2: 'noon' in column 'timestamp' is not a time"),
        (CLEAN.replace("2024-01-15T01:00:00Z", "noon"), "line 3: 'noon' in column 'timestamp' is not a time"),
        (
            CLEAN + "timestamp,pv_kw,load_kw\n2024-01-15T02:00Z,1,2",
            "line 4: a second table with other columns",
        ),
        (CLEAN + "2024-01-1x", "line 4: '2024-01-1x'"),
        (
            CLEAN.replace("01:00:00Z", "01:00:00"),
            "line 3: '2024-01-15T01:00:00' in column 'timestamp' has no UTC",
        ),
        (
            CLEAN.replace("T01:00", "T00:15"),
            "line 3: '2024-01-15T00:15:00Z' in column 'timestamp' is not on the",
        ),
        (CLEAN.replace("T01", "T00"), "line 3: has the same time as line 2"),
        (
            CLEAN.replace("2024-01-15T", "01/02/2024 "),
            "line 2: '01/02/2024' may have the day or the month first",
        ),
        (CLEAN.replace("pv_kw", "PV"), "no column 'pv_kw'; if 'PV' is meant"),
        (CLEAN.replace("pv_kw", "Load kW"), "fits more than one column"),
        (CLEAN.replace("export_price", "note"), "no column 'export_price'"),
        ("time,power\n2024-01-15,1", "no column 'load_kw'; the columns are 'time', 'power'"),
        (CLEAN.replace(",0,", ",,").replace("3.5", ""), "pv_kw has no values"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"history\.csv.*{re.escape(message)}"):
        read(tmp_path, text)


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_history(tmp_path / "absent.csv", make_site())
    with pytest.raises(InputError, match="not an xlsx workbook"):
        read_history(write(tmp_path, CLEAN, "text.xlsx"), make_site())
    with (tmp_path / "huge.csv").open("w") as file:
        file.truncate(200_000_001)
    with pytest.raises(InputError, match="more than 200 MB"):
        read_history(tmp_path / "huge.csv", make_site())


def test_rows_coarser_than_the_step_are_refused(tmp_path):
    write_history(plausible_history(1), tmp_path / "history.csv")
    with pytest.raises(InputError, match="60 minutes or more apart, but the site's step is 15"):
        read_history(tmp_path / "history.csv", make_site(step_minutes=15))


def test_an_island_ignores_prices_even_if_broken(tmp_path):
    history = read(tmp_path, CLEAN.replace("0.25", "free"), grid=None)
    assert history.to_numpy().tolist() == [[1200.5, 0, 0, 0], [2.125, 3.5, 0, 0]]


@pytest.mark.parametrize(
    ("grid", "export_price"), [({"export_price_factor": 0.5}, 0.2), ({"export_limit_kw": 0}, 0)]
)
def test_absent_columns_follow_from_the_site(tmp_path, grid, export_price):
    history = read(tmp_path, "timestamp,load_kw,import_price\n2024-01-15T00:00Z,3,0.4", grid=GRID | grid)
    assert history.to_numpy().tolist() == [[3, 0, 0.4, export_price]]


def test_a_given_export_price_beats_the_factor(tmp_path):
    history = read(tmp_path, CLEAN.replace("-0.75", ""), grid=GRID | {"export_price_factor": 0.5})
    assert history["export_price"].tolist() == [0.1, -0.25]


def test_standby_draw_is_no_production(tmp_path):
    assert read(tmp_path, CLEAN.replace(",0,", ",-0.02,"))["pv_kw"].tolist() == [0, 3.5]


@pytest.mark.parametrize("nothing", ["", "-", "NaN", "unavailable"])
def test_a_row_with_an_empty_cell_is_a_gap(tmp_path, nothing):
    assert read(tmp_path, CLEAN.replace("1200.5", nothing)).to_numpy().tolist() == VALUES[1:]


@pytest.mark.parametrize("offset", ["+05:30", ""])
def test_whole_local_hours_in_a_half_hour_zone(tmp_path, offset):
    history = read(tmp_path, CLEAN.replace("Z", offset), timezone="Asia/Kolkata")
    assert list(history.index.strftime("%d %H:%M")) == ["14 18:30", "14 19:30"]


def test_writing_and_reading_back_is_exact(tmp_path):
    history = plausible_history(2)
    write_history(history, tmp_path / "history.csv")
    again = read_history(tmp_path / "history.csv", make_site())
    assert again.to_numpy().tolist() == history.to_numpy().tolist()
    assert list(again.index) == list(history.index)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_descriptor):
        raise OSError(28, "No space left on device")

    path = write(tmp_path, CLEAN)
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        write_history(plausible_history(1), path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, CLEAN)]


def with_grid(*cells):
    rows = (f"2024-01-15T0{hour}:00Z,1,0.2,0.1,{cell}" for hour, cell in enumerate(cells))
    return "\n".join(["timestamp,load_kw,import_price,export_price,Grid available", *rows])


@pytest.mark.parametrize(
    "cells", [(1, 0), (1.0, 0.0), ("TRUE", "False"), ("yes", "No"), ("", "off"), ("available", "unavailable")]
)
def test_outages_as_users_spell_them(tmp_path, cells):
    assert read(tmp_path, with_grid(*cells))["grid_available"].tolist() == [1, 0]


def test_a_sensor_that_is_unavailable_is_no_outage(tmp_path):
    assert read(tmp_path, with_grid("on", "unavailable"))["grid_available"].tolist() == [1, 1]
    with pytest.raises(InputError, match="line 3: '230' in column 'Grid available' is not 1 or 0"):
        read(tmp_path, with_grid(1, 230))
