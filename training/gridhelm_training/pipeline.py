"""One training run: hold days out, learn, validate in closed loop, describe the result."""

import hashlib
from dataclasses import dataclass

import pandas as pd
from joblib import cpu_count

from gridhelm.dispatch.arrays import Weights
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.registry.manifest import Training, TrainingData
from gridhelm_training.learner import Learner, TrainingJob
from gridhelm_training.timeline import Timeline
from gridhelm_training.validation import hold_out, validate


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
    validated = validate(job, learned)
    training = Training(
        algorithm=learned.algorithm,
        seed=seed,
        settings=learned.settings,
        data=_describe(timeline, job.training),
        validation=validated.validation,
        curves=learned.curves,
        trained_for=site,
    )
    return Trained(training, validated.weights)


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
