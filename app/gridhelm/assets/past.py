"""What a kind may learn from when it says what to expect: the site's last weeks, and days like today."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]

KEPT_DAYS = 28
SAME_JOB_SECONDS = 3600
"""A deadline that moves by less is still the same job's."""


class PastJobs(NamedTuple):
    """Each is [job]. Times are hours on the local clock since 1970."""

    start_h: Array
    deadline_h: Array
    energy_kwh: Array
    load_key: Array


def is_same_job(deadline_s: float, earlier_deadline_s: float | None) -> bool:
    return earlier_deadline_s is not None and abs(deadline_s - earlier_deadline_s) <= SAME_JOB_SECONDS


def load_key(name: str) -> float:
    """Stands for a load's name in an array."""
    return float(zlib.crc32(name.encode()))


@dataclass(frozen=True, slots=True)
class Past:
    clock_h: float
    """Now, in hours on the local clock since 1970."""
    series: Mapping[str, Array]
    """By name: the mean of each step of the KEPT_DAYS before this one, and NaN where none is known."""
    jobs: PastJobs
    """By start. A model's are among them."""
    days_known: int
    days_back: NDArray[np.integer[Any]]
    """[scenario]: how long ago the similar day was that it repeats. Empty if no day is known."""
    noted: Mapping[str, list[float]]
    """What the kinds noted at the call before."""
    outdoor_ahead_c: Array | None = None
    """As `Observation.outdoor_ahead_c`."""
