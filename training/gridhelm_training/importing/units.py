"""The unit of a column: what the file states, checked against what the user says."""

import re
from dataclasses import dataclass

import pandas as pd

from gridhelm.errors import InputError
from gridhelm_training.importing.numbers import read_numbers
from gridhelm_training.importing.request import UNITS, ImportRequest, known_unit
from gridhelm_training.importing.spelling import name_key
from gridhelm_training.importing.table import TextTable, quoted

UNIT_COLUMN = re.compile(r"units?(ofmeasure(ment)?)?|uom|einheit|eenheid|unité|enhet")
UNIT_IN_TEXT = re.compile(
    r"(?:(?P<per>/|per|pro)[ _]?|(?<![^\W_]))(?P<unit>(?:[km] ?)?(?:wh?|varh?|vah))(?![^\W_]| ?/)",
    re.IGNORECASE,
)
OVERRIDE = "if the file is wrong, add --force-unit"


@dataclass(frozen=True)
class Amounts:
    values: "pd.Series[float]"
    """By line, in kW, kWh or money per kWh."""
    unit: str
    """The first row's, as the file had it."""


def read_amounts(table: TextTable, column: int, request: ImportRequest) -> Amounts:
    """With no --unit, each row has the unit that the file states. With one, the file must not contradict."""
    statements = _statements(table, column, request)
    units = {text: _unit(table, column, text, request) for text in statements.unique()}
    first = next(iter(units.values()), request.unit)
    if len({UNITS[unit][0] for unit in units.values()}) > 1:
        raise InputError(f"{table.source}: mixes power and energy; choose one of them with --where")
    scales = statements.map({text: UNITS[unit][1] for text, unit in units.items()}).astype(float)
    return Amounts(read_numbers(table, column, first) * scales, first)


def _statements(table: TextTable, column: int, request: ImportRequest) -> "pd.Series[str]":
    """By line, the text that may state the unit: the column's heading, or else a column of units."""
    heading = f"{table.names[column]} {table.unit_row[column]}"
    if not _units_in(heading):
        for other, name in enumerate(table.names):
            if UNIT_COLUMN.fullmatch(name_key(name)):
                return table.text(other)
        if request.is_price:  # a market's title, such as 'Prices in EUR/MWh', holds for all its columns
            heading = " ".join(unit for unit in _units_in(" ".join(table.titles)) if "per_" in unit)
    return pd.Series(heading, table.cells.index, dtype=object)


def _units_in(text: str) -> list[str]:
    named = (
        ("per_" if match["per"] else "") + match["unit"].replace(" ", "")
        for match in UNIT_IN_TEXT.finditer(text)
    )
    return list(dict.fromkeys(known_unit(unit) or unit for unit in named))


def _unit(table: TextTable, column: int, statement: str, request: ImportRequest) -> str:
    stated = [] if request.force_unit else _units_in(statement)
    if request.is_price:  # 'Price kWh' is a price per kWh too
        stated = [f"per_{unit.removeprefix('per_')}" for unit in stated if unit.endswith("Wh")]
    label = f"{table.source}: column {quoted(table.names[column])}"
    given = known_unit(request.unit)
    if given and (given in stated or not stated):
        return given
    if len(stated) == 1 and stated[0] not in request.fitting_units:
        raise InputError(f"{label} is in {stated[0]}, which is no unit of {request.series}; {OVERRIDE}")
    if given:
        raise InputError(f"{label} is in {stated[0]}, but --unit is {given}; {OVERRIDE}")
    if len(stated) != 1:
        raise InputError(f"{label} states no single unit; give --unit {', '.join(request.fitting_units)}")
    return stated[0]
