"""Overrides: they hold, they end, and their cost is told first."""

from datetime import UTC, datetime, timedelta
from functools import partial

import httpx
import pytest

from benchmarks.serving import wait_until
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.runtime.replay import replay
from gridhelm.runtime.settings import load_settings
from tests.api.support import (
    PLANT,
    api_key,
    api_keys,
    as_toml,
    bearer,
    body,
    codes,
    decide,
    running,
    service_of,
)
from tests.lifecycle.support import gridhelm, invoke
from tests.lifecycle.test_client import relay
from tests.sites import battery, charge, generator, grid, site

STORE = site(
    grid(import_limit_kw=200, export_price_factor=0, demand_charges=[charge(price_per_kw=100)]),
    battery(),
    name="store",
    unbalance_cost_per_kwh=1000,
    currency="EUR",
)
NOW = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
OUT = {"generators": {"gen": {"available": False}}}


def at(hours: float) -> str:
    return (NOW + timedelta(hours=hours)).isoformat().replace("+00:00", "Z")


def put(client, limits, since=0, until=4, name="mine", of=PLANT, **options):
    window = {"from": at(since), "until": at(until)} | limits
    return client.put(f"/sites/{of.name}/overrides/{name}", json=window, **options)


def listed(client):
    return client.get("/sites/plant/overrides").json()["overrides"]


def engine_runs(client, hours=0.0) -> bool:
    """The load needs it."""
    return decide(client, timestamp=at(hours), load_kw=400)["generators"]["gen"]["on"]


@pytest.fixture(autouse=True)
def _no_wait_for_replicas(request, monkeypatch):
    if "replica" not in request.node.name:
        monkeypatch.setattr("gridhelm.runtime.overrides.SPREAD_S", 0)


@pytest.fixture
def client(tmp_path):
    with running(tmp_path, PLANT, STORE) as client:
        yield client


def test_an_override_joins_each_request_until_it_ends_and_stays_with_its_decisions(client, tmp_path):
    assert client.get("/sites/plant/overrides").json() == {"overrides": {}}
    assert put(client, OUT).status_code == 200
    held = decide(client, timestamp=at(1), load_kw=400)
    assert (held["generators"]["gen"]["on"], held["overrides"]) == (False, [listed(client)["mine"]])
    assert [engine_runs(client, hours) for hours in (-1, 3.5, 4)] == [True, False, True]

    assert client.delete("/sites/plant/overrides/mine").status_code == 204
    assert (listed(client), engine_runs(client, 2)) == ({}, True)
    assert client.delete("/sites/plant/overrides/mine").status_code == 404
    stored = client.get(f"/decisions/{held['id']}").json()
    assert (stored["overrides"], "limits_ahead" in stored["request"]) == (held["overrides"], False)
    settings = load_settings(registry=tmp_path, database_url=f"sqlite:///{tmp_path}/decisions.db")
    assert all(point.same for point in replay(settings, held["id"])[1])


def test_it_holds_on_another_replica_at_once_and_through_an_outage_and_a_restart(tmp_path, postgres):
    url = postgres.new_database()
    second = partial(running, tmp_path, database_url=url, data_dir=tmp_path / "another machine")
    with running(tmp_path, PLANT, database_url=url) as first:
        with second() as other:
            put(first, OUT)
            assert not engine_runs(other)
        with postgres.stopped(), second() as restarted:
            assert (engine_runs(first, 1), engine_runs(restarted, 2)) == (False, False)
            assert list(listed(restarted)) == ["mine"]
            assert restarted.delete("/sites/plant/overrides/mine").status_code == 503
        wait_until(lambda: first.delete("/sites/plant/overrides/mine").is_success)
        with second() as restarted:
            assert engine_runs(restarted, 3)


def test_a_read_key_may_only_ask_for_the_cost_and_the_role_is_recorded(tmp_path):
    keys = api_keys("reader:read", "ems:dispatch:plant", "other:admin:elsewhere")
    with running(tmp_path, PLANT, api_keys=keys) as client:
        assert [put(client, OUT, headers=bearer(key)).status_code for key in ("reader", "other")] == [403] * 2
        client.headers.update(bearer("reader"))
        assert put(client, OUT, params={"dry_run": True}).status_code == 200
        assert listed(client) == {}
        put(client, OUT, headers=bearer("ems"))
        assert client.delete("/sites/plant/overrides/mine").status_code == 403
        found = listed(client)["mine"]
    assert (found["set_by"], found["from"], found["generators"]) == ("dispatch", at(0), OUT["generators"])
    assert abs(datetime.fromisoformat(found["set_at"]) - datetime.now(UTC)) < timedelta(minutes=5)


def test_what_cannot_be_meant_is_refused_by_name_and_nothing_is_set(client):
    decide(client, timestamp=at(0))
    window = {"from": at(0), "until": at(4)}
    for sent, field, words in [
        ({"from": at(0)} | OUT, "until", "required"),
        (window | OUT | {"until": at(9000)}, "until", "366 days"),
        (window | OUT | {"until": at(-1)}, "until", "not after"),
        ({"from": at(-3), "until": at(-1)} | OUT, "until", "has passed"),
        (window | OUT | {"until": "2027012114"}, "until", "ISO 8601"),
        (window, "body", "sets no limit"),
        (window | {"generators": {"gem": {"available": False}}}, "generators.gem", "no such asset"),
        (window | {"battery": {}}, "battery", "did you mean 'batteries'"),
        (window | {"batteries": {"ess": {"soc_min": 90}}}, "batteries.ess.soc_min", "a fraction of 1"),
    ]:
        (fault,) = client.put("/sites/plant/overrides/mine", json=sent).json()["errors"]
        assert (fault["field"], words in fault["message"]) == (field, True), fault
    assert put(client, OUT, params={"dryrun": True}).status_code == 422
    assert listed(client) == {}


def test_one_for_a_simulated_past_stands_until_the_simulation_has_passed_it(client):
    put(client, OUT, since=-100, until=-98)
    assert (engine_runs(client, -99), list(listed(client))) == (False, ["mine"])
    assert (engine_runs(client, -98), listed(client)) == (True, {})


def test_an_asset_that_has_left_the_site_file_gets_no_request_refused(client, tmp_path):
    put(client, OUT | {"grid": {"import_limit_kw": 70}})
    renamed = site(PLANT.grid, generator("new", max_kw=500), name="plant")
    Registry(tmp_path).put_site(as_toml(renamed))
    service_of(client).fleet.refresh()
    answer = decide(client, renamed, timestamp=at(0), load_kw=200, pv_kw=0)
    assert (answer["grid_kw"], "override_unused" in codes(answer)) == (pytest.approx(70), True)
    assert client.get(f"/decisions/{answer['id']}/explanation").status_code == 200


def test_the_ems_is_told_to_call_when_one_begins_within_the_step(client):
    put(client, OUT, since=0.5)
    assert "window_within_step" in codes(decide(client, timestamp=at(0)))


@pytest.mark.parametrize("name", ["hold", "keep-full", "cap-import"])
def test_the_order_asks_the_inverter_for_nothing_that_an_override_forbids(client, name):
    """The inverter knows nothing of it, and at this price would cover the load."""
    readings = {"load_kw": 90, "pv_kw": 0, "import_price": 5.0, "ess": {"soc": 0.8}}
    decide(client, timestamp=at(-1), **readings)
    choices = {each["name"]: each for each in client.get("/sites/plant/override-choices").json()["choices"]}
    put(client, {"grid": {"import_limit_kw": 20}} if name == "cap-import" else choices[name]["limits"])
    for hours, price in ((0, 5.0), (0.1, 5.0), (0.2, 0.01)):
        answer = decide(client, timestamp=at(hours), **readings | {"import_price": price})
        if name == "cap-import":
            assert answer["grid_band"]["high_kw"] <= 20
        else:
            assert answer["batteries"]["ess"]["power_kw"] == pytest.approx(0)
            assert answer["batteries"]["ess"]["mode"] in ("hold", "charge_surplus")
            assert answer["grid_band"]["high_kw"] == 200


def test_the_cost_of_a_storm_reserve_names_the_peak_that_it_raises(client):
    """The empty battery must take its 50 kW at once, on top of a load that stands at the peak."""
    full = {"batteries": {"ess": {"soc_min": 1}}}
    estimate = partial(put, client, full, of=STORE, params={"dry_run": True})
    assert "has not called yet" in estimate().json()["cost"]["words"][0]
    flat = [{"timestamp": at(hours), "load_kw": 100, "pv_kw": 0, "import_price": 0.2} for hours in range(49)]
    readings = {"load_kw": 100, "pv_kw": 0, "ess": {"soc": 0}, "grid": {"peak_kw": {"peak": 100}}}
    decide(client, STORE, timestamp=at(0), forecast=flat, **readings)
    cost = estimate(since=0.5).json()["cost"]
    usual_kw = max(100, *(row["grid_kw"] for row in client.get("/sites/store/plan").json()["plan"]))
    assert [cost["demand_cost"], cost["extra_cost"]] == pytest.approx([100 * (150 - usual_kw)] * 2, rel=0.02)
    assert "The peak for peak will be 150 kW, in place of" in cost["words"][2]
    assert estimate(since=100, until=104).json()["cost"]["extra_cost"] is None

    cap = put(client, {"grid": {"import_limit_kw": 90}}, until=1, of=STORE, params={"dry_run": True})
    assert "It is expected to leave 10 kWh of load unserved." in cap.json()["cost"]["words"]
    assert client.post("/dispatch", json=body(STORE, timestamp=at(0))).json()["overrides"] == []


def test_the_commands_show_the_cost_ask_set_list_and_end(tmp_path, monkeypatch):
    with running(tmp_path, PLANT, api_keys=api_keys("boss")) as client:
        monkeypatch.setattr(httpx, "HTTPTransport", lambda: httpx.MockTransport(partial(relay, client)))
        monkeypatch.setenv("GRIDHELM_API_KEY", api_key("boss"))
        client.headers.update(bearer("boss"))
        decide(client, timestamp=datetime.now(UTC).isoformat())
        declined = invoke("overrides keep-full plant --until 6h", typed="n\n")
        assert "ess is to hold at least 80%" in declined.output
        assert ("is expected to cost" in declined.output, listed(client)) == (True, {})
        invoke("overrides take-out plant gen --from 1h --until 90m", typed="y\n")
        gridhelm("overrides cap-import plant 35 --until 2d --yes")
        gridhelm(f"overrides hold plant --until {at(5)[:16]} --name service --yes")
        found = listed(client)
        assert (found["cap-import"]["grid"], found["service"]["until"]) == ({"import_limit_kw": 35}, at(5))
        since, until = (datetime.fromisoformat(found["out-gen"][key]) for key in ("from", "until"))
        assert until - since == timedelta(minutes=90)
        gridhelm("overrides end plant service")
        assert [line.split(":")[0] for line in gridhelm("overrides list plant").splitlines()] == [
            "Override cap-import",
            "Override out-gen",
        ]
        for line, words in [
            ("take-out plant gem --until 1h", "no generator 'gem'"),
            ("hold plant --until tomorrow", "neither a length"),
            ("list plan", "is not served"),
        ]:
            with pytest.raises(InputError, match=words):
                invoke(f"overrides {line}")
