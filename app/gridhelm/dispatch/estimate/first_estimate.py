"""The first estimate, top to bottom: what stored energy, peaks and jobs are worth."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.experience import Experience, PastJobs, arrivals_like
from gridhelm.dispatch.estimate.job_worth import JOB_SEGMENTS, TINY, segment_kwh, serve_jobs
from gridhelm.dispatch.estimate.outages import Outages
from gridhelm.dispatch.estimate.outlook import Jobs, Outlook, clock_hours, outlook_for, present_jobs
from gridhelm.dispatch.estimate.peak_program.tables import PeakProgram
from gridhelm.dispatch.estimate.peak_program.worth import worth_of_bill
from gridhelm.dispatch.estimate.peak_scenarios.charges import PeakScenarios
from gridhelm.dispatch.estimate.peak_worth import PeakWorth
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS, storage_worth_per_kwh
from gridhelm.dispatch.estimate.supply import FuelOffers, SupplyCurve
from gridhelm.dispatch.forecast import Forecast
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

ARRIVALS_AHEAD_H = 30.0
URGENCY = 2e-3
"""Of jobs that are worth alike, the one with the least time to spare goes first, and now before later."""


@dataclass(frozen=True, slots=True)
class Estimate:
    storage_per_kwh: Array
    """[segment]: by prices alone."""
    peaks: list[PeakWorth | None]
    """[charge]: None where its window is not near."""
    job_per_kwh: Array
    """[job][segment], in the order of the site's loads."""


class FirstEstimate:
    """It holds no state, so threads may share it."""

    def __init__(self, site: Site, experience: Experience) -> None:
        self._site, self._offers = site, FuelOffers(site.generators)
        self._experience, self._held_out_days = experience, set(experience.held_out_days.tolist())
        self._past_jobs = PastJobs(experience, {u.name: u.max_kw for u in site.flexible_loads}, QUANTILES)
        self._scenarios = PeakScenarios(site, experience, self._past_jobs) if site.demand_charges else None
        self._program = PeakProgram(site, experience) if site.demand_charges else None
        unannounced = site.grid is not None and not site.grid.outages_announced
        self._outages = Outages(experience.outages_per_hour * unannounced, experience.outage_hours, QUANTILES)

    @cached_property
    def _blind(self) -> "FirstEstimate":
        """For held-out days, so that they stay a fair test in validation and in any later backtest."""
        return FirstEstimate(self._site, self._experience.without_held_out())

    def __call__(self, state: State, observation: Observation, forecast: Forecast) -> Estimate:
        if clock_hours(self._site, state.time) // 24 in self._held_out_days:
            return self._blind(state, observation, forecast)
        site, outlook = self._site, outlook_for(self._site, state, forecast)
        present = present_jobs(site, state)
        jobs = [state.flexible_loads.get(unit.name) for unit in site.flexible_loads]
        busy_h = np.zeros(len(jobs))
        busy_h[[job is not None for job in jobs]] = present.deadline_h
        arrivals = self._past_jobs.arrivals(outlook.clock_h, outlook.edges_h[1], ARRIVALS_AHEAD_H, busy_h)
        if state.flexible_loads and not len(self._past_jobs):
            idle_kw = [unit.max_kw for unit, job in zip(site.flexible_loads, jobs, strict=True) if not job]
            arrivals = arrivals_like(present, np.array(idle_kw), outlook.edges_h[1], QUANTILES)
        bills = self._program.bills(state, observation, outlook) if self._program else None
        peaks, cap = list[PeakWorth | None](), None
        if self._scenarios and not bills:
            peaks, cap = self._scenarios.worths(state, outlook, present, arrivals)

        storage_per_kwh: Array = np.zeros(SEGMENTS)
        job_per_kwh: Array = np.zeros((0, JOB_SEGMENTS))
        if site.batteries or state.flexible_loads:
            cases = self._outages.scenarios(outlook)
            curve = SupplyCurve(site, self._offers, outlook, cases, cap)
            if state.flexible_loads or len(arrivals.scenario):
                units = zip(site.flexible_loads, jobs, strict=True)
                to_start = np.array([not (unit.interruptible or job.on) for unit, job in units if job], bool)
                by_prices = serve_jobs(outlook, curve, cases, present, arrivals, to_start)
                job_per_kwh = _with_peaks(outlook, present, by_prices, peaks)
            if site.batteries:
                storage_per_kwh = storage_worth_per_kwh(site, outlook, curve.for_batteries())
        if bills:
            peaks = [
                worth_of_bill(site, charge, state, outlook, bills[charge.name], storage_per_kwh)
                if charge.name in bills
                else None
                for charge in site.demand_charges
            ]
        return Estimate(storage_per_kwh, peaks, job_per_kwh)


def _with_peaks(outlook: Outlook, jobs: Jobs, by_prices: Array, peaks: list[PeakWorth | None]) -> Array:
    """A kWh now spares a job the one that it would get first if it were put off as long as can be."""
    width_kwh = segment_kwh(jobs, np.minimum(outlook.edges_h[1], jobs.deadline_h))[:, None]
    left_kwh = jobs.energy_kwh[:, None] - width_kwh * (np.arange(JOB_SEGMENTS) + 0.5)
    latest_h = jobs.deadline_h[:, None] - left_kwh / (jobs.max_kw[:, None] + TINY)
    worth = by_prices + sum(np.interp(latest_h, outlook.edges_h[:-1], p.job_per_kwh) for p in peaks if p)
    with_urgency: Array = worth + URGENCY * np.abs(worth) / (1 + latest_h.clip(min=0))
    return with_urgency
