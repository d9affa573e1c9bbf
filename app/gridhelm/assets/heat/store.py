"""A heat store's table, reading, state and set-point, and its physics."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import numpy as np
from annotated_types import Ge, Le
from pydantic import BaseModel, Field, model_validator, with_config
from typing_extensions import TypedDict

from gridhelm.assets.kind import Array
from gridhelm.assets.offer import tighter
from gridhelm.assets.records import STRICT, Money
from gridhelm.assets.switched import SwitchedState, SwitchedUnit

OUTDOOR = "outdoor_c"
RATED_OUTDOOR_C = 7.0
COLDEST_OUTDOOR_C, HOTTEST_OUTDOOR_C = -70.0, 60.0
LEAST_RUNNING_SHARE = 0.05
"""A unit with timers draws at least this share of its rating, so that its meter shows it running."""

Celsius = Annotated[float, Ge(-100), Le(1000)]
OutdoorCelsius = Annotated[float, Ge(COLDEST_OUTDOOR_C), Le(HOTTEST_OUTDOOR_C)]
HeatMode = Literal["off", "normal", "boost"]
Values = TypeVar("Values", float, Array)


@with_config(STRICT)
class HeatLimits(TypedDict, total=False):
    available: Annotated[bool, Field(description="False holds the unit at 0 kW")]
    min_c: Annotated[Celsius, Field(description="Live floor, °C; only tightens the site's")]
    max_c: Annotated[Celsius, Field(description="Live ceiling, °C; only tightens the site's")]


@with_config(STRICT)
class HeatReading(HeatLimits, total=False):
    temperature_c: Annotated[float | None, Field(description="Left out or null if the sensor has failed")]
    power_kw: Annotated[float, Field(description="Measured draw, kW; above 2% of the rating it is on")]
    minutes_in_state: Annotated[float, Field(ge=0, description="Since it was last switched on or off")]


class HeatState(SwitchedState):
    temperature_c: float | None = None
    """None if its sensor has failed."""
    available: bool = True
    min_c: float | None = None
    max_c: float | None = None
    is_measured: bool = False
    """Whether `power_kw` comes from a meter."""
    draw_kw: float = 0.0
    """Heat that is taken out. Only a simulated plant knows it, and no decision reads it."""


class Band(NamedTuple):
    min_c: float
    max_c: float

    @property
    def middle_c(self) -> float:
        return (self.min_c + self.max_c) / 2

    def clip(self, temperature_c: float) -> float:
        return min(max(temperature_c, self.min_c), self.max_c)

    def outside_c(self, temperature_c: float | None) -> float:
        return 0.0 if temperature_c is None else abs(temperature_c - self.clip(temperature_c))


class HeatStore(SwitchedUnit):
    cop: Annotated[float, Field(ge=1, le=20)] = 1
    cop_per_degree: Annotated[float, Field(ge=-1, le=1)] = 0
    cools: bool = False
    kwh_per_degree: Annotated[float, Field(ge=1e-3, le=1e7)]
    loss_kw_per_degree: Annotated[float, Field(ge=0)]
    ambient_c: Celsius | None = None
    min_c: Celsius
    max_c: Celsius
    discomfort_cost_per_degree_hour: Money

    @model_validator(mode="after")
    def _holds_heat(self) -> Self:
        if self.min_c >= self.max_c:
            raise ValueError(f"min_c ({self.min_c:g}) is not below max_c ({self.max_c:g})")
        if self.loss_kw_per_degree > self.kwh_per_degree:
            raise ValueError(
                f"loss_kw_per_degree ({self.loss_kw_per_degree:g}) would empty the store within an hour; "
                "is it in watts?"
            )
        return self

    def fault_in(self, limits: Mapping[str, Any]) -> str | None:
        for key in limits.keys() & Band._fields:
            if not self.min_c <= limits[key] <= self.max_c:
                band = f"the store's band of {self.min_c:g} to {self.max_c:g}"
                return f"{key} ({limits[key]:g}) is outside {band}, which a schedule can only narrow"
        is_empty = limits.get("min_c", self.min_c) > limits.get("max_c", self.max_c)
        return "min_c is above max_c" if is_empty else None

    @property
    def sign(self) -> float:
        """Of the heat that its unit puts in."""
        return -1.0 if self.cools else 1.0

    @property
    def needs_outdoor(self) -> bool:
        return self.ambient_c is None or self.cop_per_degree != 0

    @property
    def minds_switching(self) -> bool:
        return self.has_timers or self.min_kw > 0

    @property
    def least_running_kw(self) -> float:
        return max(self.min_kw, LEAST_RUNNING_SHARE * self.max_kw * self.has_timers)

    def band(self, now: HeatState) -> Band:
        """Where live limits cross, the one wins that the unit could drive the store past."""
        min_c, max_c = -tighter(-self.min_c, now.min_c and -now.min_c), tighter(self.max_c, now.max_c)
        if min_c <= max_c:
            return Band(min_c, max_c)
        return Band(min_c, min_c) if self.cools else Band(max_c, max_c)

    def heat_per_kw(self, outdoor_c: Values) -> Values:
        """The COP, with its sign."""
        cop: Values = np.maximum(1.0, self.cop + self.cop_per_degree * (outdoor_c - RATED_OUTDOOR_C))
        return self.sign * cop

    def lift_c(self, temperature_c: Values | float, outdoor_c: Values) -> Values:
        """How much warmer it is than what surrounds it."""
        return temperature_c - (outdoor_c if self.ambient_c is None else self.ambient_c + 0 * outdoor_c)

    def after_c(
        self, start_c: float, power_kw: float, outdoor_c: float, hours: float, draw_kw: float
    ) -> float:
        lost_kw = self.loss_kw_per_degree * self.lift_c(start_c, outdoor_c) + draw_kw
        return float(
            start_c + (self.heat_per_kw(outdoor_c) * power_kw - lost_kw) * hours / self.kwh_per_degree
        )

    def power_to_reach_kw(
        self, start_c: float, end_c: float, outdoor_c: float, hours: float, draw_kw: float = 0.0
    ) -> float:
        """The equation of `after_c`, solved for the power. Below 0 if it gets there with none."""
        missing_c = end_c - self.after_c(start_c, 0.0, outdoor_c, hours, draw_kw)
        return float(missing_c * self.kwh_per_degree / hours / self.heat_per_kw(outdoor_c))


class HeatSetPoint(BaseModel):
    power_kw: float = Field(description="Electric draw until `valid_until`, kW: 0, or `min_kw` to `max_kw`")
    mode: HeatMode = Field(description="For an SG-Ready contact")
    target_c: float = Field(description="For a thermostat; always within the band")
    temperature_c: float | None = Field(description="As measured; null if the sensor has failed")
    min_c: float = Field(description="The band in force")
    max_c: float


class PlannedHeat(BaseModel):
    power_kw: float
    temperature_c: float | None = Field(description="At the row's start; null if the sensor has failed")
    min_c: float
    max_c: float
