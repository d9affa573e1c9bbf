"""Other layouts, rewritten as one reading a row with its time in a usual spelling."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd

from gridhelm.errors import InputError
from gridhelm_training.importing.hours import with_clock_times
from gridhelm_training.importing.sheet import SAMPLE_LINES, Sheet
from gridhelm_training.importing.spelling import CLOCK_CELL, STAMP, SUMMARY, YEARS, name_key

Rows = Iterator[tuple[float, list[str]]]
PVGIS_FORMAT = "%Y%m%d:%H%M"
COMPACT_FORMATS = (PVGIS_FORMAT, "%Y%m%dT%H%M%S", "%Y%m%d %H%M", "%Y%m%d%H%M", "%Y%m%d")
TIME_PARTS = ("year", "month", "day", "hour", "minute")
MIN_TIMES_IN_HEADER = 12
NEM12_OTHER_RECORDS = ("100", "400", "500", "900")


def readings_of(sheet: Sheet) -> Iterator[Sheet]:
    """Ways to read the sheet, the likeliest first."""
    sheet = _one_reading_a_row(with_clock_times(sheet))
    if stated := sheet.options.time_format:
        yield from _with_time_format(sheet, stated)
        return
    yield sheet
    for time_format in COMPACT_FORMATS:
        yield from _with_time_format(sheet, time_format)


def _one_reading_a_row(sheet: Sheet) -> Sheet:
    for line, row in islice(sheet.rows.items(), SAMPLE_LINES):
        keys = [name_key(cell) for cell in row]
        times = [column for column, cell in enumerate(row) if CLOCK_CELL.fullmatch(cell.strip())]
        if keys[:2] == ["100", "nem12"] or _opens_nem12_channel(keys):
            return replace(sheet, rows=dict(_nem12(sheet, line - 0.5)))
        if len(times) >= MIN_TIMES_IN_HEADER:
            return replace(sheet, rows=dict(_day_per_row(sheet, line, times)))
        if {"month", "day", "hour"} <= set(keys) and not _has_dates(sheet, line):
            parts = {part: keys.index(part) for part in TIME_PARTS if part in keys}
            return replace(sheet, rows=dict(_joined_time_parts(sheet, line, parts)))
    return sheet


def _has_dates(sheet: Sheet, header_line: float) -> bool:
    cells = [cell.strip() for _, row in islice(sheet.rows_below(header_line, 0), 3) for cell in row]
    return any(map(STAMP.fullmatch, cells)) or "timestamp" in map(name_key, sheet.rows[header_line])


def _day_per_row(sheet: Sheet, header_line: float, times: list[int]) -> Rows:
    header = sheet.rows[header_line]
    kept = [column for column, name in enumerate(header) if column not in times and not SUMMARY.match(name)]
    yield header_line, [*(header[column] for column in kept), "time", "value"]
    for line, row in sheet.rows_below(header_line, len(header)):
        labels, overflow = [row[column] for column in kept], row[len(header) :]
        for column in times if row != header else ():
            yield line + column / len(header), [*labels, header[column], row[column], *overflow]


def _opens_nem12_channel(keys: list[str]) -> bool:
    """Some retailers leave out the 100 record above it."""
    return len(keys) > 8 and keys[0] == "200" and keys[7].endswith(("wh", "varh")) and keys[8].isdecimal()


def _nem12_null_intervals(sheet: Sheet, header_line: float) -> dict[float, set[int]]:
    """By a 300 record's line, the intervals (from 0) that the 400 records below it flag N, for no data."""
    nulls: dict[float, set[int]] = {}
    of_day: set[int] = set()
    for line, row in sheet.rows_below(header_line, 4):
        kind, first, last, quality = (cell.strip() for cell in row[:4])
        if kind == "300":
            of_day = nulls[line] = set()
        elif kind == "400" and quality.upper().startswith("N"):
            if not (first.isdecimal() and last.isdecimal() and int(last) <= 1440):
                raise InputError(f"{sheet.source}, line {line}: a 400 record must number its intervals")
            of_day.update(range(int(first) - 1, int(last)))
    return nulls


def _nem12(sheet: Sheet, header_line: float) -> Rows:
    """Australia's meter format: a 200 record names a channel, and each 300 record holds one of its days."""
    yield header_line, ["date (UTC+10:00)", "time", "meter", "channel", "unit", "value"]
    labels, minutes, nulls = [], 0, _nem12_null_intervals(sheet, header_line)
    for line, row in sheet.rows_below(header_line, 9):
        if row[0] == "200":
            labels, minutes = [row[1], row[4], row[7]], int(row[8]) if row[8].isdecimal() else 0
        elif row[0] == "300":
            count = 1440 // minutes if minutes else 0
            quality = "".join(row[2 + count : 3 + count])
            if not count or not quality[:1].isalpha():
                raise InputError(f"{sheet.source}, line {line}: does not fit the interval of a 200 record")
            date = f"{row[1][:4]}-{row[1][4:6]}-{row[1][6:]}"
            for place, value in enumerate(row[2 : 2 + count]):
                is_null = quality.upper().startswith("N") or place in nulls[line]
                clock = "{}:{:02d}".format(*divmod(place * minutes, 60))
                yield line + place / count, [date, clock, *labels, "" if is_null else value]
        elif row[0] not in NEM12_OTHER_RECORDS:
            raise InputError(f"{sheet.source}, line {line}: {row[0][:20]!r} is no kind of NEM12 record")


def _joined_time_parts(sheet: Sheet, header_line: float, parts: dict[str, int]) -> Rows:
    header = sheet.rows[header_line]
    if "year" not in parts and sheet.options.year is None:
        raise InputError(f"{sheet.source}: its dates have no year; name one with --year")
    clock = "time" if "year" in parts else "standard time"  # a typical year has no dates for summer time
    yield header_line, [clock, *(name for column, name in enumerate(header) if column not in parts.values())]
    for line, row in sheet.rows_below(header_line, len(header)):
        cells = {part: row[column].strip() for part, column in parts.items()}
        time = "{year}-{month}-{day} {hour}:{minute:0>2}".format_map(
            {"year": sheet.options.year, "minute": 0} | cells
        )
        label = time if all(map(str.isdecimal, cells.values())) else " ".join(cells.values())
        if row != header:
            yield line, [label, *(cell for column, cell in enumerate(row) if column not in parts.values())]


def _with_time_format(sheet: Sheet, time_format: str) -> Iterator[Sheet]:
    """With ISO 8601 in each column that mostly has that format. Nothing, if there is no such column."""
    year, has_offset = "", "%z" in time_format.lower()
    if "%y" not in time_format.lower():
        if sheet.options.year is None:
            raise InputError("--time-format has no year; name one with --year")
        year, time_format = f"{sheet.options.year} ", f"%Y {time_format}"

    def parsed(column: int, rows: list[list[str]]) -> pd.DatetimeIndex:
        cells = [year + "".join(row[column : column + 1]).strip() for row in rows]
        try:
            return pd.to_datetime(cells, format=time_format, errors="coerce", utc=has_offset)
        except (ValueError, re.error) as error:
            raise InputError(f"--time-format: {error}") from None

    rows = [list(row) for row in sheet.rows.values()]
    sample = rows[len(rows) // 2 :][:SAMPLE_LINES]
    width = max(map(len, sample), default=0)
    columns = [column for column in range(width) if parsed(column, sample).year.isin(YEARS).mean() > 1 / 3]
    for column in columns:
        times = parsed(column, rows)
        if _stands_for_whole_hours(times.dropna(), time_format):
            times = times.floor("h")
        for row, time in zip(rows, times.strftime("%Y-%m-%d %H:%M:%S%z"), strict=True):
            if isinstance(time, str):
                row[column] = time
    options = sheet.options
    if time_format == PVGIS_FORMAT:
        options = replace(options, timezone=options.timezone or "UTC")
    if columns:
        yield replace(sheet, rows=dict(zip(sheet.rows, rows, strict=True)), options=options)


def _stands_for_whole_hours(times: pd.DatetimeIndex, time_format: str) -> bool:
    """PVGIS stamps each hour with the minute of its satellite's image. And '13-14' is not 14 past 13."""
    is_pvgis = time_format == PVGIS_FORMAT and times.minute.nunique() == 1
    return is_pvgis or bool(((times.minute - times.hour) % 24 == 1).all())
