"""One series of someone else's export, at the site's step."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.importing.clock import Instants, one_row_per_instant, read_instants
from gridhelm_training.importing.counter import counter_energy, looks_like_counter, often_falls
from gridhelm_training.importing.intervals import (
    Intervals,
    fill_short_gaps,
    hold_limits,
    reading_spans,
    step_means,
)
from gridhelm_training.importing.numbers import read_numbers
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.selection import refuse_mixed_sensors, select_column, select_rows
from gridhelm_training.importing.table import TextTable, quoted, read_table

UNIT_IN_NAME = re.compile(r"(?<![A-Za-z])[kM]?Wh?(?![A-Za-z0-9])")


@dataclass(frozen=True)
class Steps:
    values: "pd.Series[float]"
    """In kW or money per kWh, by each step's start in Unix time."""
    notes: list[str]


def read_export(path: Path, site: Site, request: ImportRequest, phase: float) -> Steps:
    """The sum of the requested columns, in the steps that all of them cover."""
    table = select_rows(read_table(path, request.sheet), request)
    if not request.columns:
        names = ", ".join(quoted(name) for name in table.names if name)
        raise InputError(f"{table.source}: choose a --column from {names}")
    chosen = [select_column(table, name) for name in request.columns]
    if len({(rows.cells.index[0], column) for rows, column in chosen}) < len(chosen):
        raise InputError(f"{table.source}: --column names the same column more than once")
    parts = [_read_column(rows, column, site, request, phase) for rows, column in chosen]
    values = pd.concat([part.values for part in parts], axis="columns").dropna().sum(axis="columns")
    if values.empty:
        raise InputError(f"{table.source}: the readings cover no whole step of {site.step_minutes} minutes")
    return Steps(values.sort_index(), [note for part in parts for note in part.notes])


def _read_column(table: TextTable, column: int, site: Site, request: ImportRequest, phase: float) -> Steps:
    refuse_mixed_sensors(table, column)
    numbers = read_numbers(table, column, request.decimal) * request.scale
    instants = read_instants(
        table, site.zone, numbers.notna(), request.stamps, request.date_order, request.zone
    )
    readings = one_row_per_instant(table, numbers.to_frame("value"), instants.seconds, _twin_advice(table))[
        "value"
    ]
    label = f"{table.source}: column {quoted(table.names[column])}"
    if readings.count() < 2:
        raise InputError(f"{label} has fewer than two readings")
    notes = [_reading_note(table.names[column], readings, instants, request)]
    notes += _unit_notes(table.names[column], request.unit)
    if request.counter:
        intervals = _from_counter(readings.dropna(), site, request, label, notes)
    else:
        intervals = _from_rates(readings, instants, request, label)
    if not len(intervals.start):
        raise InputError(f"{label} has no readings close enough to each other; see --max-gap-minutes")
    filled = fill_short_gaps(intervals, request.max_gap_minutes * 60)
    steps = step_means(filled, site.step_minutes * 60, phase)
    if request.quantity == "energy":  # metered energy is kept as it is, not scaled up to a whole step
        steps["value"] *= steps["coverage"]
    return Steps(steps["value"], notes + _resampling_notes(filled, steps, site, request))


def _twin_advice(table: TextTable) -> str:
    if (tables := table.parts.nunique()) > 1:
        return f"the file holds {tables} tables, so choose one with --table, from 1 to {tables}"
    return (
        "if the clocks went back then, name the file's zone with --timezone; "
        "if it holds several series, choose one with --where COLUMN=VALUE"
    )


def _from_counter(
    readings: "pd.Series[float]", site: Site, request: ImportRequest, label: str, notes: list[str]
) -> Intervals:
    kwh = np.asarray(readings, dtype=float)
    if often_falls(kwh):
        raise InputError(f"{label} often falls, so it is not a running total; leave out --counter")
    energy = counter_energy(readings.index.to_numpy(), kwh, request.max_gap_minutes * 60, site.supply_kw)
    if energy.resets:
        notes.append(f"Counter resets: {energy.resets:,}.")
    if energy.glitches:
        notes.append(f"Ignored readings that jumped away and back: {energy.glitches:,}.")
    if energy.kwh_in_gaps:
        notes.append(
            f"Left out {energy.kwh_in_gaps:,.2f} kWh that the counter gained during long gaps; "
            "a higher --max-gap-minutes spreads it evenly."
        )
    return energy.intervals


def _from_rates(
    readings: "pd.Series[float]", instants: Instants, request: ImportRequest, label: str
) -> Intervals:
    values = np.asarray(readings, dtype=float)
    known = ~np.isnan(values)
    if request.quantity == "energy" and looks_like_counter(values[known]):
        raise InputError(f"{label} only rises, as a meter's running total does; add --counter")
    stated = np.full(len(values), np.nan)
    if instants.length is not None:
        stated = instants.length.groupby(instants.seconds).first().to_numpy()
    hold = hold_limits(values, request.is_price, request.max_gap_minutes * 60)
    start, end = reading_spans(readings.index.to_numpy(), instants.position, stated, hold)
    rate = values * 3600 / (end - start) if request.quantity == "energy" else values
    return Intervals(start, end, rate, np.full(len(values), False)).take(known)


def _reading_note(name: str, readings: "pd.Series[float]", instants: Instants, request: ImportRequest) -> str:
    minutes = np.median(np.diff(readings.index)) / 60
    clock = f"in {instants.zone} time" if instants.zone else "with UTC offsets"
    position = "" if request.counter else f" at the {instants.position} of each interval"
    return (
        f"Read {readings.count():,} readings of {quoted(name)}, typically {minutes:.4g} minutes apart, "
        f"stamped {clock}{position}."
    )


def _unit_notes(name: str, unit: str) -> list[str]:
    named = UNIT_IN_NAME.findall(name)
    if named and unit.lower().removeprefix("per_") not in map(str.lower, named):
        return [f"warning: the column's name says {named[0]}, but --unit is {unit}."]
    return []


def _resampling_notes(
    intervals: Intervals, steps: pd.DataFrame, site: Site, request: ImportRequest
) -> list[str]:
    notes = []
    if filled := int(steps["is_filled"].sum()):
        notes.append(f"Steps filled in short gaps: {filled:,}.")
    if np.median(intervals.end - intervals.start) > 1.05 * site.step_minutes * 60:
        notes.append(
            f"Each reading is spread evenly over the {site.step_minutes}-minute steps that it spans."
        )
    lost_kwh = intervals.total_hours - steps["value"].sum() * site.step_hours
    if not request.is_price and lost_kwh >= 0.005:
        notes.append(f"Left out {lost_kwh:,.2f} kWh in steps that the readings cover only in part.")
    return notes
