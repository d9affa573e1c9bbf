"""`gridhelm serve` as a real process on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil

GRIDHELM = [sys.executable, "-c", "from gridhelm.cli import main; main()"]
ANY_CLOCK = {"clock_tolerance_s": float("inf")}
"""Tests and benchmarks stamp their requests with fixed dates."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(condition: Callable[[], object], timeout_s: float = 240) -> None:
    give_up = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError(f"still not so after {timeout_s} s")
        time.sleep(0.02)


class Server:
    """Its settings are GRIDHELM_* variables, and all that it prints goes to `log`."""

    def __init__(self, folder: Path, settings: dict[str, object], command: list[str]) -> None:
        port = free_port()
        self.url, self.log = f"http://127.0.0.1:{port}", folder / f"serve-{port}.log"
        self.client = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        variables = {name: value for name, value in os.environ.items() if not name.startswith("GRIDHELM_")}
        for name, value in {"data_dir": folder, "port": port, **ANY_CLOCK, **settings}.items():
            variables[f"GRIDHELM_{name.upper()}"] = str(value)
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([*command, "serve"], env=variables, stdout=log, stderr=log)

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the service has ended:\n{self.log.read_text()}")
        try:
            return self.client.get("/readyz").is_success
        except httpx.TransportError:
            return False

    @contextmanager
    def disk_full(self, at_bytes: int) -> Iterator[None]:
        """None of the service's files can be written beyond that size. Linux only."""
        process = psutil.Process(self.process.pid)
        usual = process.rlimit(psutil.RLIMIT_FSIZE)
        process.rlimit(psutil.RLIMIT_FSIZE, (at_bytes, usual[1]))
        try:
            yield
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, usual)

    def metric(self, name: str) -> float:
        lines = self.client.get("/metrics").text.splitlines()
        return next(float(line.split()[-1]) for line in lines if line.startswith(f"{name} "))


@contextmanager
def serving(
    folder: Path, *, wait: bool = True, command: list[str] = GRIDHELM, **settings: object
) -> Iterator[Server]:
    server = Server(folder, settings, command)
    try:
        if wait:
            wait_until(server.is_ready)
        yield server
    finally:
        server.client.close()
        server.process.kill()
        server.process.wait()
