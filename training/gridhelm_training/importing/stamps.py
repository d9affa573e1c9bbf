"""The times of a table's rows as they are written, before any time zone is applied."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, time
from typing import Literal

import numpy as np
import pandas as pd
from dateutil import parser

from gridhelm.plant.errors import InputError
from gridhelm_training.importing.spelling import CLOCK, CLOCK_CELL, COUNTED_TIME, STAMP
from gridhelm_training.importing.table import TextTable, quoted, time_columns

DateOrder = Literal["day-first", "month-first"]

YEARS = range(1980, 2100)
DAY_SECONDS = 86_400
EPOCH = datetime.fromisoformat("1970-01-01")
SPREADSHEET_DAYS_AT_EPOCH = 25_569
MAX_OFFSETS_IN_A_FILE = 4
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d+)")
END_NAME = re.compile(r"(?<![a-z])(end|ends|ending|ende|to|until|bis|tot)(?![a-z])|endtime", re.IGNORECASE)


@dataclass(frozen=True)
class WrittenTimes:
    """All in seconds, by line."""

    column: int
    wall: "pd.Series[float]"
    """What the clock showed, counted from 1970."""
    offset: "pd.Series[float] | None"
    length: "pd.Series[float] | None"
    """Of each period, where the file gives both ends."""
    named_as_end: bool


def read_written_times(table: TextTable, order: DateOrder | None = None) -> WrittenTimes:
    column, *others = sorted(time_columns(table), key=lambda column: _rank(table, column))
    named_as_end = bool(END_NAME.search(table.names[column]))
    if table.mostly(column, COUNTED_TIME):
        return _counted_times(table, column, named_as_end)
    clocks = [other for other in range(len(table.names)) if table.mostly(other, CLOCK_CELL)]
    fields = _fields(_with_clock(table, column, clocks[:1]))
    table.refuse(fields["date"] == "", column, "is not, with its time of day, such as 2024-01-31 13:00")
    order = order or _date_order(table, fields["date"])
    wall = _wall_seconds(fields, order)
    table.refuse(wall.isna(), column, f"is not a real date and time between {YEARS[0]} and {YEARS[-1]}")
    for other in others + clocks[1:]:
        if END_NAME.search(table.names[other]) and not named_as_end:
            fields["end"] = _with_clock(table, other, clocks[1:2])
            break
    length = _period_lengths(fields, wall, order) if (fields["end"] != "").any() else None
    return WrittenTimes(column, wall, _offsets(table, column, fields["offset"]), length, named_as_end)


def read_time_columns(table: TextTable, columns: list[int], order: DateOrder | None) -> list[WrittenTimes]:
    """Columns that share one order of day and month."""
    fields = [_fields(table.text(column)) for column in columns]
    order = order or _date_order(table, pd.concat([each["date"] for each in fields]))
    times = []
    for column, each in zip(columns, fields, strict=True):
        wall = _wall_seconds(each, order)
        table.refuse(wall.isna(), column, "is not a time such as 2024-01-31 13:00")
        times.append(WrittenTimes(column, wall, _offsets(table, column, each["offset"]), None, False))
    return times


def _rank(table: TextTable, column: int) -> tuple[bool, bool, bool]:
    """Of several time columns, prefer starts to ends, then one with offsets, then one with clocks."""
    first = _fields(pd.Series(table.sample(column)[:3]))
    name = table.names[column]
    return bool(END_NAME.search(name)), not any(first["offset"]), not any(first["clock"])


def _counted_times(table: TextTable, column: int, named_as_end: bool) -> WrittenTimes:
    count = table.text(column).str.replace(",", ".").astype(float)
    if count.max() < 1e5:
        wall = ((count - SPREADSHEET_DAYS_AT_EPOCH) * DAY_SECONDS / 60).round() * 60
        return WrittenTimes(column, wall, None, None, named_as_end)
    table.refuse(count < 1e5, column, "is not a Unix time, as the others are")
    return WrittenTimes(column, count.where(count < 1e11, count / 1000), count * 0, None, named_as_end)


def _with_clock(table: TextTable, column: int, clock_columns: list[int]) -> "pd.Series[str]":
    """Joins a column of bare dates to its column of clock times."""
    text = table.text(column)
    if not clock_columns or clock_columns == [column]:
        return text
    dates = text.str.removesuffix(" 00:00:00")  # a workbook's dates come with midnight
    if dates.str.contains(":").any():
        return text
    return dates + " " + table.text(clock_columns[0])


def _fields(text: "pd.Series[str]") -> pd.DataFrame:
    matches = map(STAMP.fullmatch, text.tolist())
    rows = [match.groups("") if match else ("",) * STAMP.groups for match in matches]
    fields = pd.DataFrame(rows, text.index, list(STAMP.groupindex), dtype=object)
    if fields["offset"].nunique() > MAX_OFFSETS_IN_A_FILE and fields["offset"].str.match(r"-\d\d:").all():
        # 13:00-14:00 is a period here, not a time 14 hours behind UTC.
        return fields.assign(end=fields["offset"].str[1:], offset="")
    return fields


def _date_order(table: TextTable, dates: "pd.Series[str]") -> DateOrder:
    matches = [match for match in map(YEAR_LAST.fullmatch, dates.unique()) if match]
    firsts, seconds, years = ({int(match[group]) for match in matches} for group in (1, 3, 4))
    if len(years) > len(firsts | seconds) and max(years) < 100:
        raise InputError(f"{table.source}: dates such as {quoted(matches[0][0])} need four-digit years")
    for match in matches:
        if int(match[1]) > 12 or int(match[3]) > 12:
            return "day-first" if int(match[1]) > 12 else "month-first"
    for match in matches:
        if match[2] != "." and int(match[1]) != int(match[3]):  # nobody puts the month first with dots
            raise table.error(
                (dates == match[0]).idxmax(),
                f"{quoted(match[0])} may have the day or the month first; write dates as 2024-01-31, "
                "or tell `gridhelm import` with --date-order day-first or --date-order month-first",
            )
    return "day-first"


def _each_distinct(text: "pd.Series[str]", convert: Callable[[str], float]) -> "pd.Series[float]":
    """NaN where a text cannot be read. A year has few distinct dates and clock times, so this is quick."""

    def attempt(cell: str) -> float:
        try:
            return convert(cell)
        except (ValueError, OverflowError):
            return np.nan

    codes, distinct = pd.factorize(text)
    return pd.Series(np.array([attempt(cell) for cell in distinct], dtype=float)[codes], text.index)


def _wall_seconds(fields: pd.DataFrame, order: DateOrder) -> "pd.Series[float]":
    midnights = _each_distinct(fields["date"], lambda date: _date_seconds(date, order))
    return midnights + _each_distinct(fields["clock"], clock_seconds)


def _date_seconds(text: str, order: DateOrder) -> float:
    if match := YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
        date = EPOCH.replace(parser.parserinfo().convertyear(int(match[4])), int(month), int(day))
    elif text[:4].isdigit():
        year, month, day = re.split(r"\D", text)
        date = EPOCH.replace(int(year), int(month), int(day))
    else:
        date = parser.parse(text, dayfirst=True, ignoretz=True)
    return (date - EPOCH).total_seconds() if date.year in YEARS else np.nan


def clock_seconds(text: str) -> float:
    """Since midnight. Raises ValueError for a time that no clock shows."""
    if not text:
        return 0.0
    if re.fullmatch(r"24[:.]00(:00)?", text):
        return DAY_SECONDS
    text = re.sub(r"^(\d+)\.", r"\1:", text)
    clock = (
        parser.parse(text).time()
        if text[-1] in "mM"
        else time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", text))
    )
    return clock.hour * 3600 + clock.minute * 60 + clock.second + clock.microsecond / 1e6


def _offsets(table: TextTable, column: int, text: "pd.Series[str]") -> "pd.Series[float] | None":
    if (text == "").all():
        return None
    table.refuse(text == "", column, "has no UTC offset, though other rows have one")
    seconds = _each_distinct(text, offset_seconds)
    table.refuse(~(seconds.abs() <= 14 * 3600), column, "has a UTC offset that no place has")
    return seconds


def offset_seconds(text: str) -> float:
    digits = re.sub(r"\D", "", text)
    digits = digits.zfill(4) if len(digits) > 2 else digits.zfill(2) + "00"
    return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if "-" in text else 1)


def _period_lengths(fields: pd.DataFrame, wall: "pd.Series[float]", order: DateOrder) -> "pd.Series[float]":
    """NaN where the end is not after the start, as happens when the clocks change."""
    only_clock = fields["end"].str.fullmatch(CLOCK)
    ends = fields["end"].where(~only_clock, fields["date"] + " " + fields["end"])
    length = _wall_seconds(_fields(ends), order) - wall
    length = length.where(~only_clock, length % DAY_SECONDS)
    return length.where(length > 0)
