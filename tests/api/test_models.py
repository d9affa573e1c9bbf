"""The registry changes under a running service."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.serving import wait_until
from gridhelm.registry import loading
from gridhelm.registry.store import Registry
from tests.api.support import PLANT, as_toml, codes, decide, publish, running, service_of
from tests.sites import battery

OTHER = PLANT.model_copy(update={"name": "other"})


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path)


def active(client) -> dict:
    return {model["version"]: model["active"] for model in client.get("/models").json()["models"]}


def test_activation_over_http_serves_at_once_and_reaches_a_replica(registry):
    first, second = publish(registry, PLANT), publish(registry, PLANT, seed=1, active=False)
    with running(registry.root) as client, running(registry.root) as replica:
        assert active(client) == {first: True, second: False}
        assert client.post(f"/models/plant/{second}/activate").json()["active"]
        assert decide(client)["model_version"] == registry.active_version("plant") == second
        wait_until(lambda: decide(replica)["model_version"] == second)
        assert client.get(f"/models/plant/{first}").json()["seed"] == 0
        assert f'gridhelm_active_model{{site="plant",version="{second}"}} 1.0' in client.get("/metrics").text


def test_activations_of_several_sites_at_once_all_take(registry):
    sites = [PLANT.model_copy(update={"name": f"site-{n}"}) for n in range(4)]
    for each in sites:
        publish(registry, each)
    wanted = {each.name: publish(registry, each, seed=1, active=False) for each in sites}
    with running(registry.root) as client, ThreadPoolExecutor(4) as pool:
        responses = pool.map(client.post, [f"/models/{name}/{wanted[name]}/activate" for name in wanted])
        assert [response.status_code for response in responses] == [200] * 4
        assert {each.name: decide(client, each)["model_version"] for each in sites} == wanted


def test_an_activation_that_did_not_take_is_an_error_and_another_mends_it(registry, monkeypatch):
    first, second = publish(registry, PLANT), publish(registry, PLANT, seed=1, active=False)
    build, outcomes = loading.dispatcher_for, iter([True, False])

    def failing_the_second_time(*arguments):
        assert next(outcomes, True)
        return build(*arguments)

    with running(registry.root) as client:
        monkeypatch.setattr(loading, "dispatcher_for", failing_the_second_time)
        refused = client.post(f"/models/plant/{second}/activate")
        assert (refused.status_code, decide(client)["model_version"]) == (409, first)
        assert "does not serve" in refused.json()["detail"]
        assert client.post(f"/models/plant/{second}/activate").status_code == 200
        assert decide(client)["model_version"] == second


def test_a_site_that_comes_or_goes_is_noticed(registry):
    with running(registry.root) as client:
        assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
        publish(registry, PLANT)
        service_of(client).fleet.refresh()
        assert decide(client, site=None)["status"] == "optimal"
        shutil.rmtree(registry.root / "plant")
        service_of(client).fleet.refresh()
        assert client.get("/readyz").status_code == 503


def test_new_limits_hold_at_once_and_a_broken_site_file_changes_nothing(registry):
    with running(registry.root, PLANT) as client:
        registry.put_site(as_toml(PLANT).replace("import_limit_kw = 200", "import_limit_kw = 70"))
        service_of(client).fleet.refresh()
        (registry.root / "plant" / "site.toml").write_text("name = ")
        service_of(client).fleet.refresh()
        answer = decide(client, load_kw=900)
    assert (answer["grid_kw"], answer["status"]) == (70, "optimal")
    assert "site_file_refused" in codes(answer)


def test_a_model_that_no_longer_fits_gives_way_to_the_day_one_critic(registry):
    version = publish(registry, PLANT)
    grown = PLANT.model_copy(update={"batteries": [*PLANT.batteries, battery("new")]})
    with running(registry.root) as client:
        registry.put_site(as_toml(grown))
        service_of(client).fleet.refresh()
        answer = decide(client, grown)
        assert client.post(f"/models/plant/{version}/activate").status_code == 409
    assert (answer["status"], answer["model_version"], answer["unbalance_kw"]) == ("optimal", None, 0)
    assert "model_misfit" in codes(answer)


DAMAGE = {
    "corrupt": ("weights.safetensors", lambda content: content[:-1] + b"!"),
    "half-copied": ("manifest.json", lambda content: content[:100]),
    "newer": (
        "manifest.json",
        lambda content: json.dumps(json.loads(content) | {"format_version": 99}).encode(),
    ),
}


@pytest.mark.parametrize(("file", "damage"), DAMAGE.values(), ids=DAMAGE)
def test_a_bad_model_is_refused_by_name_while_the_last_good_one_serves(registry, file, damage):
    good, bad = publish(registry, PLANT), publish(registry, PLANT, seed=1)
    path = registry.root / "plant" / "versions" / bad / file
    whole = path.read_bytes()
    path.write_bytes(damage(whole))
    with running(registry.root, OTHER) as client:
        answer = decide(client)
        assert (answer["model_version"], answer["status"]) == (good, "optimal")
        assert bad in answer["warnings"][0]["message"]
        assert decide(client, OTHER)["warnings"] == []
        assert [model["version"] for model in client.get("/models").json()["refused"]] == [bad]
        assert client.post(f"/models/plant/{bad}/activate").status_code == 409
        path.write_bytes(whole)
        service_of(client).fleet.refresh()
        assert decide(client)["model_version"] == bad


def test_a_model_in_memory_outlives_damage_to_its_files(registry):
    version = publish(registry, PLANT)
    with running(registry.root) as client:
        shutil.rmtree(registry.root / "plant" / "versions")
        (registry.root / "plant" / "active.json").write_text("{")
        service_of(client).fleet.refresh()
        assert decide(client)["model_version"] == version


def test_a_name_cannot_leave_the_registry(tmp_path):
    outside = publish(Registry(tmp_path), OTHER)
    with running(tmp_path / "inner", PLANT) as client:
        for path in (
            f"..%2Fother/{outside}",
            f"plant/..%2F..%2F..%2Fother%2Fversions%2F{outside}",
            "%2E%2E/%2E%2E",
        ):
            assert client.get(f"/models/{path}").status_code in (404, 422)
            assert client.post(f"/models/{path}/activate").status_code in (404, 422)
