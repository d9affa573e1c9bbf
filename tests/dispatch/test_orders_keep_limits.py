"""Orders that once broke a limit or contradicted their answer, each on a site that can be solved by hand."""

import pytest

from gridhelm.assets.kind import Decided
from gridhelm.assets.soc_targets import target_warnings
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.telemetry import ANY_POWER, read_state
from tests.dispatch.manual_control import by_band
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, at, battery, charge, decision, grid, job, load, site, window

LOSSY = {"charge_efficiency": 0.9, "discharge_efficiency": 0.9}


def followed(world, now, dispatch, load_kw, pv_kw):
    held_kw = sum(dispatch.decision.battery_kw.values())
    return by_band(world.site, now, dispatch.order.grid_band, held_kw, load_kw, pv_kw, 0)


@pytest.mark.parametrize("by_hour", [1, 8])
def test_of_four_chargers_that_each_finish_within_the_step_two_fit_on_the_link(by_hour):
    names = ["a", "b", "c", "d"]
    of = site(grid(import_limit_kw=22), *(load(name, min_kw=11, max_kw=11) for name in names))
    world = World(of, import_price=hourly(0.4, (0, 1, 0.1)))
    now = world.state(**dict.fromkeys(names, job(1, by_hour)))
    for dispatch in (world.decide(now), world.dispatcher.decide_by_rule(now, "a test")):
        assert sorted(dispatch.decision.flexible_kw.values()) == pytest.approx([0, 0, 1, 1])


def test_the_check_refuses_set_points_that_fit_the_link_only_as_means():
    of = site(grid(import_limit_kw=15), load("a", min_kw=11, max_kw=11), load("b", min_kw=11, max_kw=11))
    now = World(of).state(a=job(1, 8), b=job(1, 8))
    assert not step(of, now, decision(of, grid_kw=1, a=1, b=0)).faults
    assert step(of, now, decision(of, grid_kw=2, a=1, b=1)).faults


@pytest.mark.parametrize("announced", [False, True])
def test_a_standing_band_takes_a_new_limit_at_once_and_gives_it_up_when_it_ends(announced):
    world, limits = (
        World(site(grid(), battery(**LOSSY)), 20, 0, 0.3),
        {"import_limit_kw": 30, "export_limit_kw": 5},
    )

    def limited(now):
        is_limited = at(0.5) <= now.time < at(1.5)
        if announced:
            return now.in_force()
        return now.model_copy(
            update={
                "grid": now.grid.model_copy(update={k: v if is_limited else None for k, v in limits.items()})
            }
        )

    ahead = [window(0.5, 1.5, grid=limits)] * announced
    run = world.play(world.state(ess={"available": False}, limits_ahead=ahead), 2, minutes=15, events=limited)
    bands = [call.dispatch.order.grid_band for call in run]
    edges = [(band.low_kw, band.high_kw, band.curtail_below_kw) for band in bands]
    assert edges == [(-100, 100, -100)] * 2 + [(-5, 30, -5)] * 4 + [(-100, 100, -100)] * 2


@pytest.mark.parametrize("units", [[], [battery()]])
def test_pv_that_earns_a_feed_in_rate_is_not_curtailed_for_a_negative_import_price(units):
    world = World(site(grid(allow_battery_export=False), CURTAILABLE, *units), 10, 60, -0.02, 0.08)
    now = world.state(**{unit.name: {"soc": 1} for unit in units})
    dispatch = world.decide(now)
    assert dispatch.decision.grid_kw <= -50
    assert followed(world, now, dispatch, 10, 60) == pytest.approx(
        (-50 - dispatch.decision.grid_kw, 60, dispatch.decision.grid_kw)
    )


@pytest.mark.parametrize("price", [0.1, -0.1])
@pytest.mark.parametrize(("load_kw", "pv_kw"), [(0, 30), (40, 30), (100, 5), (100, 0)])
def test_no_band_charges_from_the_grid_where_that_is_forbidden(price, load_kw, pv_kw):
    """All the PV is stored for a dear evening, while the load takes all that the link gives."""
    of = site(grid(allow_grid_charging=False), CURTAILABLE, battery())
    world = World(of, 100, hourly(0, (12, 13, 30)), hourly(0.5, (12, 13, price)))
    now = world.state(12)
    dispatch = world.decide(now)
    assert (dispatch.decision.battery_kw["ess"], dispatch.decision.grid_kw) == pytest.approx((-30, 100))
    found = followed(world, now, dispatch, load_kw, pv_kw)
    assert -found.battery_kw <= found.pv_kw + 1e-6


def order_in_a_dear_hour(charges, backup_soc=None, **live):
    """In January. The load is 10 kW, and a jump in it could take 50 kWh. The next hour has 95 kW."""
    of = site(
        grid(export_limit_kw=0, demand_charges=charges), battery(capacity_kwh=200, backup_soc=backup_soc)
    )
    world = World(of, hourly(10, (14, 15, 95)), 0, hourly(0.1, (12, 14, 0.3)))
    order = world.decide(world.state(13, ess=live)).order
    return order.grid_band, order.modes["ess"]


@pytest.mark.parametrize("soc", [0.15, 0.5, 1])
def test_a_charge_for_july_changes_no_order_in_january(soc):
    assert order_in_a_dear_hour([charge(months=[7])], soc=soc) == order_in_a_dear_hour([], soc=soc)


@pytest.mark.parametrize("floor", [{"backup_soc": 0.3}, {"soc_min": 0.3}])
@pytest.mark.parametrize(("soc", "follows_the_load"), [(0.3, False), (0.55, False), (1, True)])
def test_what_a_peak_needs_is_counted_above_the_backup_or_a_live_floor(floor, soc, follows_the_load):
    band, mode = order_in_a_dear_hour([charge(floor_kw=60)], soc=soc, **floor)
    assert (band.high_kw == 0) == (mode in ("self_consume", "cover_load")) == follows_the_load


@pytest.mark.parametrize(
    ("minute", "price"), [(0, 0.4), (15, 1.48 / 3), (20, (0.4 * 10 + 1.08 * 15) / 40), (50, 0.58)]
)
def test_a_step_is_priced_at_the_mean_of_the_prices_that_are_known_for_what_is_left_of_it(minute, price):
    quarters = [0.12, 0.4, 0.5, 0.58, 0.9]
    request = DispatchRequest(
        timestamp=at(minute / 60),
        load_kw=6.5,
        pv_kw=0,
        import_price=quarters[minute // 15],
        forecast=[{"timestamp": at(q / 4), "import_price": each} for q, each in enumerate(quarters)],
    )
    now = read_state(site(grid(export_price_factor=0.5)), request, ANY_POWER)
    assert (now.import_price, now.export_price) == pytest.approx((price, price / 2))


def test_a_target_above_the_ceiling_is_met_as_far_as_can_be_with_a_warning_that_names_the_cause():
    world = World(site(grid(), battery(soc_max=0.9)), 10, 0, 0.3)
    run = world.play(world.state(limits_ahead=[window(3, 5, batteries={"ess": {"soc_min": 1}})]), 3)
    assert run.soc() == pytest.approx(0.9)
    for call in run:
        limits = step_limits(world.site, call.state)
        (warning,) = target_warnings(
            Decided(world.site, call.state, limits, call.dispatch.decision, call.after, 0, {})
        )
        assert warning.code == "soc_target_missed"
        assert "its soc_max lets it reach 90%, not the 100%" in warning.message
