"""Deleting old decisions while the service goes on writing."""

import time

import sqlalchemy as sa

from gridhelm.storage.queries import within
from gridhelm.storage.tables import decisions

ROWS_PER_BATCH = 1000


def count_before(engine: sa.Engine, site: str | None, until_ms: int) -> int:
    query = sa.select(sa.func.count()).select_from(decisions).where(*within(site, None, until_ms))
    with engine.connect() as connection:
        return connection.execute(query).scalar_one()


def delete_before(engine: sa.Engine, site: str | None, until_ms: int) -> int:
    """Oldest first, a transaction for each batch. Site snapshots stay: a running service relies on them."""
    oldest = sa.select(decisions.c.seq).where(*within(site, None, until_ms)).order_by(decisions.c.time_ms)
    statement = sa.delete(decisions).where(decisions.c.seq.in_(oldest.limit(ROWS_PER_BATCH)))
    total = 0
    while True:
        started = time.monotonic()
        with engine.begin() as connection:
            deleted = connection.execute(statement).rowcount
        if not deleted:
            return total
        total += deleted
        # SQLite has one writer and no queue for it, so the service gets in only during a pause.
        time.sleep(time.monotonic() - started)
