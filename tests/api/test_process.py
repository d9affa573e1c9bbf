"""`gridhelm serve` as users run it."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import permutations

import httpx
import psutil
import pytest
import sqlalchemy as sa

from benchmarks.postgres import PASSWORD
from benchmarks.serving import GRIDHELM, serving, wait_until
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.runtime.settings import load_settings
from gridhelm.storage.database import open_database
from gridhelm.storage.tables import decisions
from tests.api.support import PLANT, api_keys, bearer, body, publish


def test_the_demo_answers_its_curl_line_and_its_example_and_writes_nothing_into_the_package(tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in (DEMO_REGISTRY / "demo").rglob("*")}

    before = files()
    with serving(tmp_path) as server:
        curl = shlex.split(
            next(line for line in server.log.read_text().splitlines() if line.startswith("curl"))
        )
        answer = server.client.post(curl[1], content=curl[curl.index("-d") + 1]).json()
        operation = server.client.get("/openapi.json").json()["paths"]["/dispatch"]["post"]
        example = operation["requestBody"]["content"]["application/json"]["example"]
        assert server.client.post("/dispatch", json=example).json()["unbalance_kw"] == 0
        assert server.client.post(f"/models/demo/{answer['model_version']}/activate").is_success
        # As nginx forwards by default: no header tells of it.
        with socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)) as proxy:
            proxy.sendall(b"GET /models HTTP/1.0\r\nHost: 127.0.0.1:8000\r\nConnection: close\r\n\r\n")
            assert proxy.recv(12) == b"HTTP/1.1 403"
    assert (answer["site"], answer["unbalance_kw"]) == ("demo", 0)
    assert files() == before
    variables = os.environ | {"GRIDHELM_DATA_DIR": str(tmp_path)}
    assert subprocess.run([*GRIDHELM, "replay", answer["id"]], env=variables).returncode == 0


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_ending_the_process_under_load_loses_no_answered_decision(tmp_path, how):
    publish(Registry(tmp_path), PLANT)
    answered = []

    def call_until_it_ends(server):
        with suppress(httpx.TransportError):
            while True:
                answered.append(server.client.post("/dispatch", json=body()).json()["id"])

    with ThreadPoolExecutor(4) as pool, serving(tmp_path, registry=tmp_path, deadline_s=60) as server:
        callers = [pool.submit(call_until_it_ends, server) for _ in range(4)]
        wait_until(lambda: len(answered) >= 40)
        server.process.send_signal(how)
        exit_code = server.process.wait()
        assert [caller.result() for caller in callers] == [None] * 4
    with (
        open_database(load_settings(registry=tmp_path, data_dir=tmp_path).database) as engine,
        engine.connect() as connection,
    ):
        stored = set(connection.scalars(sa.select(decisions.c.id)))
    assert stored >= set(answered)
    assert how == signal.SIGKILL or (exit_code, stored) == (0, set(answered))


def test_workers_share_counts_activations_and_the_database_die_loudly_and_end_with_their_parent(tmp_path):
    registry = Registry(tmp_path)
    versions = [publish(registry, PLANT), publish(registry, PLANT, seed=1)]
    with serving(tmp_path, registry=tmp_path, workers=2, deadline_s=60) as server:
        wait_until(lambda: server.log.read_text().count('"serving"') == 2)
        family = psutil.Process(server.process.pid).children()
        workers = [each for each in family if "spawn_main" in " ".join(each.cmdline())]
        with httpx.Client(
            base_url=server.url, headers={"Connection": "close"}, timeout=60, trust_env=False
        ) as client:
            # With one worker held, the other takes the call. Each is asked right after the other activated.
            for version, (activating, asked) in zip(versions, permutations(workers), strict=True):
                with held(asked):
                    client.post(f"/models/plant/{version}/activate").raise_for_status()
                with held(activating):
                    assert client.post("/dispatch", json=body()).json()["model_version"] == version
        wait_until(lambda: server.metric('gridhelm_decisions_total{site="plant",status="optimal"}') == 2)
        wait_until(lambda: len(server.client.get("/decisions").json()["decisions"]) == 2)
        workers[0].kill()
        wait_until(lambda: "a worker died" in server.log.read_text())
        (death,) = (json.loads(line) for line in server.log.read_text().splitlines() if "died" in line)
        assert (death["level"], death["pid"], death["exit_code"]) == (
            "error",
            workers[0].pid,
            -signal.SIGKILL,
        )
        family = psutil.Process(server.process.pid).children()
        server.process.kill()
        wait_until(lambda: not any(is_alive(each) for each in family))


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_numpy_starts_no_threads_whatever_the_environment_asks_for(tmp_path):
    """At the moment when `serve` finds no registry, with all that it imports loaded."""
    count = "import atexit, os; atexit.register(lambda: print(len(os.listdir('/proc/self/task'))));"
    command = [*GRIDHELM[:-1], count + GRIDHELM[-1], "serve", "--registry", str(tmp_path / "missing")]
    ended = subprocess.run(
        command, env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, capture_output=True, text=True
    )
    assert (ended.stdout, "no such registry" in ended.stderr) == ("1\n", True)


@contextmanager
def held(process: psutil.Process):
    process.suspend()
    try:
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        yield
    finally:
        process.resume()


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_replicas_start_at_once_and_log_json_with_ids_but_no_secrets(tmp_path, postgres):
    publish(Registry(tmp_path), PLANT)
    settings = {
        "registry": tmp_path,
        "database_url": postgres.new_database(),
        "api_keys": api_keys("s3cret-key"),
    }
    with serving(tmp_path, wait=False, **settings) as one, serving(tmp_path, **settings) as two:
        wait_until(one.is_ready)
        with postgres.stopped():
            answer = one.client.post("/dispatch", json=body(), headers=bearer("s3cret-key")).json()
            assert two.client.get("/models", headers=bearer("s3cret-typo")).status_code == 401
        wait_until(lambda: "the database is back" in one.log.read_text())
    logs = one.log.read_text() + two.log.read_text()
    assert answer["id"] in [json.loads(line).get("decision_id") for line in logs.splitlines()]
    assert "s3cret" not in logs
    assert PASSWORD not in logs
