"""A cost that no schedule can beat, in time that grows in step with the period's length.

A run is cut into windows of a few days, each one a problem of the site's own formulation. Each period of a
demand charge is a small problem too. One LP links them by stored energy, jobs under way, and the peaks. Where
nothing is integer, that LP's optimum is the bound. Otherwise the links are priced at their duals (a
Lagrangian relaxation), and each part is solved alone as a MIP. At any prices, the parts' optima add up to a
lower bound. A period with tiers stays linked to its windows, as prices would smooth a tier's jump away.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gridhelm.assets.demand_charge import charges_at
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.compiler import Program
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits, linear_optimum, solve
from gridhelm.plant.site import DemandCharge
from gridhelm_training.backtest.bound_bill import PeriodBill, period_bill
from gridhelm_training.backtest.bound_window import Window, window_problem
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


class Link(NamedTuple):
    """A column of one part equals one of another part, or is at most that."""

    part: int
    column: int
    other_part: int
    other_column: int
    is_equal: bool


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
    windows, groups = [], list[Hashable]()
    for group, rows in _cut(timeline, block):
        windows.append(window_problem(timeline, rows, block.run))
        groups.append(group or len(groups))
    scale = min(window.scale for window in windows)
    parts = [_scaled(window.problem, scale / window.scale) for window in windows]
    links = [
        Link(w, end, w + 1, start, is_equal=True)
        for w, (before, after) in enumerate(pairwise(windows))
        for end, start in zip(before.ends.tolist(), after.starts.tolist(), strict=True)
    ]
    for bill, first_window in _bills(timeline, block, windows, links):
        parts.append(_scaled(bill.problem, scale))
        groups.append(groups[first_window] if bill.problem.integer.any() else len(groups))
    relaxed, duals = linear_optimum(_joined(dict(enumerate(parts)), links))
    if not any(part.integer.any() for part in parts):
        return relaxed / scale
    members, kept = defaultdict[Hashable, dict[int, Program]](dict), defaultdict[Hashable, list[Link]](list)
    for position, group in enumerate(groups):
        members[group][position] = parts[position]
    for link, dual in zip(links, duals[len(duals) - len(links) :], strict=True):
        if groups[link.part] == groups[link.other_part]:
            kept[groups[link.part]].append(link)
        else:
            parts[link.part].cost[link.column] -= dual
            parts[link.other_part].cost[link.other_column] += dual
    return (
        sum(_lower_bound(_joined(own, kept[group]), solve_limits) for group, own in members.items()) / scale
    )


def _cut(timeline: Timeline, block: Block) -> Iterator[tuple[Hashable, range]]:
    """The windows' rows, each with its periods of the charges with tiers."""
    site = timeline.site
    length = max(WINDOW_STEPS, SHORTEST_WINDOW_DAYS * site.steps_per_day)
    tiered = [charge for charge in site.demand_charges if charge.tiers]

    def periods_of(row: int) -> Hashable:
        """A ratchet joins all its periods."""
        return tuple(c.ratchet_share or c.period_of(site.zone, timeline.time(row)) for c in tiered)

    for stretch in block.stretches:
        for periods, own in groupby(stretch, periods_of):
            rows = list(own)
            for first in range(rows[0], rows[-1] + 1, length):
                yield periods, range(first, min(first + length, rows[-1] + 1))


def _bills(
    timeline: Timeline, block: Block, windows: list[Window], links: list[Link]
) -> list[tuple[PeriodBill, int]]:
    """Each with its first window. They follow the windows as parts, and their links are added to `links`."""
    site, bills, places = timeline.site, list[tuple[PeriodBill, int]](), dict[tuple[int, datetime], int]()
    for w, window in enumerate(windows):
        for c, time, column in window.peaks:
            charge = site.demand_charges[c]
            start = charge.period_of(site.zone, time)[0]
            if (place := places.setdefault((c, start), len(bills))) == len(bills):
                bills.append((period_bill(site, charge), w))
            day = (time.astimezone(site.zone).date() - start.astimezone(site.zone).date()).days
            peak = bills[place][0].peaks[day if charge.mean_of_days > 1 else 0]
            links.append(Link(w, column, len(windows) + place, peak, is_equal=False))
    for (c, start), place in places.items():
        charge = site.demand_charges[c]
        if charge.ratchet_share and _is_billed(timeline, block, charge, start):
            since, bill = charge.bears_on_since(site.zone, start), bills[place][0]
            links += (
                Link(
                    len(windows) + earlier,
                    bills[earlier][0].own,
                    len(windows) + place,
                    bill.earlier,
                    is_equal=False,
                )
                for (other, then), earlier in places.items()
                if other == c and since <= then < start
            )
    return bills


def _is_billed(timeline: Timeline, block: Block, charge: DemandCharge, start: datetime) -> bool:
    """Whether a whole interval of that period lies in the charge's window and in the block."""
    site, length = timeline.site, timedelta(minutes=timeline.site.interval_minutes)
    end = charge.period_of(site.zone, start)[1]
    for since, until in map(timeline.period, block.stretches):
        time = site.start_of(max(since, start), site.interval_minutes)
        while time + length <= min(until, end):
            if charge.applies(site, time):
                return True
            time += length
    return False


def _scaled(problem: Program, factor: float) -> Program:
    return replace(problem, cost=problem.cost * factor, offset=problem.offset * factor)


def _joined(parts: dict[int, Program], links: list[Link]) -> Program:
    """The parts side by side, and last a row `column − other column` for each link."""
    problems, count = list(parts.values()), len(links)
    firsts = dict(zip(parts, np.cumsum([0, *(len(each.cost) for each in problems)]).tolist(), strict=False))
    linked = [
        (firsts[each.part] + each.column, firsts[each.other_part] + each.other_column) for each in links
    ]
    columns = [problem.row_columns + firsts[position] for position, problem in parts.items()]
    entries = [*(np.diff(problem.row_starts) for problem in problems), np.full(count, 2)]

    def of(field: str, more: ArrayLike = ()) -> Array:
        return np.concatenate([*(getattr(problem, field) for problem in problems), more])

    return Program(
        offset=sum(problem.offset for problem in problems),
        cost=of("cost"),
        lower=of("lower"),
        upper=of("upper"),
        row_lower=of("row_lower", [0.0 if link.is_equal else -math.inf for link in links]),
        row_upper=of("row_upper", np.zeros(count)),
        coefficients=of("coefficients", np.tile([1.0, -1.0], count)),
        row_starts=np.cumsum(np.concatenate([[0], *entries]), dtype=np.int32),
        row_columns=np.concatenate([*columns, np.ravel(linked)]).astype(np.int32),
        integer=of("integer").astype(np.int32),
    )


def _lower_bound(problem: Program, solve_limits: SolveLimits) -> float:
    try:
        lower_bound = solve(problem, solve_limits).lower_bound
    except NoSolutionError:
        lower_bound = -math.inf
    return linear_optimum(problem)[0] if lower_bound == -math.inf else lower_bound
