"""Deleting decisions while the service goes on writing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.storage.meter_days import Mark, add_marks, keep_before_pruning, marks_between
from gridhelm.storage.meter_reading import REACH_MS
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import MS_PER_DAY, decisions, forecasts

ROWS_PER_BATCH = 1000

_column = decisions.c


class Selection(NamedTuple):
    conditions: list[sa.ColumnElement[bool]]
    kept_until_ms: int | None
    """Before then, their import goes on counting towards peaks. None if it never should have."""


def older_than(site: str | None, until_ms: int) -> Selection:
    return Selection(within(site, None, until_ms), kept_until_ms=until_ms)


def misstamped(site: str | None, off_by_ms: int, received_since_ms: int | None) -> Selection:
    """Those whose timestamp was further than that from the server's clock."""
    conditions = [*within(site, None, None), sa.func.abs(_column.time_ms - _column.created_ms) > off_by_ms]
    if received_since_ms is not None:
        conditions.append(_column.created_ms >= received_since_ms)
    return Selection(conditions, kept_until_ms=None)


def count(engine: sa.Engine, selection: Selection) -> int:
    query = sa.select(sa.func.count()).select_from(decisions).where(*selection.conditions)
    with engine.connect() as connection:
        return connection.execute(query).scalar_one()


def delete(engine: sa.Engine, selection: Selection) -> int:
    """Oldest first, a transaction for each batch. Site snapshots stay: a running service relies on them."""
    total = 0
    if selection.kept_until_ms is not None:
        _keep_minutes(engine, selection, selection.kept_until_ms)
    for batch in _batches(engine, selection):
        with _short_transaction(engine) as connection:
            if selection.kept_until_ms is None:
                add_marks(connection, _marks_around(batch))
            doomed = _column.seq.in_([row.seq for row in batch])
            total += connection.execute(sa.delete(decisions).where(doomed)).rowcount
    _delete_unused_forecasts(engine)
    return total


def _batches(engine: sa.Engine, selection: Selection) -> Iterator[Sequence[Row]]:
    """Each goes on from the last, so that rows which stay are passed over only once."""
    query = sa.select(_column.seq, _column.site, _column.time_ms).where(*selection.conditions)
    rest = query = query.order_by(_column.time_ms, _column.seq).limit(ROWS_PER_BATCH)
    while True:
        with engine.connect() as connection:
            batch = connection.execute(rest).all()
        if not batch:
            return
        yield batch
        rest = query.where(_column.time_ms >= batch[-1].time_ms)


def _keep_minutes(engine: sa.Engine, selection: Selection, until_ms: int) -> None:
    with engine.connect() as connection:
        sites = connection.scalars(sa.select(_column.site).where(*selection.conditions).distinct()).all()
    for site in sites:
        keep_before_pruning(engine, site, until_ms)


def _marks_around(batch: Sequence[Row]) -> Iterator[Mark]:
    """No meter interval is longer than a day."""
    for row in batch:
        yield from marks_between(row.site, row.time_ms - MS_PER_DAY - REACH_MS, row.time_ms + REACH_MS)


def _delete_unused_forecasts(engine: sa.Engine) -> None:
    of = forecasts.c
    day_is_empty = ~sa.exists().where(
        _column.site == of.site, _column.time_ms >= of.day_ms, _column.time_ms < of.day_ms + MS_PER_DAY
    )
    unused, last = sa.select(of.hash).where(day_is_empty).order_by(of.hash).limit(ROWS_PER_BATCH), ""
    while True:
        with engine.connect() as connection:
            hashes = connection.scalars(unused.where(of.hash > last)).all()
        if not hashes:
            return
        with _short_transaction(engine) as connection:
            connection.execute(sa.delete(forecasts).where(of.hash.in_(hashes), day_is_empty))
        last = hashes[-1]


@contextmanager
def _short_transaction(engine: sa.Engine) -> Iterator[sa.Connection]:
    started = time.monotonic()
    with engine.begin() as connection:
        yield connection
    # SQLite has one writer and no queue for it, so the service gets in only during a pause.
    time.sleep(time.monotonic() - started)
