import os

import pytest

from benchmarks.postgres import find_binaries, running_postgres


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "ignore:Using `httpx` with `starlette.testclient`")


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
