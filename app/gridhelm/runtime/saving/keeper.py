"""Keeping what summaries read up to date: each site's meter days, and then the rule's spans."""

import asyncio
import logging
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from gridhelm.plant.site import Site
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import Fleet
from gridhelm.runtime.ledger import READ_TIMEOUT_S, Ledger
from gridhelm.runtime.saving.baseline import store_next_span
from gridhelm.runtime.threads import ThreadPool
from gridhelm.storage.database import reason
from gridhelm.storage.meter_days import marked_days, settle
from gridhelm.storage.store import FAILURES
from gridhelm.storage.tables import MS_PER_DAY

Result = TypeVar("Result")

logger = logging.getLogger(__name__)


class Keeper:
    """It works a day at a time. As requests share the interpreter, it rests unless a caller waits for it."""

    def __init__(self, fleet: Fleet, ledger: Ledger) -> None:
        self._fleet, self._ledger, self._thread = fleet, ledger, ThreadPool(threads=1)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._waiting = 0

    async def keep_all(self) -> None:
        """All meter days come first, as decisions need those."""
        if self._ledger.database_up:
            await self._settle(None)
            for served in list(self._fleet.sites.values()):
                await self.start(served.site)

    def start(self, site: Site, until_ms: int = 0) -> asyncio.Task[None]:
        """Up to a day from now, or to `until_ms` if that is later."""
        if site.name not in self._tasks or self._tasks[site.name].done():
            before_ms = max(until_ms, time.time_ns() // 1_000_000 + MS_PER_DAY)
            self._tasks[site.name] = asyncio.create_task(self._keep(site, before_ms))
        return self._tasks[site.name]

    async def wait_for(self, site: Site, until_ms: int, timeout_s: float) -> None:
        """The work goes on after the timeout."""
        self._waiting += 1
        try:
            give_up = time.monotonic() + timeout_s
            # A run that is under way may have looked before the latest calls came, so another follows it.
            if (under_way := self._tasks.get(site.name)) is not None:
                await asyncio.wait([under_way], timeout=timeout_s)
            await asyncio.wait([self.start(site, until_ms)], timeout=max(0.0, give_up - time.monotonic()))
        finally:
            self._waiting -= 1

    def stop(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    async def _keep(self, site: Site, before_ms: int) -> None:
        await self._settle(site.name)
        while await self._run(partial(store_next_span, self._ledger.store.impatient_engine, site, before_ms)):
            pass

    async def _settle(self, only_site: str | None) -> None:
        try:
            days = await self._ledger.read(partial(marked_days, site=only_site))
        except UnavailableError:
            return
        for site, day_ms in days:
            await self._run(partial(settle, self._ledger.store.impatient_engine, site, day_ms))

    async def _run(self, work: Callable[[], Result]) -> Result | None:
        if not self._ledger.database_up:
            return None
        started = time.monotonic()
        try:
            result = await self._thread.run(work, READ_TIMEOUT_S)
        except FAILURES as error:
            logger.warning("a day's figures could not be stored: %s", reason(error))
            return None
        await asyncio.sleep(0 if self._waiting else 2 * (time.monotonic() - started))
        return result
