"""Reading decisions. Each query takes a connection first, and times as Unix milliseconds."""

import heapq
import math
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from gridhelm.storage.tables import OF_ALL_SITES, decisions, site_snapshots

Row: TypeAlias = sa.Row[*tuple[Any, ...]]

_column = decisions.c
_SHOWN = sa.select(
    _column.seq,
    _column.time_ms,
    _column.site,
    _column.created_ms,
    _column.solve_ms,
    _column.request,
    _column.answer,
)
_READINGS = sa.select(
    _column.site,
    _column.time_ms,
    _column.load_kw,
    _column.pv_kw,
    _column.pv_capped,
    _column.import_price,
    _column.export_price,
).where(_column.in_profile)


class Position(NamedTuple):
    """Where a decision stands in time order."""

    time_ms: int
    seq: int


class Reading(NamedTuple):
    site: str
    time_ms: int
    values: tuple[float, float, float, float]
    """SERIES, with NaN for capped PV."""


def within(site: str | None, since_ms: int | None, until_ms: int | None) -> list[sa.ColumnElement[bool]]:
    """Conditions for `where`. `since_ms` is included and `until_ms` is not; None is no condition."""
    return [
        OF_ALL_SITES if site is None else _column.site == site,
        *([] if since_ms is None else [_column.time_ms >= since_ms]),
        *([] if until_ms is None else [_column.time_ms < until_ms]),
    ]


def newest_first(
    connection: sa.Connection,
    sites: Collection[str] | None,
    limit: int,
    since_ms: int | None = None,
    until_ms: int | None = None,
    before: Position | None = None,
) -> list[Row]:
    """One page, of all sites if `sites` is None. It walks an index, so its depth does not matter."""
    query = _SHOWN.order_by(_column.time_ms.desc(), _column.seq.desc()).limit(limit)
    if before and (until_ms is None or before.time_ms < until_ms):
        # One upper bound only, or the database may start its walk from the looser one.
        query, until_ms = query.where(sa.tuple_(_column.time_ms, _column.seq) < tuple(before)), None
    names: Collection[str | None] = [None] if sites is None else sites
    found = (
        row for site in names for row in connection.execute(query.where(*within(site, since_ms, until_ms)))
    )
    return heapq.nlargest(limit, found, key=lambda row: (row.time_ms, row.seq))


def find(connection: sa.Connection, decision_id: str) -> Row | None:
    """With the fields of a DecisionRow."""
    query = sa.select(decisions, site_snapshots.c.definition.label("site_definition")).outerjoin_from(
        decisions, site_snapshots, _column.site_hash == site_snapshots.c.hash
    )
    return connection.execute(query.where(_column.id == decision_id)).first()


def profile_readings(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> list[Reading]:
    """In the order of arrival, which settles ties."""
    rows = connection.execute(_READINGS.add_columns(_column.seq).where(*within(site, since_ms, until_ms)))
    return [_reading(row) for row in sorted(rows, key=lambda row: row.seq)]


def readings_of_others(connection: sa.Connection, replica: str, after_seq: int) -> list[Reading]:
    query = _READINGS.where(_column.seq > after_seq, _column.replica != replica).order_by(_column.seq)
    return [_reading(row) for row in connection.execute(query)]


def last_seq(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(_column.seq))) or 0


def _reading(row: Row) -> Reading:
    site, time_ms, load_kw, pv_kw, pv_capped, import_price, export_price, *_ = row
    return Reading(site, time_ms, (load_kw, math.nan if pv_capped else pv_kw, import_price, export_price))
