"""What a site is made of. The keys are those of the site file."""

import math
from collections import Counter
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MINUTES_PER_DAY = 1440
MAX_ASSETS_OF_A_KIND = 50
MAX_KW = 1e7
MAX_MONEY = 1e12
FOLDER_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

Kw = Annotated[float, Field(ge=0, le=MAX_KW)]
PositiveKw = Annotated[float, Field(gt=0, le=MAX_KW)]
Money = Annotated[float, Field(ge=0, le=MAX_MONEY)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Efficiency = Annotated[float, Field(ge=0.01, le=1)]
Minutes = Annotated[float, Field(ge=0, le=7 * MINUTES_PER_DAY)]
AssetName = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)


class Grid(Table):
    import_limit_kw: Kw
    export_limit_kw: Kw
    export_price_factor: Annotated[float, Field(ge=-100, le=100)] | None = None
    day_ahead_prices: bool = False


class Pv(Table):
    curtailable: bool = False


class Generator(Table):
    name: AssetName
    max_kw: PositiveKw
    min_kw: Kw = 0
    cost_a: Money = 0
    cost_b: Money
    cost_c: Money = 0
    start_cost: Money = 0
    ramp_up_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    ramp_down_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    min_up_minutes: Minutes = 0
    min_down_minutes: Minutes = 0
    must_run: bool = False
    grid_forming: bool = True

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.min_kw > self.max_kw:
            raise ValueError(f"min_kw ({self.min_kw:g}) is above max_kw ({self.max_kw:g})")
        return self

    @property
    def has_timers(self) -> bool:
        return self.min_up_minutes > 0 or self.min_down_minutes > 0

    def fuel_cost_per_hour(self, power_kw: float) -> float:
        """While on."""
        return (self.cost_a * power_kw + self.cost_b) * power_kw + self.cost_c

    def ramp_up_kw(self, hours: float) -> float:
        return (self.ramp_up_kw_per_hour or math.inf) * hours

    def ramp_down_kw(self, hours: float) -> float:
        return (self.ramp_down_kw_per_hour or math.inf) * hours

    def start_kw(self, hours: float) -> float:
        """The most that a start may reach."""
        return max(self.min_kw, self.ramp_up_kw(hours))

    def stop_kw(self, hours: float) -> float:
        """The most from which a stop is allowed."""
        return max(self.min_kw, self.ramp_down_kw(hours))


class Battery(Table):
    name: AssetName
    capacity_kwh: Annotated[float, Field(gt=0, le=1e9)]
    charge_limit_kw: Kw
    discharge_limit_kw: Kw
    soc_min: Fraction
    soc_max: Fraction
    charge_efficiency: Efficiency
    discharge_efficiency: Efficiency
    wear_cost_per_kwh: Money = 0
    grid_forming: bool = True

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.soc_min >= self.soc_max:
            raise ValueError(f"soc_min ({self.soc_min:g}) is not below soc_max ({self.soc_max:g})")
        return self

    @property
    def usable_kwh(self) -> float:
        return self.capacity_kwh * (self.soc_max - self.soc_min)


class Site(Table):
    name: Annotated[str, Field(pattern=FOLDER_NAME_PATTERN)]
    timezone: str
    step_minutes: Annotated[int, Field(ge=5, le=60)]
    unbalance_cost_per_kwh: Annotated[float, Field(gt=0, le=MAX_MONEY)]
    currency: Annotated[str, Field(max_length=16)] | None = None
    reserve_kw: Kw = 0
    grid: Grid | None = None
    pv: Pv = Pv()
    generators: Annotated[list[Generator], Field(max_length=MAX_ASSETS_OF_A_KIND)] = []
    batteries: Annotated[list[Battery], Field(max_length=MAX_ASSETS_OF_A_KIND)] = []

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{name}' is not a time zone such as 'Europe/Berlin' or 'UTC'") from None
        return name

    @field_validator("step_minutes")
    @classmethod
    def _divides_a_day(cls, minutes: int) -> int:
        if MINUTES_PER_DAY % minutes:
            raise ValueError(f"{minutes} minutes do not divide a day")
        return minutes

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = Counter([g.name for g in self.generators] + [b.name for b in self.batteries])
        for name, count in names.items():
            if count > 1:
                raise ValueError(f"{count} assets are named '{name}'")
        return self

    @property
    def step_hours(self) -> float:
        return self.step_minutes / 60

    @property
    def steps_per_day(self) -> int:
        return MINUTES_PER_DAY // self.step_minutes

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    @property
    def supply_kw(self) -> float:
        """All that the grid, generators and batteries can deliver at once. PV has no rating."""
        return (
            (self.grid.import_limit_kw if self.grid else 0.0)
            + sum(generator.max_kw for generator in self.generators)
            + sum(battery.discharge_limit_kw for battery in self.batteries)
        )

    def whole_steps(self, minutes: float) -> int:
        """How many steps it takes for that time to pass."""
        return max(0, math.ceil(minutes / self.step_minutes - 1e-9))
