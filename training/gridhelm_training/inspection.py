"""What looks wrong in a history. An error cannot be right; a warning is merely odd."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm_training.history import GRID_AVAILABLE, read_history, tariff_prices
from gridhelm_training.importing.clock import to_seconds
from gridhelm_training.jobs import share_of_full_power
from gridhelm_training.overview import unbroken_runs

MIN_TRAINING_DAYS = 4
ADVISED_TRAINING_DAYS = 28
SOLAR_NOON_HOURS = (10.5, 13.5)
"""Where the middle of a day's solar energy falls in standard time, in nearly every zone."""
SOLAR_CONCENTRATION = 0.6
"""On a scale from 0 (even around the clock, as wind is) to 1 (all at one time of day)."""
CURRENCIES_WITH_PRICES_BELOW_ONE = {"EUR", "€", "USD", "GBP", "£", "CHF", "CAD", "AUD", "NZD"}


@dataclass(frozen=True)
class Report:
    errors: list[str]
    warnings: list[str]

    def raise_errors(self, source: str) -> None:
        if self.errors:
            raise InputError("\n".join(f"{source}: {error}" for error in self.errors))


class Finding(NamedTuple):
    message: str
    is_error: bool = False


def read_trainable_history(path: Path, site: Site) -> tuple[pd.DataFrame, list[str]]:
    """The history and its warnings. Raises InputError if it cannot be right."""
    history = read_history(path, site)
    return history, require_trainable(site, history, str(path))


def require_trainable(site: Site, history: pd.DataFrame, source: str) -> list[str]:
    """The warnings. Raises InputError, naming the source, if the history cannot be right."""
    report = inspect(site, history)
    report.raise_errors(source)
    return report.warnings


def inspect(site: Site, history: pd.DataFrame) -> Report:
    """Takes a frame like that of `read_history`."""
    findings = list(_length(site, history))
    if not np.isfinite(history[list(SERIES)].to_numpy(dtype=float)).all():
        findings.append(Finding("some readings are not finite numbers", is_error=True))
    elif len(history):
        for check in (_load_sign, _load_size, _pv_size, _clock, _price_size, _price_order, _tariff, _outages):
            findings.extend(check(site, history))
    return Report(
        errors=[finding.message for finding in findings if finding.is_error],
        warnings=[finding.message for finding in findings if not finding.is_error],
    )


def job_warnings(site: Site, jobs: pd.DataFrame, history: pd.DataFrame | None) -> list[str]:
    """Takes frames like those of `read_jobs` and `read_history`."""
    warnings = []
    shares = share_of_full_power(site, jobs)
    if too_large := (shares > 1.01).sum():
        warnings.append(
            f"{too_large:,} of {len(jobs):,} jobs ask for more than max_kw gives by their deadline"
        )
    if shares.median() < 0.002:
        warnings.append("jobs typically ask for next to nothing; were kWh imported with --unit Wh?")
    if idle := sorted({load.name for load in site.flexible_loads} - set(jobs["name"])):
        warnings.append(f"no past job of {', '.join(map(repr, idle))}")
    if history is not None and len(jobs):
        starts, steps = (to_seconds(pd.DatetimeIndex(times)) for times in (jobs["start"], history.index))
        into_step_s = starts - steps[steps.searchsorted(starts, side="right") - 1]
        if outside := ((into_step_s < 0) | (into_step_s >= 60 * site.step_minutes)).sum():
            warnings.append(f"{outside:,} of {len(jobs):,} jobs start where the history has no readings")
    return warnings


def _length(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    days = len(history) / site.steps_per_day
    if days < MIN_TRAINING_DAYS:
        yield Finding(
            f"{len(history):,} complete rows are too few; training needs {MIN_TRAINING_DAYS} days' worth "
            f"({MIN_TRAINING_DAYS * site.steps_per_day:,} rows)",
            is_error=True,
        )
        return
    if days < ADVISED_TRAINING_DAYS:
        yield Finding(f"only {days:.1f} days of readings; a model learns better from months")
    steps = unbroken_runs(site, history.index)["steps"]
    if steps[steps < site.steps_per_day].sum() > len(history) / 2:
        yield Finding("gaps cut most rows into stretches of less than a day; nothing is learned across a gap")


def _load_sign(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    load_kw = history["load_kw"]
    negative_share = (load_kw < -0.01 * load_kw.abs().max()).mean()
    if negative_share > 0:
        yield Finding(
            f"load_kw is negative in {negative_share:.1%} of the steps; it must be gross consumption, "
            "counted positive, and not the net reading of a grid meter",
            is_error=bool(negative_share > 0.5),
        )
    if load_kw.is_monotonic_increasing and load_kw.nunique() > site.steps_per_day:
        yield Finding("load_kw only ever rises; if it is a meter's running total, import it with --counter")


def _load_size(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    load_kw = history["load_kw"]
    short_share = (load_kw > site.supply_kw + history["pv_kw"]).mean()
    supply = f"{site.supply_kw:,g} kW from the grid, generators and batteries"
    if load_kw.median() > 20 * site.supply_kw > 0 and short_share > 0.25:
        yield Finding(
            f"load_kw is typically {load_kw.median():,.1f}, against {supply}; is it in watts, not kW?",
            is_error=True,
        )
    elif short_share > 0:
        yield Finding(
            f"load_kw (peak {load_kw.max():,.1f}) is above all supply ({supply}, plus pv_kw) in "
            f"{round(short_share * len(history)):,} of {len(history):,} steps; "
            "check its unit and the limits in the site file",
            is_error=bool(short_share > 0.5 and load_kw.mean() > site.supply_kw + history["pv_kw"].mean()),
        )
    elif not load_kw.any():
        yield Finding("load_kw is 0 throughout")
    elif load_kw.abs().max() < site.supply_kw / 200:
        yield Finding(f"load_kw peaks at {load_kw.max():.3g}, against {supply}; is it in MW, not kW?")


def _pv_size(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    uptake_kw = (
        history["load_kw"].max()
        + (site.grid.export_limit_kw if site.grid else 0.0)
        + sum(battery.charge_limit_kw for battery in site.batteries)
    )
    peak_kw = history["pv_kw"].max()
    if peak_kw > 10 * uptake_kw > 0:
        yield Finding(
            f"pv_kw peaks at {peak_kw:,.1f}, but load, export and batteries can take at most "
            f"{uptake_kw:,.1f} kW; is it in watts, not kW?",
            is_error=bool(history["pv_kw"].quantile(0.99) > 200 * uptake_kw),
        )


def _clock(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    pv_kw = history["pv_kw"].to_numpy()
    if pv_kw.sum() <= 0 or len(history) < site.steps_per_day:
        return
    last = pd.Timestamp(history.index[-1]).tz_convert(site.zone).to_pydatetime()
    standard_offset = pd.Timedelta(last.utcoffset() or 0) - pd.Timedelta(last.dst() or 0)
    middles = pd.DatetimeIndex(history.index) + standard_offset + pd.Timedelta(hours=site.step_hours / 2)
    angles = 2 * np.pi * (middles.hour + middles.minute / 60).to_numpy() / 24
    centre = np.average(np.exp(1j * angles), weights=pv_kw)
    noon_hour = float(np.angle(centre) * 12 / np.pi % 24)
    if abs(centre) > SOLAR_CONCENTRATION and not SOLAR_NOON_HOURS[0] <= noon_hour <= SOLAR_NOON_HOURS[1]:
        yield Finding(
            f"pv_kw looks solar but is centred on {int(noon_hour):02d}:{int(noon_hour % 1 * 60):02d} "
            f"standard time in {site.timezone}; is the clock shifted, or the site's timezone wrong?"
        )


def _price_size(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    """Money comes in any magnitude, so a price is odd only beside what the site file says."""
    for column in ("import_price", "export_price"):
        typical = history[column].abs().median()
        if yardstick := _dwarfed_by(typical, site):
            yield Finding(
                f"{column} is typically {typical:,.4g} per kWh, {yardstick}; is it per MWh, or in cents?"
            )
            return


def _dwarfed_by(price: float, site: Site) -> str | None:
    if price > site.unbalance_cost_per_kwh:
        return f"above unbalance_cost_per_kwh ({site.unbalance_cost_per_kwh:g})"
    fuel_per_kwh = max((g.fuel_cost_per_hour(g.max_kw) / g.max_kw for g in site.generators), default=0.0)
    if price > 20 * fuel_per_kwh > 0:
        return f"far above the dearest generator ({fuel_per_kwh:.4g})"
    if price > 3 and (site.currency or "").upper() in CURRENCIES_WITH_PRICES_BELOW_ONE:
        return f"which is a lot in {site.currency}"
    return None


def _price_order(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    exports = site.grid is not None and site.grid.export_limit_kw > 0
    if exports and (history["export_price"] > history["import_price"]).mean() > 0.5:
        yield Finding("export_price is mostly above import_price; are the columns swapped, or in two units?")


def _tariff(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    starts = to_seconds(pd.DatetimeIndex(history.index))
    for name, tariff in site.grid.tariffs.items() if site.grid else ():
        expected = tariff_prices(tariff, site.zone, site.step_minutes, starts)
        if share := 1 - np.isclose(history[name], expected, rtol=0.01).mean():
            yield Finding(
                f"{name} differs from the site's tariff in {share:.1%} of the steps, and wins there; "
                "remove the column to learn the tariff"
            )


def _outages(site: Site, history: pd.DataFrame) -> Iterator[Finding]:
    if GRID_AVAILABLE not in history:
        return
    is_out = history[GRID_AVAILABLE] == 0
    if is_out.mean() > 0.5:
        yield Finding(
            f"the grid is out in {is_out.mean():.0%} of the steps; {GRID_AVAILABLE} is 1 when it is there"
        )
    elif is_out.any() and (history["load_kw"][is_out] == 0).mean() > 0.5:
        yield Finding("load_kw is mostly 0 in outages; it must be the load that the site would have had")
