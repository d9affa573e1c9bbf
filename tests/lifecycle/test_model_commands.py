from pathlib import Path

import pytest

from gridhelm.errors import InputError
from tests.api.support import as_toml, codes, decide, publish, running, service_of
from tests.lifecycle.support import corrupt, files_in, gridhelm, shop


@pytest.fixture
def versions(registry):
    return [publish(registry, shop(), seed=seed) for seed in range(3)]


def update(site, options=""):
    Path("new.toml").write_text(as_toml(site))
    return gridhelm(f"sites update new.toml {options}")


def test_the_list_marks_the_active_version_and_those_that_cannot_serve(registry, versions):
    corrupt(registry.root, "shop", versions[0])
    name, first, second, third = gridhelm("models list").splitlines()
    assert name == "shop"
    assert "cannot serve" in first
    assert second.split()[:2] == [versions[1], "convex"]
    assert third.split()[:2] == ["*", versions[2]]


def test_show_gives_the_active_version_or_one_by_its_number(versions):
    assert f"{versions[2]} (active)" in gridhelm("models show shop")
    assert "convex, seed 1" in gridhelm("models show shop v2")


def test_rollback_undoes_activations_one_by_one_and_keeps_the_new_limits(registry, versions):
    gridhelm("models activate shop v1")
    update(shop(import_limit_kw=70))
    for expected in reversed(versions):
        assert expected in gridhelm("models rollback shop")
        assert registry.active_version("shop") == expected
    with pytest.raises(InputError, match="no earlier activation"):
        gridhelm("models rollback shop")
    assert registry.site("shop").grid.import_limit_kw == 70


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("activate shop v1", "checksum"),
        ("activate shop v3", "does not fit"),
        ("rollback shop", "does not fit"),
        ("activate shop v9", "no model version 'v9'"),
        ("activate shop ../x", "not the name"),
        ("rollback shpo", "did you mean 'shop'"),
        ("list --registry nowhere", "no such registry"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(registry, versions, tmp_path, line, cause):
    publish(registry, shop(battery_name="renamed"))
    corrupt(registry.root, "shop", versions[0])
    before = files_in(tmp_path)
    with pytest.raises(InputError, match=cause):
        gridhelm(f"models {line}")
    assert files_in(tmp_path) == before


def test_a_corrupt_record_of_activations_blocks_no_update_and_is_mended(registry, versions):
    (registry.root / "shop" / "active.json").write_text("{")
    assert "active.json is corrupt" in update(shop(import_limit_kw=70))
    assert versions[1] in gridhelm("models list shop")
    gridhelm("models activate shop v2")
    assert registry.activations("shop") == [versions[1]]


def test_an_update_reaches_the_service_and_other_assets_fall_back_to_day_one(registry, versions):
    with running(registry.root) as client:
        assert "grid.import_limit_kw: 1000 -> 70" in update(shop(import_limit_kw=70))
        service_of(client).fleet.refresh()
        answer = decide(client, shop(), load_kw=150)
        assert (answer["model_version"], answer["grid_kw"]) == (versions[2], pytest.approx(70))

        assert f"warning: {versions[2]} cannot serve" in update(changed := shop(battery_name="renamed"))
        service_of(client).fleet.refresh()
        assert {"model_misfit"} == codes(decide(client, changed))


def test_a_bad_file_or_an_unknown_site_updates_nothing(registry, versions):
    before = files_in(registry.root)
    with pytest.raises(InputError, match=r"did you mean 'shop'.*--new"):
        update(shop("shpo"))
    Path("new.toml").write_text(as_toml(shop()).replace("import_limit_kw", "import_limit"))
    with pytest.raises(InputError, match=r"new\.toml.*import_limit"):
        gridhelm("sites update new.toml")
    assert files_in(registry.root) == before


def test_a_new_site_is_served_by_the_day_one_critic(registry):
    assert "day-one critic" in update(shop(), "--new")
    with running(registry.root) as client:
        assert decide(client, shop())["status"] == "optimal"
