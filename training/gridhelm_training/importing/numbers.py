"""A column of numbers, with a decimal point or a decimal comma, or of on and off."""

import re
import unicodedata

import numpy as np
import pandas as pd

from gridhelm_training.importing.options import DecimalMark
from gridhelm_training.importing.spelling import NO_VALUE, SWITCH
from gridhelm_training.importing.table import TextTable

_FORMAT = r"[-+]?(?:(?:\d+|[1-9]\d{0,2}(?:[%s ']\d{3})+)(?:[%s]\d*)?|[%s]\d+)(?:e[-+]?\d+)?"
FORMATS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(_FORMAT % (",", ".", ".")),
    "comma": re.compile(_FORMAT % (".", ",", ",")),
}
TO_PYTHON = {"point": str.maketrans("", "", ", '"), "comma": str.maketrans(",", ".", ". '")}
SIGNS = str.maketrans("−\N{RIGHT SINGLE QUOTATION MARK}", "-'", "$€£")


def read_numbers(table: TextTable, column: int, unit: str = "") -> "pd.Series[float]":
    """By line; NaN where a cell says that there is no value. A cell may end with the unit."""
    codes, distinct = pd.factorize(table.cells[column])
    cells = [_tidy(cell).removesuffix(unit.lower()).strip() for cell in distinct.tolist()]
    mark = table.options.decimal or _proven_mark(cells) or _customary_mark(table, column, cells)
    parsed = np.array([_parse(cell, mark) for cell in cells], dtype=float)
    numbers = pd.Series(parsed[codes], table.cells.index)
    table.refuse(numbers.abs() == np.inf, column, f"is not a number (with a decimal {mark})")
    return numbers


def read_switch(table: TextTable, column: int) -> "pd.Series[float]":
    """1 for on and 0 for off, by line; NaN where a cell says that there is no value."""
    words = table.text(column).str.lower().str.replace(r"^([01])[.,]0*$", r"\1", regex=True)
    meanings = dict.fromkeys(NO_VALUE, np.nan) | SWITCH
    if (words == "available").any():  # otherwise 'unavailable' is a sensor that did not answer
        meanings["unavailable"] = 0.0
    table.refuse(~words.isin(meanings), column, "is not 1 or 0, true or false, yes or no, on or off")
    return words.map(meanings).astype(float)


def _tidy(cell: str) -> str:
    if not cell.isascii() or "$" in cell:
        cell = unicodedata.normalize("NFKC", cell).translate(SIGNS)
    return cell.strip().lower()


def _parse(cell: str, mark: DecimalMark) -> float:
    """Infinity stands for a cell that cannot be read."""
    if FORMATS[mark].fullmatch(cell):
        return float(cell.translate(TO_PYTHON[mark]))
    return np.nan if cell in NO_VALUE else np.inf


def _proven_mark(cells: list[str]) -> DecimalMark | None:
    """That of the first cell which reads only one way, as 0,5 does and 1,234 does not."""
    for cell in cells:
        fitting = [mark for mark, pattern in FORMATS.items() if pattern.fullmatch(cell)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _customary_mark(table: TextTable, column: int, cells: list[str]) -> DecimalMark:
    customary: DecimalMark = "comma" if table.separator == ";" else "point"
    other_sign = "." if customary == "comma" else ","
    if not any(other_sign in cell and FORMATS[customary].fullmatch(cell) for cell in cells):
        return customary
    neighbours = [_tidy(cell) for other in range(len(table.names)) for cell in table.sample(other)]
    proven = _proven_mark(neighbours)
    if proven is None:
        table.refuse(
            table.text(column).str.contains(other_sign, regex=False),
            column,
            "may hold decimals or thousands; tell `gridhelm import` with --decimal point or --decimal comma",
        )
    return proven or customary
