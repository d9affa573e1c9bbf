"""What is known at the time of a decision: the readings now, the past week, and any forecast."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np

from gridhelm.assets.local_time import local_seconds
from gridhelm.assets.past import KEPT_DAYS, PastJobs
from gridhelm.dispatch.arrays import Array
from gridhelm.plant.clock import step_start
from gridhelm.plant.request import ForecastPoint
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State

PAST_DAYS = 7
AHEAD_DAYS = 2
PRICE_HOLDS_S = 3600
FORECAST_COLUMNS = ("load_forecast_kw", "pv_forecast_kw")
"""In a history: what was sent for the first two of SERIES."""
LEAD_HOURS = (1, 6, 24)
"""What is sent for so far ahead is remembered, to be compared with the readings."""


@dataclass(frozen=True, slots=True)
class PastWeeks:
    series: Mapping[str, Array]
    """By name, as `Past.series`: SERIES, `grid_available`, `noted_leads`, and what the kinds read."""
    jobs: Array
    """A row of `PastJobs` for each that arrived in those weeks, by start, but with Unix times."""

    @classmethod
    def of_week(cls, site: Site, past: Array) -> Self:
        rows = np.full((1 + len(SERIES), KEPT_DAYS * site.steps_per_day), np.nan, np.float32)
        rows[:-1, -len(past) :] = past.T
        return cls(
            dict(zip((*SERIES, "grid_available"), rows, strict=True)), np.zeros((0, len(PastJobs._fields)))
        )

    def local_jobs(self, site: Site) -> Array:
        """With the times of `PastJobs`."""
        jobs = self.jobs.copy()
        if len(jobs):
            jobs[:, :2] = (jobs[:, :2] + (local_seconds(site.zone, jobs[:, 0]) - jobs[:, 0])[:, None]) / 3600
        return jobs


@dataclass(frozen=True, slots=True)
class Observation:
    """Each array has the columns of SERIES, and NaN for what is not known."""

    timestamp: datetime
    now: Array
    past: Array
    """A row for each step of the PAST_DAYS before this step."""
    ahead: Array
    """A row for each step of the AHEAD_DAYS after this step."""
    earlier: Array | None = None
    """A row for each earlier reading of this step."""
    weeks: PastWeeks | None = None
    """By default, no more is known than `past`."""
    outdoor_ahead_c: Array | None = None
    """The forecast of the outdoor temperature, a value for each row of `ahead`."""

    @classmethod
    def alone(cls, site: Site, state: State) -> Self:
        """With no past, and no forecast but the tariff."""
        past, ahead = (
            np.full((days * site.steps_per_day, len(SERIES)), np.nan) for days in (PAST_DAYS, AHEAD_DAYS)
        )
        add_tariff(site, state.time, ahead)
        return cls(state.time, np.array(state.readings), past, ahead)


def noted_leads(site: Site, series: int) -> dict[str, int]:
    """By its name in `PastWeeks`, how many steps ahead each remembered forecast of load or PV looks.

    Its values stand at the step in which they were sent.
    """
    return {f"{FORECAST_COLUMNS[series]}.{hours}h": round(hours / site.step_hours) for hours in LEAD_HOURS}


def noted_forecasts(site: Site, observation: Observation) -> dict[str, float]:
    """What to remember of a call's forecast. One call a step is enough."""
    if observation.earlier is not None:
        return {}
    return {
        name: power_kw
        for series in range(len(FORECAST_COLUMNS))
        for name, steps in noted_leads(site, series).items()
        if not math.isnan(power_kw := float(observation.ahead[steps - 1, series]))
    }


def add_tariff(site: Site, time: datetime, ahead: Array) -> None:
    """Fills in the prices that `Observation.ahead` lacks, and adds the fees, for a decision at that time."""
    if site.grid and site.grid.tariff:
        next_s = step_start(site, time).timestamp() + 60 * site.step_minutes
        site.grid.fill_from_tariff(
            ahead[:, SERIES.index("import_price") :], site.zone, site.step_minutes, next_s
        )


def outdoor_steps(site: Site, timestamp: datetime, forecast: Sequence[ForecastPoint]) -> Array | None:
    """As `Observation.outdoor_ahead_c`."""
    sent = {point["timestamp"].timestamp(): point["outdoor_c"] for point in forecast if "outdoor_c" in point}
    if not (sent and site.heat_stores):
        return None
    rows = np.array(sorted(sent.items()))
    return forecast_steps(site, timestamp, np.zeros(1), rows[:, 0], rows[:, 1:])[:, 0]


def forecast_steps(site: Site, timestamp: datetime, now: Array, times_s: Array, points: Array) -> Array:
    """An EMS's forecast as `Observation.ahead`. `times_s` are the points' rising Unix times.

    A value holds until the next point of its series, and the last for the time between the last two.
    """
    step_s = 60 * site.step_minutes
    ahead = np.full((AHEAD_DAYS * site.steps_per_day, points.shape[1]), np.nan)
    into_step_s = (timestamp - step_start(site, timestamp)).total_seconds()
    edges_s = step_s * np.arange(1.0, len(ahead) + 2) - into_step_s
    given = ~np.isnan(points)
    # The points have no fee yet.
    now = now - site.fee_at(timestamp) * np.equal(SERIES, "import_price")
    for series in np.flatnonzero(given.any(axis=0)):
        starts_s, values = times_s[given[:, series]] - timestamp.timestamp(), points[given[:, series], series]
        end_s = 2 * starts_s[-1] - starts_s[-2] if len(starts_s) > 1 else starts_s[-1] + step_s
        if SERIES[series].endswith("price") and 0 < starts_s[0] <= PRICE_HOLDS_S:
            knots_s, values = (
                np.concatenate([[0], starts_s, [end_s]]),
                np.concatenate([[now[series]], values]),
            )
        else:
            knots_s = np.concatenate([starts_s, [end_s]])
        integral = np.concatenate([[0], (values * (knots_s[1:] - knots_s[:-1])).cumsum()])
        covered_s = np.minimum(np.maximum(edges_s, knots_s[0]), end_s)
        so_far, seconds = np.interp(covered_s, knots_s, integral), covered_s[1:] - covered_s[:-1]
        np.divide(so_far[1:] - so_far[:-1], seconds, out=ahead[:, series], where=seconds >= step_s / 2)
    return ahead
