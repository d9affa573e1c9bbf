import itertools
import time

import numpy as np
import pyomo.core as pyo
import pytest

from gridhelm.dispatch.compiler import CompiledModel, Program, parameter
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.dispatch.solver import (
    InfeasibleError,
    NoSolutionError,
    SolveLimits,
    solve,
    solve_by_branch_and_cut,
)
from tests.dispatch.random_cases import Cases


def knapsack(seed, items, room_share=0.5):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(10, 20, items)
    return Program(
        offset=3.0,
        cost=-sizes - rng.uniform(0, 2, items),
        lower=np.zeros(items),
        upper=np.ones(items),
        row_lower=np.array([-np.inf]),
        row_upper=np.array([room_share * sizes.sum()]),
        coefficients=sizes,
        row_starts=np.array([0, items], np.int32),
        row_columns=np.arange(items, dtype=np.int32),
        integer=np.ones(items, np.int32),
    )


def best_packing(problem):
    packings = np.array(list(itertools.product((0, 1), repeat=len(problem.cost))))
    fitting = packings[packings @ problem.coefficients <= problem.row_upper]
    return problem.offset + (fitting @ problem.cost).min()


@pytest.mark.parametrize("seed", range(15))
def test_own_branching_agrees_with_highs_on_random_sites(seed):
    cases = Cases(seed)
    planner = Planner(cases.site, 3)
    for _ in range(4):
        state = cases.state()
        later = Outlook.of_steps(cases.site, np.array([cases.readings(), cases.readings()]))
        own, highs = (planner.plan(state, later, solve=way) for way in (solve, solve_by_branch_and_cut))
        noise = 1e-6 * cases.price * cases.size_kw
        assert own.proved
        assert own.objective == pytest.approx(highs.objective, rel=3e-6, abs=noise)
        assert own.lower_bound <= highs.objective + 1e-9 * abs(highs.objective) + noise


@pytest.mark.parametrize("items", [4, 9, 15])
@pytest.mark.parametrize("seed", range(3))
def test_the_optimum_is_that_of_enumeration(seed, items):
    problem = knapsack(seed, items)
    assert solve(problem).objective == pytest.approx(best_packing(problem))


@pytest.mark.parametrize(
    "solve_limits", [SolveLimits(relative_gap=0.05), SolveLimits(most_nodes=1), SolveLimits(most_nodes=30)]
)
@pytest.mark.parametrize("seed", range(3))
def test_less_effort_still_brackets_the_optimum(seed, solve_limits):
    problem = knapsack(seed, 12)
    found = solve(problem, solve_limits)
    assert found.lower_bound - 1e-9 <= best_packing(problem) <= found.objective + 1e-9


@pytest.mark.parametrize("way", [solve, solve_by_branch_and_cut])
def test_a_linear_program_is_its_own_bound_at_any_gap(way):
    problem = knapsack(0, 5, room_share=1.1)
    problem.integer[:] = 0
    assert way(problem, SolveLimits(relative_gap=0.1)).lower_bound == pytest.approx(3 + problem.cost.sum())


@pytest.mark.parametrize("items", [3, 30])
def test_no_feasible_point_is_said_to_be_so(items):
    with pytest.raises(InfeasibleError):
        solve(knapsack(0, items, room_share=-1))


def test_a_deadline_that_has_passed_is_no_proof_of_infeasibility():
    with pytest.raises(NoSolutionError) as caught:
        solve(knapsack(0, 15), SolveLimits(deadline=time.monotonic()))
    assert caught.type is NoSolutionError


def small_model(coefficient):
    m = pyo.ConcreteModel()
    m.p = parameter(range(2))
    m.x = pyo.Var(bounds=(m.p[0], 9))
    m.row = pyo.Constraint(expr=coefficient(m) * m.x + m.p[0] <= 4)
    m.objective = pyo.Objective(expr=(1 - m.p[1]) * m.x + 2 * m.p[0])
    return m


def test_parameters_reach_bounds_costs_and_coefficients():
    found = CompiledModel(small_model(lambda m: 2 + m.p[0] - 3 * m.p[1])).problem({"p": [5, 7]})
    numbers = found.offset, *found.cost, *found.lower, *found.upper, *found.coefficients, *found.row_upper
    assert numbers == (10, -6, 5, 9, -14, -1)


def test_a_product_of_parameters_is_refused():
    with pytest.raises(ValueError, match="not affine"):
        CompiledModel(small_model(lambda m: m.p[0] * m.p[1]))
