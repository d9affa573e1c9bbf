"""A charger's export of past visits, as jobs: a visit is due at plug-out, and asks for what it took."""

import re
from pathlib import Path

import pandas as pd

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.importing.clock import read_moments
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.selection import holdings, select_column, select_rows
from gridhelm_training.importing.spelling import NO_VALUE, NUMBER_LIKE
from gridhelm_training.importing.table import TextTable, quoted, read_table, time_columns
from gridhelm_training.importing.units import read_amounts
from gridhelm_training.jobs import (
    JOB_COLUMNS,
    jobs_in,
    jobs_table,
    list_loads,
    load_names,
    overlapping,
    refuse_wrong_unit,
    write_jobs,
)
from gridhelm_training.overview import describe_jobs

ROLES = ("charger", "plug-in", "plug-out", "energy")
ENERGY_NAME = re.compile(r"nerg|(?<![a-z])k?wh|kwh$", re.IGNORECASE)
NOT_DELIVERED = re.compile(
    r"(/|per|pro)[ _]?k? ?wh|%|cost|kosten|price|preis|fee\b|capacit|kapazit|request", re.IGNORECASE
)
METER_NAME = re.compile(
    r"meter(?!ed)|z(ä|ae)hler|compteur|conta[dtg]|metro|mätar|måler|reading", re.IGNORECASE
)
MAX_OVERLAPPING_SHARE = 0.1


def import_visits(export: Path, site: Site, request: ImportRequest, into: Path) -> list[str]:
    """Creates or extends the jobs file. A visit replaces a job of the same load and start."""
    table = select_rows(read_table(export, request), request)
    visits = _read_visits(table, site, request)
    jobs = visits[(visits["energy_kwh"] > 0) & (visits["deadline"] > visits["start"])]
    if jobs.empty:
        raise InputError(f"{export}: no visit has both energy and a plug-out after its plug-in")
    refuse_wrong_unit(
        site,
        jobs,
        f"{export}: is --unit {request.unit} right?" if request.unit else f"{export}: is its unit right?",
    )
    notes = [f"Read {len(table.cells):,} visits."]
    if idle := len(table.cells) - len(jobs):
        notes.append(f"Left out {idle:,} without energy, or without a plug-out after their plug-in.")
    jobs = pd.concat(
        [*_earlier_jobs(site, into), jobs.drop_duplicates().assign(is_new=True)], ignore_index=True
    )
    is_replaced = jobs.duplicated(["name", "start"], keep="last") & jobs.pop("is_new").isna()
    jobs = jobs[~is_replaced].sort_values(["start", "name"], kind="stable")
    overlaps = overlapping(jobs)
    if overlaps.sum() > max(1, MAX_OVERLAPPING_SHARE * len(visits)):
        raise InputError(
            f"{export}: {overlaps.sum():,} visits begin before the last at their load has ended; "
            "give each socket its own flexible load, and name their column with --column charger=COLUMN"
        )
    if overlaps.any():
        notes.append(f"Left out {overlaps.sum():,} that begin before the last at their load has ended.")
    write_jobs(jobs[~overlaps], into)
    return [*notes, f"Wrote {into}.", *describe_jobs(site, jobs[~overlaps])]


def _earlier_jobs(site: Site, path: Path) -> list[pd.DataFrame]:
    if not path.exists() or path.stat().st_size == 0:
        return []
    table = jobs_table(path)
    if sum(map(bool, table.names)) > len(JOB_COLUMNS):
        raise InputError(f"{path}: extending it would lose all columns but {', '.join(JOB_COLUMNS)}")
    return [jobs_in(site, table)]


def _read_visits(table: TextTable, site: Site, request: ImportRequest) -> pd.DataFrame:
    """Those that have both their times."""
    named = _named_columns(table, request)
    times = [named[role] for role in ("plug-in", "plug-out") if role in named]
    if len(times) < 2 and len(times := time_columns(table)) != 2:
        raise _ask_for(table, "plug-in=COLUMN --column plug-out")
    energies = [named["energy"]] if "energy" in named else _energy_columns(table)
    for column in times:
        table = table.where(~table.text(column).str.lower().isin(NO_VALUE))
    start, deadline = read_moments(table, times, site.zone)
    if not {"plug-in", "plug-out"} <= set(named) and (start > deadline).mean() > 0.5:
        start, deadline = deadline, start
    energy_kwh, *other_reading = (read_amounts(table, column, request).values for column in energies)
    if other_reading:
        energy_kwh = (other_reading[0] - energy_kwh).abs()
    names = _loads(table, site, request, named.get("charger"))
    columns = [names, start, deadline, energy_kwh.round(6)]
    return pd.DataFrame(dict(zip(JOB_COLUMNS, columns, strict=True)))


def _energy_columns(table: TextTable) -> list[int]:
    """The energy of each visit or, failing that, the meter's readings before and after it."""
    energies = [
        column
        for column, name in enumerate(table.names)
        if ENERGY_NAME.search(name) and not NOT_DELIVERED.search(name) and table.mostly(column, NUMBER_LIKE)
    ]
    meters = [column for column in energies if METER_NAME.search(table.names[column])]
    delivered = [column for column in energies if column not in meters]
    if len(delivered) == 1 or (not delivered and len(meters) == 2):
        return delivered or meters
    raise _ask_for(table, "energy")


def _named_columns(table: TextTable, request: ImportRequest) -> dict[str, int]:
    named = {}
    for choice in request.columns:
        role, _, name = choice.partition("=")
        if role not in ROLES:
            raise InputError(f"--column: for jobs, write ROLE=COLUMN with one of {', '.join(ROLES)}")
        named[role] = select_column(table, name)[1]
    return named


def _loads(table: TextTable, site: Site, request: ImportRequest, column: int | None) -> "pd.Series[str]":
    """Each visit's flexible load: the only one named, or that of its charger."""
    by_charger = dict(choice.rpartition("=")[::2] for choice in request.loads)
    if load_names(site, pd.Series(list(by_charger.values()), dtype=object)).isna().any():
        raise InputError(f"--load: names no flexible load; {list_loads(site)}")
    if list(by_charger) == [""]:
        return load_names(site, pd.Series(by_charger[""], table.cells.index))

    def loads_in(column: int) -> "pd.Series[str]":
        return load_names(site, table.text(column).map(lambda charger: by_charger.get(charger, charger)))

    advice = (
        f"name each charger's with --load CHARGER=LOAD, or one for all with --load LOAD; {list_loads(site)}"
    )
    if column is None:
        fitting = [other for other in range(len(table.names)) if loads_in(other).notna().any()]
        if len(fitting) > 1:
            raise _ask_for(table, "charger")
        if not fitting:
            raise InputError(f"{table.source}: no column names a flexible load; {advice}")
        column = fitting[0]
    if (unknown := (loads := loads_in(column)).isna()).any():
        charger = quoted(table.text(column)[unknown].iloc[0])
        raise table.error(
            unknown.idxmax(), f"{charger} is no flexible load; {advice}; {holdings(table, column)}"
        )
    return loads


def _ask_for(table: TextTable, role: str) -> InputError:
    return InputError(f"{table.source}: choose with --column {role}=COLUMN from {table.listing}")
