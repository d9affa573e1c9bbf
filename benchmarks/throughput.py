"""Requests a second by the number of workers: python -m benchmarks.throughput [--workers 1 2]

The client shares the machine's cores, so it does the least that will load the service: it sends
prepared bytes on kept connections, and reads each reply's status and length.
"""

import argparse
import json
import math
import re
import selectors
import socket
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from benchmarks.serving import serving, wait_until
from gridhelm.api.openapi import EXAMPLE_REQUEST
from gridhelm.registry.store import DEMO_REGISTRY

HEAD = b"POST /dispatch HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
BODY = json.dumps(EXAMPLE_REQUEST | {"timestamp": "%s", "load_kw": "LOAD"}).replace('"LOAD"', "%.1f")
LENGTH = re.compile(rb"content-length: (\d+)\r\n.*?\r\n\r\n", re.DOTALL)
WARM_UP_S = 2.0


def requests() -> Iterator[bytes]:
    """As of an EMS that calls every 10 s."""
    start = datetime.now(UTC)
    for call in count():
        body = BODY % ((start + timedelta(seconds=10 * call)).isoformat(), 400 + 90 * math.sin(call / 500))
        yield HEAD % len(body) + body.encode()


def requests_per_s(port: int, connections: int, seconds: float, to_send: Iterator[bytes]) -> float:
    answered, started = 0, time.perf_counter()
    with selectors.DefaultSelector() as selector:
        for _ in range(connections):
            connection = socket.create_connection(("127.0.0.1", port))
            connection.sendall(next(to_send))
            selector.register(connection, selectors.EVENT_READ, (connection, bytearray()))
        while selector.get_map():
            for key, _ in selector.select():
                connection, reply = key.data
                reply += connection.recv(65536) or b"HTTP/1.1 The service hung up"
                if not reply.startswith(b"HTTP/1.1 200") or b"hung up" in reply:
                    raise SystemExit(reply.decode())
                if (head := LENGTH.search(reply)) and len(reply) >= head.end() + int(head[1]):
                    answered += 1
                    reply.clear()
                    if time.perf_counter() - started < seconds:
                        connection.sendall(next(to_send))
                    else:
                        selector.unregister(connection)
                        connection.close()
    return answered / (time.perf_counter() - started)


def measure(workers: int, connections: int, seconds: float, database_url: str | None) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        url = database_url or f"sqlite:///{scratch}/decisions.db"
        with serving(Path(scratch), registry=DEMO_REGISTRY, database_url=url, workers=workers) as server:
            wait_until(lambda: server.log.read_text().count('"serving"') >= workers)
            port, to_send = int(server.url.rpartition(":")[2]), requests()
            requests_per_s(port, connections, WARM_UP_S, to_send)
            return requests_per_s(port, connections, seconds, to_send)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--connections", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--database-url", help="Default: a new SQLite file for each run")
    options = parser.parse_args()
    rates = [measure(n, options.connections, options.seconds, options.database_url) for n in options.workers]
    for workers, rate in zip(options.workers, rates, strict=True):
        print(f"workers {workers}: {rate:,.0f} requests a second, {rate / rates[0]:.2f} times the first")


if __name__ == "__main__":
    main()
