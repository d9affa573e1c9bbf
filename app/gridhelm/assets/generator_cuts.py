"""Rows that every real schedule of the generators keeps, and that a look-ahead's relaxed stages would not.

Without them a tenth of a unit could run all night, at its full-load efficiency and for a tenth of a start.

cover:    what the cheaper units leave of the net load takes one more running unit, or other supply
restart:  Σ on in stage k + Σ starts from then until the batteries must be empty ≥ 1

In the first step a unit counts as on by its share of the power that is of use: its most, or what sees the
batteries past their lowest charge. Or a unit would idle from step to step, as each such step saves a start.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.kind import Array, Fields, Horizon, Model
from gridhelm.assets.offer import ROUNDING_KW, TOLERANCE_KW, Offer

if TYPE_CHECKING:
    from gridhelm.assets.views import Site, State


def add_cuts(m: Model, given_kw: list[Any]) -> None:
    m.rest_kw, m.rest_covered_kw = m.parameter(m.steps), m.parameter(m.generators, m.steps)
    for t in m.steps[1:]:
        covered_kw = sum(m.rest_covered_kw[g, t] * m.on[g, t] - m.power_kw[g, t] for g in m.generators)
        m.row("generator_cover", covered_kw + given_kw[t] >= m.rest_kw[t])
    m.start_in_time, m.generator_on_per_kw = m.parameter(m.steps, m.steps), m.parameter(m.generators)
    for k in m.steps[:-1]:
        running = (m.on[g, k] if k else m.generator_on_per_kw[g] * m.power_kw[g, 0] for g in m.generators)
        later = product(m.generators, m.steps[k + 1 :])
        starts = (m.start_in_time[k, t] * m.generator_start[g, t] for g, t in later)
        m.row("generator_restart", sum(running) + sum(starts) >= 1)


def cover_inputs(offers: list[Offer], horizon: Horizon) -> Fields:
    rating_kw, net_kw = horizon.ratings["generator_kw"], horizon.series.load_kw - horizon.series.pv_kw
    by_price = np.argsort([offer.price_per_kwh for offer in offers], kind="stable")
    is_full = rating_kw[by_price].cumsum(axis=0)[by_price.argsort()] <= net_kw[:, None]
    rest_kw = (net_kw - (rating_kw * is_full).sum(axis=1)) * (~is_full & (rating_kw > 0)).any(axis=1)
    return {
        "rest_kw": rest_kw,
        "rest_covered_kw": np.minimum(rest_kw[:, None], rating_kw) * ~is_full,
        "generator_cover.applies": (rest_kw > 0)[:, 1:],
    }


def restart_inputs(
    site: Site, state: State, offers: list[Offer], horizon: Horizon, can_run: NDArray[np.bool_]
) -> Fields:
    """`can_run` is by stage: whether some unit surely can. The masks below are [scenario][k][stage]."""
    ratings, stages = horizon.ratings, np.arange(horizon.steps)
    spare_kw = horizon.series.pv_kw + ratings["import_kw"] * horizon.on_grid - horizon.series.load_kw
    if spare_kw.min() >= 0:
        return {"start_in_time": 0.0, "generator_on_per_kw": 0.0, "generator_restart.applies": False}
    store, is_later = _Store.of(site, state, horizon), stages > stages[:, None]
    drift_kwh = (store.gain_kw(spare_kw) * horizon.hours).cumsum(axis=1)
    left_kwh = (store.most_on_stopping_kwh(horizon, spare_kw) - drift_kwh)[..., None] + drift_kwh[:, None]
    is_short = spare_kw + ratings["discharge_kw"].sum(axis=0) < -ROUNDING_KW
    has_run_out = np.logical_or.accumulate(is_later & ((left_kwh < -ROUNDING_KW) | is_short[:, None]), axis=2)
    last = has_run_out.argmax(axis=2)
    in_time = is_later & (stages <= last[..., None])
    applies = (in_time & can_run[..., None, :]).any(axis=2)
    # Of the rows that end in one stage, the last implies the others.
    applies[:, 1:-1] &= (last[:, 1:-1] != last[:, 2:]) | ~applies[:, 2:]

    # The charge is lowest where it next begins to rise.
    lowest = (has_run_out[:, 0] & (np.diff(drift_kwh, append=np.inf) > 0)).argmax(axis=1)
    needed_kwh = (drift_kwh[:, 0] - drift_kwh[np.arange(len(lowest)), lowest]).max()
    useful_kw = store.power_to_hold_kw(needed_kwh, horizon) - spare_kw[0, 0]
    return {
        "start_in_time": in_time,
        "generator_on_per_kw": [1 / max(offer.running.clip(useful_kw), TOLERANCE_KW) for offer in offers],
        "generator_restart.applies": applies[:, :-1],
    }


class _Store(NamedTuple):
    """All batteries as one, at its best, in kWh that it can give to the bus."""

    held_kwh: float
    room_kwh: float
    round_trip: float
    charge_kw: Array
    """[stage]"""

    @classmethod
    def of(cls, site: Site, state: State, horizon: Horizon) -> _Store:
        held_kwh = room_kwh = 0.0
        for battery in site.batteries:
            now = state.batteries[battery.name]
            given_kwh = battery.capacity_kwh * now.state_of_health * battery.discharge_efficiency
            held_kwh += given_kwh * max(0.0, now.soc - battery.soc_min)
            room_kwh += given_kwh * (max(now.soc, battery.soc_max) - battery.soc_min)
        round_trip = max((b.charge_efficiency * b.discharge_efficiency for b in site.batteries), default=1.0)
        return cls(held_kwh, room_kwh, round_trip, horizon.ratings["charge_kw"].sum(axis=0))

    def gain_kw(self, spare_kw: Array) -> Array:
        return np.minimum(spare_kw, self.round_trip * np.minimum(spare_kw, self.charge_kw))

    def power_to_hold_kw(self, energy_kwh: float, horizon: Horizon) -> float:
        """The spare power that takes it as near to that energy in the first step as it can get."""
        gain_kw = (min(energy_kwh, self.room_kwh) - self.held_kwh) / horizon.hours[0]
        return float(min(max(gain_kw, gain_kw / self.round_trip), self.charge_kw[0]))

    def most_on_stopping_kwh(self, horizon: Horizon, spare_kw: Array) -> Array:
        """[scenario][stage]: at its end, if the generators run at full power until its last step."""
        on_kw = self.gain_kw(spare_kw + horizon.ratings["generator_kw"].sum(axis=0))
        gained_kwh = (on_kw * horizon.hours).cumsum(axis=1)
        most_kwh = gained_kwh + np.minimum.accumulate(self.room_kwh - gained_kwh, axis=1).clip(
            max=self.held_kwh
        )
        before_kwh = np.column_stack([np.full(len(spare_kw), self.held_kwh), most_kwh[:, :-1].clip(min=0)])
        last_hours = np.minimum(horizon.hours, horizon.step_hours)
        stopping_kwh = (before_kwh + on_kw * (horizon.hours - last_hours)).clip(max=self.room_kwh)
        return np.asarray(stopping_kwh + self.gain_kw(spare_kw) * last_hours).clip(0, self.room_kwh)
