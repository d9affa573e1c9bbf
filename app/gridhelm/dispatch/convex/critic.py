"""V(x | z) = −Σₖ worthₖ(z)·storedₖ + w(z)·x + Σⱼ cⱼ(z)·relu(Aⱼ·x + bⱼ(z)), as rows of the formulation.

The worths fall with k and every cⱼ is at least 0, so V is convex in x and needs no binary.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo

from gridhelm.dispatch.arrays import Array, Context, Inputs, Weights
from gridhelm.dispatch.compiler import Model, parameter
from gridhelm.dispatch.convex.context import PRICE_UNIT, WORTH, ContextMaker
from gridhelm.dispatch.convex.controls import PER_GENERATOR, control_vector, owed_after_step, pool_shares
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
        self._pool_shares = pool_shares(site)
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
        last = m.steps[-1]
        m.owed_on, m.owed_off = parameter(m.generators), parameter(m.generators)
        fills = [
            (m.soc[b, last] - unit.soc_min) / (unit.soc_max - unit.soc_min)
            for b, unit in enumerate(self._site.batteries)
        ]
        loads = [m.power_kw[g, last] / unit.max_kw for g, unit in enumerate(self._site.generators)]
        controls = list(fills)
        for g in m.generators:
            on = m.on[g, last]
            controls += [on, loads[g], m.owed_on[g] * on, m.owed_off[g] * (1 - on)]

        m.fill_cost, m.load_cost = parameter(m.batteries), parameter(m.generators)
        m.on_cost, m.off_cost = parameter(m.generators), parameter(m.generators)
        linear = sum(m.fill_cost[b] * fills[b] for b in m.batteries) + sum(
            m.load_cost[g] * loads[g] + m.on_cost[g] * m.on[g, last] + m.off_cost[g] * (1 - m.on[g, last])
            for g in m.generators
        )
        return linear + self._add_hinges(m, controls) + (self._add_segments(m, fills) if fills else 0)

    def _add_hinges(self, m: Model, controls: list[Any]) -> Any:
        hinges = range(len(self._hinges))
        m.hinge_weight, m.hinge_offset = parameter(hinges), parameter(hinges)
        m.hinge = pyo.Var(hinges, bounds=(0, FAR))
        for j, row in enumerate(self._hinges.tolist()):
            m.rows.add(
                m.hinge[j] >= sum(a * x for a, x in zip(row, controls, strict=True) if a) + m.hinge_offset[j]
            )
        return sum(m.hinge_weight[j] * m.hinge[j] for j in hinges)

    def _add_segments(self, m: Model, fills: list[Any]) -> Any:
        """The outer segments stretch, to take a SOC that is outside its range."""
        segments = range(SEGMENTS)
        beyond = SEGMENTS / min(battery.soc_max - battery.soc_min for battery in self._site.batteries)
        m.segment_worth = parameter(segments)
        m.segment = pyo.Var(
            segments, bounds=lambda _, k: (-beyond * (k == 0), 1 + beyond * (k == SEGMENTS - 1))
        )
        pooled = sum(share * fill for share, fill in zip(self._pool_shares.tolist(), fills, strict=True))
        m.rows.add(sum(m.segment[k] for k in segments) == SEGMENTS * pooled)
        return -sum(m.segment_worth[k] * m.segment[k] for k in segments)

    def _inputs(self, state: State, terms: Terms) -> Inputs:
        batteries = len(self._usable_kwh)
        inputs = {"hinge_weight": terms.hinge_weights, "hinge_offset": terms.hinge_offsets}
        if batteries:
            inputs["fill_cost"] = terms.linear[:batteries]
            inputs["segment_worth"] = terms.worth_per_kwh * (self._usable_kwh.sum() / SEGMENTS)
        if self._site.generators:
            on, load, owed_on, owed_off = terms.linear[batteries:].reshape(-1, PER_GENERATOR).T
            inputs["owed_on"] = np.array(owed_after_step(self._site, state, on=True))
            inputs["owed_off"] = np.array(owed_after_step(self._site, state, on=False))
            inputs["load_cost"] = load
            inputs["on_cost"] = on + owed_on * inputs["owed_on"]
            inputs["off_cost"] = owed_off * inputs["owed_off"]
        return inputs
