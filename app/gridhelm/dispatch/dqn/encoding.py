"""States and decisions as a network's inputs, for training and serving alike. The weights hold the scales.

An action has an entry for each generator's move, then each battery's power, then each on/off switch. In the
Gymnasium environment an entry for each flexible load follows, from −1 for nothing to 1 for its rating.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from gridhelm.assets.peaks import Peaks
from gridhelm.assets.records import HOUR
from gridhelm.dispatch.arrays import Array, Indices, Weights
from gridhelm.dispatch.forecast.plain import plain_forecast
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import MINUTES_PER_DAY, Site
from gridhelm.plant.state import State

CONTEXT = ("hour", "hour_sin", "hour_cos", "net_load_soon", "price_soon", "price_later")
READINGS = ("import_price", "export_price", "net_load_kw", "pv_kw")
SOON_HOURS, LATER_HOURS = 3, 12
NOTICE_HOURS = 24.0
MOST_SCALED = 10.0
"""A reading further out than this many scales tells the network nothing more, and would strain the solver."""


def context_of(site: Site, observation: Observation) -> Array:
    """Follows CONTEXT. What lies ahead is as forecast, else as in the past week, else as now."""
    local = observation.timestamp.astimezone(site.zone)
    day_share = (60 * local.hour + local.minute) / MINUTES_PER_DAY
    soon, later = site.whole_steps(60 * SOON_HOURS), site.whole_steps(60 * LATER_HOURS)
    load_kw, pv_kw, price, _ = (
        plain_forecast(site, observation, error_kept_per_hour=0).mean_by_step()[:later].T
    )
    clock = [24 * day_share, math.sin(math.tau * day_share), math.cos(math.tau * day_share)]
    return np.array([*clock, (load_kw - pv_kw)[:soon].mean(), price[:soon].mean(), price.mean()], np.float32)


def features(site: Site, state: State, context: Array) -> Array:
    """Stored models rely on this order, so anything new goes last.

    CONTEXT, READINGS, SOCs, each generator's power, on and timer, the grid, the peaks, the jobs.
    """
    values = [
        *context.tolist(),
        state.import_price,
        state.export_price,
        state.load_kw - state.pv_kw,
        state.pv_kw,
    ]
    values += [state.batteries[battery.name].soc for battery in site.batteries]
    for generator in site.generators:
        now = state.generators[generator.name]
        values += [now.power_kw, now.on, generator.minutes_locked(now)]
    values += [state.in_force().grid.available, _hours_to_outage(state)]
    return np.array([*values, *_peaks(site, state), *_jobs(site, state)])


def _hours_to_outage(state: State) -> float:
    """To the next one that is announced."""
    starts = [window.start for window in state.limits_ahead if not window.grid.get("available", True)]
    return min([NOTICE_HOURS, *(max(0.0, (start - state.time) / HOUR) for start in starts)])


def _peaks(site: Site, state: State) -> Iterator[float]:
    """The running interval's kWh. For each charge: the level billed, if it applies, its period's rest."""
    yield state.grid.interval_kwh
    for charge in site.demand_charges:
        start, end = charge.period_of(site.zone, state.time)
        yield from (Peaks.of(charge, state.grid).billed_kw, charge.applies(site, state.time))
        yield (end - state.time) / (end - start)


def _jobs(site: Site, state: State) -> Iterator[float]:
    """For each load: the kWh owed, the hours to the deadline, on and timer. All are 0 without a job."""
    for load in site.flexible_loads:
        if job := state.flexible_loads.get(load.name):
            hours_left = job.hours_left(state.time) if job.deadline else 0.0
            yield from (job.energy_kwh, hours_left, job.on, load.minutes_locked(job))
        else:
            yield from (0.0,) * 4


@dataclass(frozen=True)
class Encoding:
    site: Site
    observed: Indices
    """Which of `features` the networks read."""
    centre: Array
    scale: Array
    unit_kw: Array
    """What an action of 1 stands for, for each generator and then each battery."""
    switched: Indices
    """The generators that have an on/off entry in the action."""

    @classmethod
    def from_weights(cls, site: Site, weights: Weights) -> Self:
        return cls(site, *(weights[f"encoding.{field.name}"] for field in fields(cls)[1:]))

    def weights(self) -> Weights:
        return {f"encoding.{field.name}": getattr(self, field.name) for field in fields(self)[1:]}

    @property
    def action_size(self) -> int:
        return len(self.unit_kw) + len(self.switched) + len(self.site.flexible_loads)

    @cached_property
    def largest_kw(self) -> float:
        return float(self.unit_kw.max(initial=0.0)) or 1.0

    @cached_property
    def unit_shares(self) -> Array:
        return self.unit_kw / self.largest_kw

    def observe(self, state: State, context: Array) -> Array:
        scaled = (features(self.site, state, context)[self.observed] - self.centre) / self.scale
        return np.minimum(np.maximum(scaled, -MOST_SCALED), MOST_SCALED)

    def rest_kw(self, state: State) -> Array:
        """Each unit's power under an action of 0."""
        generators = [state.generators[generator.name].power_kw for generator in self.site.generators]
        return np.array(generators + [0.0] * len(self.site.batteries))

    def asked_kw(self, state: State, action: Array) -> list[float]:
        """Of the generators, the batteries and the flexible loads. Positive power feeds the bus."""
        powers_kw: list[float] = (self.rest_kw(state) + action[: len(self.unit_kw)] * self.unit_kw).tolist()
        draws = zip(self.site.flexible_loads, action[len(self.unit_kw) + len(self.switched) :], strict=True)
        return powers_kw + [-load.max_kw * (float(entry) + 1) / 2 for load, entry in draws]

    def action(self, state: State, decision: Decision) -> Array:
        points = [decision.generators[generator.name] for generator in self.site.generators]
        powers_kw = [point.power_kw for point in points]
        powers_kw += [decision.battery_kw[battery.name] for battery in self.site.batteries]
        switches = [1.0 if points[g].on else -1.0 for g in self.switched]
        draws = [2 * decision.flexible_kw.get(f.name, 0.0) / f.max_kw - 1 for f in self.site.flexible_loads]
        return np.concatenate([(np.array(powers_kw) - self.rest_kw(state)) / self.unit_kw, switches, draws])
