"""A UTC day's grid import, minute by minute. It fits any demand charge, and outlives the day's decisions."""

import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from gridhelm.plant.site import MINUTES_PER_DAY
from gridhelm.storage.meter_reading import MeterReading, Span, Tally
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_HOUR, MS_PER_MINUTE


@dataclass(frozen=True, slots=True)
class Minutes:
    """Each array is [minute]."""

    day_ms: int
    import_kwh: NDArray[np.float64]
    doubted_kw: NDArray[np.float64]
    """The highest `Span.doubted_kw`."""
    peaks_kw: dict[str, NDArray[np.float64]]
    """As in `MeterReading`: the last that was sent, or NaN."""

    @classmethod
    def empty(cls, day_ms: int) -> "Minutes":
        return cls(day_ms, np.zeros(MINUTES_PER_DAY), np.zeros(MINUTES_PER_DAY), {})

    @classmethod
    def unpacked(cls, day_ms: int, content: bytes) -> "Minutes":
        arrays = safetensors.numpy.load(zlib.decompress(content))
        return cls(day_ms, arrays.pop("import_kwh"), arrays.pop("doubted_kw"), arrays)

    def packed(self) -> bytes:
        arrays = {"import_kwh": self.import_kwh, "doubted_kw": self.doubted_kw, **self.peaks_kw}
        return zlib.compress(safetensors.numpy.save(arrays))


def count_minutes(kept: Minutes, since_ms: int, readings: Iterable[MeterReading]) -> Minutes:
    """That day again, from a whole minute on. `readings` are all that bear on the rest of it."""
    tally = _DayTally(kept, since_ms)
    for reading in readings:
        tally.read(reading)
    tally.finish()
    return Minutes(kept.day_ms, np.array(tally.import_kwh), tally.doubted_kw, tally.peaks_kw)


class _DayTally(Tally):
    def __init__(self, kept: Minutes, since_ms: int) -> None:
        super().__init__(since_ms)
        self._day_ms = kept.day_ms
        is_kept = np.arange(MINUTES_PER_DAY) < self._minute(since_ms)
        self.import_kwh: list[float] = (kept.import_kwh * is_kept).tolist()
        self.doubted_kw = kept.doubted_kw * is_kept
        self.peaks_kw = {charge: np.where(is_kept, sent, math.nan) for charge, sent in kept.peaks_kw.items()}

    def _add(self, since_ms: int, until_ms: int, span: Span) -> None:
        until_ms = min(until_ms, self._day_ms + MS_PER_DAY)
        while since_ms < until_ms:
            minute, end_ms = self._minute(since_ms), min(until_ms, whole_minute_ms(since_ms) + MS_PER_MINUTE)
            self.import_kwh[minute] += (span.import_kw or 0.0) * (end_ms - since_ms) / MS_PER_HOUR
            if span.doubted_kw:
                self.doubted_kw[minute] = max(self.doubted_kw[minute], span.doubted_kw)
            since_ms = end_ms

    def _take_sent(self, reading: MeterReading) -> None:
        """An interval's energy is spread evenly, so that it makes no peak in a shorter interval."""
        now = self._minute(reading.stamp_ms)
        if reading.interval:
            since_ms, sent_kwh = reading.interval
            minute_kwh = sent_kwh * MS_PER_MINUTE / max(reading.stamp_ms - since_ms, MS_PER_MINUTE)
            whole = range(max(0, self._minute(since_ms)), min(now, MINUTES_PER_DAY))
            self.import_kwh[whole.start : whole.stop] = [minute_kwh] * len(whole)
            if now < MINUTES_PER_DAY:
                self.import_kwh[now] = sent_kwh - minute_kwh * (now - self._minute(since_ms))
        for charge, peak_kw in reading.peaks_kw.items() if now < MINUTES_PER_DAY else ():
            if charge not in self.peaks_kw:
                self.peaks_kw[charge] = np.full(MINUTES_PER_DAY, math.nan)
            self.peaks_kw[charge][now] = peak_kw

    def _minute(self, time_ms: int) -> int:
        return (time_ms - self._day_ms) // MS_PER_MINUTE


def whole_minute_ms(time_ms: int) -> int:
    return time_ms - time_ms % MS_PER_MINUTE


def utc_midnight_ms(time_ms: int) -> int:
    return time_ms - time_ms % MS_PER_DAY
