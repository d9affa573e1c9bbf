"""Whole past days, stage by stage. A stage is the meter's interval, from a quarter of an hour to an hour."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridhelm.assets.demand_charge import USUAL_INTERVAL_MINUTES
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.experience import Experience
from gridhelm.plant.site import Site

WHOLE_SHARE = 0.75
"""Of a day's steps. Smaller gaps are bridged."""


@dataclass(frozen=True, slots=True)
class Days:
    days: Indices
    net_kw: Array
    pv_kw: Array
    """[day][stage]"""

    @classmethod
    def whole(cls, site: Site, days: Indices, load_kw: Array, pv_kw: Array) -> Self:
        """Powers are [day][step], with NaN for what is not known."""
        whole = np.isfinite(load_kw).mean(axis=1) >= WHOLE_SHARE
        pv_kw = np.minimum(_bridged(pv_kw[whole]), site.pv.inverter_kw or np.inf)
        return cls(days[whole], _by_stage(site, _bridged(load_kw[whole]) - pv_kw), _by_stage(site, pv_kw))

    @classmethod
    def of_history(cls, site: Site, experience: Experience) -> Self:
        day = experience.days.searchsorted(experience.clock_h // 24)
        step = (experience.clock_h % 24 / site.step_hours + 0.01).astype(np.intp)
        powers_kw = np.full((2, len(experience.days), site.steps_per_day), np.nan)
        powers_kw[:, day, step] = experience.load_kw, experience.pv_kw
        return cls.whole(site, experience.days, *powers_kw)

    def followed_by(self, later: "Days") -> "Days":
        return Days(*(np.concatenate([getattr(self, name), getattr(later, name)]) for name in self.__slots__))


def steps_per_stage(site: Site) -> int:
    most = max(USUAL_INTERVAL_MINUTES, min(site.interval_minutes, 60)) // site.step_minutes
    return max((steps for steps in range(1, most + 1) if not site.steps_per_day % steps), default=1)


def usual_price(site: Site, prices: Array, alike: Mask) -> Array:
    """[stage], from [day][step]: the mean of the days that are alike, or else of the others, or else 0."""
    weights = np.isfinite(prices) * np.where(alike, 1, 1e-6)[:, None]
    with np.errstate(invalid="ignore"):
        means = (np.nan_to_num(prices) * weights).sum(axis=0) / weights.sum(axis=0)
    return _by_stage(site, _bridged(means))


def _by_stage(site: Site, by_step: Array) -> Array:
    steps = steps_per_stage(site)
    shape = (*by_step.shape[:-1], site.steps_per_day // steps, steps)
    means: Array = by_step.reshape(shape).mean(axis=-1, dtype=np.float32)
    return means


def _bridged(values: Array) -> Array:
    """With a straight line through each gap, or 0 if nothing is known."""
    known = np.flatnonzero(np.isfinite(values))
    if not len(known):
        return np.zeros_like(values)
    return np.interp(np.arange(values.size), known, values.take(known)).reshape(values.shape)
