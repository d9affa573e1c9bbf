"""A site's past days, jobs and outages: those that its model keeps, and those of its last weeks.

Times are hours, and days are whole days, on the local clock since 1970.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from gridhelm.assets.local_time import DAYS_PER_YEAR, is_weekend
from gridhelm.assets.past import KEPT_DAYS, PastJobs
from gridhelm.dispatch.arrays import Array, Indices, Weights
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

PREFIX = "experience."
WHOLE_SHARE = 0.75
"""Of a day's steps. Smaller gaps are bridged."""
FADING_DAYS = 21.0
"""A day of the last weeks weighs 1 when new, and 1/e after so many days."""
STORED_WEIGHT, SEASON_DAYS, OUT_OF_SEASON_WEIGHT = 0.5, 35.0, 0.05
LONE_PEAK_GROWTH = 1.5
"""A load that only one day shows counts up to this many times the next day's peak. It may be a fault."""
STORED_OUTAGE_DAYS = 2 * KEPT_DAYS
"""A model's rate of outages counts as at most so many days, so that a grid which gets worse is noticed."""
USUAL_OUTAGE_HOURS = np.array([1.0, 2.0, 4.0, 8.0, 16.0, 40.0])
"""How long outages are taken to last where none was seen. Beside those that were, they count as one."""
EVEN_OUTAGES, HOUR_CONCENTRATION = 3.0, 6.0
"""So many outages are taken to come at any hour. Each one seen is spread over the hours around its own."""


@dataclass(frozen=True)
class StoredHistory:
    """What a model keeps. Nothing in it depends on the site file, so a changed battery counts at once."""

    clock_h: Array
    """[row]"""
    load_kw: Array
    pv_kw: Array
    jobs: Array
    """A row of `PastJobs` for each, by start."""
    outages_per_hour: Array
    """[hour of the day]: the chance that one begins."""
    outage_hours: Array
    """[outage]: how long each lasted."""

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        empty = {"jobs": np.zeros((0, len(PastJobs._fields))), "outages_per_hour": np.zeros(24)}
        return cls(*(weights.get(PREFIX + f.name, empty.get(f.name, np.zeros(0))) for f in fields(cls)))

    def as_weights(self) -> Weights:
        return {PREFIX + f.name: np.ascontiguousarray(getattr(self, f.name)) for f in fields(self)}

    def by_day(self, site: Site) -> tuple[Indices, Array]:
        """Its whole days, and their [load, PV][day][step]."""
        days, day = np.unique((self.clock_h // 24).astype(np.intp), return_inverse=True)
        step = (self.clock_h % 24 / site.step_hours + 0.01).astype(np.intp)
        powers_kw = np.full((2, len(days), site.steps_per_day), np.nan, np.float32)
        powers_kw[:, day, step] = self.load_kw, self.pv_kw
        return _whole(days, powers_kw)


@dataclass(frozen=True, slots=True)
class Outages:
    per_hour: Array
    """[hour of the day]: the chance that one begins."""
    hours: Array
    """How long past ones lasted, with the usual lengths."""
    weights: Array

    def hours_left(self, lasted_hours: float, ranks: Array) -> Array:
        """Quantiles of how much longer one goes on that has lasted so long."""
        longer = self.hours >= lasted_hours
        if not longer.any():
            return lasted_hours * ranks / (1 - ranks)
        lengths = np.quantile(self.hours[longer], ranks, weights=self.weights[longer], method="inverted_cdf")
        return np.asarray(lengths - lasted_hours)


@dataclass(frozen=True, eq=False)
class History:
    """As on one day: all whole days before it, and a model's later ones from other years or months."""

    site: Site
    today: int
    stored: StoredHistory
    stored_days: tuple[Indices, Array]
    recent: Mapping[str, Array]
    """By name: [day][step] of the days that end with yesterday."""
    recent_jobs: Array
    usual_prices: Array
    """[import, export][step], for a site that has sent no whole day."""

    @cached_property
    def days(self) -> Indices:
        """Rising."""
        return self._joined[0]

    @cached_property
    def powers_kw(self) -> Array:
        """[load, PV][day][step]"""
        load_kw, pv_kw = self._joined[1]
        peaks_kw = np.sort(load_kw.max(axis=1))
        most_kw = LONE_PEAK_GROWTH * abs(peaks_kw[-2]) if len(peaks_kw) > 2 else np.inf
        return np.array([np.minimum(load_kw, most_kw), pv_kw])

    @cached_property
    def weights(self) -> Array:
        """By day: how much it says of today."""
        age = self.today - self.days
        apart = np.abs((age + DAYS_PER_YEAR / 2) % DAYS_PER_YEAR - DAYS_PER_YEAR / 2) / SEASON_DAYS
        in_season = STORED_WEIGHT * (np.exp(-0.5 * np.square(apart)) + OUT_OF_SEASON_WEIGHT)
        return np.where((age > 0) & (age < KEPT_DAYS), np.exp(-age.clip(min=0) / FADING_DAYS), in_season)

    @cached_property
    def jobs(self) -> Array:
        """A row of `PastJobs` for each that began on one of `days`, by start."""
        stored = self.stored.jobs[np.isin(self.stored.jobs[:, 0] // 24, self._stored_days_used)]
        jobs = np.vstack([stored, self.recent_jobs])
        return jobs[jobs[:, 0].argsort(kind="stable")]

    @cached_property
    def similar_days(self) -> Indices:
        """Those that were, with the day after them, of the kinds of today and tomorrow. The best first."""
        days, today = self.days, np.array(self.today)
        unlike = 2 * (is_weekend(days) != is_weekend(today)) + (is_weekend(days + 1) != is_weekend(today + 1))
        unlike += 4 * ~np.isin(days + 1, [*days, today])
        order = np.lexsort((-self.weights, unlike))
        return days[order[: max(2, (unlike == unlike.min(initial=8)).sum())]]

    def prices(self, *, weekend: bool, days: int = PAST_DAYS) -> Array:
        """[import, export][step]: the mean of so many last days of that kind, or else of the others."""
        latest = np.array([self.recent[name][-days:] for name in SERIES[2:]])
        alike = np.where(is_weekend(np.arange(self.today - days, self.today)) == weekend, 1, 1e-3)[:, None]
        weights = np.isfinite(latest) * alike
        totals = (np.nan_to_num(latest) * weights).sum(axis=1) + 1e-9 * self.usual_prices
        prices: Array = totals / (weights.sum(axis=1) + 1e-9)
        return prices

    @cached_property
    def mean_price(self) -> float:
        """Of the last week's imports, or 0 if none is known."""
        return float(
            np.average([np.abs(self.prices(weekend=each)[0]).mean() for each in (False, True)], 0, [5, 2])
        )

    @cached_property
    def outages(self) -> Outages:
        site, stored, available = self.site, self.stored, self.recent["grid_available"].ravel()
        starts, ends = np.flatnonzero(np.diff(available < 0.5, prepend=False, append=False)).reshape(-1, 2).T
        stored_count, stored_per_day = len(stored.outage_hours), stored.outages_per_hour.sum()
        stored_days = stored_count / stored_per_day if stored_per_day else len(self.stored_days[0])
        share = min(1.0, STORED_OUTAGE_DAYS / max(stored_days, 1))
        exposed_days = (available >= 0.5).sum() / site.steps_per_day + share * stored_days
        per_day = (len(starts) + share * stored_count) / max(exposed_days, 1)
        spread = np.exp(
            HOUR_CONCENTRATION * np.cos((np.arange(24)[:, None] - starts * site.step_hours) * np.pi / 12)
        )
        counts = (
            (spread / spread.sum(axis=0)).sum(axis=1)
            + stored.outages_per_hour * stored_days
            + EVEN_OUTAGES / 24
        )
        hours = np.concatenate([(ends - starts) * site.step_hours, stored.outage_hours, USUAL_OUTAGE_HOURS])
        weights = np.ones(len(hours))
        weights[-len(USUAL_OUTAGE_HOURS) :] = 1 / len(USUAL_OUTAGE_HOURS)
        return Outages(per_day * counts / counts.sum(), hours, weights)

    @cached_property
    def _recent_days(self) -> tuple[Indices, Array]:
        powers_kw = np.array([self.recent[name] for name in SERIES[:2]])
        return _whole(np.arange(self.today - powers_kw.shape[1], self.today), powers_kw)

    @cached_property
    def _stored_days_used(self) -> Indices:
        """On a day of the model's own history, none of the month to come: a backtest must not see it."""
        days = self.stored_days[0]
        unseen = (days >= self.today) & (days <= self.today + 31) & (self.today in days)
        return days[~unseen & ~np.isin(days, self._recent_days[0])]

    @cached_property
    def _joined(self) -> tuple[Indices, Array]:
        used = np.isin(self.stored_days[0], self._stored_days_used)
        days = np.concatenate([self._stored_days_used, self._recent_days[0]])
        powers_kw = np.concatenate([self.stored_days[1][:, used], self._recent_days[1]], axis=1)
        return np.sort(days), powers_kw[:, days.argsort()]


def _whole(days: Indices, powers_kw: Array) -> tuple[Indices, Array]:
    """The days that are known well enough, with a straight line through each gap."""
    is_whole = np.isfinite(powers_kw[0]).mean(axis=1) >= WHOLE_SHARE
    kept = powers_kw[:, is_whole].astype(np.float32)
    for values in kept:
        known = np.flatnonzero(np.isfinite(values))
        values.flat = np.interp(np.arange(values.size), known, values.take(known)) if len(known) else 0
    return days[is_whole], kept
