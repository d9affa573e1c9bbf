"""The plant at one moment: readings, the state of each asset, and live limits."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from gridhelm.plant.site import Fraction, Kw, Site

SERIES = ("load_kw", "pv_kw", "import_price", "export_price")
"""What the site does not control, in the column order of every array of readings."""


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class GeneratorState(Record):
    on: bool
    power_kw: float = Field(description="Measured output, kW")
    minutes_in_state: float = Field(1e9, ge=0, description="Since the last start or stop")
    available: bool = True
    max_kw: Kw | None = None


class BatteryState(Record):
    soc: Fraction = Field(description="State of charge, a fraction of 1")
    available: bool = Field(True, description="False holds the battery at 0 kW")
    charge_limit_kw: Kw | None = Field(None, description="Live limit at the AC bus, kW")
    discharge_limit_kw: Kw | None = Field(None, description="Live limit at the AC bus, kW")
    soc_min: Fraction | None = Field(None, description="Live floor; only tightens the site's")
    soc_max: Fraction | None = Field(None, description="Live ceiling; only tightens the site's")
    state_of_health: Annotated[float, Field(ge=0.01, le=1)] = Field(1.0, description="Share of capacity left")


class GridState(Record):
    available: bool = Field(True, description="False during an outage")
    import_limit_kw: Kw | None = Field(None, description="Live limit, kW")
    export_limit_kw: Kw | None = Field(None, description="Live limit, kW, as a positive number")


class State(Record):
    """Holds every asset of its site. Prices are 0 on an islanded site."""

    load_kw: float = 0.0
    pv_kw: float = Field(0.0, ge=0)
    import_price: float = 0.0
    export_price: float = 0.0
    generators: dict[str, GeneratorState] = {}
    batteries: dict[str, BatteryState] = {}
    grid: GridState = GridState()

    @property
    def readings(self) -> tuple[float, float, float, float]:
        return self.load_kw, self.pv_kw, self.import_price, self.export_price

    def with_readings(self, readings: "list[float] | tuple[float, ...]") -> "State":
        return self.model_copy(update=dict(zip(SERIES, readings, strict=True)))


def cold_state(site: Site) -> State:
    """Batteries empty, generators off and free to start."""
    return State(
        generators={g.name: GeneratorState(on=False, power_kw=0.0) for g in site.generators},
        batteries={b.name: BatteryState(soc=b.soc_min) for b in site.batteries},
    )
