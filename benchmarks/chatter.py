"""Whether noise makes orders and generators flap: `python -m benchmarks.chatter [FOLDER...]`.

The EMS calls each minute, once with exact readings and once with 4% noise. Without folders it makes up a home
and an island whose diesels have no timers. No model decides unless `--train` is given.
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from benchmarks import training_cost
from benchmarks.case import Case, Figures, print_table
from benchmarks.synthetic_sites import cases
from gridhelm_training.backtest.run import Trial, backtest
from gridhelm_training.closed_loop import day_one_policy, model_policy
from gridhelm_training.ems import REALISTIC, Ems

MONTH = 4


def measure(case: Case, days: int, train: bool) -> Figures:
    if train:
        training_cost.train(case)
    quiet = Ems(calls_per_step=case.site.step_minutes)
    trials = {
        name: Trial(model_policy(case.model.dispatcher) if train else day_one_policy(case.site), ems)
        for name, ems in {"no noise": quiet, "noise": replace(quiet, noise=REALISTIC.noise)}.items()
    }
    rows = case.scored_stretches([MONTH])[0][: days * case.site.steps_per_day]
    results = backtest(case.timeline, trials, [rows], bound=False, workers=cpu_count()).results
    figures = {f"orders a day, {name}": result.orders_per_day or 0.0 for name, result in results.items()}
    figures |= {f"bill, {name}": result.bill for name, result in results.items()}
    if case.site.generators:
        without, noisy = (result.starts for result in results.values())
        figures |= {f"generator starts, {name}": result.starts for name, result in results.items()}
        figures["starts, noise ÷ no noise"] = noisy / without if without else math.nan
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chatter", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="each with a site.toml and a history.csv")
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--train", action="store_true")
    arguments, results = parser.parse_args(), {}
    for case in cases(arguments.folders, ["home", "island"]):
        results[case.folder.name] = measure(case, arguments.days, arguments.train)
    print_table(results)


if __name__ == "__main__":
    main()
