"""Each day's `Minutes`, stored so that a year's peak is a short read.

A decision is committed with a mark on each day that it bears on. From its earliest mark on, a day is counted
from its decisions whenever it is read, until `settle` stores it. So what is stored changes no result.
"""

import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.storage import baseline_spans
from gridhelm.storage.calls import StoredCalls, stored_site
from gridhelm.storage.database import insert_for
from gridhelm.storage.meter_reading import LATE_CALL_MS, REACH_MS
from gridhelm.storage.minutes import Minutes, count_minutes, utc_midnight_ms, whole_minute_ms
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE, DecisionRow, decisions, meter_days, meter_marks

KEPT_DAYS = 400
"""Before the last pruned decision: a year's period, or a month's and the twelve before it."""

_day, _mark = meter_days.c, meter_marks.c
_ADD_MARK = sa.insert(meter_marks).inline()


class Mark(NamedTuple):
    site: str
    day_ms: int
    since_ms: int
    """The day's minutes before then are as they were."""


def marks_between(site: str, since_ms: int, until_ms: int) -> list[Mark]:
    days_ms = range(utc_midnight_ms(since_ms), until_ms, MS_PER_DAY)
    return [Mark(site, day_ms, max(day_ms, whole_minute_ms(since_ms))) for day_ms in days_ms]


def marks_of(row: DecisionRow) -> list[Mark]:
    since_ms = row.time_ms - _reach_back_ms(stored_site(row.site_definition))
    return marks_between(row.site, since_ms, row.time_ms + REACH_MS)


def add_marks(connection: sa.Connection, marks: Iterable[Mark]) -> None:
    """It only adds rows, so that no replica waits for another's transaction."""
    if rows := [Mark(*day, since_ms)._asdict() for day, since_ms in _earliest(marks).items()]:
        connection.execute(_ADD_MARK, rows)


def minutes_by_day(stored: StoredCalls, since_ms: int, until_ms: int) -> Iterator[Minutes]:
    """Oldest first, the days that meet that time and that any reading bears on."""
    connection, site, since_ms = stored.connection, stored.site, utc_midnight_ms(since_ms)
    # The marks first: a day that is settled after this is counted from its decisions all the same.
    query = sa.select(_mark.site, _mark.day_ms, sa.func.min(_mark.since_ms)).group_by(
        _mark.site, _mark.day_ms
    )
    marks = [
        Mark(*row) for row in connection.execute(query.where(*_of(meter_marks, site, since_ms, until_ms)))
    ]
    marks += (mark for row in stored.spooled for mark in marks_of(row) if since_ms <= mark.day_ms < until_ms)
    marked = {day_ms: first_ms for (_, day_ms), first_ms in _earliest(marks).items()}
    settled = _settled(stored, since_ms, until_ms)
    for day_ms in sorted(marked.keys() | settled.keys()):
        if day_ms in marked:
            yield _counted(stored, Mark(site, day_ms, marked[day_ms]), settled.get(day_ms))
        else:
            yield Minutes.unpacked(day_ms, settled[day_ms].content)


def settled_until_ms(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> int:
    """The start of the first day in that time that has a mark, or else of the last day."""
    marked = sa.select(sa.func.min(_mark.day_ms)).where(
        *_of(meter_marks, site, utc_midnight_ms(since_ms), until_ms)
    )
    marked_ms = connection.scalar(marked)
    return utc_midnight_ms(until_ms) if marked_ms is None else int(marked_ms)


def checksum(connection: sa.Connection, site: str, since_ms: int, until_ms: int) -> object:
    """Of the stored days that meet that time."""
    query = sa.select(sa.func.count(), sa.func.sum(_day.checksum), sa.func.min(_day.day_ms))
    return tuple(
        connection.execute(query.where(*_of(meter_days, site, utc_midnight_ms(since_ms), until_ms))).one()
    )


def marked_days(connection: sa.Connection, site: str | None = None) -> list[tuple[str, int]]:
    """Each with its site, the latest first."""
    query = sa.select(_mark.site, _mark.day_ms).distinct().order_by(_mark.day_ms.desc())
    return [
        (name, day_ms)
        for name, day_ms in connection.execute(query.where(_mark.site == site) if site else query)
    ]


def settle(engine: sa.Engine, site: str, day_ms: int) -> bool:
    """False if its marks have changed meanwhile. Nothing is locked while the day is counted."""
    of_day = _of(meter_marks, site, day_ms, day_ms + 1)
    query = sa.select(sa.func.count(), sa.func.max(_mark.seq), sa.func.min(_mark.since_ms)).where(*of_day)
    with engine.connect() as connection:
        marks, last_seq, since_ms = connection.execute(query).one()
        if not marks:
            return True
        stored = StoredCalls(connection, site)
        settled = _settled(stored, day_ms, day_ms + 1).get(day_ms)
        content = _counted(stored, Mark(site, day_ms, since_ms), settled).packed()
        new = {"content": content, "checksum": zlib.crc32(content)}
        connection.rollback()
        if connection.execute(sa.delete(meter_marks).where(*of_day, _mark.seq <= last_seq)).rowcount != marks:
            return False
        insert = insert_for(engine, meter_days).values(site=site, day_ms=day_ms, **new)
        connection.execute(insert.on_conflict_do_update(index_elements=["site", "day_ms"], set_=new))
        baseline_spans.delete_outdated(connection, site, since_ms)
        connection.commit()
    return True


def keep_before_pruning(engine: sa.Engine, site: str, until_ms: int) -> None:
    """Makes the stored minutes stand for the site's decisions before then. It must have some."""
    with engine.connect() as connection:
        stored = StoredCalls(connection, site)
        (last_ms,), following_ms = stored.times_ms(None, until_ms, 1), stored.times_ms(until_ms, None, 1)
        ran_out_ms = stored.meter_readings(last_ms, until_ms)[-1].until_ms
        # Up to the next call that stays, unless there is a gap before it.
        end_ms = next((each for each in following_ms if each <= ran_out_ms + LATE_CALL_MS), ran_out_ms)
        end_ms += -end_ms % MS_PER_MINUTE
        oldest_ms = end_ms - KEPT_DAYS * MS_PER_DAY
        query = sa.select(_mark.day_ms).where(*_of(meter_marks, site, oldest_ms, end_ms)).distinct()
        marked = connection.scalars(query).all()
    for day_ms in marked:
        while not settle(engine, site, day_ms):
            pass
    with engine.begin() as connection:
        earlier = _day.pruned_until_ms.is_(None) | (_day.pruned_until_ms < end_ms)
        update = sa.update(meter_days).where(*_of(meter_days, site, oldest_ms, end_ms), earlier)
        connection.execute(update.values(pruned_until_ms=end_ms))
        baseline_spans.prune(connection, site, until_ms)
        for table in (meter_days, meter_marks):
            connection.execute(sa.delete(table).where(table.c.site == site, table.c.day_ms < oldest_ms))


def pruned_until_ms(connection: sa.Connection, site: str) -> int | None:
    """Before then, only the stored minutes tell of the site's import."""
    query: sa.Select[int] = sa.select(sa.func.max(_day.pruned_until_ms)).where(_day.site == site)
    return connection.scalar(query)


def _settled(stored: StoredCalls, since_ms: int, until_ms: int) -> dict[int, Row]:
    query = sa.select(meter_days).where(*_of(meter_days, stored.site, since_ms, until_ms))
    return {row.day_ms: row for row in stored.connection.execute(query)}


def _counted(stored: StoredCalls, mark: Mark, settled: Row | None) -> Minutes:
    kept, since_ms, end_ms = Minutes.empty(mark.day_ms), mark.day_ms, mark.day_ms + MS_PER_DAY
    if settled:
        kept = Minutes.unpacked(mark.day_ms, settled.content)
        since_ms = max(mark.since_ms, settled.pruned_until_ms or since_ms)
    following = sa.select(decisions.c.site_hash).where(*within(stored.site, end_ms, None))
    site_hash = stored.connection.scalar(following.order_by(decisions.c.time_ms).limit(1))
    until_ms = end_ms + _reach_back_ms(stored.site_file(site_hash) if site_hash else None)
    return count_minutes(kept, since_ms, stored.meter_readings(since_ms - REACH_MS, until_ms))


def _reach_back_ms(site: Site | None) -> int:
    """How far back a call may bear: on the last one's import, and on the interval whose energy it sends."""
    return max(REACH_MS, (site.interval_minutes + 1) * MS_PER_MINUTE if site else 0)


def _earliest(marks: Iterable[Mark]) -> dict[tuple[str, int], int]:
    return {(site, day_ms): since_ms for site, day_ms, since_ms in sorted(marks, reverse=True)}


def _of(table: sa.Table, site: str, since_ms: int, until_ms: int) -> list[sa.ColumnElement[bool]]:
    return [table.c.site == site, table.c.day_ms >= since_ms, table.c.day_ms < until_ms]
