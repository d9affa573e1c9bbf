"""A failing solver, database or disk yields neither a wrong set-point nor a lost decision."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from benchmarks import faulty_solver
from benchmarks.serving import wait_until
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.runtime.replay import replay
from tests.api.support import PLANT, body, codes, decide, running, service_of, stored_ids


def post(client, key: str, **keys):
    return client.post("/dispatch", json=body(**keys), headers={"Idempotency-Key": key})


def wait_for_delivery(client):
    ledger = service_of(client).ledger
    wait_until(lambda: ledger.database_up and not ledger.store.spool_depth)


@pytest.mark.parametrize("fault", faulty_solver.FAULTS)
def test_the_rule_answers_for_a_failing_solver(tmp_path, monkeypatch, fault):
    monkeypatch.setattr(ConvexCritic, "plan", faulty_solver.FAULTS[fault])
    with running(tmp_path, PLANT, deadline_s=0.3) as client:
        answer = decide(client, load_kw=530, ess={"soc": 0.8})
        wait_for_delivery(client)
    assert (answer["status"], answer["grid_kw"], answer["unbalance_kw"]) == ("fallback", 200, 0)
    assert all(point.same for point in replay(service_of(client).settings, answer["id"])[1])


def test_the_rule_answers_when_the_context_cannot_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr(Dispatcher, "grounds", lambda *_: 1 / 0)
    with running(tmp_path, PLANT) as client:
        assert decide(client)["status"] == "fallback"


def test_overload_is_refused_at_once(tmp_path, monkeypatch):
    solving, go_on = threading.Event(), threading.Event()

    def held(*arguments):
        solving.set()
        go_on.wait()
        return faulty_solver.sound(*arguments)

    monkeypatch.setattr(ConvexCritic, "plan", held)
    with running(tmp_path, PLANT, max_in_flight=1) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(decide, client)
        solving.wait()
        refused = client.post("/dispatch", json=body())
        go_on.set()
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        assert [first.result()["id"]] == stored_ids(client)
        assert decide(client)["status"] == "optimal"


@pytest.mark.parametrize("outage", ["stopped", "hung"])
def test_decisions_of_an_outage_are_delivered_exactly_once(tmp_path, postgres, outage):
    with running(tmp_path, PLANT, database_url=postgres.new_database(), deadline_s=2) as client:
        before = post(client, "before").json()
        with getattr(postgres, outage)():
            during = [post(client, f"during {n}").json() for n in range(3)]
            assert (post(client, "before").json(), post(client, "during 0").json()) == (before, during[0])
            assert post(client, "during 0", load_kw=1).status_code == 409
            assert client.get(f"/decisions/{during[1]['id']}").json()["request"] == body()
            assert client.get("/readyz").json() == {"status": "ok", "database_up": False}
            assert "gridhelm_spool_depth 3.0" in client.get("/metrics").text
        wait_for_delivery(client)
        assert sorted(stored_ids(client)) == sorted(answer["id"] for answer in [before, *during])


def test_a_restart_inside_an_outage_goes_on_and_loses_nothing(tmp_path, postgres):
    url = postgres.new_database()
    with running(tmp_path, PLANT, database_url=url):
        pass
    with postgres.stopped():
        with running(tmp_path, database_url=url) as client:
            first = post(client, "key").json()
            assert client.get("/decisions").status_code == 503
        with running(tmp_path, database_url=url) as client:
            assert post(client, "key").json() == first
    with running(tmp_path, database_url=url) as client:
        wait_for_delivery(client)
        assert stored_ids(client) == [first["id"]]
    assert "profile_incomplete" in codes(first)
    assert all(point.same for point in replay(service_of(client).settings, first["id"])[1])


def test_with_nowhere_to_write_the_answer_is_503_until_there_is(tmp_path):
    with running(tmp_path, PLANT, deadline_s=0.3) as client:
        with (
            closing(sqlite3.connect(tmp_path / "decisions.db")) as database,
            closing(sqlite3.connect(tmp_path / "decisions.db-spool")) as spool,
        ):
            for locked in (database, spool):
                locked.execute("BEGIN IMMEDIATE")
            refused = post(client, "key")
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        wait_until(lambda: service_of(client).ledger.spool_works)
        assert decide(client)["unbalance_kw"] == 0
