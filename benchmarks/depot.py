"""A made-up depot of chargers behind a tight link: `python -m benchmarks.depot`.

Vans come back through the afternoon and leave early. The link carries under a quarter of what the chargers
could draw. The service decides over HTTP, with no model unless `--train` is given.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import latency, training_cost
from benchmarks.case import Case, Figures, print_table
from benchmarks.synthetic_sites import Year
from gridhelm.plant.site_file import read_site
from gridhelm_training.backtest.run import BOUND_SOLVE_LIMITS
from gridhelm_training.baselines import charge_on_arrival_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import Step, play
from gridhelm_training.ems import EXACT
from gridhelm_training.history import write_history

DAYS = 90
FIRST_SCORED = "2025-03-21 12:00Z"
LINK_KW_PER_CHARGER = 2.6
LOAD_KW_PER_CHARGER = 0.3
CHARGER_KW = 11.0
SITE = """
name = "depot"
timezone = "UTC"
step_minutes = 15
unbalance_cost_per_kwh = 5

[grid]
import_limit_kw = {link_kw}
export_limit_kw = 0
day_ahead_prices = true
"""
CHARGER = """
[[flexible_loads]]
name = "charger-{number}"
min_kw = 1.4
max_kw = {max_kw}
"""


def make_depot(folder: Path, chargers: int) -> None:
    tables = [CHARGER.format(number=number, max_kw=CHARGER_KW) for number in range(chargers)]
    (folder / "site.toml").write_text(SITE.format(link_kw=LINK_KW_PER_CHARGER * chargers) + "".join(tables))
    site = read_site(folder / "site.toml")
    year = Year(site, DAYS, seed=0)
    series = {
        "load_kw": year.series("load_kw", LOAD_KW_PER_CHARGER * chargers),
        "import_price": 0.1 + year.series("import_price", 0.12),
    }
    write_history(pd.DataFrame(series, year.index).round(5), folder / "history.csv")
    days = year.index[:: site.steps_per_day]
    visits = pd.concat(_visits(load.name, days, year.rng) for load in site.flexible_loads)
    visits.to_csv(folder / "jobs.csv", index=False)


def _visits(name: str, days: pd.DatetimeIndex, rng: np.random.Generator) -> pd.DataFrame:
    """One a day. A fifth of the vans go out again the same evening."""
    arrives_h = rng.normal(17, 1.5, len(days)).clip(13, 22)
    stays_h = np.where(rng.random(len(days)) < 0.2, rng.uniform(2, 5, len(days)), 30 - arrives_h)
    stays_h += rng.uniform(0, 1.5, len(days))
    start = days + pd.to_timedelta(arrives_h, unit="h")
    return pd.DataFrame(
        {
            "name": name,
            "start": start.floor("15min"),
            "deadline": (start + pd.to_timedelta(stays_h, unit="h")).ceil("15min"),
            "energy_kwh": np.minimum(rng.uniform(15, 50, len(days)), 0.8 * CHARGER_KW * stays_h).round(2),
        }
    )


def measure(case: Case, days: int, train: bool) -> Figures:
    site, timeline = case.site, case.timeline
    first = int(timeline.times().searchsorted(pd.Timestamp(FIRST_SCORED)))
    rows = range(first, first + days * site.steps_per_day)
    if train:
        training_cost.train(case)
    else:
        case.register_site()
    caller, ours = latency.call_service(case, [rows], EXACT, plan=True)
    on_arrival = list(play(charge_on_arrival_policy(site), timeline, [rows]))
    # With free energy, all that the bound pays for is what no schedule can deliver.
    free = replace(timeline, values=timeline.values * [1, 1, 0, 0])
    lost_kwh = perfect_foresight_bound(free, [rows], BOUND_SOLVE_LIMITS) / site.unbalance_cost_per_kwh
    asked_kwh = sum(job.energy_kwh for job in timeline.jobs_within(rows))

    def missed_percent(steps: list[Step]) -> float:
        missed_kwh = sum(step.missed_kwh for step in steps)
        return 100 * (missed_kwh - lost_kwh) / (asked_kwh - lost_kwh)

    return {
        "kWh asked": asked_kwh,
        "kWh that hindsight delivers": asked_kwh - lost_kwh,
        "missed, % of that": missed_percent(ours),
        "missed by charging on arrival, %": missed_percent(on_arrival),
        "cost": sum(step.outcome.costs.total for step in ours),
        "cost of charging on arrival": sum(step.outcome.costs.total for step in on_arrival),
        "faults": sum(len(step.outcome.faults) for step in ours),
        **caller.figures(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.depot", description=__doc__)
    parser.add_argument("--chargers", type=int, nargs="+", default=[10, 30, 100])
    parser.add_argument("--days", type=int, default=4, choices=range(1, 11))
    parser.add_argument("--train", action="store_true")
    arguments, results = parser.parse_args(), {}
    for chargers in arguments.chargers:
        with tempfile.TemporaryDirectory() as name:
            make_depot(Path(name), chargers)
            case = Case(Path(name), Path(name))
            results[f"{chargers} chargers"] = measure(case, arguments.days, arguments.train)
    print_table(results)
    print(f"\n{latency.BARE_MEANS}")


if __name__ == "__main__":
    main()
