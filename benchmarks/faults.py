"""Break each part of a running service under load, and count what is answered and what is lost.

    python -m benchmarks.faults [--requests N] [--memory-requests N]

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

from benchmarks.postgres import Postgres, running_postgres
from benchmarks.serving import GRIDHELM, Server, serving, wait_until
from benchmarks.traffic import CLIENTS, Reply, send
from gridhelm.registry.store import DEMO_REGISTRY, Registry
from gridhelm.storage.database import open_database, parse_url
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
        wait_until(
            lambda: server.metric("gridhelm_database_up") and not server.metric("gridhelm_spool_depth")
        )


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


def killed_on_sqlite(trial: Trial) -> None:
    trial.database_url = f"sqlite:///{trial.folder}/decisions.db"
    process_ends(signal.SIGKILL, trial)


def outage(failure: Callable[[Trial], AbstractContextManager[None]], trial: Trial) -> None:
    with trial.serve() as server:
        with ExitStack() as broken:
            trial.load(server, midway=lambda: broken.enter_context(failure(trial)))
            trial.load(server, midway=broken.close)
        trial.settle(server)
        trial.load(server)
        trial.settle(server)


@contextmanager
def nothing_writable(trial: Trial) -> Iterator[None]:
    with closing(sqlite3.connect(next(trial.folder.glob("spool-*.db")))) as spool:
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
    "SIGKILL, SQLite": killed_on_sqlite,
    "SIGKILL": partial(process_ends, signal.SIGKILL),
    "SIGTERM": partial(process_ends, signal.SIGTERM),
    "PostgreSQL stopped": partial(outage, lambda trial: trial.postgres.stopped()),
    "PostgreSQL hung": partial(outage, lambda trial: trial.postgres.hung()),
    "PostgreSQL stopped, then SIGKILL": killed_in_an_outage,
    "PostgreSQL stopped, spool locked": partial(outage, nothing_writable),
    "Two replicas start at once, each gets every request": two_replicas,
    "A new model is activated": partial(model_changes, slice(None)),
    "The active model is cut short": partial(model_changes, slice(1000)),
    "Eight times more clients than may be in flight": overload,
}


@contextmanager
def new_trial(postgres: Postgres, requests: int) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(DEMO_REGISTRY / "demo", Path(folder) / "models" / "demo")
        yield Trial(Path(folder), postgres, postgres.new_database(), requests)


def report(name: str, trial: Trial) -> bool:
    """Print the trial's line, and say whether it passed."""
    with open_database(parse_url(trial.database_url)) as engine, engine.connect() as connection:
        stored = connection.execute(sa.select(decisions.c.id, decisions.c.time_ms)).all()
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
    options, passed = parser.parse_args(), True
    with running_postgres() as postgres:
        if options.requests:
            print_row(*COLUMNS)
            print_row(*["---"] * len(COLUMNS))
            for name, failure in FAILURES.items():
                with new_trial(postgres, options.requests) as trial:
                    failure(trial)
                    passed &= report(name, trial)
        if options.memory_requests:
            with new_trial(postgres, options.memory_requests // MEMORY_SAMPLES) as trial:
                report_memory(trial)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
