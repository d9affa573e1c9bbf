"""Choosing a learner and its settings by name."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from gridhelm.errors import InputError, suggestion
from gridhelm_training.convex import learner as convex
from gridhelm_training.convex.settings import PRESETS as CONVEX_PRESETS
from gridhelm_training.dqn import learner as dqn
from gridhelm_training.dqn.settings import PRESETS as DQN_PRESETS
from gridhelm_training.learner import Learner
from gridhelm_training.presets import PRESETS, choose_settings


def choose_learner(
    algorithm: str = "convex",
    preset: str = "default",
    changes: Mapping[str, object] | None = None,
    checkpoint: Path | None = None,
) -> Learner:
    """`changes` override the preset's settings. Values may be text, as a command line gives them."""
    if algorithm == "mip-dqn":
        return partial(
            dqn.learn, settings=choose_settings(DQN_PRESETS, preset, changes or {}), checkpoint=checkpoint
        )
    if algorithm != "convex":
        raise InputError(f"unknown algorithm '{algorithm}'{suggestion(algorithm, PRESETS)}")
    if checkpoint:
        raise InputError("only mip-dqn keeps a checkpoint; convex trains in minutes")
    return partial(convex.learn, settings=choose_settings(CONVEX_PRESETS, preset, changes or {}))
