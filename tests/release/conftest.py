"""What a user of each release has on disk, copied so that a test may change it."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from tests.api.support import running
from tests.release.ems import FIRST, SECOND


@dataclass
class Installation:
    registry: Path
    database_url: str
    shown: dict
    """What the release's service answered about this database."""

    def serving(self):
        return running(self.registry, database_url=self.database_url)

    @property
    def options(self) -> list[str]:
        return ["--registry", str(self.registry), "--database-url", self.database_url]


@pytest.fixture(params=[FIRST, SECOND], ids=lambda release: release.name)
def release(request):
    return request.param


@pytest.fixture
def registry(release, tmp_path):
    return Path(shutil.copytree(release.folder / "registry", tmp_path / "registry"))


@pytest.fixture
def installation(release, registry, database_url):
    kind, _, address = database_url.partition("://")
    if kind == "sqlite":
        Path(address[1:]).write_bytes(release.unpack("decisions.db"))
    else:
        # Into the test's own schema, and without the lines that only psql reads.
        lines = release.unpack("postgresql.sql").decode().replace("public.", "").splitlines()
        with psycopg.connect(database_url) as connection:
            connection.execute("\n".join(x for x in lines if x[:1] != "\\" and "search_path" not in x))
    return Installation(registry, database_url, json.loads(release.unpack("shown.json"))[kind])
