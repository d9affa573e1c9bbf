"""A trained Q(s, a) as the dispatcher's critic."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from gridhelm.dispatch.arrays import Array, Context, Notes, Weights
from gridhelm.dispatch.compiler import CompiledModel, Program
from gridhelm.dispatch.dqn.action_set import ActionSet
from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.encoding import Encoding, context_of
from gridhelm.dispatch.dqn.maximiser import Maximiser
from gridhelm.dispatch.dqn.networks import Objective, act, read_network, with_state_folded
from gridhelm.dispatch.dqn.rows import action_inputs, add_action, network_model
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.planner import Plan, Planner
from gridhelm.dispatch.solver import Solution, SolveLimits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

VECTOR = "vector"
"""The one part of its context."""
SOC_NUDGE = 0.01


class DqnCritic:
    def __init__(self, site: Site, weights: Weights, *, balanced: bool = True) -> None:
        """Without `balanced` Q is maximised under the units' limits alone, which only a comparison wants."""
        self.encoding, self._balanced = Encoding.from_weights(site, weights), balanced
        self._actor, self._q = read_network(weights, "actor"), read_network(weights, "critic")
        self.money_per_q = float(weights["reward_scale"][0])
        self._planner = Planner(site, 1, partial(add_action, self.encoding))
        any_state = np.zeros(len(self.encoding.observed))
        self._network_rows = CompiledModel(network_model(with_state_folded(self._q, any_state).layers))

    def context(self, observation: Observation, state: State, noted: Notes) -> Context:
        return {VECTOR: context_of(self.encoding.site, observation)}

    def plan(self, state: State, context: Context, solve_limits: SolveLimits) -> Plan:
        """The plan's objective is the MIP's −Q, in money."""
        observation = self.encoding.observe(state, context[VECTOR])
        actions = ActionSet(self.encoding, state, balanced=self._balanced)
        suggestion = decision_for(self.encoding, state, act(self._actor, observation), repair=self._balanced)
        suggested = self.encoding.action(state, suggestion)
        q = Objective(with_state_folded(self._q, observation), self._fuel_slopes(state))

        def solve(plant: Program, solve_limits: SolveLimits) -> Solution:
            maximiser = Maximiser(
                self._network_rows, q, actions, suggested, self._prepared(plant), solve_limits
            )
            return maximiser.solution()

        inputs = action_inputs(self.encoding.rest_kw(state), actions)
        plan = self._planner.plan(state, critic_inputs=inputs, solve_limits=solve_limits, solve=solve)
        objective = -self.money_per_q * float(plan.values[self._planner.model.columns["q"]])
        return replace(plan, objective=objective, lower_bound=objective if plan.proved else -math.inf)

    def q(self, state: State, context: Context, action: Array) -> float:
        """By a forward pass, in money."""
        inputs = np.concatenate([self.encoding.observe(state, context[VECTOR]), action])
        return self.money_per_q * float(self._q(inputs)[0])

    def value_per_kwh(self, state: State, context: Context, plan: Plan) -> dict[str, float]:
        """Q's slope in each battery's energy, at the chosen action."""
        action, values = self.encoding.action(state, plan.decision), {}
        for battery in self.encoding.site.batteries:
            fuller = self.q(_with_more_soc(state, battery.name, SOC_NUDGE), context, action)
            emptier = self.q(_with_more_soc(state, battery.name, -SOC_NUDGE), context, action)
            capacity_kwh = battery.capacity_kwh * state.batteries[battery.name].state_of_health
            values[battery.name] = (fuller - emptier) / (2 * SOC_NUDGE * capacity_kwh)
        return values

    def _fuel_slopes(self, state: State) -> Array:
        """Q has learned the site file's fuel prices. Today's add (today's − the file's) × this step's fuel.

        The fuel is taken as a line from the least power to the most, whose constant falls on the switch.
        """
        encoding, slopes = self.encoding, np.zeros(self.encoding.action_size)
        switches = {g: at for at, g in enumerate(encoding.switched.tolist(), start=len(encoding.unit_kw))}
        for g, unit in enumerate(encoding.site.generators):
            dearer = unit.live_fuel_price(state.generators[unit.name]) - unit.fuel_price
            per_kw = unit.cost_b + unit.cost_a * (unit.min_kw + unit.max_kw)
            while_on = unit.fuel_per_hour(unit.max_kw) - per_kw * unit.max_kw
            if g in switches:
                slopes[switches[g]] = dearer * while_on / 2
            else:
                per_kw += while_on / unit.max_kw
            slopes[g] = dearer * per_kw * encoding.unit_kw[g]
        return -slopes * encoding.site.step_hours / self.money_per_q

    def _prepared(self, plant: Program) -> Program:
        columns = self._planner.model.columns
        # Q may well like one battery to charge another, so the direction's binary cannot wait.
        plant.integer[columns["charging"]] = len(self.encoding.site.batteries) > 1
        for name in () if self._balanced else ("unserved_kw", "surplus_kw", "reserve_miss_kw"):
            plant.upper[columns[name]] = math.inf
        return plant


def _with_more_soc(state: State, battery: str, change: float) -> State:
    now = state.batteries[battery]
    changed = now.model_copy(update={"soc": now.soc + change})
    return state.model_copy(update={"batteries": state.batteries | {battery: changed}})
