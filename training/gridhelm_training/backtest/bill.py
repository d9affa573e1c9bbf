"""What an owner asks first: the bill by month and part, and the peaks."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from gridhelm.assets.demand_charge import charges_at
from gridhelm.plant.site import DemandCharge, Site

FLOORS, IMPORT = "demand_floors", "import"

Table = dict[str, dict[str, float]]


def monthly_bill(site: Site, steps: pd.DataFrame) -> Table:
    """By month, then by part. A charge counts as its peak rises, and its least bill as its window opens."""
    parts = steps.filter(regex="^cost_").rename(columns=lambda name: name.removeprefix("cost_"))
    floors = np.zeros(len(steps))
    for charge, periods in _billed_periods(site, steps):
        floors += charge.bill(0.0) * (periods.notna() & ~periods.duplicated())
    by_month = parts.assign(**{FLOORS: floors}).groupby(_local(site, steps).to_period("M")).sum()
    return {str(month): _plain(row) for month, row in by_month.iterrows()}


def peaks_kw(site: Site, steps: pd.DataFrame) -> Table:
    """By demand charge, then by the last day of its period. With no charge: the import, by month."""
    if site.grid and not site.demand_charges:
        return {
            IMPORT: _plain(steps["grid_kw"].clip(lower=0).groupby(_local(site, steps).to_period("M")).max())
        }
    return {
        charge.name: _plain(steps[f"peak_kw:{charge.name}"].groupby(periods).max())
        for charge, periods in _billed_periods(site, steps)
    }


def period_shares(
    charge: DemandCharge, zone: ZoneInfo, spans: Iterable[tuple[datetime, datetime]]
) -> list[float]:
    """For each of a charge's periods that the spans meet, the share of it that they cover."""
    shares: dict[datetime, float] = {}
    for start, end in spans:
        while start < end:
            opens, closes = charge.period_of(zone, start)
            shares[opens] = shares.get(opens, 0.0) + (min(end, closes) - start) / (closes - opens)
            start = closes
    return list(shares.values())


def _billed_periods(site: Site, steps: pd.DataFrame) -> Iterator[tuple[DemandCharge, pd.PeriodIndex]]:
    """For each step, the last day of its period; NaT outside the charge's window."""
    if site.demand_charges:
        found = charges_at(site, pd.DatetimeIndex(steps.index).as_unit("s").astype("int64").to_numpy(float))
        for charge, applies, ends_s in zip(site.demand_charges, *found, strict=True):
            last_second = pd.to_datetime(np.where(applies, ends_s - 1, np.nan), unit="s", utc=True)
            yield charge, last_second.tz_convert(site.zone).tz_localize(None).to_period("D")


def _local(site: Site, steps: pd.DataFrame) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(steps.index).tz_convert(site.zone).tz_localize(None)


def _plain(figures: "pd.Series[float]") -> dict[str, float]:
    return {str(key): float(figure) for key, figure in figures.items()}
