"""Finding a series in an export, and what happens to the history."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from gridhelm.errors import InputError
from gridhelm_training.importing.merge import import_series
from gridhelm_training.importing.request import ImportRequest
from tests.files.builders import every, imported, make_site, run_import, write

LONG = """entity_id,state,last_changed
sensor.load,1,2024-01-15T00:00:00.000Z
sensor.pv,7,2024-01-15T00:00:01.000Z
sensor.load,2,2024-01-15T01:00:00.000Z
sensor.pv,8,2024-01-15T01:00:01.000Z
"""
WIDE = "time,Import T1 [kW],Import T2 [kW]\n2024-01-15 00:00,1,10\n2024-01-15 01:00,2,20\n"


def test_a_long_file_needs_a_sensor(tmp_path):
    with pytest.raises(InputError, match=r"--where .*'sensor\.load', 'sensor\.pv'"):
        run_import(tmp_path, LONG, columns=("state",))
    assert imported(tmp_path, LONG, columns=("state",), where=("entity_id=sensor.load",)) == [1, 2]
    assert imported(tmp_path, LONG, columns=("sensor.pv",)) == pytest.approx([7, 8], abs=0.001)


@pytest.mark.parametrize(
    ("columns", "kw"),
    [(("Import T1 [kW]",), [1, 2]), (("t2",), [10, 20]), (("3",), [10, 20]), (("T1", "T2"), [11, 22])],
)
def test_ways_to_name_columns(tmp_path, columns, kw):
    assert imported(tmp_path, WIDE, columns=columns) == kw


def test_tables_for_the_same_time_need_a_choice(tmp_path):
    text = (
        f"=====\n Sent\n{every(60, [1, 2])}\n\n=====\nBlock:, 2024-01-15 00:00 for 1 day\n{every(60, [3, 4])}"
    )
    with pytest.raises(InputError, match="holds 2 tables, so choose one with --table"):
        run_import(tmp_path, text)
    assert imported(tmp_path, text, table=2) == [3, 4]


def test_workbook_sheets(tmp_path):
    times = pd.date_range("2024-01-15", periods=2, freq="h")
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"time": times, "value": [1.125, 2.125]}).to_excel(book, sheet_name="East", index=False)
        apart = {"date": times.date, "time": times.time, "value": [3, 4]}
        pd.DataFrame(apart).to_excel(book, sheet_name="West", index=False)
    assert imported(tmp_path, tmp_path / "book.xlsx") == [1.125, 2.125]
    assert imported(tmp_path, tmp_path / "book.xlsx", sheet="west") == [3, 4]


def test_extending_keeps_other_rows_and_columns(tmp_path):
    old = "timestamp;note;load_kw;import_price\n2024-01-14T23:00Z;new meter;9,5;\n2024-01-15T00:00Z;;9;0,3\n"
    history = write(tmp_path, old, "history.csv")
    _, report = run_import(tmp_path, every(60, [1, 2]), make_site(grid=None))
    assert history.read_text().splitlines() == [
        "timestamp,load_kw,import_price,note",
        "2024-01-14T23:00:00Z,9.5,,new meter",
        "2024-01-15T00:00:00Z,1.0,0.3,",
        "2024-01-15T01:00:00Z,2.0,,",
    ]
    assert "Earlier values replaced: 1." in report


def test_extending_does_not_garble_notes_in_another_encoding(tmp_path):
    (tmp_path / "history.csv").write_bytes("timestamp,load_kw,note\n2024-01-15,1,Zähler".encode("cp1252"))
    with pytest.raises(InputError, match=r"history.csv: not UTF-8"):
        run_import(tmp_path, every(60, [1, 2]))


def test_gross_load_from_a_net_meter(tmp_path):
    run_import(tmp_path, every(60, [5, 6, 7]))
    assert imported(tmp_path, every(60, [1, 2, 3]), add=True, factor=-1) == [4, 4, 4]


def test_a_sum_has_a_gap_where_a_term_has(tmp_path):
    run_import(tmp_path, every(60, [5, 6, 7]))
    assert imported(tmp_path, every(60, [1, "", 3]), add=True, max_gap_minutes=0) == [6, 10]


def test_series_of_different_years_get_the_shift_that_joins_them(tmp_path):
    run_import(tmp_path, every(60, [1, 2], start="2019-01-01"))
    _, report = run_import(tmp_path, every(60, [1, 2], start="2024-01-02"), series="pv_kw")
    assert "--shift-weeks -261" in report


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ("Export",)}, "no column 'Export'; the columns are"),
        ({"columns": ("Import",)}, "fits more than one column"),
        ({"columns": ()}, "choose a --column"),
        ({"columns": ("time",)}, "is not a number"),
        ({"columns": ("T1", "Import T1")}, "more than once"),
        ({"series": "load"}, "did you mean 'load_kw'"),
        ({"unit": "per_kWh"}, "load_kw takes W, kW"),
        ({"counter": True}, "needs a unit of energy"),
        ({"fee": 0.1}, "prices only"),
        ({"factor": float("nan")}, "finite"),
        ({"factor": 1e9}, "beyond the limit"),
        ({"series": "pv_kw", "factor": -1}, "--factor -1"),
        ({"series": "pv_kw", "add": True}, "no values at the export's times"),
        ({"timezone": "Mars/Base"}, "--timezone"),
        ({"shift_weeks": 5000}, "outside the years"),
        ({"where": ("time=never",)}, "no row has 'never'"),
        ({"table": 2}, "no table 2"),
        ({"sheet": "Data"}, "no sheet 'Data'"),
    ],
)
def test_a_failed_import_leaves_the_history_untouched(tmp_path, options, message):
    run_import(tmp_path, every(60, [5, 6]))
    before = (tmp_path / "history.csv").read_bytes()
    with pytest.raises(InputError, match=message):
        run_import(tmp_path, WIDE, **({"columns": ("T1",)} | options))
    assert (tmp_path / "history.csv").read_bytes() == before
    assert sorted(file.name for file in tmp_path.iterdir()) == ["export.csv", "history.csv"]


def test_another_kind_of_file_is_not_overwritten(tmp_path):
    other = write(tmp_path, WIDE, "history.csv")
    with pytest.raises(InputError, match="not a plain history"):
        run_import(tmp_path, every(60, [1, 2]))
    assert other.read_text() == WIDE


def test_imports_at_the_same_time_all_arrive(tmp_path):
    export, history = write(tmp_path, every(60, [1, 2])), tmp_path / "history.csv"
    units = {"load_kw": "kW", "pv_kw": "kW", "import_price": "per_kWh", "export_price": "per_kWh"}
    requests = [ImportRequest(series, unit, ("value",)) for series, unit in units.items()]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda request: import_series(export, make_site(), request, history), requests))
    assert history.read_text().splitlines()[2] == "2024-01-15T01:00:00Z,2.0,2.0,2.0,2.0"
