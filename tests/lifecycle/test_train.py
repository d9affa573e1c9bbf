"""`gridhelm train`, from files to the registry."""

import subprocess
import sys
from pathlib import Path

import pytest

from gridhelm.errors import InputError
from gridhelm_training import pipeline
from gridhelm_training.demo import synthetic_history
from gridhelm_training.learners import choose_learner
from gridhelm_training.presets import PRESETS
from tests.api.support import decide, running
from tests.lifecycle.support import TINY_OPTIONS, files_in, gridhelm, invoke, shop, write_site

TRAIN = f"train site.toml history.csv {TINY_OPTIONS}"


@pytest.fixture(autouse=True)
def _files(tmp_path, registry):
    write_site(tmp_path, shop())


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(pipeline, "train", lambda *_, **__: pytest.fail("training began"))


def figure(output, row):
    line = next(line for line in output.splitlines() if line.startswith(row))
    return float(line.removeprefix(row).split()[0].replace(",", ""))


def test_a_first_model_serves_and_a_second_is_compared_with_it(registry):
    output = gridhelm(TRAIN)
    (first,) = registry.versions("shop")
    last_day = synthetic_history(shop(), 4).iloc[-24:]
    # From an empty battery, the myopic rule just buys what PV does not cover.
    bought = ((last_day["load_kw"] - last_day["pv_kw"]) * last_day["import_price"]).sum()
    assert figure(output, "myopic rule") == pytest.approx(bought, abs=0.01)
    cost = figure(output, f"{first} (seed 0)")
    assert figure(output, "perfect-foresight bound") <= min(cost, bought)
    assert f"shop {first} is active" in output
    with running(registry.root) as client:
        answer = decide(client, shop())
    assert (answer["model_version"], answer["status"]) == (first, "optimal")

    assert f"it cost {cost:,.2f}, no more than the {cost:,.2f} of {first}" in gridhelm(TRAIN)
    assert registry.activations("shop") == [first, first.replace("v1", "v2")]


def test_of_several_seeds_all_are_stored_and_the_cheapest_is_activated(registry):
    output = gridhelm(f"{TRAIN} --seed 3 --seed 4 --seed 3")
    manifests = [registry.manifest("shop", version) for version in registry.versions("shop")]
    assert [each.seed for each in manifests] == [3, 4]
    costs = {each.version: figure(output, f"{each.version} (seed {each.seed})") for each in manifests}
    assert costs[registry.active_version("shop")] == min(costs.values())
    assert figure(output, "Over 2 seeds: mean cost") == pytest.approx(sum(costs.values()) / 2, abs=0.011)


def test_mip_dqn_takes_a_preset_and_settings_and_each_seed_resumes_from_its_own_checkpoint(registry):
    changes = {
        "warm_up_steps": 48,
        "collect_steps": 24,
        "replay_passes": 0.01,
        "width": 4,
        "hidden_layers": 1,
    }
    line = "train site.toml history.csv --algorithm mip-dqn --preset authors --checkpoint run.safetensors"
    line += "".join(f" --set {key}={value}" for key, value in changes.items())
    gridhelm(f"{line} --set episodes=1 --seed 1 --seed 2")
    assert {path.name for path in Path().glob("run*")} == {"run-1.safetensors", "run-2.safetensors"}
    with pytest.raises(InputError, match="differs from the checkpoint in its seed"):
        gridhelm(f"{line} --set episodes=2 --seed 1 --checkpoint run-2.safetensors")
    gridhelm(f"{line} --set episodes=2 --seed 2 --checkpoint run-2.safetensors")
    _, short, longer = (registry.manifest("shop", version) for version in registry.versions("shop"))
    assert longer.settings.items() >= (changes | {"learning_rate": 1e-4, "episodes": 2}).items()
    assert {name: curve[:1] for name, curve in longer.curves.items()} == short.curves


@pytest.mark.parametrize("algorithm", PRESETS)
def test_every_value_that_presets_lists_can_be_set(algorithm, monkeypatch):
    monkeypatch.setenv("COLUMNS", "400")
    header, *rows = map(str.split, gridhelm(f"presets --algorithm {algorithm}").splitlines())
    for column, preset in enumerate(header[1:-1], start=1):
        learner = choose_learner(algorithm, "default", {row[0]: row[column] for row in rows})
        assert learner.keywords["settings"] == PRESETS[algorithm][preset]
    assert header[1:-1] == list(PRESETS[algorithm])


def test_a_model_that_cannot_be_compared_says_how_to_activate_it(registry, tmp_path):
    write_site(tmp_path, shop(), days=6)
    gridhelm(TRAIN)
    write_site(tmp_path, shop(), days=4)
    advice = invoke(TRAIN).stdout.splitlines()[-1]
    first, second = registry.versions("shop")
    assert registry.active_version("shop") == first
    gridhelm(advice.partition(": gridhelm ")[2])
    assert registry.active_version("shop") == second


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train site.toml", "HISTORY.csv, or pass --from-database"),
        ("train site.toml absent.csv", "absent.csv"),
        ("train history.csv site.toml", "not valid TOML"),
        ("train site.toml short/history.csv", "too few"),
        ("train site.toml --from-database", "no such database"),
        (f"{TRAIN} --database-url sqlite:///x.db", "only read with --from-database"),
        (f"{TRAIN} --set rounds", "KEY=VALUE"),
        (f"{TRAIN} --set ronds=1", "did you mean 'rounds'"),
        (f"{TRAIN} --preset quik", "did you mean 'quick'"),
        (f"{TRAIN} --registry site.toml", "registry cannot be written"),
        (f"{TRAIN} --registry site.toml/below", "registry cannot be written"),
        (f"{TRAIN} --registry blocked", "registry cannot be written"),
    ],
)
def test_bad_input_is_refused_before_training_and_writes_nothing(no_training, tmp_path, line, cause):
    write_site(tmp_path / "short", shop(), days=2)
    Path("blocked/shop").mkdir(parents=True)
    Path("blocked/shop/versions").touch()
    before = files_in(tmp_path)
    with pytest.raises(InputError, match=cause):
        gridhelm(line)
    assert files_in(tmp_path) == before


def test_an_interrupted_training_leaves_no_registry(registry, monkeypatch):
    def run_out_of_memory(*_, **__):
        raise MemoryError

    monkeypatch.setattr(pipeline, "train", run_out_of_memory)
    with pytest.raises(MemoryError):
        gridhelm(TRAIN)
    assert not registry.root.exists()


@pytest.mark.parametrize(
    ("modules", "loaded"),
    [("gridhelm.cli, gridhelm_training.presets", []), ("gridhelm.client", ["numpy"])],
)
def test_neither_the_client_nor_the_commands_load_a_heavy_library(modules, loaded):
    """The client's request is declared in the assets' own modules, which compute with NumPy."""
    heavy = {"numpy", "pandas", "pyomo", "fastapi", "sqlalchemy", "torch", "ray"}
    code = f"import sys, {modules}; print(*{heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == loaded
