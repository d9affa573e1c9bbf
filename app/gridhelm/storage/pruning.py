"""Deleting decisions while the service goes on writing."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.storage.database import insert_for
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import MS_PER_DAY, decisions, demand_checkpoints, forecasts

ROWS_PER_BATCH = 1000

_column = decisions.c


class Selection(NamedTuple):
    conditions: list[sa.ColumnElement[bool]]
    keeps_peak: bool
    """Whether the peak so far, which these decisions may be the last to know, is to outlive them."""


def older_than(site: str | None, until_ms: int) -> Selection:
    return Selection(within(site, None, until_ms), keeps_peak=True)


def misstamped(site: str | None, off_by_ms: int, received_since_ms: int | None) -> Selection:
    """Those whose timestamp was further than that from the server's clock."""
    conditions = [*within(site, None, None), sa.func.abs(_column.time_ms - _column.created_ms) > off_by_ms]
    if received_since_ms is not None:
        conditions.append(_column.created_ms >= received_since_ms)
    return Selection(conditions, keeps_peak=False)


def count(engine: sa.Engine, selection: Selection) -> int:
    query = sa.select(sa.func.count()).select_from(decisions).where(*selection.conditions)
    with engine.connect() as connection:
        return connection.execute(query).scalar_one()


def delete(engine: sa.Engine, selection: Selection) -> int:
    """Oldest first, a transaction for each batch. Site snapshots stay: a running service relies on them."""
    total = 0
    for batch in _batches(engine, selection):
        with _short_transaction(engine) as connection:
            if selection.keeps_peak:
                _keep_peaks(connection, batch)
            doomed = _column.seq.in_([row.seq for row in batch])
            total += connection.execute(sa.delete(decisions).where(doomed)).rowcount
    _delete_unused_forecasts(engine)
    return total


def _batches(engine: sa.Engine, selection: Selection) -> Iterator[Sequence[Row]]:
    """Each goes on from the last, so that rows which stay are passed over only once."""
    query = sa.select(_column.seq, _column.site, _column.time_ms, _column.demand).where(*selection.conditions)
    rest = query = query.order_by(_column.time_ms, _column.seq).limit(ROWS_PER_BATCH)
    while True:
        with engine.connect() as connection:
            batch = connection.execute(rest).all()
        if not batch:
            return
        yield batch
        rest = query.where(_column.time_ms >= batch[-1].time_ms)


def _keep_peaks(connection: sa.Connection, batch: Sequence[Row]) -> None:
    insert = insert_for(connection.engine, demand_checkpoints)
    newer = insert.excluded
    upsert = insert.on_conflict_do_update(
        index_elements=["site"],
        set_={"time_ms": newer.time_ms, "demand": newer.demand},
        where=newer.time_ms >= demand_checkpoints.c.time_ms,
    )
    for row in {row.site: row for row in batch if row.demand}.values():
        connection.execute(upsert, {"site": row.site, "time_ms": row.time_ms, "demand": row.demand})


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
