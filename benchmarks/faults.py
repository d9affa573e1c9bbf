"""Break each part of a running service under load, and count what is answered and what is lost.

    python -m benchmarks.faults [--requests N] [--memory-requests N] [--only TEXT]

It serves the bundled demo on loopback and starts its own PostgreSQL. It exits with 1 if an answered
decision is lost, stored twice or unbalanced.
"""

import argparse
import shutil
import signal
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from benchmarks.postgres import Postgres, find_pgbouncer, running_postgres, table_locked
from benchmarks.serving import GRIDHELM, Server, serving, wait_until
from benchmarks.traffic import CLIENTS, Reply, send
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.storage.database import open_database, parse_url
from gridhelm.storage.queries import Row
from gridhelm.storage.spool import peek_depth
from gridhelm.storage.store import spool_path
from gridhelm.storage.tables import decisions

COLUMNS = (
    "Failure",
    "Sent",
    "Answered",
    "By the rule",
    "503",
    "No reply",
    "Stored",
    "Lost",
    "Twice",
    "Slowest (s)",
)
MEMORY_SAMPLES = 10


@dataclass
class Trial:
    """One failure's own registry and database, and the replies so far."""

    folder: Path
    postgres: Postgres
    database_url: str
    requests: int
    """In each phase: before, during and after the failure."""
    replies: list[Reply] = field(default_factory=list)
    former_database_url: str | None = None
    """Of one that was moved away, with the decisions that it held."""
    resources: ExitStack = field(default_factory=ExitStack)

    @property
    def spool_file(self) -> Path:
        return spool_path(parse_url(self.database_url), self.folder)

    @property
    def registry(self) -> Registry:
        return Registry(self.folder / "models")

    def serve(
        self, *, command: list[str] = GRIDHELM, wait: bool = True, **settings: object
    ) -> AbstractContextManager[Server]:
        settings |= {"registry": self.registry.root, "database_url": self.database_url}
        return serving(self.folder, wait=wait, command=command, **settings)

    def load(
        self, *servers: Server, midway: Callable[[], object] = lambda: None, clients: int = CLIENTS
    ) -> None:
        steps = range(len(self.replies), len(self.replies) + self.requests)
        self.replies += send([server.url for server in servers], steps, midway, clients)

    def settle(self, server: Server) -> None:
        wait_until(lambda: server.metric("gridhelm_database_up") and not peek_depth(self.spool_file))


def solver_fails(fault: str, trial: Trial) -> None:
    with trial.serve(command=[sys.executable, "-m", "benchmarks.faulty_solver", fault]) as server:
        trial.load(server)
        trial.settle(server)


def process_ends(how: signal.Signals, trial: Trial) -> None:
    with trial.serve() as server:
        trial.load(server, midway=lambda: server.process.send_signal(how))
        server.process.wait()
    with trial.serve() as server:
        trial.load(server)
        trial.settle(server)


def on_sqlite(failure: Callable[[Trial], None], trial: Trial) -> None:
    trial.database_url = f"sqlite:///{trial.registry.root}/decisions.db"
    failure(trial)


def outage(failure: Callable[[Trial], AbstractContextManager[None]], trial: Trial, workers: int = 1) -> None:
    with trial.serve(workers=workers) as server:
        with ExitStack() as broken:
            trial.load(server, midway=lambda: broken.enter_context(failure(trial)))
            trial.load(server, midway=broken.close)
        trial.settle(server)
        trial.load(server)
        trial.settle(server)


@contextmanager
def nothing_writable(trial: Trial) -> Iterator[None]:
    with closing(sqlite3.connect(trial.spool_file)) as spool:
        spool.execute("BEGIN IMMEDIATE")
        with trial.postgres.stopped():
            yield


def killed_in_an_outage(trial: Trial) -> None:
    with ExitStack() as stack:
        first = stack.enter_context(trial.serve())
        with trial.postgres.stopped():
            trial.load(first, midway=first.process.kill)
            second = stack.enter_context(trial.serve())
            trial.load(second)
        trial.settle(second)


def spool_damaged(damage: Callable[[Path], None], trial: Trial) -> None:
    with ExitStack() as stack:
        first = stack.enter_context(trial.serve())
        with trial.postgres.stopped():
            trial.load(first)
            first.process.terminate()
            first.process.wait()
    damage(trial.spool_file)
    with trial.serve() as second:
        trial.load(second)
        trial.settle(second)


def add_bad_row(spool_file: Path) -> None:
    """At the head of the queue."""
    with closing(sqlite3.connect(spool_file)) as spool, spool:
        spool.execute("INSERT INTO pending SELECT min(seq) - 1, 'bad', x'ff' FROM pending")


def garble_receipts(spool_file: Path) -> None:
    with closing(sqlite3.connect(spool_file)) as spool:
        (page_bytes,) = spool.execute("PRAGMA page_size").fetchone()
        pages = spool.execute("SELECT rootpage FROM sqlite_master WHERE tbl_name = 'receipts'").fetchall()
    with spool_file.open("r+b") as file:
        for (page,) in pages:
            file.seek((page - 1) * page_bytes)
            file.write(b"\xff" * page_bytes)


def disk_fills(trial: Trial) -> None:
    with trial.serve() as server:
        with server.disk_full(at_bytes=200_000):
            trial.load(server)
        trial.settle(server)
        trial.load(server)
        trial.settle(server)


def registry_replaced(trial: Trial) -> None:
    served, former, new = trial.registry.root, trial.folder / "former", trial.folder / "new"
    shutil.copytree(served, new)
    trial.former_database_url = f"sqlite:///{former}/decisions.db"
    with trial.serve() as server:
        trial.load(server, midway=lambda: (served.rename(former), new.rename(served)))
        trial.load(server)
        trial.settle(server)


def behind_pgbouncer(trial: Trial) -> None:
    trial.database_url = trial.resources.enter_context(trial.postgres.pgbouncer())
    with trial.serve() as server:
        trial.load(server)
        trial.settle(server)


def two_replicas(trial: Trial) -> None:
    with (
        trial.serve(wait=False, data_dir=trial.folder / "one") as one,
        trial.serve(data_dir=trial.folder / "two") as two,
    ):
        wait_until(one.is_ready)
        trial.load(one, two)
        trial.settle(one)
        trial.settle(two)


def model_changes(weights_kept: slice, trial: Trial) -> None:
    registry, version = trial.registry, "v99-copy"
    versions = registry.root / "demo" / "versions"
    shutil.copytree(versions / str(registry.active_version("demo")), versions / version)
    weights = versions / version / "weights.safetensors"

    def change() -> None:
        registry.activate("demo", version)
        weights.write_bytes(weights.read_bytes()[weights_kept])

    with trial.serve() as server:
        trial.load(server, midway=change)
        while version not in server.log.read_text() and len(trial.replies) < 20 * trial.requests:
            trial.load(server)
        trial.load(server)
        trial.settle(server)


def overload(trial: Trial) -> None:
    with trial.serve(max_in_flight=CLIENTS) as server:
        trial.load(server, clients=8 * CLIENTS)
        trial.settle(server)


FAILURES: dict[str, Callable[[Trial], None]] = {
    "Solver hangs": partial(solver_fails, "hangs"),
    "Solver crashes": partial(solver_fails, "crashes"),
    "Solver breaks a limit": partial(solver_fails, "breaks_a_limit"),
    "SIGKILL, SQLite": partial(on_sqlite, partial(process_ends, signal.SIGKILL)),
    "SIGKILL": partial(process_ends, signal.SIGKILL),
    "SIGTERM": partial(process_ends, signal.SIGTERM),
    "PostgreSQL stopped": partial(outage, lambda trial: trial.postgres.stopped()),
    "PostgreSQL stopped, two workers": partial(outage, lambda trial: trial.postgres.stopped(), workers=2),
    "PostgreSQL hung": partial(outage, lambda trial: trial.postgres.hung()),
    "PostgreSQL stopped, then SIGKILL": killed_in_an_outage,
    "PostgreSQL stopped, spool locked": partial(outage, nothing_writable),
    "PostgreSQL's table locked": partial(outage, lambda trial: table_locked(trial.database_url)),
    **({"PgBouncer in transaction mode": behind_pgbouncer} if find_pgbouncer() else {}),
    "A bad row heads the spool": partial(spool_damaged, add_bad_row),
    "The spool's file is damaged": partial(spool_damaged, garble_receipts),
    "The disk fills, SQLite": partial(on_sqlite, disk_fills),
    "The registry folder is replaced, SQLite": partial(on_sqlite, registry_replaced),
    "Two replicas start at once, each gets every request": two_replicas,
    "A new model is activated": partial(model_changes, slice(None)),
    "The active model is cut short": partial(model_changes, slice(1000)),
    "Eight times more clients than may be in flight": overload,
}


@contextmanager
def new_trial(postgres: Postgres, requests: int) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DEMO_REGISTRY / "demo", Path(folder) / "models" / "demo")
        trial = Trial(Path(folder), postgres, postgres.new_database(), requests)
        with trial.resources:
            yield trial


def report(name: str, trial: Trial) -> bool:
    """Print the trial's line, and say whether it passed."""
    stored: list[Row] = []
    for url in filter(None, (trial.database_url, trial.former_database_url)):
        with open_database(parse_url(url)) as engine, engine.connect() as connection:
            stored += connection.execute(sa.select(decisions.c.id, decisions.c.time_ms))
    answers = [reply.answer for reply in trial.replies if reply.answer]
    statuses = [reply.status for reply in trial.replies]
    lost = len({answer["id"] for answer in answers} - {row.id for row in stored})
    twice = len(stored) - len({row.time_ms for row in stored})
    by_rule = sum(answer["status"] == "fallback" for answer in answers)
    counts = (
        len(statuses),
        len(answers),
        by_rule,
        statuses.count(503),
        statuses.count(None),
        len(stored),
        lost,
        twice,
    )
    print_row(name, *counts, f"{max(reply.seconds for reply in trial.replies):.2f}")
    return not (
        lost or twice or set(statuses) - {200, 503, None} or any(each["unbalance_kw"] for each in answers)
    )


def report_memory(trial: Trial) -> None:
    with trial.serve() as server:
        for sample in range(MEMORY_SAMPLES):
            replies = send([server.url], range(sample * trial.requests, (sample + 1) * trial.requests))
            answered = sum(reply.status == 200 for reply in replies)
            print(
                f"{answered} more answered: {server.metric('process_resident_memory_bytes') / 1e6:.1f} MB",
                flush=True,
            )


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--requests", type=int, default=200, help="in each phase of each failure; 0 skips them"
    )
    parser.add_argument("--memory-requests", type=int, default=0, help="watch memory over this many")
    parser.add_argument("--only", default="", help="just the failures whose name holds this")
    options, passed = parser.parse_args(), True
    with running_postgres() as postgres:
        if options.requests:
            print_row(*COLUMNS)
            print_row(*["---"] * len(COLUMNS))
            for name, failure in FAILURES.items():
                if options.only not in name:
                    continue
                with new_trial(postgres, options.requests) as trial:
                    failure(trial)
                    passed &= report(name, trial)
        if options.memory_requests:
            with new_trial(postgres, options.memory_requests // MEMORY_SAMPLES) as trial:
                report_memory(trial)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
