"""What the service remembers of each site, kept in step with the database and the spool.

Memory only spares a read of what is stored. So replicas and workers agree within a second, and a restart
changes no answer.
"""

import asyncio
import logging
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.last_calls import LastCalls
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.past import Past, Recollection
from gridhelm.storage import queries
from gridhelm.storage.calls import Call, Place, StoredCalls, made_by_others, stored_site
from gridhelm.storage.database import reason
from gridhelm.storage.meter import meter_terms
from gridhelm.storage.store import FAILURES
from gridhelm.storage.tables import DecisionRow

POLLS_TO_LOOK_BACK = 5
"""Rows are numbered before they commit, so a lower number can appear a little after a higher one."""
PASTS_KEPT = 2
"""Beside the one last read. So calls from a wrong clock do not push out the present."""

logger = logging.getLogger(__name__)


class Recalled(NamedTuple):
    before: Recollection
    last_call: Call | None
    is_complete: bool


@dataclass(slots=True)
class _Shelf:
    kept: int
    pasts: list[Past] = field(default_factory=list)
    """First the one that a stored call has used last."""
    loading: asyncio.Task[bool] | None = None
    calls_while_loading: list[Call] = field(default_factory=list)


@dataclass(slots=True)
class _SiteMemory:
    """Dry runs and plans read onto a shelf of their own, which no decision looks at."""

    site: Site
    deciding: _Shelf = field(default_factory=lambda: _Shelf(PASTS_KEPT))
    reading: _Shelf = field(default_factory=lambda: _Shelf(0))

    def add(self, call: Call) -> None:
        for shelf in (self.deciding, self.reading):
            for past in shelf.pasts:
                past.add(call)
            if shelf.loading:
                shelf.calls_while_loading.append(call)

    def best(self, place: Place, *, deciding: bool) -> Past | None:
        """One that knows the place, or else the best stand-in."""
        pasts = self.deciding.pasts + ([] if deciding else self.reading.pasts)
        ranks = {
            past: (past.knows(place), past.is_from_database, before.place)
            for past in pasts
            if (before := past.before(place))
        }
        return max(ranks, key=ranks.__getitem__, default=None)


class Memory:
    def __init__(self, ledger: Ledger, replica: str, last_calls: LastCalls) -> None:
        self._ledger, self._replica, self._last_calls = ledger, replica, last_calls
        self._sites: dict[str, _SiteMemory] = {}
        self._last_seqs: deque[int] = deque(maxlen=POLLS_TO_LOOK_BACK)
        self._followed: set[tuple[int, int]] = set()
        self._spool_seq = ledger.store.spool.last_seq()

    async def recall(self, site: Site, place: Place, wait_s: float, *, deciding: bool) -> Recalled:
        """What is stored before that place. A slow read goes on for the next request."""
        memory = self._of(site)
        shelf = memory.deciding if deciding else memory.reading
        past = memory.best(place, deciding=deciding)
        if not (past and past.knows(place)):
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    while not past or (self._ledger.database_up and not past.knows(place)):
                        shelf.loading = shelf.loading or asyncio.create_task(self._load(memory, shelf, place))
                        is_read = await asyncio.shield(shelf.loading)
                        past = memory.best(place, deciding=deciding)
                        if not is_read:
                            break
            past = memory.best(place, deciding=deciding)
        if past and (before := past.before(place)):
            return Recalled(before, past.last_call(place), past.knows(place))
        return Recalled(Recollection.empty(site), None, False)

    def record(self, row: DecisionRow, site: Site) -> None:
        """A call that this process has stored."""
        self._last_calls.note(row.site, row.created_ms)
        memory, call = self._sites[row.site], Call.of(row, site)
        if used := memory.best(call.place, deciding=True):
            used.stretch_to(call.place)
            memory.deciding.pasts.sort(key=lambda past: past is not used)
        memory.add(call)

    async def follow_spool(self) -> None:
        """It holds what other workers decide during an outage."""
        spool = self._ledger.store.spool
        try:
            while batch := await asyncio.to_thread(spool.pending_after, self._spool_seq):
                self._spool_seq = batch[-1][0]
                for _, row in batch:
                    self._last_calls.note(row.site, row.created_ms)
                    if row.replica != self._replica and (memory := self._sites.get(row.site)):
                        memory.add(Call.of(row, stored_site(row.site_definition)))
        except FAILURES as error:
            logger.debug("the spool cannot be read: %s", reason(error))

    async def follow_database(self) -> None:
        if self._ledger.database_up:
            with suppress(UnavailableError):
                made_ms, by_site = await self._ledger.read(self._follow)
                for name, created_ms in made_ms:
                    self._last_calls.note(name, created_ms)
                for name, calls in by_site.items():
                    for call in calls:
                        self._sites[name].add(call)

    def _of(self, site: Site) -> _SiteMemory:
        memory = self._sites.get(site.name)
        if memory and (memory.site is site or meter_terms(memory.site) == meter_terms(site)):
            memory.site = site
            return memory
        self._sites[site.name] = new = _SiteMemory(site)
        new.deciding.pasts = [past.under(site) for past in memory.deciding.pasts[:1]] if memory else []
        return new

    async def _load(self, memory: _SiteMemory, shelf: _Shelf, place: Place) -> bool:
        """Whether the database gave it. Where nothing else can stand in, the spool alone does."""
        site, time_ms, store = memory.site, int(place.time_ms), self._ledger.store

        def read(connection: sa.Connection) -> Past:
            # First, so that whatever is stored after these reads is followed.
            if not self._last_seqs:
                self._last_seqs.append(queries.last_seq(connection))
            # A decision leaves the spool only once the database has it.
            return Past.read(StoredCalls(connection, site.name, store.spooled(site.name)), site, time_ms)

        def read_spool() -> Past:
            rows = (row for row in store.spooled(site.name) if row.time_ms <= time_ms)
            calls = [Call.of(row, stored_site(row.site_definition)) for row in rows]
            return Past(Recollection.empty(site), sorted(calls, key=lambda call: call.place))

        past = None
        try:
            if self._ledger.database_up:
                try:
                    past = await self._ledger.read(read)
                except UnavailableError:
                    pass
                except Exception:
                    logger.exception("the past of site %s cannot be read", site.name)
            if past is None and not memory.best(place, deciding=shelf is memory.deciding):
                past = await asyncio.to_thread(read_spool)
            if past:
                for call in shelf.calls_while_loading:
                    past.add(call)
                shelf.pasts[shelf.kept :] = [past]
        finally:
            shelf.loading, shelf.calls_while_loading = None, []
        return past is not None and past.is_from_database

    def _follow(self, connection: sa.Connection) -> tuple[list[tuple[str, int]], dict[str, list[Call]]]:
        """When the others' new calls were made, by site, and the calls of the sites that are in memory."""
        last_seq = queries.last_seq(connection)
        rows = made_by_others(connection, self._replica, min(self._last_seqs, default=last_seq))
        seqs: dict[str, list[int]] = defaultdict(list)
        for row in rows:
            if (row.seq, row.created_ms) not in self._followed and row.site in self._sites:
                seqs[row.site].append(row.seq)
        calls = {name: list(StoredCalls(connection, name).numbered(each)) for name, each in seqs.items()}
        self._followed = {(row.seq, row.created_ms) for row in rows}
        self._last_seqs.append(last_seq)
        return [(row.site, row.created_ms) for row in rows], calls
