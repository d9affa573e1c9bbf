"""A site's stored calls in the order of their timestamps, whatever order they came in."""

import math
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import sqlalchemy as sa
from pydantic import ValidationError
from pydantic_core import from_json, to_json

from gridhelm.plant.site import Site
from gridhelm.storage.meter_reading import MeterReading, stamp_ms
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import DecisionRow, decisions, site_snapshots

ROWS_PER_BATCH = 2000
SERIES_COLUMNS = ("load_kw", "pv_kw", "pv_capped", "import_price", "export_price", "grid_available")

AnyRow: TypeAlias = Row | DecisionRow
SentJob: TypeAlias = tuple[str, float, float]
"""Its load, its deadline as a Unix time, and the kWh that it is owed."""

_PLACE = ("time_ms", "created_ms", "demand")
_METER = ("step_minutes", "valid_ms", "grid_kw", "metered_kw", "site_hash")
_WHOLE = (*SERIES_COLUMNS, *_METER, "noted", "jobs", "standing")
_column = decisions.c


class Readings(NamedTuple):
    series: Mapping[str, float]
    """By name, as in `PastWeeks`. Capped PV is NaN."""
    jobs: Sequence[SentJob] = ()


class Place(NamedTuple):
    """Where a call stands among its site's. Of those in one place, the last made corrects the others."""

    time_ms: float
    """When its decision begins."""
    stamp_ms: float
    """Its timestamp, which is earlier for a call in a step's last seconds."""

    @classmethod
    def of(cls, row: AnyRow) -> "Place":
        return cls(row.time_ms, stamp_ms(row.time_ms, row.demand))


class Call(NamedTuple):
    """What later decisions need of a stored one."""

    place: Place
    created_ms: int
    readings: Readings
    meter: MeterReading
    standing: str | None

    @classmethod
    def of(cls, row: AnyRow, site: Site | None) -> "Call":
        """`site` is the file that it was decided under."""
        return cls(Place.of(row), row.created_ms, _readings(row), MeterReading.of(row, site), row.standing)


class StoredCalls:
    """Those in the database, and those that still wait in a spool. `until_ms` is never included."""

    def __init__(self, connection: sa.Connection, site: str, spooled: Sequence[DecisionRow] = ()) -> None:
        self.connection, self.site, self.spooled = connection, site, spooled
        self._files = {row.site_hash: stored_site(row.site_definition) for row in spooled}

    def calls(self, since_ms: int, until_ms: int | None) -> list[Call]:
        return self._as_calls(self._standing(_WHOLE, since_ms, until_ms))

    def meter_readings(self, since_ms: int, until_ms: int) -> list[MeterReading]:
        rows = self._standing(_METER, since_ms, until_ms)
        return [MeterReading.of(row, self.site_file(row.site_hash)) for row in rows]

    def numbered(self, seqs: Sequence[int]) -> Iterator[Call]:
        for first in range(0, len(seqs), ROWS_PER_BATCH):
            query = _select(_WHOLE).where(_column.seq.in_(seqs[first : first + ROWS_PER_BATCH]))
            yield from self._as_calls(self.connection.execute(query.order_by(_column.seq)).all())

    def times_ms(self, since_ms: int | None, until_ms: int | None, most: int) -> list[int]:
        """The first so many, or with no `since_ms` the last so many. Oldest first."""
        query = sa.select(_column.time_ms).where(*within(self.site, since_ms, until_ms)).limit(most)
        found = self.connection.scalars(query.order_by(sa.desc("time_ms") if since_ms is None else "time_ms"))
        times_ms = sorted([*found, *(row.time_ms for row in self.spooled_within(since_ms, until_ms))])
        return times_ms[-most:] if since_ms is None else times_ms[:most]

    def site_file(self, site_hash: str) -> Site | None:
        if site_hash not in self._files:
            query = sa.select(site_snapshots.c.definition).where(site_snapshots.c.hash == site_hash)
            self._files[site_hash] = stored_site(self.connection.scalar(query) or "")
        return self._files[site_hash]

    def spooled_within(self, since_ms: int | None, until_ms: int | None) -> list[DecisionRow]:
        since, until = -math.inf if since_ms is None else since_ms, math.inf if until_ms is None else until_ms
        return [row for row in self.spooled if since <= row.time_ms < until]

    def _as_calls(self, rows: Iterable[AnyRow]) -> list[Call]:
        return [Call.of(row, self.site_file(row.site_hash)) for row in rows]

    def _standing(self, names: Sequence[str], since_ms: int, until_ms: int | None) -> list[AnyRow]:
        """In order, and without those that were corrected."""
        query = _select(names).where(*within(self.site, since_ms, until_ms))
        query = query.order_by(_column.time_ms, _column.seq).execution_options(yield_per=ROWS_PER_BATCH)
        standing: dict[Place, AnyRow] = {}
        rows: Iterable[AnyRow] = chain(
            self.connection.execute(query), self.spooled_within(since_ms, until_ms)
        )
        for row in rows:
            if standing.setdefault(place := Place.of(row), row).created_ms <= row.created_ms:
                standing[place] = row
        return [standing[place] for place in sorted(standing)]


def made_by_others(connection: sa.Connection, replica: str, after_seq: int) -> Sequence[Row]:
    """Of all sites: each one's `seq`, `created_ms` and `site`."""
    query = sa.select(_column.seq, _column.created_ms, _column.site).order_by(_column.seq)
    return connection.execute(query.where(_column.seq > after_seq, _column.replica != replica)).all()


@lru_cache(maxsize=2048)
def stored_site(definition: str) -> Site | None:
    """None if the database has lost it."""
    try:
        return Site.model_validate_json(definition)
    except ValidationError:
        return None


def _select(names: Sequence[str]) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*(_column[name] for name in (*_PLACE, *names)))


def noted_columns(series: Mapping[str, float], jobs: Iterable[SentJob]) -> dict[str, Any]:
    """Of a `DecisionRow`: the series that have no column of their own, and the jobs."""
    columns: dict[str, Any] = {"noted": to_json(series).decode()} if series else {}
    if jobs := sorted(jobs):
        columns |= {
            "jobs": to_json(jobs).decode(),
            "jobs_key": zlib.crc32(to_json([job[:2] for job in jobs])),
        }
    return columns


def series_in(
    load_kw: Any, pv_kw: Any, pv_capped: Any, import_price: Any, export_price: Any, grid_available: Any
) -> dict[str, Any]:
    """From the columns of one row, or of many as arrays."""
    return {
        "load_kw": load_kw,
        "pv_kw": np.where(pv_capped, np.nan, pv_kw)[()],
        "import_price": import_price,
        "export_price": export_price,
        "grid_available": np.asarray(grid_available, float)[()],
    }


def jobs_in(column: str | None) -> list[SentJob]:
    return from_json(column) if column else []


def _readings(row: AnyRow) -> Readings:
    series = series_in(*(getattr(row, name) for name in SERIES_COLUMNS))
    return Readings(series | from_json(row.noted) if row.noted else series, jobs_in(row.jobs))
