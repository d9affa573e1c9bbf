"""Putting one series into a plain history file."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from gridhelm.assets.local_time import DAYS_PER_YEAR, SECONDS_PER_DAY
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.history import COLUMNS, implausible, read_to_extend, write_history
from gridhelm_training.importing.clock import from_wall, to_index, to_seconds, wall_seconds
from gridhelm_training.importing.export import Steps, read_export
from gridhelm_training.importing.intervals import step_starts
from gridhelm_training.importing.request import JOBS, ImportRequest
from gridhelm_training.importing.sheet import is_workbook
from gridhelm_training.importing.spelling import YEARS
from gridhelm_training.importing.time_of_use import read_time_of_use
from gridhelm_training.importing.visits import import_visits
from gridhelm_training.overview import describe_gaps, describe_series, describe_span

WEEK_SECONDS = 7 * SECONDS_PER_DAY


def import_series(export: Path, site: Site, request: ImportRequest, into: Path) -> list[str]:
    """Creates or extends the history, or leaves it untouched. Returns what to tell the user."""
    if is_workbook(into) or into.resolve() == export.resolve():
        raise InputError(f"{into}: --into must be a CSV file other than the export")
    with _lock(into):
        if request.series == JOBS:
            return import_visits(export, site, request, into)
        history = _existing(into, site)
        steps = _read(export, site, request, history)
        values = _tidy(steps.values.set_axis(to_index(steps.values.index)) * request.factor + request.fee)
        old = history.get(request.series, pd.Series(np.nan, history.index))
        if request.add:
            values, old = _added(old, values, f"{into}: {request.series}")
        _refuse_implausible(export, site, request.series, values)
        write_history(_with_series(history, request.series, values.combine_first(old)), into)
    return [
        *steps.notes,
        f"Wrote {len(values):,} steps to {into}, {describe_span(site, values.index)}.",
        describe_series(site, request.series, values),
        *describe_gaps(site, values.index),
        *_merging_notes(history, old, values, request),
    ]


def _lock(history: Path) -> FileLock:
    """Of two imports at once, the later would otherwise undo the earlier."""
    name = hashlib.sha256(bytes(history.resolve())).hexdigest()
    return FileLock(Path(tempfile.gettempdir()) / f"gridhelm-{name}.lock")


def _existing(path: Path, site: Site) -> pd.DataFrame:
    if path.exists() and path.stat().st_size > 0:
        return read_to_extend(path, site)
    return pd.DataFrame(index=to_index([]))


def _read(export: Path, site: Site, request: ImportRequest, history: pd.DataFrame) -> Steps:
    starts = to_seconds(pd.DatetimeIndex(history.index))
    if request.time_of_use:
        if not len(starts):
            raise InputError("a time-of-use tariff prices the steps that a history has; import load_kw first")
        return read_time_of_use(export, site, request, starts)
    # Steps line up with the history's or, in a new one, with local midnight.
    phase = starts[0] if len(starts) else to_seconds(pd.DatetimeIndex(["2025-01-01"], tz=site.zone))[0]
    steps = read_export(export, site, request, phase)
    if request.shift_weeks:
        return Steps(shift_by_weeks(steps.values, request.shift_weeks, site), steps.notes)
    return steps


def shift_by_weeks(values: "pd.Series[float]", weeks: int, site: Site) -> "pd.Series[float]":
    """Keeps the weekday and the local time of day.

    Where the clocks change on other days than they did, an hour is dropped or used twice.
    """
    shift, step = weeks * WEEK_SECONDS, site.step_minutes * 60
    first, last = values.index[0] + shift, values.index[-1] + shift
    if any(
        1970 + int(moment / (DAYS_PER_YEAR * SECONDS_PER_DAY)) not in YEARS[1:-1] for moment in (first, last)
    ):
        raise InputError(f"--shift-weeks {weeks} leads outside the years {YEARS[0]} to {YEARS[-1]}")
    starts = step_starts(first - SECONDS_PER_DAY, last + SECONDS_PER_DAY, step, values.index[0])
    wall = wall_seconds(starts, site.zone) - shift
    origins = from_wall(wall, site.zone)
    skipped = np.isnan(origins)
    origins = np.where(skipped, from_wall(wall - 3600, site.zone), origins)
    moved = values.reindex(pd.Index(origins), method="nearest", tolerance=step / 2)
    return moved.set_axis(starts).dropna()


def _tidy(values: "pd.Series[float]") -> "pd.Series[float]":
    """Without the last digits, which arithmetic leaves as noise, and without -0."""
    return values.map(lambda value: float(f"{round(value, 12):.9g}") + 0.0)


def _added(
    old: "pd.Series[float]", term: "pd.Series[float]", label: str
) -> "tuple[pd.Series[float], pd.Series[float]]":
    """The sum, and the old values that stand. Where the term has a gap, so has the sum."""
    total = old.add(term).dropna()
    if total.empty:
        raise InputError(f"{label} has no values at the export's times to --add to")
    return _tidy(total), old.mask((old.index >= term.index[0]) & (old.index <= term.index[-1]))


def _refuse_implausible(export: Path, site: Site, series: str, values: "pd.Series[float]") -> None:
    wrong, complaint = implausible(series, values, site)
    if wrong.any():
        start = wrong.idxmax()
        raise InputError(
            f"{export}: {series} of {values[wrong].iloc[0]:g} at {start} {complaint}; "
            "check --unit, or turn the sign with --factor -1"
        )


def _with_series(history: pd.DataFrame, series: str, values: "pd.Series[float]") -> pd.DataFrame:
    frame = history.reindex(history.index.union(values.index))
    frame[series] = values
    places = [COLUMNS.index(name) if name in COLUMNS else len(COLUMNS) for name in frame.columns]
    return frame.iloc[:, np.argsort(places, kind="stable")]


def _merging_notes(
    history: pd.DataFrame, old: "pd.Series[float]", values: "pd.Series[float]", request: ImportRequest
) -> list[str]:
    notes = []
    replaced = int((old - values).abs().gt(0).sum())
    if replaced:
        notes.append(f"Earlier values replaced: {replaced:,}.")
    if request.add and old.count():
        notes.append(f"warning: {old.count():,} steps lie outside the export, and had nothing added.")
    others = history[[name for name in COLUMNS if name in history and name != request.series]].dropna(
        how="all"
    )
    if len(others) and old.isna().all() and others.index.intersection(values.index).empty:
        weeks = request.shift_weeks + round(
            (others.index[0] - values.index[0]).total_seconds() / WEEK_SECONDS
        )
        notes.append(
            f"warning: no step is shared with the other series; --shift-weeks {weeks} lines them up."
        )
    return notes
