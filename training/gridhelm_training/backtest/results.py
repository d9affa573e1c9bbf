"""A policy's steps as a table, and the figures that sum it up."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import rainflow

from gridhelm.plant.decision import Costs
from gridhelm.plant.site import Site
from gridhelm.plant.state import cold_state
from gridhelm.runtime.held_energy import held_kwh, worth
from gridhelm_training.backtest.bill import FLOORS, Table, monthly_bill, peaks_kw

BOUND = "bound"


@dataclass(frozen=True)
class BatteryUse:
    cycles: float
    """Rainflow cycles, each counted by its depth as a share of the capacity."""
    wear_cycles: float
    """The same, each counted by the square of its depth."""


@dataclass(frozen=True)
class Result:
    bill: float
    """Money: the cost without its penalties, and with the demand charges' floors, which no policy changes."""
    stored_value: float
    """The worth of the energy that batteries and other stores gained, less that of what jobs missed."""
    months: Table
    """The bill and the penalties, by month and then by part."""
    peaks_kw: Table
    """By demand charge, then by period."""
    ems: str
    """How the policy was called."""
    cost: float
    costs: Costs
    regret: float | None
    """Cost above the bound, if that was computed."""
    reward: float
    unbalance_kwh: float
    curtailed_kwh: float
    reserve_miss_kwh: float
    missed_kwh: float
    """What jobs were still owed at their deadlines."""
    degree_hours: dict[str, float]
    """By heat store: how far and how long it was outside its band."""
    starts: int
    orders_per_day: float | None
    """None for a policy that gives set-points and no standing order."""
    takeovers: int
    """Calls whose order could not keep the balance, so that the plant's own control took over."""
    faults: int
    """Steps with a broken limit or avoidable unbalance."""
    batteries: dict[str, BatteryUse]
    median_ms: float
    p99_ms: float

    def part(self, name: str) -> float:
        return sum(parts.get(name, 0.0) for parts in self.months.values())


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
    trained_on: dict[str, float] = field(default_factory=dict)
    """By model, the share of the steps that it learned from."""

    @property
    def days(self) -> float:
        return sum((end - start) / pd.Timedelta(days=1) for start, end in self.periods)


def sum_up(site: Site, runs: list[pd.DataFrame], bound: float | None, ems: str) -> Result:
    steps, cold = pd.concat(runs), cold_state(site).batteries
    months = monthly_bill(site, steps)
    totals: dict[str, float] = {str(name): float(total) for name, total in steps.sum().items()}
    costs = Costs(**{part: totals[f"cost_{part}"] for part in Costs.model_fields})
    gained_kwh = {name: totals[f"gained_kwh:{name}"] for name in held_kwh(site, cold_state(site))}
    # What jobs with no deadline did not get counts at the worth that they name.
    forgone = costs.missed_jobs - site.unbalance_cost_per_kwh * totals["missed_kwh"]
    return Result(
        bill=costs.paid + sum(parts[FLOORS] for parts in months.values()),
        stored_value=worth(
            site, gained_kwh | {"": -totals["missed_kwh"]}, float(steps["import_price"].mean())
        )
        - forgone,
        months=months,
        peaks_kw=peaks_kw(site, steps),
        ems=ems,
        cost=totals["cost"],
        costs=costs,
        regret=None if bound is None else totals["cost"] - bound,
        reward=totals["reward"],
        unbalance_kwh=totals["unbalance_kwh"],
        curtailed_kwh=totals["curtailed_kw"] * site.step_hours,
        reserve_miss_kwh=totals["reserve_miss_kw"] * site.step_hours,
        missed_kwh=totals["missed_kwh"],
        degree_hours={store.name: totals[f"degree_hours:{store.name}"] for store in site.heat_stores},
        starts=int(totals["starts"]),
        orders_per_day=totals["orders"] * site.steps_per_day / len(steps) if "orders" in totals else None,
        takeovers=int(totals["takeovers"]),
        faults=int(totals["fault"]),
        batteries={
            b.name: battery_use([cold[b.name].soc, *table[f"soc_after:{b.name}"]] for table in runs)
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
