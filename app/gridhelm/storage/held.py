"""For how long each decision was in force, which makes sums over time the same at any call rate."""

from typing import Any, TypeAlias

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from gridhelm.storage.tables import MS_PER_HOUR, MS_PER_MINUTE, decisions

LONGEST_PAUSE_MS = 5 * MS_PER_MINUTE
"""A decision also counts past its validity if the next comes this soon: few EMSs call on the second."""
LONGEST_HELD_MS = MS_PER_HOUR + LONGEST_PAUSE_MS
NEGLIGIBLE = 1e-30
FIRST_RELEASE_COSTS = ("fuel", "wear", "unbalance")

Time: TypeAlias = int | sa.ColumnElement[int]

SITE = sa.bindparam("site", type_=sa.Text)
SINCE_MS, UNTIL_MS = (sa.bindparam(name, type_=sa.BigInteger) for name in ("since_ms", "until_ms"))
"""For statements that are built once. `bound` gives their values."""

_column = decisions.c
STEP_MS = _column.step_minutes * MS_PER_MINUTE
VALID_MS = sa.func.coalesce(_column.valid_ms, STEP_MS)
IN_ORDER = (_column.time_ms, _column.created_ms, _column.seq)
"""Of several decisions for one instant the last made holds, even if a spool delivered another later."""


def bound(site: str, since_ms: int, until_ms: int) -> dict[str, object]:
    return {"site": site, "since_ms": since_ms, "until_ms": until_ms}


def held_decisions(
    site: str | sa.ColumnElement[str],
    since_ms: Time,
    until_ms: Time,
    *columns: sa.ColumnElement[Any],
    valid_ms: sa.ColumnElement[int] = VALID_MS,
) -> sa.Subquery:
    """Those that may reach into the period, with `seq`, `time_ms`, `end_ms` and those columns.

    `held_ms` is for how much of the period it held, and `next_ms` when the next came, if within a step.
    """
    following = sa.func.lead(_column.time_ms).over(order_by=IN_ORDER)
    made = (
        sa.select(
            _column.seq,
            _column.time_ms,
            following.label("following_ms"),
            (_column.time_ms + valid_ms).label("valid_until_ms"),
            (_column.time_ms + STEP_MS).label("step_later_ms"),
            *map(_flushed, columns),
        )
        .where(
            _column.site == site,
            _column.time_ms >= since_ms - LONGEST_HELD_MS,
            _column.time_ms < until_ms + LONGEST_PAUSE_MS,
        )
        .subquery()
    )
    of = made.c
    next_ms = sa.case((of.following_ms < of.step_later_ms, of.following_ms))
    last_ms = least(of.following_ms, of.valid_until_ms)
    end_ms = sa.case((next_ms <= of.valid_until_ms + LONGEST_PAUSE_MS, of.following_ms), else_=last_ms)
    held_ms = sa.cast(least(end_ms, until_ms) - greatest(of.time_ms, since_ms), sa.Double)
    query = sa.select(made, next_ms.label("next_ms"), end_ms.label("end_ms"), held_ms.label("held_ms"))
    query = query.where(of.following_ms.is_distinct_from(of.time_ms), of.time_ms < until_ms)
    # The offset keeps the database from working these columns out again wherever they are used.
    return query.offset(0).subquery()


def cost_part(name: str) -> sa.ColumnElement[float]:
    """The column NAME_cost. Rows of the first release have it only in their answer."""
    column = _column[f"{name}_cost"]
    if name not in FIRST_RELEASE_COSTS:
        return column
    return sa.func.coalesce(column, _AnsweredCost(sa.literal_column(name), _column.answer)).label(column.name)


def least(first: sa.ColumnElement[int], second: Time) -> sa.ColumnElement[int]:
    """`second` if `first` is null. SQLite and PostgreSQL share no function for this."""
    return sa.case((first < second, first), else_=second)


def greatest(first: sa.ColumnElement[Any], second: float | Time) -> sa.ColumnElement[Any]:
    return sa.case((first > second, first), else_=second)


def _flushed(column: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """Rounds a value such as 1e-320 to 0. PostgreSQL would refuse a product of it, as an underflow."""
    if not isinstance(column.type, sa.Double):
        return column
    negligible = sa.literal_column(repr(NEGLIGIBLE), sa.Double)
    return (column + negligible - negligible).label(column.name)


class _AnsweredCost(FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_AnsweredCost)
def _in_sqlite(element: _AnsweredCost, compiler: SQLCompiler, **_: object) -> str:
    name, answer = map(compiler.process, element.clauses)
    return f"json_extract({answer}, '$.costs.{name}')"


@compiles(_AnsweredCost, "postgresql")
def _in_postgresql(element: _AnsweredCost, compiler: SQLCompiler, **_: object) -> str:
    name, answer = map(compiler.process, element.clauses)
    return f"({answer}::json #>> '{{costs,{name}}}')::float8"
