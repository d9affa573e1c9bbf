"""The served critic on any site, in any state. GRIDHELM_TEST_CASES=100000 makes this the long run."""

import os
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.expected_plan import ExpectedPlan, expected_plan
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS, Observation
from gridhelm.plant.site import Site
from gridhelm_training.convex.stored_history import stored_history
from tests.backtest.histories import timeline
from tests.dispatch.random_cases import RealCases
from tests.sites import at
from tests.untrained import random_network, untrained_weights

STATES_PER_SITE = 4
SITES = int(os.environ.get("GRIDHELM_TEST_CASES", "800")) // 40
STEPS_MINUTES = (5, 6, 8, 9, 10, 12, 15, 16, 18, 20, 24, 30, 32, 36, 40, 45, 48, 60)
MIDNIGHTS = (
    ("UTC", at(0)),
    ("Europe/Berlin", datetime(2025, 3, 30, tzinfo=UTC)),
    ("Europe/Berlin", datetime(2025, 10, 25, 2, tzinfo=UTC)),
    ("America/New_York", datetime(2025, 11, 2, 6, tzinfo=UTC)),
    ("Asia/Kolkata", datetime(2025, 1, 31, 7, tzinfo=UTC)),
)
"""Where each case's day begins, so that it meets clock changes and the turn of a month."""


def site_of(cases, seed, zone):
    fields = cases.site.model_dump(exclude_unset=True)
    fields |= {"timezone": zone, "step_minutes": STEPS_MINUTES[seed % len(STEPS_MINUTES)]}
    if fields["step_minutes"] not in (5, 10, 15, 60):
        for charge in (fields.get("grid") or {}).get("demand_charges", []):
            charge["minutes"] = fields["step_minutes"]
    return Site.model_validate(fields)


def weights_of(cases, rng, start):
    """Random corrections, and three days with jobs and outages."""
    site, day = cases.site, cases.site.steps_per_day
    weights = untrained_weights(site) | random_network(site, rng.integers(1000))
    jobs = sorted(
        (
            (unit.name, range(first, first + day // 4), unit.max_kw * rng.uniform(0.1, 8))
            for unit in site.flexible_loads
            for first in (day * np.arange(3) + rng.integers(day // 2)).tolist()
        ),
        key=lambda job: job[1].start,
    )
    origin = site.start_of(start - timedelta(days=9), site.step_minutes)
    history = timeline(
        site, series(cases, rng, 3 * day), start=origin, jobs=jobs, outages=rng.integers(day, size=3)
    )
    return weights | stored_history(history, history.stretches()).as_weights()


def series(cases, rng, count, unknown_share=0.0):
    rows = np.array([cases.readings() for _ in range(6)])[rng.integers(6, size=count)]
    rows[rng.random(count) < unknown_share] = np.nan
    return rows


def moved(state, by):
    jobs = {
        name: job.model_copy(update={"deadline": job.deadline and job.deadline + by})
        for name, job in state.flexible_loads.items()
    }
    windows = [
        each.model_copy(update={"start": each.start + by, "until": each.until + by})
        for each in state.limits_ahead
    ]
    return state.model_copy(update={"time": state.time + by, "flexible_loads": jobs, "limits_ahead": windows})


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(SITES))
def test_no_site_state_or_standing_order_defeats_the_critic(seed):
    cases, rng = RealCases(seed, tame=False, heat=True), np.random.default_rng(seed)
    zone, midnight = MIDNIGHTS[seed % len(MIDNIGHTS)]
    site = cases.site = site_of(cases, seed, zone)
    weights = weights_of(cases, rng, midnight) if rng.random() < 0.5 else {}
    dispatcher, standing = Dispatcher(site, ConvexCritic(site, weights)), None
    for _ in range(STATES_PER_SITE):
        state = moved(cases.state(), midnight - at(0))
        past, ahead = (
            series(cases, rng, days * site.steps_per_day, rng.choice([0, 0.5, 1]))
            for days in (PAST_DAYS, AHEAD_DAYS)
        )
        observation = Observation(state.time, np.array(state.readings), past, ahead)
        ruled = dispatcher.decide_by_rule(state, "a test")
        least_kw = abs(ruled.outcome.unbalance_kw)
        now = {"valid_from": state.time, "valid_until": state.end(site)}
        for left in (None, standing and standing.model_copy(update=now)):
            grounds = dispatcher.grounds(observation, state, left)
            assert not any(np.isnan(each).any() for each in grounds.context.values())
            solved = dispatcher.decide(state, grounds)
            assert solved.status != "fallback", solved.warnings[-1].message
            assert abs(solved.outcome.unbalance_kw) == pytest.approx(least_kw, abs=2e-4)
            assert np.isfinite(list(solved.value_per_kwh.values())).all()
            # No band keeps a battery from PV that would be curtailed, or shares out one inverter.
            shared = sum(battery.shares_pv_inverter for battery in site.batteries)
            if solved.order.grid_band and not solved.outcome.curtailed_kw and shared < 2:
                followed_kw = follow(site, state, solved.decision, solved.order).battery_kw.values()
                assert sum(followed_kw) == pytest.approx(
                    sum(solved.decision.battery_kw.values()), rel=1e-5, abs=1e-3
                )
        for dispatch in (solved, ruled)[: 1 + (standing is None)]:
            plan = expected_plan(dispatcher, observation, state, grounds, dispatch)
            assert ExpectedPlan.model_validate_json(plan.model_dump_json()) == plan, "a number is not finite"
        standing = solved.standing
