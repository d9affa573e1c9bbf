"""The coming two days as stages: fine at first, coarse later, and aligned with the clock's hours."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS
from gridhelm.plant.site import MINUTES_PER_DAY, Site

STAGE_ENDS_IN_HOURS = (*range(1, 25), *range(26, 37, 2), 40, 44, 47)
STAGES = 2 + len(STAGE_ENDS_IN_HOURS)
"""The next step, the rest of its hour (which may be empty), then whole hours."""
LOOKS_BACK = 4
"""This step, the one before, the last three hours and the last day."""
SATURDAY = 5
CLOCK_FEATURES = 8


@dataclass(frozen=True, slots=True)
class Stages:
    hours: Array
    """Each stage's length."""
    mean_ahead: Array
    """Takes `Observation.ahead` to its mean in each stage."""
    mean_of_day: Array
    """Takes 24 hours that start with the next step to their mean in each stage, then in each look back."""
    middles: Array
    """Of the same spans, in steps from now."""


@dataclass(frozen=True, slots=True)
class Calendar:
    stages: Stages
    like_days: Array
    """[yesterday, a week ago, the same kind of day][span][day]: weights on the past seven days."""
    clock: Array
    """Features of each stage's lead and local time."""


def step_of_week(site: Site, timestamp: datetime) -> int:
    local = timestamp.astimezone(site.zone)
    return (local.weekday() * MINUTES_PER_DAY + local.hour * 60 + local.minute) // site.step_minutes


@lru_cache(maxsize=4096)
def calendar(step_minutes: int, week_step: int) -> Calendar:
    day = MINUTES_PER_DAY // step_minutes
    stages = _stages(step_minutes, week_step % max(1, 60 // step_minutes))
    weekday = (week_step + stages.middles) // day % 7
    # The past week is cut into days that end now, so each span falls in one place of each of them.
    place = (stages.middles - 0.5) % day + 0.5
    past_weekday = ((week_step + place[:, None]) // day + np.arange(PAST_DAYS)) % 7
    usable = np.ones_like(past_weekday, bool)
    usable[STAGES:, -1] = False  # A look back is compared with other days, not with itself.
    latest = np.arange(PAST_DAYS) == usable.sum(axis=1, keepdims=True) - 1
    same_kind = (past_weekday >= SATURDAY) == (weekday[:, None] >= SATURDAY)
    like_days = np.array([latest, past_weekday == weekday[:, None], same_kind]) & usable
    weights = like_days / np.maximum(like_days.sum(axis=2, keepdims=True), 1)

    lead_hours = stages.middles[:STAGES] * step_minutes / 60
    angle = 2 * np.pi * (week_step + stages.middles[:STAGES]) / day
    clock = [np.exp(-lead_hours), np.exp(-lead_hours / 6), lead_hours / 24, weekday[:STAGES] >= SATURDAY]
    clock += [np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
    return Calendar(stages, weights.astype(np.float32), np.array(clock, np.float32))


@lru_cache
def _stages(step_minutes: int, steps_into_hour: int) -> Stages:
    day, hour = MINUTES_PER_DAY // step_minutes, max(1, 60 // step_minutes)
    next_hour = 2 + -(steps_into_hour + 2) % hour
    edges = np.array([1, 2, next_hour, *(next_hour + hour * end for end in STAGE_ENDS_IN_HOURS)])
    lengths = np.diff(edges)
    spans = [
        np.arange(start, start + max(1, length)) for start, length in zip(edges[:-1], lengths, strict=True)
    ]
    spans += [np.array([0]), np.array([-1]), np.arange(1 - 3 * hour, 1), np.arange(1 - day, 1)]

    def means(size: int) -> Array:
        return np.array(
            [np.bincount((span - 1) % size, minlength=size) / len(span) for span in spans], np.float32
        )

    return Stages(
        hours=(lengths * step_minutes / 60).astype(np.float32),
        mean_ahead=means(AHEAD_DAYS * day)[:STAGES],
        mean_of_day=means(day),
        middles=np.array([span.mean() for span in spans]),
    )
