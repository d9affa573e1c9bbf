"""The owner's bill on days that training never saw, beside MPC, the plain rules and the bound."""

import math

from joblib import cpu_count

from benchmarks.case import Case, Figures
from gridhelm_training.backtest.owner import NO_BATTERY, REFERENCES, SELF_CONSUMPTION, savings
from gridhelm_training.backtest.policies import DAY_ONE, named_policies
from gridhelm_training.backtest.run import Trial, backtest
from gridhelm_training.closed_loop import model_policy
from gridhelm_training.ems import REALISTIC

MPC_SOLVE = "MPC's median solve, ms"


def judge(case: Case, stretches: list[range]) -> Figures:
    model, kinds = case.model, ["model", DAY_ONE, NO_BATTERY, SELF_CONSUMPTION, "mpc"]
    trials = named_policies(case.site, [model], kinds, REALISTIC)
    trials["exact"] = Trial(model_policy(model.dispatcher))
    found = backtest(case.timeline, trials, stretches, workers=cpu_count())
    ours, day_one, exact, mpc = (found.results[name] for name in (model.version, DAY_ONE, "exact", "mpc"))
    compared = {"trained": ours, "day one": day_one, "trained, exact readings": exact}
    return {
        "days scored": found.days,
        "bill, trained": ours.bill,
        "bill, day one": day_one.bill,
        "bill, MPC": mpc.bill,
        **{f"bill, {REFERENCES[name]}": found.results[name].bill for name in savings(found)},
        **{
            f"saving against {REFERENCES[name]}, %": math.nan if saving.percent is None else saving.percent
            for name, saving in savings(found).items()
        },
        **{
            f"regret ÷ MPC's, {name}": (result.regret or 0.0) / (mpc.regret or math.nan)
            for name, result in compared.items()
        },
        "orders a day": ours.orders_per_day or 0.0,
        "generator starts": ours.starts,
        "takeovers": ours.takeovers,
        "faults": sum(result.faults for result in compared.values()),
        MPC_SOLVE: mpc.median_ms,
    }
