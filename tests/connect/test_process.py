"""`gridhelm connect` as users run it, with a plant in closed loop and each other process killed in turn."""

import json
import os
import signal
import subprocess
import threading
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from benchmarks.serving import GRIDHELM, free_port, wait_until
from benchmarks.serving import Server as ServiceProcess
from gridhelm.cli import cli
from gridhelm.connect.paths import flatten
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from tests.api.support import api_key, api_keys, as_toml, bearer
from tests.connect.broker import PASSWORD, PATIENT_S, USERNAME
from tests.connect.support import HOME

IN, OUT = "gridhelm/home/in/", "gridhelm/home/out/"
LOCAL = {"id": "none", "watts": 0, "low_kw": 0, "high_kw": 0}
INVERTER = """
[[orders]]
topic = "inverter/set"
fields.id = "id"
fields.watts = { path = "batteries.battery.power_kw", unit = "W" }
fields.low_kw = "grid_band.low_kw"
fields.high_kw = "grid_band.high_kw"
local = { id = "none", watts = 0, low_kw = 0, high_kw = 0 }
"""


class Plant(threading.Thread):
    """A home whose inverter follows the band that it was last sent, in real time."""

    def __init__(self, device):
        super().__init__()
        self.device, self.stopped, self.silent = device, threading.Event(), set()
        self.soc, self.load_kw, self.grid_sign, self.grid_kw = 0.5, 2.0, 1, []

    @property
    def order(self):
        return json.loads(self.device.latest.get("inverter/set", json.dumps(LOCAL)))

    def run(self):
        while not self.stopped.wait(0.1):
            order, net_kw = self.order, self.load_kw - 0.5
            wanted_kw = min(order["high_kw"], max(order["low_kw"], net_kw - order["watts"] / 1000))
            battery_kw = min(5, max(-5, net_kw - wanted_kw)) if order != LOCAL else 0
            self.soc -= battery_kw * 0.1 / 3600 / 10
            self.grid_kw.append(net_kw - battery_kw)
            readings = {"load_kw": self.load_kw, "pv_kw": 0.5, "import_price": 0.3}
            readings |= {"batteries/battery/soc": self.soc, "batteries/battery/power_kw": battery_kw}
            for path, value in (readings | {"grid/power_kw": self.grid_sign * self.grid_kw[-1]}).items():
                if path not in self.silent:
                    self.device.publish(IN + path, value)


class World:
    def __init__(self, folder, broker, device, stack):
        self.folder, self.broker, self.device, self.stack = folder, broker, device, stack
        self.port, self.plant, self.log = free_port(), Plant(device), folder / "connect.log"
        Registry(folder / "models").put_site(as_toml(HOME))
        (folder / "connect.toml").write_text(INVERTER)
        self.plant.start()
        stack.callback(self.plant.join)
        stack.callback(self.plant.stopped.set)

    def serve(self):
        settings = {
            "registry": self.folder / "models",
            "port": self.port,
            "api_keys": api_keys("ems:dispatch"),
        }
        self.service = ServiceProcess(self.folder, settings, GRIDHELM)
        self.service.client.base_url = f"http://127.0.0.1:{self.port}"
        self._own(self.service.process)
        self.stack.callback(self.service.client.close)

    def connect(self, *options):
        secrets = {"GRIDHELM_API_KEY": api_key("ems"), "GRIDHELM_MQTT_PASSWORD": PASSWORD}
        command = f"connect home --url http://127.0.0.1:{self.port} --every 0.5 --mapping connect.toml"
        broker = f"mqtts://{USERNAME}@127.0.0.1:{self.broker.tls_port}"
        variables = os.environ | secrets | {"SSL_CERT_FILE": str(self.broker.certificate)}
        with self.log.open("ab") as log:
            words = [*GRIDHELM, *command.split(), "--mqtt", broker, *options]
            return self._own(subprocess.Popen(words, env=variables, cwd=self.folder, stdout=log, stderr=log))

    def until(self, condition):
        try:
            wait_until(condition, PATIENT_S)
        except TimeoutError:
            pytest.fail(f"the connector logged:\n{self.log.read_text()}")

    def out(self, name):
        return self.device.latest.get(OUT + name, "")

    def until_ordered_anew(self):
        before = self.out("id")
        self.until(
            lambda: self.out("control") == "gridhelm" and before != self.out("id") == self.plant.order["id"]
        )

    def until_local(self):
        self.until(lambda: self.out("control") == "local" and self.plant.order == LOCAL)

    def decisions(self):
        page = self.service.client.get("/decisions?limit=1000", headers=bearer("ems")).json()
        return {decision["id"]: decision for decision in page["decisions"]}

    def _own(self, process):
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process


def test_a_closed_loop_outlives_the_death_of_each_part(tmp_path, broker, device):
    with ExitStack() as stack:
        world = World(tmp_path, broker, device, stack)
        world.serve()
        wait_until(world.service.is_ready)

        world.plant.grid_sign = -1
        assert world.connect("--check", "--write").wait(PATIENT_S) == 1
        world.plant.grid_sign = 1
        said = world.log.read_text()
        for part in (
            "grid.power_kw has the wrong sign",
            "No prices ahead",
            "Answer:",
            "inverter/set would get",
        ):
            assert part in said
        assert not world.decisions()
        assert all(topic.startswith(IN) for topic in list(device.latest))

        watcher = world.connect()
        world.until(lambda: world.out("control") == "gridhelm" and world.out("plan"))
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(PATIENT_S) == 0
        world.until_local()
        assert "inverter/set" not in device.latest
        published = {topic.removeprefix(OUT): text for topic, text in list(device.latest.items())}
        answer = world.decisions()[published["id"]]
        for path, value in flatten(
            {name: answer[name] for name in ("batteries", "grid_band", "pv_limit_kw")}
        ).items():
            assert published["/".join(path)] == (value if isinstance(value, str) else json.dumps(value))

        connector = world.connect("--write")
        world.until_ordered_anew()
        world.plant.silent = {"load_kw"}
        world.until_local()
        world.plant.silent, world.plant.load_kw = set(), 6.0
        world.until_ordered_anew()

        broker.kill()
        broker.start()
        world.until(lambda: "connection to the broker is lost" in world.log.read_text())
        world.until_ordered_anew()

        world.service.process.kill()
        world.until(lambda: "the service: no answer" in world.out("problem"))
        written = len(device.heard)
        world.until(lambda: (OUT + "control", "gridhelm") in device.heard[written:])
        world.serve()
        wait_until(world.service.is_ready)
        world.until_ordered_anew()

        connector.kill()
        world.until_local()
        decisions = world.decisions()

    orders = [json.loads(text) for topic, text in device.heard if topic == "inverter/set"]
    answered = [order for order in orders if order["id"] != "none"]
    assert len({order["id"] for order in answered}) >= 4
    for order in answered:
        answer = decisions[order["id"]]
        band, power_kw = answer["grid_band"], answer["batteries"]["battery"]["power_kw"]
        expected = [1000 * power_kw, band["low_kw"], band["high_kw"]]
        assert [order["watts"], order["low_kw"], order["high_kw"]] == pytest.approx(expected, abs=1e-5)
        assert abs(order["watts"]) <= 5000
    assert {answer["request"]["load_kw"] for answer in decisions.values()} == {2, 6}
    assert all(-10 <= grid_kw <= 17 for grid_kw in world.plant.grid_kw)
    assert not any(secret in world.log.read_text() for secret in (PASSWORD, api_key("ems"), "Traceback"))


@pytest.mark.parametrize(
    ("options", "variables", "message"),
    [
        ("", {}, "either --mqtt or --home-assistant"),
        ("--mqtt 127.0.0.1:1", {}, "such as mqtt://HOST:PORT"),
        ("--mqtt mqtt://ems:hunter2@127.0.0.1:port", {}, "such as mqtt://HOST:PORT"),
        ("--mqtt mqtt://ems:hunter2@127.0.0.1:1", {}, "put the secret in GRIDHELM_MQTT_PASSWORD"),
        ("--mqtt mqtt://127.0.0.1:1", {"GRIDHELM_MQTT_PASSWORD": "hunter2"}, "needs GRIDHELM_MQTT_USERNAME"),
        ("--mqtt mqtt://127.0.0.1:1", {"GRIDHELM_API_KEY": "hunter2\nx"}, "printable ASCII"),
        ("--mqtt mqtt://127.0.0.1:1 --url http://hunter2@127.0.0.1:1", {}, "goes in GRIDHELM_API_KEY"),
        ("--mqtt mqtt://127.0.0.1:1 --write", {}, r"\[\[orders\]\]"),
        ("--home-assistant http://127.0.0.1:1", {}, "needs a --mapping"),
        (f"--home-assistant http://127.0.0.1:1 --mapping {os.devnull}", {}, "GRIDHELM_HOME_ASSISTANT_TOKEN"),
    ],
)
def test_wrong_options_are_refused_without_repeating_a_secret(options, variables, message):
    with pytest.raises(InputError, match=message) as refusal:
        CliRunner().invoke(cli, f"connect home {options}", env=variables, catch_exceptions=False)
    assert "hunter2" not in str(refusal.value)
