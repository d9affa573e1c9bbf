from datetime import timedelta

import numpy as np
import pytest

from gridhelm.dispatch.solver import UNTIL_PROVED, SolveLimits
from gridhelm_training.backtest import bound
from gridhelm_training.baselines import myopic_policy, perfect_foresight_bound, self_consumption_policy
from gridhelm_training.closed_loop import day_one_policy, score
from tests.backtest.histories import START, billed, car, eventful, sunny_rows, timeline
from tests.dispatch.random_cases import Cases
from tests.sites import CURTAILABLE, battery, generator, grid, site


@pytest.fixture
def whole_and_cut(monkeypatch):
    def both(history, window_steps):
        whole = perfect_foresight_bound(history, history.stretches(), UNTIL_PROVED)
        monkeypatch.setattr(bound, "SHORTEST_WINDOW_DAYS", 0)
        monkeypatch.setattr(bound, "WINDOW_STEPS", window_steps)
        assert len(history) > 2 * window_steps
        return whole, perfect_foresight_bound(history, history.stretches(), UNTIL_PROVED)

    return both


def test_the_bound_holds_no_trace_of_tie_breaking_and_none_of_the_gap():
    history = timeline(site(grid(), battery()), [(50, 0, 1, 0), (50, 0, 3, 0)])
    assert perfect_foresight_bound(history, [range(2)], SolveLimits(relative_gap=0.1)) == pytest.approx(
        100, rel=1e-12
    )


def test_the_bound_holds_for_a_policy_that_would_sooner_pay_for_unbalance():
    history = timeline(site(grid(), unbalance_cost_per_kwh=1), [(10, 0, 5, 0)])
    assert perfect_foresight_bound(history, [range(1)], UNTIL_PROVED) == pytest.approx(10)


def test_cutting_a_stretch_loses_nothing_where_only_batteries_join_its_days(whole_and_cut):
    plant = site(grid(), battery(charge_efficiency=0.9), battery("small", capacity_kwh=30), CURTAILABLE)
    whole, cut = whole_and_cut(timeline(plant, sunny_rows(230)), 60)
    assert cut == pytest.approx(whole, rel=1e-6)


def test_a_cut_forgives_at_most_a_start(whole_and_cut):
    plant = site(generator(cost_b=1, min_kw=10, start_cost=5, min_up_minutes=180, grid_forming=False))
    assert whole_and_cut(timeline(plant, [(0, 0, 0, 0)] * 4 + [(50, 0, 0, 0)] * 8), 4) == pytest.approx(
        (405, 400)
    )


@pytest.mark.parametrize("seed", range(12))
def test_cutting_never_raises_the_bound(whole_and_cut, seed):
    cases = Cases(seed, most_generators=2)
    whole, cut = whole_and_cut(timeline(cases.site, np.array([cases.readings() for _ in range(10)])), 4)
    assert cut <= whole + 3e-6 * abs(whole)


def least(history):
    return perfect_foresight_bound(history, history.stretches(), UNTIL_PROVED)


def test_a_peak_is_shaved_to_the_level_that_the_battery_can_be_filled_under(whole_and_cut):
    """Eight hours at 10 kW and one at 55 make 135 kWh, which a steady 15 kW brings in."""
    history = timeline(billed(battery(), charges=[{"floor_kw": 5}]), [(10, 0, 1, 0)] * 8 + [(55, 0, 1, 0)])
    assert whole_and_cut(history, 3) == pytest.approx([135 + 10 * (15 - 5)] * 2)


@pytest.mark.parametrize(("steps", "peaks_kw"), [([0, 1], 30), ([1, 2], 50), ([2, 9], 30), ([0, 9], 50)])
def test_each_period_bills_one_peak_whatever_the_gaps(steps, peaks_kw):
    """The month turns at step 2."""
    history = timeline(billed(), [(30, 0, 0, 0), (20, 0, 0, 0)], steps, start=START - timedelta(hours=2))
    assert least(history) == pytest.approx(10 * peaks_kw)
    assert score(myopic_policy(history.site), history, history.stretches()).cost == pytest.approx(
        10 * peaks_kw
    )


def test_blocks_end_where_a_period_does(monkeypatch):
    history = timeline(billed(charges=[{"period": "day"}]), [(10 + hour % 7, 0, 0, 0) for hour in range(72)])
    monkeypatch.setattr(bound, "BLOCK_STEPS", 10)
    assert len(list(bound.blocks(history, [range(72)]))) == 3
    assert least(history) == pytest.approx(3 * 10 * 16)


def test_a_job_takes_the_cheap_hours_on_both_sides_of_a_cut(whole_and_cut):
    rows = [(0, 0, price, 0) for price in (1, 5, 2, 5, 3, 5, 1)]
    history = timeline(site(grid(), flexible_loads=[car()]), rows, jobs=[("car", range(1, 6), 15)])
    assert whole_and_cut(history, 3) == pytest.approx([10 * 2 + 5 * 3] * 2)


@pytest.mark.parametrize(("outages", "cost"), [([], 40), ([1], 20), ([0, 1], 10 * 10)])
def test_only_an_outage_draws_on_the_backup(outages, cost):
    plant = site(grid(), battery(capacity_kwh=60, backup_soc=0.5, charge_limit_kw=0))
    rows = [(20, 0, 1, 0)] * 2
    assert least(timeline(plant, rows, outages=outages)) == pytest.approx(cost)


@pytest.mark.parametrize("seed", range(12))
def test_no_policy_beats_the_bound_through_peaks_jobs_gaps_and_outages(whole_and_cut, seed):
    history = eventful(seed)
    whole, cut = whole_and_cut(history, 3)
    policies = [make(history.site) for make in (myopic_policy, self_consumption_policy)]
    assert (
        cut <= whole + 1e-3 <= min(score(each, history, history.stretches()).cost for each in policies) + 2e-3
    )
    if not history.site.generators and history.site.step_minutes == 60:
        assert cut == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize("first", [0, 1])
def test_a_job_with_no_deadline_costs_its_worth_where_it_goes_without(first):
    """Of its 25 kWh, 10 cost 0.1 and the rest are not worth buying. The next job must buy at 0.4."""
    rows = [(0, 0, price, 0) for price in (0.4, 0.3, 0.1, 0.3, 0.4)]
    jobs = [("car", range(first, 4), 25, 0.2), ("car", range(4, 5), 5)]
    history = timeline(site(grid(), car()), rows, jobs=jobs)
    assert least(history) == pytest.approx(1 + 15 * 0.2 + 2)
    for policy in (day_one_policy(history.site), self_consumption_policy(history.site)):
        assert score(policy, history, history.stretches()).cost == pytest.approx(6)


@pytest.mark.parametrize(("unless_needed", "bound_cost", "cost"), [(False, 56, 56), (True, 3.5, 6.5)])
def test_a_schedule_keeps_a_load_off_in_the_bound_and_for_each_policy(unless_needed, bound_cost, cost):
    """Outside the cheap hours of the window, the car can get 20 of its 25 kWh."""
    quiet = {"from": "02:00", "to": "04:00", "flexible_loads": {"car": {"available": False}}}
    home = site(grid(), car(), schedule=[quiet | {"unless_needed": unless_needed}])
    rows = [(0, 0, price, 0) for price in (0.3, 0.3, 0.1, 0.1, 0.3)]
    history = timeline(home, rows, jobs=[("car", range(1, 5), 25)])
    assert least(history) == pytest.approx(bound_cost)
    for policy in (day_one_policy(home), self_consumption_policy(home)):
        assert score(policy, history, history.stretches()).cost == pytest.approx(cost)
