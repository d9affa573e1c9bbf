"""A site's calls, in pieces of a few minutes, so that playing them costs the same at any call rate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.storage.calls import StoredCalls
from gridhelm.storage.forecasts import announced_request
from gridhelm.storage.held import SINCE_MS, SITE, UNTIL_MS, bound, held_decisions
from gridhelm.storage.meter_reading import is_doubted
from gridhelm.storage.queries import Row
from gridhelm.storage.tables import MS_PER_MINUTE, decisions, forecasts

PIECE_MS = 5 * MS_PER_MINUTE
PIECES_PER_READ = 100

_column = decisions.c
_READ = ("grid_available", "site_hash", "demand", "metered_kw", *SERIES)
_held = held_decisions(SITE, SINCE_MS, UNTIL_MS, *(_column[name] for name in _READ)).c
_CALLS = sa.select(*(_held[name] for name in ("seq", "time_ms", "end_ms", "held_ms", *_READ)))
_CALLS = _CALLS.where(_held.end_ms > SINCE_MS).order_by(_held.time_ms)
_TEXTS = sa.select(_column.seq, _column.request, _column.answer, forecasts.c.content).outerjoin_from(
    decisions, forecasts, _column.forecast_hash == forecasts.c.hash
)
_TEXTS = _TEXTS.where(_column.seq.in_(sa.bindparam("seqs", expanding=True)))


class Piece(NamedTuple):
    since_ms: int
    until_ms: int
    readings: list[float]
    """The means of SERIES."""
    metered_kw: float | None
    has_doubted_load: bool
    site: Site
    call_ms: int
    """When its first call's decision began. The site file, the request and the answer are that call's."""
    request: str
    """Without its forecast."""
    answer: str


def pieces(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> Iterator[Piece]:
    """Oldest first. Calls whose site file the database has lost are left out."""
    stored, runs = StoredCalls(connection, site), list[list[Row]]()
    for call in connection.execute(_CALLS, bound(site, since_ms, until_ms)).all():
        if runs and _goes_on(runs[-1][-1], call):
            runs[-1].append(call)
        elif stored.site_file(call.site_hash):
            runs.append([call])
    for first in range(0, len(runs), PIECES_PER_READ):
        batch = runs[first : first + PIECES_PER_READ]
        texts = {row.seq: row for row in connection.execute(_TEXTS, {"seqs": [run[0].seq for run in batch]})}
        for run in batch:
            call = run[0]
            if (text := texts.get(call.seq)) and (file := stored.site_file(call.site_hash)):
                times_ms = max(call.time_ms, since_ms), min(run[-1].end_ms, until_ms)
                request = announced_request(text.request, text.content)
                doubted = any(is_doubted(each.demand) for each in run)
                yield Piece(
                    *times_ms,
                    _means(run),
                    _metered_kw(run),
                    doubted,
                    file,
                    call.time_ms,
                    request,
                    text.answer,
                )


def _goes_on(before: Row, call: Row) -> bool:
    return bool(
        before.end_ms == call.time_ms
        and before.time_ms // PIECE_MS == call.time_ms // PIECE_MS
        and (before.grid_available, before.site_hash) == (call.grid_available, call.site_hash)
    )


def _means(run: Sequence[Row]) -> list[float]:
    held_ms = sum(call.held_ms for call in run)
    return [sum(call[at] * call.held_ms for call in run) / held_ms for at in range(-len(SERIES), 0)]


def _metered_kw(run: Sequence[Row]) -> float | None:
    held_ms = sum(call.held_ms for call in run if call.metered_kw is not None)
    return sum((call.metered_kw or 0.0) * call.held_ms for call in run) / held_ms if held_ms else None
