"""A real, throwaway PostgreSQL server on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from benchmarks.serving import free_port, wait_until

PASSWORD = "throwaway-password"
USER_INSTEAD_OF_ROOT = "nobody"


def find_binaries() -> Path | None:
    """On the PATH, or where Debian keeps them."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


class Postgres:
    def __init__(self, binaries: Path, folder: Path) -> None:
        self._binaries, self._folder, self._port = binaries, folder, free_port()
        self._url = f"postgresql://gridhelm:{PASSWORD}@127.0.0.1:{self._port}/postgres"
        self._user = USER_INSTEAD_OF_ROOT if os.geteuid() == 0 else None
        (folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (folder, folder / "password"):
                shutil.chown(path, self._user)
        self._run(
            "initdb", "--username=gridhelm", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "-N"
        )

    def start(self) -> None:
        options = f"-p {self._port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def new_database(self) -> str:
        """The URL of an empty schema, which is made far faster than a whole database."""
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self._url}?options=-csearch_path%3D{name}"

    def new_encoded_database(self, encoding: str) -> str:
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self._url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} ENCODING {encoding} LOCALE 'C' TEMPLATE template0")
        return f"{self._url.rpartition('/')[0]}/{name}"

    @contextmanager
    def pgbouncer(self) -> Iterator[str]:
        """The URL of an empty database through a pool in transaction mode, whose sessions take turns."""
        name, port = self.new_encoded_database("UTF8").rpartition("/")[2], free_port()
        (self._folder / "users").write_text(f'"gridhelm" "{PASSWORD}"')
        (self._folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            "min_pool_size = 3\nserver_round_robin = 1\n"
        )
        url = f"postgresql://gridhelm:{PASSWORD}@127.0.0.1:{port}/{name}"
        with subprocess.Popen(
            [str(find_pgbouncer()), "pgbouncer.ini"],
            cwd=self._folder,
            user=self._user,
            stderr=subprocess.DEVNULL,
        ) as pool:
            try:
                wait_until(lambda: pool.poll() is not None or _answers(url))
                yield url
            finally:
                pool.kill()

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def hung(self) -> Iterator[None]:
        """Connections stay open, and nothing answers on them."""
        postmaster = int((self._folder / "data" / "postmaster.pid").read_text().split()[0])
        with psycopg.connect(self._url) as connection:
            others = connection.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
            processes = [postmaster, *(pid for (pid,) in others)]
        _signal(processes, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _run(self, program: str, *arguments: str) -> None:
        command = [str(self._binaries / program), *arguments, "--pgdata=data"]
        subprocess.run(command, check=True, cwd=self._folder, user=self._user, stdout=subprocess.DEVNULL)


@contextmanager
def running_postgres() -> Iterator[Postgres]:
    binaries = find_binaries()
    if binaries is None:
        raise FileNotFoundError("PostgreSQL is not installed: initdb was not found")
    with tempfile.TemporaryDirectory(prefix="gridhelm-postgres-") as folder:
        server = Postgres(binaries, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def table_locked(url: str) -> Iterator[None]:
    """As by VACUUM FULL."""
    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE decisions")
        yield


def _answers(url: str) -> bool:
    with suppress(psycopg.OperationalError), psycopg.connect(url):
        return True
    return False


def _signal(processes: list[int], number: signal.Signals) -> None:
    for pid in processes:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
