"""A training run's state on disk: one safetensors file, with the rest as JSON in its header."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from gridhelm.dispatch.arrays import Weights
from gridhelm.plant.errors import InputError
from gridhelm.registry.files import write_atomically
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.learner import TrainingJob

HEADER_KEY = "gridhelm-mip-dqn-1"


class Progress(BaseModel):
    origin: dict[str, str]
    """What the run depends on. Only a run of the same origin may go on from here."""
    random_state: dict[str, Any]
    transitions: int
    curves: dict[str, list[float]]


def origin_of(job: TrainingJob, settings: DqnSettings) -> dict[str, str]:
    timeline = job.timeline
    rows = np.array([(stretch.start, stretch.stop) for stretch in job.training])
    arrays = b"".join(array.tobytes() for array in (timeline.steps, timeline.values, rows))
    # At a constant learning rate a longer run begins as a shorter one does, so it may go on from it.
    free = {"episodes"} if settings.final_rate_share == 1 else None
    return {
        "settings": settings.model_dump_json(exclude_defaults=True, exclude=free),
        "seed": str(job.seed),
        "site file": timeline.site.model_dump_json(exclude_defaults=True),
        "history": hashlib.sha256(timeline.origin.isoformat().encode() + arrays).hexdigest(),
    }


def save_checkpoint(path: Path, progress: Progress, arrays: Weights) -> None:
    content = safetensors.numpy.save(dict(arrays), metadata={HEADER_KEY: progress.model_dump_json()})
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        raise InputError(f"{path}: cannot write the checkpoint: {error.strerror}") from None


def load_checkpoint(path: Path, origin: dict[str, str]) -> tuple[Progress, Weights]:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            progress = Progress.model_validate_json((file.metadata() or {}).get(HEADER_KEY, ""))
        arrays = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError, ValidationError):
        raise InputError(f"{path}: not a MIP-DQN checkpoint that can be read; name another file") from None
    if changed := [name for name, value in origin.items() if progress.origin.get(name) != value]:
        raise InputError(
            f"{path}: this run differs from the checkpoint in its {' and '.join(changed)}; "
            "repeat the first command, or name another file"
        )
    return progress, arrays
