"""Each command and endpoint at the usual size and at ten times it: `python -m benchmarks.scaling`.

The usual size is a year of history and of stored 15-minute decisions, a month to backtest, a day to simulate,
10 model versions, 10 sites, 4 overrides and a forecast of 48 points. Commands are timed in CPU seconds,
start-up included, and endpoints by the service's CPU time, so a busy machine matters little.
A ratio above 10 is a fault.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil

from benchmarks.case import Figures, print_table
from benchmarks.page import START, store_year
from benchmarks.serving import GRIDHELM, Server, serving
from benchmarks.synthetic_sites import make_site
from gridhelm.api.openapi import EXAMPLE_REQUEST
from gridhelm.api.routes.summary import MOST_DAYS
from gridhelm.registry.manifest import Training
from gridhelm.registry.store import DEMO_REGISTRY, Registry

LARGER = 10
YEAR_DAYS, MONTH_DAYS, DECISIONS_PER_DAY = 365, 30, 96
VERSIONS, SITES, FORECAST_POINTS, PAGE, OVERRIDES = 10, 10, 48, 100, 4
LEAST_CPU_S = 0.2
"""An endpoint is called until it has used this much, as the clock ticks only 100 times a second."""
ROOMS = """
[[heat_stores]]
name = "rooms"
max_kw = 3
cop = 3
kwh_per_degree = 8
loss_kw_per_degree = 0.15
min_c = 20
max_c = 23
discomfort_cost_per_degree_hour = 0.5
"""


class Workload:
    """The files, registry and database of one size. 1 is the usual one."""

    def __init__(self, folder: Path, size: float) -> None:
        self.folder, self._size = folder, size
        self.registry, self.database_url = folder / "registry", f"sqlite:///{folder}/decisions.db"
        self.days = max(8, self.scaled(YEAR_DAYS))
        self.home = make_site("home", folder, self.days)
        store_year(self.database_url, folder, self.days * DECISIONS_PER_DAY)
        shutil.copytree(DEMO_REGISTRY / "demo", self.registry / "demo")
        registry = Registry(self.registry)
        self.version = registry.active_version("demo") or ""
        manifest, weights = registry.manifest("demo", self.version), registry.weights("demo", self.version)
        training = Training(**{name: getattr(manifest, name) for name in Training.model_fields})
        for _ in range(self.scaled(VERSIONS)):
            registry.publish(training, weights)
        site_text = (self.home / "site.toml").read_text()
        registry.put_site(site_text)
        for number in range(self.scaled(SITES)):
            registry.put_site(site_text.replace('name = "home"', f'name = "home-{number}"'))

    def heated_home(self) -> tuple[Path, Path]:
        """A site file and a history. Only their size matters, so the temperatures are noise."""
        site, history = self.folder / "heated.toml", self.folder / "heated.csv"
        site.write_text((self.home / "site.toml").read_text() + ROOMS)
        rows = pd.read_csv(self.home / "history.csv")
        noise = np.random.default_rng(0).uniform([0, 20, 0], [10, 23, 3], (len(rows), 3))
        rows[["outdoor_c", "rooms.temperature_c", "rooms.power_kw"]] = noise.round(2)
        rows.to_csv(history, index=False)
        return site, history

    def scaled(self, usual: int) -> int:
        return max(1, round(usual * self._size))

    def until(self, usual_days: int) -> str:
        return f"--until={START + timedelta(days=usual_days * self._size):%Y-%m-%dT%H:%MZ}"


def time_command(*words: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*GRIDHELM, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    if done.returncode:
        raise SystemExit(f"gridhelm {words[0]} failed:\n{done.stderr.decode()}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_endpoint(server: Server, method: str, path: str, body: Any = None) -> float:
    """In ms, after one call to warm it."""
    process = psutil.Process(server.process.pid)
    call = partial(server.client.request, method, path, json=body, timeout=httpx.Timeout(None))
    call().raise_for_status()
    calls, before_s = 0, sum(process.cpu_times()[:2])
    while (used_s := sum(process.cpu_times()[:2]) - before_s) < LEAST_CPU_S:
        call().raise_for_status()
        calls += 1
    return 1e3 * used_s / calls


def file_commands(load: Workload, train: bool) -> Iterator[tuple[str, float]]:
    site, history, made = load.home / "site.toml", load.home / "history.csv", load.folder / "made"
    registry, month = f"--registry={load.registry}", [load.until(MONTH_DAYS), "--workers=1"]
    series = ["--as=load_kw", "--column=load_kw", "--unit=kW", f"--into={made}.csv"]
    commands: dict[str, list[object]] = {
        "init": ["init", f"{made}.toml", "--template=home", "--name=made", "--timezone=UTC"],
        "import": ["import", site, history, *series],
        "check": ["check", site, history],
        "fit-heat": ["fit-heat", *load.heated_home()],
        "backtest": [
            "backtest",
            site,
            history,
            *month,
            f"--html={made}.html",
            f"--steps-csv={made}-steps.csv",
        ],
        "payback": ["payback", site, history, *month, "--kwh=10", "--price-per-kwh=400", "--calls=1"],
        "presets": ["presets"],
        "models list": ["models", "list", registry],
        "models show": ["models", "show", "demo", registry],
        "models activate": [
            "models",
            "activate",
            "demo",
            Registry(load.registry).versions("demo")[-1],
            registry,
        ],
        "models rollback": ["models", "rollback", "demo", registry],
        "sites update": ["sites", "update", site, registry],
    }
    if train:
        fleet = load.folder / "fleet"
        shutil.copytree(load.home, fleet / "home")
        commands["train"] = ["train", site, history, f"--registry={made}", "--workers=1"]
        commands["train-fleet"] = ["train-fleet", fleet, f"--registry={made}-fleet", "--workers=1"]
    for name, words in commands.items():
        yield f"{name}, s", time_command(*words)


def endpoints(load: Workload, server: Server) -> Iterator[tuple[str, float]]:
    now = START + timedelta(days=load.days)
    times = pd.date_range(now, now + timedelta(days=2), load.scaled(FORECAST_POINTS) + 1)[1:].round("s")
    forecast = [{"timestamp": time.isoformat(), "import_price": 3 + time.hour % 5} for time in times]
    request = EXAMPLE_REQUEST | {"site": "demo", "timestamp": now.isoformat(), "forecast": forecast}
    answer = server.client.post("/dispatch", json=request).json()
    bodies = {
        "/dispatch": request,
        "/dispatch?plan=true": request,
        "/page/explanation": {"request": request, "answer": answer},
    }
    for path, body in bodies.items():
        yield f"POST {path}, ms", time_endpoint(server, "POST", path, body)
    values = {"site": "demo", "version": load.version, "id": answer["id"]}
    # A summary refuses more than MOST_DAYS, so a larger database is asked for its latest days.
    period = f"since={max(START, now - timedelta(days=MOST_DAYS - 1)):%Y-%m-%d}&until={now:%Y-%m-%d}"
    process = psutil.Process(server.process.pid)
    before_s = sum(process.cpu_times()[:2])
    while "saving_pending" in server.client.get(f"/sites/demo/summary?{period}", timeout=None).text:
        pass
    yield "playing the inverter's rule, once, s", sum(process.cpu_times()[:2]) - before_s
    for path, methods in server.client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if "requestBody" not in operation and method != "delete":
                names = {parameter["name"] for parameter in operation.get("parameters", ())}
                query = [period] * ("since" in names) + [f"limit={load.scaled(PAGE)}"] * ("limit" in names)
                query += [f"month={START:%Y-%m}"] * ("month" in names)
                url = f"{path.format(**values)}?{'&'.join(query)}"
                yield f"{method.upper()} {path}, ms", time_endpoint(server, method, url)


def overrides(load: Workload, server: Server) -> Iterator[tuple[str, float]]:
    """On a site that calls at the present time, as an override's cost is read from its latest plan."""
    now, path = datetime.now(UTC), "/sites/demo/overrides"
    for hour in range(load.scaled(OVERRIDES)):
        start, until = ((now + timedelta(hours=hour + more)).isoformat() for more in (0, 1))
        window = {"from": start, "until": until, "grid": {"import_limit_kw": 50 + hour}}
        server.client.put(f"{path}/cap-{hour}", json=window).raise_for_status()
    request = EXAMPLE_REQUEST | {"site": "demo", "timestamp": now.isoformat()}
    yield (
        "POST /dispatch, with overrides, ms",
        time_endpoint(server, "POST", "/dispatch?dry_run=true", request),
    )
    server.client.post("/dispatch", json=request).raise_for_status()
    for query in ("", "?dry_run=true"):
        yield f"PUT an override{query}, ms", time_endpoint(server, "PUT", f"{path}/cap-0{query}", window)
    yield "overrides list, s", time_command("overrides", "list", "demo", f"--url={server.url}")


def measure(load: Workload, train: bool) -> Iterator[tuple[str, float]]:
    yield from file_commands(load, train)
    stored = [f"--registry={load.registry}", f"--database-url={load.database_url}"]
    with serving(load.folder, registry=load.registry, database_url=load.database_url) as server:
        yield "serve, until ready, s", sum(psutil.Process(server.process.pid).cpu_times()[:2])
        yield from endpoints(load, server)
        newest = server.client.get("/decisions?site=demo&limit=1").json()["decisions"][0]["id"]
        files = [load.home / "site.toml", load.home / "history.csv"]
        yield "simulate, s", time_command("simulate", *files, f"--url={server.url}", load.until(1))
        yield from overrides(load, server)
    yield "replay, s", time_command("replay", newest, *stored)
    yield "export, s", time_command("export", "demo", *stored)
    # Ten years from START run past today, and `prune` keeps what is recent.
    before = START + timedelta(days=load.days // 20)
    yield "prune, s", time_command("prune", f"--before={before:%Y-%m-%d}", "--yes", *stored)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, choices=[0.1, 1.0], help="0.1 is a quick trial")
    parser.add_argument("--train", action="store_true", help="time `train` and `train-fleet` too")
    arguments = parser.parse_args()
    results: dict[str, Figures] = {}
    for name, size in {"usual": arguments.size, f"{LARGER} times": LARGER * arguments.size}.items():
        with tempfile.TemporaryDirectory() as folder:
            results[name] = {}
            for what, figure in measure(Workload(Path(folder), size), arguments.train):
                results[name][what] = figure
                print(f"{name}: {what} {figure:.2f}", file=sys.stderr)
    usual, larger = results.values()
    print_table(results | {"ratio": {what: larger[what] / usual[what] for what in usual}})


if __name__ == "__main__":
    main()
