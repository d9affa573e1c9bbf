"""Running the service as a process."""

import gc
import json
import logging
import multiprocessing
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from gridhelm.api.access import Keys, is_loopback
from gridhelm.api.demo.registry import demo_registry
from gridhelm.api.factory import create_app
from gridhelm.api.logs import log_as_json
from gridhelm.api.openapi import EXAMPLE_REQUEST
from gridhelm.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.runtime.metrics import SHARED_COUNTS_VARIABLE
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import Settings
from gridhelm.storage.database import describe

KEEP_ALIVE_S = 75
DRAIN_S = 8
WORKER_HUNG_AFTER_S = 60

logger = logging.getLogger(__name__)


class _Workers(Multiprocess):
    def keep_subprocess_alive(self) -> None:
        before = list(self.processes)
        super().keep_subprocess_alive()
        for process in before:
            if process not in self.processes:
                # Below 0 it is a signal: -9 after the system ran out of memory, or after the worker hung.
                fields = {"pid": process.pid, "exit_code": process.process.exitcode}
                logger.error("a worker died, and was replaced", extra=fields)


def serve(settings: Settings) -> None:
    if not is_loopback(settings.host) and not Keys(settings.api_keys.get_secret_value()):
        raise InputError(f"set GRIDHELM_API_KEYS to listen on {settings.host}; without a key, only loopback")
    log_as_json()
    # uvicorn drains on SIGTERM and then raises it again, which by default would skip all clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    registry = _registry(settings)
    if settings.workers > 1:
        _serve_in_workers(settings, registry)
        return
    config = _config(settings, _load(settings, registry))
    with _listen(settings) as listener:
        _announce(settings, registry, listener)
        uvicorn.Server(config).run([listener])


def _serve_in_workers(settings: Settings, registry: Registry) -> None:
    """Each worker is a replica on the one socket. uvicorn replaces any that dies."""
    # What would stop every worker is reported here, once.
    Keys(settings.api_keys.get_secret_value(), registry.site_names)
    settings.open_store().close()
    with tempfile.TemporaryDirectory(prefix="gridhelm-metrics-") as counts, _listen(settings) as listener:
        os.environ[SHARED_COUNTS_VARIABLE] = counts
        _announce(settings, registry, listener)
        config = _config(settings, partial(_load_worker, settings, registry))
        _Workers(config, sockets=[listener]).run()


def _config(settings: Settings, app: FastAPI | Callable[[], FastAPI]) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=not isinstance(app, FastAPI),
        workers=settings.workers,
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=DRAIN_S + int(settings.deadline_s),
        timeout_worker_healthcheck=WORKER_HUNG_AFTER_S,
    )


def _load_worker(settings: Settings, registry: Registry) -> FastAPI:
    log_as_json()
    threading.Thread(target=_stop_with_parent, name="parent", daemon=True).start()
    return _load(settings, registry)


def _stop_with_parent() -> None:
    """After a SIGKILL of `serve`, its workers would keep the port from the next one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        signal.raise_signal(signal.SIGTERM)


def _load(settings: Settings, registry: Registry) -> FastAPI:
    # What is imported or loaded stays for good. Collections that walked it would slow the start, and
    # later stall requests.
    gc.freeze()
    app = create_app(Service(settings, registry))
    gc.collect()
    gc.freeze()
    return app


def _registry(settings: Settings) -> Registry:
    if settings.registry is None:
        return demo_registry(settings.data_dir)
    if not settings.registry.is_dir():
        raise InputError(f"{settings.registry}: no such registry folder; `gridhelm train` makes one")
    return Registry(settings.registry)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.host}, port {settings.port}: {error.strerror}"
        ) from None
    # Connections inherit this. Without it, and without uvloop, each reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _announce(settings: Settings, registry: Registry, listener: socket.socket) -> None:
    host, port, *_ = listener.getsockname()
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    fields = {"url": url, "database": describe(settings.database), "spool": str(settings.spool_file)}
    logger.info("listening", extra=fields)
    if not registry.site_names():
        logger.warning("the registry holds no site yet; `gridhelm train` adds one")
    if settings.registry is None:
        key = ' -H "Authorization: Bearer $KEY"' if settings.api_keys.get_secret_value() else ""
        print(f"The demo site is at {url}, and its API at {url}/docs. Ask for a decision:\n")
        # Stamped now, so that the answer shows on the page.
        request = EXAMPLE_REQUEST | {"timestamp": datetime.now(UTC).isoformat(timespec="seconds")}
        body = f"-H 'Content-Type: application/json' -d '{json.dumps(request)}'"
        print(f"curl {url}/dispatch{key} {body}\n", flush=True)
