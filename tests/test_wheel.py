"""What `pip install .` puts on a machine that has no checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[1]
PLACES = {
    "app/gridhelm": "gridhelm",
    "training/gridhelm_training": "gridhelm_training",
    "migrations": "gridhelm/migrations",
    "models/demo": "gridhelm/models/demo",
    "models/demo-depot": "gridhelm/models/demo-depot",
}
FIND = """
import json
from gridhelm.bundled import BUNDLED
from gridhelm.dispatch.forecast.forecaster import DAY_ONE_FILE
from gridhelm.registry.store import DEMO_REGISTRY, Registry
paths = BUNDLED / "migrations" / "versions", DAY_ONE_FILE, DEMO_REGISTRY
print(json.dumps([*map(str, paths), Registry(DEMO_REGISTRY).site_names()]))
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    [wheel] = WheelBuilder(str(ROOT)).build(
        directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]
    )
    folder = tmp_path_factory.mktemp("site-packages")
    with ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


def files_in(folder):
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {name for name in names if not any(part.startswith((".", "__pycache__")) for part in name.parts)}


def test_it_holds_two_packages_with_all_their_data_and_nothing_else(installed):
    expected = {Path(place) / name for source, place in PLACES.items() for name in files_in(ROOT / source)}
    assert {name for name in files_in(installed) if not name.parts[0].endswith(".dist-info")} == expected


def test_it_finds_its_migrations_demo_sites_and_forecaster_in_itself(installed, tmp_path):
    found = subprocess.check_output(
        [sys.executable, "-c", FIND], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(installed)}, text=True
    )
    *paths, sites = json.loads(found)
    assert all(Path(each).exists() and Path(each).is_relative_to(installed.resolve()) for each in paths)
    assert sites == ["demo", "demo-depot"]
