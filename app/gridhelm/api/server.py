"""Running the service as a process."""

import gc
import json
import logging
import signal
import socket
import sys
from datetime import UTC, datetime

import uvicorn

from gridhelm.api.access import Keys, is_loopback
from gridhelm.api.demo.registry import demo_registry
from gridhelm.api.factory import create_app
from gridhelm.api.logs import log_as_json
from gridhelm.api.openapi import EXAMPLE_REQUEST
from gridhelm.plant.errors import InputError
from gridhelm.registry.store import Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import Settings
from gridhelm.storage.database import describe

KEEP_ALIVE_S = 75
DRAIN_S = 8

logger = logging.getLogger(__name__)


def serve(settings: Settings) -> None:
    if not is_loopback(settings.host) and not Keys(settings.api_keys.get_secret_value()):
        raise InputError(f"set GRIDHELM_API_KEYS to listen on {settings.host}; without a key, only loopback")
    log_as_json()
    # uvicorn drains on SIGTERM and then raises it again, which by default would skip all clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    service = _load(settings, _registry(settings))
    config = uvicorn.Config(
        create_app(service),
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_S,
        timeout_graceful_shutdown=DRAIN_S + int(settings.deadline_s),
    )
    with _listen(settings) as listener:
        _announce(service, listener)
        uvicorn.Server(config).run([listener])


def _load(settings: Settings, registry: Registry) -> Service:
    # What is imported or loaded stays for good. Collections that walked it would slow the start, and
    # later stall requests.
    gc.freeze()
    service = Service(settings, registry)
    gc.collect()
    gc.freeze()
    return service


def _registry(settings: Settings) -> Registry:
    if settings.registry is None:
        return demo_registry(settings.data_dir)
    if not settings.registry.is_dir():
        raise InputError(f"{settings.registry}: no such registry folder; `gridhelm train` makes one")
    return Registry(settings.registry)


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.host}, port {settings.port}: {error.strerror}"
        ) from None


def _announce(service: Service, listener: socket.socket) -> None:
    settings, (host, port, *_) = service.settings, listener.getsockname()
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    fields = {"url": url, "database": describe(settings.database), "spool": str(settings.spool_file)}
    logger.info("listening", extra={"fields": fields})
    if not service.fleet.sites:
        logger.warning("the registry holds no site yet; `gridhelm train` adds one")
    if settings.registry is None:
        key = ' -H "Authorization: Bearer $KEY"' if settings.api_keys.get_secret_value() else ""
        print(f"The demo site is at {url}, and its API at {url}/docs. Ask for a decision:\n")
        # Stamped now, so that the answer shows on the page.
        request = EXAMPLE_REQUEST | {"timestamp": datetime.now(UTC).isoformat(timespec="seconds")}
        body = f"-H 'Content-Type: application/json' -d '{json.dumps(request)}'"
        print(f"curl {url}/dispatch{key} {body}\n", flush=True)
