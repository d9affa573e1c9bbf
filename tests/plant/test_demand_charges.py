import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from pydantic import ValidationError

from gridhelm.assets.demand_charge import charges_at
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.planner import Planner
from gridhelm.plant.events import at_time
from gridhelm.plant.physics import step
from tests.dispatch.critics import dispatch
from tests.sites import battery, charge, decision, grid, job, load, powers, site, state


def billed(*charges, units=(), step_minutes=15, **keys):
    return site(grid(demand_charges=list(charges)), *units, step_minutes=step_minutes, **keys)


def imported(plant, now, *powers_kw):
    costs = []
    for power_kw in powers_kw:
        outcome = step(plant, now.model_copy(update={"load_kw": power_kw}), decision(plant, grid_kw=power_kw))
        now, costs = outcome.after, [*costs, outcome.costs.demand]
    return now, costs


@pytest.mark.parametrize(("midnight", "hours"), [("2027-03-27T23:00Z", 23), ("2027-10-30T22:00Z", 25)])
def test_a_clock_change_cuts_the_days_last_interval_short_and_lengthens_none(midnight, hours):
    plant = billed(charge(minutes=120), step_minutes=60, timezone="Europe/Berlin")
    after, costs = imported(plant, state(plant, time=datetime.fromisoformat(midnight)), *[100] * hours)
    assert (sum(costs), after.grid.interval_kwh) == (1000, 0)


def test_each_charge_bills_the_rise_above_its_floor_and_its_peak_in_its_window():
    plant = billed(charge("any", floor_kw=30), charge("late", price_per_kw=1, hours=[0.5, 1]))
    after, costs = imported(plant, state(plant), 20, 50, 40, 60, 70)
    assert (costs, after.grid.peak_kw) == ([0, 200, 40, 120, 100], {"any": 70, "late": 60})


@pytest.mark.parametrize(
    ("step_minutes", "minutes", "powers_kw", "costs"),
    [(5, None, [90, 0, 0], [0, 0, 300]), (10, None, [30, 60, 90], [0, 400, 400]), (60, 15, [40], [400])],
)
def test_the_meter_bills_an_interval_s_mean_when_it_closes(step_minutes, minutes, powers_kw, costs):
    plant = billed(charge(minutes=minutes), step_minutes=step_minutes)
    assert imported(plant, state(plant), *powers_kw)[1] == pytest.approx(costs)


def test_a_period_turns_at_local_midnight_of_its_start_day():
    plant = billed(charge(start_day=15), charge("yearly", period="year"), timezone="Asia/Seoul")
    now = state(
        plant, time=datetime(2027, 2, 14, 14, 30, tzinfo=UTC), grid={"peak_kw": {"peak": 50, "yearly": 80}}
    )
    after, costs = imported(plant, now, 40, 60, 30)
    assert (costs, after.grid.peak_kw) == ([0, 100, 300], {"peak": 30, "yearly": 80})
    assert at_time(plant, after, after.time + timedelta(days=40)).grid.peak_kw == {"peak": 0, "yearly": 80}


@pytest.mark.parametrize("days", [2, 400])
def test_many_times_at_once_agree_with_one_at_a_time(days):
    charges = [
        charge("a", months=[3, 7], weekdays_only=True, hours=[13, 18]),
        charge("b", period="day", hours=[22, 6]),
    ]
    plant = billed(*charges, timezone="America/New_York")
    times = [datetime(2027, 3, 13, 20, tzinfo=UTC) + timedelta(hours=days * k / 8) for k in range(192)]
    found = charges_at(plant, np.array([time.timestamp() for time in times]))
    assert found.applies.tolist() == [[c.applies(plant, time) for time in times] for c in charges]
    assert found.applies.any(axis=1).all()
    ends_s = [[c.period_of(plant.zone, time)[1].timestamp() for time in times] for c in charges]
    assert found.period_end_s.tolist() == ends_s


@pytest.mark.parametrize("by_rule", [False, True])
def test_spikes_early_in_an_interval_are_made_up_for_in_its_rest(by_rule):
    """Calls every 10 s. Each spike comes unseen, so the grid takes it."""
    plant, rng = billed(charge(), units=[battery()]), random.Random(0)
    now, highest_kw = state(plant, load_kw=45, grid={"peak_kw": {"peak": 40}}, ess={"soc": 1}), 0
    for call in range(180):
        order = merit_order_decision(plant, now) if by_rule else dispatch(plant, now, worth=1).decision
        spike_kw = 55 * (call % 90 < 50 and rng.random() < 0.3)
        real = order.model_copy(update={"grid_kw": order.grid_kw + spike_kw})
        now, highest_kw = step(plant, now, real, hours=10 / 3600).after, max(highest_kw, real.grid_kw)
    assert highest_kw > 80
    assert now.grid.peak_kw["peak"] == pytest.approx(40)


def test_the_first_steps_of_a_long_interval_do_not_use_it_up():
    plant = billed(charge(), units=[battery()], step_minutes=5)
    now = state(plant, load_kw=30, grid={"peak_kw": {"peak": 40}})
    assert powers(dispatch(plant, now, worth=1).decision) == pytest.approx({"grid_kw": 40, "ess": -10})


def test_a_critic_may_replace_the_price_of_a_peak_while_the_cost_stays_true():
    plant = billed(charge(), units=[battery()])
    now = state(plant, load_kw=60, grid={"peak_kw": {"peak": 40}}, ess={"soc": 1})
    chosen = Planner(plant).plan(now, critic_inputs={"bill0_level_kw.cost": -10}).decision
    assert (chosen.grid_kw, step(plant, now, chosen).costs.demand) == (60, 200)
    assert Planner(plant).plan(now).decision.grid_kw == pytest.approx(40)


def test_a_deadline_is_not_traded_for_a_peak():
    plant = billed(charge(price_per_kw=1e6), units=[load()])
    assert powers(dispatch(plant, state(plant, car=job(2, 0.25))).decision) == {"grid_kw": 8, "car": 8}


@pytest.mark.parametrize(
    ("charges", "cause"),
    [
        ([{}, {"name": "other", "minutes": 30}], "same for all"),
        ([{"minutes": 4}], "must divide"),
        ([{}, {}], "2 demand charges are named"),
        ([{"hours": [8, 8]}], "empty"),
    ],
)
def test_charges_that_cannot_be_metered_are_refused(charges, cause):
    with pytest.raises(ValidationError, match=cause):
        billed(*(charge(**keys) for keys in charges))
