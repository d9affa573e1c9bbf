"""A hand-solved case or two for each family of rows."""

import numpy as np
import pytest

from gridhelm.dispatch.planner import Outlook, Planner
from tests.sites import CURTAILABLE, battery, generator, grid, powers, running, site, state

NO_EXPORT = grid(export_limit_kw=0)


def plan(plant, rows, **assets):
    """Each row is load, PV, import price and export price. Returns the cost and each variable's values."""
    planner, series = Planner(plant, len(rows), break_ties=False), np.array(rows, float)
    found = planner.plan(state(plant, **assets).with_readings(rows[0]), Outlook.of_steps(plant, series[1:]))
    values = {name: found.values[at].round(6).ravel().tolist() for name, at in planner.model.columns.items()}
    return pytest.approx(found.objective), values


def decide(plant, **now):
    return powers(Planner(plant).plan(state(plant, **now)).decision)


def at_prices(load_kw, *prices):
    return [(load_kw, 0, price, 0) for price in prices]


def test_the_cheapest_source_goes_first():
    plant = site(grid(import_limit_kw=30), generator("dear", cost_b=3), generator("cheap", cost_b=1))
    assert decide(plant, load_kw=150, import_price=2) == {"cheap": 100, "grid_kw": 30, "dear": 20}


def test_quadratic_costs_meet_at_an_equal_margin():
    plant = site(generator("a", cost_a=0.01, cost_b=1), generator("b", cost_a=0.03, cost_b=1))
    assert decide(plant, load_kw=80) == pytest.approx({"a": 60, "b": 20}, abs=3)


@pytest.mark.parametrize("fixed", ["start_cost", "cost_c"])
@pytest.mark.parametrize(("cost", "expected"), [(49, {"gen": 50}), (51, {"grid_kw": 50})])
def test_a_unit_runs_only_if_it_earns_its_fixed_cost(fixed, cost, expected):
    plant = site(NO_EXPORT, generator(cost_b=1, **{fixed: cost}))
    assert decide(plant, load_kw=50, import_price=2) == expected


def test_balance_is_never_traded_for_cost():
    plant = site(generator(cost_b=1000, start_cost=1e6), battery(), unbalance_cost_per_kwh=0.01)
    assert decide(plant, load_kw=1) == {"gen": 1}


def test_the_reserve_is_never_traded_for_cost_nor_the_balance_for_the_reserve():
    plant = site(grid(export_limit_kw=0), generator(min_kw=20, cost_b=50), reserve_kw=95)
    assert decide(plant, load_kw=30, import_price=1) == {"gen": 20, "grid_kw": 10}
    assert decide(plant, load_kw=10, import_price=1) == {"grid_kw": 10}


@pytest.mark.parametrize("money", [1e-9, 1, 1e9])
def test_the_currency_does_not_matter(money):
    plant = site(NO_EXPORT, generator(cost_b=money, start_cost=money), unbalance_cost_per_kwh=10 * money)
    assert decide(plant, load_kw=50, import_price=1.03 * money) == {"gen": 50}
    assert decide(plant, load_kw=50, import_price=1.01 * money) == {"grid_kw": 50}


def test_a_battery_buys_cheap_what_its_losses_need():
    plant = site(NO_EXPORT, battery(charge_efficiency=0.8, discharge_efficiency=0.5, wear_cost_per_kwh=0.5))
    cost, values = plan(plant, at_prices(10, 1, 4))
    assert (cost, values["charge_kw"], values["soc"]) == (35 + 5, [25, 0], [0.2, 0])


def test_a_ramp_begins_before_the_load_does():
    plant = site(grid(import_limit_kw=0), generator(cost_b=1, ramp_up_kw_per_hour=30))
    cost, values = plan(plant, [(0, 0, 0, 0), (0, 0, 0, 0), (80, 0, 0, 0)])
    assert (cost, values["power_kw"]) == (150, [20, 50, 80])


def test_a_unit_ramps_down_before_it_stops():
    plant = site(NO_EXPORT, generator(cost_b=2, min_kw=35, ramp_down_kw_per_hour=30))
    cost, values = plan(plant, at_prices(100, 1, 1, 1, 1), gen=running(100))
    assert (cost, values["power_kw"]) == (400 + 145, [70, 40, 35, 0])


@pytest.mark.parametrize("first", [[], [0]])
def test_a_start_holds_for_the_minimum_up_time(first):
    plant = site(NO_EXPORT, generator(cost_b=1, min_kw=10, min_up_minutes=150))
    _, values = plan(plant, at_prices(50, *first, 3, 0.5, 0.5, 0.5))
    assert values["power_kw"] == [0] * len(first) + [50, 10, 10, 0]


def test_a_unit_idles_through_a_lull_shorter_than_its_minimum_down_time():
    plant = site(NO_EXPORT, generator(cost_b=1, min_kw=10, min_down_minutes=120))
    assert plan(plant, at_prices(50, 3, 0, 3), gen=running(50))[1]["power_kw"] == [50, 10, 50]
    assert plan(plant, at_prices(50, 0, 3), gen=running(50))[1]["power_kw"] == [10, 50]


def test_timers_that_already_run_reach_into_later_steps():
    plant = site(NO_EXPORT, generator(cost_b=1, min_kw=10, min_up_minutes=180, min_down_minutes=180))
    assert plan(plant, at_prices(50, 0, 0, 0), gen=running(50, minutes_in_state=70))[1]["on"] == [1, 1, 0]
    assert plan(plant, at_prices(50, 3, 3, 3), gen={"minutes_in_state": 60})[1]["on"] == [0, 0, 1]


def test_a_start_in_a_later_step_is_paid_once():
    plant = site(NO_EXPORT, generator(cost_b=1, min_kw=50, start_cost=7))
    assert plan(plant, at_prices(50, 0, 3, 3))[0] == 107


def test_must_run_and_grid_forming_hold_in_every_step():
    units = generator("must", must_run=True, grid_forming=False, cost_c=1), generator("forms", cost_c=2)
    assert plan(site(*units), at_prices(0, 0, 0, 0))[0] == 9


def test_a_must_run_unit_that_is_capped_below_its_minimum_stays_off():
    plant = site(grid(), generator(min_kw=40, must_run=True, min_down_minutes=180))
    assert plan(plant, at_prices(50, 1, 1, 1), gen=running(50, max_kw=10))[1]["on"] == [0, 0, 0]


def test_live_limits_are_expected_to_last():
    plant = site(NO_EXPORT, generator(cost_b=1), battery("out"), battery("slow"), battery("kept"))
    live = {
        "gen": {"max_kw": 20},
        "out": {"soc": 1, "available": False},
        "slow": {"soc": 1, "discharge_limit_kw": 5},
        "kept": {"soc": 1, "soc_min": 0.9},
    }
    assert plan(plant, at_prices(60, 2, 3), **live)[1]["import_kw"] == [35, 25]


def test_a_later_step_may_miss_the_balance_at_its_price():
    assert plan(site(grid()), [(0, 0, 1, 0), (130, 0, 1, 0), (0, 120, 1, 0)])[0] == 100 + 300 + 200


def test_no_step_imports_in_order_to_export():
    cost, values = plan(site(grid(), CURTAILABLE), [(10, 0, -0.05, 0.1), (10, 40, -0.05, 0.1)])
    assert (cost, values["import_kw"], values["export_kw"]) == (-0.5 - 3, [10, 0], [0, 30])
