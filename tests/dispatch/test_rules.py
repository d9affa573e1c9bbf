"""Standby generators, the site's schedule, and windows that give way."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.expected_plan import expected_plan
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.plant.physics import step
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.state import SERIES
from gridhelm_training.backtest.policies import BASELINES
from gridhelm_training.baselines import perfect_foresight_bound
from gridhelm_training.closed_loop import play
from gridhelm_training.timeline import Timeline
from tests.dispatch.critics import dispatch
from tests.dispatch.random_cases import RealCases
from tests.dispatch.test_real_sites import SITES
from tests.dispatch.worlds import World
from tests.sites import at, battery, charge, decision, generator, grid, powers, running, site, state, window

OFF = {"available": False}
QUIET = {"generators": {"gen": OFF}}
HOLD = {"batteries": {"ess": {"charge_limit_kw": 0, "discharge_limit_kw": 0}}}


def on_schedule(plant):
    return lambda now: now.model_copy(update={"limits_ahead": scheduled(plant, now.time)})


def plan_of(world, now):
    grounds = world.grounds(now)
    decided = world.dispatcher.decide(now, grounds)
    return expected_plan(world.dispatcher, world.observation(now), now, grounds, decided).plan


def by_solver_and_rule(plant, now, worth=0.0):
    solved = dispatch(plant, now, worth)
    assert solved.status == "optimal"
    assert powers(solved.decision) == pytest.approx(powers(merit_order_decision(plant, now)))
    return powers(solved.decision), [each.message for each in solved.warnings]


def test_a_standby_unit_runs_from_the_outage_to_the_end_of_its_timer_however_cheap_it_is():
    standby = generator(only_in_outages=True, cost_b=0.01, min_kw=5, min_up_minutes=180)
    world = World(site(grid(export_limit_kw=0, demand_charges=[charge()]), standby), 40, 0, 0.3)
    now = world.state(limits_ahead=[window(2, 3, grid=OFF)])
    expected_kw = [0, 0, 40, 40, 40, 0, 0]
    assert world.play(now, 7).kw("gen") == pytest.approx(expected_kw)
    assert [row.generators["gen"].power_kw for row in plan_of(world, now)[:7]] == pytest.approx(expected_kw)
    assert step(world.site, now, decision(world.site, gen=40)).faults[0] == "gen may not be on"


def test_a_standby_unit_ramps_down_to_its_stop():
    plant = site(grid(), generator(only_in_outages=True, cost_b=0.01, ramp_down_kw_per_hour=30))
    world = World(plant, 80, 0, 0.3)
    assert world.play(world.state(gen=running(80)), 4).kw("gen") == pytest.approx([50, 30, 0, 0])


def test_the_prior_counts_on_no_standby_unit_for_a_peak():
    link, load_kw = grid(demand_charges=[charge()]), [30] * 17 + [70] * 3 + [30] * 4

    def prior(*units, **keys):
        world = World(site(link, battery(), *units, **keys), load_kw, 0, 0.2)
        context = world.grounds(world.state(12, ess={"soc": 0.5})).context
        return [*context["risk_per_kwh"], *context["span_kw"][0, 0, :-1]]

    assert prior(generator(only_in_outages=True)) == prior() != prior(generator())


def test_a_monthly_test_runs_a_standby_unit_and_the_plan_shows_it():
    test = {"days": "Mon", "week": "first", "from": "2", "to": "3", "generators": {"gen": {"run_at_kw": 30}}}
    plant = site(grid(), generator(only_in_outages=True, cost_b=2, min_down_minutes=120), schedule=[test])
    world = World(plant, 40, 0, 0.3)
    now = on_schedule(plant)(world.state())
    assert world.play(now, 5).kw("gen") == pytest.approx([0, 0, 30, 0, 0])
    assert [row.generators["gen"].power_kw for row in plan_of(world, now)[:5]] == [0, 0, 30, 0, 0]


@pytest.mark.parametrize(
    ("load_kw", "expected", "said"),
    [(20, {"gen": 20}, "runs at only 20 kW"), (5, {"grid_kw": 5}, "does not run")],
)
def test_a_test_run_makes_no_surplus(load_kw, expected, said):
    plant = site(grid(export_limit_kw=0), generator(min_kw=10, only_in_outages=True))
    now = state(plant, load_kw=load_kw, limits_ahead=[window(0, 1, generators={"gen": {"run_at_kw": 30}})])
    found, (warning,) = by_solver_and_rule(plant, now)
    assert found == expected
    assert f"gen {said}, as the site cannot take 30 kW" in warning


@pytest.mark.parametrize(
    ("limits", "live", "expected", "gives_way"),
    [
        (QUIET, {"ess": {"soc": 0.4}, "grid": OFF}, {"ess": 40}, False),
        (QUIET, {"ess": {"soc": 0.0}, "grid": OFF}, {"gen": 40}, True),
        (QUIET, {"gen": OFF, "grid": OFF}, {}, False),
        (HOLD, {"ess": {"soc": 0.9}, "gen": OFF}, {"grid_kw": 40}, False),
        (
            HOLD,
            {"ess": {"soc": 0.9}, "gen": OFF, "grid": {"import_limit_kw": 25}},
            {"grid_kw": 25, "ess": 15},
            True,
        ),
        ({"grid": {"import_limit_kw": 10}}, {"gen": {"max_kw": 5}}, {"grid_kw": 35, "gen": 5}, True),
    ],
)
def test_a_window_gives_way_only_as_far_as_the_load_needs_and_never_a_live_limit(
    limits, live, expected, gives_way
):
    plant = site(grid(), generator(), battery())
    soft = window(0, 8, unless_needed=True, **limits)
    found, warnings = by_solver_and_rule(plant, state(plant, load_kw=40, limits_ahead=[soft], **live))
    assert found == pytest.approx(expected)
    assert any("as load would otherwise go unserved" in each for each in warnings) == gives_way


def test_quiet_hours_are_prepared_for_and_give_way_by_what_the_battery_cannot_hold():
    quiet = {"from": "4", "to": "10", "unless_needed": True, "generators": {"gen": OFF, "spare": OFF}}
    plant = site(generator(), generator("spare", cost_b=0.4), battery(), schedule=[quiet])
    world = World(plant, 20)
    now = on_schedule(plant)(world.state())
    run, plan = world.play(now, 10), plan_of(world, now)
    night = run.between(4, 10)
    assert (run.kwh("unbalance_kw"), night.kwh("gen"), night.kwh("spare")) == pytest.approx((0, 20, 0))
    assert sum(row.generators["gen"].power_kw for row in plan[4:10]) == pytest.approx(20)
    assert not any(row.unbalance_kw for row in plan)


def test_no_timer_puts_the_lights_out_in_quiet_hours():
    engine = generator(min_kw=30, min_up_minutes=120, min_down_minutes=180)
    quiet = {"from": "0", "to": "12", "unless_needed": True, **QUIET}
    world = World(site(engine, battery(), schedule=[quiet]), 20)
    run = world.play(on_schedule(world.site)(world.state(ess={"soc": 0.2}, gen=running(30))), 12)
    assert run.kwh("unbalance_kw") == 0


@pytest.mark.parametrize(("balancing_soc", "expected"), [(None, [0.8, 0.8, 0.8]), (0.95, [0.8, 0.95, 0.95])])
def test_a_window_raises_the_ceiling_only_as_far_as_the_site_file_allows(balancing_soc, expected):
    plant = site(grid(export_limit_kw=0), battery(soc_max=0.8, balancing_soc=balancing_soc))
    world = World(plant, 10, 0, [-1] * 5 + [1] * 19)
    now = world.state(limits_ahead=[window(3, 5, batteries={"ess": {"soc_min": 1}})])
    plan = plan_of(world, now)
    assert [call.after.batteries["ess"].soc for call in world.play(now, 5)[2:]] == pytest.approx(expected)
    assert [row.batteries["ess"].soc_after for row in plan[2:5]] == pytest.approx(expected)
    assert max(row.batteries["ess"].soc_after for row in plan[8:]) <= 0.8


def timeline_of(plant, hours, *readings):
    times = pd.date_range(at(0), periods=hours, freq=timedelta(hours=1))
    return Timeline.from_history(plant, pd.DataFrame(np.tile(readings, (hours, 1)), times, SERIES))


@pytest.mark.parametrize("soft", [False, True])
def test_the_baselines_and_the_bound_keep_the_schedule_and_the_permit(soft):
    quiet = {"from": "22", "to": "6", "unless_needed": soft, **QUIET}
    units = generator(cost_b=0.1), generator("standby", cost_b=0.01, only_in_outages=True)
    timeline = timeline_of(site(grid(export_limit_kw=0), *units, schedule=[quiet]), 24, 10.0, 0, 0.3, 0)
    by_hand = 10 * (8 * 0.3 + 16 * 0.1)
    assert perfect_foresight_bound(timeline, [range(24)], UNTIL_PROVED) == pytest.approx(by_hand)
    for name in ("myopic", "mpc"):
        steps = list(play(BASELINES[name](timeline.site), timeline, [range(24)]))
        assert sum(each.outcome.costs.total for each in steps) == pytest.approx(by_hand)


def test_the_inverters_rule_reaches_a_scheduled_full_charge():
    full = {"from": "5", "to": "7", "batteries": {"ess": {"soc_min": 1}}}
    timeline = timeline_of(
        site(grid(), battery(soc_max=0.9, balancing_soc=1), schedule=[full]), 8, 10.0, 0, 1, 0
    )
    steps = list(play(BASELINES["self-consumption"](timeline.site), timeline, [range(8)]))
    assert not any(each.outcome.faults for each in steps)
    assert [each.outcome.after.batteries["ess"].soc for each in steps[4:]] == pytest.approx([0.9, 1, 1, 0.9])


@pytest.mark.parametrize("seed", range(SITES // 2))
def test_on_any_site_a_window_that_gives_way_leaves_no_more_unserved_than_no_window(seed):
    cases = RealCases(seed, tame=False)
    plant = cases.site
    dispatcher = Dispatcher(plant, day_one_critic(plant) if seed % 4 == 0 else None)
    for _ in range(3):
        now = cases.state()
        hard = now.model_copy(update={"limits_ahead": [w for w in now.limits_ahead if not w.unless_needed]})
        decided = dispatcher.decide(now, dispatcher.grounds(Observation.alone(plant, now), now))
        assert decided.status != "fallback" or not dispatcher.critic, decided.warnings[-1].message
        without_kw = dispatcher.decide_by_rule(hard, "a test").outcome.unbalance_kw
        assert decided.outcome.unbalance_kw <= abs(without_kw) + 1e-3


def test_no_stop_lets_a_generator_evade_its_test():
    world = World(site(grid(), generator(cost_b=2, min_kw=10, min_down_minutes=180)), 40, 0, 0.3)
    now = world.state(gen=running(10), limits_ahead=[window(2, 3, generators={"gen": {"run_at_kw": 30}})])
    assert world.play(now, 4).kw("gen") == pytest.approx([10, 10, 30, 0])


def test_a_target_counts_on_the_supply_that_returns_after_a_window():
    plant = site(grid(), battery())
    capped = window(0, 2, unless_needed=True, grid={"import_limit_kw": 10})
    full = window(9, 10, batteries={"ess": {"soc_min": 1}})
    now = state(plant, load_kw=10, ess={"soc": 0.5}, import_price=1, limits_ahead=[capped, full])
    assert dispatch(plant, now).decision.battery_kw["ess"] > 0
