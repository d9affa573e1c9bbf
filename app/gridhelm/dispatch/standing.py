"""An order stands until another is clearly better: inverters wear on each write, and engines on each start.

The order that stood is kept at the end of the decision's context, so a decision can be replayed.
"""

import math
from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Context, Inputs
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.order import GridBand, ImportCaps, Order
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.clock import step_start
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

MARK = np.inf
"""Ends a context that holds an order. No critic's context ends so."""
BATTERY_HOURS = 5e-4
"""A new order must gain what the batteries' full power is worth for this long, at the mean price."""
GENERATOR_HOURS = 0.05
"""A start or a stop must gain the unit's fuel at full power for this long."""
RECENT_SHARE_OF_A_STEP = 0.75
"""An order younger than this shows an EMS that calls inside steps."""
LOAD_MARGIN = 0.1


@dataclass(frozen=True, slots=True)
class Standing:
    order: Order
    age_s: float


def with_standing(context: Context, site: Site, state: State, order: Order | None) -> Context:
    if order is None or order.battery_kw.keys() != state.batteries.keys():
        return context
    band, age_s = order.grid_band, (state.time - (order.valid_from or state.time)).total_seconds()
    edges_kw = [band.low_kw, band.high_kw, band.curtail_below_kw] if band else [np.nan] * 3
    powers_kw = [order.battery_kw[battery.name] for battery in site.batteries]
    return np.concatenate([context, [*edges_kw, *powers_kw, age_s, MARK]], dtype=np.float32)


def split_standing(context: Context, site: Site) -> tuple[Context, Standing | None]:
    """The inverse of `with_standing`."""
    if not len(context) or context[-1] != MARK:
        return context, None
    size = 5 + len(site.batteries)
    low_kw, high_kw, floor_kw, *powers_kw, age_s, _ = (round(each, 6) for each in context[-size:].tolist())
    band = None if np.isnan(low_kw) else GridBand(low_kw=low_kw, high_kw=high_kw, curtail_below_kw=floor_kw)
    battery_kw = {battery.name: power_kw for battery, power_kw in zip(site.batteries, powers_kw, strict=True)}
    order = Order(battery_kw=battery_kw, modes={}, grid_band=band, follower=None)
    return context[:-size], Standing(order, age_s)


def generators_kept(
    site: Site, state: State, best: Decision, standing: Standing
) -> tuple[Inputs, float] | None:
    """Bounds that keep each generator on or off as it is, and the gain that is asked for switching."""
    was_on = [state.generators[generator.name].on for generator in site.generators]
    is_on = [best.generators[generator.name].on for generator in site.generators]
    if is_on == was_on or standing.age_s >= RECENT_SHARE_OF_A_STEP * 60 * site.step_minutes:
        return None
    switched = [g for g, was, now in zip(site.generators, was_on, is_on, strict=True) if was != now]
    gain = GENERATOR_HOURS * sum(g.fuel_cost_per_hour(g.max_kw, state.generators[g.name]) for g in switched)
    if any(state.generators[g.name].on for g in switched):
        # A stop is for a step's first call, and only if the rest could carry a somewhat higher load.
        inside_step = standing.age_s <= (state.time - step_start(site, state.time)).total_seconds()
        limits, more_kw = (
            step_limits(site, state),
            state.load_kw + LOAD_MARGIN * (state.load_kw + state.pv_kw),
        )
        short_kw, short_if_kept_kw = (
            least_unbalance_kw(limits, more_kw, dict(enumerate(on))) for on in (is_on, was_on)
        )
        if inside_step or short_kw > short_if_kept_kw + TOLERANCE_KW:
            gain = math.inf
    return {"on.lower": was_on, "on.upper": was_on}, gain


def batteries_kept(
    site: Site, state: State, best: Decision, standing: Standing, mean_price: float
) -> tuple[Inputs, float] | None:
    """Bounds that keep the batteries where the standing order takes them, and the gain that is asked."""
    if not (site.batteries and standing.order.grid_band and state.grid.available):
        return None
    followed = follow(site, state, best, standing.order).battery_kw
    if all(abs(followed[name] - power_kw) <= TOLERANCE_KW for name, power_kw in best.battery_kw.items()):
        return None
    if not any(followed.values()) and sum(best.battery_kw.values()) > 0 and best.grid_kw >= -TOLERANCE_KW:
        # On a flat tariff no one step gains by covering the load, so a rest would stand for ever.
        return None
    powers_kw = np.array([followed[battery.name] for battery in site.batteries])
    flows_kw = {"charge_kw": (-powers_kw).clip(min=0), "discharge_kw": powers_kw.clip(min=0)}
    bounds = {f"{name}.{end}": flow_kw for name, flow_kw in flows_kw.items() for end in ("lower", "upper")}
    return bounds, BATTERY_HOURS * mean_price * sum(battery.discharge_limit_kw for battery in site.batteries)


def with_standing_band(
    new: Order, standing: Order, decision: Decision, caps: ImportCaps, *, running_low: bool
) -> Order:
    """The standing band, if it goes with the new decision and guards the peak: then nothing is written."""
    band, slack_kw = standing.grid_band, TOLERANCE_KW + 1e-6 * abs(decision.grid_kw)
    if band is None or new.grid_band is None:
        return new
    if (
        band.low_kw > caps.free_kw + slack_kw
        or band.high_kw > max(caps.free_kw, new.grid_band.high_kw) + slack_kw
    ):
        return new
    if running_low and band.high_kw <= slack_kw:
        return new
    changes_kw = (abs(standing.battery_kw[name] - power_kw) for name, power_kw in new.battery_kw.items())
    same_power = band.low_kw == band.high_kw or max(changes_kw, default=0.0) <= slack_kw
    if not (same_power and band.low_kw - slack_kw <= decision.grid_kw <= band.high_kw + slack_kw):
        return new
    edges = {"low_kw": band.low_kw, "high_kw": band.high_kw}
    return new.model_copy(update={"grid_band": new.grid_band.model_copy(update=edges)})
