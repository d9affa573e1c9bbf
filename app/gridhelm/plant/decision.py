"""A decision, and what comes of it."""

from dataclasses import dataclass

from pydantic import Field

from gridhelm.plant.state import Record, State


class GeneratorSetPoint(Record):
    on: bool
    power_kw: float = Field(description="Target output, kW")


class Decision(Record):
    """Positive power feeds the bus."""

    generators: dict[str, GeneratorSetPoint]
    battery_kw: dict[str, float]
    grid_kw: float
    pv_kw: float


class Notice(Record):
    """A warning that goes out with a decision."""

    code: str
    message: str


class Costs(Record):
    """One step's cost by part, in the site's currency. Export earnings make `grid` negative."""

    fuel: float
    starts: float
    grid: float
    wear: float
    unbalance: float

    @property
    def total(self) -> float:
        return self.fuel + self.starts + self.grid + self.wear + self.unbalance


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
