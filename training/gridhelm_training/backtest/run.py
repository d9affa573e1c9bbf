"""Running policies and the bound over stretches of a history."""

import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import pandas as pd
from joblib import Parallel, delayed

from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.errors import InputError
from gridhelm_training.backtest.bound import Window, window_bound, windows
from gridhelm_training.backtest.progress import Advance, progress_bar
from gridhelm_training.backtest.results import BOUND, Backtest, step_table, sum_up
from gridhelm_training.closed_loop import Policy, Step, drive
from gridhelm_training.timeline import Timeline

BOUND_SOLVE_LIMITS = SolveLimits(relative_gap=1e-3, most_nodes=1)
PROGRESS_EVERY_S = 0.2


def backtest(
    timeline: Timeline,
    policies: Mapping[str, Policy],
    stretches: list[range] | None = None,
    *,
    bound: bool = True,
    workers: int = 1,
    progress: bool = False,
) -> Backtest:
    """Each stretch starts from a cold plant, and earlier rows are its past. The default is every row.

    With more than one worker, each stretch is run by a pickled copy of its policy.
    """
    if BOUND in policies:
        raise InputError(f"'{BOUND}' names the perfect-foresight bound; give the policy another name")
    site, times = timeline.site, timeline.times()
    stretches = timeline.stretches() if stretches is None else stretches
    parts = [window for rows in stretches for window in windows(site, rows)] if bound else []
    with progress_bar((len(policies) + bound) * sum(map(len, stretches)), shown=progress) as advance:
        # Policies go first: a stretch cannot be split, and the bound's windows fill the time beside it.
        jobs = [
            delayed(_run)(policy, timeline, rows, times[rows.start : rows.stop], advance)
            for policy in policies.values()
            for rows in stretches
        ]
        jobs += [delayed(_bound)(timeline, window, advance) for window in parts]
        done = iter(Parallel(workers, batch_size=1, max_nbytes=None)(jobs))
    steps = {name: list(islice(done, len(stretches))) for name in policies}
    least_cost = float(sum(done)) if bound else None
    results = {name: sum_up(site, tables, least_cost) for name, tables in steps.items()}
    step = pd.Timedelta(minutes=site.step_minutes)
    notes = [
        f"'{name}' broke a limit or left avoidable unbalance in {result.faults:,} steps, "
        "which the service would have refused."
        for name, result in results.items()
        if result.faults
    ]
    periods = [(times[rows[0]], times[rows[-1]] + step) for rows in stretches]
    return Backtest(site, periods, least_cost, results, steps, notes)


def _run(
    policy: Policy, timeline: Timeline, rows: range, times: pd.DatetimeIndex, advance: Advance
) -> pd.DataFrame:
    steps = _counted(drive(policy, timeline, rows), advance)
    return step_table(timeline.site, steps, times)


def _counted(steps: Iterable[Step], advance: Advance) -> Iterator[Step]:
    untold, told_at = 0, time.monotonic()
    for taken in steps:
        yield taken
        untold += 1
        if time.monotonic() - told_at > PROGRESS_EVERY_S:
            advance(untold)
            untold, told_at = 0, time.monotonic()
    advance(untold)


def _bound(timeline: Timeline, window: Window, advance: Advance) -> float:
    share = window_bound(timeline, window, BOUND_SOLVE_LIMITS)
    advance(len(window.rows))
    return share
