"""What is stored, how it is read back, and solving it again."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from gridhelm.cli import cli
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.storage.tables import decisions
from tests.api.support import PLANT, as_toml, body, decide, running, service_of, set_points, stored_ids

OTHER = PLANT.model_copy(update={"name": "other"})
KEY = {"Idempotency-Key": "step 1"}


def at(hour: int) -> str:
    return f"2027-01-21T{hour:02}:00:00Z"


def test_a_decision_reads_back_as_it_was_answered_with_its_request(tmp_path, database_url):
    with running(tmp_path, PLANT, database_url=database_url) as client:
        answer = decide(client, load_kw=530, ess={"soc": 0.8})
    with running(tmp_path, database_url=database_url) as client:
        stored = client.get(f"/decisions/{answer['id']}").json()
        with service_of(client).ledger.store.engine.connect() as connection:
            row = connection.execute(sa.select(decisions)).one()
        assert client.get("/decisions/unknown").status_code == 404
    assert {key: stored[key] for key in answer} == answer
    assert stored["request"] == body(load_kw=530, ess={"soc": 0.8})
    powers_kw = (row.load_kw, row.generator_kw, row.battery_kw, row.grid_kw, row.pv_used_kw, row.unbalance_kw)
    assert powers_kw == (530, 200, 100, 200, 30, 0)
    assert (row.cost, row.start_cost, row.soc, row.export_price) == pytest.approx((107, 5, 0.8, 0.1))


def test_pages_hold_each_decision_once_newest_first(tmp_path, database_url):
    with running(tmp_path, PLANT, OTHER, database_url=database_url) as client:
        made = [(hour, decide(client, timestamp=at(hour))["id"]) for hour in (3, 1, 2, 2, 2, 5, 4, 0)]
        decide(client, OTHER, timestamp=at(2))
        query, found = {"site": "plant", "since": at(1), "until": at(5), "limit": 2}, []
        while query.get("cursor", "") is not None:
            page = client.get("/decisions", params=query).json()
            found.append([decision["id"] for decision in page["decisions"]])
            query["cursor"] = page["next"]
        assert len(stored_ids(client)) == 9
    ids = [decision_id for _, decision_id in made]
    assert found == [[ids[6], ids[0]], [ids[4], ids[3]], [ids[2], ids[1]]]


def test_a_date_is_the_sites_own_day_and_without_a_site_that_of_utc(tmp_path):
    with running(tmp_path, PLANT.model_copy(update={"timezone": "Europe/Berlin"})) as client:
        made = decide(client, timestamp="2027-01-21T23:30:00Z")["id"]
        assert stored_ids(client, site="plant", since="2027-01-22") == [made]
        assert stored_ids(client, since="2027-01-22") == []


def test_a_dry_run_gives_the_same_set_points_and_stores_nothing(tmp_path):
    with running(tmp_path, PLANT) as client:
        what_if = client.post("/dispatch?dry_run=true", json=body(), headers=KEY).json()
        assert (what_if["id"], stored_ids(client)) == (None, [])
        assert set_points(decide(client)) == set_points(what_if)


def test_an_idempotency_key_gets_its_first_answer_on_any_replica(tmp_path, database_url):
    with (
        running(tmp_path, PLANT, OTHER, database_url=database_url) as one,
        running(tmp_path, database_url=database_url) as two,
        ThreadPoolExecutor(8) as pool,
    ):
        racing = list(
            pool.map(lambda client: client.post("/dispatch", json=body(), headers=KEY), [one, two] * 4)
        )
        respelt = dict(reversed(body(load_kw=120.0).items()))
        assert {response.text for response in racing} == {
            two.post("/dispatch", json=respelt, headers=KEY).text
        }
        assert one.post("/dispatch", json=body(load_kw=121), headers=KEY).status_code == 409
        assert stored_ids(one) == [racing[0].json()["id"]]
        assert one.post("/dispatch", json=body(OTHER), headers=KEY).json()["site"] == "other"


def replay(folder, decision_id, *options):
    return CliRunner().invoke(cli, ["replay", decision_id, "--registry", str(folder), *options])


def test_replay_gives_the_same_set_points_after_limits_and_profile_have_changed(tmp_path, database_url):
    with running(tmp_path, PLANT, database_url=database_url) as client:
        answer = decide(
            client, load_kw=400, pv_capped=True, forecast=[{"timestamp": at(13), "import_price": 3}]
        )
        decide(client, timestamp=at(11), import_price=9)
    Registry(tmp_path).put_site(as_toml(PLANT).replace("import_limit_kw = 200", "import_limit_kw = 1"))
    result = replay(tmp_path, answer["id"], "--database-url", database_url)
    assert (result.exit_code, result.output.splitlines()[-1]) == (0, "The set-points are the same.")
    assert ["grid", "200.0000", "200.0000"] in [line.split() for line in result.output.splitlines()]


def test_replay_tells_of_a_difference_and_of_an_unknown_id(tmp_path):
    Registry(tmp_path).put_site(as_toml(PLANT))
    with running(tmp_path) as client:
        decision_id = decide(client)["id"]
        assert replay(tmp_path, decision_id).exit_code == 0
        with service_of(client).ledger.store.engine.begin() as connection:
            request = connection.scalar(sa.select(decisions.c.request))
            connection.execute(sa.update(decisions).values(request=request.replace("120", "150")))
    assert "differ" in replay(tmp_path, decision_id).output
    assert isinstance(replay(tmp_path, "unknown").exception, InputError)
