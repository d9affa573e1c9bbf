"""What the service keeps in memory of each site, as the database has it."""

import math
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.storage.held import IN_ORDER
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import DecisionRow, decisions, demand_checkpoints

_column = decisions.c
_READINGS = sa.select(
    _column.site,
    _column.time_ms,
    _column.created_ms,
    _column.load_kw,
    _column.pv_kw,
    _column.pv_capped,
    _column.import_price,
    _column.export_price,
)
_ANSWERS = sa.select(_column.site, _column.time_ms, _column.created_ms, _column.answer, _column.demand)


class Reading(NamedTuple):
    time_ms: int
    created_ms: int
    values: tuple[float, float, float, float]
    """SERIES, with NaN for capped PV."""

    @classmethod
    def of(cls, row: Row | DecisionRow) -> "Reading":
        pv_kw = math.nan if row.pv_capped else row.pv_kw
        return cls(row.time_ms, row.created_ms, (row.load_kw, pv_kw, row.import_price, row.export_price))


def profile_readings(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> list[Reading]:
    """In time order; of one time, the correction last."""
    query = _READINGS.where(_column.in_profile, *within(site, since_ms, until_ms))
    rows = connection.execute(query.add_columns(_column.seq))
    return [Reading.of(row) for row in sorted(rows, key=lambda row: (row.time_ms, row.created_ms, row.seq))]


def rows_of_others(connection: sa.Connection, replica: str, after_seq: int) -> list[Row]:
    """Each has what `Reading.of` needs, and `site`, `seq`, `replica` and `in_profile`."""
    query = _READINGS.add_columns(_column.seq, _column.replica, _column.in_profile)
    query = query.where(_column.seq > after_seq, _column.replica != replica)
    return list(connection.execute(query.order_by(_column.seq)))


def answers_numbered(connection: sa.Connection, seqs: Collection[int]) -> list[Row]:
    """Each has `site`, `time_ms`, `created_ms`, `answer` and `demand`."""
    return list(connection.execute(_ANSWERS.where(_column.seq.in_(seqs)).order_by(_column.seq)))


def answers_before(connection: sa.Connection, site: str, until_ms: int, most: int) -> list[Row]:
    """The latest, as `answers_numbered` gives them. Where they are pruned, the demand that was kept."""
    query = _ANSWERS.where(*within(site, None, until_ms)).order_by(*map(sa.desc, IN_ORDER)).limit(most)
    rows = list(connection.execute(query))
    if len(rows) < most:
        of = demand_checkpoints.c
        kept = sa.select(demand_checkpoints, sa.literal(0).label("created_ms"), sa.null().label("answer"))
        rows += connection.execute(kept.where(of.site == site, of.time_ms < until_ms))
    return rows[::-1]


def first_time_ms(connection: sa.Connection, site: str, since_ms: int) -> int | None:
    query: sa.Select[int] = sa.select(sa.func.min(_column.time_ms)).where(*within(site, since_ms, None))
    return connection.scalar(query)
