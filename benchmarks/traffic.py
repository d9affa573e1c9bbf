"""Concurrent callers of the demo site, for the fault benchmark."""

import json
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection, HTTPException
from queue import SimpleQueue
from typing import Any

from gridhelm.api.openapi import EXAMPLE_REQUEST

CLIENTS = 8
START = datetime(2027, 1, 1, tzinfo=UTC)


@dataclass(frozen=True, slots=True)
class Reply:
    status: int | None
    """None if the connection failed."""
    answer: dict[str, Any] | None
    seconds: float


def send(
    urls: Sequence[str], steps: range, midway: Callable[[], object] = lambda: None, clients: int = CLIENTS
) -> list[Reply]:
    """Each step's request goes to every URL, under one idempotency key. `midway` runs amid the traffic."""
    idle: dict[str, SimpleQueue[HTTPConnection]] = {url: SimpleQueue() for url in urls}
    for url in [*urls] * clients:
        idle[url].put(HTTPConnection(url.removeprefix("http://"), timeout=30))

    def call(url: str, step: int) -> Reply:
        connection = idle[url].get()
        reply = _post(connection, step)
        idle[url].put(connection)
        return reply

    with ThreadPoolExecutor(clients) as pool:
        calls = [pool.submit(call, url, step) for step in steps for url in urls]
        calls[len(calls) // 2].result()
        midway()
        return [each.result() for each in calls]


def _post(connection: HTTPConnection, step: int) -> Reply:
    readings = {
        "timestamp": (START + timedelta(minutes=15 * step)).isoformat(),
        "load_kw": 400 + 90 * math.sin(step / 15),
    }
    body, started = json.dumps(EXAMPLE_REQUEST | readings).encode(), time.perf_counter()
    try:
        connection.request("POST", "/dispatch", body, {"Idempotency-Key": str(step)})
        response = connection.getresponse()
        status, content = response.status, response.read()
    except (OSError, HTTPException):
        connection.close()
        return Reply(None, None, time.perf_counter() - started)
    return Reply(status, json.loads(content) if status == 200 else None, time.perf_counter() - started)
