"""Each site's day so far. The list of sites asks for it far more often than most sites call."""

from functools import partial

from gridhelm.plant.site import Site
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.saving.keeper import Keeper
from gridhelm.runtime.saving.period import PENDING, Period, read_period
from gridhelm.storage.baseline_spans import stamp
from gridhelm.storage.periods import local_date, local_days, midnight_ms
from gridhelm.storage.tables import MS_PER_DAY

KEPT_MS = 30_000


class Today:
    def __init__(self, ledger: Ledger, keeper: Keeper) -> None:
        self._ledger, self._keeper = ledger, keeper
        self._by_site: dict[str, tuple[object, Period]] = {}

    async def of(self, site: Site, now_ms: int) -> Period:
        """It is worked out again after any new call, and else only as the decision in force runs on."""
        since_ms = midnight_ms(site.zone, local_date(site.zone, now_ms))
        day = next(local_days(site.zone, since_ms, since_ms + 2 * MS_PER_DAY))
        calls = await self._ledger.read(
            partial(stamp, site=site.name, since_ms=since_ms, until_ms=day.until_ms)
        )
        key, known = (day, calls, now_ms // KEPT_MS), self._by_site.get(site.name)
        if known is None or known[0] != key or PENDING in known[1].warnings:
            period = await read_period(self._ledger, self._keeper, site, [day], now_ms, patience_s=0)
            known = self._by_site[site.name] = key, period
        return known[1]
