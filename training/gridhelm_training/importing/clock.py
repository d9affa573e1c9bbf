"""From written times to instants: offsets, and the hours that a local clock skips or shows twice."""

import re
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm_training.importing.options import StampPosition
from gridhelm_training.importing.stamps import (
    WrittenTimes,
    each_distinct,
    evident_position,
    opening_interval_s,
    read_time_columns,
    read_written_times,
)
from gridhelm_training.importing.table import TextTable, line_number
from gridhelm_training.importing.zones import (
    names_summer_time,
    offset_seconds,
    offsets_by_abbreviation,
    standard_time,
    zone_in_name,
    zone_in_titles,
)

Floats = NDArray[np.float64]
ABBREVIATION = re.compile(r"(?!GMT)[A-Z]{2,3}T")


@dataclass(frozen=True)
class Instants:
    seconds: "pd.Series[float]"
    """Unix time, by line."""
    length: "pd.Series[float] | None"
    position: StampPosition
    column: int
    zone: tzinfo | None
    """None where the file gives offsets."""
    skipped: "pd.Series[bool]"
    """By line: whether it has a value at a time that the clock skips."""
    may_be_ends: bool


def to_index(seconds: ArrayLike) -> pd.DatetimeIndex:
    microseconds = np.round(np.asarray(seconds, dtype=float) * 1e6).astype("int64")
    return pd.DatetimeIndex(microseconds.astype("datetime64[us]"), name="timestamp").tz_localize("UTC")


def to_seconds(index: pd.DatetimeIndex) -> Floats:
    """Unix time or, for an index without a zone, its clock time. NaN for NaT."""
    epoch = pd.Timestamp(0, tz=None if index.tz is None else "UTC").as_unit("s")
    return np.asarray((index - epoch).total_seconds(), dtype=float)


def wall_seconds(seconds: ArrayLike, zone: tzinfo) -> Floats:
    return to_seconds(to_index(seconds).tz_convert(zone).tz_localize(None))


def from_wall(wall: ArrayLike, zone: tzinfo, *, first_pass: bool = True) -> Floats:
    """NaN for a time that the clock skips."""
    naive = to_index(wall).tz_localize(None)
    return to_seconds(naive.tz_localize(zone, ambiguous=np.full(len(naive), first_pass), nonexistent="NaT"))


def read_instants(
    table: TextTable, site_zone: tzinfo, values: pd.DataFrame, *, is_price: bool = False
) -> Instants:
    """Unless told, stamps are starts if their name, their days and the clock changes do not show ends."""
    written = read_written_times(table)
    zone = _zone(table, written, site_zone)
    position = (
        "start"
        if written.length is not None
        else table.options.stamps or evident_position(table, written, is_price=is_price)
    )
    seconds = written.wall - _offsets(table, written, zone)
    if is_local := seconds.isna().any():
        local = _localize(written.wall, zone)
        if position != "start" and _misfits(local):
            # Some meters end the last interval before a clock change in the old time.
            as_ends = _localize(written.wall - 1, zone) + 1
            if _misfits(as_ends) < (_misfits(local) if position else 1):
                local, position = as_ends, "end"
        seconds = seconds.fillna(_counted_from_midnight(written, zone)).fillna(local)
    has_value = values.notna().any(axis="columns")
    skipped = seconds.isna() & has_value
    if skipped.any():
        # By the old clock such a row is that of an hour later, which the meter may have left empty.
        later = pd.Series(from_wall(written.wall + 3600, zone), seconds.index)
        is_taken = later.isin(seconds[has_value].dropna())
        fills_an_hour = _fills_an_hour(written.wall, skipped & is_taken, values)
        if fills_an_hour and not _keeps_summer_time(table, written, zone):
            refuse_skipped(
                table, written.column, skipped, zone, f"; if it keeps summer time, --timezone {zone}"
            )
        seconds = seconds.mask(skipped & ~is_taken, later)
    return Instants(
        seconds.dropna(),
        written.length,
        position or "start",
        written.column,
        zone if is_local else None,
        skipped,
        may_be_ends=position is None and opening_interval_s(written.wall) > 0,
    )


def read_moments(table: TextTable, columns: list[int], site_zone: tzinfo) -> "list[pd.Series[pd.Timestamp]]":
    """Each column's times in UTC. Of a time that the clock shows twice, the first is taken."""
    moments = []
    for written in read_time_columns(table, columns):
        zone = _zone(table, written, site_zone)
        local = pd.Series(from_wall(written.wall, zone), written.wall.index)
        seconds = (written.wall - _offsets(table, written, zone)).fillna(local)
        refuse_skipped(table, written.column, seconds.isna(), zone)
        moments.append(pd.Series(to_index(seconds), seconds.index))
    return moments


def refuse_skipped(
    table: TextTable, column: int, skipped: "pd.Series[bool]", zone: tzinfo | None, advice: str = ""
) -> None:
    table.refuse(
        skipped,
        column,
        f"does not exist in {zone}, where the clocks went forward; if the file ignores summer time, "
        f"give `gridhelm import` its zone, such as --timezone UTC or --timezone UTC+01:00{advice}",
    )


def _zone(table: TextTable, written: WrittenTimes, site_zone: tzinfo) -> tzinfo:
    """Of times without an offset."""
    name = table.names[written.column]
    if "standard time" in name.lower():
        site_zone = standard_time(site_zone, written.year)
    return table.options.zone or zone_in_name(name) or zone_in_titles(table.titles) or site_zone


def _counted_from_midnight(written: WrittenTimes, zone: tzinfo) -> "pd.Series[float]":
    """Markets number the hours of a 23-hour day from 1 to 23, whatever the clock shows. NaN on other days."""
    if written.midnight is None or written.length is None:
        return pd.Series(np.nan, written.wall.index)
    start, end = (from_wall(written.midnight + days * SECONDS_PER_DAY, zone) for days in (0, 1))
    elapsed = written.wall - written.midnight
    numbered = (elapsed + written.length).groupby(written.midnight).transform("max")
    return (elapsed + start).where(numbered == end - start)


def _keeps_summer_time(table: TextTable, written: WrittenTimes, zone: tzinfo) -> bool:
    """Whether the user or the file says so, or the file shows autumn's hour twice."""
    statements = [table.options.timezone or "", table.names[written.column], *written.offset.unique()]
    counts = written.wall.value_counts()
    is_doubled = np.abs(from_wall(counts.index, zone) - from_wall(counts.index, zone, first_pass=False)) > 0
    return names_summer_time(" ".join(statements)) or bool((counts[is_doubled] > counts.median()).any())


def _offsets(table: TextTable, written: WrittenTimes, zone: tzinfo) -> "pd.Series[float]":
    """NaN for a local time. Markets label only the rows around a clock change, with CET or CEST."""
    text, column = written.offset, written.column
    labels = {cell: match[0] for cell in text.unique() if (match := ABBREVIATION.search(cell))}
    if not labels and (text != "").any():
        table.refuse(text == "", column, "has no UTC offset, though other rows have one")
    known = offsets_by_abbreviation(zone, written.year) if labels else {}
    seconds = each_distinct(
        text, lambda cell: known.get(labels[cell], np.inf) if cell in labels else offset_seconds(cell)
    )
    table.refuse(seconds == np.inf, column, f"is not a time of {zone}; name its zone with --timezone")
    table.refuse(seconds.abs() > 14 * 3600, column, "has a UTC offset that no place has")
    return seconds.mask(text == "")


def _fills_an_hour(wall: "pd.Series[float]", rows: "pd.Series[bool]", values: pd.DataFrame) -> bool:
    """Whether these rows show a clock without summer time. Zeros amid other readings only hold a place."""
    is_zero = ~values.fillna(0.0).any(axis="columns")
    beside = (rows.shift(1, fill_value=False) | rows.shift(-1, fill_value=False)) & ~rows
    if is_zero[rows].all() and not is_zero[beside].any():
        return False
    most_in_a_night = wall[rows].groupby(wall[rows] // SECONDS_PER_DAY).nunique().max()
    return bool(most_in_a_night * np.median(np.diff(np.unique(wall))) >= 0.9 * 3600)


def _misfits(seconds: "pd.Series[float]") -> int:
    return int(seconds.isna().sum() + seconds.dropna().duplicated().sum())


def _localize(wall: "pd.Series[float]", zone: tzinfo) -> "pd.Series[float]":
    if wall.diff().median() < 0:
        return _localize(wall[::-1], zone)[::-1]
    passes = from_wall(wall, zone), from_wall(wall, zone, first_pass=False)
    seconds, later = pd.Series(np.minimum(*passes), wall.index), pd.Series(np.maximum(*passes), wall.index)
    doubled = wall[seconds < later]
    for _, night in doubled.groupby(doubled // SECONDS_PER_DAY):
        lines = night.index[_is_second_pass(night)]
        seconds[lines] = later[lines]
    return seconds


def _is_second_pass(night: "pd.Series[float]") -> "pd.Series[bool]":
    """Rows after the clock steps back or, where the order does not show that, the second of each pair."""
    steps_back = night.diff() < 0
    return steps_back.cummax() if steps_back.sum() == 1 else night.groupby(night).cumcount() % 2 == 1


def one_row_per_instant(
    table: TextTable, values: pd.DataFrame, seconds: "pd.Series[float]", advice: str
) -> pd.DataFrame:
    """Sorted and indexed by Unix time. Rows of one instant are merged, and must agree."""
    rows = values.loc[seconds.index].groupby(seconds)
    if seconds.duplicated().any():
        differs = (values.loc[seconds.index] - rows.transform("first")).abs().gt(0).any(axis="columns")
        if differs.any():
            line, twin = differs.idxmax(), (seconds == seconds[differs].iloc[0]).idxmax()
            raise table.error(
                line, f"has the same time as line {line_number(twin)}, but another value; {advice}"
            )
    return rows.first()
