import gc
import os
import pickle
from functools import lru_cache
from unittest.mock import patch

import pytest

from benchmarks.postgres import find_binaries, running_postgres
from gridhelm.dispatch.planner import Planner

KEPT_PLANNERS = 32


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:Using `httpx` with `starlette.testclient`")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share fixtures go to one worker: those of a file, and all of the page."""
    for item in items:
        group = "page" if item.path.parent.name == "page" else f"{item.path.parent.name}.{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Going through the objects of the imported libraries took an eighth of the time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", autouse=True)
def _shared_planners():
    """Most tests serve one of a few sites. A planner holds no state, so each is compiled once."""

    @lru_cache(KEPT_PLANNERS)
    def compiled(pickled):
        arguments, keys = pickle.loads(pickled)
        return Planner(*arguments, **keys)

    with patch(
        "gridhelm.dispatch.convex.critic.Planner", lambda *a, **keys: compiled(pickle.dumps((a, keys)))
    ):
        yield


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path_factory):
    """No test may reach the developer's database or data folder."""
    for name in [name for name in os.environ if name.startswith("GRIDHELM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GRIDHELM_DATA_DIR", str(tmp_path_factory.mktemp("data")))


@pytest.fixture(scope="session")
def postgres():
    if find_binaries() is None:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("PostgreSQL is not installed: put initdb on the PATH to test against it")
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/decisions.db"
    return request.getfixturevalue("postgres").new_database()
