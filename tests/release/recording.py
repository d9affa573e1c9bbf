"""What the scripts that recorded each release share. They ran with that release on the PYTHONPATH."""

import json
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.postgres import find_binaries, running_postgres
from benchmarks.serving import serving
from tests.release.ems import Ems, Release


def later(readings: dict, seconds: int) -> dict:
    time = datetime.fromisoformat(readings["timestamp"]) + timedelta(seconds=seconds)
    return readings | {"timestamp": time.isoformat()}


def history_lines(start: datetime, minutes: int, readings) -> list[str]:
    return ["timestamp,load_kw,pv_kw,import_price,export_price"] + [
        ",".join([(start + timedelta(minutes=minutes * step)).isoformat(), *(f"{each:.2f}" for each in row)])
        for step, row in enumerate(readings)
    ]


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("\n".join([*lines, ""]))


def shown(client, sites) -> dict:
    return {
        "decisions": client.get("/decisions").json()["decisions"],
        "summaries": {site: client.get(f"/sites/{site}/summary").json() for site in sites},
        "exports": {site: client.get(f"/sites/{site}/decisions.csv").text for site in sites},
    }


@dataclass
class Recorder:
    release: Release
    package: str
    scratch: Path

    @property
    def command(self) -> list[str]:
        return [sys.executable, "-c", f"from {self.package}.cli import main; main()"]

    @property
    def registry(self) -> Path:
        return self.release.folder / "registry"

    def run(self, *arguments) -> None:
        subprocess.run([*self.command, *arguments], check=True)

    def record_databases(self, make_decisions: Callable, make_spooled: Callable) -> None:
        """`make_decisions` takes a client and the database's URL, and both give what the service showed."""
        found = {
            "sqlite": self._record_sqlite(make_decisions, make_spooled),
            "postgresql": self._record_postgresql(make_decisions),
        }
        self.release.pack("shown.json", json.dumps(found).encode())

    def each_model(self) -> Iterator[tuple[str, str, Ems]]:
        """Its site and version, and an EMS on an empty database."""
        for path in sorted(self.registry.glob("*/versions/v*")):
            site, version = path.parent.parent.name, path.name
            with self._serve(version) as server:
                yield site, version, Ems(self.release, server.client, site)

    def write_costs(self, costs: dict) -> None:
        (self.release.folder / "costs.json").write_text(json.dumps(costs, indent=1) + "\n")

    def _serve(self, name: str, **settings):
        registry = shutil.copytree(self.registry, self.scratch / name / "registry")
        settings = {"deadline_s": 60} | settings
        return serving(self.scratch / name, command=self.command, registry=registry, **settings)

    def _record_sqlite(self, make_decisions: Callable, make_spooled: Callable) -> dict:
        database = self.scratch / "sqlite" / "registry" / "decisions.db"
        with self._serve("sqlite", deadline_s=3) as server, closing(sqlite3.connect(database)) as lock:
            found = make_decisions(server.client, f"sqlite:///{database}")
            lock.execute("BEGIN IMMEDIATE")
            found |= make_spooled(server.client)
            server.process.kill()
            server.process.wait()
        for name, packed in {"decisions.db": "decisions.db", "decisions.db-spool": "spool"}.items():
            with closing(sqlite3.connect(database.with_name(name))) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.release.pack(packed, database.with_name(name).read_bytes())
        return found

    def _record_postgresql(self, make_decisions: Callable) -> dict:
        with running_postgres() as postgres:
            url = postgres.new_database().partition("?")[0]
            with self._serve("postgresql", database_url=url) as server:
                found = make_decisions(server.client, url)
            command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--table=public.*", url]
            self.release.pack("postgresql.sql", subprocess.check_output(command))
        return found
