"""Train, serve and score each site folder with default settings: `python -m benchmarks FOLDER...`.

It trains on days 1 to 20 of each month and scores the later days of the chosen months.
"""

import argparse
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import geometric_mean

import pandas as pd

from benchmarks import capacity, schedules, training_cost
from benchmarks.case import Case, Figures
from tests.postgres import Postgres, running_postgres


def measure(case: Case, months: list[int], postgres: Postgres | None) -> Figures:
    trained = training_cost.train(case)
    figures, bodies = schedules.judge(case, months)
    figures |= trained
    if postgres:
        figures |= training_cost.train_on_more_rows(case, trained)
        figures |= capacity.throughput(case, bodies, postgres) | capacity.many_sites(case, bodies)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with a site.toml and a history.csv")
    parser.add_argument("--months", type=int, nargs="+", default=[2, 4, 6, 7, 9, 11])
    parser.add_argument("--no-scale", action="store_true", help="skip 10× rows, throughput and 100 sites")
    arguments = parser.parse_args()
    results = {}
    with nullcontext() if arguments.no_scale else running_postgres() as postgres:
        for folder in arguments.folders:
            with tempfile.TemporaryDirectory() as scratch:
                results[folder.name] = measure(Case(folder, Path(scratch)), arguments.months, postgres)
    table = pd.DataFrame(results)
    print(
        table.to_string(
            float_format=lambda figure: f"{figure:.{3 if figure < 1 else 1 if figure < 100 else 0}f}"
        )
    )
    print(f"Geometric mean of regret ÷ MPC's: {geometric_mean(table.iloc[0].clip(lower=1e-3)):.3f}")


if __name__ == "__main__":
    main()
