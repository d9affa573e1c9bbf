"""The formulation at work: a state goes in, the first step's decision comes out."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from gridhelm.dispatch.arrays import Array, Inputs
from gridhelm.dispatch.compiler import CompiledModel, Program
from gridhelm.dispatch.formulation import AddCritic, build_model
from gridhelm.dispatch.solver import UNTIL_PROVED, InfeasibleError, Solution, SolveLimits, solve
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.limits import (
    IDLE,
    Limits,
    Span,
    live_battery,
    live_rating_kw,
    minutes_locked,
    step_limits,
)
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

TIE_SHARE_OF_PRICE = 1e-6
OBJECTIVE_PER_KW = 100.0
"""What a kW at the going price costs in the solver, so that its tolerances suit money of any size."""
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
        """Breaking ties adds a trace to the objective, which a lower bound must do without."""
        self.site, self.steps = site, steps
        self._tie_share = TIE_SHARE_OF_PRICE if break_ties else 0.0
        self.model = CompiledModel(build_model(site, steps, add_critic))
        self._first_step = {name: columns[::steps].tolist() for name, columns in self.model.columns.items()}
        self._own_price = max(
            1e-5 * site.unbalance_cost_per_kwh,
            0.0,
            *(g.fuel_cost_per_hour(g.max_kw) / g.max_kw for g in site.generators),
            *(b.wear_cost_per_kwh for b in site.batteries),
        )

    def plan(
        self,
        state: State,
        *,
        later: Array | None = None,
        critic_inputs: Inputs | None = None,
        solve_limits: SolveLimits = UNTIL_PROVED,
        solve: Solve = solve,
    ) -> Plan:
        """Least unbalance first, then the reserve, then cost. `later` has a row of SERIES a later step."""
        limits = step_limits(self.site, state)
        problem, scale = self.problem(state, limits, later, critic_inputs)
        solution = self._solve_with_reserve(problem, solve_limits, solve)
        decision = self._decision(solution.values.tolist(), limits)
        return Plan(
            decision,
            solution.objective / scale,
            solution.lower_bound / scale,
            solution.proved,
            solution.values,
        )

    def problem(
        self, state: State, limits: Limits, later: Array | None = None, critic_inputs: Inputs | None = None
    ) -> tuple[Program, float]:
        """The numbers to solve, and how many units of their objective make one of money."""
        series = np.array([state.readings]) if later is None else np.vstack([state.readings, later])
        price = max(self._own_price, float(np.abs(series[:, 2:]).max()))
        problem = self.model.problem(
            {
                **self._series_inputs(limits, series),
                **self._generator_inputs(state, limits),
                **self._battery_inputs(state, limits),
                **(critic_inputs or {}),
                "tie_price": self._tie_share * price,
            }
        )
        self._hold_generators(problem, state, limits)
        if self.steps > 1:
            self._keep_live_ratings(problem, state)
        scale = OBJECTIVE_PER_KW / (price * self.site.step_hours)
        problem.cost *= scale
        problem.offset *= scale
        # Importing while exporting pays only where export earns more than import costs.
        problem.integer[self.model.columns["importing"]] = series[:, 3] > series[:, 2]
        return problem, scale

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
        """Charging while discharging seldom pays, so its binary is enforced only once it is seen."""
        charging = self.model.columns["charging"]
        problem.integer[charging] = 0
        solution = solve_(problem, solve_limits)
        flows = (self._first_step[name] for name in ("charge_kw", "discharge_kw"))
        if all(any(solution.values[column] > IDLE_KW for column in columns) for columns in flows):
            problem.integer[charging] = 1
            solution = solve_(problem, solve_limits)
        return solution

    def _series_inputs(self, limits: Limits, series: Array) -> Inputs:
        load_kw, pv_kw, import_price, export_price = series.T
        most_unbalance_kw = np.abs(load_kw) + pv_kw + self.site.supply_kw
        most_unbalance_kw[0] = least_unbalance_kw(limits, float(load_kw[0]))
        return {
            "load_kw": load_kw,
            "pv_low_kw": 0.0 if self.site.pv.curtailable else pv_kw,
            "pv_high_kw": pv_kw,
            "import_price": import_price,
            "export_price": export_price,
            "most_import_kw": limits.grid.high_kw,
            "most_export_kw": -limits.grid.low_kw,
            "most_unbalance_kw": most_unbalance_kw,
        }

    def _hold_generators(self, problem: Program, state: State, limits: Limits) -> None:
        """Fix `on` for as long as availability, `must_run` or a running timer leave no choice."""
        lower, upper = [], []
        for generator, allowed in zip(self.site.generators, limits.generators, strict=True):
            now = state.generators[generator.name]
            held = min(self.steps, max(1, self.site.whole_steps(minutes_locked(generator, now))))
            usable, free = live_rating_kw(generator, now) > 0, self.steps - held
            lower += [not allowed.may_stop] * held + [generator.must_run and usable] * free
            upper += [allowed.may_run] * held + [usable] * free
        problem.lower[self.model.columns["on"]], problem.upper[self.model.columns["on"]] = lower, upper

    def _keep_live_ratings(self, problem: Program, state: State) -> None:
        """Nobody knows when a live limit will end, so later steps expect it to last."""
        units = [live_battery(battery, state.batteries[battery.name]) for battery in self.site.batteries]
        ratings_kw = {
            "power_kw": [live_rating_kw(g, state.generators[g.name]) for g in self.site.generators],
            "charge_kw": [unit.charge_limit_kw for unit in units],
            "discharge_kw": [unit.discharge_limit_kw for unit in units],
        }
        for name, each_kw in ratings_kw.items():
            problem.upper[self.model.columns[name]] = np.repeat(each_kw, self.steps)

    def _generator_inputs(self, state: State, limits: Limits) -> Inputs:
        return {
            "was_on": [state.generators[generator.name].on for generator in self.site.generators],
            "low_kw": [allowed.running.low_kw for allowed in limits.generators],
            "high_kw": [allowed.running.high_kw for allowed in limits.generators],
            "cap_kw": [allowed.cap_kw for allowed in limits.generators],
            "needs_former": bool(limits.forming_generators),
        }

    def _battery_inputs(self, state: State, limits: Limits) -> Inputs:
        units = [(battery, state.batteries[battery.name]) for battery in self.site.batteries]
        return {
            "soc_now": [now.soc for _, now in units],
            "soc_low": [live_battery(battery, now).soc_min for battery, now in units],
            "soc_high": [live_battery(battery, now).soc_max for battery, now in units],
            "soc_per_kwh": [1 / (battery.capacity_kwh * now.state_of_health) for battery, now in units],
            "most_charge_kw": [-span.low_kw for span in limits.batteries],
            "most_discharge_kw": [span.high_kw for span in limits.batteries],
        }

    def _decision(self, values: list[float], limits: Limits) -> Decision:
        def first(name: str, position: int = 0) -> float:
            return float(values[self._first_step[name][position]])

        generators = {}
        for g, (generator, allowed) in enumerate(zip(self.site.generators, limits.generators, strict=True)):
            on = first("on", g) > 0.5
            power_kw = _tidy(first("power_kw", g), allowed.running if on else IDLE)
            generators[generator.name] = GeneratorSetPoint(on=on, power_kw=power_kw)
        return Decision(
            generators=generators,
            battery_kw={
                battery.name: _tidy(first("discharge_kw", b) - first("charge_kw", b), limits.batteries[b])
                for b, battery in enumerate(self.site.batteries)
            },
            grid_kw=_tidy(first("import_kw") - first("export_kw"), limits.grid),
            pv_kw=_tidy(first("pv_kw"), limits.pv),
        )


def _tidy(power_kw: float, allowed: Span) -> float:
    """Without the solver's rounding noise, and without a negative zero."""
    return allowed.clip(round(power_kw, 8)) + 0.0
