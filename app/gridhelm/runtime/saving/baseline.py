"""The rule's accounts over any time: read where they are stored, and played where they are not yet."""

from bisect import bisect_left

import sqlalchemy as sa

from gridhelm.plant.site import Site
from gridhelm.runtime.saving.shadow import Accounts, Shadow
from gridhelm.storage import baseline_spans
from gridhelm.storage.baseline_spans import Span
from gridhelm.storage.calls import StoredCalls
from gridhelm.storage.held import LONGEST_HELD_MS
from gridhelm.storage.meter_reading import REACH_MS
from gridhelm.storage.periods import FIRST_MS, local_date, local_days, midnight_ms
from gridhelm.storage.pieces import pieces
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE

LONGEST_PLAYED_MS = 3 * MS_PER_DAY
"""While a caller waits. More is left to `store_next_span`."""


class Baseline:
    """Of one site within one stretch of time, whose parts are asked about in order."""

    def __init__(self, site: Site, since_ms: int, until_ms: int) -> None:
        self._site, self._period_ms = site, (since_ms, until_ms)
        self._spans: list[Span] | None = None
        self._played: tuple[int, Shadow] | None = None

    def is_stored(self, connection: sa.Connection) -> bool:
        """All but the last few days of it."""
        name, until_ms = self._site.name, self._period_ms[1]
        first_ms = _next_ms(connection, name, _end_of(baseline_spans.last(connection, name, until_ms))[0])
        last_ms = StoredCalls(connection, name).times_ms(None, until_ms, 1)
        return first_ms is None or not last_ms or last_ms[0] - first_ms < LONGEST_PLAYED_MS - MS_PER_DAY

    def between(self, connection: sa.Connection, since_ms: int, until_ms: int) -> Accounts | None:
        """Within one local day. None while too much is still to be played."""
        if self._spans is None:
            self._spans = baseline_spans.inside(connection, self._site.name, *self._period_ms)
        first, end = (bisect_left(self._spans, (each,)) for each in (since_ms, until_ms))
        accounts = Accounts()
        for span in [*(each for each in self._spans[first:end] if each.until_ms <= until_ms), None]:
            if since_ms < (end_ms := span.since_ms if span else until_ms):
                if (shadow := self._shadow_at(connection, since_ms)) is None:
                    return None
                accounts.add(shadow.play(pieces(connection, self._site.name, since_ms, end_ms)))
                self._played = end_ms, shadow
            if span:
                accounts.add(Accounts.model_validate_json(span.accounts))
                since_ms = span.until_ms
        return accounts

    def is_followed_at_end(self) -> bool:
        """As of the last time that had to be played, which for today is now."""
        return self._played is None or self._played[1].following.is_followed

    def _shadow_at(self, connection: sa.Connection, time_ms: int) -> Shadow | None:
        name = self._site.name
        span = baseline_spans.last(connection, name, time_ms)
        since_ms, shadow = _end_of(span)
        if self._played and since_ms <= self._played[0] <= time_ms:
            since_ms, shadow = self._played
        first_ms = _next_ms(connection, name, since_ms)
        since_ms = time_ms if first_ms is None else first_ms
        if time_ms - since_ms > LONGEST_PLAYED_MS:
            return None
        for day in local_days(self._site.zone, since_ms, time_ms):
            shadow.play(pieces(connection, name, day.since_ms, day.until_ms))
        return shadow


def store_next_span(engine: sa.Engine, site: Site, before_ms: int) -> bool:
    """Plays a local day, or more of one. False if there is nothing to store, or a call has changed it.

    It stops short of the last call before that time, as the calls that follow will bear on the time before.
    """
    with engine.connect() as connection:
        before = baseline_spans.last(connection, site.name)
        done_ms, shadow = _end_of(before)
        first_ms = _next_ms(connection, site.name, done_ms)
        last_ms = StoredCalls(connection, site.name).times_ms(None, before_ms, 1)
        if first_ms is None or not last_ms or (end_ms := last_ms[0] - REACH_MS - MS_PER_MINUTE) <= first_ms:
            return False
        day_ms = midnight_ms(site.zone, local_date(site.zone, first_ms))
        if (day := next(local_days(site.zone, max(day_ms, done_ms), end_ms), None)) is None:
            return False
        since_ms, until_ms = day.since_ms, day.until_ms
        stamp = baseline_spans.stamp(connection, site.name, since_ms, until_ms)
        found = list(pieces(connection, site.name, since_ms, until_ms))
        if until_ms == end_ms:
            # A span ends between two pieces, so that where it ends changes no result.
            until_ms = found.pop().since_ms if found else since_ms
        if until_ms == since_ms:
            return False
        connection.rollback()
        accounts = Accounts()
        if before and before.since_ms >= day_ms:
            since_ms, accounts = before.since_ms, Accounts.model_validate_json(before.accounts)
        accounts.add(shadow.play(found))
        is_unchanged = stamp == baseline_spans.stamp(connection, site.name, day.since_ms, day.until_ms)
        if not is_unchanged or baseline_spans.last(connection, site.name) != before:
            return False
        span = Span(since_ms, until_ms, accounts.model_dump_json(), shadow.model_dump_json())
        baseline_spans.put(connection, site.name, span)
        if baseline_spans.last(connection, site.name) != span:
            return False
        connection.commit()
    return True


def _end_of(span: Span | None) -> tuple[int, Shadow]:
    return (span.until_ms, Shadow.model_validate_json(span.shadow)) if span else (FIRST_MS, Shadow())


def _next_ms(connection: sa.Connection, site: str, since_ms: int) -> int | None:
    """From when on a decision may be in force again."""
    following_ms = StoredCalls(connection, site).times_ms(since_ms - LONGEST_HELD_MS, None, 1)
    return max(since_ms, following_ms[0]) if following_ms else None
