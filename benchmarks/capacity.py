"""How much one process carries: requests a second on PostgreSQL, and many sites at once."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import psutil

from benchmarks.case import BARE, Case, Figures
from benchmarks.latency import JSON
from benchmarks.postgres import Postgres
from benchmarks.serving import GRIDHELM, serving
from benchmarks.traffic import CLIENTS

MOST_REQUESTS = 4000
SITES = 100


def throughput(case: Case, bodies: list[str], postgres: Postgres) -> Figures:
    def requests_per_s(command: list[str]) -> float:
        url = postgres.new_database()
        with (
            serving(case.scratch, command=command, registry=case.registry, database_url=url) as server,
            ThreadPoolExecutor(CLIENTS) as clients,
        ):
            shares = [bodies[first:MOST_REQUESTS:CLIENTS] for first in range(CLIENTS)]
            started = time.perf_counter()
            answered = sum(clients.map(_post_all, [server.url] * CLIENTS, shares))
            return answered / (time.perf_counter() - started)

    ours = requests_per_s(GRIDHELM)
    return {"requests a second": ours, "throughput ÷ bare": ours / requests_per_s(BARE)}


def many_sites(case: Case, bodies: list[str]) -> Figures:
    """Copies of the site. Memory is read once each of them has decided."""
    registry, names = case.scratch / "fleet", [f"site-{number}" for number in range(SITES)]
    for name in names:
        shutil.copytree(case.registry / case.site.name, registry / name)
    started = time.perf_counter()
    with serving(case.scratch, registry=registry) as server:
        ready_s = time.perf_counter() - started
        _post_all(server.url, [json.dumps(json.loads(bodies[0]) | {"site": name}) for name in names])
        memory_bytes = psutil.Process(server.process.pid).memory_info().rss
    return {f"{SITES} sites: ready s": ready_s, f"{SITES} sites: MB": memory_bytes / 1e6}


def _post_all(url: str, bodies: list[str]) -> int:
    """On http.client, as httpx would take more of the cores than the bare route does."""
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for body in bodies:
            connection.request("POST", "/dispatch", body.encode(), JSON)
            response = connection.getresponse()
            if (content := response.read()) and response.status != 200:
                raise SystemExit(f"{response.status}: {content.decode()}")
    return len(bodies)
