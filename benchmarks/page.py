"""Time how long the page takes to draw a year of 15-minute decisions.

    python -m benchmarks.page [--runs N] [--postgres]

It serves the bundled demo on loopback, and opens the year in Chromium: first with an empty cache, then
by going there from another view. It exits with 1 if the median first visit takes over 2 s.
"""

import argparse
import asyncio
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa
from playwright.sync_api import Browser, Page

from benchmarks.browsers import DRAWN, running_chromium
from benchmarks.postgres import running_postgres
from benchmarks.serving import Server, serving, wait_until
from gridhelm.api.demo.ems import simulate
from gridhelm.registry.store import DEMO_REGISTRY, DEMO_SITE, Registry
from gridhelm.runtime.service import Service
from gridhelm.runtime.settings import load_settings
from gridhelm.storage.database import parse_url
from gridhelm.storage.store import Store
from gridhelm.storage.tables import DecisionRow, decisions, to_ms

TARGET_S = 2.0
STEP_MINUTES = 15
STEPS = 365 * 96
START = datetime(2025, 1, 1, tzinfo=UTC)
YEAR = f"#/sites/{DEMO_SITE}?since=2025-01-01&until=2026-01-01"
STEPS_BETWEEN_STARTS = 48
IDLE_CPU_S = 0.03
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class Timing(NamedTuple):
    wall_s: float
    browser_cpu_s: float
    service_cpu_s: float


async def demo_decisions(folder: Path) -> list[DecisionRow]:
    service = Service(load_settings(data_dir=folder), Registry(DEMO_REGISTRY))
    async with service.running():
        await simulate(service, START)
        ids = await service.ledger.read(
            lambda connection: connection.scalars(
                sa.select(decisions.c.id).where(decisions.c.site == DEMO_SITE)
            ).all()
        )
        rows = [await service.ledger.find(each) for each in ids]
    return [row for row in rows if row]


def store_year(database_url: str, folder: Path, steps: int = STEPS) -> None:
    """The demo's simulated decisions over and over, so that each row has its real size."""
    with closing(Store(parse_url(database_url), folder / "spool")) as store:
        samples = islice(cycle(asyncio.run(demo_decisions(folder))), steps)
        store.add_to_database(
            [
                replace(
                    sample,
                    id=f"{step:032x}",
                    time_ms=to_ms(START) + step * STEP_MINUTES * 60_000,
                    step_minutes=STEP_MINUTES,
                    # The totals read the request of each decision that starts a generator.
                    start_cost=float(step % STEPS_BETWEEN_STARTS == 0),
                    idempotency_key=None,
                )
                for step, sample in enumerate(samples)
            ]
        )


def visits(browser: Browser, server: Server) -> Iterator[Timing]:
    """A first visit, and then one from another view."""
    session = browser.new_browser_cdp_session()

    def clocks() -> Timing:
        processes = session.send("SystemInfo.getProcessInfo")["processInfo"]
        browser_cpu_s = sum(process["cpuTime"] for process in processes)
        return Timing(time.perf_counter(), browser_cpu_s, server.metric("process_cpu_seconds_total"))

    with browser.new_page() as page:
        # A new window keeps Chromium busy for a while, and that is not the page's work.
        busy_s = -math.inf
        while (cpu_s := clocks().browser_cpu_s) - busy_s > IDLE_CPU_S:
            busy_s = cpu_s
            page.wait_for_timeout(1000)
        yield timed_year(page, server.url, clocks)
        page.get_by_role("link", name="What if").click()
        page.wait_for_selector(f"{DRAWN} .what-if")
        yield timed_year(page, server.url, clocks)


def timed_year(page: Page, url: str, clocks: Callable[[], Timing]) -> Timing:
    before = clocks()
    page.goto(f"{url}/{YEAR}")
    page.wait_for_function("selector => document.querySelector(selector)", arg=f"{DRAWN} .js-fill")
    page.evaluate(PAINTED)
    after = clocks()
    if f"{STEPS:,} decisions" not in page.inner_text("main"):
        raise RuntimeError("the page does not show the whole year")
    return Timing(*(end - start for start, end in zip(before, after, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 100), metavar="N")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL, in place of SQLite")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        database_url = f"sqlite:///{folder}/year.db"
        if options.postgres:
            database_url = stack.enter_context(running_postgres()).new_database()
        store_year(database_url, folder)
        browser = stack.enter_context(running_chromium())
        server = stack.enter_context(serving(folder, database_url=database_url))
        # The saving is worked out once, in the background, and is not the page's work.
        year = f"/sites/{DEMO_SITE}/summary?since=2025-01-01&until=2026-01-01"
        wait_until(lambda: "saving_pending" not in server.client.get(year, timeout=120).text)
        first, later = zip(*(visits(browser, server) for _ in range(options.runs)), strict=True)
    print(f"| Median of {options.runs} | Until drawn, s | Browser's CPU, s | Service's CPU, s |")
    print("|---|---|---|---|")
    for name, timings in (("First visit", first), ("From another view", later)):
        medians = (f"{statistics.median(column):.2f}" for column in zip(*timings, strict=True))
        print("|", " | ".join([name, *medians]), "|")
    return int(statistics.median(timing.wall_s for timing in first) > TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
