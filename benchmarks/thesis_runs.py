"""MIP-DQN runs with the thesis's seeds, which keep their weights and checkpoints in the case's folder."""

import hashlib
import json

import safetensors.numpy

from benchmarks.case import Case
from gridhelm.dispatch.arrays import Weights
from gridhelm.registry.files import write_atomically
from gridhelm_training.dqn.checkpoint import origin_of
from gridhelm_training.dqn.learner import learn
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.learner import TrainingJob
from gridhelm_training.timeline import Timeline
from gridhelm_training.validation import hold_out

SEEDS = (1234, 2234, 3234, 4234, 5234)


def dqn_weights(case: Case, settings: DqnSettings, seed: int) -> Weights:
    """Runs that differ only in length share a checkpoint, so ask for the shorter first."""
    case.scratch.mkdir(parents=True, exist_ok=True)
    timeline = Timeline.from_history(case.site, case.training_days)
    job = TrainingJob(timeline, *hold_out(timeline), seed, workers=1, progress=True)
    run = hashlib.sha256(json.dumps(origin_of(job, settings)).encode()).hexdigest()[:16]
    path = case.scratch / f"{run}-{settings.episodes}.safetensors"
    if not path.exists():
        weights = learn(job, settings, case.scratch / f"{run}.checkpoint").weights
        write_atomically(path, safetensors.numpy.save(dict(weights)))
    return safetensors.numpy.load_file(path)
