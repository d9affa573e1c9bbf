"""Train, serve and score each site folder with default settings: `python -m benchmarks FOLDER...`.

It trains on days 1 to 20 of each month and scores the later days of the chosen months.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from benchmarks import capacity, forecasts, schedules, training_cost
from benchmarks.case import Case, Figures
from benchmarks.postgres import running_postgres

PARTS = ["capacity", "long-history", "forecasts"]


def measure(case: Case, months: list[int], parts: list[str]) -> Figures:
    trained = training_cost.train(case)
    figures, bodies = schedules.judge(case, months)
    figures |= trained
    if "capacity" in parts:
        with running_postgres() as postgres:
            figures |= capacity.throughput(case, bodies, postgres) | capacity.many_sites(case, bodies)
    if "long-history" in parts:
        figures |= training_cost.train_on_more_rows(case, trained)
    if "forecasts" in parts:
        figures |= forecasts.what_if(case, months)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with a site.toml and a history.csv")
    parser.add_argument("--months", type=int, nargs="+", default=[1, 3, 5, 8, 10, 12])
    parser.add_argument("--skip", nargs="+", choices=PARTS, default=[])
    arguments = parser.parse_args()
    parts, results = [part for part in PARTS if part not in arguments.skip], {}
    for folder in arguments.folders:
        with tempfile.TemporaryDirectory() as scratch:
            results[folder.name] = measure(Case(folder, Path(scratch)), arguments.months, parts)
        print(folder.name, results[folder.name], file=sys.stderr)
    table = pd.DataFrame(results)
    print(table.to_string(float_format=lambda figure: f"{figure:.{2 if abs(figure) < 100 else 0}f}"))
    print(f"Geometric mean of regret ÷ MPC's: {geometric_mean(table.iloc[0].clip(lower=1e-3)):.2f}")


if __name__ == "__main__":
    main()
