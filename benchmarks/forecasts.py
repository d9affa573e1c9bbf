"""The trained model under forecasts and price levels that it never met, beside MPC under the same."""

from dataclasses import replace

from benchmarks.case import Case, Figures
from gridhelm_training.backtest.run import BOUND_SOLVE_LIMITS
from gridhelm_training.backtest.what_if import with_forecasts
from gridhelm_training.baselines import mpc_policy, perfect_foresight_bound
from gridhelm_training.closed_loop import model_policy, score

PV_FORECAST_ERROR = 0.1


def what_if(case: Case, stretches: list[range]) -> Figures:
    site, usual, ours = case.site, case.timeline, model_policy(case.model.dispatcher)
    timelines = {
        "as usual": usual,
        "PV forecast": with_forecasts(usual, {"pv_kw": PV_FORECAST_ERROR}, seed=0),
        "prices × 2": replace(usual, values=usual.values * [1, 1, 2, 2]),
        "prices ÷ 2": replace(usual, values=usual.values * [1, 1, 0.5, 0.5]),
    }
    if site.grid and site.grid.day_ahead_prices:
        silent = site.grid.model_copy(update={"day_ahead_prices": False})
        timelines["prices not sent"] = replace(usual, site=site.model_copy(update={"grid": silent}))
    figures = {}
    for name, timeline in timelines.items():
        bound = perfect_foresight_bound(timeline, stretches, BOUND_SOLVE_LIMITS)
        for whose, policy in {"our": ours, "MPC's": mpc_policy(site)}.items():
            figures[f"{name}: {whose} regret"] = score(policy, timeline, stretches).cost - bound
    return figures
