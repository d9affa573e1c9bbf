from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.errors import InputError
from gridhelm_training.backtest.policies import named_policies
from gridhelm_training.backtest.results import battery_use
from gridhelm_training.backtest.run import backtest
from gridhelm_training.baselines import self_consumption_policy
from gridhelm_training.closed_loop import model_policy
from tests.backtest.histories import sunny_rows, timeline
from tests.sites import CURTAILABLE, battery, decision, generator, grid, site
from tests.untrained import untrained_weights

HOME = site(grid(), battery(wear_cost_per_kwh=0.01), CURTAILABLE)


def test_every_figure_of_a_day_solved_by_hand():
    plant = site(
        grid(import_limit_kw=20, export_limit_kw=10),
        generator(cost_b=3, start_cost=7),
        battery(wear_cost_per_kwh=0.1),
        CURTAILABLE,
        step_minutes=30,
    )
    rows = [(0, 80, 1, 0.5), (50, 0, 1, 0.5), (130, 0, 2, 0.5)]
    found = backtest(timeline(plant, rows), {"rule": self_consumption_policy(plant)})
    result = found.results["rule"]
    costs = {"fuel": 150, "starts": 7, "grid": -2.5 + 20, "wear": 2.5, "unbalance": 50}
    costs |= {"demand": 0, "missed_jobs": 0, "discomfort": 0, "demand_response": 0}
    assert result.costs.model_dump() == pytest.approx(costs)
    assert (result.cost, result.unbalance_kwh, result.curtailed_kwh, result.starts) == (227, 5, 10, 1)
    assert result.reward == pytest.approx(-(177 + 20 * 5) / 2000)
    assert asdict(result.batteries["ess"]) == {"cycles": 0.25, "wear_cycles": 0.0625}
    # Foresight buys 10 kWh at 1 in the second step, and so spares 5 kWh of unbalance and 5 of fuel.
    assert (found.bound, result.regret) == pytest.approx((227 - 55, 55))


@pytest.mark.parametrize(
    ("path", "cycles", "wear_cycles"),
    [([0.2, 0.2], 0, 0), ([0, 0.8], 0.4, 0.32), ([0, 1, 0], 1, 1), ([0, 0.6, 0.4, 1, 0], 1.2, 1.04)],
)
def test_rainflow_counts_a_small_cycle_inside_a_large_one(path, cycles, wear_cycles):
    assert asdict(battery_use([path])) == pytest.approx({"cycles": cycles, "wear_cycles": wear_cycles})


def test_each_stretch_starts_cold_and_earlier_rows_are_its_past():
    seen = []

    def charge(state, observation):
        seen.append((state.batteries["ess"].soc, observation.past[-1, 0]))
        return decision(HOME, ess=-10, grid_kw=10 + state.load_kw)

    history = timeline(HOME, [(row, 0, 1, 0) for row in range(6)])
    found = backtest(history, {"mine": charge}, [range(1, 3), range(4, 6)], bound=False)
    assert seen == [(0, 0), (0.1, 1), (0, 3), (0.1, 4)]
    assert (found.bound, found.results["mine"].regret, found.notes) == (None, None, [])


def test_a_policy_that_cheats_is_named():
    found = backtest(timeline(HOME, [(5, 0, 1, 0)] * 2), {"free": lambda *_: decision(HOME, ess=5)})
    assert found.results["free"].faults == 2
    assert found.notes[0].startswith("'free' broke a limit")


def test_no_policy_may_take_the_bounds_name():
    with pytest.raises(InputError, match="another name"):
        backtest(timeline(HOME, [(5, 0, 1, 0)]), {"bound": self_consumption_policy(HOME)})


@pytest.mark.parametrize(("day_ahead_prices", "first_changed_price"), [(False, 40), (True, 72)])
def test_later_rows_change_no_earlier_decision(day_ahead_prices, first_changed_price):
    """Row 39 is at 15:00, when published prices reach to row 71."""
    plant = site(grid(day_ahead_prices=day_ahead_prices), battery(), CURTAILABLE)
    model = Dispatcher(plant, ConvexCritic(plant, untrained_weights(plant)))
    policies = named_policies(plant, []) | {"model": model_policy(model)}
    rows, changed = sunny_rows(96), sunny_rows(96)
    changed[40:, :2] *= 2
    changed[first_changed_price:, 2:] *= 5
    one, other = (backtest(timeline(plant, each), policies, [range(24, 48)]) for each in (rows, changed))
    assert one.bound != pytest.approx(other.bound)
    for name in ("myopic", "self-consumption", "mpc", "model"):
        before, after = (each.steps[name][0].drop(columns="decision_ms") for each in (one, other))
        pd.testing.assert_frame_equal(before[:16], after[:16], check_exact=True)
        assert not np.allclose(before["grid_kw"], after["grid_kw"])


def test_several_processes_give_the_same_figures():
    history, stretches = timeline(HOME, sunny_rows(30)), [range(10), range(12, 30)]
    policies = named_policies(HOME, [], ["myopic", "self-consumption"])
    one, two = (backtest(history, policies, stretches, workers=n, progress=True) for n in (1, 2))
    assert [each.cost for each in one.results.values()] == [each.cost for each in two.results.values()]
    assert one.bound == two.bound
