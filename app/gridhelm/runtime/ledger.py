"""The store as the event loop sees it: nothing blocks, and an absent database costs one wait only."""

import logging
from collections.abc import Callable
from typing import TypeVar

import sqlalchemy as sa

from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.threads import Batches, ThreadPool
from gridhelm.storage import queries
from gridhelm.storage.database import reason
from gridhelm.storage.store import FAILURES, Store
from gridhelm.storage.tables import DecisionRow, Receipt

READ_TIMEOUT_S = 30.0
PROBE_TIMEOUT_S = 3.0

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class Ledger:
    def __init__(self, store: Store, deadline_s: float) -> None:
        self.store = store
        self.database_up = store.migrated
        self.spool_works = True
        self._spool_timeout_s = max(deadline_s, 1.0)
        self._to_database = Batches(store.add_to_database, deadline_s)
        self._to_spool = Batches(store.add_to_spool, self._spool_timeout_s)
        self._readers = ThreadPool(threads=4)
        self._courier = ThreadPool(threads=1)

    @property
    def ready(self) -> bool:
        """Whether a decision can be stored."""
        return self.database_up or self.spool_works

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
            self._note_spool_fails(error)
            raise UnavailableError("Neither the database nor the spool can store the decision.") from None
        self.spool_works = True
        return taken.get(row.id)

    async def read(self, query: Callable[[sa.Connection], Result]) -> Result:
        """Run a query in a thread. Answers 503 if the database does not."""

        def work() -> Result:
            with self.store.impatient_engine.connect() as connection:
                return query(connection)

        try:
            return await self._readers.run(work, READ_TIMEOUT_S if self.database_up else PROBE_TIMEOUT_S)
        except FAILURES as error:
            logger.warning("a query failed: %s", reason(error))
            raise UnavailableError("The database does not answer.") from None

    async def find(self, decision_id: str) -> DecisionRow | None:
        """The spool comes first: a decision leaves it only once the database has it."""
        spooled = await self._readers.run(lambda: self.store.find_in_spool(decision_id), READ_TIMEOUT_S)
        return spooled or await self.read(lambda connection: queries.find(connection, decision_id))

    async def catch_up(self) -> None:
        """See whether the database takes writes, and empty the spool into it."""
        try:
            while await self._deliver_batch():
                pass
        except FAILURES as error:
            self._note_down(error)
        # An empty spool has not shown that it can stand in.
        if not self.spool_works or not (self.database_up or self.store.spool_depth):
            try:
                await self._courier.run(self.store.spool.probe, PROBE_TIMEOUT_S)
                self.spool_works = True
            except FAILURES as error:
                self._note_spool_fails(error)

    def close(self) -> None:
        self.store.close()

    async def _deliver_batch(self) -> int:
        was_down = not self.database_up
        taken = await self._courier.run(lambda: self.store.catch_up(after_failure=was_down), PROBE_TIMEOUT_S)
        if taken:
            logger.info("took %d decisions from the spool", taken)
        if was_down:
            self._note_up()
        return taken

    def _note_spool_fails(self, error: Exception) -> None:
        if self.spool_works:
            logger.error("the spool cannot be written: %s", reason(error))
        self.spool_works = False

    def _note_up(self) -> None:
        if not self.database_up:
            logger.info("the database is back")
        self.database_up = True

    def _note_down(self, error: Exception) -> None:
        if self.database_up:
            logger.error("the database failed, so decisions go to the spool: %s", reason(error))
        self.database_up = False
