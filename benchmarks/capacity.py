"""How much one process carries: requests a second on PostgreSQL, and many sites at once."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from http.client import HTTPConnection

import numpy as np
import psutil

from benchmarks.case import BARE, Case, Figures
from benchmarks.latency import JSON, Caller
from benchmarks.postgres import Postgres
from benchmarks.serving import GRIDHELM, serving
from benchmarks.traffic import CLIENTS

MOST_REQUESTS = 4000
SITES = 40
ROUNDS = 6


def throughput(case: Case, bodies: list[str], postgres: Postgres) -> Figures:
    def requests_per_s(command: list[str]) -> float:
        url = postgres.new_database()
        with (
            serving(case.scratch, command=command, registry=case.registry, database_url=url) as server,
            ThreadPoolExecutor(CLIENTS) as clients,
        ):
            shares = [bodies[first:MOST_REQUESTS:CLIENTS] for first in range(CLIENTS)]
            started = time.perf_counter()
            answered = sum(map(len, clients.map(_post_all, [server.url] * CLIENTS, shares)))
            return answered / (time.perf_counter() - started)

    ours = requests_per_s(GRIDHELM)
    return {"requests a second": ours, "throughput ÷ bare": ours / requests_per_s(BARE)}


def many_sites(case: Case, caller: Caller, sites: int = SITES) -> Figures:
    """Copies of the site, which all call at once from the last call before a midnight on."""
    midnight = int(np.flatnonzero(caller.opens_a_day)[0])
    requests = [json.loads(body) for body in caller.bodies[midnight - 1 : midnight + ROUNDS]]
    one, many = (_fleet(case, requests, size) for size in (1, sites))
    figures = {f"{sites} sites: {name}": figure for name, figure in many.items()}
    return figures | {"MB a site": (many["MB"] - one["MB"]) / (sites - 1)}


def _fleet(case: Case, requests: list[dict[str, object]], size: int) -> Figures:
    folder, names = case.scratch / f"fleet-of-{size}", [f"site-{number}" for number in range(size)]
    for name in names:
        shutil.copytree(case.registry / case.site.name, folder / "registry" / name)
    before, *rounds = ([[json.dumps(each | {"site": name})] for name in names] for each in requests)
    started = time.perf_counter()
    with serving(folder, registry=folder / "registry") as server, ThreadPoolExecutor(size) as clients:
        figures, post = {"ready s": time.perf_counter() - started}, partial(_post_all, server.url)
        # One at a time, so that each site meets midnight with its past already read.
        list(map(post, before))
        round_s, fallbacks = [], 0
        for bodies in rounds:
            started = time.perf_counter()
            answers = [json.loads(answer) for (answer,) in clients.map(post, bodies)]
            round_s.append(time.perf_counter() - started)
            fallbacks += sum(answer["status"] == "fallback" for answer in answers)
        return figures | {
            "midnight's round, s": round_s[0],
            "fallbacks": fallbacks,
            "MB": psutil.Process(server.process.pid).memory_info().rss / 1e6,
        }


def _post_all(url: str, bodies: list[str]) -> list[bytes]:
    """On http.client, as httpx would take more of the cores than the bare route does."""
    answers = []
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        for body in bodies:
            connection.request("POST", "/dispatch", body.encode(), JSON)
            response = connection.getresponse()
            answers.append(response.read())
            if response.status != 200:
                raise SystemExit(f"{response.status}: {answers[-1].decode()}")
    return answers
