"""Choosing a learner and its settings by name."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from gridhelm.plant.errors import InputError, suggestion
from gridhelm_training.convex import learner as convex
from gridhelm_training.convex.settings import PRESETS as CONVEX_PRESETS
from gridhelm_training.dqn import learner as dqn
from gridhelm_training.dqn.settings import PRESETS as DQN_PRESETS
from gridhelm_training.learner import Learner

PRESETS: dict[str, Mapping[str, BaseModel]] = {"convex": CONVEX_PRESETS, "mip-dqn": DQN_PRESETS}

Settings = TypeVar("Settings", bound=BaseModel)


def choose_learner(
    algorithm: str = "convex",
    preset: str = "default",
    changes: Mapping[str, object] | None = None,
    checkpoint: Path | None = None,
) -> Learner:
    """`changes` override the preset's settings. Values may be text, as a command line gives them."""
    if algorithm == "mip-dqn":
        return partial(
            dqn.learn, settings=_settings(DQN_PRESETS, preset, changes or {}), checkpoint=checkpoint
        )
    if algorithm != "convex":
        raise InputError(f"unknown algorithm '{algorithm}'{suggestion(algorithm, PRESETS)}")
    if checkpoint:
        raise InputError("only mip-dqn keeps a checkpoint; convex trains in minutes")
    return partial(convex.learn, settings=_settings(CONVEX_PRESETS, preset, changes or {}))


def _settings(presets: Mapping[str, Settings], preset: str, changes: Mapping[str, object]) -> Settings:
    if preset not in presets:
        raise InputError(f"unknown preset '{preset}'{suggestion(preset, presets)}")
    base = presets[preset].model_dump()
    for key in changes.keys() - base.keys():
        raise InputError(f"unknown setting '{key}'{suggestion(key, base)}")
    try:
        return presets[preset].model_validate(
            base | {k: None if v == "null" else v for k, v in changes.items()}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"setting {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None
