"""When the connector calls, what it writes, and who is in control."""

import math

import pytest

from gridhelm.client import RefusedError
from gridhelm.connect.orders import NoOrderError, order_of_plan
from gridhelm.connect.site import SiteFacts
from tests.connect.support import (
    HOME,
    MODE_ORDER,
    NOON,
    READINGS,
    Rig,
    ScriptedService,
    after,
    by_path,
    facts,
    plan_row,
)
from tests.sites import generator, grid, load, site

JOB = {"flexible_loads.car.energy_kwh": 5.0, "flexible_loads.car.deadline": after(36000).isoformat()}


def test_it_calls_in_each_period_and_at_each_steps_start_but_not_just_before():
    rig = Rig(second=717)
    rig.run_to(1000)
    assert rig.service.call_times == [717, 777, 837, 900, 960]


@pytest.mark.parametrize(
    ("change", "is_news"),
    [
        ({"grid.available": False}, True),
        ({"grid.import_limit_kw": 8.0}, True),
        ({"import_price": 0.5}, True),
        ({"forecast": [{"timestamp": after(900).isoformat(), "import_price": 1}]}, True),
        (JOB, True),
        ({"grid.import_limit_kw": 15.9}, False),
        ({"load_kw": 9.0, "batteries.battery.soc": 0.8}, False),
    ],
)
def test_news_brings_a_call_at_once(change, is_news):
    rig = Rig(readings=READINGS | {"grid.available": True, "grid.import_limit_kw": 16.0})
    rig.run_to(9)
    rig.run_to(59, **change)
    assert rig.service.call_times == ([0, 10] if is_news else [0])


def test_a_window_that_begins_brings_a_call():
    window = {"from": after(30).isoformat(), "until": after(4000).isoformat(), "grid": {"import_limit_kw": 3}}
    rig = Rig(readings=READINGS | {"limits_ahead": [window]})
    rig.run_to(59)
    assert rig.service.call_times == [0, 30]


def test_an_order_is_written_when_it_changes_and_again_at_the_interval():
    rig = Rig(repeat_s=45)
    rig.run_to(59)
    rig.service.answer["batteries"] = {"battery": {"mode": "hold", "power_kw": 0.0}}
    rig.run_to(110)
    assert rig.sensors.written == [(0, "charge"), (45, "charge"), (60, "hold"), (105, "hold")]


def test_a_bad_reading_hands_back_once_and_its_return_brings_a_call():
    rig = Rig(repeat_s=20)
    rig.run_to(9)
    report = rig.run_to(99, load_kw=ValueError("stale"))
    assert (report.control, report.problems) == ("local", ["load_kw: stale"])
    assert rig.run_to(100, load_kw=2.0).control == "gridhelm"
    assert rig.service.call_times == [0, 100]
    assert rig.sensors.written == [(0, "charge"), (10, "auto"), (100, "charge")]


def test_a_failed_write_is_shown_and_tried_again_even_for_the_local_value():
    rig = Rig()
    rig.run_to(9)
    rig.sensors.is_broken = True
    assert "mode was not written: no route" in rig.run_to(12, load_kw=ValueError("stale")).problems
    rig.sensors.is_broken = False
    assert rig.run_to(60).problems == ["load_kw: stale"]
    assert rig.sensors.written == [(0, "charge"), (15, "auto")]


def test_a_lost_service_is_ridden_out_on_the_answer_then_on_the_plan_until_it_ends():
    rig = Rig()
    rig.run_to(10, tick_s=10)
    rig.service.lose()
    assert rig.run_to(890, tick_s=10).order.source == "answer"
    report = rig.run_to(900, tick_s=100)
    assert (report.order.source, report.problems) == ("plan", ["the service: no answer"])
    assert rig.run_to(14400, tick_s=100).control == "local"
    rig.service.error = None
    assert rig.run_to(14500).problems == []
    assert [value for _, value in rig.sensors.written] == [
        "charge",
        "discharge",
        "self_consume",
        "auto",
        "charge",
    ]
    assert [second for second, _ in rig.sensors.written] == [0, 900, 10800, 14400, 14500]


@pytest.mark.parametrize("second", [100, 1000])
@pytest.mark.parametrize(
    "change", [{"grid.available": False}, {"batteries.battery.charge_limit_kw": 1.0}, JOB]
)
def test_news_that_nobody_answers_hands_back(change, second):
    rig = Rig()
    rig.run_to(10, tick_s=10)
    rig.service.lose()
    assert rig.run_to(second, tick_s=10, import_price=0.9).control == "gridhelm"
    assert rig.run_to(second + 10, **change).control == "local"


def test_a_refusal_ends_the_order_and_the_plan():
    rig = Rig()
    rig.run_to(10)
    rig.service.error = RefusedError(422, "load_kw: it looks like watts")
    report = rig.run_to(60)
    assert report.control == "local"
    assert "looks like watts" in report.problems[0]


def test_a_clock_that_is_set_back_does_not_stop_the_calls():
    rig = Rig(second=500)
    rig.run_to(510)
    rig.second = 100
    rig.run_to(160)
    assert rig.service.call_times == [500, 100, 160]


@pytest.mark.parametrize("saving", [None, 1.25])
def test_the_saving_is_reported_if_the_summary_has_one(saving):
    rig = Rig()
    rig.service.today = saving
    assert rig.run_to(2).saving == saving


@pytest.mark.parametrize(
    ("row", "request_", "reason"),
    [
        (plan_row(0, 1, grid_band=None), {}, "off the grid"),
        (plan_row(0, 1, generators={"gen": {"on": True}}), {}, "generator gen"),
        (plan_row(0, 1), {"generators.gen.power_kw": 30.0}, "generator gen"),
        (plan_row(0, 1, "charge", -2), {"batteries.battery.soc": 0.9}, "reached its limit"),
        (
            plan_row(0, 1, "discharge", 2),
            {"batteries.battery.soc": 0.3, "batteries.battery.soc_min": 0.3},
            "its limit",
        ),
    ],
)
def test_a_plan_is_not_followed_where_that_is_unsafe(row, request_, reason):
    with_generator = facts(HOME.model_copy(update={"generators": [generator()]}))
    assert order_of_plan([plan_row(0, 1)], with_generator, by_path(READINGS), NOON).source == "plan"
    with pytest.raises(NoOrderError, match=reason):
        order_of_plan([row], with_generator, by_path(READINGS | request_), NOON)


def test_a_plans_mean_powers_become_set_points_that_the_loads_and_the_link_can_take():
    means_kw = {"a": 3.0, "b": 3.0, "c": 3.0, "d": 0.5, "done": 1.0}
    units = [*(load(name, max_kw=11, min_kw=11) for name in "abc"), load("d"), load("done")]
    row = plan_row(
        0, 4, grid_kw=12.0, batteries={}, flexible_loads={n: {"power_kw": kw} for n, kw in means_kw.items()}
    )
    request = {("flexible_loads", name, "energy_kwh"): 12.0 * (name != "done") for name in means_kw}
    order = order_of_plan([row], facts(site(grid(import_limit_kw=25), *units)), request, NOON)
    assert [order.values["flexible_loads", name, "set_point_kw"] for name in means_kw] == [11, 11, 0, 0.5, 0]


@pytest.mark.parametrize(
    ("planned", "hours_left", "set_point_kw"),
    [
        ({"power_kw": 3.0}, 9, 4),
        ({"power_kw": 3.0, "expected": True}, 9, 0),
        ({"power_kw": 0.1}, 9, 0),
        ({"power_kw": 0.1}, 1.5, 7),
    ],
)
def test_a_load_runs_neither_for_an_expected_job_nor_for_an_unlikely_scenario(
    planned, hours_left, set_point_kw
):
    """With 12 kWh owed in 1.5 hours, this hour must give 7 of them."""
    row = plan_row(0, 1, batteries={}, flexible_loads={"car": planned})
    request = by_path(JOB) | {
        ("flexible_loads", "car", "energy_kwh"): 12.0,
        ("flexible_loads", "car", "deadline"): after(3600 * hours_left).isoformat(),
    }
    order = order_of_plan([row], facts(site(grid(), load(min_kw=4))), request, NOON)
    assert order.values["flexible_loads", "car", "set_point_kw"] == set_point_kw


@pytest.mark.parametrize(("mode", "power_kw"), [("hold", 0), ("charge", 0), ("self_consume", 0.4)])
def test_a_mean_power_against_the_rows_mode_or_switch_is_not_ordered(mode, power_kw):
    units = {
        "batteries": {"battery": {"power_kw": 0.4, "mode": mode}},
        "generators": {"gen": {"on": False, "power_kw": 0.2}},
    }
    with_generator = facts(HOME.model_copy(update={"generators": [generator()]}))
    values = order_of_plan([plan_row(0, 1, **units)], with_generator, by_path(READINGS), NOON).values
    assert [values[*unit, "power_kw"] for unit in (("batteries", "battery"), ("generators", "gen"))] == [
        power_kw,
        0,
    ]


@pytest.mark.usefixtures("_more_fields")
def test_a_new_kind_of_asset_is_read_ordered_and_planned_with_no_change():
    service = ScriptedService(SiteFacts(facts().definition | {"pumps": [{"name": "well"}]}))
    service.answer["pumps"] = {"well": {"power_kw": 1.5}}
    service.rows[1]["pumps"] = {"well": {"power_kw": 0.25}}
    orders = '[[orders]]\ntopic = "well"\npath = "pumps.well.power_kw"\nunit = "W"\nlocal = -1'
    rig = Rig(service, READINGS | {"pumps.well.level_m": 2.0, "pumps.well.max_m": 4.0}, orders, every_s=300)
    rig.run_to(9)
    rig.run_to(399, pumps__well__max_m=3.0)
    assert service.call_times == [0, 10, 310]
    assert service.requests[1]["pumps"] == {"well": {"level_m": 2.0, "max_m": 3.0}}
    service.lose()
    rig.run_to(10800, tick_s=100)
    assert rig.sensors.written == [(0, 1500), (900, 250), (10800, -1)]


def test_an_order_for_a_path_that_no_answer_has_is_named_and_left_local():
    rig = Rig(orders=MODE_ORDER.replace("battery.mode", "batery.mode"), repeat_s=math.inf)
    assert "did you mean 'batteries.battery.mode'" in rig.run_to(5).problems[0]
    assert rig.sensors.written == [(0, "auto")]
