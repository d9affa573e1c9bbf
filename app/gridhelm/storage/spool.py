"""Decisions that the database cannot take yet, in a local file.

It also keeps the latest idempotency receipts, so that a retry during an outage gets its first answer.
"""

import logging
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import sqlalchemy as sa
from pydantic import ConfigDict, TypeAdapter
from pydantic_core import from_json
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DataError, IntegrityError

from gridhelm.storage.database import reason
from gridhelm.storage.spool_file import SpoolFile, pending, receipts, set_aside
from gridhelm.storage.tables import DecisionRow, Receipt
from gridhelm.storage.writer import PROBE_BYTES

RECEIPTS_KEPT = 100_000
ROWS_PER_DELIVERY = 200
ROW_FAULTS = (ValueError, OverflowError, DataError, IntegrityError)
"""What a bad row raises, in being read or stored. Trying again would not help."""

_JSON: TypeAdapter[tuple[DecisionRow]] = TypeAdapter(
    tuple[DecisionRow], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
)
_DECISION = sa.func.coalesce(sa.cast(pending.c.decision, sa.LargeBinary), b"")
_ADD = insert(pending).inline().on_conflict_do_nothing()
_ADD_RECEIPT = insert(receipts).inline().on_conflict_do_nothing()
_FIND_RECEIPT = sa.select(receipts.c.request_hash, sa.cast(receipts.c.answer, sa.LargeBinary)).where(
    receipts.c.site == sa.bindparam("site"), receipts.c.key == sa.bindparam("key")
)

logger = logging.getLogger(__name__)


def _span(table: sa.Table) -> sa.Select[int]:
    """Rows leave oldest first, so their numbers tell how many there are without counting."""
    first, last = (sa.select(end(table.c.seq)).scalar_subquery() for end in (sa.func.min, sa.func.max))
    return sa.select(sa.func.coalesce(last - first + 1, 0))


_DEPTH = _span(pending)


class Spool:
    """Threads and processes may share one."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, SpoolFile(path)

    def add(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """As `Writer.add`."""

        def add_all(connection: sa.Connection) -> dict[str, Receipt]:
            taken = {}
            for row in rows:
                # Claimed first, which takes the write lock, or two processes could both find the key free.
                if row.idempotency_key:
                    connection.execute(_ADD_RECEIPT, _receipt_columns(row))
                    if receipt := _receipt(connection, row):
                        taken[row.id] = receipt
                        continue
                connection.execute(_ADD, {"id": row.id, "decision": _JSON.dump_json((row,))})
            return taken

        return self._file.run(add_all)

    def keep_receipts(self, rows: Sequence[DecisionRow]) -> None:
        """Of decisions that are safe in the database, so this waits for no disk."""
        columns = [_receipt_columns(row) for row in rows]
        self._file.run(lambda connection: connection.execute(_ADD_RECEIPT, columns), durable=False)

    def receipts(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        return self._file.run(
            lambda connection: {row.id: receipt for row in rows if (receipt := _receipt(connection, row))}
        )

    def trim_receipts(self) -> None:
        def trim(connection: sa.Connection) -> None:
            if connection.execute(_span(receipts)).scalar_one() > RECEIPTS_KEPT:
                last = sa.select(sa.func.max(receipts.c.seq)).scalar_subquery()
                connection.execute(sa.delete(receipts).where(receipts.c.seq <= last - RECEIPTS_KEPT))

        self._file.run(trim, durable=False)

    def find(self, decision_id: str) -> DecisionRow | None:
        query = sa.select(_DECISION).where(pending.c.id == decision_id)
        found = self._file.run(lambda connection: connection.scalar(query))
        with suppress(ValueError):
            return _decode(found) if found else None
        return None

    def depth(self) -> int:
        return self._file.run(lambda connection: connection.execute(_DEPTH).scalar_one())

    def last_seq(self) -> int:
        return (
            self._file.run(lambda connection: connection.scalar(sa.select(sa.func.max(pending.c.seq)))) or 0
        )

    def pending_after(self, seq: int, site: str | None = None) -> list[tuple[int, DecisionRow]]:
        """The next batch of readable rows, oldest first, with their numbers. No number is used twice."""
        # A row's own JSON texts have their quotes escaped.
        of_site = [sa.func.instr(_DECISION, f'"site":"{site}"'.encode()) > 0] if site else []
        rows: list[tuple[int, DecisionRow]] = []
        while not rows and (batch := self._batch_after(seq, *of_site)):
            for seq, content in batch:
                with suppress(ValueError):
                    rows.append((seq, _decode(content)))
        return rows

    def deliver(self, store: Callable[[Sequence[DecisionRow]], None]) -> int:
        """Hand over the oldest rows, and drop them only then. After a crash `store` sees them again."""
        batch, bad = self._batch_after(0), []
        if not batch:
            return 0
        try:
            store([_decode(content) for _, content in batch])
        except ROW_FAULTS:
            for seq, content in batch:
                try:
                    store([_decode(content)])
                except ROW_FAULTS as fault:
                    bad.append({"seq": seq, "reason": reason(fault), "decision": content})

        def drop(connection: sa.Connection) -> None:
            if bad:
                connection.execute(insert(set_aside).on_conflict_do_nothing(), bad)
            connection.execute(sa.delete(pending).where(pending.c.seq <= batch[-1][0]))

        self._file.run(drop)
        for each in bad:
            message = "a decision cannot be delivered (%s); it is kept in the table set_aside of %s"
            logger.error(message, each["reason"], self.path)
        return len(batch)

    def probe(self) -> None:
        """Raises unless the file can take a decision."""

        def write(connection: sa.Connection) -> None:
            connection.execute(_ADD_RECEIPT, {"site": "", "key": "", "answer": os.urandom(PROBE_BYTES).hex()})
            connection.execute(sa.delete(receipts).where(receipts.c.site == ""))

        self._file.run(write)

    def close(self) -> None:
        self._file.close()

    def _batch_after(self, seq: int, *conditions: sa.ColumnElement[bool]) -> list[tuple[int, bytes]]:
        query = (
            sa.select(pending.c.seq, _DECISION)
            .where(pending.c.seq > seq, *conditions)
            .order_by(pending.c.seq)
        )
        rows = self._file.run(lambda connection: connection.execute(query.limit(ROWS_PER_DELIVERY)).all())
        return [(number, content) for number, content in rows]


def peek_depth(path: Path) -> int:
    """0 for a file that is no sound spool. It may be another program's, so it is only read."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as connection:
        return int(connection.execute("SELECT count(*) FROM pending").fetchone()[0])
    return 0


def _decode(content: bytes) -> DecisionRow:
    """Raises ValueError, also for a fault inside the row's own JSON, which would break its readers."""
    (row,) = _JSON.validate_json(content)
    for text in filter(None, (row.request, row.answer, row.site_definition, row.demand)):
        from_json(text)
    return row


def _receipt(connection: sa.Connection, row: DecisionRow) -> Receipt | None:
    """What the row's key was used for, unless for this very row, or its receipt is unreadable."""
    found = connection.execute(_FIND_RECEIPT, {"site": row.site, "key": row.idempotency_key}).first()
    with suppress(ValueError):
        if found and found[1] != row.answer.encode() and from_json(found[1]):
            return Receipt(found[0], found[1].decode())
    return None


def _receipt_columns(row: DecisionRow) -> dict[str, object]:
    return {
        "site": row.site,
        "key": row.idempotency_key,
        "request_hash": row.request_hash,
        "answer": row.answer,
    }
