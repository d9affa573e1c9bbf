"""Each demand charge's peak, by billing period.

A decision stores the peak that it was made against, and the one that it expected to leave. So the last
decision of a period tells its peak, at any call rate, and whatever has been pruned.
"""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, Field, TypeAdapter

from gridhelm.assets.demand_charge import metered
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.storage.held import IN_ORDER, SINCE_MS, SITE, UNTIL_MS, bound
from gridhelm.storage.tables import decisions, from_ms, to_ms


class PeakRecord(NamedTuple):
    """One demand charge, as a decision stores it: a JSON array, so new fields go last and need a default."""

    name: str
    since_ms: int
    """Of the billing period."""
    until_ms: int
    price_per_kw: float
    floor_kw: float
    before_kw: float
    after_kw: float

    def bill(self, peak_kw: float) -> float:
        return self.price_per_kw * max(peak_kw, self.floor_kw)


class Peak(BaseModel):
    name: str = Field(description="Of the demand charge")
    since: datetime = Field(description="The billing period's start")
    until: datetime = Field(description="The billing period's end")
    peak_kw: float = Field(description="From the billing period's start, as far as the time asked about")
    cost: float = Field(description="What that peak bills, or the charge's floor if that is more")
    added_cost: float = Field(description="The part of `cost` that rises in the time asked about added")


RECORDS = TypeAdapter(list[PeakRecord])

_column = decisions.c
_WITHIN = sa.select(_column.time_ms, _column.peaks).where(
    _column.site == SITE, _column.time_ms >= SINCE_MS, _column.time_ms < UNTIL_MS, _column.peaks.is_not(None)
)
_FIRST, _LAST = _WITHIN.order_by(*IN_ORDER).limit(1), _WITHIN.order_by(*map(sa.desc, IN_ORDER)).limit(1)


def stored_peaks(site: Site, state: State, grid_kw: float) -> str:
    """For `DecisionRow.peaks`."""
    reached_kw, records = metered(site, state, max(grid_kw, 0.0), state.end(site)).reached_kw, []
    for charge in site.demand_charges:
        since, until = charge.period_of(site.zone, state.time)
        before_kw = state.grid.peak_kw.get(charge.name, 0.0)
        terms = charge.name, to_ms(since), to_ms(until), charge.price_per_kw, charge.floor_kw
        records.append(PeakRecord(*terms, before_kw, reached_kw.get(charge.name, before_kw)))
    return RECORDS.dump_json(records).decode()


def peaks(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> list[Peak]:
    """One for each charge and billing period with a decision in that time. Oldest first."""
    last: dict[tuple[int, str], PeakRecord] = {}
    while row := connection.execute(_LAST, bound(site, since_ms, until_ms)).first():
        records = RECORDS.validate_json(row.peaks)
        last = {(record.since_ms, record.name): record for record in records} | last
        until_ms = min(row.time_ms, max(record.since_ms for record in records))
    return [
        Peak(
            name=record.name,
            since=from_ms(record.since_ms),
            until=from_ms(record.until_ms),
            peak_kw=record.after_kw,
            cost=record.bill(record.after_kw),
            added_cost=record.bill(record.after_kw)
            - record.bill(_peak_at(connection, site, record, since_ms)),
        )
        for _, record in sorted(last.items())
    ]


def _peak_at(connection: sa.Connection, site: str, of: PeakRecord, time_ms: int) -> float:
    """What the period's last decision before then left, or else what its first one found."""

    def find(query: sa.Select[Any], since_ms: int, until_ms: int) -> PeakRecord | None:
        row = connection.execute(query, bound(site, since_ms, until_ms)).first()
        records = RECORDS.validate_json(row.peaks) if row else []
        return next((each for each in records if (each.name, each.since_ms) == (of.name, of.since_ms)), None)

    if earlier := find(_LAST, of.since_ms, time_ms):
        return earlier.after_kw
    return (find(_FIRST, max(of.since_ms, time_ms), of.until_ms) or of).before_kw
