"""What energy is worth as the horizon ends, going by the prices within it."""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.planner import Outlook
from gridhelm.plant.site import Site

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


def end_prices(site: Site, outlook: Outlook) -> Array:
    """Per kWh at the bus: of each part of a battery's charge, and last of what a job is still owed."""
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
    return np.append(found[:-1].clip(min=least), found[-1] + least)
