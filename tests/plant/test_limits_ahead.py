import numpy as np
import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.plant.events import at_time, with_grid
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from tests.dispatch.critics import dispatch
from tests.sites import at, battery, generator, grid, running, site, state, window

OUTAGE = {"grid": {"available": False}}


def socs(plant, now, prices, decide):
    found = []
    for hour, price in enumerate(prices):
        now = now.model_copy(update={"import_price": price, "export_price": price})
        outcome = step(plant, now, decide(now, prices[hour + 1 :]))
        assert outcome.faults == []
        now, found = outcome.after, [*found, outcome.after.batteries["ess"].soc]
    return found


def planned(plant):
    def decide(now, prices):
        later = np.array([[now.load_kw, 0, price, price] for price in prices]).reshape(-1, 4)
        return Planner(plant, 1 + len(prices)).plan(now, Outlook.of_steps(plant, later)).decision

    return decide


def test_a_window_tightens_while_it_lasts():
    plant = site(grid())
    now = state(plant, limits_ahead=[window(1, 3, grid={"import_limit_kw": 30}), window(2, 4, **OUTAGE)])
    highest_kw = []
    for hour in range(5):
        now = at_time(plant, now, at(hour))
        highest_kw.append(step_limits(plant, now).grid.high_kw)
    assert (highest_kw, now.limits_ahead) == ([100, 30, 0, 0, 100], [])


@pytest.mark.parametrize(("windows", "expected"), [([], [0, 0, 0]), ([window(-1, 2, **OUTAGE)], [0, 0, 100])])
def test_an_outage_is_expected_to_last_unless_its_end_is_announced(windows, expected):
    plant = site(grid())
    now = with_grid(state(plant, limits_ahead=windows), available=False)
    times_s = np.array([at(hour).timestamp() for hour in range(3)])
    assert now.ratings_at(plant, times_s)["import_kw"].tolist() == [expected]


def test_a_plan_fills_the_battery_before_an_engine_goes_down_whatever_its_ramp_and_timer():
    plant = site(generator(ramp_down_kw_per_hour=5, min_up_minutes=600), battery())
    work = window(2, 4, generators={"gen": {"available": False}})
    now = state(plant, load_kw=50, gen=running(90, minutes_in_state=0), limits_ahead=[work])
    assert socs(plant, now, [0] * 4, planned(plant)) == pytest.approx([0.5, 1, 0.5, 0])


def test_a_target_is_reached_late_without_foresight_early_by_the_rule_and_cheaply_by_a_plan():
    plant, prices = site(grid(export_limit_kw=0), battery()), [3, 1, 4, 2, 5]
    now = state(plant, load_kw=10, limits_ahead=[window(4, 5, batteries={"ess": {"soc_min": 0.4}})])
    assert socs(plant, now, prices, lambda now, _: dispatch(plant, now).decision) == pytest.approx(
        [0, 0, 0, 0.4, 0.4]
    )
    assert socs(plant, now, prices, lambda now, _: merit_order_decision(plant, now)) == pytest.approx(
        [0.4] * 5
    )
    assert socs(plant, now, prices, planned(plant))[:4] == pytest.approx([0, 0.5, 0.4, 0.5])


def test_a_target_allows_for_a_tight_link_and_an_outage_before_it():
    plant = site(grid(import_limit_kw=30, export_limit_kw=0), battery())
    windows = [window(3, 4, **OUTAGE), window(4, 5, batteries={"ess": {"soc_min": 0.6}})]
    found = socs(
        plant, state(plant, limits_ahead=windows), [1] * 4, lambda now, _: dispatch(plant, now).decision
    )
    assert found == pytest.approx([0, 0.3, 0.6, 0.6])


def test_two_targets_share_a_tight_link():
    plant = site(grid(import_limit_kw=40, export_limit_kw=0), battery(), battery("van"))
    full = window(3, 4, batteries={"ess": {"soc_min": 0.4}, "van": {"soc_min": 0.4}})
    found = socs(
        plant, state(plant, limits_ahead=[full]), [1] * 3, lambda now, _: dispatch(plant, now).decision
    )
    assert found == pytest.approx([0, 0.2, 0.4])


def test_an_outage_uses_what_a_target_has_stored():
    plant = site(grid(export_limit_kw=0), battery())
    now = state(plant, load_kw=40, limits_ahead=[window(2, 4, batteries={"ess": {"soc_min": 1}}, **OUTAGE)])
    assert socs(plant, now, [1] * 4, planned(plant)) == pytest.approx([0.5, 1, 0.6, 0.2])


def test_a_car_that_can_feed_back_is_a_battery_with_a_target_and_a_time_away():
    plant = site(grid(), battery(capacity_kwh=50, charge_limit_kw=10, discharge_limit_kw=10))
    away = window(4, 6, batteries={"ess": {"soc_min": 0.8, "available": False}})
    now = state(plant, ess={"soc": 0.4}, limits_ahead=[away])
    assert socs(plant, now, [9, 1, 2, 1, 20, 20], planned(plant)) == pytest.approx(
        [0.2, 0.4, 0.6, 0.8, 0.8, 0.8]
    )
