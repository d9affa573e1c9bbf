"""What a history holds, in plain words."""

import pandas as pd

from gridhelm.assets.heat.store import OUTDOOR
from gridhelm.dispatch.observation import FORECAST_COLUMNS
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm_training.history import GRID_AVAILABLE, PRICES
from gridhelm_training.jobs import job_hours


def describe_history(site: Site, partial: pd.DataFrame, history: pd.DataFrame) -> list[str]:
    """Takes a file's rows as read, and those of them that are complete."""
    days = len(history) / site.steps_per_day
    lines = [f"{len(history):,} complete steps ({days:,.1f} days), {describe_span(site, history.index)}."]
    if incomplete := len(partial) - len(history):
        empty = ", ".join(
            f"{name} in {count:,}" for name, count in partial.filter(SERIES).isna().sum().items() if count
        )
        lines.append(f"Incomplete rows left out: {incomplete:,} (no {empty}).")
    lines += describe_gaps(site, history.index) or ["No gaps."]
    for name in SERIES:
        if name in partial or history[name].any():
            lines.append(describe_series(site, name, history[name]))
        elif name == "pv_kw":
            lines.append("pv_kw: no such column, so 0")
    for name, column in zip(SERIES, FORECAST_COLUMNS, strict=False):
        if column in history and len(sent := history[column].dropna()):
            read_kw = history[name][sent.index].mean()
            lines.append(
                f"{column}: {len(sent):,} steps; mean {sent.mean():,.2f} kW, where {name} has {read_kw:,.2f}"
            )
    if GRID_AVAILABLE in history:
        unmarked = partial[GRID_AVAILABLE].reindex(history.index).isna().sum()
        remark = f"; {unmarked:,} steps with an empty cell count as available" if unmarked else ""
        lines.append(_describe_outages(site, history[GRID_AVAILABLE]) + remark)
    return lines


def describe_jobs(site: Site, jobs: pd.DataFrame) -> list[str]:
    """Takes a frame like that of `read_jobs`."""
    if jobs.empty:
        return ["No jobs."]
    span = f"from {_local(site, jobs['start'].min())} to {_local(site, jobs['deadline'].max())}"
    lines = [f"Jobs: {len(jobs):,}, of {jobs['energy_kwh'].sum():,.2f} kWh in all, {span}."]
    for name, own in jobs.groupby("name"):
        hour = own["start"].dt.tz_convert(site.zone).dt.hour.mode().iloc[0]
        lines.append(
            f"{name}: {len(own):,}, typically {own['energy_kwh'].median():,.1f} kWh within "
            f"{job_hours(own).median():,.1f} hours, most often starting in the hour from {hour:02d}:00"
        )
    return lines


def describe_span(site: Site, starts: "pd.Index[pd.Timestamp]") -> str:
    end = starts[-1] + pd.Timedelta(minutes=site.step_minutes)
    return f"from {_local(site, starts[0])} to {_local(site, end)} ({site.timezone})"


def describe_series(site: Site, name: str, values: "pd.Series[float]") -> str:
    if name == GRID_AVAILABLE:
        return _describe_outages(site, values)
    lowest, mean, peak = values.min(), values.mean(), values.max()
    if name in PRICES:
        unit = f"{site.currency or ''} per kWh".strip()
        return f"{name}: lowest {lowest:,.6g}, mean {mean:,.6g}, highest {peak:,.6g} {unit}"
    if name == OUTDOOR:
        return f"{name}: lowest {lowest:.1f}, mean {mean:.1f}, highest {peak:.1f} °C"
    energy_kwh = values.sum() * site.step_hours
    return f"{name}: lowest {lowest:,.2f}, mean {mean:,.2f}, peak {peak:,.2f} kW; {energy_kwh:,.2f} kWh"


def _describe_outages(site: Site, available: "pd.Series[float]") -> str:
    outages = unbroken_runs(site, available.index[available == 0])
    if outages.empty:
        return f"{GRID_AVAILABLE}: no outage"
    hours = outages["steps"] * site.step_hours
    return (
        f"{GRID_AVAILABLE}: out for {1 - available.mean():.1%} of the time; outages: {len(hours):,}, "
        f"typically {hours.median():g} hours, the longest {hours.max():g} hours from "
        f"{_local(site, outages['start'].iloc[int(hours.argmax())])}"
    )


def describe_gaps(site: Site, starts: "pd.Index[pd.Timestamp]") -> list[str]:
    """One line, or none if there is no gap."""
    runs = unbroken_runs(site, starts)
    hours = pd.TimedeltaIndex(runs["start"].shift(-1) - runs["end"]).dropna().total_seconds() / 3600
    if hours.empty:
        return []
    longest = f"{hours.max():,g} hours from {_local(site, runs['end'].iloc[int(hours.argmax())])}"
    return [f"Gaps: {len(hours):,}, of {sum(hours):,g} hours in all; the longest is {longest}."]


def unbroken_runs(site: Site, starts: "pd.Index[pd.Timestamp]") -> pd.DataFrame:
    """One row per stretch without a gap: its `start`, its `end` and its number of `steps`."""
    step = pd.Timedelta(minutes=site.step_minutes)
    times = pd.Series(starts)
    runs = times.groupby((times.diff() > step).cumsum())
    return pd.DataFrame({"start": runs.min(), "end": runs.max() + step, "steps": runs.size()})


def _local(site: Site, time: pd.Timestamp) -> str:
    return f"{time.tz_convert(site.zone):%Y-%m-%d %H:%M}"
