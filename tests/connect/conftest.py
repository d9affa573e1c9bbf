import copy
import os
from contextlib import closing

import pytest

from gridhelm.connect import paths
from tests.connect.broker import MOSQUITTO, Device, Mosquitto


@pytest.fixture
def broker(tmp_path):
    if MOSQUITTO is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("Mosquitto is not installed: put mosquitto on the PATH to test against it")
    server = Mosquitto(tmp_path)
    server.start()
    yield server
    server.kill()


@pytest.fixture
def device(broker):
    with closing(Device(broker)) as client:
        yield client


@pytest.fixture
def _more_fields(monkeypatch):
    """A request with a kind of asset that the connector has never heard of, and the outdoor temperature."""
    schema, number = copy.deepcopy(paths.request_schema()), {"type": "number"}
    pump = {"properties": {"level_m": number, "max_m": number}}
    schema["properties"]["pumps"] = {"type": "object", "additionalProperties": pump}
    for holder in (schema, schema["$defs"]["ForecastPoint"]):
        holder["properties"].setdefault("outdoor_c", number)
    monkeypatch.setattr(paths, "request_schema", lambda: schema)
    paths.field_at.cache_clear()
    yield
    paths.field_at.cache_clear()
