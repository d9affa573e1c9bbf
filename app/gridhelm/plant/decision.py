"""A decision, and what comes of it."""

from dataclasses import dataclass

from pydantic import Field

from gridhelm.assets.generator import GeneratorSetPoint
from gridhelm.assets.records import Notice, Record
from gridhelm.plant.state import State

__all__ = ["Costs", "Decision", "GeneratorSetPoint", "Notice", "Outcome"]


class Decision(Record):
    """Positive power feeds the bus."""

    generators: dict[str, GeneratorSetPoint] = Field(default_factory=dict)
    battery_kw: dict[str, float] = Field(default_factory=dict)
    grid_kw: float
    pv_kw: float


class Costs(Record):
    """One step's cost by part, in the site's currency. Export earnings make `grid` negative."""

    fuel: float = 0.0
    starts: float = 0.0
    grid: float = 0.0
    wear: float = 0.0
    unbalance: float = 0.0

    @property
    def total(self) -> float:
        return float(sum(vars(self).values()))


@dataclass(frozen=True, slots=True)
class Outcome:
    after: State
    """The assets at the end of the step; readings and live limits are still this step's."""
    costs: Costs
    unbalance_kw: float
    """Above 0 is unserved load, below 0 a surplus."""
    curtailed_kw: float
    reserve_miss_kw: float
    faults: list[str]
    """Broken limits and avoidable unbalance. A decision with any must not reach the plant."""
