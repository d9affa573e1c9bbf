"""The table within a sheet: its header, its dated rows, and its columns by name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Self

import pandas as pd

from gridhelm.errors import InputError
from gridhelm_training.importing.layouts import readings_of
from gridhelm_training.importing.options import ReadOptions
from gridhelm_training.importing.sheet import SAMPLE_LINES, Sheet, read_sheets
from gridhelm_training.importing.spelling import COUNTED_TIME, NUMBER_LIKE, STAMP, SUMMARY, SWITCH, name_key

TIME_NAME = re.compile(
    r"time|date|datum|zeit|tijd|stamp|epoch|start|created|finished|^ts$|^last_", re.IGNORECASE
)
LAYOUT_ADVICE = "`gridhelm import` can be told more with --time-format and --header-row"
MAX_UNLABELLED_TOTALS = 3
UNIT = re.compile(r"[\[(]?(-|[kM]?Wh?|[$€£%]|\S+/[kM]Wh|EUR|USD)[\])]?", re.IGNORECASE)


def quoted(text: object) -> str:
    """Someone else's text, short and safe to print."""
    return repr(str(text)[:80])


def line_number(row_label: object) -> int:
    return int(float(str(row_label)))


@dataclass(frozen=True)
class TextTable:
    source: str
    separator: str | None
    options: ReadOptions
    names: list[str]
    captions: list[str]
    """Each name with the lines stacked right above it, where an inverter says what a column holds."""
    unit_row: list[str]
    """Each column's cell in a row of units below the header, or nothing."""
    titles: list[str]
    """The lines above the header."""
    cells: pd.DataFrame
    """Text, indexed by line number; the columns are numbered from 0. One more holds what overflows."""
    parts: "pd.Series[int]"
    """For each row, how many times the header has stood above it."""

    @classmethod
    def below(cls, sheet: Sheet, header_line: float) -> Self:
        header = [name.strip() for name in sheet.rows[header_line]]
        width = len(header)
        body = {
            line: [*row[:width], "".join(row[width:])] for line, row in sheet.rows_below(header_line, width)
        }
        cells = pd.DataFrame(list(body.values()), list(body), range(width + 1), dtype=object)
        stack = [header]
        while len(above := sheet.rows.get(header_line - len(stack), [])) == width:
            stack.insert(0, above)
        captions = [" ".join(words).strip() for words in zip(*stack, strict=True)]
        is_header = (cells.iloc[:, :width] == sheet.rows[header_line]).all(axis="columns")
        first_row = [cell.strip() for cell in next(iter(body.values()), [""] * width)[:width]]
        is_reading = any(STAMP.fullmatch(cell) or NUMBER_LIKE.fullmatch(cell) for cell in first_row)
        table = cls(
            source=sheet.source,
            separator=sheet.separator,
            options=sheet.options,
            names=header,
            captions=captions,
            unit_row=[""] * width if is_reading else first_row,
            titles=_titles(sheet, header_line),
            cells=cells,
            parts=is_header.cumsum() + 1,
        )
        return table.where(~is_header)

    def where(self, keep: "pd.Series[bool]") -> Self:
        return replace(self, cells=self.cells[keep], parts=self.parts[keep])

    def text(self, column: int) -> "pd.Series[str]":
        return pd.Series(
            [cell.strip() for cell in self.cells[column].tolist()], self.cells.index, dtype=object
        )

    def sample(self, column: int) -> list[str]:
        """The column's first cells that hold something."""
        return list(islice(filter(None, map(str.strip, self.cells[column])), SAMPLE_LINES))

    def mostly(self, column: int, pattern: re.Pattern[str]) -> bool:
        cells = self.sample(column)
        return sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells) / 3

    def error(self, line: object, message: str) -> InputError:
        return InputError(f"{self.source}, line {line_number(line)}: {message}")

    def refuse(self, wrong: "pd.Series[bool]", column: int, complaint: str) -> None:
        """Raise an error about the first wrong cell, if there is one."""
        if wrong.any():
            line = wrong.idxmax()
            cell = quoted(str(self.cells[column][wrong.index[wrong]].iloc[0]).strip())
            raise self.error(line, f"{cell} in column {quoted(self.names[column])} {complaint}")

    def refuse_extra_cells(self) -> None:
        """In a CSV file they mean that the columns have slipped; in a workbook they are side notes."""
        if self.separator and (filled := self.text(len(self.names)) != "").any():
            raise self.error(
                filled.idxmax(),
                f"more cells than the header's {len(self.names)}; "
                f"does a number or a text hold a {self.separator!r} without quotes?",
            )

    def find(self, name: str, *, partly: bool = False) -> int | None:
        """The column with that name or, if `partly` allows it, with a name that contains it."""
        key = name_key(name)
        found = [column for column, known in enumerate(self.names) if known == name]
        alike = [column for column, known in enumerate(self.names) if key and name_key(known) == key]
        if partly:
            alike = (
                found or alike or self._containing(key, self.names) or self._containing(key, self.captions)
            )
        if len(alike) > 1:
            names = ", ".join(f"{quoted(self.captions[column])} (column {column + 1})" for column in alike)
            raise InputError(f"{self.source}: {quoted(name)} fits more than one column: {names}")
        return alike[0] if alike else None

    def _containing(self, key: str, names: list[str]) -> list[int]:
        """Columns of numbers, if there are any, as a portal also exports columns that it leaves empty."""
        columns = [column for column, name in enumerate(names) if key and key in name_key(name)]
        return [column for column in columns if self.mostly(column, NUMBER_LIKE)] or columns

    def column(self, name: str, *, partly: bool = False) -> int:
        if (column := self.find(name, partly=partly)) is None:
            raise self.missing(name)
        return column

    def missing(self, name: str) -> InputError:
        return InputError(f"{self.source}: no column {quoted(name)}; the columns are {self.listing}")

    @property
    def listing(self) -> str:
        return ", ".join(quoted(caption) for caption in self.captions if caption)


def _titles(sheet: Sheet, header_line: float) -> list[str]:
    """Each line as one text. A row of names above a row of values also gives 'name: value' for each."""
    rows = [row for line, row in islice(sheet.rows.items(), SAMPLE_LINES) if line < header_line]
    pairs = (zip(*two, strict=True) for two in pairwise(rows) if len(two[0]) == len(two[1]) > 2)
    return [*(" ".join(row) for row in rows), *map(": ".join, chain.from_iterable(pairs))]


def read_table(path: Path, options: ReadOptions) -> TextTable:
    """The dated rows of a CSV file, or of the first sheet that has any."""
    for sheet in chain.from_iterable(map(readings_of, _chosen_sheets(path, options))):
        for pattern in (STAMP, COUNTED_TIME):
            header_line = options.header_row or _header_line(sheet, pattern)
            if header_line and header_line in sheet.rows:
                table = TextTable.below(sheet, header_line)
                if columns := time_columns(table):
                    # A visit that is still under way has no time in one of its columns.
                    return dated_rows(table, max(columns, key=lambda column: len(table.sample(column))))
    raise InputError(
        f"{path}: found no rows with a time, such as {options.time_format or '2024-01-31 13:00'}, and a "
        f"number under a header; {LAYOUT_ADVICE}"
    )


def table_headed(path: Path, names: Sequence[str], options: ReadOptions) -> TextTable | None:
    """The rows below the first line that has two of these names."""
    keys = set(map(name_key, names))
    for sheet in _chosen_sheets(path, options):
        for line, row in islice(sheet.rows.items(), SAMPLE_LINES):
            if len(keys.intersection(map(name_key, row))) >= 2:
                table = TextTable.below(sheet, line)
                table.refuse_extra_cells()
                return table
    return None


def _chosen_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    sheets, wanted = read_sheets(path, options), options.sheet
    if not any(sheet.rows for sheet in sheets):
        raise InputError(f"{path}: the file is empty")
    chosen = [s for s in sheets if wanted is None or name_key(s.name or "") == name_key(wanted)]
    if not chosen:
        names = ", ".join(quoted(sheet.name) for sheet in sheets if sheet.name) or "none"
        raise InputError(f"{path}: no sheet {quoted(wanted)}; its sheets: {names}")
    return chosen


def time_columns(table: TextTable) -> list[int]:
    """The columns of dates. A plain number counts as a time only under a name that says so."""
    return [
        column
        for column, name in enumerate(table.names)
        if table.mostly(column, STAMP) or (TIME_NAME.search(name) and table.mostly(column, COUNTED_TIME))
    ]


def _header_line(sheet: Sheet, time_pattern: re.Pattern[str]) -> float | None:
    """The last line of names above the first readings. One row under other names only describes the file."""
    above: list[tuple[float, list[str]]] = []
    undated_top = header = None
    for line, row in sheet.rows.items():
        cells = [cell.strip() for cell in row if cell.strip()]
        others = [cell for cell in cells if not time_pattern.fullmatch(cell)]
        has_number = any(NUMBER_LIKE.fullmatch(cell) or cell.lower() in SWITCH for cell in others)
        if len(others) < len(cells):
            if has_number and above:
                names = above[-2] if _ends_with_units(above) else above[-1]
                if header and (names == header or len(names[1]) in (1, len(header[1]))):
                    break
                header = names
            undated_top = undated_top or (line if has_number else None)
        elif any(map(str.isalpha, "".join(cells))) and len(row) > 1 and not _is_broken_reading(cells):
            above.append((line, cells))
    if undated_top and not header:
        raise InputError(f"{sheet.source}, line {undated_top}: there is no header above the readings")
    return header[0] if header else None


def _is_broken_reading(cells: list[str]) -> bool:
    return sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in cells) >= max(1, len(cells) - 1)


def _ends_with_units(above: list[tuple[float, list[str]]]) -> bool:
    last = above[-1][1]
    is_units = any(map(UNIT.fullmatch, last)) and not any(map(TIME_NAME.search, last))
    return is_units and len(above) > 1 and len(above[-2][1]) >= len(last)


def dated_rows(table: TextTable, column: int) -> TextTable:
    """Drops titles, units and totals, but no row that looks like a reading."""
    text, pattern = table.text(column), COUNTED_TIME if table.mostly(column, COUNTED_TIME) else STAMP
    dated = pd.Series([bool(pattern.fullmatch(cell)) for cell in text.tolist()], text.index, dtype=bool)
    in_footer = ~dated[::-1].cummax()[::-1]
    is_total = in_footer & (text == "") & (in_footer.sum() <= MAX_UNLABELLED_TOTALS)
    is_total &= not any(map(STAMP.fullmatch, table.cells[is_total].to_numpy().ravel()))
    if not (dated | is_total).all():
        _refuse_undated_readings(table.where(~(dated | is_total)), column)
    table = table.where(dated)
    table.refuse_extra_cells()
    return table


def _refuse_undated_readings(undated: TextTable, column: int) -> None:
    cells, label = undated.cells.map(str.strip), undated.text(column)
    has_number = cells.map(lambda cell: bool(NUMBER_LIKE.fullmatch(cell))).any(axis="columns")
    is_summary = cells.map(lambda cell: bool(SUMMARY.match(cell))).any(axis="columns")
    broken = label.str.match(r"\d") | (has_number & ~is_summary)
    undated.refuse(broken, column, f"is not a time such as 2024-01-31 13:00; {LAYOUT_ADVICE}")
    is_header = cells.isin([name for name in undated.names if name and not UNIT.fullmatch(name)]).any(
        axis="columns"
    )
    if is_header.any():
        raise undated.error(
            is_header.idxmax(),
            "a second table with other columns; save each in its own file, "
            "or have `gridhelm import` start at it with --header-row",
        )
