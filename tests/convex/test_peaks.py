"""Demand charges on a site with a long history: what the look-ahead decides with its prior."""

import pickle
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.prior import tables
from gridhelm.plant.site import Pv
from gridhelm.plant.state import SOME_MONDAY
from gridhelm_training.baselines import perfect_foresight_bound
from gridhelm_training.closed_loop import drive, model_policy, score
from gridhelm_training.convex.stored_history import stored_history
from gridhelm_training.validation import BOUND_SOLVE_LIMITS
from tests.backtest.histories import timeline
from tests.dispatch.worlds import hourly
from tests.sites import at, battery, charge, grid, site, state

FEBRUARY = range(31 * 24, 60 * 24)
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


def trained(history, days=31):
    known = timeline(history.site, history.values[: days * history.site.steps_per_day], start=history.origin)
    weights = stored_history(known, known.stretches()).as_weights()
    return Dispatcher(history.site, ConvexCritic(history.site, weights))


def situation(history, day, hour, **keys):
    """With a peak of 45 kW so far, and a battery that is nearly full."""
    seen = history.observation(24 * day + hour)
    keys = {"ess": {"soc": 0.8}, "grid": {"peak_kw": {"peak": 45.0}}} | keys
    return state(history.site, time=seen.timestamp, **keys).with_readings(seen.now.tolist()), seen


def decided(dispatcher, now, seen):
    return dispatcher.decide(now, dispatcher.grounds(seen, now))


@pytest.fixture
def solves():
    with patch.object(tables, "backward", wraps=tables.backward) as counted:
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
    surge_days, rows = np.flatnonzero(np.random.default_rng(1).random(60) < 0.25), [FEBRUARY]
    history, quiet_days = days_of(works(), surge_days), 29 - (surge_days >= 31).sum()
    cost = score(model_policy(trained(history)), history, rows).cost
    assert cost - perfect_foresight_bound(history, rows, BOUND_SOLVE_LIMITS) < 14 * quiet_days / 2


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


def test_no_call_solves_more_than_one_day_of_the_program_and_midnight_solves_none(solves):
    history = days_of(works(), range(0, 60, 3))
    dispatcher, counts = trained(history), []
    for hour in range(18, 27):
        now, seen = situation(history, 40, hour)
        dispatcher.grounds(seen, now)
        counts.append(solves.call_count)
    assert np.diff(counts).tolist() == [0, 0, 1, 1, 1, 0, 0, 0]


def test_a_replica_or_a_worker_decides_alike_whatever_it_was_asked_before():
    history = days_of(works(), range(0, 60, 3))
    used, (now, seen) = trained(history), situation(history, 40, 12)
    for day, hour in ((39, 12), (39, 22), (40, 1)):
        decided(used, *situation(history, day, hour))
    first, *others = (
        each.grounds(seen, now).context for each in (used, trained(history), pickle.loads(pickle.dumps(used)))
    )
    np.testing.assert_equal(others, [first, first])


def test_a_wild_reading_of_the_past_week_changes_nothing():
    history = days_of(works(), range(0, 60, 3))
    dispatcher, (now, seen) = trained(history), situation(history, 40, 12)
    past = seen.past.copy()
    past[-50, 0] = 40_000
    wild = decided(dispatcher, now, replace(seen, past=past))
    assert wild.value_per_kwh == pytest.approx(decided(dispatcher, now, seen).value_per_kwh, rel=0.02)


def test_a_model_is_not_shown_the_month_to_come_on_a_day_of_its_own_history():
    history = days_of(works(), range(32, 45))
    now, seen = situation(history, 31, 12)
    np.testing.assert_equal(*(trained(history, days).grounds(seen, now).context for days in (31, 60)))


@pytest.mark.parametrize("days_left", [1, 4])
def test_a_rise_costs_less_while_later_days_may_still_make_it(days_left):
    """With no battery, one day in three reaches 80 kW. None reaches 200."""
    history = days_of(works().model_copy(update={"batteries": []}), range(0, 60, 3))
    seen = history.observation(24 * (59 - days_left) + 22)
    now = state(history.site, time=seen.timestamp, load_kw=40, grid={"peak_kw": {"peak": 45.0}})
    context = trained(history).grounds(seen, now).context
    ends_kw, shares = 45 + context["span_kw"][0, 0].cumsum(), context["price_shares"][0, 0]
    assert shares[ends_kw.searchsorted([60, 200])] == pytest.approx([(2 / 3) ** days_left, 1], abs=0.15)


@pytest.mark.parametrize("seed", range(10))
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
    tiers = {"price_per_kw": None, "tiers": [{"up_to_kw": 40, "price": 90}, {"price": 90 + 50 * (seed % 4)}]}
    forms = [{}, tiers, {"mean_of_days": 3, "ratchet_share": 0.8}, tiers | {"mean_of_days": 3}]
    charges[1] = charge(**charges[1].model_dump() | forms[seed // 2 % 4])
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
    dispatcher, now = trained(history, 30), state(of, ess={"soc": rng.random()})
    for row in rng.integers(30 * day, 31 * day, 3).tolist():
        seen = history.observation(row)
        now = now.model_copy(update={"time": seen.timestamp}).with_readings(seen.now.tolist())
        dispatch = decided(dispatcher, now, seen)
        assert dispatch.status == "optimal"
        assert np.isfinite(dispatch.value_per_kwh["ess"])
    assert solves.called
