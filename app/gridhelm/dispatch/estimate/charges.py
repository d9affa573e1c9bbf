"""A site's demand charges as the first estimate meets them: their windows ahead, and their past days."""

from dataclasses import replace

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge, charges_at
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.demand import coming_demand
from gridhelm.dispatch.estimate.experience import Experience, PastJobs, is_weekend, weekday
from gridhelm.dispatch.estimate.job_worth import Arrivals
from gridhelm.dispatch.estimate.outlook import Jobs, Outlook, Pool, clock_hours, pool_for
from gridhelm.dispatch.estimate.past_days import PastDays, Precedents
from gridhelm.dispatch.estimate.peak_worth import ChargeAhead, PeakWorth, peak_worth
from gridhelm.dispatch.estimate.shaving import Demand, job_envelopes
from gridhelm.dispatch.estimate.supply import Cap
from gridhelm.plant.site import Site
from gridhelm.plant.state import State, cold_state

WEEK_SPANS, HISTORY_SPANS = 14, 32
HOURS_OF_USE = 24.0
"""Energy is planned as if import above the aim paid for its kW within this time."""


class Charges:
    def __init__(self, site: Site, experience: Experience, past_jobs: PastJobs) -> None:
        self._site, self._grid_charging = site, bool(site.grid and site.grid.allow_grid_charging)
        cold = cold_state(site)
        self._rated = pool_for(site, cold, cold.ratings_at(site, np.zeros(1)), np.arange(2.0))
        self._history: list[PastDays | None] = [None] * len(site.demand_charges)
        self._added_by_jobs_kw = np.zeros((len(site.demand_charges), 2))
        """[charge][working day, weekend]: the service keeps no jobs with the past week."""
        if len(clock_h := experience.clock_h):
            pv_kw = np.minimum(experience.pv_kw, site.pv.inverter_kw or np.inf)
            bare = self._past(self._rated, experience.load_kw.astype(float) - pv_kw, pv_kw)
            whole = _with_jobs(bare, clock_h, past_jobs) if len(past_jobs) else bare
            for c, charge in enumerate(site.demand_charges):
                window = _in_window(charge, clock_h)
                self._history[c] = days = PastDays.replay(clock_h, whole, self._rated, window, HISTORY_SPANS)
                if len(past_jobs):
                    without = PastDays.replay(clock_h, bare, self._rated, window, HISTORY_SPANS)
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
        week = self._past(outlook.pool, outlook.week_kw, outlook.week_pv_kw)
        steps_back = np.arange(len(outlook.week_kw) - 1, -1, -1)
        week_h = (outlook.clock_h // site.step_hours - steps_back) * site.step_hours
        allowed_kw, premium = outlook.import_limit_kw, 0.0
        for c, (charge, window) in enumerate(zip(site.demand_charges, windows, strict=True)):
            if not window.any():
                worths.append(None)
                continue
            days = PastDays.replay(week_h, week, outlook.pool, _in_window(charge, week_h), WEEK_SPANS)
            added_kw = self._added_by_jobs_kw[c, is_weekend(days.days).astype(np.intp)]
            days = replace(days, lowest_kw=days.lowest_kw + added_kw)
            end_h = clock_hours(site, charge.period_of(site.zone, state.time)[1])
            ahead = ChargeAhead(
                price_per_kw=charge.price_per_kw,
                paid_kw=charge.billed_kw(state),
                interval_hours=site.interval_minutes / 60,
                in_window=window,
                days_left=_days_left(charge, outlook.clock_h, end_h),
                precedents=Precedents(days, self._history[c], outlook.clock_h),
            )
            worth = peak_worth(ahead, demand, chances, outlook.pool, allowed_kw, float(even_kw[window].max()))
            allowed_kw = np.where(applies[c], np.minimum(allowed_kw, worth.aim_kw), allowed_kw)
            premium = max(premium, worth.price_at_aim / HOURS_OF_USE)
            worths.append(worth)
        return worths, Cap(allowed_kw, premium)

    def _past(self, pool: Pool, net_kw: Array, pv_kw: Array) -> Demand:
        """One path through past steps, for the pool as it is now."""
        generator_kw = sum(generator.max_kw for generator in self._site.generators)
        charge_kw = pool.charge_kw[:1, None]
        if not self._grid_charging:
            charge_kw = np.minimum(charge_kw, pv_kw[:, None] + generator_kw)
        room_kwh = pool.ceiling_kwh[:1, None] - max(pool.floor_kwh[0], pool.target_kwh.min())
        hours, no_jobs = np.full((1, 1), self._site.step_hours, np.float32), np.zeros((1, 1), np.float32)
        return Demand(
            hours, net_kw[:, None] - generator_kw, no_jobs, charge_kw, pool.discharge_kw[:1, None], room_kwh
        )


def _in_window(charge: DemandCharge, clock_h: Array) -> Mask:
    """Whatever the month: a May day says what a June day will need."""
    in_window: Mask = charge.covers(charge.months[0], weekday(clock_h // 24), clock_h % 24)
    return in_window


def _days_left(charge: DemandCharge, clock_h: float, end_h: float) -> Indices:
    """The working days and the weekend days with a window, from tomorrow to the period's end."""
    days = np.arange(int(clock_h // 24) + 1, round(end_h / 24))
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.intp) % 12 + 1
    counted = charge.covers(months, weekday(days), charge.hours[0] % 24)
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
