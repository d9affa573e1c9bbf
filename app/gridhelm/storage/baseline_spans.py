"""The inverter's rule, played on a site's calls, as stored spans of at most a local day.

Each span goes on from the one before, so a call outdates every span that ends after its mark (see
`meter_days`). Such a span is not read, and is deleted when the mark is. So what is stored changes no result.
"""

from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.storage.database import insert_for
from gridhelm.storage.held import LONGEST_HELD_MS, LONGEST_PAUSE_MS
from gridhelm.storage.queries import within
from gridhelm.storage.tables import baseline_spans, decisions, meter_marks

_span = baseline_spans.c


class Span(NamedTuple):
    since_ms: int
    until_ms: int
    accounts: str
    shadow: str
    """The rule's plant at its end. Both are JSON."""


def inside(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> list[Span]:
    """Oldest first."""
    query = _sound(site).where(
        _span.since_ms >= since_ms, _span.since_ms < until_ms, _span.until_ms <= until_ms
    )
    return [Span(*row) for row in connection.execute(query.order_by(_span.since_ms))]


def last(connection: sa.Connection, site: str, until_ms: int | None = None) -> Span | None:
    """Of those that have ended by then."""
    query = _sound(site).order_by(_span.since_ms.desc()).limit(1)
    if until_ms is not None:
        query = query.where(_span.since_ms <= until_ms, _span.until_ms <= until_ms)
    row = connection.execute(query).first()
    return Span(*row) if row else None


def stamp(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> tuple[object, ...]:
    """It changes with any call that bears on that time."""
    query = sa.select(sa.func.count(), sa.func.max(decisions.c.seq))
    bearing = within(site, since_ms - LONGEST_HELD_MS, until_ms + LONGEST_PAUSE_MS)
    return tuple(connection.execute(query.where(*bearing)).one())


def put(connection: sa.Connection, site: str, span: Span) -> None:
    insert = insert_for(connection.engine, baseline_spans).values(site=site, **span._asdict())
    connection.execute(insert.on_conflict_do_update(index_elements=["site", "since_ms"], set_=span._asdict()))


def delete_outdated(connection: sa.Connection, site: str, marked_ms: int) -> None:
    connection.execute(baseline_spans.delete().where(_span.site == site, _span.until_ms > marked_ms))


def prune(connection: sa.Connection, site: str, until_ms: int) -> None:
    """Of the spans that begin before then, only a plant stays, from which the rule goes on."""
    kept = last(connection, site, until_ms)
    connection.execute(baseline_spans.delete().where(_span.site == site, _span.since_ms < until_ms))
    if kept:
        put(connection, site, Span(kept.until_ms - 1, kept.until_ms, "{}", kept.shadow))


def _sound(site: str) -> sa.Select[int, int, str, str]:
    marks = sa.select(meter_marks.c.since_ms).where(meter_marks.c.site == site)
    marked_ms = marks.order_by(meter_marks.c.day_ms, meter_marks.c.since_ms).limit(1).scalar_subquery()
    query = sa.select(_span.since_ms, _span.until_ms, _span.accounts, _span.shadow)
    return query.where(_span.site == site, _span.until_ms <= sa.func.coalesce(marked_ms, _span.until_ms))
