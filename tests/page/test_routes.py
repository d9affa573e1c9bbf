"""The endpoints behind the page, on both databases."""

from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from gridhelm.runtime.grounds import unpacked_grounds
from gridhelm.storage.tables import decisions
from tests.api.support import bearer, body, decide, running, service_of
from tests.page.fleet import BERLIN, KEYS, SWAP, ms
from tests.storage.rows import row

HOUR_MS = 3_600_000


@pytest.fixture
def client(tmp_path, database_url):
    with running(tmp_path, BERLIN, SWAP, database_url=database_url, api_keys=KEYS) as running_client:
        running_client.headers.update(bearer("boss"))
        yield running_client


def store(client, *rows):
    """Each is a time, or Unix milliseconds, and the row's other fields."""
    times_ms = [ms(time) if isinstance(time, str) else time for time, _ in rows]
    service_of(client).ledger.store.add_to_database(
        [row(f"d{n}", site="plant", time_ms=times_ms[n], **keys) for n, (_, keys) in enumerate(rows)]
    )


def series(client, since, until):
    response = client.get("/sites/plant/series", params={"since": since, "until": until})
    assert response.status_code == 200, response.text
    return response.json()


def test_today_is_the_sites_own_and_a_stamp_in_the_future_is_not_the_last_decision(client, monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, tz):
            return datetime(2025, 6, 1, 23, 30, tzinfo=UTC)

    monkeypatch.setattr("gridhelm.api.routes.sites.datetime", Clock)
    store(
        client,
        ("2025-06-01T23:00+02:00", {"fuel_cost": 100}),
        ("2025-06-02T00:00+02:00", {"fuel_cost": 3, "unbalance_kw": -2}),
        ("2025-06-02T01:00+02:00", {"fuel_cost": 4}),
        ("2035-06-02T01:00+02:00", {"fuel_cost": 100}),
    )
    plant, swap = (each["activity"] for each in client.get("/sites").json()["sites"])
    assert plant["last_decision"]["id"] == "d2"
    assert (plant["today"]["cost"], plant["today"]["surplus_kwh"]) == pytest.approx((3 + 4 / 2, 2))
    assert (swap["last_decision"], swap["today"]["decisions"]) == (None, 0)


def test_a_point_weighs_decisions_by_time_and_a_surplus_hides_no_shortfall(client):
    store(
        client,
        ("2025-01-10T12:00Z", {"load_kw": 100, "unbalance_kw": 30, "battery_kw": 8, "soc": 0.2}),
        ("2025-01-10T12:15Z", {"load_kw": 200, "unbalance_kw": -10, "battery_kw": -4, "soc": 0.6}),
        ("2025-01-10T13:00Z", {"load_kw": 999}),
        ("2025-01-10T13:00Z", {"load_kw": 50}),
        ("2025-01-20T00:00Z", {"load_kw": 60}),
    )
    month = series(client, "2025-01-01", "2025-02-01")
    mixed, replaced, after_gap = month["points"]
    expected = {
        "load_kw": 175,
        "unserved_kw": 7.5,
        "surplus_kw": 7.5,
        "peak_unserved_kw": 30,
        "peak_surplus_kw": 10,
        "discharge_kw": 2,
        "charge_kw": 3,
        "soc": 0.5,
    }
    assert {name: mixed[name] for name in expected} == pytest.approx(expected)
    assert (replaced["load_kw"], replaced["soc"], replaced["end_ms"]) == (50, None, ms("2025-01-10T14:00Z"))
    assert after_gap["start_ms"] == ms("2025-01-20T00:00Z")
    assert month["unbalances"] == [{"id": "d0", "time_ms": ms("2025-01-10T12:00Z"), "unbalance_kw": 30}]

    (part,) = series(client, "2025-01-10T12:20Z", "2025-01-10T12:30Z")["points"]
    assert (part["start_ms"], part["end_ms"]) == (ms("2025-01-10T12:20Z"), ms("2025-01-10T12:30Z"))


def test_a_year_is_cut_into_local_days_and_keeps_one_second_of_unbalance(client):
    hours = [
        ms(midnight) + hour * HOUR_MS
        for midnight, count in (("2025-03-29T00:00+01:00", 71), ("2025-10-25T00:00+02:00", 73))
        for hour in range(count)
    ]
    blip = [("2025-07-01T12:00:00Z", {"unbalance_kw": -5}), ("2025-07-01T12:00:01Z", {})]
    store(client, *blip, *((time_ms, {}) for time_ms in hours))
    for since in ("2025-01-01", "2025-01-01T17:20Z"):
        year = series(client, since, "2026-01-01")
        assert [point["decisions"] for point in year["points"]] == [24, 23, 24, 2, 24, 25, 24]
        assert [point["peak_surplus_kw"] for point in year["points"]] == [0, 0, 0, 5, 0, 0, 0]
        assert [each["id"] for each in year["unbalances"]] == ["d0"]


def test_each_incident_is_listed_once_by_its_worst_decision(client):
    evening = [(f"2025-01-10T{hour}:00Z", {"unbalance_kw": 100 + hour}) for hour in (15, 16, 17, 19, 20, 21)]
    store(client, *evening, ("2025-01-12T08:00Z", {"unbalance_kw": -3}))
    assert [each["id"] for each in series(client, "2025-01-08", "2025-01-15")["unbalances"]] == ["d5", "d6"]


def test_a_refused_site_is_listed_for_its_keys_until_its_file_is_mended(client, tmp_path):
    def refused(name):
        service_of(client).fleet.refresh()
        return client.get("/sites", headers=bearer(name)).json()["refused"]

    (tmp_path / "new").mkdir()
    (tmp_path / "new" / "site.toml").write_text("name = ")
    (new,) = refused("reader")
    assert new["name"] == "new"
    assert new["reason"].startswith("site.toml: not valid TOML")
    assert refused("only-plant") == []
    (tmp_path / "new" / "site.toml").write_text((tmp_path / "plant" / "site.toml").read_text())
    assert refused("reader") == []


def test_periods_that_cannot_be_drawn_are_refused_by_name(client):
    for query, field in [
        ({"since": "yesterday"}, "since"),
        ({"since": "2025-01-01T00:00"}, "since"),
        ({"since": "2025-01-02", "until": "2025-01-01"}, "until"),
        ({"since": "9000-01-01"}, "until"),
        ({"since": "2020-01-01", "until": "2025-01-01"}, "since"),
    ]:
        response = client.get("/sites/plant/series", params=query)
        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)
    assert series(client, "0001-01-01", "0001-12-01")["points"] == []
    assert series(client, "9999-01-01", "9999-12-31")["points"] == []


def test_data_needs_a_key_for_its_site_and_the_files_need_none(client):
    answer = decide(client, SWAP)
    run = {"request": body(SWAP), "answer": answer}

    def statuses():
        return [
            client.get("/sites/swap/series").status_code,
            client.get(f"/decisions/{answer['id']}/explanation").status_code,
            client.post("/page/explanation", json=run).status_code,
        ]

    client.headers.update(bearer("reader"))
    assert statuses() == [200, 200, 200]
    client.headers.update(bearer("only-plant"))
    assert statuses() == [403, 404, 403]
    fleet = client.get("/sites").json()
    assert (fleet["role"], [each["name"] for each in fleet["sites"]]) == ("read", ["plant"])
    del client.headers["Authorization"]
    assert [*statuses(), client.get("/sites").status_code] == [401] * 4
    assert "default-src 'none'" in client.get("/").headers["content-security-policy"]
    assert client.get("/page/routes.py").status_code == 404


def test_a_decision_is_explained_by_the_site_file_of_its_time(client, tmp_path):
    answer = decide(client, BERLIN, load_kw=600)
    file = tmp_path / "plant" / "site.toml"
    file.write_text(file.read_text().replace("import_limit_kw = 200", "import_limit_kw = 900"))
    service_of(client).fleet.refresh()
    assert decide(client, BERLIN, load_kw=600)["unbalance_kw"] == 0
    grid = client.get(f"/decisions/{answer['id']}/explanation").json()["assets"][-1]
    assert grid["binding"] == ["It is at its import limit of 200 kW."]


def test_a_what_if_leaves_no_row_and_no_trace_in_what_the_model_sees(client):
    """The two sites are alike, and only one is asked what if."""
    yesterday = "2027-01-20T13:00:00Z"
    request = body(BERLIN, timestamp=yesterday, load_kw=400)
    answer = client.post("/dispatch?dry_run=true", json=request).json()
    assert client.post("/page/explanation", json={"request": request, "answer": answer}).is_success
    decide(client, BERLIN)
    decide(client, SWAP)
    decide(client, SWAP, timestamp=yesterday, load_kw=400)
    decide(client, SWAP, import_price=0.3)
    with service_of(client).ledger.store.engine.connect() as connection:
        contexts = connection.scalars(sa.select(decisions.c.context).order_by(decisions.c.seq)).all()
    forecasts = (unpacked_grounds(each).context["powers_kw"].tolist() for each in contexts)
    after_what_if, untouched, _, after_real_call = forecasts
    assert after_what_if == untouched != after_real_call


def test_an_answer_that_is_not_a_dry_run_of_the_site_is_refused(client):
    answer = client.post("/dispatch?dry_run=true", json=body(BERLIN)).json()
    for run, field in [
        ({"answer": answer}, "body"),
        ({"request": body(BERLIN), "answer": answer | {"grid_kw": "NaN"}}, "body"),
        ({"request": body(BERLIN), "answer": answer | {"pv_kw": "inf"}}, "body"),
        ({"request": body(BERLIN), "answer": answer | {"batteries": {}}}, "answer"),
        ({"request": body(BERLIN, generators={}), "answer": answer}, "generators.gen"),
    ]:
        response = client.post("/page/explanation", json=run)
        assert (response.status_code, response.json()["errors"][0]["field"]) == (422, field)


def test_the_sites_are_still_listed_while_the_database_is_down(tmp_path, postgres):
    with running(tmp_path, BERLIN, database_url=postgres.new_database()) as client, postgres.stopped():
        (plant,) = client.get("/sites").json()["sites"]
        assert (plant["name"], plant["activity"]) == ("plant", None)
        assert client.get("/sites/plant/series").status_code == 503
