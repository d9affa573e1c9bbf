"""Demand charges on a site with a long history: what is decided, and when the dynamic program decides it."""

import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.estimate.peak_program import tables
from gridhelm.dispatch.expected_plan import expected_plan
from gridhelm.plant.site import Pv
from gridhelm.plant.state import SOME_MONDAY
from gridhelm_training.baselines import perfect_foresight_bound
from gridhelm_training.closed_loop import drive, model_policy, score
from gridhelm_training.convex.experience import experience_of
from gridhelm_training.validation import BOUND_SOLVE_LIMITS
from tests.backtest.histories import timeline
from tests.dispatch.worlds import hourly
from tests.sites import at, battery, charge, generator, grid, load, site, state, window

JANUARY, FEBRUARY = range(31 * 24), range(31 * 24, 60 * 24)
PRICES = hourly(0.1, (10, 16, 0.3))
"""Trading pays at midday, before the evening's surge."""


def works(*charges, assets=(), step_minutes=60, **rules):
    link = grid(
        **{"import_limit_kw": 300, "export_limit_kw": 0} | rules, demand_charges=list(charges or [charge()])
    )
    return site(link, battery(), *assets, step_minutes=step_minutes, unbalance_cost_per_kwh=100)


def days_of(of, surge_days, pv_kw=0.0):
    """60 days at 40 kW, of which some draw 80 kW from 18:00 to 20:00."""
    load_kw = [hourly(40, (18, 20, 80 if day in surge_days else 40)) for day in range(60)]
    columns = [np.ravel(load_kw), np.resize(pv_kw, 60 * 24), np.resize(PRICES, 60 * 24), np.zeros(60 * 24)]
    return timeline(of, np.column_stack(columns).repeat(60 // of.step_minutes, axis=0), start=SOME_MONDAY)


def trained(history, rows=JANUARY, held_out=()):
    weights = experience_of(history, [rows], held_out).as_weights()
    return Dispatcher(history.site, ConvexCritic(history.site, weights))


def situation(history, day, hour, **keys):
    """With a peak of 45 kW so far, and a battery that is nearly full."""
    seen = history.observation(24 * day + hour)
    keys = {"ess": {"soc": 0.8}, "grid": {"peak_kw": {"peak": 45.0}}} | keys
    return state(history.site, time=seen.timestamp, **keys).with_readings(seen.now.tolist()), seen


def decided(dispatcher, now, seen):
    return dispatcher.decide(now, dispatcher.context(seen, now))


@pytest.fixture
def solves():
    with patch.object(tables, "bills_ahead", wraps=tables.bills_ahead) as counted:
        yield counted


@pytest.mark.parametrize(("surge_days", "kept_kwh"), [((), 0), (range(0, 60, 3), 60)])
def test_the_battery_trades_at_midday_only_with_what_a_surge_could_not_need(surge_days, kept_kwh):
    """Under a floor of 45 kW a surge takes 70 kWh, of which 10 can be recharged after 16:00."""
    history = days_of(works(charge(floor_kw=45)), surge_days)
    now, _ = situation(history, 52, 10, ess={"soc": 1.0})
    *_, last = drive(model_policy(trained(history)), history, range(24 * 52 + 10, 24 * 52 + 16), start=now)
    assert 100 * last.outcome.after.batteries["ess"].soc == pytest.approx(kept_kwh, abs=20)


def test_a_month_of_surges_that_come_unannounced_loses_under_half_of_what_a_fixed_reserve_would():
    """Keeping 70 kWh for a surge would forgo 14 of trade on each day that has none."""
    surge_days = np.flatnonzero(np.random.default_rng(1).random(60) < 0.25)
    history, quiet_days = days_of(works(), surge_days), 29 - (surge_days >= 31).sum()
    cost = score(model_policy(trained(history)), history, [FEBRUARY]).cost
    assert cost - perfect_foresight_bound(history, [FEBRUARY], BOUND_SOLVE_LIMITS) < 14 * quiet_days / 2


def test_without_grid_charging_the_sun_is_kept_for_the_window_that_is_billed():
    """The sun's 90 kWh leave 35 kW of the evening's 160 kWh. They save 15 a kWh there, and 6 at midday."""
    of = works(
        charge(hours=[18, 20], price_per_kw=30), assets=[Pv(curtailable=True)], allow_grid_charging=False
    )
    history = days_of(of, range(60), pv_kw=hourly(0, (11, 14, 30)))
    *_, last = drive(model_policy(trained(history)), history, range(FEBRUARY.start, FEBRUARY.start + 72))
    assert last.outcome.after.grid.peak_kw["peak"] == pytest.approx(35, abs=5)


def test_the_peak_is_raised_early_to_what_the_month_will_need_and_not_on_its_last_evening():
    """An empty battery at 16:00 meets the daily surge best at 60 kW: two hours' 20 kW in, and then out."""
    history = days_of(works(), range(60))
    early, last = (
        decided(
            trained(history), *situation(history, day, hour, ess={"soc": soc}, grid={"peak_kw": {"peak": 30}})
        )
        for day, hour, soc in ((31, 16, 0.0), (59, 21, 0.4))
    )
    assert early.decision.grid_kw == pytest.approx(60, abs=5)
    assert last.decision.grid_kw <= 30 + 1e-6


def test_a_table_is_solved_once_a_day_and_once_more_for_that_days_plans(solves):
    history = days_of(works(), range(0, 60, 3))
    dispatcher = trained(history)
    for hour in (0, 9, 23):
        now, seen = situation(history, 40, hour, ess={"soc": 0.5, "state_of_health": 0.9 + hour / 1e4})
        expected_plan(dispatcher, seen, now, decided(dispatcher, now, seen))
    assert solves.call_count == 2


def test_a_replica_or_a_worker_decides_alike_whatever_it_was_asked_before():
    history = days_of(works(), range(0, 60, 3))
    used, (now, seen) = trained(history), situation(history, 40, 12)
    for day, hour in ((39, 12), (40, 1)):
        decided(used, *situation(history, day, hour))
    contexts = [
        each.context(seen, now) for each in (used, trained(history), pickle.loads(pickle.dumps(used)))
    ]
    assert (np.array(contexts) == contexts[0]).all()


def test_a_wild_reading_of_the_past_week_changes_nothing():
    history = days_of(works(), range(0, 60, 3))
    dispatcher, (now, seen) = trained(history), situation(history, 40, 12)
    past = seen.past.copy()
    past[-50, 0] = 40_000
    wild = decided(dispatcher, now, replace(seen, past=past))
    assert wild.value_per_kwh == pytest.approx(decided(dispatcher, now, seen).value_per_kwh, rel=0.02)


@pytest.mark.parametrize(
    "case",
    ["short history", "generator", "flexible load", "five charges", "forecast", "limit ahead", "derated"],
)
def test_the_scenarios_decide_where_past_days_do_not_describe_the_site(case, solves):
    assets = {"generator": [generator()], "flexible load": [load()]}.get(case, [])
    charges = [charge(), *(charge(f"peak{n}") for n in range(4 * (case == "five charges")))]
    history = days_of(works(*charges, assets=assets), range(0, 60, 3))
    live = {
        "limit ahead": {"limits_ahead": [window(24 * 41, 24 * 42, grid={"import_limit_kw": 60})]},
        "derated": {"ess": {"soc": 0.8, "discharge_limit_kw": 30}},
    }
    now, seen = situation(history, 40, 18, **live.get(case, {}))
    if case == "forecast":
        seen.ahead[:3, 0] = 40
    dispatch = decided(trained(history, range(27 * 24) if case == "short history" else JANUARY), now, seen)
    assert (dispatch.status, solves.call_count) == ("optimal", 0)


def test_held_out_days_inform_every_day_but_their_own():
    held_out = range(24 * 31, 24 * 45)
    history = days_of(works(), range(31, 45))
    models = trained(history), trained(history, held_out=[held_out])
    own, later = ([each.context(*situation(history, day, 12)[::-1]) for each in models] for day in (31, 55))
    assert np.array_equal(*own)
    unaware, aware = (
        each.decide(situation(history, 55, 12)[0], z) for each, z in zip(models, later, strict=True)
    )
    assert aware.decision.battery_kw["ess"] < unaware.decision.battery_kw["ess"] - 10


@pytest.mark.parametrize("seed", range(16))
def test_no_tariff_rule_step_or_gap_defeats_it(seed, solves):
    rng = np.random.default_rng(seed)

    def any_of(*choices):
        return choices[rng.integers(len(choices))]

    step_minutes, minutes = any_of((60, 15), (30, 60), (60, 120), (20, 20), (10, 30), (45, 45))
    charges = [
        charge(minutes=minutes, period=any_of("day", "month", "year"), floor_kw=any_of(0, 30, 900)),
        charge(
            "late",
            minutes=minutes,
            price_per_kw=any_of(0, 5),
            hours=[22, 6],
            weekdays_only=True,
            start_day=28,
        ),
    ]
    rules = {key: any_of(True, False) for key in ("allow_grid_charging", "allow_battery_export")}
    of = site(
        grid(export_limit_kw=any_of(0, 20), demand_charges=charges, **rules),
        Pv(curtailable=any_of(True, False), inverter_kw=any_of(None, 30.0)),
        battery(backup_soc=any_of(None, 0.3, 1.0), charge_efficiency=0.9, discharge_efficiency=0.9),
        step_minutes=step_minutes,
        timezone=any_of("UTC", "Europe/Zurich", "Asia/Kathmandu"),
    )
    day = of.steps_per_day
    rows = rng.uniform([0, -40, -0.1, -0.1], [90, 60, 0.5, 0.3], (33 * day, 4)).clip([0, 0, -1, -1])
    # The last days follow a gap, and in Zurich one of them has 23 hours.
    steps = np.arange(len(rows)) + any_of(2, 60) * day * (np.arange(len(rows)) >= 30 * day)
    history = timeline(of, rows, steps, start=of.start_of(at(0), step_minutes))
    dispatcher, now = trained(history, range(30 * day)), state(of, ess={"soc": rng.random()})
    for row in rng.integers(30 * day, 31 * day, 6).tolist():
        seen = history.observation(row)
        now = now.model_copy(update={"time": seen.timestamp}).with_readings(seen.now.tolist())
        context = dispatcher.context(seen, now)
        assert np.isfinite(context).all()
        assert dispatcher.decide(now, context).status == "optimal"
    assert solves.called
