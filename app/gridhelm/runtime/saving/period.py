"""A site's totals over a period, by local day, with the saving."""

from dataclasses import dataclass
from datetime import date
from functools import partial

import sqlalchemy as sa
from pydantic import Field

from gridhelm.plant.decision import Costs, Notice
from gridhelm.plant.site import Site
from gridhelm.runtime.ledger import Ledger
from gridhelm.runtime.saving.baseline import Baseline
from gridhelm.runtime.saving.keeper import Keeper
from gridhelm.storage.peaks import Peak, Peaks
from gridhelm.storage.periods import LocalDay, local_date
from gridhelm.storage.queries import highest_import
from gridhelm.storage.summary import Totals, add_up, counted_until_ms, totals
from gridhelm.storage.tables import MS_PER_MINUTE, to_ms

DAYS_PER_READ = 31
PATIENCE_S = 25.0
LEAST_HOURS = 1e-6

PENDING = Notice(
    code="saving_pending", message="The saving is still being worked out. Ask again in a minute."
)


class Figures(Totals):
    baseline_cost: float | None = Field(None, description="What the inverter's own rule would have paid")
    baseline_costs: Costs | None = Field(None, description="Its parts, and the rule's penalties")
    stored_value: float | None = Field(
        None, description="Of energy gained on the rule, stored or given to jobs"
    )
    saving: float | None = Field(
        None, description="`baseline_cost` − `paid` + `stored_value`, on followed days"
    )
    unfollowed_hours: float = Field(0, description="In which the site did not follow its orders")


class DayFigures(Figures):
    day: date = Field(description="In the site's time zone, so it may have 23 or 25 hours")


class ComparedPeak(Peak):
    baseline_kw: float | None = Field(description="What the inverter's own rule would have reached")
    decision_id: str | None = Field(description="The decision at `set_at`, unless it was pruned")


@dataclass(frozen=True, slots=True)
class Period:
    total: Figures
    days: list[DayFigures]
    peaks: list[ComparedPeak]
    warnings: list[Notice]
    is_followed_at_end: bool


async def read_period(
    ledger: Ledger, keeper: Keeper, site: Site, asked: list[LocalDay], now_ms: int, patience_s: float
) -> Period:
    """`asked` are its local days. A saving that takes over `patience_s` to work out is left out."""
    if not asked:
        return Period(Figures(), [], [], [], True)
    reader = _Reader(site, asked, now_ms)
    if not await ledger.read(reader.is_ready):
        await keeper.wait_for(site, asked[-1].until_ms, patience_s)
        reader.is_pending = not await ledger.read(reader.is_ready)
    days = []
    # A part at a time, so that a long period keeps no reader from other callers.
    for first in range(0, len(asked), DAYS_PER_READ):
        days += await ledger.read(partial(reader.days, asked[first : first + DAYS_PER_READ]))
    warnings = [PENDING] if reader.is_pending else _unfollowed(days)
    peaks = await ledger.read(reader.peaks)
    return Period(
        _total(days, reader.is_pending), days, peaks, warnings, reader.baseline.is_followed_at_end()
    )


class _Reader:
    def __init__(self, site: Site, asked: list[LocalDay], now_ms: int) -> None:
        self._site, self._now_ms, self._whole_ms = site, now_ms, (asked[0].since_ms, asked[-1].until_ms)
        self._peaks, self.baseline = Peaks(site.name, *self._whole_ms), Baseline(site, *self._whole_ms)
        self._baseline_peaks_kw: dict[date, dict[str, float]] = {}
        self.is_pending = False

    def is_ready(self, connection: sa.Connection) -> bool:
        return self.baseline.is_stored(connection)

    def days(self, asked: list[LocalDay], connection: sa.Connection) -> list[DayFigures]:
        return [found for day in asked if (found := self._day(connection, day))]

    def peaks(self, connection: sa.Connection) -> list[ComparedPeak]:
        found = []
        for peak in self._peaks.between(connection, *self._whole_ms):
            first, end = (local_date(self._site.zone, to_ms(each)) for each in (peak.since, peak.until))
            of_days = (
                each.get(peak.name) for day, each in self._baseline_peaks_kw.items() if first <= day < end
            )
            baseline_kw = max((each for each in of_days if each is not None), default=None)
            found.append(
                ComparedPeak(
                    **dict(peak), baseline_kw=baseline_kw, decision_id=self._setter(connection, peak)
                )
            )
        return found

    def _setter(self, connection: sa.Connection, peak: Peak) -> str | None:
        if peak.set_at is None:
            return None
        since_ms = to_ms(peak.set_at)
        return highest_import(
            connection, self._site.name, since_ms, since_ms + self._site.interval_minutes * MS_PER_MINUTE
        )

    def _day(self, connection: sa.Connection, day: LocalDay) -> DayFigures | None:
        until_ms = counted_until_ms(connection, self._site.name, day.since_ms, day.until_ms, self._now_ms)
        real = totals(connection, self._site.name, day.since_ms, until_ms, self._peaks)
        if not real.hours:
            return None
        rule = None if self.is_pending else self.baseline.between(connection, day.since_ms, until_ms)
        self.is_pending = rule is None
        if rule is None or abs(rule.hours - real.hours) > LEAST_HOURS:
            return DayFigures(day=day.day, **vars(real))
        costs, self._baseline_peaks_kw[day.day] = Costs(**rule.costs), rule.peaks_kw
        return DayFigures(
            day=day.day,
            **vars(real),
            baseline_cost=costs.paid,
            baseline_costs=costs,
            stored_value=rule.stored_value,
            saving=None if rule.unfollowed_hours else costs.paid - real.paid + rule.stored_value,
            unfollowed_hours=rule.unfollowed_hours,
        )


def _total(days: list[DayFigures], is_pending: bool) -> Figures:
    total, left_out = add_up(Figures, days), [day for day in days if day.saving is None]
    if is_pending or any(day.baseline_costs is None for day in days):
        total.baseline_cost = total.baseline_costs = total.stored_value = None
    if is_pending or total.saving is None or 2 * sum(day.hours for day in left_out) > total.hours:
        total.saving = None
    else:
        # A peak that was held on the other days and lost on these has saved nothing.
        lost = (day.baseline_costs.demand - day.costs.demand for day in left_out if day.baseline_costs)
        total.saving += min(0.0, sum(lost))
    return total


def _unfollowed(days: list[DayFigures]) -> list[Notice]:
    if not (count := sum(day.unfollowed_hours > 0 for day in days)):
        return []
    when, then = (
        (f" on {count} of these {len(days)} days", " for those days") if count < len(days) else ("", "")
    )
    message = (
        f"The site did not follow gridhelm's orders{when}, so no saving is claimed{then}. "
        "Figures that are not metered show what was ordered, and not what happened."
    )
    return [Notice(code="orders_not_followed", message=message)]
