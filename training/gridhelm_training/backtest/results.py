"""A policy's steps as a table, and the figures that sum it up."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import rainflow

from gridhelm.plant.decision import Costs
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm_training.closed_loop import Step
from gridhelm_training.dqn.rewards import reward

BOUND = "bound"


@dataclass(frozen=True)
class BatteryUse:
    cycles: float
    """Rainflow cycles, each counted by its depth as a share of the capacity."""
    wear_cycles: float
    """The same, each counted by the square of its depth."""


@dataclass(frozen=True)
class Result:
    cost: float
    costs: Costs
    regret: float | None
    """Cost above the bound, if that was computed."""
    reward: float
    unbalance_kwh: float
    curtailed_kwh: float
    reserve_miss_kwh: float
    starts: int
    faults: int
    """Steps with a broken limit or avoidable unbalance."""
    batteries: dict[str, BatteryUse]
    median_ms: float
    p99_ms: float


@dataclass(frozen=True)
class Backtest:
    site: Site
    periods: list[tuple[pd.Timestamp, pd.Timestamp]]
    """The start and end of each stretch."""
    bound: float | None
    results: dict[str, Result]
    steps: dict[str, list[pd.DataFrame]]
    """By policy, a table like that of `step_table` for each stretch."""
    notes: list[str] = field(default_factory=list)
    """What a reader must know before trusting the figures."""

    @property
    def days(self) -> float:
        return sum((end - start) / pd.Timedelta(days=1) for start, end in self.periods)


def step_table(site: Site, steps: Iterable[Step], times: pd.DatetimeIndex) -> pd.DataFrame:
    """A row a step. An asset's columns are `power_kw:NAME` and, for a battery, `soc_after:NAME`."""
    return pd.DataFrame([_step_row(site, taken) for taken in steps], times.rename("timestamp"))


def _step_row(site: Site, taken: Step) -> dict[str, float]:
    state, decision, outcome = taken.state, taken.decision, taken.outcome
    running = [name for name, point in decision.generators.items() if point.on]
    return {
        **dict(zip(SERIES, state.readings, strict=True)),
        "pv_used_kw": decision.pv_kw,
        "grid_kw": decision.grid_kw,
        **{f"power_kw:{name}": point.power_kw for name, point in decision.generators.items()},
        **{f"power_kw:{name}": power_kw for name, power_kw in decision.battery_kw.items()},
        **{f"soc_after:{name}": battery.soc for name, battery in outcome.after.batteries.items()},
        "unbalance_kw": outcome.unbalance_kw,
        "curtailed_kw": outcome.curtailed_kw,
        "reserve_miss_kw": outcome.reserve_miss_kw,
        "starts": sum(not state.generators[name].on for name in running),
        "cost": outcome.costs.total,
        **{f"cost_{part}": cost for part, cost in outcome.costs},
        "reward": reward(site, outcome),
        "fault": int(bool(outcome.faults)),
        "decision_ms": 1e3 * taken.seconds,
    }


def sum_up(site: Site, stretches: list[pd.DataFrame], bound: float | None) -> Result:
    steps = pd.concat(stretches)
    totals: dict[str, float] = {str(name): float(total) for name, total in steps.sum().items()}
    return Result(
        cost=totals["cost"],
        costs=Costs(**{part: totals[f"cost_{part}"] for part in Costs.model_fields}),
        regret=None if bound is None else totals["cost"] - bound,
        reward=totals["reward"],
        unbalance_kwh=float(steps["unbalance_kw"].abs().sum()) * site.step_hours,
        curtailed_kwh=totals["curtailed_kw"] * site.step_hours,
        reserve_miss_kwh=totals["reserve_miss_kw"] * site.step_hours,
        starts=int(totals["starts"]),
        faults=int(totals["fault"]),
        batteries={
            b.name: battery_use([b.soc_min, *table[f"soc_after:{b.name}"]] for table in stretches)
            for b in site.batteries
        },
        median_ms=float(steps["decision_ms"].median()),
        p99_ms=float(steps["decision_ms"].quantile(0.99)),
    )


def battery_use(soc_paths: Iterable[list[float]]) -> BatteryUse:
    # rainflow finds no half cycle in a path of two points, so the last is given twice.
    counted = [cycle for path in soc_paths for cycle in rainflow.count_cycles([*path, path[-1]])]
    depths, counts = np.array(counted, float).reshape(-1, 2).T
    return BatteryUse(cycles=float(counts @ depths), wear_cycles=float(counts @ depths**2))
