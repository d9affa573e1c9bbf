"""A cost that no schedule can beat, in time that grows in step with the period's length.

A run is cut into windows of a few days, each one a problem of the site's own formulation. One LP joins them
by what the plant carries over each cut: stored energy, jobs under way, and the peaks so far. Where nothing is
integer, that LP's optimum is the bound. Otherwise each window is solved alone as a MIP, buying what it
starts with at the price for which the window before it sells. Whatever those prices are, the payments cancel
for a real schedule, so the windows' optima add up to a lower bound. The LP's duals make it a tight one.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gridhelm.assets.demand_charge import charges_at
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.compiler import Program
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits, linear_optimum, solve
from gridhelm_training.backtest.bound_window import Window, links, window_problem
from gridhelm_training.timeline import Timeline

WINDOW_STEPS = 400
SHORTEST_WINDOW_DAYS = 4
BLOCK_STEPS = 40_000
"""About the most that one LP joins. A later block starts with its batteries filled for nothing."""
LOADS_AS_LARGE_AS_THE_REST = 10
"""So many flexible loads double an LP's size, and so halve a block."""


@dataclass(frozen=True, slots=True)
class Block:
    stretches: list[range]
    run: list[range]


def blocks(timeline: Timeline, run: list[range]) -> Iterator[Block]:
    """Each holds whole billing periods."""
    rows = np.concatenate([np.arange(each.start, each.stop) for each in run])
    period = np.arange(len(rows))
    if timeline.site.demand_charges:
        times_s = timeline.origin.timestamp() + 60.0 * timeline.site.step_minutes * timeline.steps[rows]
        ends_s = charges_at(timeline.site, times_s).period_end_s
        longest = min(ends_s, key=lambda each: len(np.unique(each)))
        period = np.searchsorted(longest, longest)
    steps = BLOCK_STEPS // (1 + len(timeline.site.flexible_loads) // LOADS_AS_LARGE_AS_THE_REST)
    # `period` is where each row's period starts, counted in rows of the run.
    for part in np.split(rows, np.flatnonzero(np.diff(period // steps)) + 1):
        within = (range(max(each.start, part[0]), min(each.stop, part[-1] + 1)) for each in run)
        yield Block([each for each in within if each], run)


def block_bound(timeline: Timeline, block: Block, solve_limits: SolveLimits) -> float:
    length = max(WINDOW_STEPS, SHORTEST_WINDOW_DAYS * timeline.site.steps_per_day)
    windows = [
        window_problem(timeline, stretch[first : first + length], block.run)
        for stretch in block.stretches
        for first in range(0, len(stretch), length)
    ]
    cuts = [links(*pair) for pair in pairwise(windows)]
    relaxed, prices = _joined_optimum(windows, cuts)
    if not any(window.problem.integer.any() for window in windows):
        return relaxed
    for (before, after), (ends, starts), each in zip(pairwise(windows), cuts, prices, strict=True):
        before.problem.cost[ends] -= each * before.scale
        after.problem.cost[starts] += each * after.scale
    return sum(_lower_bound(window.problem, solve_limits) / window.scale for window in windows)


def _joined_optimum(windows: list[Window], cuts: list[tuple[Indices, Indices]]) -> tuple[float, list[Array]]:
    """The LP of all windows side by side, with a row `end − start = 0` for each link, and its duals."""
    problems, scale = [window.problem for window in windows], min(window.scale for window in windows)
    firsts = np.cumsum([0, *(len(problem.cost) for problem in problems)])
    pairs = [
        np.column_stack([firsts[w] + ends, firsts[w + 1] + starts]) for w, (ends, starts) in enumerate(cuts)
    ]
    count = sum(map(len, pairs))
    columns = [problem.row_columns + first for problem, first in zip(problems, firsts, strict=False)]
    entries = [*(np.diff(problem.row_starts) for problem in problems), np.full(count, 2)]
    joined = Program(
        offset=sum(window.problem.offset * scale / window.scale for window in windows),
        cost=np.concatenate([window.problem.cost * scale / window.scale for window in windows]),
        lower=np.concatenate([problem.lower for problem in problems]),
        upper=np.concatenate([problem.upper for problem in problems]),
        row_lower=np.concatenate([*(problem.row_lower for problem in problems), np.zeros(count)]),
        row_upper=np.concatenate([*(problem.row_upper for problem in problems), np.zeros(count)]),
        coefficients=np.concatenate([*(each.coefficients for each in problems), np.tile([1.0, -1.0], count)]),
        row_starts=np.cumsum(np.concatenate([[0], *entries]), dtype=np.int32),
        row_columns=np.concatenate([*columns, *(each.ravel() for each in pairs)]).astype(np.int32),
        integer=np.zeros(firsts[-1], np.int32),
    )
    optimum, duals = linear_optimum(joined)
    edges = len(duals) - count + np.cumsum([0, *map(len, pairs)])
    return optimum / scale, [duals[first:end] / scale for first, end in pairwise(edges)]


def _lower_bound(problem: Program, solve_limits: SolveLimits) -> float:
    try:
        lower_bound = solve(problem, solve_limits).lower_bound
    except NoSolutionError:
        lower_bound = -math.inf
    return linear_optimum(problem)[0] if lower_bound == -math.inf else lower_bound
