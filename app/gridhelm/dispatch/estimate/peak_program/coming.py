"""The coming days as the dynamic program takes them: their load, prices, limits and windows."""

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.estimate.experience import is_weekend
from gridhelm.dispatch.estimate.like_days import (
    WEEK_WEIGHT,
    kind_weights,
    last_day_of_period,
    season_weights,
    windows_on,
)
from gridhelm.dispatch.estimate.outlook import Pool
from gridhelm.dispatch.estimate.peak_program.induction import Day, DayKind
from gridhelm.dispatch.estimate.peak_program.load_chain import LoadChain
from gridhelm.dispatch.estimate.peak_program.past import Days, steps_per_stage, usual_price
from gridhelm.plant.site import Site

MOST_DAYS_ALIKE = 60
SOLVED_DAYS = 2
"""Today and tomorrow."""


def day_kinds(site: Site, pool: Pool, history: Days, week: Array, today: int) -> list[DayKind]:
    """A working day and one of the weekend. `week` is [series][day][step], and ends with yesterday."""
    week_days = np.arange(today - week.shape[1], today)
    past = history.followed_by(Days.whole(site, week_days, *week[:2]))
    weights = np.full(len(past.days), WEEK_WEIGHT)
    weights[: len(history.days)] = season_weights(history.days, today)
    kinds = []
    for weekend in (False, True):
        alike = weights * kind_weights(past.days, weekend=weekend)
        alike[alike.argsort(kind="stable")[:-MOST_DAYS_ALIKE]] = 0
        prices = (usual_price(site, each, is_weekend(week_days) == weekend) for each in week[2:])
        kinds.append(_under_the_rules(site, pool, LoadChain.counted(past, alike), *prices))
    return kinds


def _under_the_rules(site: Site, pool: Pool, chain: LoadChain, bought: Array, sold: Array) -> DayKind:
    grid = site.grid
    assert grid is not None
    charge_kw, export_kw = (
        np.full_like(chain.pv_kw, kw) for kw in (pool.charge_kw[-1], grid.export_limit_kw)
    )
    if not grid.allow_grid_charging:
        charge_kw = np.minimum(charge_kw, chain.pv_kw)
    if not grid.allow_battery_export:
        export_kw = np.minimum(export_kw, chain.pv_kw)
    discharge_kw = (chain.net_kw + export_kw).clip(0, pool.discharge_kw[-1])
    if site.pv.inverter_kw:
        apart_kw = (1 - pool.inverter_share) * pool.discharge_kw[-1]
        discharge_kw = np.minimum(discharge_kw, np.maximum(site.pv.inverter_kw - chain.pv_kw, 0) + apart_kw)
    sold = (sold.clip(min=0) if site.pv.curtailable else sold) * bool(grid.export_limit_kw)
    return DayKind(chain, bought, np.minimum(sold, bought), charge_kw, discharge_kw)


def coming_days(site: Site, charges: list[DemandCharge], kinds: list[DayKind], today: int) -> list[Day]:
    """Today and tomorrow, then a working day and a weekend day for the rest of the period that follows."""
    hours = np.arange(0, site.steps_per_day, steps_per_stage(site)) * site.step_hours
    days = [
        Day(
            kinds[int(is_weekend(np.array(day)))],
            in_window=np.array([windows_on(charge, np.array([day]), hours)[0] for charge in charges]).T,
            ends_period=np.array([last_day_of_period(site, charge, day) == day for charge in charges]),
            count=np.ones(len(charges), np.intp),
        )
        for day in range(today, today + SOLVED_DAYS)
    ]
    later = [_later_days(site, charge, today) for charge in charges]
    for weekend, kind in enumerate(kinds):
        windows = [
            windows_on(charge, own[is_weekend(own) == weekend], hours)
            for charge, own in zip(charges, later, strict=True)
        ]
        count = np.array([each.any(axis=1).sum() for each in windows])
        if count.any():
            in_window = np.array([each.any(axis=0) for each in windows]).T
            days.append(Day(kind, in_window, np.zeros(len(charges), bool), count))
    return days


def has_window_to_come(site: Site, charge: DemandCharge, today: int) -> bool:
    days = np.arange(today, _later_days(site, charge, today)[-1] + 1)
    return bool(windows_on(charge, days, np.arange(site.steps_per_day) * site.step_hours).any())


def _later_days(site: Site, charge: DemandCharge, today: int) -> Indices:
    first = today + SOLVED_DAYS
    return np.arange(first, last_day_of_period(site, charge, first) + 1)
