"""The rows and the column of an export that hold the wanted series."""

import re

from gridhelm.plant.errors import InputError
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.table import TextTable, name_key, quoted

SENSOR_NAME = re.compile(
    r"(entity|statistic|sensor|meter|device|channel|register|metric|tag|series)(id|name)?"
)
VALUE_NAMES = ("state", "value", "reading")


def select_rows(table: TextTable, request: ImportRequest) -> TextTable:
    if request.table is not None:
        if not (table.parts == request.table).any():
            raise InputError(f"{table.source}: no table {request.table}; it has {table.parts.max()}")
        table = table.where(table.parts == request.table)
    for condition in request.where:
        name, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where: write COLUMN=VALUE, not {condition!r}")
        column = table.find(name)
        if column is None:
            raise table.missing(name)
        keep = table.text(column) == value.strip()
        if not keep.any():
            raise InputError(f"{table.source}: no row has {quoted(value)}; {_holdings(table, column)}")
        table = table.where(keep)
    return table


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


def refuse_mixed_sensors(table: TextTable, value_column: int) -> None:
    for column, name in enumerate(table.names):
        is_label = column != value_column and SENSOR_NAME.fullmatch(name_key(name))
        if is_label and 1 < table.text(column).nunique() <= len(table.cells) / 2:
            raise InputError(
                f"{table.source}: holds several series; choose one with --where {quoted(name + '=...')}; "
                f"{_holdings(table, column)}"
            )


def _sensor_rows(table: TextTable, sensor: str) -> tuple[TextTable, int] | None:
    value_columns = [column for name in VALUE_NAMES if (column := table.find(name)) is not None]
    for column in range(len(table.names) if value_columns else 0):
        if (keep := table.text(column) == sensor).any() and not sensor.isdecimal():
            return table.where(keep), value_columns[0]
    return None


def _holdings(table: TextTable, column: int) -> str:
    values = table.text(column).unique()
    more = f" and {len(values) - 20:,} more" if len(values) > 20 else ""
    return f"column {quoted(table.names[column])} holds {', '.join(map(quoted, values[:20]))}{more}"
