"""The store as the event loop sees it: nothing blocks, and an absent database costs one wait only."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import sqlalchemy as sa
from sqlalchemy.exc import SQLAlchemyError

from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.threads import Batches, ThreadPool
from gridhelm.storage import queries
from gridhelm.storage.database import reason
from gridhelm.storage.store import Store
from gridhelm.storage.tables import DecisionRow, Receipt

READ_TIMEOUT_S = 30.0
PROBE_TIMEOUT_S = 3.0
FAILURES = (SQLAlchemyError, TimeoutError)

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class Ledger:
    def __init__(self, store: Store, deadline_s: float) -> None:
        self.store = store
        self.database_up = store.migrated
        self.spool_works = True
        self._spool_timeout_s = max(deadline_s, 1.0)
        self._to_database = Batches("database", store.add_to_database, deadline_s)
        self._to_spool = Batches("spool", store.add_to_spool, self._spool_timeout_s)
        self._readers = ThreadPool("reader", threads=4)
        self._courier = ThreadPool("courier", threads=1)

    async def add(self, row: DecisionRow, wait_s: float) -> Receipt | None:
        """Durable on return, unless its idempotency key was taken: then this is the key's receipt."""
        if self.database_up or not self.spool_works:
            try:
                taken = await self._to_database.add(row, wait_s)
                self._note_up()
                return taken.get(row.id)
            except FAILURES as error:
                self._note_down(error)
        # Should the write above still land, delivery finds the id there and adds nothing.
        try:
            taken = await self._to_spool.add(row, self._spool_timeout_s)
        except FAILURES as error:
            self.spool_works = False
            logger.error("the spool cannot be written: %s", reason(error))
            raise UnavailableError("Neither the database nor the spool can store the decision.") from None
        self.spool_works = True
        return taken.get(row.id)

    async def read(self, query: Callable[[sa.Connection], Result]) -> Result:
        """Run a query in a thread. Answers 503 if the database does not."""

        def work() -> Result:
            with self.store.engine.connect() as connection:
                return query(connection)

        try:
            return await self._readers.run(work, READ_TIMEOUT_S if self.database_up else PROBE_TIMEOUT_S)
        except FAILURES as error:
            logger.warning("a query failed: %s", reason(error))
            raise UnavailableError("The database does not answer.") from None

    async def find(self, decision_id: str) -> DecisionRow | queries.Row | None:
        """The spool comes first: a decision leaves it only once the database has it."""
        spooled = None
        if self.store.spool_depth:
            spooled = await self._readers.run(lambda: self.store.spool.find(decision_id), READ_TIMEOUT_S)
        return spooled or await self.read(lambda connection: queries.find(connection, decision_id))

    async def catch_up(self) -> None:
        """See whether the database answers, and empty the spool into it."""
        try:
            while delivered := await self._courier.run(self.store.catch_up, PROBE_TIMEOUT_S):
                logger.info("delivered %d decisions from the spool", delivered)
                self._note_up()
            self._note_up()
        except FAILURES as error:
            self._note_down(error)
        if not self.spool_works:
            with suppress(*FAILURES):
                await self._courier.run(self.store.spool.probe, PROBE_TIMEOUT_S)
                self.spool_works = True

    def close(self) -> None:
        for threads in (self._to_database, self._to_spool, self._readers, self._courier):
            threads.close()
        self.store.close()

    def _note_up(self) -> None:
        if not self.database_up:
            logger.info("the database is back")
        self.database_up = True

    def _note_down(self, error: Exception) -> None:
        if self.database_up:
            logger.error("the database failed, so decisions go to the spool: %s", reason(error))
        self.database_up = False
