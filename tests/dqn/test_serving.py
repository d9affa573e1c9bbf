"""From `gridhelm train --algorithm mip-dqn` to `POST /dispatch` and the backtest."""

import json
from itertools import cycle
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gridhelm.cli import cli
from gridhelm.errors import InputError
from gridhelm.registry.loading import MisfitError, load_model
from gridhelm.registry.store import Registry
from gridhelm_training.demo import synthetic_history
from gridhelm_training.dqn.learner import learn
from gridhelm_training.history import write_history
from tests.api.support import as_toml, decide, running
from tests.backtest.histories import sunny_rows, timeline
from tests.dqn.support import TINY, job, settings
from tests.sites import CURTAILABLE, battery, charge, generator, grid, load, site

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


@pytest.mark.parametrize(
    ("name", "preset"), [("everything", "authors"), *zip(SITES, cycle(["default", "authors"]))]
)
def test_any_site_trains_and_is_served_in_balance(name, preset, tmp_path):
    of = SITES[name]
    version = train(of, preset)
    with running(tmp_path / "models") as client:
        answer = decide(client, of, load_kw=120, pv_kw=30)
        assert client.get("/models").json()["models"][0]["algorithm"] == "mip-dqn"
    assert (answer["model_version"], answer["status"]) == (version, "optimal")
    units = [*answer["generators"].values(), *answer["batteries"].values()]
    assert (answer["grid_band"] is None) == (of.grid is None)
    assert all(each["mode"] for each in answer["batteries"].values())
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


def test_capped_pv_with_no_history_is_decided_by_the_model(tmp_path):
    train(SITES["island"], "default")
    with running(tmp_path / "models") as client:
        assert decide(client, SITES["island"], pv_capped=True)["status"] == "optimal"


BEYOND = {
    "demand charges": site(LINK.model_copy(update={"demand_charges": [charge()]}), STORE, step_minutes=30),
    "flexible loads": site(LINK, STORE, load(), step_minutes=30),
}


@pytest.mark.parametrize("cause", BEYOND)
def test_a_site_with_peaks_or_jobs_is_refused_before_its_history_is_read(cause):
    Path("site.toml").write_text(as_toml(BEYOND[cause]))
    Path("history.csv").write_text("not read")
    with pytest.raises(InputError, match=f"{cause}.*--algorithm convex"):
        gridhelm("train", "--algorithm mip-dqn")
    assert not Path("models").exists()
    with pytest.raises(InputError, match=cause):
        learn(job(timeline(BEYOND[cause], sunny_rows(96))), settings(**TINY))


def test_a_model_no_longer_fits_a_site_that_gains_peaks_or_jobs():
    train(SITES["no generator"], "authors")
    for cause, gained in BEYOND.items():
        with pytest.raises(MisfitError, match=cause):
            load_model(Registry(Path("models")), gained)
