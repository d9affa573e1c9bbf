"""Who is decided for under load: each site has its share, and dry runs give way first."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from gridhelm.runtime.errors import UnavailableError

DRY_RUN_SHARE = 0.25


class _Places:
    """A site may use the places that others leave free, and always has its own equal share."""

    def __init__(self, places: int) -> None:
        self.places, self.taken = places, 0
        self.by_site: Counter[str] = Counter()
        self.turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def has_room(self, site: str, sites: int) -> bool:
        return self.taken < self.places or self.by_site[site] < max(1, self.places // max(1, sites))


class Admission:
    """For the event loop's thread only."""

    def __init__(self, max_in_flight: int) -> None:
        self._stored = _Places(max_in_flight)
        self._dry = _Places(max(1, int(DRY_RUN_SHARE * max_in_flight)))

    @contextmanager
    def place(self, site: str, sites: int, *, dry_run: bool) -> Iterator[asyncio.Lock]:
        """Gives the site's turn at the solvers, so that its queue is not in front of other sites."""
        kind = self._dry if dry_run else self._stored
        if not kind.has_room(site, sites) or (dry_run and 2 * self._stored.taken >= self._stored.places):
            raise UnavailableError(f"Too many {'dry runs' if dry_run else 'requests'} are being decided.")
        kind.taken += 1
        kind.by_site[site] += 1
        try:
            yield kind.turns[site]
        finally:
            kind.taken -= 1
            kind.by_site[site] -= 1
