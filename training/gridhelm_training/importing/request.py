"""What to take from an export, and how to read it."""

import math
import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from gridhelm.plant.errors import InputError, suggestion
from gridhelm.plant.state import SERIES
from gridhelm_training.history import PRICES
from gridhelm_training.importing.clock import StampPosition
from gridhelm_training.importing.numbers import DecimalMark
from gridhelm_training.importing.stamps import DateOrder

Quantity = Literal["power", "energy", "price"]
UNITS: dict[str, tuple[Quantity, float]] = {
    "W": ("power", 1e-3),
    "kW": ("power", 1.0),
    "MW": ("power", 1e3),
    "Wh": ("energy", 1e-3),
    "kWh": ("energy", 1.0),
    "MWh": ("energy", 1e3),
    "per_kWh": ("price", 1.0),
    "per_MWh": ("price", 1e-3),
}


@dataclass(frozen=True)
class ImportRequest:
    """The options of `gridhelm import`."""

    series: str
    unit: str
    columns: tuple[str, ...] = ()
    stamps: StampPosition | None = None
    counter: bool = False
    factor: float = 1.0
    fee: float = 0.0
    shift_weeks: int = 0
    add: bool = False
    time_of_use: bool = False
    timezone: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    where: tuple[str, ...] = ()
    table: int | None = None
    sheet: str | None = None
    max_gap_minutes: int = 120

    def __post_init__(self) -> None:
        if self.series not in SERIES:
            raise InputError(f"--as: no series {self.series!r}{suggestion(self.series, SERIES)}")
        fitting = [unit for unit, (quantity, _) in UNITS.items() if (quantity == "price") == self.is_price]
        if self._unit not in fitting:
            raise InputError(f"--unit: {self.series} takes {', '.join(fitting)}, not {self.unit!r}")
        if self.counter and self.quantity != "energy":
            raise InputError("--counter needs a unit of energy: Wh, kWh or MWh")
        if (self.fee or self.time_of_use) and not self.is_price:
            raise InputError("--fee and --time-of-use are for prices only")
        if not math.isfinite(self.factor + self.fee):
            raise InputError("--factor and --fee must be finite numbers")
        if self.time_of_use and (self.shift_weeks or len(self.columns) > 1):
            raise InputError("--time-of-use takes one --column and no --shift-weeks")

    @property
    def _unit(self) -> str | None:
        return next((unit for unit in UNITS if unit.lower() == self.unit.lower()), None)

    @property
    def is_price(self) -> bool:
        return self.series in PRICES

    @property
    def quantity(self) -> Quantity:
        return UNITS[str(self._unit)][0]

    @property
    def scale(self) -> float:
        """To kW, kWh or money per kWh."""
        return UNITS[str(self._unit)][1]

    @property
    def zone(self) -> tzinfo | None:
        name = self.timezone
        if name is None:
            return None
        try:
            if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)", name):
                return datetime.strptime(offset[1], "%z").tzinfo
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise InputError(f"--timezone: {name!r} is not such as Europe/Berlin, UTC or UTC+01:00") from None
