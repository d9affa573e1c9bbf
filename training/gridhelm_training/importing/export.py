"""One series of someone else's export, at the site's step."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.history import GRID_AVAILABLE
from gridhelm_training.importing.clock import Instants, one_row_per_instant, read_instants
from gridhelm_training.importing.counter import counter_energy, looks_like_counter, often_falls
from gridhelm_training.importing.intervals import (
    Intervals,
    fill_short_gaps,
    hold_limits,
    reading_spans,
    step_means,
)
from gridhelm_training.importing.numbers import read_switch
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.selection import (
    conditions,
    flagged_missing,
    refuse_mixed_sensors,
    select_columns,
    select_rows,
)
from gridhelm_training.importing.table import TextTable, line_number, quoted, read_table
from gridhelm_training.importing.units import read_amounts

MAX_READING_HOURS = 4
"""A longer reading of power or energy hides the day's shape, which is what a model learns from."""
LATE_OPENING = "the first time is one interval past midnight"


@dataclass(frozen=True)
class Steps:
    values: "pd.Series[float]"
    """In kW or money per kWh, by each step's start in Unix time."""
    notes: list[str]


def read_export(path: Path, site: Site, request: ImportRequest, phase: float) -> Steps:
    """The sum of the requested columns, in the steps that all of them cover."""
    table = select_rows(read_table(path, request), request)
    parts, notes = [], []
    for rows, columns in select_columns(table, request.columns):
        numbers, with_unit = _read_values(rows, columns, request)
        terms, instants = _read_terms(rows, columns, numbers, site, with_unit)
        notes += _time_notes(instants, request)
        parts += [_to_steps(readings, table.source, instants, site, with_unit, phase) for readings in terms]
    values = pd.concat([part.values for part in parts], axis="columns").dropna().sum(axis="columns")
    if values.empty:
        raise InputError(f"{table.source}: the readings cover no whole step of {site.step_minutes} minutes")
    return Steps(values.sort_index(), [*(note for part in parts for note in part.notes), *notes])


def _read_values(
    table: TextTable, columns: list[int], request: ImportRequest
) -> tuple[pd.DataFrame, ImportRequest]:
    """The columns by line, and the request with the file's unit if it had none."""
    if request.series == GRID_AVAILABLE:
        values = pd.concat([read_switch(table, column) for column in columns], axis="columns")
    else:
        amounts = [read_amounts(table, column, request) for column in columns]
        requests = [replace(request, unit=each.unit) for each in amounts]
        if len({each.quantity for each in requests}) > 1:
            raise InputError(f"{table.source}: the columns mix power and energy; import each with --add")
        values, request = pd.concat([each.values for each in amounts], axis="columns"), requests[0]
        values.loc[flagged_missing(table)] = np.nan
    return values.set_axis([quoted(table.captions[column]) for column in columns], axis="columns"), request


def _read_terms(
    table: TextTable, columns: list[int], values: pd.DataFrame, site: Site, request: ImportRequest
) -> "tuple[list[pd.Series[float]], Instants]":
    """The series to add up, by instant: each column's, and each register's that --where lets through."""
    where = conditions(table, request)
    refuse_mixed_sensors(table, [*columns, *where])
    instants = read_instants(table, site.zone, values, is_price=request.is_price)
    registers = [table.text(column) for column, allowed in where.items() if len(allowed) > 1]
    groups = values.groupby(registers) if registers else [((), values)]
    terms = []
    for labels, rows in groups:
        seconds = instants.seconds[instants.seconds.index.isin(rows.index)]
        for name, readings in one_row_per_instant(table, rows, seconds, _twin_advice(table)).items():
            terms.append(readings.rename(" for ".join([str(name), *map(quoted, labels)])))
    together = pd.concat(terms, axis="columns", sort=True)
    if len(terms) > 1 and not request.counter and _take_turns(together):
        terms = [together.sum(axis="columns", min_count=1).rename(" and ".join(together.columns))]
    return terms, instants


def _take_turns(terms: pd.DataFrame) -> bool:
    """As day and night registers do: each is mostly alone, for hours on end. Then an empty one is no gap."""
    present = terms.dropna(how="all").notna()
    shared = present[present.sum(axis="columns") > 1]
    handovers = (present != present.shift()).any(axis="columns").iloc[1:]
    return bool((shared.sum() <= present.sum() / 2).all() and handovers.mean() <= 1 / 3)


def _to_steps(
    readings: "pd.Series[float]",
    source: str,
    instants: Instants,
    site: Site,
    request: ImportRequest,
    phase: float,
) -> Steps:
    label = f"{source}: column {readings.name}"
    if readings.count() < 2:
        raise InputError(f"{label} has fewer than two readings")
    notes = [_reading_note(readings, instants, request)]
    if request.counter:
        intervals = _from_counter(readings.dropna(), site, request, label, notes)
    else:
        intervals = _from_rates(readings, instants, request, label)
    if request.quantity in ("power", "energy"):
        intervals = _without_long_readings(intervals, label, notes)
    if not len(intervals.start):
        raise InputError(f"{label} has no readings close enough to each other; see --max-gap-minutes")
    filled = fill_short_gaps(intervals, request.max_gap_minutes * 60)
    steps = step_means(filled, site.step_minutes * 60, phase)
    if request.quantity == "energy":  # metered energy is kept as it is, not scaled up to a whole step
        steps["value"] *= steps["coverage"]
    if request.quantity == "switch":
        steps["value"] = steps["value"].round()
    return Steps(steps["value"], notes + _resampling_notes(filled, steps, site, request))


def _without_long_readings(intervals: Intervals, label: str, notes: list[str]) -> Intervals:
    """A long 0 stays, as it does say what each of its hours held."""
    hours = (intervals.end - intervals.start) / 3600
    is_measured = (intervals.rate != 0) & ~intervals.is_estimate
    is_long = is_measured & (hours > MAX_READING_HOURS + 1 / 60)
    if is_long.sum() > is_measured.sum() / 2:
        raise InputError(
            f"{label} has one reading for every {np.median(hours[is_long]):.0f} hours, and such a total says "
            "nothing of its single hours; export the data by the hour or finer"
        )
    if is_long.any():
        notes.append(
            f"Left out {intervals.take(is_long).total_hours:,.2f} kWh in {is_long.sum():,} readings "
            f"that each cover more than {MAX_READING_HOURS} hours."
        )
    return intervals.take(~is_long)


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
    if instants.may_be_ends and request.quantity in ("power", "energy"):
        raise InputError(
            f"{label}: {LATE_OPENING}, so times may mark the start or the end of each interval; "
            "add --stamps start or --stamps end"
        )
    stated = np.full(len(values), np.nan)
    if instants.length is not None:
        stated = instants.length.groupby(instants.seconds).first().reindex(readings.index).to_numpy()
    hold = hold_limits(
        values, request.quantity in ("price", "switch", "temperature"), request.max_gap_minutes * 60
    )
    if request.quantity == "switch" and instants.length is None and np.diff(values).all():
        stated[:-1] = np.diff(readings.index)  # a log of changes: each holds until the next, however late
    start, end = reading_spans(readings.index.to_numpy(), instants.position, stated, hold)
    rate = values * 3600 / (end - start) if request.quantity == "energy" else values
    return Intervals(start, end, rate, np.full(len(values), False)).take(known)


def _reading_note(readings: "pd.Series[float]", instants: Instants, request: ImportRequest) -> str:
    minutes = np.median(np.diff(readings.index)) / 60
    clock = f"in {instants.zone} time" if instants.zone else "with UTC offsets"
    position = "" if request.counter else f" at the {instants.position} of each interval"
    unit = f" in {request.unit}" if request.quantity in ("power", "energy") else ""
    return (
        f"Read {readings.count():,} readings of {readings.name}{unit}, "
        f"typically {minutes:.4g} minutes apart, stamped {clock}{position}."
    )


def _time_notes(instants: Instants, request: ImportRequest) -> list[str]:
    notes = []
    if instants.skipped.any():
        lines = instants.skipped.index[instants.skipped]
        moved = lines.isin(instants.seconds.index).sum()
        notes.append(
            f"warning: from line {line_number(lines[0])}, readings lie in an hour that the clocks skip. "
            f"Counted an hour later, where there was none: {moved}. Left out: {len(lines) - moved}."
        )
    if instants.may_be_ends and not request.counter:
        notes.append(f"warning: {LATE_OPENING}; if times are ends, add --stamps end.")
    return notes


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
    if request.quantity in ("power", "energy") and lost_kwh >= 0.005:
        notes.append(f"Left out {lost_kwh:,.2f} kWh in steps that the readings cover only in part.")
    return notes
