"""From `gridhelm train --algorithm mip-dqn` to `POST /dispatch` and the backtest."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gridhelm.cli import cli
from gridhelm.registry.store import Registry
from gridhelm_training.demo import synthetic_history
from gridhelm_training.history import write_history
from tests.api.support import as_toml, decide, running
from tests.dqn.support import TINY
from tests.sites import CURTAILABLE, battery, generator, grid, site

LINK = grid(import_limit_kw=500, export_limit_kw=500, export_price_factor=0.5)
ENGINE, STORE = generator(max_kw=500, min_kw=20, start_cost=5), battery(capacity_kwh=200)
SITES = {
    "everything": site(LINK, CURTAILABLE, ENGINE, STORE, battery("second"), reserve_kw=20),
    "island": site(CURTAILABLE, ENGINE, STORE),
    "no generator": site(LINK, STORE, step_minutes=30),
    "no battery": site(LINK, ENGINE),
    "neither": site(LINK, CURTAILABLE),
}


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gridhelm(command, options):
    arguments = f"{command} site.toml history.csv --registry models {options}".split()
    assert CliRunner().invoke(cli, arguments, catch_exceptions=False).exit_code == 0


def train(of, preset):
    Path("site.toml").write_text(as_toml(of))
    write_history(synthetic_history(of, days=4), Path("history.csv"))
    changes = " ".join(f"--set {key}={value}" for key, value in TINY.items())
    gridhelm("train", f"--algorithm mip-dqn --preset {preset} {changes}")
    return Registry(Path("models")).active_version(of.name)


@pytest.mark.parametrize("preset", ["default", "authors"])
@pytest.mark.parametrize("of", SITES.values(), ids=SITES)
def test_any_site_trains_and_is_served_in_balance(of, preset, tmp_path):
    version = train(of, preset)
    with running(tmp_path / "models") as client:
        answer = decide(client, of, load_kw=120, pv_kw=30)
        assert client.get("/models").json()["models"][0]["algorithm"] == "mip-dqn"
    assert (answer["model_version"], answer["status"]) == (version, "optimal")
    units = [*answer["generators"].values(), *answer["batteries"].values()]
    assert sum(unit["power_kw"] for unit in units) + answer["grid_kw"] + answer["pv_kw"] == pytest.approx(120)


def test_of_the_thesis_three_policies_only_the_mip_keeps_the_balance():
    version = train(SITES["island"], "authors")
    gridhelm("backtest", "--policy model --policy actor --policy critic --days 4 --workers 1 --json a.json")
    found = json.loads(Path("a.json").read_text())["policies"]
    assert {name: each["faults"] > 0 for name, each in found.items()} == {
        version: False,
        f"{version} actor": True,
        f"{version} critic": True,
    }
