"""What energy is worth as the horizon ends, going by the prices within it."""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.planner import Outlook
from gridhelm.plant.site import FlexibleLoad, Site
from gridhelm.plant.state import State

STORED_RANKS = (0.7, 0.45, 0.3, 0.15)
"""From a battery's lowest part to its highest: the rank of its worth among the horizon's marginal prices."""
OWED_RANK = 0.3
LARGE_STORE_SHARES = np.array([0.65, 0.5, 0.3, 0.1])
"""A store that lasts for days can wait for a time without surplus: so much of the price of buying it gets."""
LEAST_SHARE = 1e-3
"""A kWh that would be curtailed is stored."""


def bought_and_sold(site: Site, outlook: Outlook) -> tuple[Array, Array]:
    """[stage]: what a kWh costs from the cheapest source, and what a spare one earns."""
    bought, sold = outlook.series[2:, 0].astype(float)
    if site.grid:
        return bought, sold.clip(min=0) * bool(site.grid.export_limit_kw)
    fuel = min((g.full_load_price() for g in site.generators), default=site.unbalance_cost_per_kwh)
    return np.full(len(bought), fuel), np.zeros(len(bought))


def end_prices(site: Site, state: State, outlook: Outlook) -> Array:
    """Per kWh at the bus: of each part of a battery's charge, and then of what each load is still owed."""
    (bought, sold), net_kw = bought_and_sold(site, outlook), outlook.series[0] - outlook.series[1]
    prices, weights = np.where(net_kw > 0, bought, sold).ravel(), np.tile(outlook.hours, len(net_kw))
    order = prices.argsort(kind="stable")
    found = np.interp(
        [*STORED_RANKS, OWED_RANK], weights[order].cumsum() / weights.sum(), prices[order]
    ).clip(min=0)
    mean_price = abs(float(outlook.hours @ bought / outlook.hours.sum()))
    day_kwh = 24 * weights @ np.abs(net_kw).ravel() / weights.sum()
    days = min(1.0, sum(b.usable_kwh for b in site.batteries) / (day_kwh + 1e-9))
    found[:-1] += days * (LARGE_STORE_SHARES * mean_price - found[:-1]).clip(min=0)
    least = LEAST_SHARE * mean_price
    # Of equal prices, stored energy is used now, and a job is served now.
    owed = [_owed_price(site, unit, state, outlook, found[-1]) for unit in site.flexible_loads]
    return np.append(found[:-1].clip(min=least), np.add(owed, least))


def _owed_price(site: Site, unit: FlexibleLoad, state: State, outlook: Outlook, usual: float) -> float:
    """A job that outlasts the horizon takes the cheapest energy that it has time for, in days like these."""
    job = state.flexible_loads.get(unit.name)
    if job is None or (hours_left := job.hours_left(state.time)) <= outlook.hours.sum():
        return usual
    if job.worth_per_kwh is not None:
        return job.worth_per_kwh
    surplus_kw = (outlook.series[1] - outlook.series[0]).clip(0, unit.max_kw).mean(axis=0)
    first_day_hours = np.diff(outlook.hours.cumsum().clip(max=24), prepend=0)
    offered_kwh = np.ravel(np.array([unit.max_kw - surplus_kw, surplus_kw]) * first_day_hours)
    rank = min(1.0, job.energy_kwh / (unit.max_kw * hours_left))
    prices = np.ravel(bought_and_sold(site, outlook)).clip(min=0)
    return float(np.quantile(prices, rank, weights=offered_kwh, method="inverted_cdf"))
