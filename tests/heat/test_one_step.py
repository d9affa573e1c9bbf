"""A store's physics, limits and orders in one step, solved by hand."""

import pytest

from gridhelm.assets.heat.thermostat import set_points
from gridhelm.dispatch.inverter_rule import self_consumption
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.errors import InputError
from gridhelm.plant.physics import step
from gridhelm.plant.site_file import parse_site
from tests.api.support import as_toml
from tests.sites import battery, decision, generator, grid, powers, site, state, store, window

PUMP = {"cop": 3, "cop_per_degree": 0.1, "ambient_c": None, "loss_kw_per_degree": 0.1, "kwh_per_degree": 2}


@pytest.mark.parametrize(
    ("keys", "outdoor_c", "after_c"),
    [
        (PUMP, 17, 50 + (4 * 2 - 3.3 - 1) / 2),
        (PUMP, -30, 50 + (1 * 2 - 8 - 1) / 2),
        (PUMP | {"cools": True}, 7, 50 + (-3 * 2 - 4.3 - 1) / 2),
        ({"loss_kw_per_degree": 0.01}, None, 50 + (2 - 0.3 - 1) / 0.5),
    ],
)
def test_the_temperature_follows_the_heat_balance(keys, outdoor_c, after_c):
    of = site(grid(), store(**keys))
    outcome = step(of, state(of, outdoor_c=outdoor_c, tank={"draw_kw": 1}), decision(of, grid_kw=2, tank=2))
    assert (outcome.after.heat_stores["tank"].temperature_c, outcome.faults) == (pytest.approx(after_c), [])


def test_discomfort_prices_the_measured_temperature_in_the_band_in_force_and_nobody_pays_it():
    of = site(grid(), store(discomfort_cost_per_degree_hour=2), step_minutes=15)
    comfort = [window(0, 1, heat_stores={"tank": {"min_c": 45}})]
    for temperature_c, windows, cost in [(37, [], 1.5), (61, [], 0.5), (42, [], 0), (42, comfort, 1.5)]:
        now = state(of, tank={"temperature_c": temperature_c}, limits_ahead=windows)
        costs = step(of, now, decision(of)).costs
        assert (costs.discomfort, costs.total, costs.paid) == (cost, cost, 0)


@pytest.mark.parametrize(
    ("keys", "now", "power_kw"),
    [
        ({}, {"temperature_c": 58}, 1.1),
        ({"cools": True}, {"temperature_c": 42}, 1.1),
        ({"min_kw": 4}, {"temperature_c": 60}, 4),
        ({"min_kw": 2}, {}, 1),
        ({}, {"available": False}, 1),
        ({"min_down_minutes": 30}, {"minutes_in_state": 10}, 1),
        ({"min_up_minutes": 30}, {"minutes_in_state": 10, "on": True}, 0),
    ],
)
def test_the_check_refuses_a_broken_limit(keys, now, power_kw):
    of = site(grid(), store(**keys))
    assert step(of, state(of, tank=now), decision(of, grid_kw=power_kw, tank=power_kw)).faults


@pytest.mark.parametrize(
    ("supply", "now", "expected"),
    [
        (grid(), {"temperature_c": 47}, {"tank": 1.5, "grid_kw": 6.5}),
        (grid(), {"temperature_c": 51}, {"grid_kw": 5}),
        (grid(import_limit_kw=6), {"temperature_c": 30}, {"tank": 1, "grid_kw": 6}),
        (grid(import_limit_kw=4), {"temperature_c": 30}, {"grid_kw": 4}),
        (generator(), {"temperature_c": 43}, {"tank": 3.5, "gen": 8.5}),
    ],
)
def test_the_fallback_is_a_thermostat_that_gives_way_to_the_load(supply, now, expected):
    of = site(supply, store())
    assert powers(merit_order_decision(of, state(of, load_kw=5, tank=now))) == pytest.approx(expected)


def test_an_inverter_sees_the_thermostats_power_as_load():
    of = site(grid(), battery(), store())
    now = state(of, load_kw=5, ess={"soc": 0.5}, tank={"temperature_c": 47})
    assert powers(self_consumption(of, now)) == pytest.approx({"tank": 1.5, "ess": 6.5})


@pytest.mark.parametrize(("link_kw", "power_kw", "mode"), [(100, 3, "normal"), (6, 0, "off")])
def test_a_store_without_a_sensor_keeps_its_own_thermostat_unless_the_load_needs_its_power(
    link_kw, power_kw, mode
):
    of = site(grid(import_limit_kw=link_kw), store(loss_kw_per_degree=0.1))
    now = state(of, load_kw=5, tank={"temperature_c": None})
    order = set_points(of, now, merit_order_decision(of, now).heat_kw, {})["tank"]
    assert (order.power_kw, order.mode) == (pytest.approx(power_kw), mode)


@pytest.mark.parametrize(
    ("cools", "power_kw", "expected"),
    [
        (False, 0, ("off", 40)),
        (False, 0.5, ("normal", 49)),
        (False, 4, ("boost", 56)),
        (True, 0, ("off", 60)),
        (True, 3, ("boost", 42)),
    ],
)
def test_a_power_is_also_told_as_a_mode_and_a_target(cools, power_kw, expected):
    of = site(grid(), store(cools=cools))
    order = set_points(of, state(of, tank={"temperature_c": 48}), {"tank": power_kw}, {})["tank"]
    assert (order.mode, order.target_c) == expected


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ("min_c = 40", "min_c = 70", "is not below max_c"),
        ("loss_kw_per_degree = 0", "loss_kw_per_degree = 2", "is it in watts"),
        ("kwh_per_degree", "kwh_per_degre", "kwh_per_degree"),
    ],
)
def test_a_wrong_table_is_refused_with_its_cause(right, wrong, words):
    with pytest.raises(InputError, match=words):
        parse_site(as_toml(site(grid(), store())).replace(right, wrong))
