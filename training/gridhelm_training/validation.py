"""Holding days out of training, playing them, and keeping only as much of what was learned as helped."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from joblib import Parallel, delayed

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.site import Site
from gridhelm.registry.manifest import Score, Validation
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import Policy, day_one_policy, score, weights_policy
from gridhelm_training.learner import DAY_ONE, Learned, TrainingJob
from gridhelm_training.timeline import Timeline

VALIDATION_SHARE = 0.1
VALIDATION_STRETCH_DAYS = 4
MOST_VALIDATION_STRETCHES = 6
LEAST_WHOLE_MONTHS = 3
WHOLE_SHARE = 0.95
BOUND_SOLVE_LIMITS = SolveLimits(relative_gap=2e-3, most_nodes=1)
ALL, MYOPIC = "all", "myopic"
LONG_HISTORY_DAYS = 90
DOUBT = 0.15
"""A long history is trusted over a few held-out days, unless they show this much more regret."""
PEAK_DOUBT = 0.5
"""The same under a demand charge. A month has one peak, so its regret varies by a third from luck alone."""
PROOF = 0.05
"""The value network must show this much less, as it makes each solve larger."""


@dataclass(frozen=True)
class Validated:
    weights: Weights
    validation: Validation


def hold_out(timeline: Timeline) -> tuple[list[range], list[range]]:
    """Training and validation stretches. The latter are spread over the history, and include its end."""
    held = np.zeros(len(timeline), bool)
    for rows in _whole_periods(timeline) or _spread_days(timeline):
        held[rows.start : rows.stop] = True
    return timeline.stretches(np.flatnonzero(~held)), timeline.stretches(np.flatnonzero(held))


def _whole_periods(timeline: Timeline) -> list[range]:
    """Under a monthly or yearly demand charge, whole months, if the history can spare one."""
    site = timeline.site
    if not (long := [charge for charge in site.demand_charges if charge.period != "day"]):
        return []
    monthly, months = long[0].model_copy(update={"period": "month"}), []
    for (start, end), group in groupby(
        range(len(timeline)), lambda row: monthly.period_of(site.zone, timeline.time(row))
    ):
        rows = list(group)
        if len(rows) * site.step_minutes * 60 >= WHOLE_SHARE * (end - start).total_seconds():
            months.append(range(rows[0], rows[-1] + 1))
    if len(months) < LEAST_WHOLE_MONTHS:
        return []
    return [months[-1], months[len(months) // 2 - 1]][: 1 + (len(months) > 12)]


def _spread_days(timeline: Timeline) -> list[range]:
    length = min(VALIDATION_STRETCH_DAYS * timeline.site.steps_per_day, len(timeline) // 4)
    count = min(MOST_VALIDATION_STRETCHES, max(1, round(VALIDATION_SHARE * len(timeline) / length)))
    gaps, held = np.array([stretch.stop for stretch in timeline.stretches()]), []
    for end in np.linspace(len(timeline), 0, count, endpoint=False).astype(int):
        # Ending at a gap that is near keeps both the held-out days and the rest in one piece.
        nearest = gaps[np.abs(gaps - end).argmin()]
        stop = nearest if abs(nearest - end) < length else end
        held.append(range(stop - length, stop))
    return held


def validate(job: TrainingJob, learned: Learned) -> Validated:
    timeline, models = job.timeline, {**learned.simpler, ALL: learned.weights}
    players: dict[str, Callable[[Site], Policy]] = {DAY_ONE: day_one_policy, MYOPIC: myopic_policy}
    for name, weights in models.items():
        players[name] = partial(weights_policy, algorithm=learned.algorithm, weights=weights)
    runs = timeline.runs(job.validation)
    tasks = [delayed(_play)(timeline, run, player) for player in players.values() for run in runs]
    tasks += [delayed(_bound)(timeline, run) for run in runs]
    *played, bound = np.reshape(Parallel(job.workers)(tasks), (-1, len(runs), 2)).sum(axis=1).tolist()
    scores = {
        name: Score(cost=cost, unbalance_kwh=kwh) for name, (cost, kwh) in zip(players, played, strict=True)
    }
    steps_per_day = timeline.site.steps_per_day
    kept = worth_keeping(
        {name: scores[name].cost - bound[0] for name in models},
        training_days=sum(map(len, job.training)) / steps_per_day,
        doubt=PEAK_DOUBT if any(c.period != "day" for c in timeline.site.demand_charges) else DOUBT,
    )
    validation = Validation(
        days=sum(map(len, job.validation)) / steps_per_day,
        model=scores[kept],
        myopic=scores[MYOPIC],
        bound=Score(cost=bound[0], unbalance_kwh=None),
        day_one=scores[DAY_ONE],
        kept=kept,
    )
    return Validated(models[kept], validation)


def worth_keeping(regrets: dict[str, float], *, training_days: float, doubt: float = DOUBT) -> str:
    """`regrets` are by model, simplest first. Each is set against the best of the simpler ones."""
    kept, *richer = regrets
    for position, name in enumerate(richer):
        allowed = 1 - PROOF if position else 1 + doubt * (training_days >= LONG_HISTORY_DAYS)
        if regrets[name] <= allowed * min(list(regrets.values())[: position + 1]):
            kept = name
    return kept


def _play(timeline: Timeline, run: list[range], player: Callable[[Site], Policy]) -> tuple[float, float]:
    result = score(player(timeline.site), timeline, run)
    return result.cost, result.unbalance_kwh or 0.0


def _bound(timeline: Timeline, run: list[range]) -> tuple[float, float]:
    return perfect_foresight_bound(timeline, run, BOUND_SOLVE_LIMITS), 0.0
