"""How fast the service answers, and what a site holds: `python -m benchmarks.speed [FOLDER...]`.

An EMS calls three times a step, in closed loop. Its first week is not timed, so that the site has a past.
Then copies of the site call at once across a midnight. Without folders it makes up three sites.
"""

import argparse
import shutil
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks import capacity, latency, synthetic_sites, training_cost
from benchmarks.case import Case, Figures, print_table
from gridhelm_training.baselines import mpc_policy
from gridhelm_training.closed_loop import play
from gridhelm_training.ems import REALISTIC

MONTH = 4
MPC_SOLVES = 24


def measure(case: Case, arguments: argparse.Namespace) -> Figures:
    site, trained = case.site, {}
    if arguments.registry:
        shutil.copytree(arguments.registry / site.name, case.registry / site.name)
    elif arguments.untrained:
        case.register_site()
    else:
        trained = training_cost.train(case)
    start, warm_up = case.scored_stretches([MONTH])[0].start, arguments.warm_up_days * site.steps_per_day
    timed = range(start + warm_up, start + warm_up + arguments.days * site.steps_per_day + 1)
    caller, _ = latency.call_service(case, [range(start, timed.stop)], REALISTIC, plan=True)
    figures = caller.figures(1 + warm_up * REALISTIC.calls_per_step)
    solves = islice(play(mpc_policy(site), case.timeline, [timed]), MPC_SOLVES)
    mpc_ms = 1e3 * median(step.seconds for step in solves)
    figures["first call ÷ MPC's solve"] = figures["first call, ms"] / mpc_ms
    if arguments.copies > 1:
        figures |= capacity.many_sites(case, caller, arguments.copies)
    return figures | trained


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*", help="each with a site.toml and a history.csv")
    parser.add_argument("--days", type=int, default=3, help="that are timed")
    parser.add_argument("--warm-up-days", type=int, default=7)
    parser.add_argument("--copies", type=int, default=capacity.SITES, help="that call at once; 0 for none")
    model = parser.add_mutually_exclusive_group()
    model.add_argument("--registry", type=Path, help="serve its models, and train none")
    model.add_argument("--untrained", action="store_true", help="serve no model")
    arguments, results = parser.parse_args(), {}
    for case in synthetic_sites.cases(arguments.folders):
        results[case.folder.name] = measure(case, arguments)
    print_table(results)
    print(f"\n{latency.BARE_MEANS}")


if __name__ == "__main__":
    main()
