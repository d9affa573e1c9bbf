"""A CSV file or a workbook as rows of text, before anything is known of its layout."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError

from gridhelm.errors import InputError
from gridhelm_training.importing.options import ReadOptions

MAX_FILE_BYTES = 200_000_000
SEPARATORS = "\t;|,"
"""The comma is last, since it may also be a decimal mark."""
SAMPLE_LINES = 500
OTHER_FORMATS = {
    "HTML": re.compile(
        r"\s*(?=<).{0,1000}?<(!doctype html|html|head|body|meta)\b|\s*<(table|div)\b", re.I | re.S
    ),
    "XML": re.compile(r"\s*<(\?xml|!|[\w:.-]+(\s+[\w:.-]+=|>\s*<))"),
    "JSON": re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|-?[\d.]+\s*,))'),
}
"""By how a file begins, since portals also give these the name of a spreadsheet."""


@dataclass(frozen=True)
class Sheet:
    source: str
    rows: dict[float, list[str]]
    """By line number, with a fraction where one line became several rows. Empty rows are left out."""
    options: ReadOptions
    separator: str | None = None
    name: str | None = None

    def rows_below(self, header_line: float, width: int) -> Iterator[tuple[float, list[str]]]:
        """Filled up to that width."""
        return (
            (line, row + [""] * (width - len(row))) for line, row in self.rows.items() if line > header_line
        )


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def read_sheets(path: Path, options: ReadOptions) -> list[Sheet]:
    try:
        _refuse_oversize(path, path.stat().st_size)
        return _read_workbook(path, options) if is_workbook(path) else [_read_csv(path, options)]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None


def _refuse_oversize(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(f"{path}: holds more than {MAX_FILE_BYTES // 10**6} MB; split it into several files")


def _read_csv(path: Path, options: ReadOptions) -> Sheet:
    try:
        text = path.read_text(encoding=options.encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError:
        raise InputError(
            f"{path}: not {options.encoding} text; save it as UTF-8, "
            "or tell `gridhelm import` its encoding, such as --encoding cp1252"
        ) from None
    except LookupError:
        raise InputError(f"--encoding: {options.encoding!r} is not such as cp1252 or utf-16") from None
    for name, opening in OTHER_FORMATS.items():
        if opening.match(text):
            raise InputError(
                f"{path}: this is {name}, and XML, JSON and HTML files are not read; "
                "download the data as CSV or xlsx, or open it in a spreadsheet and save it so"
            )
    separator = _separator(text)
    return Sheet(str(path), dict(_csv_rows(path, text, separator)), options, separator)


def _separator(text: str) -> str:
    lines = [line for line in islice(io.StringIO(text), SAMPLE_LINES) if any(map(str.isdigit, line))]
    for separator in SEPARATORS:
        split = sum(separator in "".join(line.strip().split('"')[::2]) for line in lines)
        if split > len(lines) / 2:
            return separator
    return max(reversed(SEPARATORS), key="".join(lines).count)


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[tuple[float, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: not CSV ({error}); is a quote left open?") from None


def _read_workbook(path: Path, options: ReadOptions) -> list[Sheet]:
    import openpyxl  # slow to load, and most files are CSV

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            _refuse_oversize(path, sum(part.file_size for part in zipfile.ZipFile(file).infolist()))
            sheets = []
            for page in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                page.reset_dimensions()  # some writers state a wrong size, which would cut rows off
                cells = ([_cell_text(value) for value in row] for row in page.iter_rows(values_only=True))
                rows = ((line, row) for line, row in enumerate(cells, start=1) if "".join(row).strip())
                sheets.append(Sheet(f"{path}, sheet {page.title!r}", dict(rows), options, name=page.title))
            return sheets
    except (zipfile.BadZipFile, KeyError, ValueError, ParseError) as error:
        raise InputError(f"{path}: not an xlsx workbook ({error})") from None


def _cell_text(value: object) -> str:
    if isinstance(value, datetime):
        # Times made by filling a column down drift by milliseconds.
        return (value + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    if isinstance(value, timedelta):
        return "{}:{:02d}".format(*divmod(round(value.total_seconds() / 60), 60))
    return "" if value is None else str(value)
