"""V(x | z) = −Σₖ worthₖ(z)·storedₖ + w(z)·x + Σⱼ cⱼ(z)·relu(Aⱼ·x + bⱼ(z)), as rows of the formulation.

The worths fall with k and every cⱼ is at least 0, so V is convex in x and needs no binary.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo

from gridhelm.assets.battery import pool_shares
from gridhelm.dispatch.arrays import Array, Context, Inputs, Weights
from gridhelm.dispatch.compiler import Model, parameter
from gridhelm.dispatch.convex.context import PRICE_UNIT, WORTH, ContextMaker
from gridhelm.dispatch.convex.controls import control_vector, controls_after, state_variables
from gridhelm.dispatch.convex.storage_worth import SEGMENTS
from gridhelm.dispatch.network import Network
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

LARGEST_INPUT = 5.0
"""In standard deviations of training: the network is not asked far outside what it saw."""
FAR = 1e6


@dataclass(frozen=True, slots=True)
class Terms:
    """V's coefficients for one context, in money."""

    worth_per_kwh: Array
    linear: Array
    hinge_weights: Array
    hinge_offsets: Array


class ConvexCritic:
    def __init__(self, site: Site, weights: Weights) -> None:
        self._site = site
        self._make_context = ContextMaker(site, weights)
        self._network = Network.from_weights(weights, "value")
        self._input_mean, self._input_scale = weights["input_mean"], weights["input_scale"]
        self._hinges = weights["hinges"].astype(float)
        self._power_unit_kw = float(weights["power_unit_kw"][0])
        self._usable_kwh = np.array([battery.usable_kwh for battery in site.batteries])
        self._segment_kwh = float(self._usable_kwh.sum()) / SEGMENTS
        self._pool_shares = np.array(pool_shares(site))
        self._planner = Planner(site, 1, self._add_rows)

    def context(self, observation: Observation) -> Context:
        return self._make_context(observation)

    def plan(self, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
        return self._planner.plan(
            state, critic_inputs=self._inputs(state, self.terms(context)), solve_limits=solve_limits
        )

    def value_per_kwh(
        self, state: State, context: Context, decision: Decision, after: State
    ) -> dict[str, float]:
        terms, controls = self.terms(context), np.array(control_vector(self._site, after))
        batteries = len(self._usable_kwh)
        active = self._hinges @ controls + terms.hinge_offsets > 0
        slopes = (terms.linear + (terms.hinge_weights * active) @ self._hinges)[:batteries]
        segment = min(max(int(SEGMENTS * (self._pool_shares @ controls[:batteries])), 0), SEGMENTS - 1)
        values = terms.worth_per_kwh[segment] - slopes / self._usable_kwh
        return dict(zip((battery.name for battery in self._site.batteries), values.tolist(), strict=True))

    def terms(self, context: Context) -> Terms:
        inputs = ((context[1:] - self._input_mean) / self._input_scale).clip(-LARGEST_INPUT, LARGEST_INPUT)
        outputs = self._network(inputs).astype(float)
        hinges, controls = self._hinges.shape
        correction, linear = outputs[:SEGMENTS], outputs[SEGMENTS : SEGMENTS + controls]
        weights, offsets = outputs[SEGMENTS + controls :].reshape(2, hinges)
        price = float(context[PRICE_UNIT])
        money = price * self._power_unit_kw
        worth = price * np.sort(context[WORTH] + correction)[::-1]
        return Terms(worth, money * linear, money * np.logaddexp(0, weights), offsets)

    def _add_rows(self, m: Model) -> Any:
        """Each control is a + b × a column. The state sets b, and each a is folded into a constant."""
        last, variables = m.steps[-1], state_variables(self._site)
        columns = [m.component(name)[unit, last] for name, unit in (each.column for each in variables)]
        controls, hinges = range(len(columns)), range(len(self._hinges))
        m.control_slope, m.control_cost, m.fixed_value = parameter(controls), parameter(controls), parameter()
        m.hinge_weight, m.hinge_offset = parameter(hinges), parameter(hinges)
        m.hinge = pyo.Var(hinges, bounds=(0, FAR))
        for j, row in enumerate(self._hinges.tolist()):
            moved = sum(row[i] * m.control_slope[i] * columns[i] for i in controls if row[i])
            m.row("critic_hinge", m.hinge[j] >= moved + m.hinge_offset[j])
        value = m.fixed_value + sum(m.control_cost[i] * columns[i] for i in controls)
        value += sum(m.hinge_weight[j] * m.hinge[j] for j in hinges)
        fills = [
            (m.soc[b, last] - unit.soc_min) / (unit.soc_max - unit.soc_min)
            for b, unit in enumerate(self._site.batteries)
        ]
        return value + (self._add_segments(m, fills) if fills else 0)

    def _add_segments(self, m: Model, fills: list[Any]) -> Any:
        """The outer segments stretch, to take a SOC that is outside its range."""
        segments = range(SEGMENTS)
        beyond = SEGMENTS / min(battery.soc_max - battery.soc_min for battery in self._site.batteries)
        m.segment_worth = parameter(segments)
        m.segment = pyo.Var(
            segments, bounds=lambda _, k: (-beyond * (k == 0), 1 + beyond * (k == SEGMENTS - 1))
        )
        pooled = sum(share * fill for share, fill in zip(self._pool_shares.tolist(), fills, strict=True))
        m.row("critic_segments", sum(m.segment[k] for k in segments) == SEGMENTS * pooled)
        return -sum(m.segment_worth[k] * m.segment[k] for k in segments)

    def _inputs(self, state: State, terms: Terms) -> Inputs:
        constants, slopes = np.array(controls_after(self._site, state)).reshape(-1, 2).T
        inputs = {
            "control_slope": slopes,
            "control_cost": terms.linear * slopes,
            "fixed_value": terms.linear @ constants,
            "hinge_weight": terms.hinge_weights,
            "hinge_offset": terms.hinge_offsets + self._hinges @ constants,
        }
        if self._site.batteries:
            inputs["segment_worth"] = terms.worth_per_kwh * self._segment_kwh
        return inputs
