"""What an EMS sends. A value that is not known is left out: null is what a broken sensor looks like."""

from typing import Annotated, NotRequired

from pydantic import (
    AwareDatetime,
    BaseModel,
    Discriminator,
    Field,
    Tag,
    with_config,
)
from typing_extensions import TypedDict

from gridhelm.assets.battery import BatteryReading
from gridhelm.assets.flexible_load import MAX_FLEXIBLE_LOADS, JobReading
from gridhelm.assets.generator import GeneratorReading
from gridhelm.assets.grid import GridReading
from gridhelm.assets.heat.store import HeatReading, OutdoorCelsius
from gridhelm.assets.records import MAX_ASSETS_OF_A_KIND, STRICT, Price, UtcTime
from gridhelm.plant.limits_ahead import MAX_WINDOWS, WindowReading

MAX_FORECAST_POINTS = 3000
MAX_METERS = 200
NUMBER_TAG, METERS_TAG = "(number)", "(meters)"

Metered = Annotated[
    Annotated[float, Tag(NUMBER_TAG)]
    | Annotated[dict[str, float], Field(min_length=1, max_length=MAX_METERS), Tag(METERS_TAG)],
    Discriminator(lambda value: METERS_TAG if isinstance(value, dict) else NUMBER_TAG),
]


@with_config(STRICT)
class ForecastPoint(TypedDict):
    """Each value holds until the next point of its series.

    The last holds for the time between the last two points, and a lone point for one step.
    """

    timestamp: AwareDatetime
    load_kw: NotRequired[float]
    pv_kw: NotRequired[float]
    import_price: NotRequired[Price]
    export_price: NotRequired[Price]
    outdoor_c: NotRequired[OutdoorCelsius]


class DispatchRequest(BaseModel):
    """Power is kW at the AC bus, prices are per kWh. Live limits only tighten those of the site file."""

    model_config = STRICT

    site: str | None = Field(None, max_length=64, description="May be left out where only one is served")
    timestamp: UtcTime = Field(
        description="Now; the decision covers what is left of its step. ISO 8601 with an offset"
    )
    load_kw: Metered = Field(description="Gross consumption, kW: a number, or named meters to add up")
    pv_kw: Metered = Field(description="Renewable power available, wind included, kW; 0 if there is none")
    pv_capped: bool = Field(False, description="True if `pv_kw` is the reading of a capped inverter")
    import_price: Price | None = Field(
        None, description="Per kWh; may be negative. Default: by the site's tariff"
    )
    export_price: Price | None = Field(
        None, description="Earned per kWh. Default: by the site's tariff, or its `export_price_factor`"
    )
    batteries: dict[str, BatteryReading] = Field(default_factory=dict, max_length=MAX_ASSETS_OF_A_KIND)
    generators: dict[str, GeneratorReading] = Field(default_factory=dict, max_length=MAX_ASSETS_OF_A_KIND)
    grid: GridReading = Field(default_factory=GridReading)
    flexible_loads: dict[str, JobReading] = Field(
        default_factory=dict, max_length=MAX_FLEXIBLE_LOADS, description="Only those that have a job"
    )
    heat_stores: dict[str, HeatReading] = Field(default_factory=dict, max_length=MAX_ASSETS_OF_A_KIND)
    outdoor_c: float | None = Field(None, description="The outdoor temperature, where a heat store needs it")
    limits_ahead: list[WindowReading] = Field(
        default_factory=list, max_length=MAX_WINDOWS, description="Live limits for windows of time"
    )
    forecast: list[ForecastPoint] | None = Field(None, max_length=MAX_FORECAST_POINTS)
