"""A local SQLite file for decisions that the database cannot take yet.

It also keeps the latest idempotency receipts, so that a retry during an outage gets its first answer.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import sqlalchemy as sa
from pydantic import ConfigDict, TypeAdapter
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.schema import CreateTable

from gridhelm.storage.database import create_engine, sqlite_url
from gridhelm.storage.tables import DecisionRow, Receipt

RECEIPTS_KEPT = 100_000
ROWS_PER_DELIVERY = 200

_metadata = sa.MetaData()
_pending = sa.Table(
    "pending",
    _metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    # JSON, so that a later release can deliver what this one left.
    sa.Column("decision", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
_receipts = sa.Table(
    "receipts",
    _metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("request_hash", sa.Text),
    sa.Column("answer", sa.Text, nullable=False),
    sa.UniqueConstraint("site", "key"),
)
_JSON: TypeAdapter[tuple[DecisionRow]] = TypeAdapter(
    tuple[DecisionRow], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)
_ADD_RECEIPT = insert(_receipts).inline().on_conflict_do_nothing()
_FIND_RECEIPT = sa.select(_receipts.c.request_hash, _receipts.c.answer).where(
    _receipts.c.site == sa.bindparam("site"), _receipts.c.key == sa.bindparam("key")
)


class Spool:
    """Threads and processes may share one."""

    def __init__(self, path: Path) -> None:
        self._engine = create_engine(sqlite_url(path))
        self._unsynced = create_engine(sqlite_url(path).set(query={"timeout": "0.2"}), durable=False)
        with self._engine.begin() as connection:
            for table in _metadata.sorted_tables:
                connection.execute(CreateTable(table, if_not_exists=True))

    def add(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """As `Writer.add`."""
        taken = {}
        with self._engine.begin() as connection:
            for row in rows:
                if row.idempotency_key and (receipt := _receipt(connection, row)):
                    taken[row.id] = receipt
                    continue
                connection.execute(sa.insert(_pending), {"id": row.id, "decision": _JSON.dump_json((row,))})
                if row.idempotency_key:
                    connection.execute(_ADD_RECEIPT, _receipt_columns(row))
        return taken

    def keep_receipts(self, rows: Sequence[DecisionRow]) -> None:
        """Of decisions that are safe in the database, so this waits for no disk."""
        with self._unsynced.begin() as connection:
            connection.execute(_ADD_RECEIPT, [_receipt_columns(row) for row in rows])

    def receipts(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        with self._engine.connect() as connection:
            return {row.id: receipt for row in rows if (receipt := _receipt(connection, row))}

    def trim_receipts(self) -> None:
        with self._unsynced.begin() as connection:
            first, last = (
                connection.scalar(sa.select(end(_receipts.c.seq))) for end in (sa.func.min, sa.func.max)
            )
            if first and last and last - first >= RECEIPTS_KEPT:
                connection.execute(sa.delete(_receipts).where(_receipts.c.seq <= last - RECEIPTS_KEPT))

    def find(self, decision_id: str) -> DecisionRow | None:
        with self._engine.connect() as connection:
            found = connection.scalar(sa.select(_pending.c.decision).where(_pending.c.id == decision_id))
        return _JSON.validate_json(found)[0] if found else None

    def depth(self) -> int:
        """Rows leave oldest first, so their numbers have no gaps and need no counting."""
        with self._engine.connect() as connection:
            first, last = (
                sa.select(end(_pending.c.seq)).scalar_subquery() for end in (sa.func.min, sa.func.max)
            )
            return int(connection.scalar(sa.select(last - first + 1)) or 0)

    def deliver(self, store: Callable[[Sequence[DecisionRow]], None]) -> int:
        """Hand over the oldest rows, and drop them only then. After a crash `store` sees them again."""
        with self._engine.connect() as connection:
            oldest = connection.execute(
                sa.select(_pending).order_by(_pending.c.seq).limit(ROWS_PER_DELIVERY)
            ).all()
        if oldest:
            store([_JSON.validate_json(row.decision)[0] for row in oldest])
            with self._engine.begin() as connection:
                connection.execute(sa.delete(_pending).where(_pending.c.seq <= oldest[-1].seq))
        return len(oldest)

    def probe(self) -> None:
        """Raises unless the file can be written."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("PRAGMA user_version = 0")

    def close(self) -> None:
        self._engine.dispose()
        self._unsynced.dispose()


def _receipt(connection: sa.Connection, row: DecisionRow) -> Receipt | None:
    """What the row's key was used for, unless for this very row."""
    found = connection.execute(_FIND_RECEIPT, {"site": row.site, "key": row.idempotency_key}).first()
    return Receipt(*found) if found and found.answer != row.answer else None


def _receipt_columns(row: DecisionRow) -> dict[str, object]:
    return {
        "site": row.site,
        "key": row.idempotency_key,
        "request_hash": row.request_hash,
        "answer": row.answer,
    }
