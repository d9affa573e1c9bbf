"""Reading decisions. Each query takes a connection first, and times as Unix milliseconds."""

import heapq
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from gridhelm.storage.forecasts import whole_request
from gridhelm.storage.tables import (
    MS_PER_DAY,
    MS_PER_HOUR,
    OF_ALL_SITES,
    DecisionRow,
    decisions,
    forecasts,
    site_snapshots,
)

Row: TypeAlias = sa.Row[*tuple[Any, ...]]

ROWS_PER_READ = 20

_column = decisions.c
_WHOLE = (
    sa.select(decisions, site_snapshots.c.definition.label("site_definition"), forecasts.c.content)
    .outerjoin_from(decisions, site_snapshots, _column.site_hash == site_snapshots.c.hash)
    .outerjoin_from(decisions, forecasts, _column.forecast_hash == forecasts.c.hash)
)


class Position(NamedTuple):
    """Where a decision stands in time order."""

    time_ms: int
    seq: int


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


def latest(connection: sa.Connection, site: str, now_ms: int) -> DecisionRow | None:
    """The one that the site acts on. One stamped over a day ahead counts only if all are."""
    around_now = within(site, now_ms - MS_PER_HOUR, now_ms + MS_PER_DAY)
    query = sa.select(_column.time_ms).where(*around_now).order_by(sa.desc(_column.seq + 0)).limit(1)
    # Earlier calls from a clock that ran ahead must not hide those made since it was mended.
    last_made_ms = connection.scalar(query) or now_ms
    return newest(connection, site, max(now_ms, last_made_ms) + 1) or newest(connection, site)


def highest_import(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> str | None:
    """The decision that imported the most in that time, or else the one that stood at its start."""
    query: sa.Select[str] = sa.select(_column.id).limit(1)
    highest = query.where(*within(site, since_ms, until_ms)).order_by(
        _column.grid_kw.desc(), _column.seq.desc()
    )
    standing = query.where(*within(site, since_ms - MS_PER_HOUR, since_ms)).order_by(_column.time_ms.desc())
    return connection.scalar(highest) or connection.scalar(standing)


def find(connection: sa.Connection, decision_id: str) -> DecisionRow | None:
    row = connection.execute(_WHOLE.where(_column.id == decision_id)).first()
    return None if row is None else _decision_row(row)


def last_made_ms(connection: sa.Connection, site: str, now_ms: int) -> int:
    """When the site's latest decision was made, or 0. One from a clock far ahead does not hide the others."""
    query = sa.select(_column.created_ms).order_by(_column.time_ms.desc(), _column.seq.desc()).limit(1)
    ends_ms = (None, now_ms + MS_PER_HOUR)
    return max(connection.scalar(query.where(*within(site, None, end_ms))) or 0 for end_ms in ends_ms)


def last_seq(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.max(_column.seq))) or 0


def _decision_row(row: Row) -> DecisionRow:
    fields = row._asdict()
    fields["request"] = whole_request(row.request, fields.pop("content"))
    del fields["seq"], fields["forecast_hash"], fields["peaks"]
    return DecisionRow(**fields)
