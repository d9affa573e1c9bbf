"""What to take from an export, and how to read it."""

import math
from dataclasses import dataclass
from typing import Literal

from gridhelm.assets.heat.store import OUTDOOR
from gridhelm.errors import InputError, suggestion
from gridhelm_training.history import COLUMNS, GRID_AVAILABLE, PRICES
from gridhelm_training.importing.options import ReadOptions

JOBS = "jobs"
Quantity = Literal["power", "energy", "price", "switch", "temperature"]
UNITS: dict[str, tuple[Quantity, float]] = {
    "W": ("power", 1e-3),
    "kW": ("power", 1.0),
    "MW": ("power", 1e3),
    "Wh": ("energy", 1e-3),
    "kWh": ("energy", 1.0),
    "MWh": ("energy", 1e3),
    "per_kWh": ("price", 1.0),
    "per_MWh": ("price", 1e-3),
    "C": ("temperature", 1.0),
    "": ("switch", 1.0),
}
QUANTITIES = {JOBS: ["energy"], GRID_AVAILABLE: ["switch"], OUTDOOR: ["temperature"]} | {
    name: ["price"] for name in PRICES
}


def known_unit(text: str) -> str | None:
    """As `UNITS` spells it."""
    return next((unit for unit in UNITS if unit.lower() == text.lower()), None)


@dataclass(frozen=True)
class ImportRequest(ReadOptions):
    """The options of `gridhelm import`."""

    series: str
    unit: str = ""
    columns: tuple[str, ...] = ()
    counter: bool = False
    factor: float = 1.0
    fee: float = 0.0
    shift_weeks: int = 0
    add: bool = False
    time_of_use: bool = False
    where: tuple[str, ...] = ()
    table: int | None = None
    max_gap_minutes: int = 120
    loads: tuple[str, ...] = ()
    force_unit: bool = False

    def __post_init__(self) -> None:
        if self.series not in (known := (*COLUMNS, OUTDOOR, JOBS)):
            raise InputError(
                f"--as: takes {', '.join(known)}, not {self.series!r}{suggestion(self.series, known)}"
            )
        fitting = self.fitting_units
        # A price's unit is never taken from the file, which may count in cents or in another currency.
        if (self.unit or self.is_price or self.series == OUTDOOR or self.force_unit) and known_unit(
            self.unit
        ) not in fitting:
            given = f"not {self.unit!r}" if self.unit else "so name one"
            raise InputError(f"--unit: {self.series} takes {', '.join(fitting) or 'none'}, {given}")
        if self.series in (JOBS, GRID_AVAILABLE) and (self.add or self.counter or self.factor != 1):
            raise InputError(f"--add, --counter and --factor are not for {self.series}")
        if self.shift_weeks if self.series == JOBS else self.loads:
            raise InputError("--load is for --as jobs only, and --shift-weeks for the other series")
        if self.counter and self.unit and self.quantity != "energy":
            raise InputError("--counter needs a unit of energy: Wh, kWh or MWh")
        if (self.fee or self.time_of_use) and not self.is_price:
            raise InputError("--fee and --time-of-use are for prices only")
        if not math.isfinite(self.factor + self.fee):
            raise InputError("--factor and --fee must be finite numbers")
        if self.time_of_use and (self.shift_weeks or len(self.columns) > 1):
            raise InputError("--time-of-use takes one --column and no --shift-weeks")

    @property
    def fitting_units(self) -> list[str]:
        quantities = QUANTITIES.get(self.series, ["power", "energy"])
        return [unit for unit, (quantity, _) in UNITS.items() if quantity in quantities]

    @property
    def is_price(self) -> bool:
        return self.series in PRICES

    @property
    def quantity(self) -> Quantity:
        return UNITS[str(known_unit(self.unit))][0]
