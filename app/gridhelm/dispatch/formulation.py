"""The one model of a site: T steps, and an optional critic on the last state. See docs/formulation.md.

The first step takes its ranges from `gridhelm.plant.limits`, which settles live limits and their conflicts.
Later steps keep their limits through rows and bounds. Assets are indexed by their position in the site.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyomo.core as pyo

from gridhelm.dispatch.compiler import Model, parameter
from gridhelm.plant.site import Generator, Site

FUEL_TOLERANCE = 5e-4
"""The tangents' largest error, as a share of the hourly cost at full power."""
MOST_TANGENTS = 24

AddCritic = Callable[[Model], Any]
"""Adds a critic's variables and rows to the model, and returns its term of the objective."""


def build_model(site: Site, steps: int, add_critic: AddCritic | None = None) -> Model:
    m = pyo.ConcreteModel()
    m.steps = range(steps)
    m.generators, m.batteries = range(len(site.generators)), range(len(site.batteries))
    m.rows = pyo.ConstraintList()
    _commitment(m, site)
    _generator_power(m, site)
    _grid_forming(m, site)
    _storage(m, site)
    _grid(m)
    _balance(m)
    _reserve(m, site)
    cost = site.step_hours * (_fuel(m, site) + _hourly_costs(m, site) + _tie_breaks(m, site)) + _starts(
        m, site
    )
    m.objective = pyo.Objective(expr=cost + (add_critic(m) if add_critic else 0))
    return m


def _commitment(m: Model, site: Site) -> None:
    """Starts, stops and minimum times. The planner bounds `on` where the state leaves no choice."""
    m.was_on = parameter(m.generators)
    m.on = pyo.Var(m.generators, m.steps, within=pyo.Binary)
    m.later_start = pyo.Var(m.generators, m.steps[1:], bounds=(0, 1))
    m.starts, m.stops = [], []
    for g, generator in enumerate(site.generators):
        starts = [(1 - m.was_on[g]) * m.on[g, 0], *(m.later_start[g, t] for t in m.steps[1:])]
        stops = [
            m.was_on[g] * (1 - m.on[g, 0]),
            *(starts[t] - m.on[g, t] + m.on[g, t - 1] for t in m.steps[1:]),
        ]
        up_steps = max(1, site.whole_steps(generator.min_up_minutes))
        down_steps = max(1, site.whole_steps(generator.min_down_minutes))
        for t in m.steps[1:]:
            m.rows.add(stops[t] >= 0)
            m.rows.add(sum(starts[max(0, t + 1 - up_steps) : t + 1]) <= m.on[g, t])
            m.rows.add(sum(stops[max(0, t + 1 - down_steps) : t + 1]) <= 1 - m.on[g, t])
        m.starts.append(starts)
        m.stops.append(stops)


def _generator_power(m: Model, site: Site) -> None:
    """Ranges and ramps."""
    m.low_kw, m.high_kw = parameter(m.generators), parameter(m.generators)
    m.power_kw = pyo.Var(m.generators, m.steps, bounds=lambda _, g, t: (0, site.generators[g].max_kw))
    for g, generator in enumerate(site.generators):
        m.rows.add(m.power_kw[g, 0] >= m.low_kw[g] * m.on[g, 0])
        m.rows.add(m.power_kw[g, 0] <= m.high_kw[g] * m.on[g, 0])
        hours = site.step_hours
        up_kw, down_kw = generator.ramp_up_kw(hours), generator.ramp_down_kw(hours)
        for t in m.steps[1:]:
            m.rows.add(m.power_kw[g, t] >= generator.min_kw * m.on[g, t])
            m.rows.add(m.power_kw[g, t] <= generator.max_kw * m.on[g, t])
            rise_kw, stays_on = m.power_kw[g, t] - m.power_kw[g, t - 1], m.on[g, t] - m.starts[g][t]
            if up_kw < generator.max_kw:
                m.rows.add(rise_kw <= up_kw * stays_on + generator.start_kw(hours) * m.starts[g][t])
            if down_kw < generator.max_kw:
                m.rows.add(-rise_kw <= down_kw * stays_on + generator.stop_kw(hours) * m.stops[g][t])


def _grid_forming(m: Model, site: Site) -> None:
    m.needs_former = parameter()
    formers = [g for g, generator in enumerate(site.generators) if generator.grid_forming]
    for t in m.steps if formers else ():
        m.rows.add(sum(m.on[g, t] for g in formers) >= m.needs_former)


def _storage(m: Model, site: Site) -> None:
    m.soc_now, m.soc_per_kwh = parameter(m.batteries), parameter(m.batteries)
    m.soc_low, m.soc_high = parameter(m.batteries), parameter(m.batteries)
    m.most_charge_kw, m.most_discharge_kw = parameter(m.batteries), parameter(m.batteries)
    units = site.batteries
    m.soc = pyo.Var(m.batteries, m.steps, bounds=lambda m, b, t: (m.soc_low[b], m.soc_high[b]))
    m.charge_kw = pyo.Var(m.batteries, m.steps, bounds=lambda _, b, t: (0, units[b].charge_limit_kw))
    m.discharge_kw = pyo.Var(m.batteries, m.steps, bounds=lambda _, b, t: (0, units[b].discharge_limit_kw))
    # One direction for all: no battery burns energy in its losses, or charges another.
    m.charging = pyo.Var(within=pyo.Binary)
    for b, battery in enumerate(units):
        m.rows.add(m.charge_kw[b, 0] <= m.most_charge_kw[b] * m.charging)
        m.rows.add(m.discharge_kw[b, 0] <= m.most_discharge_kw[b] * (1 - m.charging))
        for t in m.steps:
            stored_kw = (
                m.charge_kw[b, t] * battery.charge_efficiency
                - m.discharge_kw[b, t] / battery.discharge_efficiency
            )
            before = m.soc[b, t - 1] if t else m.soc_now[b]
            m.rows.add(m.soc[b, t] == before + stored_kw * site.step_hours * m.soc_per_kwh[b])


def _grid(m: Model) -> None:
    m.most_import_kw, m.most_export_kw = parameter(), parameter()
    m.import_kw = pyo.Var(m.steps, bounds=(0, m.most_import_kw))
    m.export_kw = pyo.Var(m.steps, bounds=(0, m.most_export_kw))
    m.importing = pyo.Var(m.steps, within=pyo.Binary)
    for t in m.steps:
        m.rows.add(m.import_kw[t] <= m.most_import_kw * m.importing[t])
        m.rows.add(m.export_kw[t] <= m.most_export_kw * (1 - m.importing[t]))


def _balance(m: Model) -> None:
    """The first step may miss by no more than it must. Later ones may miss at a price."""
    m.load_kw, m.pv_low_kw, m.pv_high_kw = parameter(m.steps), parameter(m.steps), parameter(m.steps)
    m.most_unbalance_kw = parameter(m.steps)
    m.pv_kw = pyo.Var(m.steps, bounds=lambda m, t: (m.pv_low_kw[t], m.pv_high_kw[t]))
    m.unserved_kw = pyo.Var(m.steps, bounds=lambda m, t: (0, m.most_unbalance_kw[t]))
    m.surplus_kw = pyo.Var(m.steps, bounds=lambda m, t: (0, m.most_unbalance_kw[t]))
    for t in m.steps:
        supply_kw = (
            sum(m.power_kw[g, t] for g in m.generators) + _battery_kw(m, t) + _grid_kw(m, t) + m.pv_kw[t]
        )
        m.rows.add(m.load_kw[t] - supply_kw == m.unserved_kw[t] - m.surplus_kw[t])


def _reserve(m: Model, site: Site) -> None:
    m.cap_kw = parameter(m.generators)
    m.reserve_miss_kw = pyo.Var(bounds=(0, 0))
    if site.reserve_kw:
        spare_kw = m.most_import_kw - _grid_kw(m, 0)
        spare_kw += sum(m.most_discharge_kw[b] for b in m.batteries) - _battery_kw(m, 0)
        spare_kw += sum(m.cap_kw[g] * m.on[g, 0] - m.power_kw[g, 0] for g in m.generators)
        m.rows.add(spare_kw + m.reserve_miss_kw >= site.reserve_kw)


def _fuel(m: Model, site: Site) -> Any:
    """Per hour. HiGHS has no MIQP, so tangents bound the quadratic term from below."""
    curved = [g for g, generator in enumerate(site.generators) if generator.cost_a]
    m.curvature = pyo.Var(curved, m.steps, bounds=lambda _, g, t: (0, site.generators[g].max_kw))
    cost = 0
    for g, generator in enumerate(site.generators):
        for t in m.steps:
            power_kw, on = m.power_kw[g, t], m.on[g, t]
            cost += generator.cost_b * power_kw + generator.cost_c * on
            if generator.cost_a:
                # Holds P² / max_kw, which is of the size of P whatever the money.
                cost += generator.cost_a * generator.max_kw * m.curvature[g, t]
                for at_kw in _tangent_points_kw(generator):
                    m.rows.add(m.curvature[g, t] >= at_kw / generator.max_kw * (2 * power_kw - at_kw * on))
    return cost


def _tangent_points_kw(generator: Generator) -> list[float]:
    tolerance = FUEL_TOLERANCE * generator.fuel_cost_per_hour(generator.max_kw)
    spacing_kw = 2 * math.sqrt(tolerance / generator.cost_a)
    count = min(MOST_TANGENTS, 1 + math.ceil((generator.max_kw - generator.min_kw) / spacing_kw))
    return [float(at_kw) for at_kw in np.linspace(generator.min_kw, generator.max_kw, count) if at_kw]


def _hourly_costs(m: Model, site: Site) -> Any:
    m.import_price, m.export_price = parameter(m.steps), parameter(m.steps)
    return sum(
        m.import_price[t] * m.import_kw[t]
        - m.export_price[t] * m.export_kw[t]
        + sum(battery.wear_cost_per_kwh * m.discharge_kw[b, t] for b, battery in enumerate(site.batteries))
        + site.unbalance_cost_per_kwh * (m.unserved_kw[t] + m.surplus_kw[t])
        for t in m.steps
    )


def _starts(m: Model, site: Site) -> Any:
    return sum(generator.start_cost * sum(m.starts[g]) for g, generator in enumerate(site.generators))


def _tie_breaks(m: Model, site: Site) -> Any:
    """Of equal decisions: use the PV, then the grid, before a battery moves or an engine runs."""
    m.tie_price = parameter()
    return m.tie_price * sum(
        sum(m.charge_kw[b, t] + m.discharge_kw[b, t] for b in m.batteries)
        + sum(m.power_kw[g, t] + unit.max_kw * m.on[g, t] for g, unit in enumerate(site.generators))
        + 0.25 * (m.import_kw[t] + m.export_kw[t])
        - 0.5 * m.pv_kw[t]
        for t in m.steps
    )


def _battery_kw(m: Model, t: int) -> Any:
    return sum(m.discharge_kw[b, t] - m.charge_kw[b, t] for b in m.batteries)


def _grid_kw(m: Model, t: int) -> Any:
    return m.import_kw[t] - m.export_kw[t]
