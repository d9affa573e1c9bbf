"""Reading decisions. Each query takes a connection first, and times as Unix milliseconds."""

import heapq
import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from gridhelm.storage.forecasts import whole_request
from gridhelm.storage.tables import OF_ALL_SITES, DecisionRow, decisions, forecasts, site_snapshots

Row: TypeAlias = sa.Row[*tuple[Any, ...]]

ROWS_PER_READ = 20

_column = decisions.c
_WHOLE = (
    sa.select(decisions, site_snapshots.c.definition.label("site_definition"), forecasts.c.content)
    .outerjoin_from(decisions, site_snapshots, _column.site_hash == site_snapshots.c.hash)
    .outerjoin_from(decisions, forecasts, _column.forecast_hash == forecasts.c.hash)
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


def newest_positions(
    connection: sa.Connection,
    sites: Collection[str] | None,
    limit: int,
    since_ms: int | None = None,
    until_ms: int | None = None,
    before: Position | None = None,
) -> list[Position]:
    """One page, of all sites if `sites` is None. It walks an index, so its depth does not matter."""
    query = sa.select(_column.time_ms, _column.seq)
    query = query.order_by(_column.time_ms.desc(), _column.seq.desc()).limit(limit)
    if before and (until_ms is None or before.time_ms < until_ms):
        # One upper bound only, or the database may start its walk from the looser one.
        query, until_ms = query.where(sa.tuple_(_column.time_ms, _column.seq) < tuple(before)), None
    names: Collection[str | None] = [None] if sites is None else sites
    found = (
        row for site in names for row in connection.execute(query.where(*within(site, since_ms, until_ms)))
    )
    return heapq.nlargest(limit, (Position(*row) for row in found))


def at_positions(
    connection: sa.Connection, positions: Sequence[Position]
) -> Iterator[tuple[Position, DecisionRow]]:
    """A few at a time, as each may be a megabyte. Any that were pruned meanwhile are left out."""
    for first in range(0, len(positions), ROWS_PER_READ):
        wanted = positions[first : first + ROWS_PER_READ]
        query = _WHOLE.where(_column.seq.in_([position.seq for position in wanted]))
        found = {row.seq: row for row in connection.execute(query)}
        yield from ((each, _decision_row(found[each.seq])) for each in wanted if each.seq in found)


def newest(connection: sa.Connection, site: str, until_ms: int | None = None) -> DecisionRow | None:
    positions = newest_positions(connection, [site], 1, until_ms=until_ms)
    return next((row for _, row in at_positions(connection, positions)), None)


def find(connection: sa.Connection, decision_id: str) -> DecisionRow | None:
    row = connection.execute(_WHOLE.where(_column.id == decision_id)).first()
    return None if row is None else _decision_row(row)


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


def _decision_row(row: Row) -> DecisionRow:
    fields = row._asdict()
    fields["request"] = whole_request(row.request, fields.pop("content"))
    del fields["seq"], fields["forecast_hash"]
    return DecisionRow(**fields)
