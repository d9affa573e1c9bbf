"""The mapping file, and how values are read and written by it."""

from zoneinfo import ZoneInfo

import pytest

from gridhelm.connect.balance import judge_balance
from gridhelm.connect.mapping import read_mapping
from gridhelm.connect.orders import order_of_answer
from gridhelm.connect.paths import parse_path
from gridhelm.connect.readings import Sample, reading_of
from gridhelm.connect.writer import value_for
from gridhelm.errors import InputError
from tests.connect.support import MODE_ORDER, MQTT_FILE, NOON, Sensors, by_path, facts, mapping

DEADLINE = "flexible_loads.car.deadline"


def read(name, keys, raw):
    ((path, sources),) = mapping(
        f'[readings]\n{name} = {{ topic = "t"{keys and ", "}{keys} }}'
    ).readings.items()
    return reading_of(path, sources, lambda _: Sample(raw), NOON.astimezone(ZoneInfo("Europe/Berlin")))


@pytest.mark.parametrize(
    ("name", "keys", "raw", "value"),
    [
        ("load_kw", "", " 1.5\n", 1.5),
        ("load_kw.barn", 'unit = "W"', 1500, 1.5),
        ("grid.power_kw", 'unit = "MW", factor = -1', 0.002, -2),
        ("pv_kw", "if_unavailable = 0", "unavailable", 0),
        ("batteries.battery.soc", 'unit = "%"', 55, 0.55),
        ("flexible_loads.car.energy_kwh", 'unit = "WH"', 2500, 2.5),
        ("import_price", 'unit = "EUR/MWh", factor = 1.25, fee = 0.1', -40, 0.05),
        ("import_price", 'unit = "Øre/kWh"', 150, 1.5),
        ("export_price", 'unit = "GBp/kWh"', 15, 0.15),
        ("export_price", 'unit = "GBP/kWh"', 0.15, 0.15),
        ("grid.available", "", "ON", True),
        ("grid.available", "", 0, False),
        ("flexible_loads.car.plugged_in", "words = { B = true, A = false }", "A", False),
        (DEADLINE, "", "7:00", "2027-01-22T06:00:00+00:00"),
        (DEADLINE, "", "18:30:00", "2027-01-21T17:30:00+00:00"),
        (DEADLINE, "", "2027-07-01 07:00:00", "2027-07-01T05:00:00+00:00"),
        (DEADLINE, "", "2027-07-01T07:00:00Z", "2027-07-01T07:00:00+00:00"),
        (DEADLINE, "", 1800000000, "2027-01-15T08:00:00+00:00"),
    ],
)
def test_readings(name, keys, raw, value):
    assert read(name, keys, raw).value == value


@pytest.mark.parametrize(
    ("name", "raw", "cause"),
    [
        ("load_kw", "1,5", "'1,5' is not a number"),
        ("load_kw", float("nan"), "has no value"),
        ("load_kw", None, "has no value"),
        ("load_kw", "inf", "not a number"),
        ("load_kw", True, "not a number"),
        ("load_kw", {"power": 1}, "`field`"),
        ("grid.available", 2, "not true or false"),
        ("forecast", "soon", "not a JSON list"),
        (DEADLINE, 7, "not a time"),
        (DEADLINE, "25:00", "not a time"),
    ],
)
def test_what_is_no_reading(name, raw, cause):
    reading = read(name, "", raw)
    assert reading.value is None
    assert cause in reading.fault


def test_ways_to_write_a_path_and_a_source(tmp_path):
    texts = [
        '[readings]\n"batteries.No. 1.soc" = "a"\npv_kw = 0',
        '\ufeff[readings]\r\nbatteries."No. 1".soc = { topic = "a" }\r\npv_kw.value = 0',
        '[readings]\npv_kw = [0]\n[readings.batteries."No. 1".soc]\ntopic = "a"',
    ]
    for text in texts:
        (tmp_path / "connect.toml").write_text(text, encoding="utf-8")
        readings = read_mapping(tmp_path / "connect.toml", "topic").readings
        assert readings["batteries", "No. 1", "soc"][0].address == "a"
        assert readings["pv_kw",][0].value == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[reading]", "did you mean 'readings'"),
        ("[orders]", r"\[\[orders\]\]"),
        ('[readings]\nload = "a"', "readings.load: .*did you mean 'load_kw'"),
        ('[readings]\nbatteries.b.SOC = "a"', "did you mean 'soc'"),
        ('[readings]\nbattery.b.soc = "a"', "did you mean 'batteries'"),
        ('[readings]\nload_kw = { topic = "a", units = "W" }', "unknown key 'units'; did you mean 'unit'"),
        ('[readings]\nload_kw = { topic = "a", unit = "kWh" }', "'kWh' is no unit of power"),
        ('[readings]\nload_kw = { topic = "a", factor = nan }', "load_kw.factor"),
        ('[readings]\nload_kw = { topic = "a", fee = 1 }', "prices only"),
        ('[readings]\nload_kw = { entity = "a.b" }', "takes `topic`, not `entity`"),
        ('[readings]\nload_kw = { unit = "W" }', "either a `topic` or a fixed `value`"),
        ('[readings]\nload_kw = "meters/#"', "wildcards"),
        ('[readings]\ngrid.available = ["a", "b"]', "only numbers can be added up"),
        (MODE_ORDER.replace('local = "auto"', ""), "needs `local`"),
        (MODE_ORDER.replace('"auto"', "{ a = 1 }"), "one value for a `path`"),
        (MODE_ORDER + "repeat = 3", "did you mean 'repeat_s'"),
        (MODE_ORDER * 2, "the same topic"),
        ("load_kw = sensor.a", "line 1"),
    ],
)
def test_a_faulty_file_is_refused_by_name(tmp_path, text, message):
    (tmp_path / "connect.toml").write_text(text)
    with pytest.raises(InputError, match=f"connect.toml: .*{message}"):
        read_mapping(tmp_path / "connect.toml", "topic")


ANSWER = {
    "batteries.battery.mode": "charge",
    "batteries.battery.power_kw": -2.56,
    "generators.gen.on": True,
    "grid_band.high_kw": 4.14,
    "heat_stores.tank.target_c": 50.0,
    "pv_limit_kw": None,
}


@pytest.mark.parametrize(
    ("path", "keys", "value"),
    [
        ("batteries.battery.power_kw", 'unit = "W"\nfactor = -1', 2560),
        ("batteries.battery.forced_kw", "step = 0.5", 2.5),
        ("grid_band.high_kw", "factor = 1.449\nstep = 1", 6),
        ("heat_stores.tank.target_c", 'unit = "°F"', 122),
        ("batteries.battery.mode", "words = { charge = 3 }", 3),
        ("generators.gen.on", 'words = { true = "ON", false = "OFF" }', "ON"),
        ("pv_limit_kw", 'unit = "W"', None),
    ],
)
def test_orders(path, keys, value):
    (target,) = mapping(f'[[orders]]\ntopic = "t"\nlocal = 0\npath = "{path}"\n{keys}').orders
    assert value_for(target, order_of_answer(by_path(ANSWER), {}), Sensors({})) == value


def test_the_manuals_order_is_what_its_comment_says():
    (target,) = mapping(MQTT_FILE).orders
    assert value_for(target, order_of_answer(by_path(ANSWER), {}), Sensors({})) == {
        "mode": "charge",
        "watts": -2500,
    }


BALANCED = {
    "load_kw": 1.5,
    "pv_kw": 6.0,
    "grid.power_kw": 4.5,
    "batteries.battery.power_kw": -2.0,
    "flexible_loads.car.power_kw": 7.0,
}


@pytest.mark.parametrize("name", BALANCED)
@pytest.mark.parametrize(
    ("factor", "advice"), [(-1, "has the wrong sign"), (1000, "is in W;"), (1e-3, "is 1000")]
)
def test_the_power_balance_names_a_wrong_sign_or_unit(name, factor, advice):
    assert judge_balance(by_path(BALANCED), facts()) == (True, "The power balance closes within 0.00 kW.")
    is_sound, verdict = judge_balance(by_path(BALANCED | {name: BALANCED[name] * factor}), facts())
    assert not is_sound
    assert f"{name} {advice}" in verdict


def test_the_power_balance_says_what_it_cannot_tell():
    def verdict(without=None, **changes):
        measured = by_path(BALANCED | changes)
        measured.pop(without and parse_path(without), None)
        return judge_balance(measured, facts())[1]

    assert "load_kw includes flexible_loads.car" in verdict(load_kw=8.5)
    assert "needs a reading of grid.power_kw" in verdict("grid.power_kw")
    assert "if the batteries now charge at 2.00 kW" in verdict("batteries.battery.power_kw")
    assert "pv_kw is in W" in verdict("batteries.battery.power_kw", pv_kw=6000)
