"""A training run's state on disk, and what it must match for a run to go on from it."""

import hashlib
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gridhelm.errors import InputError
from gridhelm.registry.files import write_atomically
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.learner import TrainingJob


def origin_of(job: TrainingJob, settings: DqnSettings) -> dict[str, str]:
    timeline = job.timeline
    rows = np.array([(stretch.start, stretch.stop) for stretch in job.training])
    outages = np.flatnonzero(~timeline.grid_available)
    arrays = b"".join(array.tobytes() for array in (timeline.steps, timeline.values, rows, outages))
    # At a constant learning rate a longer run begins as a shorter one does, so it may go on from it.
    free = {"episodes"} if settings.final_rate_share == 1 else None
    return {
        "settings": settings.model_dump_json(exclude_defaults=True, exclude=free),
        "seed": str(job.seed),
        "site file": timeline.site.model_dump_json(exclude_defaults=True),
        "history": hashlib.sha256(timeline.origin.isoformat().encode() + arrays).hexdigest(),
    }


def save_checkpoint(path: Path, origin: dict[str, str], state: dict[str, Any]) -> None:
    content = io.BytesIO()
    torch.save({"origin": origin, "state": state}, content)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise InputError(f"{path}: cannot write the checkpoint: {error.strerror}") from None


def load_checkpoint(path: Path, origin: dict[str, str]) -> dict[str, Any]:
    try:
        # Given a path that ends in .safetensors, torch.load would expect that format.
        saved = torch.load(io.BytesIO(path.read_bytes()), weights_only=True)
        changed = [name for name, value in origin.items() if saved["origin"][name] != value]
        state: dict[str, Any] = saved["state"]
    except Exception:  # torch.load raises whatever its parser meets in a foreign file
        raise InputError(f"{path}: not a MIP-DQN checkpoint that can be read; name another file") from None
    if changed:
        raise InputError(
            f"{path}: this run differs from the checkpoint in its {' and '.join(changed)}; "
            "repeat the first command, or name another file"
        )
    return state
