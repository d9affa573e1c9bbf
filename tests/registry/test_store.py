import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gridhelm.errors import InputError
from gridhelm.registry import store
from gridhelm.registry.changes import replace_site
from gridhelm.registry.loading import MisfitError, load_model
from gridhelm.registry.manifest import Training
from gridhelm.registry.store import BadModelError, NewerModelError, NotFoundError, Registry
from gridhelm_training.demo import synthetic_history
from gridhelm_training.timeline import Timeline
from tests.api.support import as_toml, publish
from tests.lifecycle.support import files_in
from tests.sites import battery, generator, grid, site, state

SMALL, LARGE = battery("small", capacity_kwh=20), battery("large", capacity_kwh=300)
SITE = site(grid(), SMALL, LARGE)


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "registry")


def file_of(registry, version, name):
    return registry.root / "test" / "versions" / version / name


def training_of(registry, version):
    return Training.model_validate(registry.manifest("test", version).model_dump())


def test_a_version_gives_back_what_was_published_and_is_not_active(registry):
    first = publish(registry, SITE)
    weights = {"w": np.arange(6, dtype=np.float32).reshape(2, 3).T}
    manifest = registry.publish(training_of(registry, first), weights)
    assert registry.manifest("test", manifest.version) == manifest
    assert registry.weights("test", manifest.version)["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert registry.active_version("test") == first


def test_a_version_is_invisible_until_whole_and_a_failed_one_leaves_nothing(registry, monkeypatch):
    first = publish(registry, SITE)
    before, write = files_in(registry.root), store.write_atomically

    def fill_the_disk(path, content):
        assert registry.versions("test") == [first]
        if path.name == "manifest.json":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.setattr(store, "write_atomically", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        publish(registry, SITE, seed=1)
    assert files_in(registry.root) == before


def test_publishing_at_once_numbers_versions_in_order_and_changes_no_earlier_one(registry):
    first = publish(registry, SITE)
    before, training = files_in(registry.root), training_of(registry, first)
    weights = registry.weights("test", first)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: Registry(registry.root).publish(training, weights), range(10)))
    assert [version.split("-")[0] for version in registry.versions("test")] == [f"v{n}" for n in range(1, 12)]
    assert before.items() <= files_in(registry.root).items()


def test_weights_with_one_changed_bit_are_refused_and_cannot_be_activated(registry):
    first, second = publish(registry, SITE), publish(registry, SITE, seed=1, active=False)
    path = file_of(registry, second, "weights.safetensors")
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    with pytest.raises(BadModelError, match="checksum"):
        registry.activate("test", second)
    assert registry.active_version("test") == first


@pytest.mark.parametrize("text", ["", "[]", '{"format_version": 1}', '{"format_version": "one"}'])
def test_a_corrupt_manifest_is_named(registry, text):
    version = publish(registry, SITE)
    file_of(registry, version, "manifest.json").write_text(text)
    with pytest.raises(BadModelError, match=r"manifest\.json is corrupt"):
        registry.manifest("test", version)


@pytest.mark.parametrize("change", [{"format_version": 2, "data": "reshaped"}, {"algorithm": "later"}])
def test_a_model_of_a_later_release_asks_for_an_upgrade(registry, change):
    version = publish(registry, SITE)
    path = file_of(registry, version, "manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(NewerModelError, match="upgrade"):
        load_model(registry, SITE, version)


@pytest.mark.parametrize(
    "name", ["..", "../registry/test", "/tmp", "a/b", "a\\b", ".lock", "", "test\n", "\0"]
)
def test_no_name_leaves_the_folder(registry, tmp_path, name):
    version = publish(registry, SITE)
    before = files_in(tmp_path)
    for call, names in (
        (registry.site, [name]),
        (registry.versions, [name]),
        (registry.weights, ["test", name]),
        (registry.activate, [name, version]),
        (registry.activate, ["test", name]),
    ):
        with pytest.raises(NotFoundError):
            call(*names)
    with pytest.raises(InputError, match="name"):
        registry.put_site(as_toml(SITE.model_copy(update={"name": name})))
    assert files_in(tmp_path) == before


def test_assets_listed_in_another_order_get_the_same_decision(registry):
    version, answers = publish(registry, SITE), []
    observation = Timeline.from_history(SITE, synthetic_history(SITE, 2)).observation(30)
    for each in (SITE, site(grid(), LARGE, SMALL)):
        dispatcher = load_model(registry, each, version).dispatcher
        now = state(each, load_kw=60, import_price=5, small={"soc": 0.9}, large={"soc": 0.1})
        answer = dispatcher.decide(now, dispatcher.grounds(observation, now))
        answers.append((answer.status, answer.decision, answer.value_per_kwh))
    assert answers[0] == answers[1]
    assert answers[0][0] == "optimal"


@pytest.mark.parametrize(
    ("changed", "reason"),
    [
        (site(grid(), SMALL), "batteries"),
        (site(grid(), SMALL, LARGE, generator()), "generators"),
        (site(SMALL, LARGE), "with a grid"),
        (site(grid(), SMALL, LARGE, step_minutes=15), "60 minutes"),
    ],
)
def test_other_assets_do_not_fit(registry, changed, reason):
    with pytest.raises(MisfitError, match=reason):
        load_model(registry, changed, publish(registry, SITE))


def test_replacing_a_site_file_names_each_change_and_no_reordering(registry):
    registry.put_site(as_toml(SITE))
    changed = site(grid(export_price_factor=0.5), generator(), LARGE, battery("small", capacity_kwh=20.5))
    assert replace_site(registry, as_toml(changed)) == [
        "Changed grid.export_price_factor: not set -> 0.5",
        "Changed generators.gen: added",
        "Changed batteries.small.capacity_kwh: 20 -> 20.5",
    ]
    assert registry.site("test") == changed
