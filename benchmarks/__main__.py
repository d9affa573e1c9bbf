"""Train, backtest and serve sites with default settings: `python -m benchmarks [FOLDER...]`.

Without folders it makes up a home, a business and an island. It trains on days 1 to 20 of each month, or
under a demand charge on the odd months, and scores what that leaves of the chosen months.
"""

import argparse
from pathlib import Path

from benchmarks import bills, capacity, forecasts, latency, synthetic_sites, training_cost
from benchmarks.case import Case, Figures, print_table
from benchmarks.postgres import running_postgres
from gridhelm_training.ems import REALISTIC

EXTRAS = ["capacity", "long-history", "forecasts"]
TIMED_CALLS = 600
METHOD = f"""
gridhelm runs with {REALISTIC}, and local control follows its orders.
MPC (24 hours ahead) and the plain rules have exact readings. "Day one" is gridhelm with no model.
Regret is the cost above the best schedule possible with perfect foresight, so "÷ MPC's" below 1 beats MPC.
{latency.BARE_MEANS}"""


def measure(case: Case, arguments: argparse.Namespace) -> Figures:
    stretches = case.scored_stretches(arguments.months)
    if case.site.generators:
        stretches = [rows[: arguments.generator_days * case.site.steps_per_day] for rows in stretches]
    trained = training_cost.train(case, arguments.set)
    figures = bills.judge(case, stretches)
    calls = capacity.MOST_REQUESTS if "capacity" in arguments.also else TIMED_CALLS
    caller, _ = latency.call_service(case, stretches, REALISTIC, calls)
    figures |= caller.figures()
    figures["first call ÷ MPC's solve"] = figures["first call, ms"] / figures[bills.MPC_SOLVE]
    figures |= trained
    if "capacity" in arguments.also:
        with running_postgres() as postgres:
            figures |= capacity.throughput(case, caller.bodies, postgres)
        figures |= capacity.many_sites(case, caller)
    if "long-history" in arguments.also:
        figures |= training_cost.train_on_more_rows(case, trained, arguments.set)
    if "forecasts" in arguments.also:
        figures |= forecasts.what_if(case, stretches)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="each with a site.toml and a history.csv")
    parser.add_argument("--months", type=int, nargs="+", default=[4, 10])
    slow = "days to score of each month on a site with generators, where MPC takes up to 1 s a step"
    parser.add_argument("--generator-days", type=int, default=4, choices=range(1, 32), metavar="N", help=slow)
    parser.add_argument("--also", nargs="+", choices=EXTRAS, default=[])
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="as in `gridhelm train`")
    arguments, results = parser.parse_args(), {}
    for case in synthetic_sites.cases(arguments.folders):
        results[case.folder.name] = measure(case, arguments)
    print_table(results)
    print(METHOD)


if __name__ == "__main__":
    main()
