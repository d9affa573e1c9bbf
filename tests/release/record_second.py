"""How `recorded/second` was made, from synthetic readings. Like the first, it never changes.

PYTHONPATH=CHECKOUT_OF_133b953/app:CHECKOUT_OF_133b953/training python -m tests.release.record_second
"""

import json
import tempfile
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from gridhelm.plant.synthetic import synthetic_readings
from tests.release.ems import SECOND, Ems, history_file
from tests.release.recording import Recorder, history_lines, later, shown, write_lines

START = datetime(2026, 3, 19, 22, tzinfo=UTC)
"""The week that is played ends with April, and so with a billing period."""
FILES, LEARNED_HOURS = SECOND.files, 24 * SECOND.learned_days
HOURS = LEARNED_HOURS + 24 * 7
SEEDS = {"mill": 0, "depot": 0, "clinic": 1}
"""With these, and those of the histories, validation keeps all that was learned."""


def at(hour: float) -> str:
    return (START + timedelta(hours=int(hour))).isoformat()


def write_files() -> None:
    """Only the clinic's history has outages."""
    write_lines(FILES / "mill.csv", history_lines(START, 60, synthetic_readings(START, HOURS, seed=13)))
    rng, lines = np.random.default_rng(0), history_lines(START, 60, synthetic_readings(START, HOURS, seed=12))
    write_lines(FILES / "history.csv", lines)
    available = np.ones(HOURS, int)
    for day in range(1, HOURS // 24, 3):
        first = 24 * day + rng.integers(17, 21)
        available[first : first + rng.integers(2, 5)] = 0
    cells = zip(lines, ["grid_available", *available], strict=True)
    write_lines(FILES / "clinic.csv", [f"{line},{cell}" for line, cell in cells])
    jobs = ["name,start,deadline,energy_kwh"]
    for day in range(HOURS // 24 - 1):
        for name, hour, hours, most_kwh in (("van", 9, 6, 150), ("bus", 18, 11, 700)):
            start = 24 * day + hour + rng.integers(3)
            jobs.append(f"{name},{at(start)},{at(start + hours)},{rng.uniform(0.4, 1) * most_kwh:.0f}")
    write_lines(FILES / "jobs.csv", jobs)


def jobs_option(site: str, path: Path = FILES / "jobs.csv") -> list:
    return ["--jobs", path] if site == "depot" else []


def make_registry(recorder: Recorder) -> None:
    history, jobs = recorder.scratch / "learned.csv", recorder.scratch / "jobs.csv"
    write_lines(jobs, (FILES / "jobs.csv").read_text().splitlines()[: 2 * SECOND.learned_days])
    for site, seed in SEEDS.items():
        write_lines(history, history_file(SECOND, site).read_text().splitlines()[: 1 + LEARNED_HOURS])
        options = ["--preset", "quick", "--seed", str(seed), "--registry", recorder.registry]
        recorder.run("train", FILES / f"{site}.toml", history, *jobs_option(site, jobs), *options)
    recorder.run("sites", "update", FILES / "kiosk.toml", "--new", "--registry", recorder.registry)


def meters(client, hours: dict[str, float]) -> list[dict]:
    """What a dry run of each site is told of its meter, so long after the week began."""
    found = []
    for site, hour in hours.items():
        ems = Ems(SECOND, client, site)
        readings = later(ems.week[0], round(3600 * hour))
        found.append({"request": ems.request(readings), **ems.call(readings, dry_run=True)["demand_meter"]})
    return found


def make_decisions(recorder: Recorder, client, database_url: str) -> dict:
    mill, depot, clinic, kiosk = (Ems(SECOND, client, site) for site in (*SEEDS, "kiosk"))
    # These set peaks, and are pruned.
    for ems in (mill, kiosk):
        for readings in ems.week[8:11]:
            ems.step(readings | {"load_kw": readings["load_kw"] + 250})
    # The grid meter, calls inside a step, a correction, and a sent peak.
    for seconds, load_kw in ((0, 430), (1200, 470), (2400, 800), (2400, 450)):
        mill.call(later(mill.week[81], seconds) | {"load_kw": load_kw, "grid": {"power_kw": load_kw - 20}})
    mill.step(mill.week[82] | {"grid": {"peak_kw": {"morning": 410}}})
    mill.step(mill.week[83])
    # Jobs, a forecast, an announced limit, a job that is missed, and the turn of the month.
    forecast = [{key: each[key] for key in ("timestamp", "import_price")} for each in depot.week[140:152]]
    cap = {
        "from": at(LEARNED_HOURS + 143),
        "until": at(LEARNED_HOURS + 146),
        "grid": {"import_limit_kw": 600},
    }
    for readings in depot.week[138:143]:
        depot.step(readings | {"forecast": forecast, "limits_ahead": [cap]})
    depot.jobs = {"van": {"energy_kwh": 80, "deadline": at(HOURS)}}
    depot.step(depot.week[-1])
    depot.step(later(depot.week[-1], 3600))
    depot.call(later(depot.week[-1], 4800) | {"grid": {"interval_kwh": 40}}, {"Idempotency-Key": "stored"})
    # An outage that is announced, and then comes.
    first = next(hour for hour, readings in enumerate(clinic.week) if "grid" in readings and hour > 48)
    outage = {"from": at(LEARNED_HOURS + first), "until": at(LEARNED_HOURS + first + 2)}
    for readings in clinic.week[first - 2 : first + 2]:
        clinic.step(readings | {"limits_ahead": [outage | {"grid": {"available": False}}]})
    recorder.run("prune", "--before", at(LEARNED_HOURS + 24), "--yes", "--database-url", database_url)
    return shown(client, SEEDS) | {"meters": meters(client, {"mill": 90, "depot": 169.4, "kiosk": 2000})}


def make_spooled(client) -> dict:
    """They raise the month's peak."""
    mill = Ems(SECOND, client, "mill")
    calls = enumerate(readings | {"load_kw": 780, "pv_kw": 0} for readings in mill.week[115:118])
    spooled = [mill.call(readings, {"Idempotency-Key": f"spooled-{n}"}) for n, readings in calls]
    return {"spooled": spooled, "meters_after_spool": meters(client, {"mill": 120})}


def baselines(recorder: Recorder, site: str) -> dict:
    """Of the same week, from the same empty batteries. Unlike the service, MPC knows the week before."""
    figures = recorder.scratch / "backtest.json"
    files = [FILES / f"{site}.toml", history_file(SECOND, site), *jobs_option(site)]
    policies = [f"--policy={name}" for name in ("myopic", "mpc", "bound")]
    recorder.run(
        "backtest", *files, *policies, "--since", at(LEARNED_HOURS), "--workers=1", "--json", figures
    )
    found = json.loads(figures.read_text())
    return {"bound": found["bound"]} | {name: each["cost"] for name, each in found["policies"].items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(SECOND, "gridhelm", Path(scratch))
        write_files()
        make_registry(recorder)
        recorder.record_databases(partial(make_decisions, recorder), make_spooled)
        recorder.write_costs(
            {
                f"{site}/{version}": {"model": ems.cost_of_week(version)} | baselines(recorder, site)
                for site, version, ems in recorder.each_model()
            }
        )
