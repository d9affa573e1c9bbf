"""The formulation at work: a state goes in, the first step's decision comes out."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from gridhelm.assets import KINDS
from gridhelm.assets.kind import Fields, Horizon, Ratings, Series, Solved
from gridhelm.assets.offer import IDLE, ROUNDING_KW
from gridhelm.dispatch.arrays import Array, Indices, Inputs, Mask
from gridhelm.dispatch.compiler import CompiledModel, Program
from gridhelm.dispatch.extensive_form import ExtensiveForm, Joiner
from gridhelm.dispatch.formulation import AddCritic, build_model
from gridhelm.dispatch.soft_limits import eased, soft_limit_inputs
from gridhelm.dispatch.solver import UNTIL_PROVED, InfeasibleError, Solution, SolveLimits, solve
from gridhelm.plant.balance import least_unbalance_kw, steady_span
from gridhelm.plant.decision import Decision
from gridhelm.plant.events import with_grid
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of, points_of
from gridhelm.plant.set_points import forced_excess_kw
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State

TIE_SHARE_OF_PRICE = 1e-6
DOUBT_SHARE_OF_PRICE = 2e-4
OBJECTIVE_PER_KW = 100.0
"""What a kW at the dearest price costs in the solver, so that its tolerances suit money of any size."""
OVERLOAD_FACTOR = 10.0
"""On the price of a missed job: no job is served by overloading the supply."""
IDLE_KW = 1e-7
ROUNDING_SHARE = 1e-14
SMALLEST_COEFFICIENT = 1e-9
"""HiGHS reads less as 0, such as the power left in a battery that is all but full."""

Solve = Callable[[Program, SolveLimits], Solution]


@dataclass(frozen=True, slots=True)
class Outlook:
    """What follows the current step: stages of whole steps, in some scenarios."""

    hours: Array
    """[stage]"""
    series: Array
    """[SERIES][scenario][stage]"""
    chances: Array
    """[scenario]"""
    grid_up: Mask | None = None
    """[scenario][stage], but for announced outages. By default the grid stays as it is."""
    expected: Mapping[str, Array] = field(default_factory=dict)
    """As `Horizon.expected`."""

    @classmethod
    def of_steps(cls, site: Site, later: Array, **expected: Array) -> Self:
        """One scenario, from a row of SERIES for each later step."""
        return cls(np.full(len(later), site.step_hours), later.T[:, None], np.ones(1), None, expected)


NOTHING_LATER = Outlook(np.zeros(0), np.zeros((len(SERIES), 1, 0)), np.ones(1))


@dataclass(frozen=True, slots=True)
class Problem:
    """The numbers of one solve."""

    form: ExtensiveForm
    scale: float
    """How many units of the objective make one of money."""
    state: State
    limits: Limits
    horizon: Horizon
    chances: Array
    stages: int
    """After the first. The horizon may have more, which are left out."""


@dataclass(frozen=True, slots=True)
class Plan:
    decision: Decision
    objective: float
    """The expected cost of all steps plus the critic's term."""
    lower_bound: float
    proved: bool
    values: Array
    """Every variable's mean over the scenarios; `Planner.model.columns` says which is which."""
    by_scenario: Array
    """The same, [scenario][variable]."""
    problem: Problem
    solution: Solution


class Planner:
    """Compiled once for a site and a horizon. It holds no state, so threads may share it."""

    def __init__(
        self,
        site: Site,
        steps: int = 1,
        add_critic: AddCritic | None = None,
        *,
        break_ties: bool = True,
        hours_ahead: float = 0,
    ) -> None:
        """A lower bound does without `break_ties`: its objective then holds true costs alone.

        With `hours_ahead` it looks up to that far ahead in scenarios, in up to `steps` stages.
        """
        self.site, self.steps = site, steps
        self._steers, self._most_hours = break_ties, hours_ahead or steps * site.step_hours
        self.model = CompiledModel(build_model(site, steps, add_critic, hours_ahead))
        self._join = Joiner(self.model) if hours_ahead else None
        self._either_or = [kind.either_or for kind in KINDS if kind.either_or]
        prices = [price for kind in KINDS for price in kind.prices(site)]
        self._dearest_own_price = max([1e-5 * site.unbalance_cost_per_kwh, *prices])
        peak_prices = sum(charge.steepest_price_per_kw for charge in site.demand_charges)
        self._forcing_cost = peak_prices * 60 / site.interval_minutes * bool(hours_ahead)

    def plan(
        self,
        state: State,
        outlook: Outlook = NOTHING_LATER,
        *,
        critic_inputs: Inputs | None = None,
        solve_limits: SolveLimits = UNTIL_PROVED,
        solve: Solve = solve,
    ) -> Plan:
        return self.solve(self.problem(state, outlook, critic_inputs), solve_limits, solve)

    def solve(self, problem: Problem, solve_limits: SolveLimits = UNTIL_PROVED, solve: Solve = solve) -> Plan:
        """Least unbalance first, then the reserve, then cost."""
        solution = self._solve_with_reserve(problem.form, solve_limits, solve)
        objective, lower_bound = solution.objective / problem.scale, solution.lower_bound / problem.scale
        values = problem.form.values(solution.values)
        decision = self._decision(problem, solution)
        return Plan(
            decision,
            objective,
            lower_bound,
            solution.proved,
            problem.chances @ values,
            values,
            problem,
            solution,
        )

    def within(self, plan: Plan, bounds: Inputs, solve_limits: SolveLimits) -> Plan:
        """The same problem again, with first-step variables narrowed, by "NAME.lower" and "NAME.upper"."""
        form = plan.problem.form
        ends = {"lower": form.program.lower.copy(), "upper": form.program.upper.copy()}
        for name, values in bounds.items():
            variable, _, end = name.partition(".")
            columns = self._first(form, variable)
            ends[end][columns] = (np.maximum if end == "lower" else np.minimum)(ends[end][columns], values)
        if (ends["lower"] > ends["upper"] + ROUNDING_KW).any():
            raise InfeasibleError("a bound lies outside its limits")
        ends["lower"] = np.minimum(ends["lower"], ends["upper"])
        program = replace(form.program, lower=ends["lower"], upper=ends["upper"], start=plan.solution.basis)
        return self.solve(replace(plan.problem, form=replace(form, program=program)), solve_limits)

    def without(self, plan: Plan, switch: str, scenarios: Mask, solve_limits: SolveLimits) -> Plan:
        """The same problem again, with a switch at its least in the later stages of those scenarios."""
        form = plan.problem.form
        columns = form.column_of[scenarios][:, self.model.columns[switch][..., 1:]]
        columns, upper = columns[columns >= 0], form.program.upper.copy()
        upper[columns] = form.program.lower[columns]
        program = replace(form.program, upper=upper, start=plan.solution.basis)
        return self.solve(replace(plan.problem, form=replace(form, program=program)), solve_limits)

    def elastic(self, problem: Problem) -> Problem:
        """A look-ahead whose later stages can follow any first step."""
        assert self._join is not None
        return replace(problem, form=self._join.elastic(problem.form))

    def solved(self, plan: Plan) -> Solved:
        return lambda name: plan.by_scenario[:, self.model.columns[name]]

    def duals(self, plan: Plan, rows: str) -> Array:
        """The cost of one more on the right-hand side of each such row, added up over the scenarios."""
        row_of = plan.problem.form.row_of[:, self.model.rows.get(rows, slice(0))]
        if plan.solution.row_duals is None:
            return np.zeros(row_of.shape[1])
        duals: Array = (
            np.where(row_of < 0, 0, plan.solution.row_duals[row_of]).sum(axis=0) / plan.problem.scale
        )
        return duals

    def future_slopes(self, plan: Plan, variable: str, own_rows: str) -> list[float]:
        """By unit: what one more of a first-step variable, which `own_rows` set, adds to the later cost."""
        form, duals = plan.problem.form, plan.solution.row_duals
        program, columns = form.program, self._first(form, variable).tolist()
        if duals is None or not columns:
            return [0.0] * len(columns)
        later = duals.copy()
        later[form.row_of[0, self.model.rows[own_rows]][:: self.steps]] = 0
        pulls = np.bincount(
            program.row_columns, program.coefficients * later.repeat(np.diff(program.row_starts))
        )
        return list(((program.cost[columns] - pulls[columns]) / plan.problem.scale).tolist())

    def problem(
        self,
        state: State,
        outlook: Outlook = NOTHING_LATER,
        critic_inputs: Inputs | None = None,
        fixed: Decision | None = None,
    ) -> Problem:
        """`fixed` is a first step that has already been decided."""
        site, limits = self.site, step_limits(self.site, state)
        if fixed:
            units = zip(limits.offers, points_of(site, limits, fixed), strict=True)
            limits = limits.with_offers([offer.only(point) for offer, point in units])
        horizon, unbalance_inputs = self._horizon(state.in_force(), limits, outlook)
        series = horizon.series
        dearest_price = horizon.dearest_price
        tie_cost = TIE_SHARE_OF_PRICE * self._steers * dearest_price * horizon.hours
        inputs: Fields = {
            "hours": horizon.hours,
            "doubt_cost": 0.0,
            "trust_cost": 0.0,
            "tie_cost": tie_cost,
            "load_kw": series.load_kw,
            "needs_former": bool(limits.forming_generators),
            **unbalance_inputs,
        }
        if self._join:
            price = np.abs(series.import_price).mean() or self._dearest_own_price
            lead = np.sqrt(horizon.edges_hours[:-1] / self._most_hours).clip(max=1)
            per_kw = DOUBT_SHARE_OF_PRICE * price * horizon.hours
            inputs |= {"doubt_cost": per_kw * lead, "trust_cost": per_kw * (1 - lead)}
        if limits.joint:
            inputs["negative_load_kw"] = np.maximum(0.0, -series.load_kw)
        if site.flexible_loads:
            inputs |= self._set_point_inputs(state, limits)
        for kind in limits.kinds:
            inputs |= kind.inputs(site, state.in_force(), limits.by_kind[kind.key], horizon)
        if self.steps > 1:
            inputs |= soft_limit_inputs(site, horizon)
        inputs.update(critic_inputs or {})
        paths = self.model.paths(inputs, len(outlook.chances))
        scale = OBJECTIVE_PER_KW / (dearest_price * (limits.hours if self.steps == 1 else site.step_hours))
        paths.cost *= scale
        paths.offset *= scale
        if self._join:
            form = self._join(paths, outlook.chances, self.model.last_index > len(outlook.hours))
        else:
            form = ExtensiveForm.of_one(self.model.only_path(paths))
        return Problem(form, scale, state, limits, horizon, outlook.chances, len(outlook.hours))

    def _set_point_inputs(self, state: State, limits: Limits) -> Fields:
        bursts = any(offer.burst > 1 and offer.may_run for offer in limits.offers)
        price = OVERLOAD_FACTOR * (self.site.unbalance_cost_per_kwh + self._forcing_cost)
        return {
            "set_point_factor": [offer.burst * offer.switched * bursts for offer in limits.offers],
            "beyond_steady_kw": state.load_kw - steady_span(limits.offers, limits.joint).high_kw,
            "overload_kw.upper": forced_excess_kw(limits),
            "overload_kw.cost": price * limits.hours * self._steers,
            "set_points.applies": [bursts and limits.is_on_grid, bursts and not limits.is_on_grid],
        }

    def _horizon(self, state: State, limits: Limits, outlook: Outlook) -> tuple[Horizon, Fields]:
        """Also the bounds on the unbalance, which is never traded for cost."""
        site, stages, scenarios = self.site, len(outlook.hours), len(outlook.chances)
        hours, readings = np.full(self.steps, site.step_hours), np.zeros((len(SERIES), scenarios, self.steps))
        hours[0], hours[1 : 1 + stages] = limits.hours, outlook.hours
        readings[:, :, 0], readings[:, :, 1 : 1 + stages] = np.array(state.readings)[:, None], outlook.series
        series, edges_hours = Series(*readings), np.concatenate([[0.0], hours.cumsum()])
        on_grid = np.full((scenarios, self.steps), state.grid.available and site.grid is not None)
        ratings: Ratings = {}
        kept = ratings
        unserved_kw: Array = np.zeros((scenarios, self.steps))
        surplus_kw = unserved_kw
        if self.steps > 1:
            edges_s = (state.time.timestamp() + 3600 * edges_hours).round(3)
            edges_s[0] = state.time.timestamp()
            if outlook.grid_up is not None:
                on_grid[:, 1 : 1 + stages], state = outlook.grid_up, with_grid(state, True)
            # A window that overlaps a later stage holds for all of it. In the first it must have begun.
            times_s = edges_s[:-1], np.append(edges_s[0], edges_s[2:])
            ratings = kept = state.ratings_at(site, *times_s)
            if any(window.unless_needed for window in state.limits_ahead):
                ratings = eased(kept, state.ratings_at(site, *times_s, if_needed=True))
            on_grid[:, 1:] = (ratings["on_grid"][0, 1:] > 0) & (outlook.grid_up is None or on_grid[:, 1:])
            passed_kw = np.minimum(series.pv_kw, site.pv.inverter_kw or np.inf)
            unserved_kw = surplus_kw = np.abs(series.load_kw) + series.pv_kw + site.supply_kw
            if self._join:
                unserved_kw = series.load_kw - passed_kw - ratings["import_kw"] * on_grid
                surplus_kw = passed_kw * (not site.pv.curtailable) + ratings["generator_kw"].sum(axis=0)
                surplus_kw = surplus_kw - series.load_kw - ratings["export_kw"] * on_grid
        bounds = {"unserved_kw.upper": unserved_kw.clip(min=0), "surplus_kw.upper": surplus_kw.clip(min=0)}
        for each in bounds.values():
            each[:, 0] = least_unbalance_kw(limits, state.load_kw)
        forcing_cost = np.where((unserved_kw[:, 1 : 1 + stages] > 0).any(axis=1), 0.0, self._forcing_cost)
        horizon = Horizon(
            self.steps, site.step_hours, self._most_hours, hours, edges_hours, series, on_grid, ratings,
            outlook.expected, self._steers, forcing_cost, self._join is not None,
            max(self._dearest_own_price, np.abs(readings[2:]).max()), kept,
        )  # fmt: skip
        return horizon, bounds

    def _first(self, form: ExtensiveForm, name: str) -> Indices:
        """By unit: the program's columns of a variable in the first step."""
        columns = self.model.columns[name]
        return np.atleast_1d(form.column_of[0, columns[..., 0] if columns.ndim else columns])

    def _solve_with_reserve(self, form: ExtensiveForm, solve_limits: SolveLimits, solve_: Solve) -> Solution:
        """With no room for a miss, the cause is the reserve, or rounding where every unit is at a limit."""
        with suppress(InfeasibleError):
            return self._solve_in_one_direction(form, solve_limits, solve_)
        program = form.program
        pv, *unbalance, miss = (
            self._first(form, name)[0] for name in ("pv_kw", "unserved_kw", "surplus_kw", "reserve_miss_kw")
        )
        size_kw = self.site.supply_kw + self.site.reserve_kw + program.upper[pv]
        rounding_kw = ROUNDING_SHARE * (size_kw + program.upper[unbalance[0]])
        program.upper[unbalance] += rounding_kw + SMALLEST_COEFFICIENT * len(self.site.batteries)
        if self.site.reserve_kw and not program.upper[miss]:
            program.upper[miss] = self.site.reserve_kw + rounding_kw
            only_the_miss = np.zeros_like(program.cost)
            only_the_miss[miss] = 1.0
            least = solve(
                replace(program, cost=only_the_miss, offset=0.0), replace(solve_limits, relative_gap=0.0)
            )
            program.upper[miss] = max(0.0, least.objective) + rounding_kw
        return self._solve_in_one_direction(form, solve_limits, solve_)

    def _solve_in_one_direction(
        self, form: ExtensiveForm, solve_limits: SolveLimits, solve_: Solve
    ) -> Solution:
        """Charging while discharging seldom pays, so such a binary is enforced only once that is seen."""
        program = form.program
        for binary, _, _ in self._either_or:
            program.integer[self._first(form, binary)] = 0
        solution = solve_(program, solve_limits)
        for binary, *flows in self._either_or:
            if all((solution.values[self._first(form, name)] > IDLE_KW).any() for name in flows):
                program.integer[self._first(form, binary)] = 1
                solution = solve_(replace(program, start=solution.basis), solve_limits)
        return solution

    def _decision(self, problem: Problem, solution: Solution) -> Decision:
        def first(name: str) -> list[float]:
            return list(solution.values[self._first(problem.form, name)].tolist())

        limits = problem.limits
        solved = [point for kind in limits.kinds for point in kind.solved(first)]
        # Without the solver's rounding noise, and without a negative zero.
        points = [
            (
                on := is_on or not offer.may_stop,
                (offer.running if on else IDLE).clip(round(power_kw, 8)) + 0.0,
            )
            for offer, (is_on, power_kw) in zip(limits.offers, solved, strict=True)
        ]
        return decision_of(self.site, problem.state, limits, points)
