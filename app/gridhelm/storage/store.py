"""The database and its spool, as one place to keep decisions. Every call here may block."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from gridhelm.plant.errors import InputError
from gridhelm.storage import queries
from gridhelm.storage.database import create_engine, describe, migrate, reason
from gridhelm.storage.spool import Spool
from gridhelm.storage.tables import DecisionRow, Receipt
from gridhelm.storage.writer import Writer

ADDRESS_PARAMETERS = ("host", "port", "dbname", "service", "options")

logger = logging.getLogger(__name__)


def spool_path(url: sa.URL, data_dir: Path) -> Path:
    """One for each database, so that no decision is ever delivered to another."""
    if url.get_backend_name() == "sqlite":
        return Path(f"{url.database}-spool")
    address = describe(url) + "".join(str(url.query.get(key, "")) for key in ADDRESS_PARAMETERS)
    return data_dir / f"spool-{hashlib.sha256(address.encode()).hexdigest()[:12]}.db"


class Store:
    def __init__(self, url: sa.URL, spool_file: Path) -> None:
        """A database that has never answered is taken for a wrong URL; one that has, for an outage."""
        self.engine = create_engine(url)
        self._writer = Writer(self.engine)
        self.migrated = False
        try:
            self._migrate()
        except SQLAlchemyError as error:
            if url.get_backend_name() == "sqlite" or not spool_file.exists():
                raise InputError(f"database {describe(url)}: {reason(error)}") from None
            logger.error("starting without the database: %s", reason(error))
        spool_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            self.spool = Spool(spool_file)
        except SQLAlchemyError as error:
            raise InputError(f"spool {spool_file}: {reason(error)}") from None
        self.spool_depth = self.spool.depth()

    def add_to_database(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        """As `Writer.add`. A key also counts as taken while its decision waits in the spool."""
        keyed = [row for row in rows if row.idempotency_key]
        taken = self.spool.receipts(keyed) if keyed and self.spool_depth else {}
        if new := [row for row in rows if row.id not in taken]:
            taken |= self._writer.add(new)
        if first_uses := [row for row in keyed if row.id not in taken]:
            try:
                self.spool.keep_receipts(first_uses)
            except SQLAlchemyError as error:
                logger.warning("the spool cannot be written: %s", reason(error))
        return taken

    def add_to_spool(self, rows: Sequence[DecisionRow]) -> dict[str, Receipt]:
        taken = self.spool.add(rows)
        self.spool_depth = self.spool.depth()
        return taken

    def catch_up(self) -> int:
        """Deliver a batch from the spool and say how large it was. Raises unless the database answers."""
        if not self.migrated:
            self._migrate()
        delivered = self.spool.deliver(self._writer.add_answered)
        self.spool_depth = self.spool.depth()
        if not delivered:
            self.spool.trim_receipts()
            with self.engine.connect() as connection:
                queries.last_seq(connection)
        return delivered

    def close(self) -> None:
        self.engine.dispose()
        self.spool.close()

    def _migrate(self) -> None:
        migrate(self.engine)
        self.migrated = True
