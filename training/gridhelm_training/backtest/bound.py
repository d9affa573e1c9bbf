"""A cost that no schedule can beat, in time that grows in step with the period's length.

A long stretch is cut into windows. Each later window may begin in any state, but buys its stored energy
at the price for which the window before it sells. Whatever those prices are, the payments cancel for a
real schedule, so the windows' optima add up to a lower bound. Good prices, from an LP, make it a tight one.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.compiler import Program
from gridhelm.dispatch.planner import Planner
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits, relaxation, solve
from gridhelm.plant.limits import step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import cold_state
from gridhelm_training.timeline import Timeline

WINDOW_STEPS_WITH_GENERATORS = 400
WINDOW_STEPS_WITHOUT = 1500
SHORTEST_WINDOW_DAYS = 4


@dataclass(frozen=True, slots=True)
class Window:
    rows: range
    stretch: range


def windows(site: Site, stretch: range) -> list[Window]:
    usual = WINDOW_STEPS_WITH_GENERATORS if site.generators else WINDOW_STEPS_WITHOUT
    count = math.ceil(len(stretch) / max(usual, SHORTEST_WINDOW_DAYS * site.steps_per_day))
    edges = [stretch.start + len(stretch) * part // count for part in range(count + 1)]
    return [Window(range(start, stop), stretch) for start, stop in pairwise(edges)]


def window_bound(timeline: Timeline, window: Window, solve_limits: SolveLimits) -> float:
    """The window's share of its stretch's bound. Only the sum over a stretch means anything."""
    rows, stretch = window.rows, window.stretch
    planner, problem, scale = _problem(timeline, rows, stretch)
    soc = planner.model.columns["soc"].reshape(-1, planner.steps)
    if rows.start > stretch.start:
        problem.cost[soc[:, 0]] += scale * _soc_prices(timeline, rows.start, stretch)
    if rows.stop < stretch.stop:
        problem.cost[soc[:, -1]] -= scale * _soc_prices(timeline, rows.stop, stretch)
    try:
        lower_bound = solve(problem, solve_limits).lower_bound
    except NoSolutionError:
        lower_bound = -math.inf
    if lower_bound == -math.inf:
        problem.integer[:] = 0
        lower_bound = solve(problem).lower_bound
    return lower_bound / scale


def _soc_prices(timeline: Timeline, cut: int, stretch: range) -> Array:
    """What a whole unit of each battery's SOC is worth before row `cut`, by the LP of the days around it."""
    if not timeline.site.batteries:
        return np.zeros(0)
    reach = len(windows(timeline.site, stretch)[0].rows) // 2
    planner, problem, scale = _problem(timeline, range(cut - reach, cut + reach), stretch)
    highs = relaxation(problem)
    highs.run()
    # The SOC before the cut enters the next step's balance, whose dual is therefore its price.
    after_cut = planner.model.rows["soc_balance"].reshape(-1, planner.steps)[:, -reach]
    prices: Array = -np.array(highs.getSolution().row_dual)[after_cut] / scale
    return prices


def _problem(timeline: Timeline, rows: range, stretch: range) -> tuple[Planner, Program, float]:
    """From a cold plant at the stretch's start; elsewhere after an extra step that ends in any state."""
    is_cut = rows.start > stretch.start
    series = timeline.values[rows.start - is_cut : rows.stop]
    planner = _planner(timeline.site.model_dump_json(), len(series))
    state = cold_state(planner.site).with_readings(series[0].tolist())
    problem, scale = planner.problem(state, step_limits(planner.site, state), series[1:])
    columns = planner.model.columns
    # Not every policy puts the balance first, so the first step too may miss it at its price.
    most_unbalance_kw = abs(state.load_kw) + state.pv_kw + planner.site.supply_kw
    problem.upper[[columns["unserved_kw"][0], columns["surplus_kw"][0]]] = most_unbalance_kw
    problem.integer[columns["charging"]] = 0
    if is_cut:
        _drop_first_step(planner, problem)
    return planner, problem, scale


def _drop_first_step(planner: Planner, problem: Program) -> None:
    """Of the first step only the SOC remains, free of charge and of any rule but its range."""
    columns, steps = planner.model.columns, planner.steps
    per_step = [
        name for name, each in columns.items() if name not in ("soc", "later_start") and not len(each) % steps
    ]
    dropped = np.concatenate([columns[name][::steps] for name in per_step])
    rows = _entry_rows(problem)[np.isin(problem.row_columns, dropped)]
    problem.row_lower[rows], problem.row_upper[rows] = -math.inf, math.inf
    problem.cost[dropped] = problem.integer[dropped] = 0


def _entry_rows(problem: Program) -> Indices:
    return np.repeat(np.arange(len(problem.row_lower)), np.diff(problem.row_starts))


@lru_cache(maxsize=6)
def _planner(site_json: str, steps: int) -> Planner:
    """A stretch's windows come in a few lengths only, and compiling takes longer than an LP."""
    site = Site.model_validate_json(site_json).model_copy(update={"reserve_kw": 0.0})
    return Planner(site, steps, break_ties=False)
