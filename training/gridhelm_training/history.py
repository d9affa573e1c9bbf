"""The plain history file."""

from datetime import tzinfo
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.assets.heat.store import COLDEST_OUTDOOR_C, HOTTEST_OUTDOOR_C, OUTDOOR
from gridhelm.assets.tariff import Tariff
from gridhelm.dispatch.observation import FORECAST_COLUMNS
from gridhelm.errors import InputError
from gridhelm.plant.site import MAX_KW, MAX_MONEY, Site
from gridhelm.plant.state import SERIES
from gridhelm.registry.files import write_atomically
from gridhelm_training.importing.clock import (
    Floats,
    Instants,
    one_row_per_instant,
    read_instants,
    refuse_skipped,
    to_index,
    to_seconds,
    wall_seconds,
)
from gridhelm_training.importing.numbers import read_numbers, read_switch
from gridhelm_training.importing.options import PLAIN_FILE
from gridhelm_training.importing.spelling import name_key
from gridhelm_training.importing.table import TextTable, quoted, read_table
from gridhelm_training.past_heat import heat_columns

PRICES = ("import_price", "export_price")
GRID_AVAILABLE = "grid_available"
COLUMNS = (*SERIES, GRID_AVAILABLE, *FORECAST_COLUMNS)
RESAMPLE_ADVICE = "`gridhelm import` converts a file to the site's step"


def read_history(path: Path, site: Site) -> pd.DataFrame:
    """Complete rows only, sorted, indexed by the step's start in UTC, with the float columns of SERIES.

    `grid_available` follows, as 1.0 or 0.0, only if the file has it and the site has a grid.
    So does each of FORECAST_COLUMNS that the file has, with its gaps.
    """
    return complete_rows(read_partial_history(path, site), site, str(path))


def read_partial_history(path: Path, site: Site) -> pd.DataFrame:
    """Every row, with those series that the file has and the site can use. NaN where a cell is empty."""
    table = read_table(path, PLAIN_FILE)
    usable = COLUMNS if site.grid else ("load_kw", "pv_kw", *FORECAST_COLUMNS)
    columns = {
        name: column for name in (*usable, *heat_columns(site)) if (column := table.find(name)) is not None
    }
    _refuse_misnamed(table, [name for name in usable if name not in (*columns, *FORECAST_COLUMNS)])
    return _rows(table, site, columns)[0]


def read_to_extend(path: Path, site: Site) -> pd.DataFrame:
    """Every row and column, so that writing it back loses nothing. Unknown columns stay text."""
    table = read_table(path, PLAIN_FILE)
    columns = {name: column for name in (*COLUMNS, OUTDOOR) if (column := table.find(name)) is not None}
    if not columns:
        raise InputError(f"{path}: not a plain history file, as it has none of {', '.join(COLUMNS)}")
    frame, instants = _rows(table, site, columns)
    for column, name in enumerate(table.names):
        if column not in (*columns.values(), instants.column) and table.sample(column):
            text = table.text(column).replace("", None).groupby(instants.seconds).first()
            frame.insert(frame.shape[1], name, text.to_numpy(), allow_duplicates=True)
    return frame


def needed_series(site: Site) -> list[str]:
    """The columns that a history of this site must have."""
    grid, needed = site.grid, ["load_kw", *[OUTDOOR] * any(store.needs_outdoor for store in site.heat_stores)]
    if grid is None:
        return needed
    unknown = [name for name in PRICES if name not in grid.tariffs]
    return [*needed, *(name for name in unknown if name == "import_price" or grid.export_factor is None)]


def complete_rows(partial: pd.DataFrame, site: Site, source: str) -> pd.DataFrame:
    """Adds the series that follow from the site, and drops each row that still lacks one."""
    for name in needed_series(site):
        if name not in partial:
            keys = {"import_price": "a tariff", "export_price": "a tariff or export_price_factor"}
            remedy = f", or give [grid] {keys[name]}" if name in keys else ""
            raise InputError(f"{source}: no column '{name}'; add it with `gridhelm import`{remedy}")
    frame = partial.reindex(columns=list(SERIES), fill_value=0.0)
    frame[list(PRICES)] = _prices(partial, site)
    if site.grid and GRID_AVAILABLE in partial:
        # Only outages need be marked. A mean over a step counts as what held for most of it.
        frame[GRID_AVAILABLE] = (partial[GRID_AVAILABLE].fillna(1.0) > 0.5).astype(float)
    if OUTDOOR in needed_series(site):
        frame[OUTDOOR] = partial[OUTDOOR]
    complete = frame.assign(pv_kw=frame["pv_kw"].clip(lower=0.0)).dropna()
    if complete.empty:
        spans = "; ".join(
            f"{name} {_span(partial[name], site)}" for name in (*SERIES, OUTDOOR) if name in partial
        )
        raise InputError(f"{source}: no row is complete: {spans}")
    heat = partial.filter([name for name in heat_columns(site) if name not in complete])
    return complete.join(partial.filter(FORECAST_COLUMNS).clip(lower=0.0)).join(heat)


def _prices(partial: pd.DataFrame, site: Site) -> pd.DataFrame:
    """As in a request: a given price wins, then the tariff's, then what follows from the import price."""
    prices = partial.reindex(columns=list(PRICES)).astype(float)
    if site.grid is None:
        return pd.DataFrame(0.0, prices.index, prices.columns)
    starts = to_seconds(pd.DatetimeIndex(prices.index))
    for name, tariff in site.grid.tariffs.items():
        by_step = tariff_prices(tariff, site.zone, site.step_minutes, starts)
        prices[name] = prices[name].fillna(pd.Series(by_step, prices.index))
    if (factor := site.grid.export_factor) is not None:
        prices["export_price"] = prices["export_price"].fillna(factor * prices["import_price"])
    return prices


def fees(site: Site, index: pd.Index) -> Floats:
    """By step. A history's import prices are without them, as a request's are."""
    if not (site.grid and site.grid.fees):
        return np.zeros(len(index))
    return tariff_prices(site.grid.fees, site.zone, site.step_minutes, to_seconds(pd.DatetimeIndex(index)))


def tariff_prices(tariff: Tariff, zone: tzinfo, step_minutes: int, starts: Floats) -> Floats:
    """Of the steps that start at these rising Unix times."""
    runs = np.split(starts, np.flatnonzero(np.diff(starts) != 60 * step_minutes) + 1)
    prices = [tariff.step_prices(zone, step_minutes, run[0], len(run)) for run in runs if len(run)]
    return np.concatenate([np.zeros(0), *prices])


def implausible(name: str, values: "pd.Series[float]", site: Site) -> "tuple[pd.Series[bool], str]":
    """Which values of a series cannot be readings, and why."""
    if name == OUTDOOR:
        return (values < COLDEST_OUTDOOR_C) | (values > HOTTEST_OUTDOOR_C), "is no outdoor temperature in °C"
    limit = MAX_MONEY if name in PRICES else MAX_KW
    too_large = values.abs() > limit
    if name not in ("pv_kw", "pv_forecast_kw") or too_large.any():
        return too_large, f"is beyond the limit of {limit:g}"
    standby_kw = max(0.05 * values.max(), 0.01 * site.supply_kw)
    return values < -standby_kw, "is too far below 0 for an inverter's standby; production counts positive"


def write_history(frame: pd.DataFrame, path: Path) -> None:
    """NaN becomes an empty cell."""
    starts = pd.DatetimeIndex(frame.index).tz_convert(None).to_numpy()
    stamps = pd.Index(np.char.add(np.datetime_as_string(starts, unit="s"), "Z"), name="timestamp")
    write_table(frame.set_axis(stamps).to_csv(lineterminator="\n"), path)


def write_table(text: str, path: Path) -> None:
    """Replaces the file in one step, so that a failure leaves the old one."""
    try:
        write_atomically(path.resolve(), text.encode())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _refuse_misnamed(table: TextTable, absent: list[str]) -> None:
    """A misspelt optional column must not pass for an absent one."""
    if "load_kw" in absent and len(absent) > 1 and not any(table.find(name) is not None for name in SERIES):
        raise InputError(f"{table.missing('load_kw')}; `gridhelm import` turns an export into a history")
    known = {name_key(name) for name in COLUMNS if name not in FORECAST_COLUMNS}
    for name in absent:
        stems = ("pv", "solar") if name == "pv_kw" else (name_key(name),)
        for other in table.names:
            key = name_key(other)
            if key not in known and (
                key.startswith(stems) or get_close_matches(key, [name_key(name)], cutoff=0.8)
            ):
                raise InputError(
                    f"{table.source}: no column '{name}'; if {quoted(other)} is meant, rename it"
                )


def _rows(table: TextTable, site: Site, columns: dict[str, int]) -> tuple[pd.DataFrame, Instants]:
    numbers = {
        name: read_switch(table, column) if name == GRID_AVAILABLE else read_numbers(table, column)
        for name, column in columns.items()
    }
    values = pd.DataFrame(numbers, table.cells.index)
    for name, column in columns.items():
        wrong, complaint = implausible(name, values[name], site)
        table.refuse(wrong, column, complaint)
    instants = read_instants(table, site.zone, values)
    refuse_skipped(table, instants.column, instants.skipped, instants.zone)
    frame = one_row_per_instant(table, values, instants.seconds, "keep one of them")
    _require_site_step(table, site, instants)
    return frame.set_axis(to_index(frame.index)), instants


def _require_site_step(table: TextTable, site: Site, instants: Instants) -> None:
    seconds, step_seconds = instants.seconds, site.step_minutes * 60
    phase = seconds % step_seconds
    off_step = phase != (phase.iloc[0] if phase.mode().size > 1 else phase.mode().iloc[0])
    # Where summer time is no multiple of the step, rows that follow the local clock change their phase.
    if off_step.any() and (wall_seconds(seconds, site.zone) % step_seconds).any():
        complaint = f"is not on the site's {site.step_minutes}-minute step; {RESAMPLE_ADVICE}"
        table.refuse(off_step, instants.column, complaint)
    spacings = np.diff(np.unique(seconds))
    if len(spacings) > 2 and spacings.min() > step_seconds:
        raise InputError(
            f"{table.source}: rows are {spacings.min() / 60:g} minutes or more apart, "
            f"but the site's step is {site.step_minutes}; {RESAMPLE_ADVICE}"
        )


def _span(values: "pd.Series[float]", site: Site) -> str:
    known = values.dropna().tz_convert(site.zone).index
    return f"runs from {known[0]:%Y-%m-%d} to {known[-1]:%Y-%m-%d}" if len(known) else "has no values"
