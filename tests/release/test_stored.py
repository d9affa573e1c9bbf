"""All that users stored with the first release opens whole. The recorded files are never made again."""

import csv
import json

import pytest
from typer.testing import CliRunner

from benchmarks.serving import wait_until
from gridhelm.cli import cli
from gridhelm.plant.site_file import read_site
from gridhelm.runtime.replay import replay
from gridhelm.runtime.settings import load_settings
from gridhelm_training.history import read_history
from tests.api.support import running, stored_ids
from tests.release.conftest import unpack
from tests.release.ems import FILES, RECORDED, Ems

COSTS = json.loads((RECORDED / "costs.json").read_text())
MIP_DQN = "v2-439b5a3b"
COST_TOLERANCE = 0.002
"""One start of an engine, more or less, in a week."""


def as_far_as(then, now):
    """`now`, without the fields that were added since."""
    if isinstance(then, dict):
        return {key: as_far_as(each, now[key]) for key, each in then.items()}
    if isinstance(then, list):
        return [as_far_as(*pair) for pair in zip(then, now, strict=True)]
    return pytest.approx(now) if isinstance(then, float) else now


def table(text: str) -> list[dict]:
    return list(csv.DictReader(text.splitlines()))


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
        supplied_kw = sum(point.replayed_kw or 0 for name, point in points.items() if name != "PV cap")
        assert supplied_kw == pytest.approx(
            decision["request"]["load_kw"], abs=decision["unbalance_kw"] + 0.01
        )
        if decision["model_version"] == MIP_DQN:
            assert all(point.same for point in points.values())


def test_the_spool_is_delivered_and_its_keys_still_hold(installation):
    spooled = json.loads(unpack("shown.json"))["sqlite"]["spooled"]
    load_settings(database_url=installation.database_url).spool_file.write_bytes(unpack("spool"))
    with installation.serving() as client:
        wait_until(lambda: len(stored_ids(client)) == len(installation.shown["decisions"]) + len(spooled), 60)
        for answer in spooled:
            assert as_far_as(answer, client.get(f"/decisions/{answer['id']}").json()) == answer
        works = Ems(client, "works")
        assert works.call(works.week[60], {"Idempotency-Key": "spooled-0"}) == spooled[0]
        day = client.get("/sites/works/summary", params={"since": "2026-05-05T06:00Z"}).json()["total"]
        assert (day["hours"], day["cost"]) == pytest.approx((1.5, sum(each["cost"] for each in spooled)))


@pytest.mark.parametrize("model", COSTS)
def test_a_stored_model_serves_at_no_higher_cost(registry, model):
    site, version = model.split("/")
    with running(registry) as client:
        assert Ems(client, site).cost_of_week(version) <= COSTS[model] * (1 + COST_TOLERANCE)


def test_site_and_history_files_are_read_as_they_were():
    site = read_site(FILES / "works.toml")
    history, written = read_history(FILES / "history.csv", site), table((FILES / "history.csv").read_text())
    assert [time.isoformat() for time in history.index] == [row["timestamp"] for row in written]
    for column in ("load_kw", "pv_kw", "import_price", "export_price"):
        assert history[column].tolist() == [float(row[column]) for row in written]
    assert (site.generators[0].start_cost, site.batteries[0].capacity_kwh) == (60, 600)
