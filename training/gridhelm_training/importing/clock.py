"""From written times to instants: offsets, and the hours that a local clock skips or shows twice."""

import re
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gridhelm_training.importing.stamps import (
    DAY_SECONDS,
    DateOrder,
    offset_seconds,
    read_time_columns,
    read_written_times,
)
from gridhelm_training.importing.table import TextTable

StampPosition = Literal["start", "end"]
Floats = NDArray[np.float64]
ZONE_IN_NAME = re.compile(r"(?:UTC|GMT)(?![a-z])(?: ?[+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Instants:
    seconds: "pd.Series[float]"
    """Unix time, by line."""
    length: "pd.Series[float] | None"
    position: StampPosition
    column: int
    zone: tzinfo | None
    """None where the file gives offsets."""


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
    table: TextTable,
    site_zone: tzinfo,
    has_value: "pd.Series[bool]",
    position: StampPosition | None = None,
    order: DateOrder | None = None,
    stated_zone: tzinfo | None = None,
) -> Instants:
    """With no `position`, stamps are starts unless their name or the clock changes show otherwise.

    Times without an offset are in the stated zone, else in one that their column names, else in the site's.
    An empty row in an hour that the clock skips is left out.
    """
    written = read_written_times(table, order)
    zone = stated_zone or _zone_in_name(table.names[written.column]) or site_zone
    if written.length is not None:
        position = "start"
    elif position is None and written.named_as_end:
        position = "end"
    if written.offset is not None:
        seconds = written.wall - written.offset
    else:
        seconds = _localize(written.wall, zone)
        if position != "start" and _misfits(seconds):
            # Some meters end the last interval before a clock change in the old time.
            as_ends = _localize(written.wall - 1, zone) + 1
            if _misfits(as_ends) < (_misfits(seconds) if position else 1):
                seconds, position = as_ends, "end"
    table.refuse(
        seconds.isna() & has_value,
        written.column,
        f"does not exist in {zone}, where the clocks went forward; if the file ignores summer time, "
        "give `gridhelm import` its zone, such as --timezone UTC or --timezone UTC+01:00",
    )
    return Instants(
        seconds.dropna(),
        written.length,
        position or "start",
        written.column,
        zone if written.offset is None else None,
    )


def read_moments(
    table: TextTable, columns: list[int], site_zone: tzinfo, order: DateOrder | None = None
) -> "list[pd.Series[pd.Timestamp]]":
    """Each column's times in UTC. Of a time that the clock shows twice, the first is taken."""
    moments = []
    for written in read_time_columns(table, columns, order):
        zone = _zone_in_name(table.names[written.column]) or site_zone
        utc = from_wall(written.wall, zone) if written.offset is None else written.wall - written.offset
        seconds = pd.Series(utc, written.wall.index)
        table.refuse(seconds.isna(), written.column, f"does not exist in {zone}; the clocks went forward")
        moments.append(pd.Series(to_index(seconds), seconds.index))
    return moments


def _zone_in_name(name: str) -> tzinfo | None:
    match = ZONE_IN_NAME.search(name)
    return timezone(timedelta(seconds=offset_seconds(match[0]))) if match else None


def _misfits(seconds: "pd.Series[float]") -> int:
    return int(seconds.isna().sum() + seconds.dropna().duplicated().sum())


def _localize(wall: "pd.Series[float]", zone: tzinfo) -> "pd.Series[float]":
    if wall.diff().median() < 0:
        return _localize(wall[::-1], zone)[::-1]
    passes = from_wall(wall, zone), from_wall(wall, zone, first_pass=False)
    seconds, later = pd.Series(np.minimum(*passes), wall.index), pd.Series(np.maximum(*passes), wall.index)
    doubled = wall[seconds < later]
    for _, night in doubled.groupby(doubled // DAY_SECONDS):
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
            raise table.error(line, f"has the same time as line {twin}, but another value; {advice}")
    return rows.first()
