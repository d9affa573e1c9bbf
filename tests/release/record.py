"""How `recorded/` was made, from synthetic readings. It stands for what users have, so it never changes.

PYTHONPATH=CHECKOUT_OF_0.1.0 python -m tests.release.record CHECKOUT_OF_0.1.0
"""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from app.plant.synthetic import synthetic_readings

from benchmarks.postgres import find_binaries, running_postgres
from benchmarks.serving import serving
from tests.release.ems import FILES, LEARNED_DAYS, RECORDED, Ems

RELEASE = [sys.executable, "-c", "from app.cli import main; main()"]
REGISTRY = RECORDED / "registry"
START = datetime(2026, 4, 6, tzinfo=UTC)


def write_history(path: Path, days: int) -> None:
    lines = [
        ",".join([(START + timedelta(minutes=30 * step)).isoformat(), *(f"{each:.2f}" for each in readings)])
        for step, readings in enumerate(synthetic_readings(START, 48 * (LEARNED_DAYS + 7), 30, seed=11))
    ]
    path.write_text("\n".join(["timestamp,load_kw,pv_kw,import_price,export_price", *lines[: 48 * days], ""]))


def make_registry(checkout: Path, scratch: Path) -> None:
    """The bundled demo has both kinds of model."""
    shutil.copytree(checkout / "models" / "demo", REGISTRY / "demo")
    shutil.copy(REGISTRY / "demo" / "site.toml", FILES / "demo.toml")
    write_history(FILES / "history.csv", LEARNED_DAYS + 7)
    write_history(scratch / "learned.csv", LEARNED_DAYS)
    train = ["train", FILES / "works.toml", scratch / "learned.csv", "--preset", "quick"]
    subprocess.run([*RELEASE, *train, "--registry", REGISTRY], check=True)


def serve(folder: Path, **settings):
    shutil.copytree(REGISTRY, folder / "registry")
    return serving(folder, command=RELEASE, registry=folder / "registry", **{"deadline_s": 60} | settings)


def later(readings: dict, seconds: int) -> dict:
    time = datetime.fromisoformat(readings["timestamp"]) + timedelta(seconds=seconds)
    return readings | {"timestamp": time.isoformat()}


def make_decisions(client) -> None:
    """Both models, calls inside a step, a start ordered twice, a forecast, a key, capped PV, a shortage."""
    demo, works = Ems(client, "demo"), Ems(client, "works")
    for readings in demo.week[:3]:
        demo.step(readings)
    client.post("/models/demo/v2-439b5a3b/activate").raise_for_status()
    for readings in demo.week[3:6]:
        demo.step(readings)
    evening = works.week[36:48]
    works.call(evening[0] | {"load_kw": 700})
    works.step(later(evening[0], 20) | {"load_kw": 705})
    forecast = [{key: each[key] for key in ("timestamp", "import_price")} for each in evening[2:]]
    works.step(evening[1] | {"forecast": forecast})
    works.step(later(evening[2], 600) | {"pv_capped": True})
    works.step(evening[4] | {"load_kw": 900, "grid": {"available": False}})
    for readings in evening[5:11]:
        works.step(readings)
    works.call(later(evening[11], 900), {"Idempotency-Key": "stored"})


def shown(client) -> dict:
    sites = ("demo", "works")
    return {
        "decisions": client.get("/decisions").json()["decisions"],
        "summaries": {site: client.get(f"/sites/{site}/summary").json() for site in sites},
        "exports": {site: client.get(f"/sites/{site}/decisions.csv").text for site in sites},
    }


def record_sqlite(folder: Path) -> dict:
    database = folder / "registry" / "decisions.db"
    with serve(folder, deadline_s=3) as server, closing(sqlite3.connect(database)) as lock:
        make_decisions(server.client)
        found, works = shown(server.client), Ems(server.client, "works")
        lock.execute("BEGIN IMMEDIATE")
        found["spooled"] = [
            works.call(readings, {"Idempotency-Key": f"spooled-{number}"})
            for number, readings in enumerate(works.week[60:63])
        ]
        server.process.kill()
        server.process.wait()
    for name, packed in {"decisions.db": "decisions.db.gz", "decisions.db-spool": "spool.gz"}.items():
        with closing(sqlite3.connect(database.with_name(name))) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (RECORDED / packed).write_bytes(gzip.compress(database.with_name(name).read_bytes()))
    return found


def record_postgresql(folder: Path) -> dict:
    with running_postgres() as postgres:
        url = postgres.new_database().partition("?")[0]
        with serve(folder, database_url=url) as server:
            make_decisions(server.client)
            found = shown(server.client)
        command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--table=public.*", url]
        (RECORDED / "postgresql.sql.gz").write_bytes(gzip.compress(subprocess.check_output(command)))
    return found


def record_costs(folder: Path) -> dict:
    costs = {}
    for path in sorted(REGISTRY.glob("*/versions/v*")):
        site, version = path.parent.parent.name, path.name
        with serve(folder / version) as server:
            costs[f"{site}/{version}"] = Ems(server.client, site).cost_of_week(version)
    return costs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        make_registry(Path(sys.argv[1]), folder)
        found = {"sqlite": record_sqlite(folder / "a"), "postgresql": record_postgresql(folder / "b")}
        (RECORDED / "shown.json.gz").write_bytes(gzip.compress(json.dumps(found).encode()))
        (RECORDED / "costs.json").write_text(json.dumps(record_costs(folder), indent=1) + "\n")
