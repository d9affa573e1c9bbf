"""Solving a Program on HiGHS. Each solve starts cold, so its answer never depends on earlier ones."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import highspy
import numpy as np

from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.compiler import Program

MOST_BINARIES_TO_BRANCH = 24
MOST_NODES_TO_BRANCH = 400
MOST_LOADS_TO_PROVE = 5
LEAST_NODES_AFTER_ROUNDING, LOAD_NODES_AFTER_ROUNDING = 12, 500
"""Which of many like loads run is a knapsack with many near ties, so it is rounded and searched briefly.
The second number is shared among the loads, as each makes a node dearer."""
SEMI_CONTINUOUS = int(highspy.HighsVarType.kSemiContinuous)
INTEGRALITY_TOLERANCE = 1e-9
LARGEST_UNSCALED = 2000.0
EQUILIBRATE, DEVEX = 2, 1

_STATUS = highspy.HighsModelStatus
_per_thread = threading.local()


class NoSolutionError(Exception):
    """The solver found no feasible point."""


class InfeasibleError(NoSolutionError):
    """There is no feasible point."""


@dataclass(frozen=True, slots=True)
class SolveLimits:
    deadline: float = math.inf
    """On the clock of time.monotonic."""
    relative_gap: float = 1e-6
    most_nodes: int = 2**31 - 1
    """Unlike a deadline, this stops at the same point on every machine."""

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())


UNTIL_PROVED = SolveLimits()


@dataclass(frozen=True, slots=True)
class Solution:
    values: Array
    objective: float
    lower_bound: float
    proved: bool
    row_duals: Array | None = None
    """Of the LP that is left when every switch is set."""
    basis: highspy.HighsBasis | None = None
    """Of that LP. From it, the same problem with other bounds or costs is solved in a few steps."""


def solve(problem: Program, solve_limits: SolveLimits = UNTIL_PROVED) -> Solution:
    binaries = np.flatnonzero(problem.integer & (problem.lower < problem.upper)).astype(np.int32)
    if len(binaries) > MOST_BINARIES_TO_BRANCH:
        return solve_by_branch_and_cut(problem, solve_limits)
    best, finished = _branch(problem, binaries, solve_limits)
    if finished and best is None:
        raise InfeasibleError("no decision keeps every limit")
    if best is not None and (finished or _is_rounded(problem)):
        return best if finished else replace(best, proved=False)
    if best is not None and (
        not solve_limits.seconds_left or solve_limits.most_nodes <= MOST_NODES_TO_BRANCH
    ):
        return replace(best, lower_bound=-math.inf, proved=False)
    return solve_by_branch_and_cut(problem, solve_limits, start=best.values if best else None)


def relaxation(problem: Program, solve_limits: SolveLimits = UNTIL_PROVED) -> highspy.Highs:
    """This thread's LP solver, loaded with the problem less its integrality, until the next call."""
    if not hasattr(_per_thread, "highs"):
        _per_thread.highs = _new_highs()
        # On a small LP it costs more than it saves.
        _per_thread.highs.setOptionValue("presolve", "off")
        _per_thread.highs.setOptionValue("simplex_dual_edge_weight_strategy", DEVEX)
    highs: highspy.Highs = _per_thread.highs
    # Scaling is a third of a warm solve, and only a site of many megawatts needs it.
    is_large = np.abs(problem.coefficients).max(initial=0) > LARGEST_UNSCALED
    highs.setOptionValue("simplex_scale_strategy", EQUILIBRATE if is_large else 0)
    # For an LP the limit counts over the instance's whole life.
    highs.setOptionValue("time_limit", highs.getRunTime() + solve_limits.seconds_left)
    _load(highs, problem, np.zeros_like(problem.integer))
    if problem.start is not None:
        highs.setBasis(problem.start)
    return highs


def linear_optimum(problem: Program) -> tuple[float, Array]:
    """The optimum and the rows' duals of a large problem less its integrality. Presolve pays here."""
    highs = _new_highs()
    _load(highs, problem, np.zeros_like(problem.integer))
    highs.run()
    if (status := highs.getModelStatus()) != _STATUS.kOptimal:
        raise NoSolutionError(highs.modelStatusToString(status))
    return highs.getObjectiveValue(), np.array(highs.getSolution().row_dual)


def solve_by_branch_and_cut(
    problem: Program, solve_limits: SolveLimits, start: Array | None = None
) -> Solution:
    highs = _new_highs()
    highs.setOptionValue("mip_heuristic_run_feasibility_jump", False)
    highs.setOptionValue("mip_rel_gap", solve_limits.relative_gap)
    highs.setOptionValue("mip_max_nodes", solve_limits.most_nodes)
    highs.setOptionValue("time_limit", solve_limits.seconds_left)
    kinds, lower, loads = problem.integer.copy(), problem.lower.copy(), _semi_continuous(problem)
    kinds[loads], lower[loads] = SEMI_CONTINUOUS, _least_on(problem, loads)
    _load(highs, replace(problem, lower=lower), kinds)
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start.astype(float))
    highs.run()
    status, info = highs.getModelStatus(), highs.getInfo()
    if info.primal_solution_status != int(highspy.SolutionStatus.kSolutionStatusFeasible):
        error = InfeasibleError if status == _STATUS.kInfeasible else NoSolutionError
        raise error(highs.modelStatusToString(status))
    # A binary within HiGHS's tolerance of 0 still lets some power through: fix it, and solve the rest.
    values, objective = np.array(highs.getSolution().col_value), info.objective_function_value
    lower, upper = (
        np.where(problem.integer, values.round(), ends) for ends in (problem.lower, problem.upper)
    )
    on = values[loads] > _least_on(problem, loads) / 2
    lower[loads], upper[loads] = _least_on(problem, loads) * on, upper[loads] * on
    exact, _ = _branch(replace(problem, lower=lower, upper=upper), np.zeros(0, np.int32), UNTIL_PROVED)
    found = exact or Solution(values, objective, objective, proved=False)
    proved = status == _STATUS.kOptimal and not len(_stepped(problem))
    # HiGHS leaves its MIP bound unset when nothing is integer.
    lower_bound = info.mip_dual_bound if kinds.any() else found.objective if proved else -math.inf
    return replace(found, lower_bound=lower_bound, proved=proved)


def _semi_continuous(problem: Program) -> Indices:
    """The columns that are still free to be 0, or at least their `least_on`."""
    if problem.least_on is None:
        return np.zeros(0, np.int32)
    return np.flatnonzero((problem.lower < problem.least_on) & (problem.upper > 0)).astype(np.int32)


def _stepped(problem: Program) -> Indices:
    if problem.step is None:
        return np.zeros(0, np.int32)
    return np.flatnonzero((problem.step > 0) & (problem.lower < problem.upper)).astype(np.int32)


def _is_rounded(problem: Program) -> bool:
    return len(_semi_continuous(problem)) > MOST_LOADS_TO_PROVE or len(_stepped(problem)) > 1


def _neighbours(values: Array, least: Array, step: Array, upper: Array) -> tuple[Array, Array]:
    """The nearest allowed values below and above."""
    steps = np.floor((values - least) / np.where(step, step, 1) + INTEGRALITY_TOLERANCE)
    below = np.where((step > 0) & (values < upper), least + steps * step, values)
    return below * (values >= least), np.where(values < least, least, np.minimum(below + step, upper))


def _least_on(problem: Program, loads: Indices) -> Array:
    return np.zeros(0) if problem.least_on is None else problem.least_on[loads]


def _branch(problem: Program, binaries: Indices, solve_limits: SolveLimits) -> tuple[Solution | None, bool]:
    """Depth-first on a warm LP: with few binaries it ends before HiGHS's MIP solver has set itself up.

    Each branch keeps a column below or above a gap: from 0 to its least value when on, or between two steps.
    """
    highs, loads = relaxation(problem, solve_limits), np.union1d(_semi_continuous(problem), _stepped(problem))
    columns, least = binaries, np.ones(len(binaries))
    if len(loads):
        columns, least = np.concatenate([columns, loads]), np.concatenate([least, _least_on(problem, loads)])
    step = np.zeros(len(columns)) if problem.step is None else problem.step[columns]
    dives, last_node = _is_rounded(problem), MOST_NODES_TO_BRANCH
    best, cutoff, lowest_leaf = None, math.inf, math.inf
    nodes = [(-math.inf, problem.lower[columns], problem.upper[columns])]
    for visited in range(min(solve_limits.most_nodes, MOST_NODES_TO_BRANCH)):
        while nodes and nodes[-1][0] >= cutoff:
            lowest_leaf = min(lowest_leaf, nodes.pop()[0])
        if not nodes or visited > last_node:
            break
        _, lower, upper = nodes.pop()
        if visited:
            highs.changeColsBounds(len(columns), columns, lower, upper)  # type: ignore[arg-type]
        highs.run()
        status = highs.getModelStatus()
        if status == _STATUS.kInfeasible:
            continue
        if status != _STATUS.kOptimal:
            return best, False
        objective = highs.getObjectiveValue()
        if objective >= cutoff:
            lowest_leaf = min(lowest_leaf, objective)
            continue
        solved = highs.getSolution()
        values = np.array(solved.col_value)
        chosen = values[columns].clip(lower, upper)
        below, above = _neighbours(chosen, least, step, upper)
        gaps = np.minimum(chosen - below, above - chosen)
        if not len(columns) or gaps.max() <= INTEGRALITY_TOLERANCE:
            cutoff = objective - solve_limits.relative_gap * abs(objective)
            best = Solution(values, objective, objective, True, np.array(solved.row_dual), highs.getBasis())
            if dives:
                more = max(LEAST_NODES_AFTER_ROUNDING, LOAD_NODES_AFTER_ROUNDING // len(loads))
                last_node = min(last_node, visited + more)
            continue
        split = (
            gaps[: len(binaries)] if gaps[: len(binaries)].max(initial=0) > INTEGRALITY_TOLERANCE else gaps
        ).argmax()
        on, off = (objective, lower.copy(), upper), (objective, lower, upper.copy())
        on[1][split], off[2][split] = above[split], below[split]
        nodes += [off, on] if 2 * chosen[split] > below[split] + above[split] else [on, off]
        if dives and best is None and split >= len(binaries):
            # Loads that run stay on, and all else is rounded down: less load nearly always keeps every limit.
            rounded = np.where(above - chosen <= INTEGRALITY_TOLERANCE, above, below)
            is_free = (rounded > 0) & (step == 0)
            low, high = np.where(is_free, [np.maximum(lower, least), upper], rounded)
            nodes.append((objective, low, high))
    if best is not None:
        best = replace(best, lower_bound=min(best.objective, lowest_leaf, *(bound for bound, _, _ in nodes)))
    return best, all(bound >= cutoff for bound, _, _ in nodes)


def _new_highs() -> highspy.Highs:
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("threads", 1)
    return highs


def _load(highs: highspy.Highs, problem: Program, integer: Indices) -> None:
    pass_model: Callable[..., highspy.HighsStatus] = highs.passModel
    status = pass_model(
        len(problem.cost), len(problem.row_lower), len(problem.coefficients),
        int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMinimize), problem.offset,
        problem.cost, problem.lower, problem.upper, problem.row_lower, problem.row_upper,
        problem.row_starts, problem.row_columns, problem.coefficients, integer,
    )  # fmt: skip
    if status == highspy.HighsStatus.kError:
        raise NoSolutionError("HiGHS refused the model's numbers")
