"""MIP-DQN runs with the thesis's seeds, which keep their checkpoints in the case's folder."""

from benchmarks.case import Case
from gridhelm.dispatch.arrays import Weights
from gridhelm_training.dqn.learner import learn
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.learner import TrainingJob
from gridhelm_training.pipeline import hold_out
from gridhelm_training.timeline import Timeline

SEEDS = (1234, 2234, 3234, 4234, 5234)


def dqn_weights(case: Case, name: str, settings: DqnSettings, seed: int) -> Weights:
    """Trains only what the checkpoint of that name still lacks."""
    case.scratch.mkdir(parents=True, exist_ok=True)
    timeline = Timeline.from_history(case.site, case.training_days)
    job = TrainingJob(timeline, *hold_out(timeline), seed, workers=1, progress=True)
    return learn(job, settings, case.scratch / f"{name}.checkpoint").weights
