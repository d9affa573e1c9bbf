"""Sites whose days repeat and whose forecast is exact, so that the best decisions can be known."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from unittest.mock import patch

import numpy as np

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatch, Dispatcher
from gridhelm.dispatch.forecast import Forecaster
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS, Observation
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.dispatch.solver import SolveLimits, solve
from gridhelm.plant.physics import step
from gridhelm.plant.state import State
from tests.sites import at, state

HOUR = timedelta(hours=1)


def hourly(usual, *spans, hours=24):
    """Each span is from, until and a value."""
    values = np.full(hours, float(usual))
    for start, until, value in spans:
        values[start:until] = value
    return values


class ExactForecaster(Forecaster):
    """It has no doubt of a forecast that is sent."""

    def __call__(self, observation):
        forecast = super().__call__(observation)
        load_kw, pv_kw = (
            each.mean(axis=1, keepdims=True).repeat(each.shape[1], axis=1)
            for each in (forecast.load_kw, forecast.pv_kw)
        )
        return replace(forecast, load_kw=load_kw, pv_kw=pv_kw)


@dataclass(frozen=True)
class Call:
    state: State
    dispatch: Dispatch
    after: State
    """At the next call."""
    cost: float

    @property
    def hour(self):
        return (self.state.time - at(0)) / HOUR

    @property
    def hours(self):
        return (self.after.time - self.state.time) / HOUR


class Run(list):
    """Calls in closed loop."""

    def between(self, from_hour, until_hour):
        return Run(call for call in self if from_hour <= call.hour < until_hour)

    def kw(self, name):
        """By call: of a unit, or a field of the decision or its outcome."""
        return np.array([_power_kw(call.dispatch, name) for call in self])

    def kwh(self, name):
        return float(self.kw(name) @ [call.hours for call in self])

    def soc(self, name="ess"):
        """At the end."""
        return self[-1].after.batteries[name].soc

    @property
    def cost(self):
        return sum(call.cost for call in self)


def _power_kw(dispatch, name):
    decision = dispatch.decision
    generators = {each: point.power_kw for each, point in decision.generators.items()}
    flows = {each: getattr(dispatch.outcome, each) for each in ("curtailed_kw", "unbalance_kw")}
    flows |= {"grid_kw": decision.grid_kw, **decision.battery_kw, **decision.flexible_kw, **generators}
    flows |= decision.heat_kw
    return flows.get(name, 0.0) if not name.endswith("_kw") else flows[name]


class World:
    """Each series is a number, or a value an hour that repeats. The EMS sends all of it as its forecast."""

    def __init__(self, site, load_kw=0, pv_kw=0, import_price=0, export_price=0, *, weights=None, exact=True):
        self.site, self._weights, self._exact = site, weights or {}, exact
        self.series = [np.atleast_1d(each) for each in (load_kw, pv_kw, import_price, export_price)]

    @cached_property
    def dispatcher(self):
        forecaster = ExactForecaster if self._exact else Forecaster
        with patch("gridhelm.dispatch.convex.context.Forecaster", forecaster):
            return Dispatcher(self.site, ConvexCritic(self.site, self._weights))

    def rows(self, time, first, count):
        """The readings of so many steps, counted from the one that holds `time`."""
        now = (time - at(0)) // timedelta(minutes=self.site.step_minutes)
        hours = (now + first + np.arange(count)) * self.site.step_minutes // 60
        return np.column_stack([each.take(hours, mode="wrap") for each in self.series]).astype(float)

    def state(self, hour=0, **keys):
        return self.read(state(self.site, time=at(hour), **keys))

    def read(self, now):
        return now.with_readings(self.rows(now.time, 0, 1)[0].tolist())

    def observation(self, now):
        past, ahead = (days * self.site.steps_per_day for days in (PAST_DAYS, AHEAD_DAYS))
        return Observation(
            now.time, np.array(now.readings), self.rows(now.time, -past, past), self.rows(now.time, 1, ahead)
        )

    def grounds(self, now, standing=None):
        return self.dispatcher.grounds(self.observation(now), now, standing)

    def decide(self, now, standing=None):
        dispatch = self.dispatcher.decide(now, self.grounds(now, standing))
        assert dispatch.status != "fallback", dispatch.warnings
        return dispatch

    def play(self, now, hours, *, minutes=None, events=lambda now: now, standing=True):
        """A call every so many minutes, by default one a step. `events` changes the state before each."""
        run, end, left = Run(), now.time + hours * HOUR, None
        while now.time < end:
            now = events(self.read(now))
            dispatch = self.decide(now, left)
            outcome = dispatch.outcome
            if minutes:
                part = now.covering(now.time, now.time + timedelta(minutes=minutes))
                outcome = step(self.site, part, dispatch.decision)
            left = dispatch.standing if standing else None
            run.append(Call(now, dispatch, outcome.after, outcome.costs.total))
            now = outcome.after
        return run

    def least_cost(self, now, hours, planner=None):
        """By the many-step formulation, with hindsight."""
        steps = round(hours / self.site.step_hours)
        planner, now = planner or Planner(self.site, steps, break_ties=False), self.read(now)
        problem = planner.problem(now, Outlook.of_steps(self.site, self.rows(now.time, 1, steps - 1)))
        return solve(problem.form.program, SolveLimits(relative_gap=1e-5)).objective / problem.scale

    def regret(self, run, hours_after=24):
        """What the run and the best that can follow it cost, above the best of the whole time."""
        hours = (run[-1].after.time - run[0].state.time) / HOUR
        best = self.least_cost(run[0].state, hours + hours_after)
        return run.cost + self.least_cost(run[-1].after, hours_after) - best
