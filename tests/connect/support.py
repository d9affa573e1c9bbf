"""A connector on a made-up clock, between sensors in memory and a scripted or a real service."""

import tomllib
from concurrent.futures import Executor, Future
from datetime import UTC, datetime, timedelta
from pathlib import Path

from gridhelm.client import NoAnswerError
from gridhelm.connect.adapter import AdapterError
from gridhelm.connect.loop import Connector
from gridhelm.connect.mapping import parse_mapping
from gridhelm.connect.paths import parse_path
from gridhelm.connect.readings import Reading, Snapshot
from gridhelm.connect.site import SiteFacts
from gridhelm.connect.writer import Writer
from tests.sites import CURTAILABLE, battery, grid, load, site
from tests.test_manual import blocks

PAGE = Path(__file__).parents[2] / "docs" / "getting-started.md"
_, HOME_ASSISTANT_FILE = blocks(PAGE, "toml")
MQTT_FILE, CAR_FILE, OCTOPUS_FILE = blocks(PAGE.with_name("connect.md"), "toml")
NOON = datetime(2027, 1, 21, 12, tzinfo=UTC)
HOME = site(
    grid(import_limit_kw=17, export_limit_kw=10, export_price_factor=0.3),
    CURTAILABLE,
    battery("battery", capacity_kwh=10, charge_limit_kw=5, discharge_limit_kw=5, soc_min=0.1, soc_max=0.9),
    load("car", max_kw=11, min_kw=4),
    name="home",
    step_minutes=15,
    timezone="Europe/Stockholm",
)
READINGS = {"load_kw": 2.0, "pv_kw": 0.5, "import_price": 0.3, "batteries.battery.soc": 0.5}
BAND = {"low_kw": 0.0, "high_kw": 0.0, "curtail_below_kw": -10.0}
MODE_ORDER = '[[orders]]\ntopic = "mode"\npath = "batteries.battery.mode"\nlocal = "auto"\n'


def mapping(text, key="topic"):
    return parse_mapping(tomllib.loads(text), key)


def facts(of=HOME, **last_request):
    return SiteFacts(of.model_dump(mode="json"), last_request)


def by_path(values):
    return {parse_path(name): value for name, value in values.items()}


def after(seconds):
    return NOON + timedelta(seconds=seconds)


def plan_row(from_hour, until_hour, mode="hold", power_kw=0.0, **fields):
    return {
        "start": after(3600 * from_hour).isoformat(),
        "end": after(3600 * until_hour).isoformat(),
        "pv_kw": 1.0,
        "pv_available_kw": 1.0,
        "grid_kw": 2.0,
        "grid_band": BAND,
        "batteries": {"battery": {"mode": mode, "power_kw": power_kw}},
    } | fields


class Sensors:
    """An adapter. A reading that is an exception is a fault."""

    connections = 0

    def __init__(self, readings):
        self.readings, self.written, self.is_broken = dict(readings), [], False

    def read(self, now):
        self.now = now
        return Snapshot(
            {
                path: Reading("test", fault=str(value))
                if isinstance(value, Exception)
                else Reading("test", value)
                for path, value in by_path(self.readings).items()
            }
        )

    def messages(self, report, now):
        return {}

    def unit_of(self, target):
        return None

    def write(self, target, value):
        if self.is_broken:
            raise AdapterError("no route")
        self.written.append(((self.now - NOON).total_seconds(), value))


class ScriptedService:
    """It gives `answer` until each quarter of an hour ends, or raises `error`."""

    site = "home"

    def __init__(self, of=None):
        self.site_facts, self.requests, self.error, self.today = of or facts(), [], None, None
        self.answer = {"batteries": {"battery": {"mode": "charge", "power_kw": -2.5}}, "grid_band": BAND}
        self.rows = [plan_row(0, 0.25), plan_row(0.25, 3, "discharge", 1.0), plan_row(3, 4, "self_consume")]

    def facts(self):
        return self.site_facts

    def dispatch(self, body, dry_run=False):
        self.requests.append(body)
        if self.error:
            raise self.error
        start = datetime.fromisoformat(body["timestamp"])
        end = after(((start - NOON).total_seconds() // 900 + 1) * 900)
        return {"valid_from": start.isoformat(), "valid_until": end.isoformat(), **self.answer}

    def plan(self):
        return None if self.error else self.rows

    def saving(self, day):
        return self.today

    def lose(self):
        self.error = NoAnswerError("no answer")

    @property
    def call_times(self):
        return [(datetime.fromisoformat(body["timestamp"]) - NOON).total_seconds() for body in self.requests]


class AtOnce(Executor):
    def submit(self, function, *arguments):
        future = Future()
        future.set_result(function(*arguments))
        return future


class Rig:
    def __init__(
        self, service=None, readings=READINGS, orders=MODE_ORDER, every_s=60, repeat_s=1e6, second=0
    ):
        self.service, self.sensors, self.second = service or ScriptedService(), Sensors(readings), second
        writer = Writer(self.sensors, mapping(orders).orders, repeat_s)
        self.connector = Connector(self.service, self.sensors, writer, every_s, AtOnce())

    def run_to(self, second, tick_s=1, **changes):
        """Names take two underscores for a dot."""
        self.sensors.readings |= {name.replace("__", "."): value for name, value in changes.items()}
        while self.second <= second:
            self.connector.tick(after(self.second))
            self.second += tick_s
        return self.connector.report
