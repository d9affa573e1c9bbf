"""A history as arrays on the site's steps, and what a controller may know at each of its rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridhelm.assets.past import KEPT_DAYS, load_key
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.dispatch.observation import (
    AHEAD_DAYS,
    FORECAST_COLUMNS,
    PAST_DAYS,
    Observation,
    PastWeeks,
    add_tariff,
    noted_leads,
)
from gridhelm.plant.events import at_time, with_grid, with_job
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, LimitsWindow, State
from gridhelm_training.history import fees
from gridhelm_training.past_heat import PastHeat
from gridhelm_training.past_jobs import PastJob, jobs_on_rows

PV, POWERS, PRICES = 1, slice(0, 2), slice(2, 4)


@dataclass(frozen=True)
class Timeline:
    site: Site
    origin: datetime
    """The start of step 0."""
    steps: Indices
    """Each row's step, rising. A jump is a gap."""
    values: Array
    """A row of SERIES for each of `steps`."""
    grid_available: NDArray[np.bool_] = field(default_factory=lambda: np.ones(0, bool), kw_only=True)
    """By row; False in an outage. Left out, the grid never fails."""
    jobs: Sequence[PastJob] = field(default=(), kw_only=True)
    """In order of arrival. Those of one load do not overlap."""
    by_tariff: Sequence[int] = field(default=(), kw_only=True)
    """The columns of `values` that follow the site's tariff. They are known ahead, even when varied."""
    forecasts: Array | None = field(default=None, kw_only=True)
    """A row of FORECAST_COLUMNS for each of `steps`: what a vendor said of it, or NaN."""

    heat: PastHeat | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not len(self.grid_available):
            object.__setattr__(self, "grid_available", np.ones(len(self), bool))

    @classmethod
    def from_history(cls, site: Site, history: pd.DataFrame, jobs: pd.DataFrame | None = None) -> Self:
        """`jobs` has the columns name, start, deadline and energy_kwh."""
        index = pd.DatetimeIndex(history.index)
        steps = np.asarray((index - index[0]) // pd.Timedelta(minutes=site.step_minutes))
        values = history[list(SERIES)].to_numpy(float, copy=True)
        values[:, SERIES.index("import_price")] += fees(site, index)
        forecasts = history.reindex(columns=list(FORECAST_COLUMNS)).to_numpy(float)
        return cls(
            site,
            index[0].to_pydatetime().astimezone(UTC),
            steps,
            values,
            forecasts=None if np.isnan(forecasts).all() else forecasts,
            by_tariff=_tariff_columns(site, index[0].to_pydatetime(), steps, values),
            grid_available=history.reindex(columns=["grid_available"]).to_numpy(float)[:, 0] != 0,
            heat=PastHeat.of(site, history) if site.heat_stores else None,
            jobs=() if jobs is None else jobs_on_rows(site, jobs, index[0], steps),
        )

    def __len__(self) -> int:
        return len(self.steps)

    def time(self, row: int) -> datetime:
        return self.origin + timedelta(minutes=self.site.step_minutes * int(self.steps[row]))

    def period(self, rows: range) -> tuple[datetime, datetime]:
        """From the start of the first row to the end of the last."""
        return self.time(rows[0]), self.time(rows[-1]) + self.site.step_length

    def times(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(
            self.origin + pd.to_timedelta(self.steps * self.site.step_minutes, unit="min")
        )

    def stretches(self, rows: Indices | None = None) -> list[range]:
        """The runs without a gap, of all rows or of the given rising ones."""
        rows = np.arange(len(self)) if rows is None else rows
        runs = np.split(rows, np.flatnonzero(np.diff(self.steps[rows]) != 1) + 1)
        return [range(run[0], run[-1] + 1) for run in runs if len(run)]

    def runs(self, stretches: Iterable[range]) -> list[list[range]]:
        """Stretches that bear on one bill make one run, so that its peak is billed once."""
        runs: list[list[range]] = []
        for rows in stretches:
            if runs and runs[-1][-1].stop <= rows.start and self._billed_together(runs[-1][-1][-1], rows[0]):
                runs[-1].append(rows)
            else:
                runs.append([rows])
        return runs

    def enter(self, state: State, row: int, stop: int) -> State:
        """The plant as a row begins, with its readings, outage and new jobs that end by row `stop`."""
        site, now = self.site, self.time(row)
        if state.time != now:
            # Nothing is billed in a gap, nor for the meter interval that it cuts short.
            meter = state.grid.model_copy(update={"interval_kwh": 0.0})
            state = at_time(site, state.model_copy(update={"grid": meter}), now)
        if (announces := site.grid and site.grid.outages_announced) or site.schedule:
            announced = self.outages_within(range(row, row + site.steps_per_day)) if announces else []
            state = state.model_copy(update={"limits_ahead": announced + scheduled(site, now)})
        state = with_grid(state, bool(self.grid_available[row]))
        for job in self.jobs_arriving(range(row, row + 1)):
            if job.rows.stop <= stop:
                state = with_job(state, job.name, job.energy_kwh, self.period(job.rows)[1], job.worth_per_kwh)
        if self.heat:
            state = self.heat.entered(site, state, row)
        return state.with_readings(self.values[row].tolist())

    def outages_within(self, rows: range) -> list[LimitsWindow]:
        """Each outage that meets these rows, whole."""
        first = bisect_right(self._outages, rows.start, key=lambda outage: outage.stop)
        end = bisect_left(self._outages, rows.stop, key=lambda outage: outage.start)
        periods = map(self.period, self._outages[first:end])
        return [LimitsWindow(start=start, until=until, grid={"available": False}) for start, until in periods]

    def jobs_arriving(self, rows: range) -> Sequence[PastJob]:
        first, end = (
            bisect_left(self.jobs, row, key=lambda job: job.rows.start) for row in (rows.start, rows.stop)
        )
        return self.jobs[first:end]

    def jobs_within(self, rows: range) -> list[PastJob]:
        """Those that both arrive and are due in these rows."""
        return [job for job in self.jobs_arriving(rows) if job.rows.stop <= rows.stop]

    def window(self, row: int, first: int, count: int, of: Array | None = None) -> Array:
        """The `count` steps that begin `first` steps after a row, of `values` or `of`. Gaps are NaN."""
        of = self.values if of is None else of
        start = self.steps[row] + first
        low, high = self.steps.searchsorted([start, start + count])
        window = np.full((count, of.shape[1]), np.nan)
        window[self.steps[low:high] - start] = of[low:high]
        return window

    def observation(self, row: int) -> Observation:
        """What the service would know: this row, the week before it, known prices and any forecast."""
        day = self.site.steps_per_day
        ahead = np.full((AHEAD_DAYS * day, len(SERIES)), np.nan)
        if self.forecasts is not None:
            ahead[:, POWERS] = self.window(row, 1, len(ahead), self.forecasts)
        if published := self._published_steps(row):
            ahead[:published, PRICES] = self.window(row, 1, published)[:, PRICES]
        for column in self.by_tariff:
            ahead[:, column] = self.window(row, 1, len(ahead))[:, column]
        # The rows hold their fees already.
        by_tariff = np.full_like(ahead, np.nan)
        add_tariff(self.site, self.time(row), by_tariff)
        np.copyto(ahead, by_tariff, where=np.isnan(ahead))
        return Observation(
            self.time(row),
            self.values[row],
            self.window(row, -PAST_DAYS * day, PAST_DAYS * day),
            ahead,
            weeks=self._weeks(row),
        )

    def _weeks(self, row: int) -> PastWeeks:
        count = KEPT_DAYS * self.site.steps_per_day
        first = int(self.steps.searchsorted(self.steps[row] - count))
        series = np.full((len(self._named), count), np.nan, np.float32)
        for own, values in zip(series, self._named.values(), strict=True):
            own[self.steps[first:row] - self.steps[row]] = values[first:row]
        low, high = self._job_table[:, -1].searchsorted([first, row])
        return PastWeeks(dict(zip(self._named, series, strict=True)), self._job_table[low:high, :-1])

    @cached_property
    def _named(self) -> dict[str, Array]:
        named = {**dict(zip(SERIES, self.values.T, strict=True)), "grid_available": self.grid_available}
        for series, said_kw in enumerate(() if self.forecasts is None else self.forecasts.T):
            for name, steps in noted_leads(self.site, series).items():
                named[name] = pd.Series(said_kw, self.steps).reindex(self.steps + steps).to_numpy()
        return named | (self.heat.remembered(self.site, self.steps) if self.heat else {})

    @cached_property
    def _job_table(self) -> Array:
        """As `PastWeeks.jobs`, and last each one's first row."""
        rows = [
            (
                *(time.timestamp() for time in self.period(job.rows)),
                job.energy_kwh,
                load_key(job.name),
                job.rows.start,
            )
            for job in self.jobs
            if job.worth_per_kwh is None
        ]
        return np.array(rows).reshape(-1, 5)

    @cached_property
    def _outages(self) -> list[range]:
        return self.stretches(np.flatnonzero(~self.grid_available))

    def _billed_together(self, row: int, later_row: int) -> bool:
        zone, later = self.site.zone, self.time(later_row)
        return any(c.bears_on_since(zone, later) <= self.time(row) for c in self.site.demand_charges)

    def _published_steps(self, row: int) -> int:
        if not (self.site.grid and self.site.grid.day_ahead_prices):
            return 0
        now = self.time(row)
        until = self.site.grid.published_until(self.site.zone, now)
        steps = self.site.whole_steps((until.timestamp() - now.timestamp()) / 60) - 1
        return min(steps, AHEAD_DAYS * self.site.steps_per_day)


def _tariff_columns(site: Site, origin: datetime, steps: Indices, values: Array) -> list[int]:
    if not (site.grid and site.grid.tariff):
        return []
    expected = np.full((steps[-1] + 1, len(SERIES)), np.nan)
    site.grid.fill_from_tariff(expected[:, PRICES], site.zone, site.step_minutes, origin.timestamp())
    return np.flatnonzero(np.isclose(values, expected[steps]).all(axis=0)).tolist()
