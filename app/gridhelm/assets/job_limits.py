"""What a load may and must draw for its job, under its steps, live limits, windows and timers.

due = (energy left − what full power delivers after this step) / Δt

Here power is what a load draws. Its offer has the bus's sign, and so is negative.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from gridhelm.assets.kind import Array
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Need, Offer, Span, tighter
from gridhelm.assets.records import HOUR

if TYPE_CHECKING:
    from gridhelm.assets.flexible_load import FlexibleLoad, Job
    from gridhelm.assets.views import Site, State

MERIT = (Merit.DRAW_LESS, Merit.DRAW_LESS)
ROUNDING_KWH, ROUNDING_SHARE = 1e-6, 1e-6
LEAST_RUNNING_SHARE = 0.05
"""A load that must stay on draws at least this share of its rating, so that its meter shows it running."""


class SetPoints(NamedTuple):
    """Besides 0: the minimum plus whole steps or, with a step of 0, any power from the minimum up."""

    min_kw: float
    step_kw: float

    @classmethod
    def of(cls, unit: FlexibleLoad, job: Job | None) -> Self:
        if job is None:
            return cls(unit.min_kw, unit.step_kw or 0.0)
        return cls(max(unit.min_kw, job.min_kw or 0.0), job.step_kw or unit.step_kw or 0.0)

    def at_most(self, power_kw: float) -> float:
        if power_kw < self.min_kw or not self.step_kw:
            return power_kw if power_kw >= self.min_kw else 0.0
        steps = math.floor((power_kw - self.min_kw) / self.step_kw + ROUNDING_SHARE)
        return min(power_kw, round(self.min_kw + steps * self.step_kw, 9))

    def at_least(self, power_kw: float) -> float:
        if power_kw <= self.min_kw or not self.step_kw:
            return max(power_kw, self.min_kw)
        steps = math.ceil((power_kw - self.min_kw) / self.step_kw - ROUNDING_SHARE)
        return round(self.min_kw + steps * self.step_kw, 9)

    def least_kw(self, unit: FlexibleLoad) -> float:
        """While it runs."""
        return self.at_least(LEAST_RUNNING_SHARE * unit.max_kw * unit.minds_switching)


class Caps(NamedTuple):
    """A load's highest set-point from each of some times on. They are hours from now, and the first is 0."""

    since_h: list[float]
    caps_kw: list[float]

    @classmethod
    def of(cls, site: Site, state: State, unit: FlexibleLoad, job: Job | None, *, soft: bool) -> Self:
        """With or without the `soft` windows, which may give way. Each holds for whole steps."""
        spans = [
            (window.start, window.until, limits.get("max_kw", unit.max_kw) * limits.get("available", True))
            for window in state.limits_ahead
            if (limits := window.flexible_loads.get(unit.name)) and (soft or not window.unless_needed)
        ]
        points, live_kw = SetPoints.of(unit, job), job.max_kw if job else None
        # A live cap that a window accounts for ends with that window.
        if any(start <= state.time < until and cap_kw == live_kw for start, until, cap_kw in spans):
            live_kw = None
        top_kw = tighter(unit.max_kw, live_kw)
        if not spans:
            return cls([0.0], [points.at_most(top_kw)])
        step_h = site.step_hours
        first_h = (site.start_of(state.time, site.step_minutes) - state.time) / HOUR + step_h
        hours = np.array([[(time - state.time) / HOUR for time in span[:2]] for span in spans]).T
        starts, untils = ((hours - first_h) / step_h).round(6)
        steps = np.array([np.floor(starts), np.ceil(untils)]).clip(min=0)
        start_h, until_h = (first_h + step_h * steps) * (hours > 0)
        since_h = np.unique([0.0, *start_h, *until_h])[:, None]
        caps_kw = np.where((start_h <= since_h) & (since_h < until_h), [span[2] for span in spans], top_kw)
        return cls(
            since_h[:, 0].tolist(),
            [points.at_most(min(top_kw, each)) for each in caps_kw.min(axis=1).tolist()],
        )

    def kwh(self, from_h: float, until_h: float) -> float:
        spans = zip(self.caps_kw, self.since_h, [*self.since_h[1:], math.inf], strict=True)
        return sum(cap_kw * max(0.0, min(end, until_h) - max(since, from_h)) for cap_kw, since, end in spans)

    def kwh_until(self, hours: Array, most_kw: float) -> Array:
        """From now, at no more than that power."""
        within = (hours[:, None] - self.since_h).clip(0, np.diff(self.since_h, append=np.inf))
        return np.asarray(within @ np.minimum(self.caps_kw, most_kw))


@dataclass(frozen=True, slots=True)
class JobLimits:
    """For a decision of so many hours."""

    site: Site
    unit: FlexibleLoad
    job: Job
    hours: float
    hours_left: float
    points: SetPoints
    kept: Caps
    """Under all windows."""
    possible: Caps
    """Without the windows that give way, as they do to a job that could not finish otherwise."""

    @classmethod
    def of(cls, site: Site, state: State, unit: FlexibleLoad, job: Job, hours: float) -> Self:
        kept = possible = Caps.of(site, state, unit, job, soft=True)
        hours_left = job.hours_left(state.time)
        if state.limits_ahead and job.deadline and job.energy_kwh > kept.kwh(0, hours_left) + ROUNDING_KWH:
            possible = Caps.of(site, state, unit, job, soft=False)
        return cls(site, unit, job, hours, hours_left, SetPoints.of(unit, job), kept, possible)

    @property
    def usable_hours(self) -> float:
        return min(self.hours, self.hours_left)

    @property
    def cap_kw(self) -> float:
        """Now. A window gives way no further than the job needs."""
        kept_kw, possible_kw = self.kept.caps_kw[0], self.possible.caps_kw[0]
        return kept_kw if kept_kw == possible_kw else min(possible_kw, self._needed_kw)

    @property
    def least_kw(self) -> float:
        return min(self.points.least_kw(self.unit), self.cap_kw)

    def set_point_kw(self, power_kw: float) -> float:
        """For that mean power."""
        running_kw = power_kw * self.hours / self.usable_hours
        return power_kw and Span(self.least_kw, self.cap_kw).clip(self.points.at_least(running_kw))

    def short_kwh(self, power_kw: float) -> float:
        return self._short_kwh(power_kw, self.possible)

    def offer(self, spare_kw: float = math.inf) -> Offer:
        """Powers are means over the step. The job's end wins over a live cap, and that over timers.

        The fallback rule gives it up to `spare_kw`.
        """
        unit, job, share = self.unit, self.job, self.usable_hours / self.hours
        most_kw, locked = min(self.cap_kw * share, job.energy_kwh / self.hours), unit.minutes_locked(job) > 0
        if most_kw <= ROUNDING_KW or (locked and not job.on):
            return idle_offer(unit)._replace(is_on=job.on)
        drawn = Span(min(self.least_kw * share, most_kw), most_kw)
        due_kw = -drawn.clip(self._needed_kw * share) if self._short_kwh(0.0, self.kept) else None
        wish_kw = most_kw if spare_kw >= most_kw else self.points.at_most(spare_kw) * share
        need = Need(due_kw, self.hours_left, -wish_kw, self.hours_left - job.energy_kwh / self.cap_kw)
        burst = self.set_point_kw(most_kw) / most_kw
        return idle_offer(unit)._replace(
            running=Span(-most_kw, -drawn.low_kw),
            is_on=job.on,
            may_stop=not job.on or (unit.interruptible and not locked),
            may_run=True,
            need=need,
            burst=burst if burst > 1 + ROUNDING_SHARE else 1.0,
            step_kw=self.points.step_kw * share,
        )

    @property
    def _needed_kw(self) -> float:
        """The least set-point with which it finishes at full power later."""
        later_kwh = self.kept.kwh(self.usable_hours, self.hours_left)
        return self.points.at_least((self.job.energy_kwh - later_kwh) / self.usable_hours)

    def _short_kwh(self, power_kw: float, caps: Caps) -> float:
        """What the job misses if it draws that power now, and full power from the first step that it may."""
        site, job, hours = self.site, self.job, self.hours
        if job.deadline is None:
            return 0.0
        resting_minutes = 0.0 if power_kw else self.unit.min_down_minutes - job.minutes_after(False, hours)
        resting_hours = site.whole_steps(resting_minutes) * site.step_hours if resting_minutes > 0 else 0.0
        return left_kwh(job, power_kw * hours + caps.kwh(hours + resting_hours, self.hours_left))


def idle_offer(unit: FlexibleLoad) -> Offer:
    return Offer(unit.name, IDLE, merit=MERIT, switched=True, is_on=False, may_stop=True, may_run=False)


def left_kwh(job: Job, given_kwh: float) -> float:
    left = job.energy_kwh - given_kwh
    return left if left > ROUNDING_KWH else 0.0


def job_offers(site: Site, state: State, hours: float) -> list[Offer]:
    """The fallback rule gives a job with no deadline the import or the PV's surplus, if that is cheap."""
    jobs, on_grid = state.flexible_loads, site.grid is not None and state.grid.available
    offers, surplus_kw = {}, state.pv_kw - state.load_kw
    for unit in sorted(site.flexible_loads, key=lambda u: u.name in jobs and not jobs[u.name].deadline):
        if (job := jobs.get(unit.name)) is None:
            offers[unit.name] = idle_offer(unit)
            continue
        spare_kw = math.inf
        if job.worth_per_kwh is not None and not (on_grid and state.import_price < job.worth_per_kwh):
            is_sold = on_grid and site.grid and site.grid.export_limit_kw
            spare_kw = 0.0 if is_sold and state.export_price >= job.worth_per_kwh else max(0.0, surplus_kw)
        offers[unit.name] = offer = JobLimits.of(site, state, unit, job, hours).offer(spare_kw)
        surplus_kw += offer.need.wish_kw if offer.need else 0.0
    return [offers[unit.name] for unit in site.flexible_loads]
