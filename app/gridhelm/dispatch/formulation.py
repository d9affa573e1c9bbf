"""The one model of a site: T steps, and an optional critic on the last state. See docs/formulation.md.

Each kind of asset adds its own variables and rows. Here are the rows that all kinds share.
The first step takes its ranges from the kinds' offers, which settle live limits and their conflicts.
"""

import math
from collections.abc import Callable
from typing import Any

import pyomo.core as pyo

from gridhelm.assets import KINDS, kinds_of
from gridhelm.assets.kind import PATH, Terms
from gridhelm.dispatch.compiler import BUILDING, Model, parameter
from gridhelm.dispatch.soft_limits import add_soft_limits
from gridhelm.plant.connection import rules
from gridhelm.plant.site import Site

RESERVE_SHARE_OF_UNBALANCE_COST = 0.25
"""What a plan pays for a kW of reserve that it misses for an hour: less than for a job or a target."""

AddCritic = Callable[[Model], Any]
"""Adds a critic's variables and rows to the model, and returns its term of the objective."""


class SiteModel(pyo.ConcreteModel):  # type: ignore[misc]
    """Kinds build on it through these methods, so that they need not import Pyomo."""

    parameter = staticmethod(parameter)

    @staticmethod
    def variable(*index: Any, bounds: Callable[..., tuple[Any, Any]] = lambda *_: (0, None)) -> Any:
        return pyo.Var(*index, bounds=lambda _, *at: bounds(*at))

    @staticmethod
    def binary(*index: Any) -> Any:
        return pyo.Var(*index, within=pyo.Binary)

    def named(self, name: str, component: Any) -> Any:
        self.add_component(name, component)
        return component

    def row(self, name: str, relation: Any) -> None:
        """`CompiledModel.rows[name]` lists the rows of one name in the order in which they came."""
        if self.component(name) is None:
            self.add_component(name, pyo.ConstraintList())
        self.component(name).add(relation)


def build_model(site: Site, steps: int, add_critic: AddCritic | None = None, hours_ahead: float = 0) -> Model:
    """With `hours_ahead` it is a look-ahead, whose later stages are relaxed and may be of several steps."""
    with BUILDING:
        m = SiteModel()
        m.steps, m.whole_path = range(steps), [PATH]
        m.looks_ahead, m.most_hours = bool(hours_ahead), hours_ahead or steps * site.step_hours
        m.hours = m.parameter(m.steps)
        # Of equal decisions: use the PV, then the grid, before a battery moves or an engine runs.
        m.tie_cost = m.parameter(m.steps)
        # Of equal times: store surplus, cover load and serve jobs sooner, and buy for a battery later. The
        # first of these tiny costs rises with the time ahead, and the second falls by as much.
        m.doubt_cost, m.trust_cost = m.parameter(m.steps), m.parameter(m.steps)
        terms = {kind.key: kind.add_rows(m, site) for kind in KINDS}
        cost = sum(each.cost for each in terms.values()) + _balance(m, site, terms)
        cost += _reserve(m, site, terms, _joint_limits(m, site, terms))
        if site.flexible_loads:
            _set_points(m, terms)
        if steps > 1:
            add_soft_limits(m, terms)
        if m.looks_ahead:
            givers = [m.unserved_kw, *(unit for each in terms.values() for unit in each.given_kw)]
            for kind in kinds_of(site):
                kind.add_cuts(m, site, [sum(unit[t] for unit in givers) for t in m.steps])
        m.rows = pyo.ConstraintList()
        m.objective = pyo.Objective(expr=cost + (add_critic(m) if add_critic else 0))
        return m


def _balance(m: Model, site: Site, terms: dict[str, Terms]) -> Any:
    """load − Σ power = unserved − surplus. The first step may miss by no more than it must."""
    m.load_kw, m.unserved_kw, m.surplus_kw = m.parameter(m.steps), m.variable(m.steps), m.variable(m.steps)
    for t in m.steps:
        supply_kw = sum(unit[t] for each in terms.values() for unit in each.power_kw)
        m.row("balance", m.load_kw[t] - supply_kw == m.unserved_kw[t] - m.surplus_kw[t])
    return sum(
        m.hours[t] * site.unbalance_cost_per_kwh * (m.unserved_kw[t] + m.surplus_kw[t]) for t in m.steps
    )


def _set_points(m: Model, terms: dict[str, Terms]) -> None:
    """The rows of `gridhelm.plant.set_points`. Only a load that must run may overload the supply."""
    powers_kw = [unit[0] for each in terms.values() for unit in each.power_kw]
    m.set_point_factor, m.beyond_steady_kw = m.parameter(range(len(powers_kw))), m.parameter()
    m.overload_kw = m.variable(m.steps[:1])
    given_kw = sum(m.set_point_factor[u] * each for u, each in enumerate(powers_kw))
    given_kw += m.unserved_kw[0] + m.overload_kw[0]
    engines = terms["generators"]
    rise_kw = sum(cap[0] - unit[0] for cap, unit in zip(engines.cap_kw, engines.power_kw, strict=True))
    m.row("set_points", given_kw >= m.beyond_steady_kw)
    m.row("set_points", given_kw + rise_kw >= m.beyond_steady_kw)


def _joint_limits(m: Model, site: Site, terms: dict[str, Terms]) -> Any:
    """The rows of `gridhelm.plant.connection`. Returns the spare power that cannot get through them."""
    joint = rules(site)
    m.negative_load_kw = m.parameter(m.steps if joint else ())
    blocking = [r for r, rule in enumerate(joint) if site.reserve_kw and rule.span.high_kw < math.inf]
    m.blocked_kw = m.variable(blocking, m.steps[:1])
    for r, rule in enumerate(joint):
        members = [
            (each, u) for key, each in terms.items() for u in range(len(each.power_kw)) if rule.joins(key, u)
        ]
        for t in m.steps:
            total_kw = sum(each.power_kw[u][t] for each, u in members)
            total_kw += m.negative_load_kw[t] if rule.counts_negative_load else 0
            m.row(
                rule.name,
                (rule.span.low_kw, total_kw, rule.span.high_kw if rule.span.high_kw < math.inf else None),
            )
        if r in blocking:
            top_kw = sum(each.cap_kw[u][0] if each.cap_kw else each.power_kw[u][0] for each, u in members)
            m.row("blocked_reserve", m.blocked_kw[r, 0] >= top_kw - rule.span.high_kw)
    return sum(m.blocked_kw.values())


def _reserve(m: Model, site: Site, terms: dict[str, Terms], blocked_kw: Any) -> Any:
    """Σ (cap − power) − blocked + miss ≥ reserve. A look-ahead's later stages may miss it at a price."""
    steps = m.steps if m.looks_ahead and site.reserve_kw else m.steps[:1]
    m.reserve_miss_kw = m.variable(steps, bounds=lambda t: (0, None if t else 0))
    holders = [each for each in terms.values() if each.cap_kw]
    for t in steps if site.reserve_kw else ():
        spare_kw = sum(
            cap[t] - unit[t] for each in holders for cap, unit in zip(each.cap_kw, each.power_kw, strict=True)
        )
        m.row("reserve", spare_kw - (0 if t else blocked_kw) + m.reserve_miss_kw[t] >= site.reserve_kw)
    price = RESERVE_SHARE_OF_UNBALANCE_COST * site.unbalance_cost_per_kwh
    return sum(price * m.hours[t] * m.reserve_miss_kw[t] for t in steps[1:])
