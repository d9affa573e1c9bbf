"""Steps, live minimums, windows and jobs with no deadline, in the look-ahead, the rule and the check."""

import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.physics import step
from tests.dispatch.worlds import World, hourly
from tests.sites import decision, grid, job, load, site, state, window

STEPPED = load(min_kw=4, max_kw=11, step_kw=1.5)
"""4, 5.5, 7, 8.5 or 10 kW."""
OFF = {"car": {"available": False}}


def spare(energy_kwh, worth_per_kwh):
    return {"energy_kwh": energy_kwh, "worth_per_kwh": worth_per_kwh}


@pytest.mark.parametrize(
    ("car_kw", "is_allowed"), [(0, True), (7, True), (10, True), (6, False), (11, False)]
)
def test_the_check_refuses_a_power_between_two_steps(car_kw, is_allowed):
    of = site(grid(), STEPPED)
    outcome = step(of, state(of, car=job(30, 9)), decision(of, grid_kw=car_kw, car=car_kw))
    assert (not outcome.faults) == is_allowed


@pytest.mark.parametrize(
    ("live", "car_kw"), [({}, 7), ({"min_kw": 6}, 7.5), ({"min_kw": 5, "step_kw": 3}, 8), ({"min_kw": 9}, 0)]
)
def test_a_car_takes_the_highest_step_that_the_link_carries(live, car_kw):
    world = World(site(grid(import_limit_kw=10), STEPPED), 2, 0, hourly(0.3, (0, 1, 0.1)))
    now = world.state(car=job(30, 20, **live))
    assert world.decide(now).decision.flexible_kw["car"] == pytest.approx(car_kw)
    assert merit_order_decision(world.site, now).flexible_kw["car"] == pytest.approx(car_kw)


def test_a_car_with_steps_rounds_up_where_that_is_cheaper():
    """Of a surplus of 6.8 kW, 7 kW buys 0.2 at 0.3, and 5.5 kW leaves 1.3 to be bought later."""
    world = World(site(grid(), STEPPED), 0, hourly(0, (0, 1, 6.8)), hourly(0.2, (0, 1, 0.3)))
    assert world.decide(world.state(car=job(30, 9))).decision.flexible_kw["car"] == pytest.approx(7)


def test_a_car_finishes_around_a_window_that_keeps_it_off_and_one_that_dims_it():
    windows = [window(2, 4, flexible_loads=OFF), window(4, 5, flexible_loads={"car": {"max_kw": 6}})]
    world = World(site(grid(), STEPPED), 0, 0, hourly(0.1, (0, 1, 0.4), (1, 2, 0.3)))
    run = world.play(world.state(car=job(24, 6), limits_ahead=windows), 6)
    assert run.kw("car") == pytest.approx([0, 8.5, 0, 0, 5.5, 10])


def test_an_appliance_does_not_start_a_run_that_a_window_would_cut():
    world = World(
        site(grid(), load(min_kw=10, interruptible=False)), 0, 0, hourly(0.3, (2, 3, 0.1), (0, 1, 0.4))
    )
    run = world.play(world.state(car=job(20, 7), limits_ahead=[window(3, 5, flexible_loads=OFF)]), 7)
    assert run.kw("car") == pytest.approx([0, 10, 10, 0, 0, 0, 0])


@pytest.mark.parametrize(("unless_needed", "inside_kwh"), [(False, 0), (True, 5)])
def test_a_window_gives_way_to_a_deadline_only_if_it_may_and_no_further(unless_needed, inside_kwh):
    world = World(site(grid(), load()), 0, 0, hourly(0.3, (1, 3, 0.1)))
    quiet = window(1, 3, flexible_loads=OFF, unless_needed=unless_needed)
    run = world.play(world.state(car=job(25, 4), limits_ahead=[quiet]), 4)
    assert (run.kwh("car"), run.between(1, 3).kwh("car")) == pytest.approx((20 + inside_kwh, inside_kwh))


@pytest.mark.parametrize(
    ("worth_per_kwh", "expected_kw"), [(0.04, [0, 0, 0, 0]), (0.1, [0, 5, 0, 0]), (0.2, [0, 5, 0, 10])]
)
def test_a_job_with_no_deadline_takes_what_costs_less_than_its_worth(worth_per_kwh, expected_kw):
    world = World(site(grid(), load()), 1, hourly(0, (1, 2, 6)), hourly(0.3, (3, 4, 0.15)), 0.05)
    run = world.play(world.state(car=spare(60, worth_per_kwh)), 4)
    assert run.kw("car") == pytest.approx(expected_kw)
    assert [merit_order_decision(world.site, call.state).flexible_kw["car"] for call in run] == expected_kw
    assert not any(call.dispatch.outcome.costs.missed_jobs for call in run)


def test_a_job_with_no_deadline_waits_an_hour_for_a_lower_price_but_not_a_day():
    def now_kw(*cheap):
        world = World(site(grid(), load()), 0, 0, hourly(0.3, (0, 1, 0.1), cheap, hours=48))
        return world.decide(world.state(car=spare(10, 0.2))).decision.flexible_kw["car"]

    assert (now_kw(1, 2, 0.05), now_kw(24, 25, 0.05)) == pytest.approx((0, 10))


def test_a_job_with_no_deadline_leaves_the_link_to_one_that_has_one():
    world = World(site(grid(import_limit_kw=10), load(), load("van")), 0, 0, 0.1)
    run = world.play(world.state(car=spare(60, 5), van=job(25, 3)), 3)
    assert (run.kwh("van"), run.kwh("car")) == pytest.approx((25, 5))
