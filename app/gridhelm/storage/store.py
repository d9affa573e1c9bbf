"""The database and its spool, as one place to keep decisions. Every call here may block."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from gridhelm.errors import InputError
from gridhelm.storage.database import (
    START_PATIENCE_S,
    TablesInUseError,
    create_engine,
    describe,
    impatient,
    migrate,
    reason,
    without_secrets,
)
from gridhelm.storage.spool import Spool, peek_depth
from gridhelm.storage.tables import DecisionRow, Receipt
from gridhelm.storage.writer import Writer

ADDRESS_PARAMETERS = ("host", "port", "dbname", "service", "options")
SPOOL_NAMES = ("spool-*.db", "*-spool")
FAILURES = (SQLAlchemyError, OSError)
"""Of a database or a spool. A TimeoutError is an OSError."""

logger = logging.getLogger(__name__)


def spool_path(url: sa.URL, data_dir: Path) -> Path:
    """One for each database, so that no decision is ever delivered to another."""
    if url.get_backend_name() == "sqlite":
        return Path(f"{url.database}-spool")
    address = str(without_secrets(url)) + "".join(str(url.query.get(key, "")) for key in ADDRESS_PARAMETERS)
    return data_dir / f"spool-{hashlib.sha256(address.encode()).hexdigest()[:12]}.db"


def waiting_beside(spool_file: Path) -> dict[Path, int]:
    """How many decisions wait in each spool of that folder. A respelt URL leaves its old spool there."""
    paths = sorted(path for name in SPOOL_NAMES for path in spool_file.parent.glob(name))
    return {path: depth for path in paths if (depth := peek_depth(path))}


def undelivered(path: Path, depth: int) -> str:
    return f"{depth:,} decisions wait in {path}; `gridhelm deliver` stores them in a database"


class Store:
    def __init__(self, url: sa.URL, spool_file: Path) -> None:
        """A database that has never answered is taken for a wrong URL; one that has, for an outage."""
        self.engine = create_engine(url)
        self.impatient_engine = impatient(self.engine)
        self._writer, self._courier = Writer(self.engine), Writer(self.impatient_engine)
        self.migrated = False
        try:
            migrate(self.engine, START_PATIENCE_S)
            self.migrated = True
        except SQLAlchemyError as error:
            has_answered = isinstance(error, TablesInUseError) or spool_file.exists()
            if url.get_backend_name() == "sqlite" or not has_answered:
                raise InputError(f"database {describe(url)}: {reason(error)}") from None
            logger.error("starting without the database: %s", reason(error))
        spool_file.parent.mkdir(parents=True, exist_ok=True)
        self.spool = Spool(spool_file)
        try:
            self.spool_depth = self.spool.depth()
            """As last seen. Other processes may share the spool."""
        except FAILURES as error:
            raise InputError(f"spool {spool_file}: {reason(error)}") from None
        for path, depth in waiting_beside(spool_file).items():
            if path != spool_file:
                logger.warning("of another database URL: %s", undelivered(path, depth))

    def add_to_database(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """As `Writer.add`. A key also counts as taken while its decision waits in the spool."""
        keyed, taken = [row for row in rows if row.idempotency_key], {}
        with _without_the_spool():
            taken = self.spool.receipts(keyed) if keyed and self.spool.depth() else {}
        if new := [row for row in rows if row.id not in taken]:
            taken |= self._writer.add(new)
        if first_uses := [row for row in keyed if row.id not in taken]:
            with _without_the_spool():
                self.spool.keep_receipts(first_uses)
        return taken

    def add_to_spool(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        taken = self.spool.add(rows)
        self.spool_depth = self.spool.depth()
        return taken

    def find_in_spool(self, decision_id: str) -> DecisionRow | None:
        with _without_the_spool():
            return self.spool.find(decision_id)
        return None

    def spooled(self, site: str) -> list[DecisionRow]:
        """Its decisions that wait in the spool, without their bulk: the request and the context."""
        rows, seq = list[DecisionRow](), 0
        with _without_the_spool():
            while batch := self.spool.pending_after(seq, site):
                rows += [replace(row, request="", context=b"") for _, row in batch]
                seq = batch[-1][0]
        return rows

    def catch_up(self, *, after_failure: bool = False) -> int:
        """Deliver a batch from the spool, and give its size. Raises unless the database takes writes."""
        depth = 0
        with suppress(*FAILURES):
            depth = self.spool_depth = self.spool.depth()
        if after_failure or not self.migrated:
            # What has come back may be a new file, or an older backup.
            migrate(self.engine)
            self.migrated = True
        if depth and (delivered := self.spool.deliver(self._courier.add_answered)):
            self.spool_depth = self.spool.depth()
            return delivered
        self._courier.probe(for_space=after_failure)
        with suppress(*FAILURES):
            self.spool.trim_receipts()
        return 0

    def close(self) -> None:
        with suppress(*FAILURES):
            if depth := self.spool.depth():
                logger.warning("stopping while %s", undelivered(self.spool.path, depth))
        self.engine.dispose()
        self.spool.close()


@contextmanager
def _without_the_spool() -> Iterator[None]:
    """A spool that fails must not hold up a database that works."""
    try:
        yield
    except FAILURES as error:
        logger.warning("the spool fails: %s", reason(error))
