"""Floors under a battery's SOC that only an outage or an overload may use: its backup, and announced targets.

least SOC after this step = target − η_charge × the energy that can be charged from then on / capacity
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.balancing import ceiling_in
from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import PATH, Decided, Fields, Horizon, Model
from gridhelm.assets.offer import ROUNDING_KW, tighter
from gridhelm.assets.records import HOUR, Notice
from gridhelm.assets.standby import startable_kw
from gridhelm.assets.words import percent, when

if TYPE_CHECKING:
    from gridhelm.assets.battery import Battery
    from gridhelm.assets.views import Site, State

TARGET_TOLERANCE = 1e-3
REFILL_MARKUP = 1.1
"""On the grid's price: enough that a backup is refilled at once, too little that a peak is raised for it."""
FLOOR_SHARE_OF_UNBALANCE_COST = 0.5
"""What a plan pays for a kWh below a floor, so that only unserved load is worse."""
FORCED_HOURS_AHEAD = 24.0
"""Beyond this a battery counts on its full charge limit, whatever the supply now."""
RECURRING_LEAD_HOURS = 6.0


class Target(NamedTuple):
    soc: float
    start: datetime
    until: datetime
    asked_soc: float
    """It may be above `soc`, which keeps to the battery's ceiling."""
    recurs: bool

    def is_near(self, time: datetime) -> bool:
        """Whether the fallback rule fills for it. A daily target must not keep the battery always full."""
        return not self.recurs or (self.start - time) / HOUR <= RECURRING_LEAD_HOURS


def targets(site: Site, battery: Battery, state: State) -> Iterator[Target]:
    """The part above `soc_max` is charged within the window that raises the ceiling."""
    now = state.batteries[battery.name]
    ceiling = tighter(battery.soc_max, now.soc_max)
    for window in state.limits_ahead:
        soc = window.batteries.get(battery.name, {}).get("soc_min")
        if soc is not None and window.until > state.time:
            top = min(soc, tighter(ceiling_in(window, battery), now.soc_max))
            recurs = window.schedule_row is not None
            yield Target(
                min(soc, ceiling), window.start, window.until, ceiling if top > ceiling else soc, recurs
            )
            if top > ceiling:
                more_kwh = (top - ceiling) * battery.capacity_kwh / battery.charge_efficiency
                hours = min(more_kwh / (battery.charge_limit_kw or 1), (window.until - window.start) / HOUR)
                reached = min(window.start + site.whole_steps(60 * hours) * site.step_length, window.until)
                yield Target(top, reached, window.until, soc, recurs)


def keeps_targets(site: Site, state: State) -> bool:
    """An island keeps them. A site whose grid is out may use them."""
    return site.grid is None or state.grid.available


def backup_floor(site: Site, battery: Battery, state: State) -> float:
    """A SOC below the backup may stay there. It is refilled at a price, and not at any cost."""
    return min(battery.backup_soc or 0.0, state.batteries[battery.name].soc) * is_on_grid(site, state)


def least_socs(
    site: Site, state: State, hours: float, pv_kw: float = 0.0
) -> list[list[tuple[Target, float]]]:
    """[battery][target]: the least SOC after so many hours from which that target is reached."""
    wanted = [list(targets(site, battery, state)) for battery in site.batteries]
    if not any(wanted):
        return [[] for _ in wanted]
    changes = [(time - state.time) / HOUR for each in state.limits_ahead for time in (each.start, each.until)]
    edges = np.unique(np.maximum([hours, FORCED_HOURS_AHEAD, *changes], hours))
    starts = [[(target.start - state.time) / HOUR for target in own] for own in wanted]
    rates_kw = _sure_rates_kw(site, state, edges, [max(own, default=0.0) for own in starts], pv_kw)
    found = []
    for battery, own, own_starts, rate_kw in zip(site.batteries, wanted, starts, rates_kw, strict=True):
        now = state.batteries[battery.name]
        soc_per_kwh = battery.charge_efficiency / (battery.capacity_kwh * now.state_of_health)
        gains = soc_per_kwh * np.concatenate([[0.0], np.cumsum(rate_kw * np.diff(edges))])
        socs = [
            # The power is steady, so it must be enough for the part of this step before the target.
            now.soc + (target.soc - now.soc) * hours / start
            if 0 < start < hours and now.soc < target.soc
            else target.soc - float(np.interp(start, edges, gains))
            for target, start in zip(own, own_starts, strict=True)
        ]
        found.append(list(zip(own, socs, strict=True)))
    return found


def _sure_rates_kw(
    site: Site, state: State, edges: NDArray[np.float64], last_starts: list[float], pv_kw: float
) -> NDArray[np.float64]:
    """[battery][span between two edges, in hours from now]: the charging that it can count on.

    The load is taken to stay as it is, with so much PV, and announced limits to come true. Batteries with a
    target still ahead share what is spare by their charge limits.
    """
    ratings = state.ratings_at(site, state.time.timestamp() + 3600 * (edges[:-1] + edges[1:]) / 2)
    rates_kw = ratings["charge_kw"] * (edges[:-1] < np.array(last_starts)[:, None])
    spare_kw = pv_kw + startable_kw(site, ratings) + ratings["import_kw"][0] - state.load_kw
    if site.grid and not site.grid.allow_grid_charging:
        spare_kw = np.minimum(spare_kw, pv_kw)
    shares = (spare_kw / np.maximum(rates_kw.sum(axis=0), ROUNDING_KW)).clip(0, 1)
    return rates_kw * np.where(edges[:-1] < FORCED_HOURS_AHEAD, shares, 1.0)


def target_warnings(case: Decided) -> Iterator[Notice]:
    site, state = case.site, case.state
    for battery, floors in zip(
        site.batteries, least_socs(site, state, case.limits.hours, state.pv_kw), strict=True
    ):
        soc = case.after.batteries[battery.name].soc
        gaps = [
            (
                max(0.0, min(least_soc, target.soc) - soc)
                + target.asked_soc
                - max(target.soc, min(soc, target.asked_soc)),
                target,
            )
            for target, least_soc in floors
            if state.batteries[battery.name].available or target.start > state.time
        ]
        if gaps and (worst := max(gaps))[0] > TARGET_TOLERANCE:
            gap, target = worst
            reached, asked = percent(target.asked_soc - gap), percent(target.asked_soc)
            is_capped = target.asked_soc - gap >= target.soc - TARGET_TOLERANCE
            cause = "its soc_max lets it reach" if is_capped else "at the present load and PV it reaches"
            message = f"{battery.name}: {cause} {reached}, not the {asked}"
            yield Notice(
                code="soc_target_missed", message=f"{message} asked for from {when(target.start, site.zone)}."
            )


def add_floors(m: Model, site: Site) -> Any:
    """The first step's offer keeps the floors. Later ones may fall short at a price: SOC + short ≥ floor."""
    planned = m.batteries if len(m.steps) > 1 else range(0)
    backed = [b for b, battery in enumerate(site.batteries) if battery.backup_soc]
    m.soc_floor, m.floor_cost = m.parameter(planned, m.steps), m.parameter(planned)
    m.refill_cost = m.parameter(backed)
    m.soc_short, m.backup_short = m.variable(planned, m.whole_path), m.variable(backed, m.steps[:1])
    for b, t in m.soc_floor:
        m.row("soc_target", m.soc[b, t] + m.soc_short[b, PATH] >= m.soc_floor[b, t])
    for b in backed:
        m.row("backup_refill", m.soc[b, 0] + m.backup_short[b, 0] >= site.batteries[b].backup_soc)
    cost = sum(m.floor_cost[b] * m.soc_short[b, PATH] for b in planned)
    return cost + sum(m.refill_cost[b] * m.backup_short[b, 0] for b in backed)


def floor_inputs(site: Site, state: State, horizon: Horizon) -> Fields:
    inputs: Fields = {}
    sizes_kwh = [(b, b.capacity_kwh * state.batteries[b.name].state_of_health) for b in site.batteries]
    if backed := [size_kwh / b.charge_efficiency for b, size_kwh in sizes_kwh if b.backup_soc]:
        price = max(state.import_price, state.export_price, 1e-5 * site.unbalance_cost_per_kwh)
        price *= REFILL_MARKUP * (horizon.steers and is_on_grid(site, state))
        inputs["refill_cost"] = [price * bought_kwh for bought_kwh in backed]
    if horizon.steps > 1:
        prices = horizon.steers * (
            FLOOR_SHARE_OF_UNBALANCE_COST * site.unbalance_cost_per_kwh + horizon.forcing_cost
        )
        inputs["floor_cost"] = np.outer(
            prices, [size_kwh * b.discharge_efficiency for b, size_kwh in sizes_kwh]
        )
        inputs["soc_floor"] = np.stack(
            [later_floors(site, b, state, horizon) for b in site.batteries], axis=1
        )
    return inputs


def later_floors(site: Site, battery: Battery, state: State, horizon: Horizon) -> NDArray[np.float64]:
    """[scenario][stage], at each stage's end. The backup lapses with the first outage, which may use it."""
    ends, on_grid = horizon.edges_hours[1:], horizon.on_grid
    floors = backup_floor(site, battery, state) * np.logical_and.accumulate(on_grid, axis=1)
    for target in targets(site, battery, state):
        start, until = ((time - state.time) / HOUR for time in (target.start, target.until))
        # From the last step that ends by the target's start.
        held = (np.append(ends[1:], ends[-1] + 1e-6) > start + 1e-9) & (ends <= max(until, start) + 1e-9)
        if site.grid:
            held = held & np.logical_and.accumulate(on_grid | (ends <= start + 1e-9), axis=1) & on_grid
        floors = np.maximum(floors, target.soc * held)
    return floors
