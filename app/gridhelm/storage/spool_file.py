"""The spool's SQLite file. One that is damaged is set aside, and a new one takes what can still be read."""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects.sqlite import dialect, insert
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.schema import CreateTable

from gridhelm.storage.database import reason, sqlite_url
from gridhelm.storage.sqlite import file_identity, is_damage, sqlite_engine

LOCK_TIMEOUT_S = 30

_metadata = sa.MetaData()
pending = sa.Table(
    "pending",
    _metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    # JSON, so that a later release can deliver what this one left.
    sa.Column("decision", sa.LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)
set_aside = sa.Table(
    "set_aside",
    _metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("decision", sa.LargeBinary, nullable=False),
)
receipts = sa.Table(
    "receipts",
    _metadata,
    sa.Column("seq", sa.Integer, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("request_hash", sa.Text),
    sa.Column("answer", sa.Text, nullable=False),
    sa.UniqueConstraint("site", "key"),
)

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class SpoolFile:
    """Threads and processes may share one. They take turns to open it, and to set it aside."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(f"{path}-lock", timeout=LOCK_TIMEOUT_S)
        self._durable = self._engine(durable=True, busy_timeout_s=5)
        self._unsynced = self._engine(durable=False, busy_timeout_s=0.2)

    def run(self, work: Callable[[sa.Connection], Result], *, durable: bool = True) -> Result:
        """In one transaction, and again in the new file if this one is replaced meanwhile."""
        engine, used = self._durable if durable else self._unsynced, file_identity(self.path)
        try:
            with engine.begin() as connection:
                used, result = connection.info["file"], work(connection)
            if used == file_identity(self.path):
                return result
        except SQLAlchemyError as error:
            if not is_damage(error):
                raise
            self._replace(used, error)
        with engine.begin() as connection:
            return work(connection)

    def close(self) -> None:
        self._durable.dispose()
        self._unsynced.dispose()

    def _engine(self, *, durable: bool, busy_timeout_s: float) -> sa.Engine:
        def connect() -> sqlite3.Connection:
            # The lock would make the folder again, and so get in the way of one that is being moved there.
            if not self.path.parent.is_dir():
                raise sqlite3.OperationalError(f"no such folder: {self.path.parent}")
            with self._lock:
                connection = sqlite3.connect(self.path, busy_timeout_s, check_same_thread=False)
                _create_tables(connection)
                return connection

        return sqlite_engine(sqlite_url(self.path), durable=durable, creator=connect)

    def _replace(self, damaged: tuple[int, int] | None, error: Exception) -> None:
        aside = Path(f"{self.path}.damaged-{datetime.now(UTC):%Y%m%dT%H%M%S%f}")
        with self._lock:
            if file_identity(self.path) != damaged:
                return  # Another process was first.
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{self.path}{suffix}").rename(f"{aside}{suffix}")
            with self._durable.begin() as connection:
                add = insert(pending).on_conflict_do_nothing()
                saved = sum(connection.execute(add, row).rowcount for row in _readable_rows(aside))
        message = "the spool is damaged (%s) and was moved to %s; %d decisions were saved from it"
        logger.error(message, reason(error), aside, saved)


def _create_tables(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    is_new = not connection.execute("SELECT 1 FROM sqlite_master").fetchall()
    for table in _metadata.sorted_tables:
        connection.execute(str(CreateTable(table, if_not_exists=True).compile(dialect=dialect())))
    if is_new:
        # Numbers rise from one file to the next, as other processes remember how far they have read.
        with connection:
            connection.execute("INSERT INTO sqlite_sequence VALUES ('pending', ?)", [time.time_ns() // 1000])


def _readable_rows(damaged: Path) -> Iterator[dict[str, object]]:
    """Oldest first."""
    query = "SELECT CAST(id AS BLOB), CAST(decision AS BLOB) FROM pending WHERE seq = ?"
    with closing(sqlite3.connect(damaged)) as connection:
        numbers: set[int] = set()
        # Each walk ends at the first damaged page that it meets, and the last needs only the index.
        for order in ("seq", "seq DESC", "id"):
            with suppress(sqlite3.DatabaseError):
                numbers.update(
                    seq for (seq,) in connection.execute(f"SELECT seq FROM pending ORDER BY {order}")
                )
        for seq in sorted(numbers):
            with suppress(sqlite3.DatabaseError):
                for decision_id, decision in connection.execute(query, [seq]).fetchall():
                    if decision_id and decision:
                        yield {"id": decision_id.decode(errors="replace"), "decision": decision}
