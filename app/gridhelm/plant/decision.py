"""A decision, and what comes of it."""

from dataclasses import dataclass

from pydantic import Field

from gridhelm.assets import COST_PARTS
from gridhelm.assets.generator import GeneratorSetPoint
from gridhelm.assets.records import Notice, Record
from gridhelm.plant.state import State

__all__ = ["PENALTIES", "Costs", "Decision", "GeneratorSetPoint", "Notice", "Outcome"]


class Decision(Record):
    """Positive power feeds the bus."""

    generators: dict[str, GeneratorSetPoint] = Field(default_factory=dict)
    battery_kw: dict[str, float] = Field(default_factory=dict)
    grid_kw: float
    pv_kw: float
    flexible_kw: dict[str, float] = Field(default_factory=dict)
    """The mean that each load with a job draws, as a positive number."""
    heat_kw: dict[str, float] = Field(default_factory=dict)
    """The same for each heat store's unit."""


PENALTIES = tuple(part.name for part in COST_PARTS if not part.is_paid)
"""The parts of `Costs` that put a price on a failure, and that nobody pays."""


class Costs(Record):
    """One step's cost by part, in the site's currency. What is earned is negative.

    `starts`, `demand` and `missed_jobs` are one-off. The other parts accrue by the hour.
    """

    fuel: float = 0.0
    starts: float = 0.0
    grid: float = 0.0
    wear: float = 0.0
    unbalance: float = 0.0
    demand: float = 0.0
    missed_jobs: float = 0.0
    discomfort: float = 0.0
    demand_response: float = 0.0

    @property
    def total(self) -> float:
        return float(sum(vars(self).values()))

    @property
    def penalties(self) -> float:
        return float(sum(getattr(self, part) for part in PENALTIES))

    @property
    def paid(self) -> float:
        return float(sum(cost for part, cost in vars(self).items() if part not in PENALTIES))


@dataclass(frozen=True, slots=True)
class Outcome:
    after: State
    """The plant and its clock at the end; the readings are still this step's."""
    costs: Costs
    unbalance_kw: float
    """Above 0 is unserved load, below 0 a surplus."""
    curtailed_kw: float
    reserve_miss_kw: float
    faults: list[str]
    """Broken limits and avoidable unbalance. A decision with any must not reach the plant."""
