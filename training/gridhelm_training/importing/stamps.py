"""The times of a table's rows as they are written, before any time zone is applied."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm.assets.tariff import clock_seconds
from gridhelm.errors import InputError
from gridhelm_training.importing.hours import numbers_periods, period_seconds
from gridhelm_training.importing.options import DateOrder, StampPosition
from gridhelm_training.importing.spelling import CLOCK, CLOCK_CELL, COUNTED_TIME, STAMP, YEARS
from gridhelm_training.importing.table import TextTable, quoted, time_columns

EPOCH = datetime.fromisoformat("1970-01-01")
SPREADSHEET_DAYS_AT_EPOCH = 25_569
MAX_OFFSETS_IN_A_FILE = 4
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d+)")
PERIOD_NUMBER = re.compile(r"[Hh]?\d{1,3}")
START_NAME = re.compile(r"start|begin", re.IGNORECASE)
END_NAME = re.compile(r"(?<![a-z])(end|ends|ending|ende|to|until|bis|tot)(?![a-z])|endtime", re.IGNORECASE)


@dataclass(frozen=True)
class WrittenTimes:
    """All in seconds, by line."""

    column: int
    wall: "pd.Series[float]"
    """What the clock showed, counted from 1970."""
    offset: "pd.Series[str]"
    """As written: a UTC offset, an abbreviation such as CEST, or nothing."""
    length: "pd.Series[float] | None" = None
    """Of each period, where the file gives both ends."""
    midnight: "pd.Series[float] | None" = None
    """Of each row's day, where the file numbers the day's periods."""

    @property
    def year(self) -> int:
        return (EPOCH + timedelta(seconds=self.wall.min())).year


def read_written_times(table: TextTable) -> WrittenTimes:
    column, *others = sorted(time_columns(table), key=lambda column: _rank(table, column))
    if table.mostly(column, COUNTED_TIME):
        return _counted_times(table, column)
    clocks = [other for other in range(len(table.names)) if table.mostly(other, CLOCK_CELL)]
    fields = _fields(_with_clock(table, column, clocks[:1]))
    order = _date_order(table, column, fields["date"])
    wall = _closing_midnights(_real_times(table, column, fields, order))
    if (numbering := numbering_column(table)) is not None and not (wall % SECONDS_PER_DAY).any():
        return _numbered_periods(table, WrittenTimes(column, wall, fields["offset"]), numbering)
    for other in others + clocks[1:]:
        if END_NAME.search(table.names[other]) and not END_NAME.search(table.names[column]):
            fields["end"] = _with_clock(table, other, clocks[1:2])
            break
    length = _period_lengths(fields, wall, order) if (fields["end"] != "").any() else None
    return WrittenTimes(column, wall, fields["offset"], length)


def numbering_column(table: TextTable) -> int | None:
    """The column that numbers the hours or periods of each day, if there is one."""
    named = (column for column, name in enumerate(table.names) if numbers_periods(name))
    return next((column for column in named if table.mostly(column, PERIOD_NUMBER)), None)


def _numbered_periods(table: TextTable, days: WrittenTimes, column: int) -> WrittenTimes:
    text, name = table.text(column), table.names[column]
    table.refuse(~text.str.fullmatch(PERIOD_NUMBER), column, "is not the number of an hour or a period")
    numbers = text.str.lstrip("Hh").astype(int)
    if (length := period_seconds(name, numbers)) is None:
        raise InputError(
            f"{table.source}: column {quoted(name)} does not number 24, 48, 96 or 288 periods a day"
        )
    shows_one = numbers.max() * length >= SECONDS_PER_DAY or END_NAME.search(name)
    if numbers.min() == 0:
        first = 0
    elif shows_one or table.options.stamps:
        first = 1 if shows_one or table.options.stamps == "end" else 0
    else:
        raise InputError(
            f"{table.source}: column {quoted(name)} may count from 0 or from 1; "
            "add --stamps start if a day begins with 0, or --stamps end if with 1"
        )
    wall = days.wall + (numbers - first) * length
    return WrittenTimes(days.column, wall, days.offset, pd.Series(length, wall.index), days.wall)


def read_time_columns(table: TextTable, columns: list[int]) -> list[WrittenTimes]:
    """Columns that share one order of day and month. A time of day may stand to the right of its date."""
    if table.mostly(columns[0], COUNTED_TIME):
        return [_counted_times(table, column) for column in columns]
    clocks = [[column + 1] if table.mostly(column + 1, CLOCK_CELL) else [] for column in columns]
    fields = [_fields(_with_clock(table, *pair)) for pair in zip(columns, clocks, strict=True)]
    order = _date_order(table, columns[0], pd.concat([each["date"] for each in fields]))
    return [
        WrittenTimes(column, _real_times(table, column, each, order), each["offset"])
        for column, each in zip(columns, fields, strict=True)
    ]


def evident_position(table: TextTable, written: WrittenTimes, *, is_price: bool) -> StampPosition | None:
    """What the column's name says. Failing that, a first day that opens at 00:15 is stamped at ends.

    Opening at 01:00 proves less, as a day of the zone to the west does so too, such as a market's day.
    """
    if END_NAME.search(table.names[written.column]):
        return "end"
    if START_NAME.search(table.names[written.column]):
        return "start"
    late_s = opening_interval_s(written.wall)
    closes_at_midnight = written.wall.max() % SECONDS_PER_DAY == 0
    return "end" if late_s and (late_s < 3600 or (closes_at_midnight and not is_price)) else None


def opening_interval_s(wall: "pd.Series[float]") -> float:
    """The time between readings, if the earliest is that far into its day. Otherwise 0."""
    times = np.unique(wall)[:2]
    return float(np.ptp(times)) if times[0] % SECONDS_PER_DAY == np.ptp(times) else 0.0


def _real_times(table: TextTable, column: int, fields: pd.DataFrame, order: DateOrder) -> "pd.Series[float]":
    table.refuse(fields["date"] == "", column, "is not, with its time of day, such as 2024-01-31 13:00")
    wall = _wall_seconds(fields, order)
    table.refuse(wall.isna(), column, f"is not a real date and time between {YEARS[0]} and {YEARS[-1]}")
    return wall


def _closing_midnights(wall: "pd.Series[float]") -> "pd.Series[float]":
    """Some meters write a day's last stamp, 24:00, as 00:00 of that same day."""
    forwards = wall[::-1] if wall.diff().median() < 0 else wall
    follows_evening = forwards.diff().between(-SECONDS_PER_DAY + 1, -SECONDS_PER_DAY + 3600)
    closes = (forwards % SECONDS_PER_DAY == 0) & follows_evening & (forwards.iloc[0] % SECONDS_PER_DAY > 0)
    return wall + SECONDS_PER_DAY * closes.reindex(wall.index)


def _rank(table: TextTable, column: int) -> tuple[bool, bool, bool]:
    """Of several time columns, prefer starts to ends, then one with offsets, then one with clocks."""
    first = _fields(pd.Series(table.sample(column)[:3]))
    name = table.names[column]
    return bool(END_NAME.search(name)), not any(first["offset"]), not any(first["clock"])


def _counted_times(table: TextTable, column: int) -> WrittenTimes:
    text = table.text(column)
    table.refuse(~text.str.fullmatch(COUNTED_TIME), column, "is not a time, as the others are")
    count = text.str.replace(",", ".").astype(float)
    if count.max() < 1e5:
        wall = ((count - SPREADSHEET_DAYS_AT_EPOCH) * SECONDS_PER_DAY / 60).round() * 60
        return WrittenTimes(column, wall, pd.Series("", text.index))
    table.refuse(count < 1e5, column, "is not a Unix time, as the others are")
    return WrittenTimes(column, count.where(count < 1e11, count / 1000), pd.Series("Z", text.index))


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


def _date_order(table: TextTable, column: int, dates: "pd.Series[str]") -> DateOrder:
    if table.options.date_order:
        return table.options.date_order
    matches = [match for match in map(YEAR_LAST.fullmatch, dates.unique()) if match]
    firsts, seconds, years = ({int(match[group]) for match in matches} for group in (1, 3, 4))
    if len(years) > len(firsts | seconds) and max(years) < 100:
        raise InputError(
            f"{table.source}: dates such as {quoted(matches[0][0])} need four-digit years, "
            "or `gridhelm import` their --time-format"
        )
    for match in matches:
        if int(match[1]) > 12 or int(match[3]) > 12:
            return "day-first" if int(match[1]) > 12 else "month-first"
    if pattern := re.search(r"dd\Wmm\Wyy|mm\Wdd\Wyy", table.names[column].lower()):
        return "day-first" if pattern[0].startswith("dd") else "month-first"
    for match in matches:
        if match[2] != "." and int(match[1]) != int(match[3]):  # nobody puts the month first with dots
            raise table.error(
                (dates == match[0]).idxmax(),
                f"{quoted(match[0])} may have the day or the month first; write dates as 2024-01-31, "
                "or tell `gridhelm import` with --date-order day-first or --date-order month-first",
            )
    return "day-first"


def each_distinct(text: "pd.Series[str]", convert: Callable[[str], float]) -> "pd.Series[float]":
    """NaN where a text cannot be read. A year has few distinct dates and clock times, so this is quick."""

    def attempt(cell: str) -> float:
        try:
            return convert(cell)
        except (ValueError, OverflowError):
            return np.nan

    codes, distinct = pd.factorize(text)
    return pd.Series(np.array([attempt(cell) for cell in distinct], dtype=float)[codes], text.index)


def _wall_seconds(fields: pd.DataFrame, order: DateOrder) -> "pd.Series[float]":
    midnights = each_distinct(fields["date"], lambda date: _date_seconds(date, order))
    return midnights + each_distinct(fields["clock"], clock_seconds)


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


def _period_lengths(fields: pd.DataFrame, wall: "pd.Series[float]", order: DateOrder) -> "pd.Series[float]":
    """NaN where the end is not after the start, as happens when the clocks change."""
    only_clock = fields["end"].str.fullmatch(CLOCK)
    ends = fields["end"].where(~only_clock, fields["date"] + " " + fields["end"])
    length = _wall_seconds(_fields(ends), order) - wall
    length = length.where(~only_clock, length % SECONDS_PER_DAY)
    return length.where(length > 0)
