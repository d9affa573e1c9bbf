"""`gridhelm train-fleet`."""

import os
import pickle
import shutil
import socket
import subprocess
import sys
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.serving import free_port
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.storage.database import parse_url
from gridhelm_training.fleet import FleetTraining, Recipe
from gridhelm_training.fleet_workers import TrainingPool, local_workers, ray_workers
from tests.api.support import as_toml
from tests.lifecycle.support import TINY, TINY_OPTIONS, corrupt, gridhelm, invoke, shop, write_site
from tests.lifecycle.test_sent_history import SQLITE, loads, send

RECIPE = Recipe(algorithm="convex", preset="quick", changes={k: str(v) for k, v in TINY.items()}, seed=0)


def here(_, job):
    future = Future()
    future.set_result(job())
    return future


def run(registry, submit=here, **options):
    return FleetTraining(Path("sites"), registry, RECIPE, **options).run(TrainingPool(1, submit))


def outcomes(results):
    return {result.folder: result.outcome for result in results}


@pytest.fixture(autouse=True)
def _two_sites():
    write_site(Path("sites/a"), shop("a"))
    write_site(Path("sites/b"), shop("b"), days=5)


def test_a_folders_past_jobs_go_to_its_worker(registry):
    site = as_toml(shop("a")).replace("flexible_loads = []", 'flexible_loads = [{name = "car", max_kw = 9}]')
    Path("sites/a/site.toml").write_text(site)
    Path("sites/a/jobs.csv").write_text("name,start,deadline,energy_kwh\ncar,2024-01-02,2024-01-03,7")
    sent = []

    def note(_, job):
        sent.append(job.past_jobs)
        return here(_, lambda: "not trained")

    list(run(registry, note))
    assert (sent[0]["energy_kwh"].tolist(), sent[1]) == ([7], None)


def test_a_rerun_trains_only_what_is_unfinished_changed_or_damaged(registry):
    interrupted = run(registry)
    assert next(interrupted).outcome == "activated"
    interrupted.close()
    assert outcomes(run(registry)) == {"a": "up to date", "b": "activated"}

    registry.put_site(as_toml(shop("a", import_limit_kw=900)))
    corrupt(registry.root, "b", registry.active_version("b"))
    assert outcomes(run(registry)) == {"a": "up to date", "b": "activated"}
    assert registry.site("a").grid.import_limit_kw == 900

    write_site(Path("sites/b"), shop("b"), days=4)
    assert outcomes(run(registry)) == {"a": "up to date", "b": "not activated"}
    assert outcomes(run(registry, force=True)) == {"a": "up to date", "b": "activated"}


def test_bad_sites_are_named_and_the_others_go_on(registry):
    Path("sites/a/history.csv").unlink()
    for folder, name in (("c", "twin"), ("d", "twin"), ("e", "e"), ("f", "f")):
        write_site(Path("sites", folder), shop(name), days=2)
    Path("sites/e/site.toml").write_text("name =")
    Path("sites/notes").mkdir()
    results = {result.folder: result for result in run(registry)}
    assert results.pop("b").outcome == "activated"
    causes = {"a": "history.csv", "c": "also named", "d": "also named", "e": "TOML", "f": "too few"}
    assert outcomes(results.values()) == dict.fromkeys(causes, "failed")
    for folder, cause in causes.items():
        assert cause in results[folder].lines[0]
    assert registry.site_names() == ["b"]


def test_a_killed_worker_costs_one_job_and_its_slot_serves_again():
    with local_workers(2) as workers:
        killed, other = workers.submit(0, partial(os._exit, 1)), workers.submit(1, partial(abs, -1))
        assert killed.exception() is not None
        assert (other.result(), workers.submit(0, partial(abs, -2)).result()) == (1, 2)


def test_a_lost_job_fails_its_site_and_a_file_updated_meanwhile_decides(registry, tmp_path):
    def submit(slot, job):
        assert str(tmp_path).encode() not in pickle.dumps(job)
        if job.contest.site.name == "b":
            registry.put_site(as_toml(shop("b", battery_name="renamed")))
            return here(slot, job)
        lost = Future()
        lost.set_exception(ConnectionError("the node is gone"))
        return lost

    assert outcomes(run(registry, submit)) == {"a": "failed", "b": "not activated"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("sites/a", "no folder with a site.toml"),
        ("sites --set ronds=1", "did you mean 'rounds'"),
        ("sites --ray-address head", "HOST:PORT"),
        ("sites --ray-address 127.0.0.1:{unused}", "no Ray cluster answers"),
    ],
)
def test_bad_options_are_refused_at_once(registry, options, cause):
    with pytest.raises(InputError, match=cause):
        gridhelm(f"train-fleet {options.format(unused=free_port())}")
    assert not registry.root.exists()


def test_ray_is_told_to_stay_quiet_before_it_joins(monkeypatch):
    def init(*_, **__):
        raise ConnectionError(sorted(os.environ.items()))

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(init=init))
    quiet = r"cannot join.*'RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER', '0'.*'RAY_USAGE_STATS_ENABLED', '0'"
    with socket.create_server(("127.0.0.1", 0)) as head, pytest.raises(InputError, match=quiet):
        ray_workers(f"127.0.0.1:{head.getsockname()[1]}", None).__enter__()


def test_a_two_node_ray_cluster_makes_the_same_models_as_local_cores():
    write_site(Path("sites/bad"), shop("bad"), days=2)
    line = f"train-fleet sites {TINY_OPTIONS} --registry"
    local = invoke(f"{line} local --workers 1")
    program = [sys.executable, str(Path(__file__).with_name("ray_cluster.py"))]
    on_ray = subprocess.run([*program, *line.split(), "remote"], capture_output=True, text=True, timeout=900)
    assert local.stdout.endswith("Sites: 2 activated, 1 failed.\n")
    assert (on_ray.returncode, on_ray.stdout) == (local.exit_code, local.stdout), on_ray.stderr
    assert local.exit_code == 1
    for name in "ab":
        first, second = (
            each.manifest(name, each.active_version(name)).model_dump(exclude={"created_at"})
            for each in (Registry(Path("local")), Registry(Path("remote")))
        )
        assert first == second


def test_from_the_database_a_site_needs_no_file_and_is_trained_again_once_it_has_sent_more(registry):
    def send_days(name, days):
        send(SQLITE, loads(*((60 * hour, 50 + hour % 24) for hour in days), import_price=0.2), shop(name))

    def steps_given(_, job):
        given[job.contest.site.name] = len(job.history)
        return here(_, job if job.contest.site.name == "a" else lambda: "not trained")

    Path("sites/a/history.csv").unlink()
    send_days("a", range(96))
    given, database = {}, parse_url(SQLITE)
    assert outcomes(run(registry, steps_given, database=database))["a"] == "activated"
    assert given == {"a": 96, "b": 120}
    shutil.rmtree("sites/b")
    line = (
        f"train-fleet sites --registry {registry.root} --from-database --database-url {SQLITE} {TINY_OPTIONS}"
    )
    assert "a: up to date" in gridhelm(line)
    send_days("a", range(96, 100))
    list(
        run(
            registry,
            lambda _, job: given.update(a=len(job.history)) or here(_, lambda: ""),
            database=database,
        )
    )
    assert given["a"] == 100
