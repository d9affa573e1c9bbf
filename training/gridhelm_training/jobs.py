"""The jobs file: what each flexible load was asked for in the past."""

from pathlib import Path

import pandas as pd

from gridhelm.errors import InputError
from gridhelm.plant.site import MAX_KW, Site
from gridhelm_training.history import write_table
from gridhelm_training.importing.clock import read_moments
from gridhelm_training.importing.numbers import read_numbers
from gridhelm_training.importing.options import PLAIN_FILE
from gridhelm_training.importing.spelling import name_key
from gridhelm_training.importing.table import TextTable, dated_rows, quoted, table_headed
from gridhelm_training.past_jobs import WORTH

JOB_COLUMNS = ("name", "start", "deadline", "energy_kwh")
WRONG_UNIT_RATIO = 20
"""Jobs that typically ask for this many times what their load can take are not in kWh."""


def read_jobs(site: Site, path: Path) -> pd.DataFrame:
    """The JOB_COLUMNS and any WORTH, with times in UTC, sorted by start. No two jobs of one load overlap."""
    return jobs_in(site, jobs_table(path))


def jobs_table(path: Path) -> TextTable:
    if (table := table_headed(path, JOB_COLUMNS, PLAIN_FILE)) is None:
        raise InputError(
            f"{path}: a jobs file has the columns {', '.join(JOB_COLUMNS)}; "
            "`gridhelm import --as jobs` makes one from a charger's export"
        )
    return dated_rows(table, table.column("start"))


def jobs_in(site: Site, table: TextTable) -> pd.DataFrame:
    name, start, deadline, energy = map(table.column, JOB_COLUMNS)
    names = load_names(site, table.text(name))
    table.refuse(names.isna(), name, f"is no flexible load; {list_loads(site)}")
    columns = [names, *read_moments(table, [start, deadline], site.zone), read_numbers(table, energy, "kWh")]
    jobs = pd.DataFrame(dict(zip(JOB_COLUMNS, columns, strict=True)))
    table.refuse(jobs["deadline"] <= jobs["start"], deadline, "is not after the job's start")
    table.refuse(~jobs["energy_kwh"].between(0, MAX_KW), energy, f"is not an energy from 0 to {MAX_KW:g} kWh")
    if (worth := table.find(WORTH)) is not None:
        jobs[WORTH], most = read_numbers(table, worth), site.unbalance_cost_per_kwh
        complaint = f"is not from 0 to below the site's unbalance_cost_per_kwh of {most:g}"
        table.refuse((jobs[WORTH] < 0) | (jobs[WORTH] >= most), worth, complaint)
    jobs = jobs.drop_duplicates().sort_values("start", kind="stable")
    if (overlaps := overlapping(jobs)).any():
        load = quoted(jobs["name"][overlaps].iloc[0])
        raise table.error(overlaps.idxmax(), f"starts before the deadline of the previous job of {load}")
    refuse_wrong_unit(site, jobs, f"{table.source}: is energy_kwh in Wh?")
    return jobs.reset_index(drop=True)


def write_jobs(jobs: pd.DataFrame, path: Path) -> None:
    write_table(jobs.to_csv(index=False, lineterminator="\n", date_format="%Y-%m-%dT%H:%M:%SZ"), path)


def load_names(site: Site, text: "pd.Series[str]") -> "pd.Series[str]":
    """The flexible load that each text names, in any letter case and spacing. NaN for none."""
    exact = {load.name: load.name for load in site.flexible_loads}
    keys = pd.Series(list(exact), [name_key(name) for name in exact], dtype=object)
    alike = keys[~keys.index.duplicated(keep=False) & (keys.index != "")]
    return text.map({cell: exact.get(cell, alike.get(name_key(cell))) for cell in text.unique()})


def list_loads(site: Site) -> str:
    names = ", ".join(quoted(load.name) for load in site.flexible_loads[:20])
    return f"the site file has {names or 'no [[flexible_loads]]'}{', ...' * (len(site.flexible_loads) > 20)}"


def overlapping(jobs: pd.DataFrame) -> "pd.Series[bool]":
    """Of jobs sorted by start, those that begin before an earlier one of their load is due."""
    return jobs["start"] < jobs.groupby("name")["deadline"].cummax().groupby(jobs["name"]).shift()


def job_hours(jobs: pd.DataFrame) -> "pd.Series[float]":
    return pd.to_timedelta(jobs["deadline"] - jobs["start"]).dt.total_seconds() / 3600


def share_of_full_power(site: Site, jobs: pd.DataFrame) -> "pd.Series[float]":
    """Above 1 for a job that cannot be finished."""
    max_kw = jobs["name"].map({load.name: load.max_kw for load in site.flexible_loads}).astype(float)
    return jobs["energy_kwh"] / (max_kw * job_hours(jobs))


def refuse_wrong_unit(site: Site, jobs: pd.DataFrame, question: str) -> None:
    if len(jobs) and (ratio := share_of_full_power(site, jobs).median()) > WRONG_UNIT_RATIO:
        raise InputError(f"{question} A typical job asks for {ratio:,.0f} times what its load's max_kw gives")
