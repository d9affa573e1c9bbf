"""The band and the modes that go with a decision, at any call rate, and how long an order stands."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pytest

from gridhelm.dispatch.convex.critic import day_one_critic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.standing import Standing
from tests.dispatch.random_worlds import TRAITS, random_world
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, battery, charge, generator, grid, site, window

LOSSY = {"charge_efficiency": 0.95, "discharge_efficiency": 0.95}
HOME = site(grid(import_limit_kw=100, export_limit_kw=80), CURTAILABLE, battery(**LOSSY))


def order_at_midnight(now, later, soc=0.5, of=HOME, **live):
    """`now` and `later` are load, PV and both prices. The battery's power, the band and the mode."""
    world = World(
        of, *(hourly(then, (0, 1, first), hours=240) for first, then in zip(now, later, strict=True))
    )
    order = world.decide(world.state(ess={"soc": soc}, **live)).order
    band = order.grid_band
    return pytest.approx(order.battery_kw["ess"], abs=1e-4), (band.low_kw, band.high_kw), order.modes["ess"]


@pytest.mark.parametrize(
    ("now", "later", "expected"),
    [
        ((20, 0, 0.3, 0.05), (20, 0, 0.3, 0.05), (20, (0, 0), "self_consume")),
        ((20, 30, 0.3, 0.05), (20, 0, 0.3, 0.05), (-10, (0, 0), "self_consume")),
    ],
)
def test_self_consumption_holds_the_grid_at_zero(now, later, expected):
    assert order_at_midnight(now, later) == expected


def test_charge_that_is_needed_later_is_kept_and_surplus_is_stored():
    assert order_at_midnight((20, 0, 0.29, 0.05), (20, 0, 0.3, 0.05), soc=0.3) == (
        0,
        (0, 100),
        "charge_surplus",
    )


def test_charging_from_the_grid_stays_under_the_peak():
    of = site(grid(export_limit_kw=80, demand_charges=[charge(floor_kw=40)]), battery(**LOSSY))
    power_kw, (low_kw, high_kw), mode = order_at_midnight((30, 0, 0.1, 0), (30, 0, 0.3, 0), of=of)
    assert (power_kw, high_kw, mode) == (-10, pytest.approx(40), "charge")
    assert low_kw in (-80, high_kw)


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        ((20, 0, 0.1, 0.05), (-50, (0, 100), "charge")),
        ((20, 0, 0.9, 0.8), (47.5, (-80, 0), "discharge")),
        ((20, 30, 0.6, 0.275), (0, (-80, 0), "cover_load")),
        ((20, 0, 0.28, 0.275), (0, (-80, 100), "hold")),
    ],
)
def test_each_mode_follows_from_what_the_battery_bids_and_asks(now, expected):
    """Later it earns 0.3, so it asks 0.3 and bids 0.3 × 0.95²."""
    assert order_at_midnight(now, (20, 0, 0.3, 0.05)) == expected


@pytest.mark.parametrize(("prices", "floor_kw"), [((0.3, 0.05), -80), ((0.3, -0.05), 0), ((-0.1, -0.2), 100)])
def test_pv_is_curtailed_down_to_where_it_pays(prices, floor_kw):
    world = World(HOME, 10, 40, *prices)
    assert world.decide(world.state(ess={"available": False})).order.grid_band.curtail_below_kw == floor_kw


@pytest.mark.parametrize("trait", [each for each in TRAITS if each != "island"])
def test_local_control_makes_the_decision_of_an_order_while_nothing_moves(trait):
    """So the grid is outside the band only where the batteries are at a limit."""
    world, start = random_world(trait, seed=11)
    for call in world.play(start, 24):
        decision, order = call.dispatch.decision, call.dispatch.order
        followed = follow(world.site, call.state, decision, order)
        assert followed.battery_kw == pytest.approx(decision.battery_kw, abs=1e-3), call.hour
        assert followed.grid_kw == pytest.approx(decision.grid_kw, abs=1e-3), call.hour


@pytest.mark.parametrize("minutes", [None, 10, 1])
def test_a_dear_hour_gets_the_same_energy_at_any_call_rate(minutes):
    of = site(grid(), battery(capacity_kwh=10, charge_limit_kw=8, discharge_limit_kw=8, **LOSSY))
    world = World(of, 8, 0, hourly(0.2, (18, 19, 0.6)))
    run = world.play(world.state(18, ess={"soc": 0.5}), 1, minutes=minutes)
    assert run.kwh("ess") == pytest.approx(5 * 0.95, rel=0.01)


def test_an_order_to_charge_ends_with_the_cheap_hour():
    world = World(HOME, 20, 0, hourly(0.4, (6, 7, 0.1)))
    late, next_step = world.play(world.state(7 - 30 / 3600, ess={"soc": 0.5}), 0.5)
    assert (late.hours, late.dispatch.decision.battery_kw["ess"]) == pytest.approx((30 / 3600, -50))
    assert next_step.dispatch.decision.battery_kw["ess"] > 0


@pytest.mark.parametrize("seed", range(3))
def test_half_a_kw_more_load_leaves_the_order_standing(seed):
    world, start = random_world("plain", seed)
    changed = 0
    for call in world.play(start, 24):
        later = world.play(call.state, 1 / 60, minutes=1)[-1]
        order = later.dispatch.order
        heavier = later.after.model_copy(update={"load_kw": call.state.load_kw + 0.5})
        new = world.decide(heavier, later.dispatch.standing).order
        changed += new.grid_band != order.grid_band or (
            new.grid_band.low_kw < new.grid_band.high_kw
            and new.battery_kw != pytest.approx(order.battery_kw, abs=1e-3)
        )
    assert changed == 0


def test_an_order_gives_way_to_a_new_price_and_to_a_limit():
    world = World(HOME, 20, 0, hourly(0.4, (0, 1, 0.1)))
    first = world.play(world.state(ess={"soc": 0.2}), 1 / 60, minutes=1)[0]
    standing = first.dispatch.standing
    derated = first.after.model_copy(
        update={"grid": first.after.grid.model_copy(update={"import_limit_kw": 30})}
    )
    dear = first.after.model_copy(update={"import_price": 0.9})
    assert [
        world.decide(each, standing).decision.battery_kw["ess"] for each in (first.after, derated, dear)
    ] == pytest.approx([-50, -10, 20])


def test_noise_starts_a_generator_without_timers_no_more_often():
    of = site(generator(min_kw=30, cost_c=5), battery(**LOSSY))
    world, rng = World(of, 25), np.random.default_rng(0)

    def starts(noise):
        def noisy(now):
            return now.model_copy(update={"load_kw": 25 * (1 + noise * rng.normal())})

        run = world.play(world.state(ess={"soc": 0.3}), 4, minutes=2, events=noisy)
        return np.count_nonzero(np.diff(run.kw("gen") > 0, prepend=False)[run.kw("gen") > 0])

    assert starts(0.04) <= starts(0) <= 4


def test_a_decision_under_a_standing_order_replays_from_its_grounds():
    world, start = random_world("generator", seed=0)
    first = world.play(start, 1 / 60, minutes=1)[0]
    now = first.after.model_copy(
        update={"load_kw": start.load_kw + 0.5, "time": start.time + timedelta(minutes=1)}
    )
    grounds = world.grounds(now, first.dispatch.standing)
    stored = replace(grounds, standing=Standing.model_validate_json(grounds.standing.model_dump_json()))
    served = world.dispatcher.decide(now, grounds)
    replica = Dispatcher(world.site, day_one_critic(world.site)).decide(now, stored)
    assert (replica.decision, replica.order) == (served.decision, served.order)


def test_on_a_flat_tariff_a_rest_ends_with_the_target_that_caused_it():
    world = World(site(grid(), battery(**LOSSY), step_minutes=15), 20, 0, 0.3)
    full = window(-1, 1, batteries={"ess": {"soc_min": 1}})
    run = world.play(world.state(ess={"soc": 1}, limits_ahead=[full]), 2)
    assert run.kw("ess") == pytest.approx([0] * 4 + [20] * 4)


@pytest.mark.parametrize(("soc", "discharge_kw"), [(1.0, 45), (0.5, 10)])
def test_under_a_demand_charge_a_jump_in_the_load_does_not_take_the_last_energy(soc, discharge_kw):
    """The battery covers 10 kW in a dear hour, and the load is really 45 kW, which sets no peak.

    The next hour needs 35 kWh to stay at the billed level.
    """
    billed = site(grid(export_limit_kw=0, demand_charges=[charge(floor_kw=60)]), battery())
    world = World(billed, hourly(10, (14, 15, 95)), 0, hourly(0.1, (12, 14, 0.3)))
    standing = None
    for hour, each in ((12, 1.0), (13, soc)):
        now = world.state(hour, ess={"soc": each})
        dispatch = world.decide(now, standing)
        standing = dispatch.standing
    followed = follow(billed, now.model_copy(update={"load_kw": 45.0}), dispatch.decision, dispatch.order)
    assert (dispatch.decision.battery_kw["ess"], followed.battery_kw["ess"]) == pytest.approx(
        (10, discharge_kw)
    )
