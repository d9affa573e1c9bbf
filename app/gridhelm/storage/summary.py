"""Cost and energy over time, the same at any call rate.

A decision counts until the site's next one or the end of its own step, whichever is first.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.telemetry import ANY_POWER, FieldError, read_state
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import decisions, from_ms, site_snapshots, to_ms

MS_PER_MINUTE, MS_PER_HOUR, MS_PER_DAY = 60_000, 3_600_000, 86_400_000
LONGEST_STEP_MS = MS_PER_HOUR
# Beyond these, a local date may lie outside the years 1 to 9999.
FIRST_MS, LAST_MS = (to_ms(datetime.fromisoformat(f"{day}T00:00Z")) for day in ("0001-01-03", "9999-12-29"))

_column = decisions.c


class Totals(BaseModel):
    """What was decided, not what was metered."""

    hours: float = Field(0, description="For which a decision was in force")
    decisions: int = 0
    fallbacks: int = Field(0, description="Decisions that the plain rule made")
    cost: float = Field(0, description="Starts and unbalance included, in the site's currency")
    start_cost: float = Field(0, description="The part of `cost` that generator starts make up")
    load_kwh: float = 0
    pv_kwh: float = Field(0, description="Used")
    curtailed_kwh: float = 0
    generator_kwh: float = 0
    discharge_kwh: float = Field(0, description="Of all batteries taken as one")
    charge_kwh: float = 0
    import_kwh: float = 0
    export_kwh: float = 0
    unserved_kwh: float = Field(0, description="Unbalance above 0")
    surplus_kwh: float = Field(0, description="Unbalance below 0")


class LocalDay(NamedTuple):
    day: date
    since_ms: int
    until_ms: int


class _Answered(BaseModel):
    """As much of a stored answer as tells which generators were to run."""

    generators: dict[str, dict[str, object]]


def totals(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> Totals:
    """Decisions that reach over either end count with the part that lies within."""
    held = held_decisions(site, since_ms, until_ms)
    of = held.c
    hours = sa.cast(_least(of.end_ms, until_ms) - _greatest(of.time_ms, since_ms), sa.Double) / MS_PER_HOUR
    rates = {
        "hours": sa.literal(1.0),
        "cost": (of.cost - of.start_cost) * 60.0 / of.step_minutes,
        "load_kwh": of.load_kw,
        "pv_kwh": of.pv_used_kw,
        "curtailed_kwh": of.curtailed_kw,
        "generator_kwh": of.generator_kw,
        "discharge_kwh": _greatest(of.battery_kw, 0.0),
        "charge_kwh": _greatest(-of.battery_kw, 0.0),
        "import_kwh": _greatest(of.grid_kw, 0.0),
        "export_kwh": _greatest(-of.grid_kw, 0.0),
        "unserved_kwh": _greatest(of.unbalance_kw, 0.0),
        "surplus_kwh": _greatest(-of.unbalance_kw, 0.0),
    }
    made_within = of.time_ms >= since_ms
    query = sa.select(
        *(sa.func.coalesce(sa.func.sum(rate * hours), 0.0).label(name) for name, rate in rates.items()),
        sa.func.count().filter(made_within).label("decisions"),
        sa.func.count().filter(made_within, of.status == "fallback").label("fallbacks"),
        sa.func.count().filter(made_within, of.start_cost > 0).label("starts"),
    ).where(of.end_ms > since_ms)
    sums = connection.execute(query).one()._asdict()
    start_cost = sum(_start_costs(connection, held, since_ms)) if sums.pop("starts") else 0.0
    return Totals.model_validate(sums | {"cost": sums["cost"] + start_cost, "start_cost": start_cost})


def local_days(zone: ZoneInfo, since_ms: int, until_ms: int) -> Iterator[LocalDay]:
    """The period, cut at each midnight."""
    since_ms, until_ms = max(since_ms, FIRST_MS), min(until_ms, LAST_MS)
    day = local_date(zone, since_ms)
    while since_ms < until_ms:
        following = day + timedelta(days=1)
        end_ms = min(until_ms, midnight_ms(zone, following))
        if end_ms > since_ms:
            yield LocalDay(day, since_ms, end_ms)
        day, since_ms = following, max(since_ms, end_ms)


def local_date(zone: ZoneInfo, time_ms: int) -> date:
    return from_ms(min(max(time_ms, FIRST_MS), LAST_MS)).astimezone(zone).date()


def midnight_ms(zone: ZoneInfo, day: date) -> int:
    """When that day begins."""
    return to_ms(datetime.combine(day, time(), zone))


def instant_ms(field: str, text: str | None, zone: ZoneInfo) -> int | None:
    """Reads a date, which stands for its local midnight, or a time with an offset."""
    if text is None:
        return None
    with suppress(ValueError):
        return midnight_ms(zone, date.fromisoformat(text))
    with suppress(ValueError):
        if (instant := datetime.fromisoformat(text)).tzinfo:
            return to_ms(instant)
    raise FieldError(field, "must be a date such as 2027-01-21, or a time such as 2027-01-21T06:00Z")


def period_ms(since: str | None, until: str | None, zone: ZoneInfo) -> tuple[int | None, int | None]:
    since_ms, until_ms = instant_ms("since", since, zone), instant_ms("until", until, zone)
    if since_ms is not None and until_ms is not None and until_ms <= since_ms:
        raise FieldError("until", "must be later than `since`, as it is not included")
    return since_ms, until_ms


def last_end_ms(connection: sa.Connection, site: str, before_ms: int | None = None) -> int | None:
    """When the step of the site's latest decision ends."""
    end_ms: sa.ColumnElement[int] = _column.time_ms + _column.step_minutes * MS_PER_MINUTE
    query = sa.select(end_ms).where(*within(site, None, before_ms))
    return connection.scalar(query.order_by(_column.time_ms.desc(), _column.seq.desc()).limit(1))


def held_decisions(site: str, since_ms: int, until_ms: int) -> sa.Subquery:
    """Those that may reach into the period, with `end_ms`. Of several for one instant, the last holds."""
    numbers = [column for column in _column if isinstance(column.type, sa.Integer | sa.Double | sa.Boolean)]
    following = sa.func.lead(_column.time_ms).over(order_by=(_column.time_ms, _column.seq))
    made = (
        sa.select(*numbers, _column.status, _column.site_hash, following.label("next_ms"))
        .where(*within(site, since_ms - LONGEST_STEP_MS, until_ms))
        .subquery()
    )
    step_end_ms = made.c.time_ms + made.c.step_minutes * MS_PER_MINUTE
    end_ms = _least(made.c.next_ms, step_end_ms)
    query = sa.select(made, end_ms.label("end_ms"), (end_ms < step_end_ms).label("cut_short"))
    return query.where(end_ms > made.c.time_ms).subquery()


def _start_costs(connection: sa.Connection, held: sa.Subquery, since_ms: int) -> Iterator[float]:
    """An engine takes a while to come up, and each call until then orders the same start again."""
    query = (
        sa.select(held, _column.request, _column.answer, site_snapshots.c.definition)
        .join_from(held, decisions, held.c.seq == _column.seq)
        .join(site_snapshots, held.c.site_hash == site_snapshots.c.hash)
        .where(held.c.start_cost > 0)
        .order_by(held.c.time_ms)
    )
    before: dict[str, float] = {}
    replaced_at_ms = None
    for row in connection.execute(query.execution_options(yield_per=500)):
        starts = _starts(row)
        under_way = before if row.time_ms == replaced_at_ms else {}
        if row.time_ms >= since_ms:
            yield sum(cost for name, cost in starts.items() if name not in under_way)
        before, replaced_at_ms = starts, row.end_ms if row.cut_short else None


def _starts(row: Row) -> dict[str, float]:
    """The cost of each start that a decision orders, by generator."""
    site = _site(row.definition)
    measured = read_state(site, DispatchRequest.model_validate_json(row.request), ANY_POWER).generators
    ordered = _Answered.model_validate_json(row.answer).generators
    return {
        g.name: g.start_cost for g in site.generators if ordered[g.name]["on"] and not measured[g.name].on
    }


@lru_cache(maxsize=16)
def _site(definition: str) -> Site:
    return Site.model_validate_json(definition)


def _least(first: sa.ColumnElement[int], second: sa.ColumnElement[int] | int) -> sa.ColumnElement[int]:
    """`second` if `first` is null. SQLite and PostgreSQL share no function for this."""
    return sa.case((first < second, first), else_=second)


def _greatest(first: sa.ColumnElement[float], second: float) -> sa.ColumnElement[float]:
    return sa.case((first > second, first), else_=second)
