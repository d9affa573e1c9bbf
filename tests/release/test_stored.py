"""All that users stored with a release opens whole. The recorded files are never made again."""

import json

import psycopg
import pytest
from typer.testing import CliRunner

from benchmarks.serving import wait_until
from gridhelm.cli import cli
from gridhelm.plant.site_file import read_site
from gridhelm.runtime.replay import replay
from gridhelm.runtime.settings import load_settings
from gridhelm_training.history import read_history
from tests.api.support import running, stored_ids
from tests.release.ems import FIRST, SECOND, Ems, table

MIP_DQN = "v2-439b5a3b"
COST_TOLERANCE = 0.003
"""A start or two of an engine, more or less, in a week."""
REGRET_TOLERANCE = 0.1


def as_far_as(then, now):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {key: as_far_as(each, now[key]) for key, each in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return pytest.approx(now) if isinstance(then, float) else now


def only(release):
    return pytest.mark.parametrize("release", [release], ids=[release.name])


def assert_meters_read(client, meters: list[dict]) -> None:
    for then in meters:
        now = client.post("/dispatch?dry_run=true", json=then["request"]).json()["demand_meter"]
        assert now["peak_kw"] == pytest.approx(then["peak_kw"])
        assert now["interval_kwh"] == pytest.approx(then["interval_kwh"])


def test_decisions_summaries_and_exports_are_what_they_were(installation):
    then = installation.shown
    with installation.serving() as client:
        assert client.get("/decisions").json()["decisions"] == then["decisions"]
        for decision in then["decisions"]:
            assert client.get(f"/decisions/{decision['id']}").json() == decision
        for site, summary in then["summaries"].items():
            assert as_far_as(summary, client.get(f"/sites/{site}/summary").json()) == summary
        for site, export in then["exports"].items():
            served = client.get(f"/sites/{site}/decisions.csv").text
            assert as_far_as(table(export), table(served)) == table(export)
            printed = CliRunner().invoke(cli, ["export", site, *installation.options]).stdout
            assert table(printed) == table(served)


def test_every_decision_is_explained(installation):
    with installation.serving() as client:
        for decision in installation.shown["decisions"]:
            response = client.get(f"/decisions/{decision['id']}/explanation")
            assert response.status_code == 200
            assert all(name in response.text for name in (*decision["generators"], *decision["batteries"]))


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_every_decision_is_solved_again(installation):
    """A convex model is migrated to today's critic, which may find better set-points."""
    settings = load_settings(registry=installation.registry, database_url=installation.database_url)
    for decision in installation.shown["decisions"]:
        points = {point.name: point for point in replay(settings, decision["id"])[1]}
        assert points["ess"].stored_kw == decision["batteries"]["ess"]["power_kw"]
        jobs = decision.get("flexible_loads", {})
        supplied_kw = sum(
            (point.replayed_kw or 0) * (-1 if name in jobs else 1)
            for name, point in points.items()
            if name != "PV cap"
        )
        assert supplied_kw == pytest.approx(
            decision["request"]["load_kw"], abs=decision["unbalance_kw"] + 0.01
        )
        if decision["model_version"] == MIP_DQN:
            assert all(point.same for point in points.values())


@only(SECOND)
def test_peaks_are_what_they_were_though_their_decisions_were_pruned(installation):
    with installation.serving() as client:
        assert_meters_read(client, installation.shown["meters"])


def test_the_spool_is_delivered_and_its_keys_still_hold(release, installation):
    then = json.loads(release.unpack("shown.json"))["sqlite"]
    spooled, first = then["spooled"], then["spooled"][0]
    load_settings(database_url=installation.database_url).spool_file.write_bytes(release.unpack("spool"))
    with installation.serving() as client:
        wait_until(lambda: len(stored_ids(client)) == len(installation.shown["decisions"]) + len(spooled), 60)
        for answer in spooled:
            assert as_far_as(answer, client.get(f"/decisions/{answer['id']}").json()) == answer
        request = client.get(f"/decisions/{first['id']}").json()["request"]
        assert (
            client.post("/dispatch", json=request, headers={"Idempotency-Key": "spooled-0"}).json() == first
        )
        summary = client.get(f"/sites/{first['site']}/summary", params={"since": first["valid_from"]}).json()
        hours = len(spooled) * Ems(release, client, first["site"]).site["step_minutes"] / 60
        cost = sum(each["cost"] for each in spooled)
        assert (summary["total"]["hours"], summary["total"]["cost"]) == pytest.approx((hours, cost))
        assert_meters_read(client, then.get("meters_after_spool", []))


@only(FIRST)
@pytest.mark.parametrize("model", FIRST.costs)
def test_a_stored_model_serves_at_no_higher_cost(release, registry, model):
    site, version = model.split("/")
    with running(registry) as client:
        cost = Ems(release, client, site).net_cost_of_week(version)
    assert cost <= release.costs[model] * (1 + COST_TOLERANCE)


@only(SECOND)
@pytest.mark.parametrize("model", SECOND.costs)
def test_a_stored_model_serves_with_about_the_same_regret(release, registry, model):
    (site, version), then = model.split("/"), release.costs[model]
    with running(registry) as client:
        regret = Ems(release, client, site).cost_of_week(version) - then["bound"]
    assert 0 < regret <= (then["model"] - then["bound"]) * (1 + REGRET_TOLERANCE)


@pytest.mark.parametrize(
    ("release", "site_name", "history_name", "capacity_kwh"),
    [(FIRST, "works", "history", 600), (SECOND, "mill", "mill", 600), (SECOND, "clinic", "clinic", 800)],
)
def test_site_and_history_files_are_read_as_they_were(release, site_name, history_name, capacity_kwh):
    site, path = read_site(release.files / f"{site_name}.toml"), release.files / f"{history_name}.csv"
    history, written = read_history(path, site), table(path.read_text())
    assert [time.isoformat() for time in history.index] == [row["timestamp"] for row in written]
    for column in written[0].keys() - {"timestamp"}:
        assert history[column].tolist() == [float(row[column]) for row in written]
    assert site.batteries[0].capacity_kwh == capacity_kwh


@only(SECOND)
@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_backup_under_way_holds_up_neither_the_start_nor_other_readers(installation, monkeypatch):
    monkeypatch.setattr("gridhelm.storage.store.START_PATIENCE_S", 0)
    monkeypatch.setattr("gridhelm.storage.database.START_PATIENCE_S", 0)
    url, request = installation.database_url, installation.shown["meters"][0]["request"]
    with psycopg.connect(url) as backup:
        backup.execute("LOCK TABLE decisions, demand_checkpoints IN ACCESS SHARE MODE")
        assert "pg_dump" in str(CliRunner().invoke(cli, ["export", "mill", *installation.options]).exception)
        with installation.serving() as client:
            answer = client.post("/dispatch", json=request).json()
            with psycopg.connect(url) as reader:
                reader.execute("SET statement_timeout = '10s'")
                assert reader.execute("SELECT count(*) FROM demand_checkpoints").fetchone() == (2,)
            backup.rollback()
            wait_until(lambda: client.get("/decisions").is_success and answer["id"] in stored_ids(client))


def test_a_database_in_the_registry_moves_out_once_and_whole(release, registry):
    then = json.loads(release.unpack("shown.json"))["sqlite"]
    former, expected = registry / "decisions.db", {each["id"] for each in then["decisions"] + then["spooled"]}
    former.write_bytes(release.unpack("decisions.db"))
    (registry / "decisions.db-spool").write_bytes(release.unpack("spool"))
    assert load_settings(registry=registry).database.database == str(former)
    with running(registry, database_url=None) as client:
        wait_until(lambda: set(stored_ids(client)) == expected)
    assert list(registry.glob("decisions.db*")) == []
    # The folder is replaced, by one that brings along an old copy.
    former.write_bytes(release.unpack("decisions.db"))
    with running(registry, database_url=None) as client:
        assert set(stored_ids(client)) == expected
    assert former.read_bytes() == release.unpack("decisions.db")
