"""Starts and missed jobs. Each call until they happen prices them again, and they count once.

They are read from the stored JSON by key, so that no later change to a class can make a row unreadable.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from gridhelm.assets.readings import ON_SHARE_OF_RATING
from gridhelm.storage.held import SINCE_MS, SITE, UNTIL_MS, bound, held_decisions
from gridhelm.storage.queries import Row
from gridhelm.storage.tables import decisions, site_snapshots, to_ms

_TIME = TypeAdapter(datetime)
_column = decisions.c


class Miss(NamedTuple):
    energy_kwh: float
    cost: float


def start_cost(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> float:
    """An engine takes a while to come up, and each call until then orders the same start again."""
    total, before, replaced_at_ms = 0.0, set[str](), None
    for row in connection.execute(_STARTING, bound(site, since_ms, until_ms)):
        starts = _starts(row)
        under_way = before if row.time_ms == replaced_at_ms else set()
        if row.time_ms >= since_ms:
            total += sum(cost for name, cost in starts.items() if name not in under_way)
        before, replaced_at_ms = set(starts), row.next_ms
    return total


def misses(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> list[Miss]:
    """Of the jobs that were due in the period, by the decision in force at each deadline."""
    found = []
    for row in connection.execute(_MISSING, bound(site, since_ms, until_ms)):
        price = _site(row.definition)["unbalance_cost_per_kwh"]
        for due_ms, energy_kwh in _short_jobs(row):
            if max(since_ms, row.time_ms) < due_ms <= min(until_ms, row.end_ms):
                found.append(Miss(energy_kwh, energy_kwh * price))
    return found


@lru_cache(maxsize=4096)
def deadline_ms(sent: str) -> int:
    """As a stored request has it, call after call."""
    return to_ms(_TIME.validate_python(sent))


def _starts(row: Row) -> dict[str, float]:
    """The cost of each start that a decision orders, by generator."""
    measured, ordered = (json.loads(text)["generators"] for text in (row.request, row.answer))

    def was_on(unit: dict[str, Any]) -> bool:
        reading = measured[unit["name"]]
        return bool(reading.get("on", reading["power_kw"] > ON_SHARE_OF_RATING * unit["max_kw"]))

    units = _site(row.definition)["generators"]
    return {u["name"]: u["start_cost"] for u in units if ordered[u["name"]]["on"] and not was_on(u)}


def _short_jobs(row: Row) -> Iterator[tuple[int, float]]:
    jobs, answered = (json.loads(text)["flexible_loads"] for text in (row.request, row.answer))
    for name, job in jobs.items():
        if missed_kwh := answered[name]["missed_kwh"]:
            yield deadline_ms(job["deadline"]), missed_kwh


@lru_cache(maxsize=16)
def _site(definition: str) -> Any:
    return json.loads(definition)


def _rows_with(figure: sa.Column[float]) -> sa.Select[Any]:
    """Oldest first, the held decisions for which that is above 0."""
    held = held_decisions(SITE, SINCE_MS, UNTIL_MS, figure)
    return (
        sa.select(held, _column.request, _column.answer, site_snapshots.c.definition)
        .join_from(held, decisions, held.c.seq == _column.seq)
        .join(site_snapshots, _column.site_hash == site_snapshots.c.hash)
        .where(held.c[figure.name] > 0)
        .order_by(held.c.time_ms)
        .execution_options(yield_per=500)
    )


_STARTING, _MISSING = _rows_with(_column.start_cost), _rows_with(_column.missed_kwh)
