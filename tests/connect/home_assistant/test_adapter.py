"""The Home Assistant adapter, against recorded replies or, if HOME_ASSISTANT_PYTHON is set, a real one.

That Python needs the packages of `requirements.txt`. With HOME_ASSISTANT_RECORD=1 too, the replies are saved.
"""

import os
import signal
import subprocess
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.serving import GRIDHELM, serving, wait_until
from gridhelm.connect import paths
from gridhelm.connect.adapter import Report
from gridhelm.connect.home_assistant.adapter import HomeAssistantAdapter
from gridhelm.connect.home_assistant.api import Api
from gridhelm.connect.orders import order_of_answer
from gridhelm.connect.request import series_of
from gridhelm.connect.writer import Writer
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from tests.api.support import as_toml
from tests.connect.home_assistant import servers, vendors
from tests.connect.support import (
    CAR_FILE,
    HOME,
    HOME_ASSISTANT_FILE,
    OCTOPUS_FILE,
    by_path,
    mapping,
    plan_row,
)

PYTHON, RECORDS = os.environ.get("HOME_ASSISTANT_PYTHON"), os.environ.get("HOME_ASSISTANT_RECORD")
SENSORS = {
    "sensor.house_power": (1800, "W"),
    "sensor.pv_power": ("unavailable", "W"),
    "sensor.battery_soc": (55, "%"),
    "sensor.grid_power": (3.0, "kW"),
    "sensor.battery_power": (1200, "W"),
    "sensor.charger_power": (0, "W"),
    "binary_sensor.car_plugged_in": ("on", None),
    "sensor.bare": (5, None),
}
ANSWER = {
    "batteries.battery.mode": "charge",
    "batteries.battery.power_kw": -2.56,
    "flexible_loads.car.set_point_kw": 4.14,
    "flexible_loads.car.power_kw": 4.14,
    "pv_limit_kw": 3.2,
}
MORE_ORDERS = """
[[orders]]
entity = "input_number.export_limit"
path = "pv_limit_kw"
local = 10000
[[orders]]
entity = "input_select.work_mode"
path = "batteries.battery.mode"
words = { charge = "Forced" }
local = "Auto"
[[orders]]
entity = "input_boolean.pump"
path = "flexible_loads.car.set_point_kw"
local = false
"""


class Home:
    def __init__(self, api, now):
        self.api, self.now = api, now.astimezone(vendors.ZONE)

    def adapter(self, text):
        return HomeAssistantAdapter(self.api, "home", mapping(text, "entity"), every_s=60)

    def read(self, text):
        return self.adapter(text).read(self.now)

    def forecast(self, text, name):
        snapshot = self.read(text)
        assert snapshot.problems == []
        return series_of(snapshot.readings["forecast",].value, name)

    def set(self, *entities):
        for entity in entities:
            state, unit = SENSORS[entity]
            self.api.rest(f"states/{entity}", {"state": state, "attributes": {"unit_of_measurement": unit}})

    def states(self, *entities):
        return [self.api.rest(f"states/{entity}")["state"] for entity in entities]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    if not PYTHON:
        pytest.skip("set HOME_ASSISTANT_PYTHON to test against a real Home Assistant")
    recorded = {}
    with servers.real(PYTHON, tmp_path_factory.mktemp("home-assistant")) as (url, token):
        yield url, token, recorded
    if RECORDS:
        servers.save_recording(recorded)


@pytest.fixture
def home(request):
    if PYTHON:
        url, token, recorded = request.getfixturevalue("real")
        with closing(servers.RecordingApi(url, token)) as api:
            now = datetime.now(UTC)
            recorded[request.node.name] = {"now": now.isoformat(), "replies": api.replies}
            yield Home(api, now)
    else:
        recorded = servers.load_recording()[request.node.name]
        with servers.replaying(recorded["replies"]) as url, closing(Api(url, servers.RECORDED_TOKEN)) as api:
            yield Home(api, datetime.fromisoformat(recorded["now"]))


def test_the_manuals_readings_come_in_gridhelms_units(home):
    home.set(*SENSORS)
    snapshot = home.read(HOME_ASSISTANT_FILE + CAR_FILE)
    values = {paths.dotted(path): reading.value for path, reading in snapshot.readings.items()}
    deadline = datetime.fromisoformat(values.pop("flexible_loads.car.deadline"))
    assert deadline.astimezone(vendors.ZONE).hour == 7
    assert values.pop("forecast")
    assert values == {
        "load_kw": 1.8,
        "pv_kw": 0,
        "batteries.battery.soc": 0.55,
        "import_price": pytest.approx(1.25 * vendors.price_per_kwh(home.now) + 0.1),
        "grid.power_kw": 3,
        "batteries.battery.power_kw": -1.2,
        "flexible_loads.car.energy_kwh": 20,
        "flexible_loads.car.plugged_in": True,
        "flexible_loads.car.power_kw": 0,
    }


def test_entities_that_give_no_reading_are_named(home):
    home.set("sensor.bare", "sensor.pv_power", "sensor.battery_soc")
    text = """[readings]
        load_kw = "sensor.bare"
        pv_kw = "sensor.pv_power"
        grid.power_kw = "sensor.nothing"
        grid.import_limit_kw = "sensor.battery_soc"
        batteries.battery.soc = { entity = "sensor.battery_soc", max_age_s = 1e-6 }"""
    assert [reading.fault for reading in home.read(text).readings.values() if reading.fault] == [
        "sensor.bare: states no unit; give its `unit` in the mapping",
        "sensor.pv_power: has no value (unavailable)",
        "sensor.nothing: there is no such entity",
        "sensor.battery_soc: '%' is no unit of power, such as W or kW or MW",
        "sensor.battery_soc: stale, with no report for over 1e-06 s",
    ]


def test_a_sensor_that_repeats_its_value_is_fresh(home):
    home.set("sensor.house_power")
    time.sleep(2 if PYTHON else 0)
    home.set("sensor.house_power")
    assert home.read('[readings]\nload_kw = "sensor.house_power"').readings["load_kw",].age_s < 1.5


@pytest.mark.parametrize(
    ("entity", "share", "minutes", "hours"),
    [
        ("sensor.nord_pool_se3_current_price", 1, 15, 11),
        ("sensor.villa_electricity_price", 1, 15, 23),
        ("sensor.shed_general_price", 1, 30, 10),
        ("sensor.shed_feed_in_price", 0.5, 30, 10),
        ("sensor.nordpool_kwh_se3_eur", 1, 60, -1),
    ],
)
def test_a_price_sensor_brings_its_published_prices(home, entity, share, minutes, hours):
    prices = home.forecast(
        f'[readings]\nimport_price = {{ entity = "{entity}", factor = 2, fee = 1 }}', "import_price"
    )
    times = [start for start, _ in prices]
    assert times == vendors.periods(times[0], times[-1] + timedelta(minutes=minutes), minutes)
    assert times[0] <= home.now + timedelta(minutes=minutes)
    assert times[-1] >= home.now + timedelta(hours=hours)
    assert [price for _, price in prices] == pytest.approx(
        [2 * share * vendors.price_per_kwh(t) + 1 for t in times]
    )


def test_octopus_gives_two_days_in_two_entities(home):
    prices = home.forecast(OCTOPUS_FILE, "import_price")
    days = [home.now + timedelta(days=ahead) for ahead in (0, 1)]
    assert prices == [(t, vendors.price_per_kwh(t)) for day in days for t in vendors.day_periods(day, 60)]
    assert home.forecast(OCTOPUS_FILE, "pv_kw") == []


def test_a_price_sensor_that_lags_a_new_period_is_overtaken_by_its_list(home):
    adapter = home.adapter('[readings]\nimport_price = "sensor.villa_electricity_price"')
    adapter.read(home.now)
    later = vendors.periods(home.now.replace(minute=0, second=1), home.now + timedelta(hours=2), 15)
    later = next(moment for moment in later if moment > home.now)
    assert adapter.read(later.astimezone(vendors.ZONE)).readings[
        "import_price",
    ].value == vendors.price_per_kwh(later)


def test_the_energy_dashboards_solar_forecast_is_hourly_with_dark_nights(home):
    by_hour = {start.astimezone(vendors.ZONE): kw for start, kw in home.forecast("", "pv_kw")}
    tomorrow = {start.hour: kw for start, kw in by_hour.items() if start.date() > home.now.date()}
    assert tomorrow == dict.fromkeys(range(6), 0) | {6: 0.1, 7: 0.9, 8: 2.0, 9: 0.4, 10: 0}


@pytest.mark.usefixtures("_more_fields")
def test_a_weather_entity_gives_temperatures_in_celsius(home):
    readings = home.read('[readings]\noutdoor_c = "weather.home"').readings
    assert readings["outdoor_c",].value == 10
    ahead = dict(series_of(readings["forecast",].value, "outdoor_c"))
    assert len(ahead) == 24
    assert list(ahead.values()) == pytest.approx([5 * (start.hour % 4) for start in ahead])


def test_orders_reach_scripts_and_entities_and_are_handed_back(home):
    text = HOME_ASSISTANT_FILE[HOME_ASSISTANT_FILE.index("[[orders]]") :] + CAR_FILE + MORE_ORDERS
    adapter = home.adapter(text)
    adapter.read(home.now)
    writer = Writer(adapter, mapping(text, "entity").orders, repeat_s=30)
    order = order_of_answer(by_path(ANSWER), by_path({"flexible_loads.car.energy_kwh": 5}))
    devices = "input_text.inverter input_number.charger input_number.export_limit"
    devices += " input_select.work_mode input_boolean.pump"
    assert writer.write(order, home.now) == []
    assert home.states(*devices.split()) == ["charge 2500", "6.0", "3200.0", "Forced", "on"]
    assert writer.write(None, home.now) == []
    assert home.states(*devices.split()) == ["self_consume 0", "16.0", "10000.0", "Auto", "off"]


@pytest.mark.parametrize(
    ("entity", "keys", "problem"),
    [
        ("number.nothing", 'unit = "W"', "number.nothing was not written: Home Assistant answered 404"),
        (
            "input_number.charger",
            'unit = "W"',
            "input_number.charger was not written: Home Assistant answered",
        ),
        ("input_number.charger", "", "input_number.charger: it states no unit"),
        ("number.charger_current", "", "number.charger_current: 'A' is no unit of power"),
    ],
    ids=["missing", "out of range", "no unit", "amperes"],
)
def test_an_order_that_cannot_be_written_is_a_problem(home, entity, keys, problem):
    text = f'[[orders]]\nentity = "{entity}"\npath = "pv_limit_kw"\nlocal = 16\n{keys}'
    adapter = home.adapter(text)
    adapter.read(home.now)
    (said,) = Writer(adapter, mapping(text, "entity").orders, 30).write(
        order_of_answer(by_path(ANSWER), {}), home.now
    )
    assert said.startswith(problem)


def test_the_order_the_plan_the_saving_and_problems_become_entities(home):
    writer, prefix = Writer(home.adapter(""), [], repeat_s=30), "sensor.gridhelm_home_"
    shown = [prefix + name for name in ("control", "battery_mode", "battery_power_kw", "saving")]
    shown.append(f"binary_{prefix}problem")
    plan = [plan_row(0, 0.25), plan_row(0.25, 3, "charge", -1.23456)]
    writer.publish(Report(order_of_answer(by_path(ANSWER), {}), [], plan, 1.234, "EUR"), home.now)
    assert home.states(*shown) == ["gridhelm", "charge", "-2.56", "1.23", "off"]
    assert home.api.rest(f"states/{prefix}plan")["attributes"]["batteries.battery.power_kw"] == [0, -1.235]
    writer.publish(Report(None, ["stale"]), home.now)
    assert home.states(*shown) == ["local", "unavailable", "unavailable", "1.23", "on"]


def test_a_wrong_token_is_named_and_not_shown():
    with servers.replaying({}) as url, closing(Api(url, "hunter2")) as api:
        snapshot = Home(api, datetime.now(UTC)).read('[readings]\nload_kw = "sensor.house_power"')
    assert "refused the token" in snapshot.problems[0]
    assert snapshot.readings["load_kw",].fault
    assert "hunter2" not in repr(snapshot)


@pytest.mark.parametrize(
    ("entity", "message"), [("script.a", "takes `fields`"), ("sensor.a", "cannot be set")]
)
def test_an_entity_that_takes_no_such_order_is_refused(entity, message):
    with pytest.raises(InputError, match=message):
        Home(None, datetime.now(UTC)).adapter(f'[[orders]]\nentity = "{entity}"\npath = "grid_kw"\nlocal = 0')


def test_the_manuals_steps_with_a_real_home_assistant_and_service(real, tmp_path):
    url, token, _ = real
    Registry(tmp_path / "models").put_site(as_toml(HOME))
    (tmp_path / "connect.toml").write_text(HOME_ASSISTANT_FILE + CAR_FILE)
    with serving(tmp_path, registry=tmp_path / "models") as server, closing(Api(url, token)) as api:
        home = Home(api, datetime.now(UTC))
        home.set(*SENSORS)
        command = [
            *GRIDHELM,
            *f"connect home --url {server.url} --home-assistant {url} --mapping connect.toml".split(),
        ]
        keys = {"cwd": tmp_path, "env": os.environ | {"GRIDHELM_HOME_ASSISTANT_TOKEN": token}}
        checked = subprocess.run([*command, "--check"], capture_output=True, text=True, **keys)
        assert checked.returncode == 0, checked.stdout + checked.stderr
        assert "import_price ahead" in checked.stdout

        def set_inverter(text):
            api.rest("services/input_text/set_value", {"entity_id": "input_text.inverter", "value": text})

        set_inverter("untouched")
        connector = subprocess.Popen([*command, "--write"], **keys)
        try:
            wait_until(lambda: home.states("sensor.gridhelm_home_control") == ["gridhelm"], 60)
            answer = server.client.get("/decisions").json()["decisions"][0]
            assert home.states("input_text.inverter")[0].split()[0] == answer["batteries"]["battery"]["mode"]
            set_inverter("forced")
            connector.send_signal(signal.SIGTERM)
            assert connector.wait(60) == 0
        finally:
            connector.kill()
        assert home.states("sensor.gridhelm_home_control", "input_text.inverter") == [
            "local",
            "self_consume 0",
        ]

        set_inverter("forced")
        api.rest(
            "states/sensor.gridhelm_home_heartbeat", {"state": (home.now - timedelta(minutes=6)).isoformat()}
        )
        wait_until(lambda: home.states("input_text.inverter") == ["self_consume 0"], 70)
