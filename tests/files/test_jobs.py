"""The jobs file, and chargers' exports that become one."""

import re

import pytest

from gridhelm.errors import InputError
from gridhelm_training.importing.merge import import_series
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.inspection import job_warnings
from gridhelm_training.jobs import read_jobs
from tests.files.builders import make_site, plausible_history, write

LOADS = [{"name": "bay1", "max_kw": 11}, {"name": "bay2", "max_kw": 11}]
SITE = make_site(timezone="Europe/Berlin", flexible_loads=LOADS)
HEADER = "name,start,deadline,energy_kwh"
ROWS = [
    "bay1,2024-03-12T17:00:00Z,2024-03-13T06:00:00Z,20.5",
    "bay2,2024-03-12T18:00:00Z,2024-03-12T20:00:00Z,7.25",
]
CLEAN = "\n".join([HEADER, *ROWS, ""])
VISITS = """Session;Socket;Connected;Disconnected;Duration;Energy (Wh);Cost
1;A-7;12/03/2024 18:00;13/03/2024 07:00;13:00:00;20500;6,15
2;A-9;12/03/2024 19:00;12/03/2024 21:00;02:00:00;7250;2,18
"""
SOCKETS = ("A-7=bay1", "A-9=bay2")


def read(folder, text):
    return read_jobs(SITE, write(folder, text, "jobs.csv"))


def import_visits(folder, text, **options):
    request = ImportRequest(**({"series": "jobs", "unit": "Wh", "loads": SOCKETS} | options))
    report = import_series(write(folder, text), SITE, request, folder / "jobs.csv")
    return (folder / "jobs.csv").read_text(), "\n".join(report)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\n".join(["Jobs of March", "", HEADER, ",,,kWh", *ROWS[::-1], ROWS[0], "Total,,,27.75"]),
        "Name;Start;Deadline;Energy (kWh)\nBay 1;12/03/24 18:00;13/03/24 07:00;20,5 kWh\n"
        "BAY2;12/03/24 19:00;12/03/24 21:00;7,25 kWh",
    ],
)
def test_every_spelling_reads_as_the_clean_file(tmp_path, text):
    assert read(tmp_path, text).astype(str).to_numpy().tolist() == [
        ["bay1", "2024-03-12 17:00:00+00:00", "2024-03-13 06:00:00+00:00", "20.5"],
        ["bay2", "2024-03-12 18:00:00+00:00", "2024-03-12 20:00:00+00:00", "7.25"],
    ]


def test_a_file_without_jobs(tmp_path):
    jobs = read(tmp_path, HEADER)
    assert job_warnings(SITE, jobs, plausible_history()) == ["no past job of 'bay1', 'bay2'"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CLEAN.replace("bay2", "van"),
            "line 3: 'van' in column 'name' is no flexible load; the site file has",
        ),
        (CLEAN.replace("bay2", "bay1"), "line 3: starts before the deadline of the previous job of 'bay1'"),
        (CLEAN.replace("T20", "T16"), "line 3: '2024-03-12T16:00:00Z' in column 'deadline' is not after"),
        (CLEAN.replace("2024-03-12T18:00:00Z", ""), "line 3: '' in column 'start' is not a time"),
        (CLEAN.replace("7.25", "-7"), "line 3: '-7' in column 'energy_kwh' is not an energy"),
        (CLEAN.replace("20.5", "20500").replace("7.25", "7250"), "is energy_kwh in Wh?"),
        (CLEAN.replace("deadline", "end"), "no column 'deadline'"),
        (VISITS, "`gridhelm import --as jobs`"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"jobs\.csv.*{re.escape(message)}"):
        read(tmp_path, text)


def test_jobs_that_are_odd_beside_the_site_and_its_history(tmp_path):
    history = plausible_history()
    assert job_warnings(SITE, read(tmp_path, CLEAN), history) == []
    jobs = read(tmp_path, CLEAN.replace("7.25", "23"))
    assert job_warnings(SITE, jobs, history.drop(history.loc["2024-03-12 18:00Z":].index[:2])) == [
        "1 of 2 jobs ask for more than max_kw gives by their deadline",
        "1 of 2 jobs start where the history has no readings",
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (VISITS, {}),
        (VISITS.replace("A-7", "Bay 1").replace("A-9", "Bay 2"), {"loads": ()}),
        (
            "End date,End time,Start date,Start time,Bay,kWh\n2024-03-13,07:00,2024-03-12,18:00,bay1,20.5\n"
            "2024-03-12,21:00,2024-03-12,19:00,bay2,7.25",
            {"unit": "kWh"},
        ),
        (
            "time in,time 2,time out,id,sum Wh,used Wh\n1710262800,1710270000,1710309600,A-7,920500,20500\n"
            "1710266400,1710270000,1710273600,A-9,807250,7250",
            {"columns": ("plug-in=time in", "plug-out=out", "energy=used")},
        ),
    ],
)
def test_visits_become_jobs(tmp_path, text, options):
    assert import_visits(tmp_path, text, **options)[0] == CLEAN


@pytest.mark.parametrize(
    ("names", "first", "second"),
    [
        ("Meter start (kWh),Meter stop (kWh),Energy (kWh),Price/kWh", "10,30.5,20.5,0.3", "4,11.25,7.25,0.3"),
        ("Anfangszählerstand (kWh),Energie (kWh),Preis pro kWh", "10,20.5,0.3", "4,7.25,0.3"),
        ("Energy (K Wh),Price/K Wh", "20.5,0.3", "7.25,0.3"),
        ("Energy cost,Battery capacity (kWh),Charged (kWh)", "6,60,20.5", "2,60,7.25"),
        ("Meter start (Wh),Meter stop (Wh)", "1000,21500", "0,7250"),
    ],
)
def test_the_energy_of_a_visit_is_found_among_other_columns(tmp_path, names, first, second):
    text = f"Finished,Created,Point,{names}\n2024-03-13 07:00,2024-03-12 18:00,A-7,{first}\n"
    text += f"2024-03-12 21:00,2024-03-12 19:00,A-9,{second}\n,2024-03-14 19:00,A-9,{second}"
    assert import_visits(tmp_path, text, unit="")[0] == CLEAN


def test_visits_that_make_no_job_are_counted(tmp_path):
    more = "3;A-7;14/03/2024 18:00;;;900;\n4;A-9;14/03/2024 18:00;14/03/2024 18:01;;0;\n"
    more += "5;A-7;13/03/2024 06:00;13/03/2024 08:00;;900;\n"
    written, report = import_visits(tmp_path, VISITS + more)
    assert written == CLEAN
    assert "Left out 2 without energy" in report
    assert "Left out 1 that begin before" in report


def test_a_later_export_extends_and_corrects(tmp_path):
    import_visits(tmp_path, VISITS)
    later = "from,to,Wh\n2024-03-12 19:00,2024-03-12 21:00,8000\n2024-03-14 09:00,2024-03-14 10:00,1000"
    assert import_visits(tmp_path, later, loads=("bay2",))[0].splitlines()[1:] == [
        ROWS[0],
        ROWS[1].replace("7.25", "8.0"),
        "bay2,2024-03-14T08:00:00Z,2024-03-14T09:00:00Z,1.0",
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (VISITS, {"unit": "kWh"}, "is in Wh, but --unit is kWh"),
        (VISITS.replace(" (Wh)", ""), {"unit": "kWh"}, "is --unit kWh right?"),
        (VISITS, {"unit": "kW"}, "jobs takes Wh, kWh, MWh"),
        (VISITS, {"loads": ()}, "--load CHARGER=LOAD"),
        (VISITS, {"loads": SOCKETS[:1]}, "line 3: 'A-9' is no flexible load"),
        (VISITS, {"loads": ("van",)}, "--load: names no flexible load"),
        (VISITS, {"columns": ("Energy",)}, "ROLE=COLUMN"),
        (VISITS.replace("Cost", "Solar energy"), {}, "--column energy=COLUMN"),
        (VISITS + VISITS.replace(":00;1", ":30;1"), {"loads": ("bay1",)}, "its own flexible load"),
    ],
)
def test_a_failed_import_leaves_the_jobs_untouched(tmp_path, text, options, message):
    jobs = write(tmp_path, CLEAN, "jobs.csv")
    with pytest.raises(InputError, match=re.escape(message)):
        import_visits(tmp_path, text, **options)
    assert jobs.read_text() == CLEAN


def test_a_job_may_name_a_worth(tmp_path):
    text = f"{HEADER},worth_per_kwh\n{ROWS[0]},\n{ROWS[1]},0.12\n"
    assert read(tmp_path, text)["worth_per_kwh"].fillna(-1).tolist() == [-1, 0.12]
    with pytest.raises(InputError, match="unbalance_cost_per_kwh"):
        read(tmp_path, text.replace("0.12", "-1"))
