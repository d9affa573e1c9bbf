"""What a business's battery usually ships with: an import limit to hold, and a timer for the prices."""

import math
from dataclasses import dataclass
from datetime import date

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.demand_charge import charges_at, import_ceilings_kw
from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.peaks import Peaks
from gridhelm.dispatch.inverter_rule import self_consumption
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.observation import PAST_DAYS, Observation
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import Series, State
from gridhelm_training.closed_loop import Policy

LEVELS_TRIED = 100
LEAST_RESERVE_SHARE = 0.5


@dataclass(frozen=True)
class _Bank:
    """All batteries as one."""

    usable_kwh: float
    charge_kw: float
    discharge_kw: float
    round_trip: float
    wear_per_kwh: float

    @classmethod
    def of(cls, site: Site) -> "_Bank":
        units = site.batteries
        return cls(
            sum(unit.usable_kwh * unit.discharge_efficiency for unit in units),
            sum(unit.charge_limit_kw for unit in units),
            sum(unit.discharge_limit_kw for unit in units),
            min(unit.charge_efficiency * unit.discharge_efficiency for unit in units),
            max(unit.wear_cost_per_kwh for unit in units),
        )


@dataclass(frozen=True)
class _Settings:
    """As an installer would choose them from the past week."""

    day: date
    limits_kw: dict[str, float]
    """By demand charge."""
    reserve_share: float
    """Of the usable energy. It is kept for peaks, and the timer trades the rest."""
    is_cheap: NDArray[np.bool_]
    is_dear: NDArray[np.bool_]
    """By step, from the one in which they were chosen."""
    since_s: float


def peak_shaver_policy(site: Site) -> Policy:
    """Jobs run on arrival. The limit rises with the billed peak, as holding less would save nothing."""
    bank, settings = _Bank.of(site), list[_Settings]()

    def decide(state: State, observation: Observation) -> Decision:
        plain = self_consumption(site, state)
        if not is_on_grid(site, state):
            return plain
        if not settings or settings[0].day != state.time.astimezone(site.zone).date():
            settings[:] = [_chosen(site, bank, state, observation)]
        shaved = follow(site, state, plain, _order(site, bank, settings[0], state))
        return plain if step(site, state, shaved).faults else shaved

    return decide


def _order(site: Site, bank: _Bank, settings: _Settings, state: State) -> Order:
    peaks_kw = {name: max(kw, state.grid.peak_kw.get(name, 0.0)) for name, kw in settings.limits_kw.items()}
    held = state.model_copy(update={"grid": state.grid.model_copy(update={"peak_kw": peaks_kw})})
    link = step_limits(site, state).grid
    limit_kw = min([link.high_kw, *import_ceilings_kw(site, held).values()])
    now = int(state.time.timestamp() - settings.since_s) // (60 * site.step_minutes) % site.steps_per_day
    tradable_kw = {}
    for unit in site.batteries:
        above_kwh = (
            state.batteries[unit.name].soc - unit.soc_min
        ) * unit.capacity_kwh - settings.reserve_share * unit.usable_kwh
        efficiency = unit.discharge_efficiency if above_kwh > 0 else 1 / unit.charge_efficiency
        tradable_kw[unit.name] = above_kwh * efficiency / state.hours_left(site)
    if settings.is_cheap[now]:
        battery_kw = dict.fromkeys(tradable_kw, -math.inf)
    elif settings.is_dear[now] or not settings.is_dear.any():
        battery_kw = tradable_kw
    else:
        battery_kw = {name: min(0.0, kw) for name, kw in tradable_kw.items()}
    band = GridBand(low_kw=0.0, high_kw=limit_kw, curtail_below_kw=link.low_kw)
    battery_kw = {name: max(kw, -bank.charge_kw) for name, kw in battery_kw.items()}
    return Order(battery_kw=battery_kw, modes={}, grid_band=band, follower=None)


def _chosen(site: Site, bank: _Bank, state: State, observation: Observation) -> _Settings:
    past, since_s = Series(*observation.past.T), site.start_of(state.time, site.step_minutes).timestamp()
    times_s = since_s + 60.0 * site.step_minutes * np.arange(-len(observation.past), 0)
    net_kw, applies = np.nan_to_num(past.load_kw - past.pv_kw), charges_at(site, times_s).applies
    limits_kw, reserve_share = {}, LEAST_RESERVE_SHARE
    for charge, in_window in zip(site.demand_charges, applies, strict=True):
        limit_kw, needed_kwh = _lowest_limit(
            bank, net_kw * in_window, Peaks.of(charge, state.grid).billed_kw, site.step_hours
        )
        limits_kw[charge.name], reserve_share = limit_kw, max(reserve_share, needed_kwh / bank.usable_kwh)
    by_day = past.import_price.reshape(PAST_DAYS, -1)
    known = np.isfinite(by_day).sum(axis=0)
    prices = np.where(known, np.nansum(by_day, axis=0) / known.clip(min=1), state.import_price)
    # Twice what full power would need, as the limit often allows less.
    steps = math.ceil(
        2 * (1 - LEAST_RESERVE_SHARE) * bank.usable_kwh / max(bank.charge_kw * site.step_hours, 1e-9)
    )
    cheap_price, dear_price = (np.sort(prices)[sign * min(steps, len(prices) // 3)] for sign in (1, -1))
    is_dear = (prices >= dear_price) & (prices - bank.wear_per_kwh > cheap_price / bank.round_trip + 1e-9)
    is_cheap = (prices <= cheap_price) & is_dear.any()
    return _Settings(
        state.time.astimezone(site.zone).date(), limits_kw, reserve_share, is_cheap, is_dear, since_s
    )


def _lowest_limit(
    bank: _Bank, net_kw: NDArray[np.floating], billed_kw: float, step_hours: float
) -> tuple[float, float]:
    """The kW that a full battery could have held all week, and the most kWh that this took."""
    levels_kw = np.linspace(net_kw.max() - bank.discharge_kw, net_kw.max(), LEVELS_TRIED).clip(min=billed_kw)
    used_kwh, most_kwh = np.zeros((2, LEVELS_TRIED))
    for load_kw in net_kw:
        above_kw = load_kw - levels_kw
        drawn_kw = np.where(above_kw > 0, above_kw, np.maximum(above_kw, -bank.charge_kw) * bank.round_trip)
        used_kwh = np.maximum(0.0, used_kwh + drawn_kw * step_hours)
        most_kwh = np.maximum(most_kwh, used_kwh)
    lowest = np.argmax(most_kwh <= bank.usable_kwh)
    return float(levels_kw[lowest]), float(most_kwh[lowest])
