from datetime import datetime

import numpy as np
import pytest

from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.plant.clock import decision_start
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.state import State
from tests.dispatch.critics import dispatch
from tests.sites import at, battery, decision, generator, grid, running, site, state


@pytest.mark.parametrize(
    ("zone", "minutes", "called", "start", "end"),
    [
        ("UTC", 60, "06:59:54", "06:59:54", "07:00:00"),
        ("UTC", 60, "06:59:55", "07:00:00", "08:00:00"),
        ("UTC", 15, "07:00:00", "07:00:00", "07:15:00"),
        ("Asia/Kolkata", 60, "07:00:00", "07:00:00", "07:30:00"),
        ("Asia/Kathmandu", 30, "07:14:58", "07:15:00", "07:45:00"),
        ("Europe/Berlin", 60, "00:30:00", "00:30:00", "01:00:00"),
        ("Europe/Berlin", 60, "01:30:00", "01:30:00", "02:00:00"),
    ],
)
def test_a_decision_ends_with_its_step_on_the_local_clock_even_as_summer_time_ends(
    zone, minutes, called, start, end
):
    called, start, end = (datetime.fromisoformat(f"2027-10-31T{each}Z") for each in (called, start, end))
    plant = site(timezone=zone, step_minutes=minutes)
    assert decision_start(plant, called) == start
    assert State(time=start).end(plant) == end


def test_a_call_each_minute_moves_as_much_energy_as_one_call():
    plant = site(grid(), battery())
    now, cost = state(plant, import_price=1, export_price=1, ess={"soc": 0.3}), 0.0
    for _ in range(60):
        outcome = step(plant, now, dispatch(plant, now, worth=0.5).decision, hours=1 / 60)
        now, cost = outcome.after, cost + outcome.costs.total
    assert (now.time, now.batteries["ess"].soc, cost) == (at(1), pytest.approx(0), pytest.approx(-30))


def test_costs_ramps_and_timers_cover_what_is_left_of_the_step():
    plant = site(generator(ramp_up_kw_per_hour=40, ramp_down_kw_per_hour=20, cost_b=2))
    now = state(plant, time=at(0.75), load_kw=60, gen=running(50, minutes_in_state=5))
    outcome = step(plant, now, decision(plant, gen=60))
    assert step_limits(plant, now).generators[0].running == (45, 60)
    assert (outcome.costs.total, outcome.after.generators["gen"].minutes_in_state) == (30, 20)


def test_a_decision_may_be_given_a_longer_time():
    plant = site(grid(), battery(), step_minutes=15)
    now = state(plant, import_price=1, export_price=1, ess={"soc": 0.3}).covering(at(0), at(1))
    found = dispatch(plant, now)
    assert (found.decision.battery_kw["ess"], found.outcome.after.end(plant)) == (30, at(1.25))


@pytest.mark.parametrize(("hour", "on"), [(0, [1, 0, 0]), (0.75, [1, 1, 0])])
def test_a_start_late_in_a_step_keeps_the_engine_on_for_a_step_more(hour, on):
    plant = site(grid(import_limit_kw=0), generator(min_kw=10, min_up_minutes=60))
    planner = Planner(plant, 3)
    plan = planner.plan(state(plant, time=at(hour), load_kw=20), Outlook.of_steps(plant, np.zeros((2, 4))))
    assert plan.values[planner.model.columns["on"]].round().tolist() == [on]
