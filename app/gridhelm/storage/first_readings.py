"""Of each minute of some weeks, a site's first call. They are too many to make an object of each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray
from pydantic_core import from_json

from gridhelm.storage.calls import (
    ROWS_PER_BATCH,
    SERIES_COLUMNS,
    Readings,
    SentJob,
    StoredCalls,
    jobs_in,
    series_in,
)
from gridhelm.storage.meter_reading import stamp_ms
from gridhelm.storage.queries import within
from gridhelm.storage.tables import MS_PER_MINUTE, decisions

MS_PER_SECOND = 1000

Floats = NDArray[np.float64]

_column = decisions.c
_NAMES = (*SERIES_COLUMNS, "time_ms", "created_ms", "demand", "noted", "jobs_key")


class FirstReadings(NamedTuple):
    """A later call in the same second corrects the first."""

    times_ms: NDArray[np.int64]
    """Rising, and cut to the second."""
    series: Mapping[str, Floats]
    """As `Readings.series`, with NaN where a call lacks one."""
    jobs: Mapping[int, Sequence[SentJob]]
    """By position, rising. A call whose loads and deadlines are those of the call before may be left out."""

    @classmethod
    def of(cls, calls: Sequence[tuple[int, Readings]]) -> Self:
        times_ms, series = np.array([time_ms for time_ms, _ in calls]), [each.series for _, each in calls]
        return cls(times_ms, _by_name(series), {at: each.jobs for at, (_, each) in enumerate(calls)})

    @classmethod
    def read(cls, stored: StoredCalls, since_ms: int, until_ms: int) -> Self:
        query = sa.select(*map(_plain, _NAMES), _column.seq).order_by(_column.time_ms, _column.seq)
        query = query.where(*within(stored.site, since_ms, until_ms), _column.in_profile)
        spooled = [row for row in stored.spooled_within(since_ms, until_ms) if row.in_profile]
        batches = stored.connection.execute(query.execution_options(yield_per=ROWS_PER_BATCH)).partitions()
        # A spooled row has a number below 0.
        waiting = ((*(getattr(row, name) for name in _NAMES), -1 - at) for at, row in enumerate(spooled))
        cells = chain.from_iterable(chain(chain.from_iterable(batches), waiting))
        table = np.fromiter(cells, object).reshape(-1, len(_NAMES) + 1)
        columns = dict(zip((*_NAMES, "seq"), table.T, strict=True))
        kept = _firsts(columns["time_ms"].astype(np.int64), columns["created_ms"], columns["demand"])
        series = series_in(*(columns[name][kept].astype(float) for name in SERIES_COLUMNS))
        if any(noted := columns["noted"][kept]):
            series |= _by_name(from_json(f"[{','.join(each or '{}' for each in noted)}]"))
        keys = np.nan_to_num(columns["jobs_key"][kept].astype(float), nan=-1)
        changed = np.flatnonzero((np.diff(keys, prepend=-1) != 0) & (keys >= 0))
        seqs = columns["seq"][kept[changed]].tolist()
        texts = {-1 - at: row.jobs for at, row in enumerate(spooled)} | dict(_jobs_of(stored, seqs))
        jobs = {at: jobs_in(texts.get(seq)) for at, seq in zip(changed.tolist(), seqs, strict=True)}
        return cls(columns["time_ms"][kept].astype(np.int64) // MS_PER_SECOND * MS_PER_SECOND, series, jobs)

    def split(self, time_ms: int) -> tuple["FirstReadings", tuple[tuple[int, Readings], ...]]:
        """Those before that time, and the rest one by one."""
        end = int(self.times_ms.searchsorted(time_ms))
        series = {name: values[:end] for name, values in self.series.items()}
        rest = (
            (at_ms, Readings({name: each[at] for name, each in self.series.items()}, self.jobs.get(at, ())))
            for at, at_ms in enumerate(self.times_ms[end:].tolist(), end)
        )
        jobs = {at: each for at, each in self.jobs.items() if at < end}
        return FirstReadings(self.times_ms[:end], series, jobs), tuple(rest)


def _plain(name: str) -> sa.ColumnElement[Any]:
    """As the driver gives it: to make a bool of each would take a tenth of the time."""
    return sa.type_coerce(_column[name], sa.types.NullType())


def _firsts(times_ms: NDArray[np.int64], created_ms: NDArray[Any], demand: NDArray[Any]) -> NDArray[np.intp]:
    """The positions of the last in each minute's first second, in the order of their places."""
    _, alike, counts = np.unique(times_ms, return_inverse=True, return_counts=True)
    tied, stamps_ms = counts[alike] > 1, times_ms.copy()
    stamps_ms[tied] = list(map(stamp_ms, times_ms[tied].tolist(), demand[tied]))
    order = np.lexsort((created_ms.astype(np.int64), stamps_ms, times_ms))
    seconds = times_ms[order] // MS_PER_SECOND
    _, firsts = np.unique(times_ms[order] // MS_PER_MINUTE, return_index=True)
    return order[seconds.searchsorted(seconds[firsts], "right") - 1]


def _by_name(calls: Sequence[Mapping[str, float]]) -> dict[str, Floats]:
    return {name: np.array([each.get(name) for each in calls], float) for name in set[str]().union(*calls)}


def _jobs_of(stored: StoredCalls, seqs: Sequence[int]) -> Iterator[tuple[int, str | None]]:
    for first in range(0, len(seqs), ROWS_PER_BATCH):
        query = sa.select(_column.seq, _column.jobs).where(
            _column.seq.in_(seqs[first : first + ROWS_PER_BATCH])
        )
        yield from ((row.seq, row.jobs) for row in stored.connection.execute(query))
