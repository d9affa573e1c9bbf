"""One training run: hold days out, learn, validate in closed loop, describe the result."""

import hashlib
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, cpu_count, delayed

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.registry.manifest import Score, Training, TrainingData, Validation
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import score, weights_policy
from gridhelm_training.learner import Learned, Learner, TrainingJob
from gridhelm_training.timeline import Timeline

VALIDATION_SHARE = 0.1
VALIDATION_STRETCH_DAYS = 4
MOST_VALIDATION_STRETCHES = 6
BOUND_SOLVE_LIMITS = SolveLimits(relative_gap=2e-3, most_nodes=1)


@dataclass(frozen=True)
class Trained:
    training: Training
    weights: Weights


def train(
    site: Site,
    history: pd.DataFrame,
    learner: Learner,
    *,
    jobs: pd.DataFrame | None = None,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Trained:
    """Touches no registry, so it can run on any machine."""
    timeline = Timeline.from_history(site, history, jobs)
    job = TrainingJob(timeline, *hold_out(timeline), seed, workers or cpu_count(), progress)
    learned = learner(job)
    training = Training(
        algorithm=learned.algorithm,
        seed=seed,
        settings=learned.settings,
        data=_describe(timeline, job.training),
        validation=_validate(job, learned),
        curves=learned.curves,
        trained_for=site,
        state_variables=[each.name for each in state_variables(site)],
    )
    return Trained(training, learned.weights)


def hold_out(timeline: Timeline) -> tuple[list[range], list[range]]:
    """Training and validation stretches. The latter are spread over the history, and include its end."""
    day = timeline.site.steps_per_day
    length = min(VALIDATION_STRETCH_DAYS * day, len(timeline) // 4)
    count = min(MOST_VALIDATION_STRETCHES, max(1, round(VALIDATION_SHARE * len(timeline) / length)))
    held = np.zeros(len(timeline), bool)
    gaps = np.array([stretch.stop for stretch in timeline.stretches()])
    for end in np.linspace(len(timeline), 0, count, endpoint=False).astype(int):
        # Ending at a gap that is near keeps both the held-out days and the rest in one piece.
        nearest = gaps[np.abs(gaps - end).argmin()]
        stop = nearest if abs(nearest - end) < length else end
        held[stop - length : stop] = True
    return timeline.stretches(np.flatnonzero(~held)), timeline.stretches(np.flatnonzero(held))


def _validate(job: TrainingJob, learned: Learned) -> Validation:
    timeline, stretches = job.timeline, job.validation
    results = Parallel(job.workers)(delayed(_scores)(timeline, rows, learned) for rows in stretches)
    model, myopic, bound = np.sum(results, axis=0).tolist()
    return Validation(
        days=sum(map(len, stretches)) / timeline.site.steps_per_day,
        model=Score(cost=model[0], unbalance_kwh=model[1]),
        myopic=Score(cost=myopic[0], unbalance_kwh=myopic[1]),
        bound=Score(cost=bound[0], unbalance_kwh=None),
    )


def _scores(timeline: Timeline, rows: range, learned: Learned) -> list[tuple[float, float]]:
    site = timeline.site
    model = weights_policy(site, learned.algorithm, learned.weights)
    scores = [score(policy, timeline, [rows]) for policy in (model, myopic_policy(site))]
    bound = perfect_foresight_bound(timeline, [rows], BOUND_SOLVE_LIMITS)
    return [*((each.cost, each.unbalance_kwh or 0.0) for each in scores), (bound, 0.0)]


def _describe(timeline: Timeline, stretches: list[range]) -> TrainingData:
    content = timeline.origin.isoformat().encode() + timeline.steps.tobytes() + timeline.values.tobytes()
    return TrainingData(
        fingerprint=hashlib.sha256(content).hexdigest(),
        rows=len(timeline),
        periods=[timeline.period(rows) for rows in stretches],
        ranges={
            name: (float(column.min()), float(column.max()))
            for name, column in zip(SERIES, timeline.values.T, strict=True)
        },
    )
