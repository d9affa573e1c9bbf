"""Which past days speak for a coming one, and which coming days a demand charge counts."""

from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.experience import days_apart_in_the_year, is_weekend, weekday
from gridhelm.dispatch.estimate.outlook import clock_hours
from gridhelm.plant.site import Site

SEASON_DAYS = 35.0
OUT_OF_SEASON_WEIGHT = 0.05
WEEK_WEIGHT = 2.0
"""Of a day of the past week, where one of the history in its season weighs 1."""
OTHER_KIND_WEIGHT = 0.02
"""Of a weekend day for a working day, and the other way round."""


def season_weights(history_days: Indices, today: int) -> Array:
    apart = days_apart_in_the_year(history_days, today) / SEASON_DAYS
    weights: Array = np.exp(-0.5 * np.square(apart)) + OUT_OF_SEASON_WEIGHT
    return weights


def kind_weights(days: Indices, *, weekend: bool) -> Array:
    return np.where(is_weekend(days) == weekend, 1, OTHER_KIND_WEIGHT)


@cache
def fading(step_hours: float, memory_hours: float) -> Array:
    """Weights on the latest steps, newest first, that give the recent load."""
    weights = np.exp(-np.arange(0, 3 * memory_hours, step_hours) / memory_hours)
    shares: Array = weights / weights.sum()
    return shares


def last_day_of_period(site: Site, charge: DemandCharge, day: int) -> int:
    noon = datetime(1970, 1, 1, 12, tzinfo=site.zone) + timedelta(days=day)
    return round(clock_hours(site, charge.period_of(site.zone, noon.astimezone(UTC))[1]) / 24) - 1


def windows_on(charge: DemandCharge, days: Indices, hours: Array) -> Mask:
    """[day][hour]"""
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp) % 12 + 1
    windows: Mask = charge.covers(months[:, None], weekday(days)[:, None], hours)
    return windows
