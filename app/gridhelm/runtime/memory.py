"""What the service remembers of each site, kept in step with the database and the spool.

So replicas and workers agree within a second, and a restart changes no answer.
"""

import asyncio
import logging
import math
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import Fleet
from gridhelm.runtime.last_calls import LastCall, LastCalls
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.profile import Profile
from gridhelm.storage import queries, recent
from gridhelm.storage.database import reason
from gridhelm.storage.queries import Row
from gridhelm.storage.store import FAILURES
from gridhelm.storage.tables import DecisionRow, to_ms

CALLS_PER_READ = 8
POLLS_TO_LOOK_BACK = 5
"""Rows are numbered before they commit, so a lower number can appear a little after a higher one."""

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class SiteMemory:
    name: str
    profile: Profile
    calls: LastCalls = field(default_factory=LastCalls)
    loading: asyncio.Task[bool] | None = None

    def knows(self, time: datetime) -> bool:
        return self.calls.knows(time) and not self.profile.missing_days(time)

    def record(self, row: DecisionRow, answer: Answer | None = None) -> None:
        self.profile.record(recent.Reading.of(row))
        self.calls.add(LastCall.of(row, answer))


class Memory:
    def __init__(self, fleet: Fleet, ledger: Ledger, replica: str) -> None:
        self._fleet, self._ledger, self._replica = fleet, ledger, replica
        self._sites: dict[str, SiteMemory] = {}
        self._last_seqs: deque[int] = deque(maxlen=POLLS_TO_LOOK_BACK)
        self._followed: set[tuple[int, int]] = set()
        self._spool_seq = 0
        self.backlog_read = asyncio.Event()
        """Set once all that waited in the spool at the start is in memory."""

    def of(self, site: Site) -> SiteMemory:
        if site.name not in self._sites:
            self._sites[site.name] = SiteMemory(site.name, Profile(site.step_minutes))
        memory = self._sites[site.name]
        if memory.profile.step_minutes != site.step_minutes:
            memory.profile = Profile(site.step_minutes)
        return memory

    async def recall(self, memory: SiteMemory, time: datetime, wait_s: float) -> bool:
        """Whether the past of that time is in memory. A slow load goes on for the next request."""
        if memory.knows(time):
            return True
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s):
                await self.backlog_read.wait()
                while not memory.knows(time) and self._ledger.database_up:
                    memory.loading = memory.loading or asyncio.create_task(self._load(memory, time))
                    if not await asyncio.shield(memory.loading):
                        break
        return memory.knows(time)

    async def follow_spool(self) -> None:
        """It holds what an earlier run left, and what other workers decide during an outage."""
        spool = self._ledger.store.spool
        try:
            while batch := await asyncio.to_thread(spool.pending_after, self._spool_seq):
                self._spool_seq = batch[-1][0]
                for _, row in batch:
                    if row.replica != self._replica and (served := self._fleet.sites.get(row.site)):
                        with suppress(ValueError):
                            self.of(served.site).record(row)
        except FAILURES as error:
            logger.debug("the spool cannot be read: %s", reason(error))
        finally:
            self.backlog_read.set()

    async def follow_database(self) -> None:
        if self._ledger.database_up:
            with suppress(UnavailableError):
                self._add_calls(await self._ledger.read(self._follow))

    async def _load(self, memory: SiteMemory, time: datetime) -> bool:
        name, profile, after_ms = memory.name, memory.profile, to_ms(time) + 1

        def read(connection: sa.Connection) -> tuple[list[Row], int | None]:
            # First, so that whatever is stored after these reads is followed.
            if not self._last_seqs:
                self._last_seqs.append(queries.last_seq(connection))
            if days := profile.missing_days(time):
                profile.load(connection, name, days)
            rows = recent.answers_before(connection, name, after_ms, CALLS_PER_READ)
            return rows, recent.first_time_ms(connection, name, after_ms)

        try:
            rows, next_ms = await self._ledger.read(read)
            self._add_calls(rows)
            await self._load_unread_counts(memory, time)
        except UnavailableError:
            return False
        finally:
            memory.loading = None
        memory.calls.set_known(
            rows[-1].time_ms if rows else -math.inf, math.inf if next_ms is None else next_ms
        )
        return True

    async def _load_unread_counts(self, memory: SiteMemory, time: datetime) -> None:
        """A demand meter that began to count while the database was away has not seen the peak before."""
        counts = [call.count for call in memory.calls.up_to(time) if call.count]
        if counts and (until_ms := counts[-1].unread_before_ms) is not None:
            self._add_calls(
                await self._ledger.read(
                    lambda connection: recent.answers_before(connection, memory.name, until_ms, 1)
                )
            )

    def _follow(self, connection: sa.Connection) -> list[Row]:
        """Records the others' new readings, and gives the last few calls of each."""
        last_seq = queries.last_seq(connection)
        rows = recent.rows_of_others(connection, self._replica, min(self._last_seqs, default=last_seq))
        latest: dict[tuple[str, str], deque[int]] = defaultdict(lambda: deque(maxlen=CALLS_PER_READ))
        for row in rows:
            if (row.seq, row.created_ms) not in self._followed and (memory := self._sites.get(row.site)):
                latest[row.site, row.replica].append(row.seq)
                if row.in_profile:
                    memory.profile.follow(recent.Reading.of(row))
        calls = [row for seqs in latest.values() for row in recent.answers_numbered(connection, seqs)]
        self._followed = {(row.seq, row.created_ms) for row in rows}
        self._last_seqs.append(last_seq)
        return calls

    def _add_calls(self, rows: list[Row]) -> None:
        for row in rows:
            try:
                self._sites[row.site].calls.add(LastCall.of(row))
            except ValueError:
                logger.error("a stored decision of site %s cannot be read, and is passed over", row.site)
