"""A site's demand charges as the first estimate meets them: their windows ahead, and their past days."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge, charges_at
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.daily import DailyCache
from gridhelm.dispatch.estimate.experience import Experience, PastJobs, is_weekend, weekday
from gridhelm.dispatch.estimate.job_worth import Arrivals
from gridhelm.dispatch.estimate.like_days import fading, last_day_of_period, windows_on
from gridhelm.dispatch.estimate.outlook import Jobs, Outlook, Pool, rated_pool
from gridhelm.dispatch.estimate.peak_scenarios.demand import coming_demand
from gridhelm.dispatch.estimate.peak_scenarios.past_days import ACTIVITY_HOURS, PastDays, Precedents
from gridhelm.dispatch.estimate.peak_scenarios.shaving import Demand, job_envelopes
from gridhelm.dispatch.estimate.peak_scenarios.worth import ChargeAhead, peak_worth
from gridhelm.dispatch.estimate.peak_worth import PeakWorth
from gridhelm.dispatch.estimate.supply import Cap
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

HOURS_OF_USE = 24.0
"""Energy is planned as if import above the aim paid for its kW within this time."""


class _Store(NamedTuple):
    charge_kw: float
    discharge_kw: float
    room_kwh: float

    @classmethod
    def of(cls, pool: Pool) -> Self:
        return cls(float(pool.charge_kw[-1]), float(pool.discharge_kw[-1]), pool.room_kwh)


class _Week(NamedTuple):
    """The whole days of the past week. It stays the same all day, so what is made of it can be kept."""

    store: _Store
    net_kw: bytes
    pv_kw: bytes

    @classmethod
    def of(cls, site: Site, outlook: Outlook, *, grid_charging: bool) -> Self:
        end = -1 - int(outlook.clock_h % 24 / site.step_hours + 1e-6)
        rows = slice(end - (PAST_DAYS - 1) * site.steps_per_day, end)
        net_kw, pv_kw = (
            each[rows].astype(np.float32).tobytes() for each in (outlook.week_kw, outlook.week_pv_kw)
        )
        return cls(_Store.of(outlook.pool), net_kw, b"" if grid_charging else pv_kw)


class PeakScenarios:
    def __init__(self, site: Site, experience: Experience, past_jobs: PastJobs) -> None:
        self._site, self._grid_charging = site, bool(site.grid and site.grid.allow_grid_charging)
        self._rated = rated_pool(site)
        self._precedents = DailyCache(self._weigh_precedents, size=2 * len(site.demand_charges))
        self._history: list[PastDays | None] = [None] * len(site.demand_charges)
        self._added_by_jobs_kw = np.zeros((len(site.demand_charges), 2))
        """[charge][working day, weekend]: the service keeps no jobs with the past week."""
        if len(clock_h := experience.clock_h):
            pv_kw = np.minimum(experience.pv_kw, site.pv.inverter_kw or np.inf)
            bare = self._past(_Store.of(self._rated), experience.load_kw.astype(float) - pv_kw, pv_kw)
            whole = _with_jobs(bare, clock_h, past_jobs) if len(past_jobs) else bare
            for c, charge in enumerate(site.demand_charges):
                window = _in_window(charge, clock_h)
                self._history[c] = days = PastDays.replay(clock_h, whole, self._rated, window)
                if len(past_jobs):
                    without = PastDays.replay(clock_h, bare, self._rated, window)
                    kinds = is_weekend(days.days).astype(np.intp)
                    added_kw = np.bincount(kinds, days.lowest_kw - without.lowest_kw, 2)
                    self._added_by_jobs_kw[c] = added_kw / np.bincount(kinds, minlength=2).clip(min=1)

    def worths(
        self, state: State, outlook: Outlook, present: Jobs, arrivals: Arrivals
    ) -> tuple[list[PeakWorth | None], Cap | None]:
        """For each charge whose window is near, and the import that they leave free."""
        site, worths = self._site, list[PeakWorth | None]()
        applies, period_end_s = charges_at(
            site, state.time.timestamp() + 1 + 3600 * outlook.edges_h[:-1].astype(float)
        )
        windows = applies & (period_end_s == period_end_s[:, :1])
        if not windows.any():
            return [None] * len(windows), None
        demand, chances, even_kw = coming_demand(
            outlook, present, arrivals, grid_charging=self._grid_charging
        )
        today, hour = divmod(outlook.clock_h, 24)
        weights = fading(site.step_hours, ACTIVITY_HOURS)
        activity_kw = float(outlook.week_kw[: -len(weights) - 1 : -1].clip(min=0) @ weights)
        week = _Week.of(site, outlook, grid_charging=self._grid_charging)
        allowed_kw, premium = outlook.import_limit_kw, 0.0
        for c, (charge, window) in enumerate(zip(site.demand_charges, windows, strict=True)):
            if not window.any():
                worths.append(None)
                continue
            ahead = ChargeAhead(
                price_per_kw=charge.price_per_kw,
                paid_kw=charge.billed_kw(state),
                interval_hours=site.interval_minutes / 60,
                in_window=window,
                mean_price=float(np.abs(outlook.import_price).mean()),
                has_jobs=bool(state.flexible_loads),
                hour=hour,
                activity_kw=activity_kw,
                precedents=self._precedents(c, int(today), week),
            )
            worth, price_at_aim = peak_worth(
                ahead, demand, chances, outlook.pool, allowed_kw, float(even_kw[window].max())
            )
            allowed_kw = np.where(applies[c], np.minimum(allowed_kw, worth.aim_kw), allowed_kw)
            premium = max(premium, price_at_aim / HOURS_OF_USE)
            worths.append(worth)
        return worths, Cap(allowed_kw, premium)

    def _weigh_precedents(self, c: int, today: int, week: _Week) -> Precedents:
        site, charge = self._site, self._site.demand_charges[c]
        net_kw, pv_kw = (np.frombuffer(each, np.float32) for each in (week.net_kw, week.pv_kw))
        clock_h = 24 * today + np.arange(-len(net_kw), 0) * site.step_hours
        days = PastDays.replay(
            clock_h, self._past(week.store, net_kw, pv_kw), self._rated, _in_window(charge, clock_h)
        )
        added_kw = self._added_by_jobs_kw[c, is_weekend(days.days).astype(np.intp)]
        days_left = _days_left(site, charge, today)
        return Precedents(
            replace(days, lowest_kw=days.lowest_kw + added_kw), self._history[c], today, days_left
        )

    def _past(self, store: _Store, net_kw: Array, pv_kw: Array) -> Demand:
        """One path through past steps."""
        generator_kw = sum(generator.max_kw for generator in self._site.generators)
        hours, no_jobs, charge_kw, discharge_kw, room_kwh = np.reshape(
            [self._site.step_hours, 0, *store], (-1, 1, 1)
        )
        if not self._grid_charging:
            charge_kw = np.minimum(charge_kw, pv_kw[:, None] + generator_kw)
        return Demand(hours, net_kw[:, None] - generator_kw, no_jobs, charge_kw, discharge_kw, room_kwh)


def _in_window(charge: DemandCharge, clock_h: Array) -> Mask:
    """Whatever the month: a May day says what a June day will need."""
    in_window: Mask = charge.covers(charge.months[0], weekday(clock_h // 24), clock_h % 24)
    return in_window


def _days_left(site: Site, charge: DemandCharge, today: int) -> Indices:
    """The working days and the weekend days with a window, from tomorrow to the period's end."""
    days = np.arange(today + 1, last_day_of_period(site, charge, today) + 1)
    counted = windows_on(charge, days, np.array([charge.hours[0] % 24]))[:, 0]
    return np.bincount(is_weekend(days[counted]).astype(np.intp), minlength=2)


def _with_jobs(bare: Demand, clock_h: Array, past_jobs: PastJobs) -> Demand:
    step_hours = float(bare.hours[0, 0])
    latest_kw, open_kw, early_kwh = np.zeros((3, len(clock_h), 1))
    for rows in np.array_split(np.arange(len(clock_h)), len(clock_h) // 100 + 1):
        jobs = past_jobs.between(clock_h[rows[0]], clock_h[rows[-1]] + step_hours)
        before, after = (
            np.array(job_envelopes(jobs, clock_h[rows] + hours)).sum(axis=2) for hours in (0, step_hours)
        )
        latest_kw[rows, 0], _, open_kw[rows, 0] = (after - before) / step_hours
        early_kwh[rows, 0] = before[1] - before[0]
    charge_kw = bare.charge_kw + open_kw - latest_kw
    return replace(bare, latest_kw=latest_kw, charge_kw=charge_kw, room_kwh=bare.room_kwh + early_kwh)
