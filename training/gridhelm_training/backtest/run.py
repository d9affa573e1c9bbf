"""Running policies and the bound over stretches of a history."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise

import pandas as pd
from joblib import Parallel, delayed

from gridhelm.dispatch.solver import SolveLimits
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm_training.backtest.bill import period_shares
from gridhelm_training.backtest.bound import Block, block_bound, blocks
from gridhelm_training.backtest.progress import Advance, progress_bar
from gridhelm_training.backtest.results import BOUND, Backtest, Result, sum_up
from gridhelm_training.backtest.steps import step_table
from gridhelm_training.closed_loop import Policy, Step, play
from gridhelm_training.ems import EXACT, Ems
from gridhelm_training.timeline import Timeline

BOUND_SOLVE_LIMITS = SolveLimits(relative_gap=1e-3, most_nodes=1)
PROGRESS_EVERY_S = 0.2
NEARLY_WHOLE_PERIOD = 0.9


@dataclass(frozen=True)
class Trial:
    """A policy, with the conditions that it runs under."""

    policy: Policy
    ems: Ems = EXACT
    site: Site | None = None
    """Where that is not the timeline's, such as one with another battery."""


def backtest(
    timeline: Timeline,
    policies: Mapping[str, Policy | Trial],
    stretches: list[range] | None = None,
    *,
    bound: bool = True,
    workers: int = 1,
    progress: bool = False,
) -> Backtest:
    """Earlier rows are a stretch's past. The default is every row. The first policy's bill leads the reports.

    With more than one worker, each stretch is run by a pickled copy of its policy.
    """
    if BOUND in policies:
        raise InputError(f"'{BOUND}' names the perfect-foresight bound; give the policy another name")
    site, stretches = timeline.site, timeline.stretches() if stretches is None else stretches
    trials = {name: each if isinstance(each, Trial) else Trial(each) for name, each in policies.items()}
    runs = timeline.runs(stretches)
    with progress_bar((len(trials) + bound) * sum(map(len, stretches)), shown=progress) as advance:
        # Neither a run nor a block can be split, and the bound's are the longest.
        parts = [block for run in runs for block in blocks(timeline, run)] if bound else []
        jobs = [delayed(_bound)(timeline, block, advance) for block in parts]
        jobs += [delayed(_run)(trial, timeline, run, advance) for trial in trials.values() for run in runs]
        done = iter(Parallel(workers, batch_size=1, max_nbytes=None)(jobs))
    least_cost = float(sum(islice(done, len(parts)))) if bound else None
    tables = {name: list(islice(done, len(runs))) for name in trials}
    results = {
        name: sum_up(trial.site or site, tables[name], least_cost, str(trial.ems))
        for name, trial in trials.items()
    }
    steps = {name: list(by_stretch(pd.concat(each), stretches)) for name, each in tables.items()}
    periods = [(pd.Timestamp(start), pd.Timestamp(end)) for start, end in map(timeline.period, stretches)]
    notes = [*_part_periods(timeline, stretches), *_faults(results)]
    return Backtest(site, periods, least_cost, results, steps, notes)


def _run(trial: Trial, timeline: Timeline, run: list[range], advance: Advance) -> pd.DataFrame:
    timeline = replace(timeline, site=trial.site or timeline.site)
    return step_table(timeline, _counted(play(trial.policy, timeline, run, trial.ems), advance))


def _counted(steps: Iterable[Step], advance: Advance) -> Iterator[Step]:
    untold, told_at, row = 0, time.monotonic(), None
    for taken in steps:
        yield taken
        untold, row = untold + (taken.row != row), taken.row
        if time.monotonic() - told_at > PROGRESS_EVERY_S:
            advance(untold)
            untold, told_at = 0, time.monotonic()
    advance(untold)


def _bound(timeline: Timeline, block: Block, advance: Advance) -> float:
    share = block_bound(timeline, block, BOUND_SOLVE_LIMITS)
    advance(sum(map(len, block.stretches)))
    return share


def by_stretch(table: pd.DataFrame, stretches: list[range]) -> Iterator[pd.DataFrame]:
    return (table.iloc[first:end] for first, end in pairwise(accumulate(map(len, stretches), initial=0)))


def _part_periods(timeline: Timeline, stretches: list[range]) -> Iterator[str]:
    for charge in timeline.site.demand_charges:
        shares = period_shares(charge, timeline.site.zone, map(timeline.period, stretches))
        if part := sum(share < NEARLY_WHOLE_PERIOD for share in shares):
            yield (
                f"Demand charge '{charge.name}': {part:,} of {len(shares):,} periods were run only in part. "
                "Each is billed in full on that part's peak, so demand weighs more than in a whole period."
            )


def _faults(results: dict[str, Result]) -> Iterator[str]:
    for name, result in results.items():
        if result.faults:
            yield (
                f"'{name}' broke a limit or left avoidable unbalance in {result.faults:,} steps, "
                "which the service would have refused."
            )
