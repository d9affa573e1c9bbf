"""What training asks of an algorithm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue

from gridhelm.dispatch.arrays import Weights
from gridhelm_training.timeline import Timeline

DAY_ONE = "day one"


@dataclass(frozen=True)
class TrainingJob:
    timeline: Timeline
    """The whole history. Any row may serve as the past of a later one."""
    training: list[range]
    """The stretches to learn from."""
    validation: list[range]
    """Held out: for choosing between models, never for fitting one, nor for deciding these days."""
    seed: int
    workers: int
    """Processes that may be used. The result does not depend on it."""
    progress: bool


@dataclass(frozen=True)
class Learned:
    algorithm: str
    weights: Weights
    settings: dict[str, JsonValue]
    curves: dict[str, list[float]]
    simpler: Mapping[str, Weights] = field(default_factory=dict)
    """Models that learned less, simplest first. Validation takes one if the rest did not help."""


Learner = Callable[[TrainingJob], Learned]
