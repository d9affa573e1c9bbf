"""What a user of the first release has on disk, copied so that a test may change it."""

import gzip
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from tests.api.support import running
from tests.release.ems import RECORDED


def unpack(name: str) -> bytes:
    return gzip.decompress((RECORDED / f"{name}.gz").read_bytes())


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


@pytest.fixture
def registry(tmp_path):
    return Path(shutil.copytree(RECORDED / "registry", tmp_path / "registry"))


@pytest.fixture
def installation(registry, database_url):
    kind, _, address = database_url.partition("://")
    if kind == "sqlite":
        Path(address[1:]).write_bytes(unpack("decisions.db"))
    else:
        # Into the test's own schema, and without the lines that only psql reads.
        lines = unpack("postgresql.sql").decode().replace("public.", "").splitlines()
        with psycopg.connect(database_url) as connection:
            connection.execute("\n".join(x for x in lines if x[:1] != "\\" and "search_path" not in x))
    return Installation(registry, database_url, json.loads(unpack("shown.json"))[kind])
