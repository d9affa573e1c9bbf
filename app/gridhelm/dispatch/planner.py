"""The formulation at work: a state goes in, the first step's decision comes out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from gridhelm.assets import KINDS
from gridhelm.assets.flexible_load import Arrival
from gridhelm.assets.kind import Fields, Horizon, Series
from gridhelm.assets.offer import IDLE
from gridhelm.dispatch.arrays import Array, Inputs
from gridhelm.dispatch.compiler import CompiledModel, Program
from gridhelm.dispatch.formulation import AddCritic, build_model
from gridhelm.dispatch.solver import UNTIL_PROVED, InfeasibleError, Solution, SolveLimits, solve
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

TIE_SHARE_OF_PRICE = 1e-6
OBJECTIVE_PER_KW = 100.0
"""What a kW at the dearest price costs in the solver, so that its tolerances suit money of any size."""
IDLE_KW = 1e-7
ROUNDING_SHARE = 1e-14
SMALLEST_COEFFICIENT = 1e-9
"""HiGHS reads less as 0, such as the power left in a battery that is all but full."""

Solve = Callable[[Program, SolveLimits], Solution]


@dataclass(frozen=True, slots=True)
class Plan:
    decision: Decision
    objective: float
    """The cost of all steps plus the critic's term."""
    lower_bound: float
    proved: bool
    values: Array
    """Every variable; `Planner.model.columns` says which is which."""


class Planner:
    """Compiled once for a site and a horizon. It holds no state, so threads may share it."""

    def __init__(
        self, site: Site, steps: int = 1, add_critic: AddCritic | None = None, *, break_ties: bool = True
    ) -> None:
        """A lower bound does without `break_ties`: its objective then holds true costs alone."""
        self.site, self.steps = site, steps
        self._steers = break_ties
        self.model = CompiledModel(build_model(site, steps, add_critic))
        self._first_step = {name: columns[::steps].tolist() for name, columns in self.model.columns.items()}
        self._either_or = [kind.either_or for kind in KINDS if kind.either_or]
        prices = [price for kind in KINDS for price in kind.prices(site)]
        self._dearest_own_price = max([1e-5 * site.unbalance_cost_per_kwh, *prices])
        self._supply_kw = site.supply_kw

    def plan(
        self,
        state: State,
        *,
        later: Array | None = None,
        critic_inputs: Inputs | None = None,
        solve_limits: SolveLimits = UNTIL_PROVED,
        solve: Solve = solve,
        arrivals: Sequence[Arrival] = (),
    ) -> Plan:
        """Least unbalance first, then the reserve, then cost. `later` has a row of SERIES a later step."""
        limits = step_limits(self.site, state)
        problem, scale = self.problem(state, limits, later, critic_inputs, arrivals)
        solution = self._solve_with_reserve(problem, solve_limits, solve)
        decision = self._decision(state, limits, solution.values.tolist())
        return Plan(
            decision,
            solution.objective / scale,
            solution.lower_bound / scale,
            solution.proved,
            solution.values,
        )

    def problem(
        self,
        state: State,
        limits: Limits,
        later: Array | None = None,
        critic_inputs: Inputs | None = None,
        arrivals: Sequence[Arrival] = (),
    ) -> tuple[Program, float]:
        """The numbers to solve, and how many units of their objective make one of money."""
        state = state.in_force()
        site, horizon = self.site, self._horizon(state, limits, later, arrivals)
        series = horizon.series
        prices = (*series.import_price.tolist(), *series.export_price.tolist())
        dearest_price = max(self._dearest_own_price, *map(abs, prices))
        least_kw = least_unbalance_kw(limits, state.load_kw)
        inputs: Fields = {
            "hours": horizon.hours,
            "tie_cost": TIE_SHARE_OF_PRICE * self._steers * dearest_price * horizon.hours,
            "load_kw": series.load_kw,
            "most_unbalance_kw": least_kw,
            "needs_former": bool(limits.forming_generators),
        }
        if limits.joint:
            inputs["negative_load_kw"] = np.maximum(0.0, -series.load_kw)
        if self.steps > 1:
            inputs["most_unbalance_kw"] = np.abs(series.load_kw) + series.pv_kw + self._supply_kw
            inputs["most_unbalance_kw"][0] = least_kw
        for kind in limits.kinds:
            inputs |= kind.inputs(site, state, limits.by_kind[kind.key], horizon)
        inputs.update(critic_inputs or {})
        problem = self.model.problem(inputs)
        scale = OBJECTIVE_PER_KW / (dearest_price * (limits.hours if self.steps == 1 else site.step_hours))
        problem.cost *= scale
        problem.offset *= scale
        return problem, scale

    def _horizon(
        self, state: State, limits: Limits, later: Array | None, arrivals: Sequence[Arrival]
    ) -> Horizon:
        readings = np.array([state.readings]) if later is None else np.vstack([state.readings, later])
        hours = [limits.hours, *[self.site.step_hours] * (self.steps - 1)]
        edges_hours, ratings = [0.0, *accumulate(hours)], None
        if self.steps > 1:
            edges_s = (state.time.timestamp() + 3600 * np.array(edges_hours)).round(3)
            edges_s[0] = state.time.timestamp()
            # A window that overlaps a later step holds for all of it. In the first it must have begun.
            ratings = state.ratings_at(self.site, edges_s[:-1], np.append(edges_s[0], edges_s[2:]))
        series = Series(*readings.T)
        return Horizon(
            self.steps, np.array(hours), edges_hours, series, ratings or {}, arrivals, self._steers
        )

    def _solve_with_reserve(self, problem: Program, solve_limits: SolveLimits, solve_: Solve) -> Solution:
        """With no room for a miss, the cause is the reserve, or rounding where every unit is at a limit."""
        with suppress(InfeasibleError):
            return self._solve_in_one_direction(problem, solve_limits, solve_)
        columns, first = self.model.columns, self._first_step
        size_kw = self.site.supply_kw + self.site.reserve_kw + problem.upper[first["pv_kw"][0]]
        unbalance = [first["unserved_kw"][0], first["surplus_kw"][0]]
        rounding_kw = ROUNDING_SHARE * (size_kw + problem.upper[unbalance[0]])
        problem.upper[unbalance] += rounding_kw + SMALLEST_COEFFICIENT * len(self.site.batteries)
        if self.site.reserve_kw:
            miss = columns["reserve_miss_kw"]
            problem.upper[miss] = self.site.reserve_kw + rounding_kw
            only_the_miss = np.zeros_like(problem.cost)
            only_the_miss[miss] = 1.0
            least = solve(
                replace(problem, cost=only_the_miss, offset=0.0), replace(solve_limits, relative_gap=0.0)
            )
            problem.upper[miss] = max(0.0, least.objective) + rounding_kw
        return self._solve_in_one_direction(problem, solve_limits, solve_)

    def _solve_in_one_direction(self, problem: Program, solve_limits: SolveLimits, solve_: Solve) -> Solution:
        """Charging while discharging seldom pays, so such a binary is enforced only once that is seen."""
        columns, first = self.model.columns, self._first_step
        for binary, _, _ in self._either_or:
            problem.integer[columns[binary]] = 0
        solution = solve_(problem, solve_limits)
        for binary, *flows in self._either_or:
            if all(any(solution.values[column] > IDLE_KW for column in first[name]) for name in flows):
                problem.integer[columns[binary]] = 1
                solution = solve_(problem, solve_limits)
        return solution

    def _decision(self, state: State, limits: Limits, values: list[float]) -> Decision:
        def first(name: str) -> list[float]:
            return [values[column] for column in self._first_step[name]]

        solved = [point for kind in limits.kinds for point in kind.solved(first)]
        # Without the solver's rounding noise, and without a negative zero.
        points = [
            (
                on := is_on or not offer.may_stop,
                (offer.running if on else IDLE).clip(round(power_kw, 8)) + 0.0,
            )
            for offer, (is_on, power_kw) in zip(limits.offers, solved, strict=True)
        ]
        return decision_of(self.site, state, limits, points)
