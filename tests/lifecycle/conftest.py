from pathlib import Path

import pytest

from gridhelm.registry.store import Registry


@pytest.fixture(autouse=True)
def _in_an_empty_folder_on_one_core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def registry(tmp_path, monkeypatch) -> Registry:
    """The one that commands use. Its folder does not exist yet."""
    folder: Path = tmp_path / "registry"
    monkeypatch.setenv("GRIDHELM_REGISTRY", str(folder))
    return Registry(folder)
