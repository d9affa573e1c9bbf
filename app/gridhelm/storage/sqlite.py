"""Connections to a SQLite file that notice when another file takes its place."""

import logging
import sqlite3
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

logger = logging.getLogger(__name__)


def sqlite_engine(url: sa.URL, *, durable: bool = True, **options: object) -> sa.Engine:
    engine = sa.create_engine(url, max_overflow=-1, hide_parameters=True, **options)
    path = Path(str(url.database))

    @sa.event.listens_for(engine, "connect")
    def set_up(connection: sqlite3.Connection, entry: ConnectionPoolEntry) -> None:
        entry.info["file"] = file_identity(path)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        # On macOS, a plain fsync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")

    @sa.event.listens_for(engine, "checkout")
    def reopen_if_replaced(_: object, entry: ConnectionPoolEntry, __: object) -> None:
        # SQLite would go on committing to a file that has been moved or deleted.
        if entry.info["file"] != file_identity(path):
            logger.error("%s was moved, deleted or replaced; what it held went with it", path)
            raise DisconnectionError

    return engine


def file_identity(path: Path) -> tuple[int, int] | None:
    """No other file can have it for as long as this one is open."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_damage(error: BaseException) -> bool:
    code = getattr(getattr(error, "orig", error), "sqlite_errorcode", 0)
    return code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
