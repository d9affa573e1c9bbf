"""Odd but real readings get the right set-points. Expected values are worked out by hand."""

import codecs
import json

import pytest

from gridhelm.registry.store import Registry
from tests.api.support import NOON, PLANT, body, codes, decide, publish, running, set_points
from tests.sites import CURTAILABLE, battery, generator, grid, site

LOSSY = {"charge_efficiency": 0.9, "discharge_efficiency": 0.9}
TWINS = site(grid(), battery("a", **LOSSY), battery("b", **LOSSY), generator(start_cost=1), name="twins")
QUARTER = site(battery(discharge_limit_kw=100), name="quarter", step_minutes=15)
ISLAND = site(
    CURTAILABLE,
    generator(min_kw=20, min_up_minutes=120),
    battery(grid_forming=False),
    name="island",
    reserve_kw=30,
)
FARM = site(grid(import_limit_kw=2, export_limit_kw=900, export_price_factor=1), CURTAILABLE, name="farm")
CABIN = site(CURTAILABLE, battery(charge_limit_kw=1, discharge_limit_kw=1), name="cabin")
ZERO_EXPORT = site(grid(export_limit_kw=0), name="zero-export")
FREE = {"minutes_in_state": 500}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    publish(Registry(folder), CABIN, ranges={"load_kw": (1, 15), "pv_kw": (0, 40)})
    with running(folder, PLANT, TWINS, QUARTER, ISLAND, FARM, ZERO_EXPORT) as client:
        yield client


def test_a_soc_below_its_floor_is_used_and_falls_no_further(client):
    answer = decide(client, load_kw=1000, ess={"soc": 0.14})
    assert (answer["batteries"]["ess"]["power_kw"], answer["batteries"]["ess"]["soc_after"]) == (0, 0.14)
    assert "soc_out_of_range" in codes(answer)


def test_a_soc_above_its_ceiling_rises_no_further(client):
    answer = decide(client, pv_kw=900, import_price=-1, ess={"soc": 1.0})
    assert answer["batteries"]["ess"]["power_kw"] >= 0
    assert "soc_out_of_range" in codes(answer)


@pytest.mark.parametrize(
    "keys", [{"load_kw": 0}, {"pv_kw": 0}, {"import_price": 0}, {"pv_kw": -0.03}, {"load_kw": -0.2}]
)
def test_zeros_and_noise_are_balanced(client, keys):
    answer = decide(client, **keys)
    units = [*answer["generators"].values(), *answer["batteries"].values()]
    supply_kw = sum(unit["power_kw"] for unit in units) + answer["grid_kw"] + answer["pv_kw"]
    assert (supply_kw, answer["unbalance_kw"], answer["status"]) == (
        pytest.approx(keys.get("load_kw", 120)),
        0,
        "optimal",
    )


@pytest.mark.parametrize("measured_kw", [203, 10])
def test_a_generator_measured_outside_its_range_is_set_inside_it(client, measured_kw):
    point = decide(client, load_kw=400, gen={"power_kw": measured_kw})["generators"]["gen"]
    assert point["on"]
    assert 40 <= point["power_kw"] <= 200


@pytest.mark.parametrize(("load_kw", "grid_kw", "cost"), [(20, -50, -5.0), (180, 180, -9.0)])
def test_export_dearer_than_import_flows_one_way_at_its_true_cost(client, load_kw, grid_kw, cost):
    prices = {"import_price": -0.05, "export_price": 0.10}
    answer = decide(client, load_kw=load_kw, pv_kw=70, ess={"available": False}, **prices)
    assert (answer["grid_kw"], answer["cost"]) == pytest.approx((grid_kw, cost))


def test_a_negative_price_burns_nothing_in_a_full_battery(client):
    answer = decide(client, import_price=-0.5, ess={"soc": 0.8})
    assert (answer["batteries"]["ess"]["power_kw"], answer["grid_kw"], answer["cost"]) == pytest.approx(
        (0, 120, -60)
    )


def test_at_no_price_neither_battery_charges_the_other(client):
    answer = decide(client, TWINS, load_kw=50, import_price=0, export_price=0, a={"soc": 0.9}, b={"soc": 0.1})
    assert answer["batteries"]["a"]["power_kw"] * answer["batteries"]["b"]["power_kw"] >= 0
    assert not answer["generators"]["gen"]["on"]


def test_load_above_all_supply_leaves_the_least_unserved(client):
    answer = decide(client, load_kw=5000, ess={"soc": 0.8})
    assert answer["unbalance_kw"] == pytest.approx(5000 - 500 - 30)
    assert answer["costs"] == pytest.approx(
        {"fuel": 62, "starts": 5, "grid": 40, "wear": 0, "unbalance": 44_700, "demand": 0}
        | {"missed_jobs": 0, "discomfort": 0, "demand_response": 0}
    )
    assert "unserved_load" in codes(answer)


def test_a_surplus_is_curtailed_where_allowed_and_else_reported(client):
    curtailed = decide(
        client, pv_kw=300, ess={"soc": 0.8, "discharge_limit_kw": 0}, grid={"export_limit_kw": 0}
    )
    assert (curtailed["unbalance_kw"], curtailed["pv_limit_kw"], curtailed["curtailed_kw"]) == pytest.approx(
        (0, 120, 180)
    )
    assert decide(client, ZERO_EXPORT, pv_kw=300)["unbalance_kw"] == pytest.approx(-180)


def test_in_an_outage_the_rest_take_over_and_a_derated_battery_gives_exactly_its_limit(client):
    answer = decide(client, load_kw=235, grid={"available": False}, ess={"discharge_limit_kw": 5})
    assert (answer["grid_kw"], answer["batteries"]["ess"]["power_kw"], answer["unbalance_kw"]) == (0, 5, 0)
    assert answer["batteries"]["ess"]["soc_after"] == pytest.approx(0.5 - 5 / 0.95 / 200)


def test_a_generator_that_trips_inside_its_minimum_up_time_is_off(client):
    tripped = {"power_kw": 80, "minutes_in_state": 10, "available": False}
    answer = decide(client, ISLAND, load_kw=60, gen=tripped)
    assert answer["generators"]["gen"] == {"on": False, "power_kw": 0}
    assert (answer["batteries"]["ess"]["power_kw"], answer["unbalance_kw"]) == pytest.approx((30, 0))


def test_100_kw_for_a_quarter_hour_is_25_kwh(client):
    answer = decide(client, QUARTER, load_kw=100, pv_kw=0, import_price=None)
    assert (answer["batteries"]["ess"]["soc_after"], answer["valid_until"]) == (0.25, "2027-01-21T12:15:00Z")


def test_an_engine_stays_on_where_the_battery_cannot_form_the_grid(client):
    assert decide(client, ISLAND, load_kw=50, pv_kw=200, gen={"power_kw": 20} | FREE)["generators"]["gen"][
        "on"
    ]


@pytest.mark.parametrize(("load_kw", "miss_kw"), [(150, 0), (170, 20)])
def test_the_reserve_is_held_or_its_miss_reported(client, load_kw, miss_kw):
    answer = decide(client, ISLAND, load_kw=load_kw, gen=FREE)
    assert (answer["reserve_miss_kw"], "reserve_miss" in codes(answer)) == (
        pytest.approx(miss_kw),
        miss_kw > 0,
    )


def test_a_cap_below_minimum_power_means_off(client):
    assert not decide(client, load_kw=900, gen={"power_kw": 100, "max_kw": 39})["generators"]["gen"]["on"]


@pytest.mark.parametrize("noise_kw", [0.2, -0.2])
def test_meter_noise_does_not_start_a_minimum_up_time(client, noise_kw):
    stopped = {"power_kw": noise_kw, "minutes_in_state": 5, "max_kw": 100}
    answer = decide(client, ISLAND, load_kw=100, gen=stopped)
    assert set_points(answer) == set_points(
        decide(client, ISLAND, load_kw=100, gen=stopped | {"power_kw": 0})
    )
    assert decide(client, load_kw=400, gen={"power_kw": noise_kw})["costs"]["starts"] == 5


def test_a_pv_cap_lifts_call_by_call_once_there_is_room(client):
    available_kw, cap_kw = 150, 0
    for _ in range(10):
        capped = cap_kw is not None and cap_kw < available_kw
        answer = decide(client, load_kw=200, pv_kw=cap_kw if capped else available_kw, pv_capped=capped)
        cap_kw = answer["pv_limit_kw"]
    assert (answer["pv_kw"], cap_kw) == (available_kw, None)


def test_an_impossible_request_leaves_no_trace_in_the_next(client):
    first = decide(client)
    decide(client, load_kw=4000, grid={"available": False}, ess={"soc": 0})
    assert set_points(decide(client)) == set_points(first)


def test_the_doubled_autumn_hour_gives_distinct_decisions(client):
    answers = [decide(client, timestamp=f"2027-10-31T02:30:00+0{hours}:00") for hours in (2, 1)]
    assert [answer["valid_from"] for answer in answers] == ["2027-10-31T00:30:00Z", "2027-10-31T01:30:00Z"]


@pytest.mark.parametrize(
    "stamp", ["0001-01-01T00:00:00Z", "1969-12-31T23:59:50.500000Z", "9999-12-31T22:00:00Z"]
)
def test_an_odd_clock_earns_a_warning_only(client, stamp):
    answer = decide(client, timestamp=stamp, forecast=[{"timestamp": NOON, "import_price": 1}])
    assert (answer["valid_from"], answer["unbalance_kw"]) == (stamp, 0)
    assert "odd_timestamp" in codes(answer)


def test_pv_that_dwarfs_all_other_supply_is_no_mistake(client):
    assert decide(client, FARM, load_kw=1, pv_kw=800)["grid_kw"] == pytest.approx(-799)
    assert decide(client, CABIN, load_kw=14, pv_kw=38)["unbalance_kw"] == 0


def test_readings_far_outside_the_training_range_are_flagged(client):
    assert "out_of_training_range" not in codes(decide(client, CABIN, load_kw=16, pv_kw=30))
    assert "load_kw is 25" in decide(client, CABIN, load_kw=25, pv_kw=30)["warnings"][0]["message"]
    assert (
        'gridhelm_warnings_total{code="out_of_training_range",site="cabin"} 1.0'
        in client.get("/metrics").text
    )


def test_meters_add_up_and_a_byte_order_mark_is_no_matter(client):
    content = codecs.BOM_UTF8 + json.dumps(body(load_kw={"hall": 100, "Büro": 20})).encode()
    assert set_points(client.post("/dispatch", content=content).json()) == set_points(decide(client))


def test_a_forecast_counts_in_any_order_and_takes_its_export_price_from_the_factor(client):
    points = [{"timestamp": f"2027-01-21T{hour}:00:00Z", "import_price": hour / 10} for hour in range(13, 20)]
    spelt_out = [
        {"timestamp": each["timestamp"], "export_price": each["import_price"] / 2} for each in points
    ]
    answer, shuffled = (
        client.post("/dispatch?dry_run=true", json=body(forecast=forecast)).json()
        for forecast in (points, points[::-1] + spelt_out + points[:1])
    )
    assert set_points(shuffled) == set_points(answer)
    assert (
        answer["batteries"]["ess"]["power_kw"]
        < 0
        < decide(client, import_price=5)["batteries"]["ess"]["power_kw"]
    )
