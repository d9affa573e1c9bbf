"""The jobs file: what each flexible load was asked for in the past."""

from pathlib import Path

import pandas as pd

from gridhelm.plant.errors import InputError
from gridhelm.plant.site import MAX_KW, Site
from gridhelm_training.importing.clock import read_moments
from gridhelm_training.importing.numbers import read_numbers
from gridhelm_training.importing.options import PLAIN_FILE
from gridhelm_training.importing.table import quoted, table_headed

JOB_COLUMNS = ("name", "start", "deadline", "energy_kwh")


def read_jobs(site: Site, path: Path) -> pd.DataFrame:
    """The JOB_COLUMNS, with times in UTC, sorted by start. No two jobs of one load overlap."""
    if (table := table_headed(path, JOB_COLUMNS, PLAIN_FILE)) is None:
        raise InputError(
            f"{path}: a jobs file has the columns {', '.join(JOB_COLUMNS)}; "
            "`gridhelm import --as jobs` makes one from a charger's export"
        )
    name, start, deadline, energy = map(table.column, JOB_COLUMNS)
    starts, deadlines = read_moments(table, [start, deadline], site.zone)
    columns = [table.text(name), starts, deadlines, read_numbers(table, energy)]
    jobs = pd.DataFrame(dict(zip(JOB_COLUMNS, columns, strict=True)))
    table.refuse(jobs["deadline"] <= jobs["start"], deadline, "is not after the job's start")
    table.refuse(~jobs["energy_kwh"].between(0, MAX_KW), energy, f"is not an energy from 0 to {MAX_KW:g} kWh")
    jobs = jobs.drop_duplicates().sort_values("start", kind="stable")
    if (overlaps := jobs["start"] < jobs.groupby("name")["deadline"].shift()).any():
        load = quoted(jobs["name"][overlaps].iloc[0])
        raise table.error(overlaps.idxmax(), f"starts before the deadline of the previous job of {load}")
    return jobs.reset_index(drop=True)
