"""The MQTT adapter against Mosquitto."""

import json
import time
from contextlib import closing

import pytest

from benchmarks.serving import wait_until
from gridhelm.connect.adapter import Report
from gridhelm.connect.mqtt import Broker, MqttAdapter
from gridhelm.connect.orders import Order
from gridhelm.connect.writer import Writer
from tests.connect.broker import PASSWORD, PATIENT_S, USERNAME, Device
from tests.connect.support import MQTT_FILE, NOON, mapping

IN, OUT = "gridhelm/home/in/", "gridhelm/home/out/"


def adapter_for(broker, text="", every_s=100, password=PASSWORD, uses_tls=False):
    address = Broker("127.0.0.1", broker.tls_port if uses_tls else broker.port, uses_tls, USERNAME, password)
    return closing(MqttAdapter(address, "home", mapping(text), every_s, publishes=True, writes=False))


def caught_up(adapter, device):
    """The snapshot once the adapter has heard all that the device has published."""
    mark = time.monotonic_ns() % 10**9

    def has_heard():
        device.publish(IN + "export_price", mark)
        reading = adapter.read(NOON).readings.get(("export_price",))
        return reading and reading.value == mark

    wait_until(has_heard, PATIENT_S)
    return adapter.read(NOON)


def test_a_mapping_names_topics_fields_and_units(broker, device):
    with adapter_for(broker, MQTT_FILE) as adapter:
        assert caught_up(adapter, device).readings["load_kw",].fault == "meter/house: no message yet"
        device.publish("meter/house", json.dumps({"power": {"total": 1800}}))
        device.publish("roof/east", "250")
        device.publish("roof/west", "150.0")
        device.publish("inverter/state", json.dumps({"charge": 55}))
        device.publish(IN + "batteries/a%2Fb/soc", "0.5")
        device.publish(IN + "lod_kw", "1")
        device.publish(IN + "import_price", b"\xff\xfe")
        snapshot = caught_up(adapter, device)
    readings = snapshot.readings
    assert [readings[path].value for path in [("load_kw",), ("pv_kw",), ("batteries", "a/b", "soc")]] == [
        1.8,
        0.4,
        0.5,
    ]
    assert readings["batteries", "battery", "soc"].fault == "inverter/state: its payload has no field 'soc'"
    assert "is not a number" in readings["import_price",].fault
    assert "did you mean 'load_kw'" in snapshot.problems[0]


def test_a_retained_message_is_no_fresh_reading(broker, device):
    for topic, payload in {IN + "load_kw": "2", "limit": "9", IN + "forecast": "[]"}.items():
        device.publish(topic, payload, retain=True)
    device.flush()
    text = '[readings]\ngrid.import_limit_kw = { topic = "limit", max_age_s = inf }'
    with adapter_for(broker, text) as adapter:
        readings = caught_up(adapter, device).readings
        assert "only a retained message" in readings["load_kw",].fault
        assert (readings["grid", "import_limit_kw"].value, readings["forecast",].value) == (9, [])
        device.publish(IN + "load_kw", "3", retain=True)
        assert caught_up(adapter, device).readings["load_kw",].value == 3
        device.publish(IN + "load_kw", "")
        assert ("load_kw",) not in caught_up(adapter, device).readings


def test_a_reading_goes_stale_after_three_periods_but_a_job_does_not(broker, device):
    with adapter_for(broker, every_s=0.1) as adapter:
        caught_up(adapter, device)
        device.publish(IN + "load_kw", "2")
        device.publish(IN + "flexible_loads/car/energy_kwh", "5")
        caught_up(adapter, device)
        time.sleep(0.31)
        readings = adapter.read(NOON).readings
    assert "stale, with no message for over 0.3 s" in readings["load_kw",].fault
    assert readings["flexible_loads", "car", "energy_kwh"].value == 5


def test_control_never_stands_beside_an_old_order_and_only_local_is_retained(broker, device):
    banded = Order("answer", {("grid_band", "low_kw"): -1.5, ("generators", "a/+", "on"): True})
    with adapter_for(broker) as adapter:
        caught_up(adapter, device)
        writer = Writer(adapter, [], repeat_s=30)
        for report in [Report(banded, saving=2.5), Report(problems=["stale"]), Report(Order("plan", {}))]:
            writer.publish(report, NOON)
    wait_until(lambda: device.heard.count((OUT + "control", "gridhelm")) == 2, PATIENT_S)
    assert [f"{topic.removeprefix(OUT)} {text}" for topic, text in device.heard if topic.startswith(OUT)] == [
        *[
            "grid_band/low_kw -1.5",
            "generators/a%2F%2B/on true",
            "source answer",
            "problem null",
            "saving 2.5",
        ],
        *["control gridhelm", "control local", "source null", "problem stale"],
        *[
            "grid_band/low_kw null",
            "generators/a%2F%2B/on null",
            "source plan",
            "problem null",
            "control gridhelm",
        ],
    ]
    with closing(Device(broker)) as newcomer:
        newcomer.flush()
    assert newcomer.retained == {OUT + "control": "local"}


@pytest.mark.parametrize(
    ("keys", "problem"),
    [({"password": "wrong"}, "refused the connection"), ({"uses_tls": True}, "certificate")],
)
def test_a_wrong_password_or_an_unknown_certificate_is_named(broker, keys, problem):
    with adapter_for(broker, **keys) as adapter:
        wait_until(lambda: "not answered" not in adapter.read(NOON).problems[0], PATIENT_S)
        assert problem in adapter.read(NOON).problems[0]
