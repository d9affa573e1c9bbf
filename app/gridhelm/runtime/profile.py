"""A site's recent readings in memory."""

import threading
from datetime import datetime

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import PAST_DAYS, RecentReadings
from gridhelm.plant.site import MINUTES_PER_DAY
from gridhelm.storage.recent import Reading, profile_readings
from gridhelm.storage.tables import MS_PER_DAY, from_ms, to_ms

MOST_DAYS_TRACKED = 64


class Profile:
    """RecentReadings that threads may share, and that knows which days it has read from the database."""

    def __init__(self, step_minutes: int) -> None:
        self.step_minutes = step_minutes
        self._readings = RecentReadings(step_minutes)
        self._loaded: dict[int, bool] = {}
        """By day, whether it has any reading. One that has and is no longer held must be read again."""
        self._loading: list[int] = []
        self._stamps: dict[int, NDArray[np.int64]] = {}
        """By day and minute, the held reading's second and its decision's `created_ms`."""
        self._lock = threading.Lock()

    def missing_days(self, timestamp: datetime) -> list[int]:
        today = to_ms(timestamp) // MS_PER_DAY
        with self._lock:
            return [day for day in range(today - PAST_DAYS, today + 1) if not self._has(day)]

    def week_before(self, timestamp: datetime) -> Array:
        with self._lock:
            return self._readings.week_before(timestamp)

    def earlier_in_step(self, timestamp: datetime) -> Array | None:
        with self._lock:
            return self._readings.earlier_in_step(timestamp)

    def is_news(self, timestamp: datetime) -> bool:
        with self._lock:
            return self._readings.is_news(timestamp)

    def record(self, reading: Reading) -> None:
        """In any order: of readings with one timestamp, the one that was sent last stands."""
        day, time = reading.time_ms // MS_PER_DAY, from_ms(reading.time_ms)
        minute, second = divmod(reading.time_ms % MS_PER_DAY // 1000, 60)
        with self._lock:
            if self._has(day):
                self._loaded[day] = True
            else:
                self._loaded.pop(day, None)
            if not self._readings.holds(day):
                self._stamps = {
                    each: held for each, held in self._stamps.items() if self._readings.holds(each)
                }
                self._stamps[day] = np.zeros((MINUTES_PER_DAY, 2), np.int64)
            held_second, held_created_ms = self._stamps[day][minute].tolist()
            is_corrected = held_second == second and held_created_ms > reading.created_ms
            if not is_corrected and self._readings.is_news(time):
                self._readings.record(time, reading.values)
                self._stamps[day][minute] = second, reading.created_ms

    def follow(self, reading: Reading) -> None:
        """Another replica's reading. One for a day that nobody here asked about must not push others out."""
        day = reading.time_ms // MS_PER_DAY
        if day in self._loaded or day in self._loading:
            self.record(reading)

    def load(self, connection: sa.Connection, site: str, days: list[int]) -> None:
        self._loading = days
        for reading in profile_readings(connection, site, days[0] * MS_PER_DAY, (days[-1] + 1) * MS_PER_DAY):
            self.record(reading)
        with self._lock:
            for day in days:
                self._loaded.pop(day, None)
                self._loaded[day] = self._readings.holds(day)
            for day in list(self._loaded)[:-MOST_DAYS_TRACKED]:
                del self._loaded[day]

    def _has(self, day: int) -> bool:
        return day in self._loaded and (self._readings.holds(day) or not self._loaded[day])
