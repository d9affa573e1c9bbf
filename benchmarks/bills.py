"""The owner's bill on days that training never saw, beside MPC, the plain rules and the bound."""

from joblib import cpu_count

from benchmarks.case import Case, Figures
from gridhelm_training.backtest.owner import REFERENCES, savings
from gridhelm_training.backtest.policies import DAY_ONE, named_policies
from gridhelm_training.backtest.run import Trial, backtest
from gridhelm_training.closed_loop import model_policy
from gridhelm_training.ems import REALISTIC

MPC_SOLVE = "MPC's median solve, ms"


def judge(case: Case, stretches: list[range]) -> Figures:
    model = case.model
    trials = named_policies(case.site, [model], ["model", DAY_ONE, *REFERENCES, "mpc"], REALISTIC)
    trials["exact"] = Trial(model_policy(model.dispatcher))
    found = backtest(case.timeline, trials, stretches, workers=cpu_count())
    ours, day_one, exact, mpc = (found.results[name] for name in (model.version, DAY_ONE, "exact", "mpc"))
    assert found.bound is not None
    compared = {"trained": ours, "day one": day_one, "trained, exact readings": exact}
    return {
        "days scored": found.days,
        "bill, trained": ours.bill,
        "bill, day one": day_one.bill,
        "bill, MPC": mpc.bill,
        **{
            f"saving against {REFERENCES[name]}, %": saving.percent
            for name, saving in savings(found).items()
            if saving.percent is not None
        },
        **{
            f"regret ÷ MPC's, {name}": (result.cost - found.bound) / (mpc.cost - found.bound)
            for name, result in compared.items()
        },
        "orders a day": ours.orders_per_day or 0.0,
        "faults": sum(result.faults for result in compared.values()),
        MPC_SOLVE: mpc.median_ms,
    }
