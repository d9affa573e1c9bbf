"""Floors under a battery's SOC that only an outage or an overload may use: its backup, and announced targets.

least SOC after this step = target − η_charge × the energy that can be charged from then on / capacity
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Horizon
from gridhelm.assets.offer import tighter
from gridhelm.assets.records import HOUR

if TYPE_CHECKING:
    from gridhelm.assets.battery import Battery
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

FORCED_HOURS_AHEAD = 24.0
"""A target further off than this forces nothing while a full-power charge would still reach it."""


class Target(NamedTuple):
    soc: float
    start: datetime
    until: datetime


def targets(battery: Battery, state: State) -> Iterator[Target]:
    ceiling = tighter(battery.soc_max, state.batteries[battery.name].soc_max)
    for window in state.limits_ahead:
        soc = window.batteries.get(battery.name, {}).get("soc_min")
        if soc is not None and window.until > state.time:
            yield Target(min(soc, ceiling), window.start, window.until)


def keeps_targets(site: Site, state: State) -> bool:
    """An island keeps them. A site whose grid is out may use them."""
    return site.grid is None or state.grid.available


def backup_floor(site: Site, battery: Battery, state: State) -> float:
    """A SOC below the backup may stay there. It is refilled at a price, and not at any cost."""
    return min(battery.backup_soc or 0.0, state.batteries[battery.name].soc) * is_on_grid(site, state)


def least_socs(
    site: Site, battery: Battery, state: State, hours: float, pv_kw: float = 0.0
) -> Iterator[tuple[Target, float]]:
    """For each target, the least SOC after so many hours from which it is reached.

    The load is taken to stay as it is, with so much PV, and announced limits to come true.
    """
    wanted = list(targets(battery, state))
    if not wanted:
        return
    now = state.batteries[battery.name]
    soc_per_kwh = battery.charge_efficiency / (battery.capacity_kwh * now.state_of_health)
    starts = [(target.start - state.time) / HOUR for target in wanted]
    changes = [(time - state.time) / HOUR for each in state.limits_ahead for time in (each.start, each.until)]
    edges = np.unique(np.maximum([hours, FORCED_HOURS_AHEAD, *changes], hours))
    ratings = state.ratings_at(site, state.time.timestamp() + 1800 * (edges[:-1] + edges[1:]))
    rate_kw = ratings["charge_kw"][site.batteries.index(battery)]
    own_kw = pv_kw + ratings["generator_kw"].sum(axis=0)
    supply_kw = own_kw + ratings["import_kw"][0] - state.load_kw
    if site.grid and not site.grid.allow_grid_charging:
        supply_kw = np.minimum(supply_kw, pv_kw)
    sure_kw = np.where(edges[:-1] < FORCED_HOURS_AHEAD, np.minimum(rate_kw, supply_kw.clip(min=0)), rate_kw)
    gains = soc_per_kwh * np.concatenate([[0.0], np.cumsum(sure_kw * np.diff(edges))])
    for target, start in zip(wanted, starts, strict=True):
        if 0 < start < hours and now.soc < target.soc:
            # The power is steady, so it must be enough for the part of the step before the target.
            yield target, now.soc + (target.soc - now.soc) * hours / start
        else:
            yield target, target.soc - float(np.interp(start, edges, gains))


def later_floors(site: Site, battery: Battery, state: State, horizon: Horizon) -> NDArray[np.float64]:
    """The floor at the end of each step. The backup lapses with the first outage, which may use it."""
    ends, on_grid = np.array(horizon.edges_hours[1:]), horizon.ratings["on_grid"][0] > 0
    floors = backup_floor(site, battery, state) * np.logical_and.accumulate(on_grid)
    for target in targets(battery, state):
        start, until = ((time - state.time) / HOUR for time in (target.start, target.until))
        # From the last step that ends by the target's start.
        held = (np.append(ends[1:], ends[-1] + 1e-6) > start + 1e-9) & (ends <= max(until, start) + 1e-9)
        if site.grid:
            held &= np.logical_and.accumulate(on_grid | (ends <= start + 1e-9)) & on_grid
        floors = np.maximum(floors, target.soc * held)
    return floors
