"""What Prometheus, a proxy, the operating system and the EMS's clock can be relied on for."""

import re
import socket
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urljoin

import pytest

from benchmarks.serving import wait_until
from gridhelm.api.server import _listen
from gridhelm.runtime.metrics import WARNING_CODES
from gridhelm.runtime.settings import load_settings
from tests.api.support import PLANT, body, codes, decide, running


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running(tmp_path_factory.mktemp("registry"), PLANT, clock_tolerance_s=None) as client:
        yield client


def test_counters_stand_at_0_before_their_first_event(client):
    lines = client.get("/metrics").text.splitlines()
    assert 'gridhelm_decisions_total{site="plant",status="fallback"} 0.0' in lines
    assert 'gridhelm_warnings_total{code="unserved_load",site="plant"} 0.0' in lines
    assert 'gridhelm_request_seconds_count{code="503",route="/dispatch"} 0.0' in lines


def test_each_warning_of_the_manual_has_its_counter():
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text(encoding="utf-8")
    rows = manual.partition("| Warning |")[2].partition("\n\n")[0].splitlines()[2:]
    assert {code for row in rows for code in re.findall(r"`(\w+)`", row.split("|")[1])} == set(WARNING_CODES)


def test_the_docs_page_stays_under_a_proxys_sub_path(client):
    document = urljoin("/energy/docs", re.search(r"url: '(.*)'", client.get("/docs").text)[1])
    (server,) = client.get("/openapi.json").json()["servers"]
    assert (document, urljoin(document, server["url"])) == ("/energy/openapi.json", "/energy/")


def test_replies_are_not_held_back_whatever_the_event_loop():
    with _listen(load_settings(port=0)) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize(
    ("minutes", "warned"), [(0, False), (-59, False), (2, False), (60, True), (-1440, True), (-14e6, True)]
)
def test_a_stamp_far_from_the_servers_clock_is_used_with_a_warning(client, minutes, warned):
    stamp = datetime.now(UTC) + timedelta(minutes=minutes)
    answer = decide(client, timestamp=stamp.isoformat())
    assert ("clock_skew" in codes(answer)) == warned
    assert abs(datetime.fromisoformat(answer["valid_from"]) - stamp) < timedelta(seconds=6)
    what_if = client.post("/dispatch?dry_run=true", json=body(timestamp=stamp.isoformat())).json()
    assert "clock_skew" not in codes(what_if)


def test_a_sites_last_call_is_a_metric_on_every_replica_and_after_a_restart(tmp_path):
    def last_call_s(client) -> float | None:
        lines = client.get("/metrics").text.splitlines()
        name = 'gridhelm_last_call_timestamp_seconds{site="plant"}'
        return next((float(line.split()[-1]) for line in lines if line.startswith(name)), None)

    with running(tmp_path, PLANT) as one, running(tmp_path) as two:
        wait_until(lambda: last_call_s(two) == 0)
        decide(one, timestamp="2099-01-01T00:00Z")
        made = one.get(f"/decisions/{decide(one, timestamp='2020-01-01T00:00Z')['id']}").json()["created_at"]
        made_s = pytest.approx(datetime.fromisoformat(made).timestamp(), abs=1e-4, rel=0)
        one.post("/dispatch?dry_run=true", json=body()).raise_for_status()
        wait_until(lambda: last_call_s(one) == last_call_s(two) == made_s)
    with running(tmp_path) as client:
        wait_until(lambda: last_call_s(client) == made_s)
