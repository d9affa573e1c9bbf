"""What the look-ahead and its critic know besides the state: named arrays, stored with the decision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.demand_charge import AIMED_TIERS
from gridhelm.assets.local_time import clock_hours
from gridhelm.assets.past import Past, PastJobs
from gridhelm.dispatch.arrays import Array, Context, Notes, Weights
from gridhelm.dispatch.convex.beyond import bought_and_sold, end_prices
from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.lookahead.scenarios import dimensions, outlook_for
from gridhelm.dispatch.observation import Observation, PastWeeks
from gridhelm.dispatch.planner import Outlook
from gridhelm.dispatch.prior.daily import DailyTables, closing_h
from gridhelm.dispatch.prior.days import units_out
from gridhelm.dispatch.prior.risk import Risk, risk_now
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

EXPECTED = "expected."
PRESENT_HOURS = 3.0
"""A battery guards against a risk for as much of this time as it stays available."""


class ContextMaker:
    """It keeps only what it worked out from whole past days, so threads may share it."""

    def __init__(self, site: Site, weights: Weights) -> None:
        self._site, self._scenarios = site, dimensions(site)[0] + 1
        self._forecaster = Forecaster(site, weights if "scenario_ranks" in weights else None)
        self._daily = DailyTables(site, weights)

    def __call__(self, observation: Observation, state: State, noted: Notes) -> Context:
        site, forecast = self._site, self._forecaster(observation)
        clock_h, weeks = (
            clock_hours(site.zone, state.time),
            observation.weeks or PastWeeks.of_week(site, observation.past),
        )
        recent_jobs = weeks.local_jobs(site)
        tables = self._daily(weeks, recent_jobs, clock_h, units_out(site, state))
        history = tables.days.history
        # The latest jobs are not yet in the history, and yesterday's scenario runs into today.
        jobs = np.vstack([history.jobs, recent_jobs[recent_jobs[:, 0] >= closing_h(site, history.today)]])
        days_back = history.today - np.resize(history.similar_days, self._scenarios * bool(len(history.days)))
        past = Past(
            clock_h,
            weeks.series,
            PastJobs(*jobs.T),
            len(history.days),
            days_back,
            noted,
            observation.outdoor_ahead_c,
        )
        outlook = outlook_for(site, state, forecast, past, history.outages)
        counted_kwh = self._counted_kwh(state) * [b.name not in tables.days.out for b in site.batteries]
        price = max(
            float(np.abs(bought_and_sold(site, outlook)[0]).mean()), 1e-6 * site.unbalance_cost_per_kwh
        )
        if len(history.days):
            net_kw = forecast.past.load_kw - np.minimum(forecast.past.pv_kw, site.pv.inverter_kw or np.inf)
            net_kw = net_kw + sum(
                job.pace_kw(state.time, site.step_hours) for job in state.flexible_loads.values()
            )
            risk = risk_now(tables, state, clock_h % 24, net_kw, counted_kwh)
        else:
            risk = Risk.unknown(site, state, counted_kwh, price)
        parts = {
            "price": [price],
            "usual": [np.mean(forecast.past.load_kw - forecast.past.pv_kw), history.mean_price or price],
            "end_prices": end_prices(site, state, outlook),
            "counted_kwh": counted_kwh,
            "cell_kwh": [risk.cell_kwh],
            "risk_per_kwh": risk.worth_per_kwh,
            "span_kw": risk.peaks.span_kw,
            "price_shares": risk.peaks.price_shares,
            EXPECTED + AIMED_TIERS: risk.peaks.aimed_tiers,
        }
        return _parts_of(site, outlook) | {name: np.asarray(each, np.float32) for name, each in parts.items()}

    def _counted_kwh(self, state: State) -> Array:
        """[battery]: how much of its capacity guards against a risk."""
        site = self._site
        kwh = np.array(
            [
                b.capacity_kwh * now.state_of_health * now.available
                for b in site.batteries
                for now in [state.batteries[b.name]]
            ]
        )
        if state.limits_ahead and site.batteries:
            times_s = state.end(site).timestamp() + 3600 * np.arange(0, PRESENT_HOURS, site.step_hours)
            kwh = kwh * (state.ratings_at(site, times_s)["discharge_kw"] > 0).mean(axis=1)
        return kwh


def _parts_of(site: Site, outlook: Outlook) -> dict[str, NDArray[Any]]:
    parts: dict[str, NDArray[Any]] = {
        "stage_steps": np.rint(outlook.hours / site.step_hours).astype(np.int16),
        "powers_kw": np.ascontiguousarray(outlook.series[:2]),
        "chances": outlook.chances,
        "prices": np.ascontiguousarray(outlook.series[2:, 0]),
        **{EXPECTED + name: np.ascontiguousarray(each) for name, each in outlook.expected.items()},
    }
    return parts if outlook.grid_up is None else parts | {"grid_up": outlook.grid_up}


def outlook_of(site: Site, context: Context) -> Outlook:
    powers_kw = context["powers_kw"]
    series = np.concatenate([powers_kw, context["prices"][:, None].repeat(powers_kw.shape[1], axis=1)])
    expected = {
        name.removeprefix(EXPECTED): each for name, each in context.items() if name.startswith(EXPECTED)
    }
    return Outlook(
        context["stage_steps"] * site.step_hours, series, context["chances"], context.get("grid_up"), expected
    )
