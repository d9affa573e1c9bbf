"""Where a fleet's jobs run: on this machine's cores, or on a Ray cluster."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from joblib import cpu_count
from joblib.externals.loky import ProcessPoolExecutor

from gridhelm.errors import InputError

CONNECT_TIMEOUT_S = 5
RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, Ray would else look up the route to 8.8.8.8 and swap a loopback address for the
    # outward one. A process that joins a cluster needs neither: it takes the address of its node.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
"""Ray reads them on import."""


@dataclass(frozen=True)
class TrainingPool:
    slots: int
    submit: Callable[[int, Callable[[], Any]], Future[Any]]
    """Starts a job in a slot that is free."""


@contextmanager
def local_workers(slots: int | None) -> Iterator[TrainingPool]:
    """A pool for each slot: in a shared one, a process that is killed takes every job with it."""
    pools = [ProcessPoolExecutor(1) for _ in range(slots or cpu_count())]

    def submit(slot: int, job: Callable[[], Any]) -> Future[Any]:
        future: Future[Any]
        try:
            future = pools[slot].submit(job)
        except BrokenExecutor:
            pools[slot] = ProcessPoolExecutor(1)
            future = pools[slot].submit(job)
        return future

    try:
        yield TrainingPool(len(pools), submit)
    finally:
        for pool in pools:
            pool.shutdown(kill_workers=True)


@contextmanager
def ray_workers(address: str, slots: int | None) -> Iterator[TrainingPool]:
    """Joins a running cluster, and never starts one."""
    _require_listener(address)
    for name, value in RAY_DEFAULTS.items():
        os.environ.setdefault(name, value)
    try:
        import ray
    except ModuleNotFoundError:
        raise InputError('--ray-address needs Ray; install the extra with: pip install ".[ray]"') from None
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        task = ray.remote(num_cpus=1)(_run)
        cpus = int(ray.cluster_resources().get("CPU", 0))
        if not (slots or cpus):
            raise InputError(f"the Ray cluster at {address} has no CPU; pass --workers to wait for some")
        yield TrainingPool(slots or cpus, lambda _, job: task.remote(job).future())
    finally:
        ray.shutdown()


def _run(job: Callable[[], Any]) -> Any:
    return job()


def _require_listener(address: str) -> None:
    """Ray itself would go on trying a wrong address for minutes."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16) or "/" in host:
        raise InputError(f"--ray-address takes the head node's HOST:PORT, not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), CONNECT_TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None
