"""The calendar's constants, and Unix times on a local clock."""

from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

SECONDS_PER_DAY = 86_400
DAYS_PER_YEAR = 365.25
SATURDAY = 5
EPOCH_WEEKDAY = 3
"""Of 1 January 1970, where Monday is 0."""
STEADY_DAYS = 14
"""No clock changes twice within this time."""


def local_seconds(zone: tzinfo, times_s: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Rising Unix times, as seconds since 1970 began on that zone's clock."""

    def offset_s(time_s: float) -> float:
        return (datetime.fromtimestamp(time_s, zone).utcoffset() or timedelta()).total_seconds()

    first_s, last_s = times_s[0], times_s[-1]
    if last_s - first_s < STEADY_DAYS * SECONDS_PER_DAY and (steady_s := offset_s(first_s)) == offset_s(
        last_s
    ):
        return np.asarray(times_s + steady_s, np.float64)
    middle = max(1, len(times_s) // 2)
    return np.concatenate([local_seconds(zone, times_s[:middle]), local_seconds(zone, times_s[middle:])])


def clock_hours(zone: tzinfo, time: datetime) -> float:
    """Since 1970 began on that zone's clock."""
    return (time.timestamp() + (time.astimezone(zone).utcoffset() or timedelta()).total_seconds()) / 3600


def is_weekend(days: NDArray[np.integer[Any]]) -> NDArray[np.bool_]:
    """Days count from 1 January 1970."""
    return (days + EPOCH_WEEKDAY) % 7 >= SATURDAY
