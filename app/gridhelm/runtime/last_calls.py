"""When each site last called any replica, by the server's clock."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.ledger import Ledger
from gridhelm.storage.queries import last_made_ms


class LastCalls:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.made_ms: dict[str, int] = {}
        """0 for a site that has never called. One is missing until something is known of it."""
        self._read: set[str] = set()

    def note(self, site: str, made_ms: int) -> None:
        self.made_ms[site] = max(made_ms, self.made_ms.get(site, 0))

    async def read_new_sites(self, sites: Iterable[str]) -> None:
        """Or a restart would hide an EMS that fell silent before it."""
        with suppress(UnavailableError):
            for site in set(sites) - self._read if self._ledger.database_up else ():
                query = partial(last_made_ms, site=site, now_ms=time.time_ns() // 1_000_000)
                self.note(site, await self._ledger.read(query))
                self._read.add(site)
