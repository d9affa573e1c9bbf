"""Each site's recent readings in memory, kept in step with the database and so with other replicas."""

import asyncio
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import PAST_DAYS, SECONDS_PER_DAY, RecentReadings
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.ledger import Ledger
from gridhelm.storage import queries
from gridhelm.storage.tables import from_ms, to_ms

MS_PER_DAY = 1000 * SECONDS_PER_DAY
MOST_DAYS_TRACKED = 64
POLLS_TO_LOOK_BACK = 5
"""Rows are numbered before they commit, so a lower number can appear a little after a higher one."""


class Profile:
    """RecentReadings that threads may share, and that knows which days it has read from the database."""

    def __init__(self, step_minutes: int) -> None:
        self.loading: asyncio.Task[bool] | None = None
        self._readings = RecentReadings(step_minutes)
        self._loaded: dict[int, bool] = {}
        """By day, whether it has any reading. One that has and is no longer held must be read again."""
        self._lock = threading.Lock()

    def missing_days(self, timestamp: datetime) -> list[int]:
        today = to_ms(timestamp) // MS_PER_DAY
        with self._lock:
            return [day for day in range(today - PAST_DAYS, today + 1) if not self._has(day)]

    def week_before(self, timestamp: datetime) -> Array:
        with self._lock:
            return self._readings.week_before(timestamp)

    def is_news(self, timestamp: datetime) -> bool:
        with self._lock:
            return self._readings.is_news(timestamp)

    def record(self, time_ms: int, values: Sequence[float]) -> None:
        day = time_ms // MS_PER_DAY
        with self._lock:
            if self._has(day):
                self._loaded[day] = True
            else:
                self._loaded.pop(day, None)
            self._readings.record(from_ms(time_ms), values)

    def follow(self, reading: queries.Reading) -> None:
        """Another replica's reading. One for a day that nobody here asked about must not push others out."""
        if reading.time_ms // MS_PER_DAY in self._loaded:
            self.record(reading.time_ms, reading.values)

    def load(self, connection: sa.Connection, site: str, days: list[int]) -> None:
        for reading in queries.profile_readings(
            connection, site, days[0] * MS_PER_DAY, (days[-1] + 1) * MS_PER_DAY
        ):
            self.record(reading.time_ms, reading.values)
        with self._lock:
            for day in days:
                self._loaded.pop(day, None)
                self._loaded[day] = self._readings.holds(day)
            for day in list(self._loaded)[:-MOST_DAYS_TRACKED]:
                del self._loaded[day]

    def _has(self, day: int) -> bool:
        return day in self._loaded and (self._readings.holds(day) or not self._loaded[day])


class Profiles:
    def __init__(self, ledger: Ledger, replica: str) -> None:
        self._ledger, self._replica = ledger, replica
        self._profiles: dict[str, tuple[int, Profile]] = {}
        self._seen_seqs: deque[int] = deque(maxlen=POLLS_TO_LOOK_BACK)

    def of(self, site: str, step_minutes: int) -> Profile:
        if site not in self._profiles or self._profiles[site][0] != step_minutes:
            self._profiles[site] = step_minutes, Profile(step_minutes)
        return self._profiles[site][1]

    async def load_week(self, site: str, profile: Profile, timestamp: datetime, wait_s: float) -> bool:
        """Whether the week before that time is in memory. A slow load goes on for the next request."""
        with suppress(TimeoutError):
            if profile.missing_days(timestamp) and self._ledger.database_up:
                async with asyncio.timeout(wait_s):
                    while (days := profile.missing_days(timestamp)) and self._ledger.database_up:
                        profile.loading = profile.loading or asyncio.create_task(
                            self._load(site, profile, days)
                        )
                        if not await asyncio.shield(profile.loading):
                            break
        return not profile.missing_days(timestamp)

    async def follow_replicas(self) -> None:
        if self._ledger.database_up:
            with suppress(UnavailableError):
                self._seen_seqs.append(await self._ledger.read(self._follow))

    async def _load(self, site: str, profile: Profile, days: list[int]) -> bool:
        try:
            await self._ledger.read(lambda connection: profile.load(connection, site, days))
        except UnavailableError:
            return False
        finally:
            profile.loading = None
        return True

    def _follow(self, connection: sa.Connection) -> int:
        last_seq = queries.last_seq(connection)
        if self._seen_seqs:
            for reading in queries.readings_of_others(connection, self._replica, min(self._seen_seqs)):
                if reading.site in self._profiles:
                    self._profiles[reading.site][1].follow(reading)
        return last_seq
