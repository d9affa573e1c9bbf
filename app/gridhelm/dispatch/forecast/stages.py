"""The coming two days as stages: fine at first, coarse later, and aligned with the clock's hours."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

import numpy as np

from gridhelm.assets.local_time import SATURDAY
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.observation import AHEAD_DAYS, LEAD_HOURS, PAST_DAYS
from gridhelm.plant.site import MINUTES_PER_DAY, Site

STAGE_ENDS_IN_HOURS = (*range(1, 25), *range(26, 37, 2), 40, 44, 47)
STAGES = 2 + len(STAGE_ENDS_IN_HOURS)
"""The next step, the rest of its hour (which may be empty), then whole hours."""
NEIGHBOUR_HOURS = 1.2


@dataclass(frozen=True, slots=True)
class Stages:
    hours: Array
    """Each stage's length."""
    mean_ahead: Array
    """Takes `Observation.ahead` to its mean in each stage."""
    mean_of_day: Array
    """Takes 24 hours that start with the next step to their mean in each span: the stages, then the looks
    back at this step, the one before, the last three hours and the last day."""
    middles: Array
    """Of the same spans, in steps from now."""
    mean_from_now: Array
    """Takes 24 hours that start with this step to their mean in each stage."""
    near_leads: Array
    """[LEAD_HOURS][stage]: high where the stage lies about so far ahead."""
    neighbours: Array
    """Takes a value for each stage to its mean over the stages at about that time of day."""
    lags: tuple[int, ...]
    """In steps: one step, two hours, six hours and a day."""


@dataclass(frozen=True, slots=True)
class Calendar:
    week_step: int
    stages: Stages
    like_days: Array
    """[yesterday, a week ago, like days, unlike days][span][day]: weights on the past seven days."""
    clock: Array
    """Features of each stage's lead and local time."""
    setting: Array
    """Features of the step's length, and of whether each stage and the step now are on like days."""
    weekend_contrast: Array
    """[day][step] of the past week: weekend against working days, with mean 0 and length 1 over the days."""


def step_of_week(site: Site, timestamp: datetime) -> int:
    local = timestamp.astimezone(site.zone)
    return (local.weekday() * MINUTES_PER_DAY + local.hour * 60 + local.minute) // site.step_minutes


@lru_cache(maxsize=1024)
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
    like_days = np.array([latest, past_weekday == weekday[:, None], same_kind, ~same_kind]) & usable
    weights = like_days / np.maximum(like_days.sum(axis=2, keepdims=True), 1)

    lead_hours = stages.middles[:STAGES] * step_minutes / 60
    angle = 2 * np.pi * (week_step + stages.middles[:STAGES]) / day
    clock = [np.exp(-lead_hours), np.exp(-lead_hours / 6), lead_hours / 24, weekday[:STAGES] >= SATURDAY]
    clock += [np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
    today = (week_step + stages.middles[:STAGES]) // day == week_step // day
    like_today = (weekday[:STAGES] >= SATURDAY) == (week_step // day >= SATURDAY)
    setting = [np.full(STAGES, np.log(60 / step_minutes)), today, like_today]
    weekend = ((week_step + 1 + np.arange(PAST_DAYS * day)) // day % 7 >= SATURDAY).reshape(PAST_DAYS, day)
    contrast = (weekend - 2 / 7) / np.sqrt(10 / 7)
    arrays = (np.array(each, np.float32) for each in (weights, clock, setting, contrast))
    return Calendar(week_step, stages, *arrays)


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

    middles = np.array([span.mean() for span in spans])
    apart_hours = ((middles[:STAGES, None] - middles[:STAGES]) * step_minutes / 60 + 12) % 24 - 12
    closeness = np.exp(-0.5 * np.square(apart_hours / NEIGHBOUR_HOURS))
    closeness *= np.minimum(np.maximum(lengths, 1) / hour, hour / np.maximum(lengths, 1))[:, None]
    lead_apart = np.log(middles[:STAGES] * step_minutes / 60 / np.array(LEAD_HOURS)[:, None])
    return Stages(
        hours=(lengths * step_minutes / 60).astype(np.float32),
        mean_ahead=means(AHEAD_DAYS * day)[:STAGES],
        mean_of_day=means(day),
        middles=middles,
        mean_from_now=np.roll(means(day)[:STAGES], 1, axis=1),
        near_leads=(1 / (lead_apart**4 + 0.01)).astype(np.float32),
        neighbours=(closeness / closeness.sum(axis=0)).round(6).astype(np.float32),
        lags=(1, 2 * hour, 6 * hour, day),
    )
