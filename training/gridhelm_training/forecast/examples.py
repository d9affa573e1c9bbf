"""What the forecaster learns from: the evidence at some time, and what followed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from gridhelm.assets.local_time import SATURDAY
from gridhelm.dispatch.arrays import Array, Indices, Weights
from gridhelm.dispatch.forecast.evidence import FEATURES, gather_evidence
from gridhelm.dispatch.forecast.stages import STAGES, Calendar
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.state import SERIES

LARGEST_TARGET = 50.0
SHARE_OF_POOR_READINGS = 0.4
READING_NOISE = 0.05
POWERS = slice(2)


@dataclass(frozen=True, slots=True)
class Case:
    observation: Observation
    calendar: Calendar
    followed: Array
    """As `Observation.ahead`: what really came."""
    typical_week: Array | None
    """Of other days than those."""


@dataclass(frozen=True)
class Examples:
    """A row for each stage of each case, in units of the evidence's scale."""

    features: Tensor
    """[row][series][feature], in half precision to save memory."""
    units: Tensor
    """[row][series]: what an output of 1 stands for."""
    targets: Tensor
    """[row][series]: the departure from the usual, or NaN where what followed is not known."""

    @classmethod
    def of(cls, cases: Iterable[Case], count: int, weights: Weights) -> Self:
        features = np.empty((count, STAGES, len(SERIES), FEATURES), np.float16)
        units, targets = np.empty((2, count, STAGES, len(SERIES)), np.float32)
        for row, case in zip(range(count), cases, strict=True):
            typical = {} if case.typical_week is None else {"typical_week": case.typical_week}
            evidence = gather_evidence(case.observation, case.calendar, {**weights, **typical})
            mean_ahead, unknown = case.calendar.stages.mean_ahead, np.isnan(case.followed)
            came = np.where(mean_ahead @ unknown, np.nan, mean_ahead @ np.where(unknown, 0, case.followed))
            features[row] = evidence.features.transpose(2, 0, 1)
            units[row] = (evidence.unit / evidence.scale).T
            targets[row] = ((came - evidence.usual.T) / evidence.scale.T).clip(
                -LARGEST_TARGET, LARGEST_TARGET
            )
        return cls(*(torch.from_numpy(each).flatten(0, 1) for each in (features, units, targets)))

    def known_rows(self) -> Tensor:
        return torch.nonzero(~self.targets.isnan().any(dim=1))[:, 0]


def as_an_ems_reads(observation: Observation, rng: np.random.Generator) -> Observation:
    """At times with load and PV that are noisy and up to a step old, so that no one reading is trusted."""
    if rng.random() > SHARE_OF_POOR_READINGS:
        return observation
    now, before = observation.now.copy(), observation.past[-1, POWERS]
    now[POWERS] += min(1, rng.uniform(0, 1.3)) * np.nan_to_num(before - now[POWERS])
    now[POWERS] *= rng.normal(1, READING_NOISE, 2)
    return replace(observation, now=now)


def typical_week(values: Array, week_steps: Indices, day: int) -> Array:
    """[series][step of the week]: the mean working day and the mean weekend day. NaN is left out."""
    place = ((week_steps // day >= SATURDAY).astype(int), week_steps % day)
    sums, counts = np.zeros((2, 2, day, len(SERIES)))
    np.add.at(sums, place, np.nan_to_num(values))
    np.add.at(counts, place, ~np.isnan(values))
    any_day = np.where(counts.sum(0), sums.sum(0) / counts.sum(0).clip(min=1), np.nanmean(values, axis=0))
    kinds = np.where(counts, sums / counts.clip(min=1), any_day)
    return np.concatenate([kinds[int(weekday >= SATURDAY)] for weekday in range(7)]).T.astype(np.float32)
