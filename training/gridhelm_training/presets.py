"""Each algorithm's named settings, and changes to them. Listing them loads no training library."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from gridhelm.errors import InputError, suggestion
from gridhelm_training.convex.settings import PRESETS as CONVEX_PRESETS
from gridhelm_training.dqn.settings import PRESETS as DQN_PRESETS

PRESETS: dict[str, Mapping[str, BaseModel]] = {"convex": CONVEX_PRESETS, "mip-dqn": DQN_PRESETS}

Settings = TypeVar("Settings", bound=BaseModel)


def choose_settings(presets: Mapping[str, Settings], preset: str, changes: Mapping[str, object]) -> Settings:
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
