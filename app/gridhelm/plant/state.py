"""The plant at one moment: readings, the state of each asset, and live limits."""

from pydantic import Field

from gridhelm.assets import KINDS
from gridhelm.assets.battery import BatteryState
from gridhelm.assets.generator import GeneratorState
from gridhelm.assets.grid import GridState
from gridhelm.assets.kind import Series
from gridhelm.assets.records import Record
from gridhelm.plant.site import Site

__all__ = ["SERIES", "BatteryState", "GeneratorState", "GridState", "Record", "Series", "State", "cold_state"]

SERIES = Series._fields
"""The column order of every array of readings. `Series(*array.T)` gives the columns their names."""


class State(Record):
    """Holds every asset of its site. Prices are 0 on an islanded site."""

    load_kw: float = 0.0
    pv_kw: float = Field(0.0, ge=0)
    import_price: float = 0.0
    export_price: float = 0.0
    generators: dict[str, GeneratorState] = Field(default_factory=dict)
    batteries: dict[str, BatteryState] = Field(default_factory=dict)
    grid: GridState = GridState()

    @property
    def readings(self) -> tuple[float, float, float, float]:
        return self.load_kw, self.pv_kw, self.import_price, self.export_price

    def with_readings(self, readings: "list[float] | tuple[float, ...]") -> "State":
        return self.model_copy(update=dict(zip(SERIES, readings, strict=True)))


def cold_state(site: Site) -> State:
    """Batteries empty, generators off and free to start."""
    return State(**{name: value for kind in KINDS for name, value in kind.cold(site).items()})
