import numpy as np
import pytest

from gridhelm.dispatch.solver import UNTIL_PROVED, SolveLimits
from gridhelm_training.backtest import bound
from gridhelm_training.baselines import perfect_foresight_bound
from tests.backtest.histories import sunny_rows, timeline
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
