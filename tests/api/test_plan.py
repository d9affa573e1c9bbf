"""The plan over HTTP, and a site that has no model."""

from datetime import datetime, timedelta

import pytest

from gridhelm.registry.store import Registry
from gridhelm.runtime.replay import replay
from tests.api.support import PLANT, as_toml, body, codes, decide, publish, running, service_of, stored_ids

DEAR_NEXT_HOUR = [
    {"timestamp": f"2027-01-21T{hour}:00:00Z", "import_price": 0.9 if hour == 13 else 0.2}
    for hour in range(13, 24)
]
ASKED = body(forecast=DEAR_NEXT_HOUR, ess={"soc": 0.2})


@pytest.fixture
def client(tmp_path):
    Registry(tmp_path).put_site(as_toml(PLANT))
    with running(tmp_path) as client:
        yield client


def test_a_site_with_no_model_follows_prices_and_its_decisions_replay(client):
    first = client.post("/dispatch", json=ASKED).json()
    assert (first["status"], first["model_version"], first["warnings"]) == ("optimal", None, [])
    assert first["batteries"]["ess"]["power_kw"] < -50
    under_its_order = decide(
        client, timestamp="2027-01-21T12:01:00Z", forecast=DEAR_NEXT_HOUR, ess={"soc": 0.21}
    )
    for answer in (first, under_its_order):
        assert all(point.same for point in replay(service_of(client).settings, answer["id"])[1])


def test_the_plan_begins_with_the_answer_covers_a_day_and_is_not_stored(client):
    answer = client.post("/dispatch?plan=true", json=ASKED).json()
    now, next_hour, *_, last = answer.pop("plan")
    assert answer.pop("plan_summary").keys() == {"jobs", "peak_kw", "unserved_kwh", "tiers", "costs"}
    assert (now["start"], now["grid_kw"]) == (answer["valid_from"], answer["grid_kw"])
    assert next_hour["import_price"] == pytest.approx(0.9)
    assert next_hour["batteries"]["ess"]["power_kw"] > 50
    assert datetime.fromisoformat(last["end"]) - datetime.fromisoformat(now["start"]) >= timedelta(hours=24)
    stored = client.get(f"/decisions/{answer['id']}").json()
    assert stored.keys() - answer.keys() == {"request", "created_at", "solve_ms"}
    assert answer.items() <= stored.items()


def test_a_retry_and_a_get_give_the_same_plan_even_under_a_new_model(client, tmp_path):
    assert client.get("/sites/plant/plan").status_code == 404
    first = client.post("/dispatch?plan=true", json=ASKED, headers={"Idempotency-Key": "k"}).json()
    assert client.post("/dispatch?plan=true", json=ASKED, headers={"Idempotency-Key": "k"}).json() == first
    publish(Registry(tmp_path), PLANT)
    service_of(client).fleet.refresh()
    later = decide(client, timestamp="2027-01-21T15:00:00Z")
    assert client.get("/sites/plant/plan").json()["decision_id"] == later["id"]
    then = client.get("/sites/plant/plan", params={"at": first["valid_from"]}).json()
    assert (then["decision_id"], then["plan"]) == (first["id"], first["plan"])


def test_a_fallback_has_a_plan_too(client, monkeypatch, tmp_path):
    with monkeypatch.context() as failing:
        failing.setattr("gridhelm.dispatch.dispatcher.Dispatcher.grounds", lambda *_: 1 / 0)
        assert decide(client)["status"] == "fallback"
    publish(Registry(tmp_path), PLANT)
    service_of(client).fleet.refresh()
    assert len(client.get("/sites/plant/plan").json()["plan"]) >= 24


def test_the_set_points_go_out_when_the_plan_fails(client, monkeypatch):
    monkeypatch.setattr("gridhelm.runtime.service.expected_plan", lambda *_: 1 / 0)
    answer = client.post("/dispatch?plan=true", json=ASKED).json()
    assert (answer["plan"], codes(answer), stored_ids(client)) == (None, {"no_plan"}, [answer["id"]])
