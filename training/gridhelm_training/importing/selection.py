"""The rows and the column of an export that hold the wanted series."""

import re
from collections import defaultdict

import pandas as pd

from gridhelm.errors import InputError
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.spelling import NUMBER_LIKE, name_key
from gridhelm_training.importing.stamps import numbering_column
from gridhelm_training.importing.table import TextTable, quoted, time_columns

SENSOR_NAME = re.compile(
    r"(entity|statistic|sensor|meter|device|channel|register|metric|tag|series)(id|name)?"
)
VALUE_NAMES = ("state", "value", "reading")
QUALITY_NAME = re.compile(r"(data|read(ing)?)?(quality|status|qualität|kvalitet)(flag|code|method)?")
NO_DATA = ("n", "null", "missing", "nodata", "invalid", "bad", "fehlt", "fehlend", "mangler")


def select_rows(table: TextTable, request: ImportRequest) -> TextTable:
    if request.table is not None:
        if not (table.parts == request.table).any():
            raise InputError(f"{table.source}: no table {request.table}; it has {table.parts.max()}")
        table = table.where(table.parts == request.table)
    for column, values in conditions(table, request).items():
        text = table.text(column)
        for value in values:
            if not (text == value).any():
                raise InputError(f"{table.source}: no row has {quoted(value)}; {holdings(table, column)}")
        table = table.where(text.isin(values))
    return table


def flagged_missing(table: TextTable) -> "pd.Series[bool]":
    """The rows whose quality flag says that there was no reading. Meters often write a 0 there."""
    missing = pd.Series(False, table.cells.index)
    for column, name in enumerate(table.names):
        if QUALITY_NAME.fullmatch(name_key(name)):
            flags = table.text(column)
            missing |= flags.isin([flag for flag in flags.unique() if name_key(flag) in NO_DATA])
    return missing


def conditions(table: TextTable, request: ImportRequest) -> dict[int, list[str]]:
    """By column, the values that --where lets through."""
    values = defaultdict(list)
    for condition in dict.fromkeys(request.where):
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where: write COLUMN=VALUE, not {condition!r}")
        values[table.column(name)].append(value.strip())
    return values


def select_columns(table: TextTable, names: tuple[str, ...]) -> list[tuple[TextTable, list[int]]]:
    """Grouped by the rows that they share. With no name, the only column of numbers."""
    if not names:
        labels = {*time_columns(table), numbering_column(table), *_label_columns(table)}
        others = [column for column in range(len(table.names)) if column not in labels]
        numeric = [column for column in others if len(others) == 1 or table.mostly(column, NUMBER_LIKE)]
        if len(numeric) != 1:
            raise InputError(f"{table.source}: choose a --column from {table.listing}")
        return [(table, numeric)]
    chosen = [select_column(table, name) for name in names]
    if len({(rows.cells.index[0], column) for rows, column in chosen}) < len(chosen):
        raise InputError(f"{table.source}: --column names the same column more than once")
    whole = [column for rows, column in chosen if rows is table]
    return [(table, whole)] * bool(whole) + [(rows, [column]) for rows, column in chosen if rows is not table]


def select_column(table: TextTable, name: str) -> tuple[TextTable, int]:
    """By its name, a sensor's name in a long file, its number, or a part of its name that no other has."""
    column = table.find(name, partly=True) if name in table.names else table.find(name)
    if column is None and (sensor := _sensor_rows(table, name)):
        return sensor
    if column is None and name.isdecimal() and 1 <= int(name) <= len(table.names):
        column = int(name) - 1
    if column is None and (column := table.find(name, partly=True)) is None:
        raise table.missing(name)
    return table, column


def _label_columns(table: TextTable) -> list[int]:
    return [column for column, name in enumerate(table.names) if SENSOR_NAME.fullmatch(name_key(name))]


def refuse_mixed_sensors(table: TextTable, chosen: list[int]) -> None:
    """`chosen` are the columns that the user has named, for their values or in --where."""
    for column in _label_columns(table):
        if column not in chosen and 1 < table.text(column).nunique() <= len(table.cells) / 2:
            name = table.names[column]
            raise InputError(
                f"{table.source}: holds several series; choose one with --where {quoted(name + '=...')}; "
                f"{holdings(table, column)}"
            )


def _sensor_rows(table: TextTable, sensor: str) -> tuple[TextTable, int] | None:
    value_columns = [column for name in VALUE_NAMES if (column := table.find(name)) is not None]
    for column in range(len(table.names) if value_columns else 0):
        if (keep := table.text(column) == sensor).any() and not sensor.isdecimal():
            return table.where(keep), value_columns[0]
    return None


def holdings(table: TextTable, column: int) -> str:
    values = table.text(column).unique()
    more = f" and {len(values) - 20:,} more" if len(values) > 20 else ""
    return f"column {quoted(table.names[column])} holds {', '.join(map(quoted, values[:20]))}{more}"
