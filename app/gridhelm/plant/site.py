"""What a site is made of. The keys are those of the site file."""

import math
from collections import Counter
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from gridhelm.assets import kinds_of
from gridhelm.assets.battery import Battery
from gridhelm.assets.charge_terms import USUAL_INTERVAL_MINUTES, DemandCharge
from gridhelm.assets.flexible_load import MAX_FLEXIBLE_LOADS, FlexibleLoad
from gridhelm.assets.generator import Generator
from gridhelm.assets.grid import Grid
from gridhelm.assets.heat.store import HeatStore
from gridhelm.assets.pv import Pv
from gridhelm.assets.records import (
    FIRST_TIME,
    LAST_TIME,
    MAX_ASSETS_OF_A_KIND,
    MAX_KW,
    MAX_MONEY,
    MINUTES_PER_DAY,
    Kw,
    SiteTable,
    ZoneName,
)
from gridhelm.assets.tariff import Holidays
from gridhelm.plant.schedule import MAX_ROWS, ScheduleRow, check_schedule

__all__ = [
    "FOLDER_NAME_PATTERN",
    "MAX_KW",
    "MAX_MONEY",
    "MINUTES_PER_DAY",
    "Battery",
    "DemandCharge",
    "FlexibleLoad",
    "Generator",
    "Grid",
    "Pv",
    "Site",
]

FOLDER_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
FIRST_LOCAL_TIME, LAST_LOCAL_TIME = FIRST_TIME + timedelta(days=1), LAST_TIME - timedelta(days=1)


class Site(SiteTable):
    name: Annotated[str, Field(pattern=FOLDER_NAME_PATTERN)]
    timezone: ZoneName
    step_minutes: Annotated[int, Field(ge=5, le=60)]
    unbalance_cost_per_kwh: Annotated[float, Field(gt=0, le=MAX_MONEY)]
    currency: Annotated[str, Field(max_length=16)] | None = None
    reserve_kw: Kw = 0
    grid: Grid | None = None
    pv: Pv = Pv()
    generators: list[Generator] = Field(default_factory=list, max_length=MAX_ASSETS_OF_A_KIND)
    batteries: list[Battery] = Field(default_factory=list, max_length=MAX_ASSETS_OF_A_KIND)
    flexible_loads: list[FlexibleLoad] = Field(default_factory=list, max_length=MAX_FLEXIBLE_LOADS)
    heat_stores: list[HeatStore] = Field(default_factory=list, max_length=MAX_ASSETS_OF_A_KIND)
    schedule: list[ScheduleRow] = Field(default_factory=list, max_length=MAX_ROWS)

    @field_validator("step_minutes")
    @classmethod
    def _divides_a_day(cls, minutes: int) -> int:
        if MINUTES_PER_DAY % minutes:
            raise ValueError(f"{minutes} minutes do not divide a day")
        return minutes

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        units: list[Generator | Battery | FlexibleLoad | HeatStore] = [
            *self.generators,
            *self.batteries,
            *self.flexible_loads,
            *self.heat_stores,
        ]
        named = {"assets": [u.name for u in units], "demand charges": [c.name for c in self.demand_charges]}
        for what, names in named.items():
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"{count} {what} are named '{name}'")
        return self

    @model_validator(mode="after")
    def _has_one_meter_interval(self) -> Self:
        minutes, field = self.interval_minutes, "grid.demand_charges: minutes"
        if any(self._minutes_of(charge) != minutes for charge in self.demand_charges):
            raise ValueError(f"{field} must be the same for all charges, as they read one meter")
        if MINUTES_PER_DAY % minutes or (minutes < self.step_minutes and self.step_minutes % minutes):
            raise ValueError(f"{field} ({minutes}) must divide a day, and a step if it is shorter than one")
        return self

    @model_validator(mode="after")
    def _schedule_fits(self) -> Self:
        check_schedule(self)
        return self

    def _minutes_of(self, charge: DemandCharge) -> int:
        return charge.minutes or max(USUAL_INTERVAL_MINUTES, self.step_minutes)

    @property
    def demand_charges(self) -> list[DemandCharge]:
        return self.grid.demand_charges if self.grid else []

    @property
    def everyday_generators(self) -> list[Generator]:
        """Those that may run when nothing has failed."""
        return [unit for unit in self.generators if not (self.grid and unit.only_in_outages)]

    @property
    def holidays(self) -> Holidays:
        return self.grid.days_off if self.grid else None

    def fee_at(self, time: datetime) -> float:
        """What the tariff adds to the import price in the step that holds that time."""
        if not (self.grid and self.grid.fees):
            return 0.0
        start_s = self.start_of(time, self.step_minutes).timestamp()
        return float(self.grid.step_fees(self.zone, self.step_minutes, start_s, 1)[0])

    @property
    def interval_minutes(self) -> int:
        """Over which the meter takes the mean that demand charges bill."""
        charges = self.demand_charges
        return self._minutes_of(charges[0]) if charges else self.step_minutes

    @property
    def step_length(self) -> timedelta:
        return timedelta(minutes=self.step_minutes)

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
        return (self.grid.import_limit_kw if self.grid else 0.0) + self.own_supply_kw

    @property
    def own_supply_kw(self) -> float:
        """The same without the grid."""
        return sum(kind.rated_kw(self).high_kw for kind in kinds_of(self))

    @property
    def controlled_draw_kw(self) -> float:
        """All that a decision can add to the load."""
        return -sum(kind.rated_kw(self).low_kw for kind in kinds_of(self))

    def whole_steps(self, minutes: float) -> int:
        """How many steps it takes for that time to pass."""
        return max(0, math.ceil(minutes / self.step_minutes - 1e-9))

    def start_of(self, time: datetime, minutes: int) -> datetime:
        """Of the step or interval that holds a time. They are counted from local midnight.

        A clock change moves none of them, but the next midnight may cut that day's last one short.
        """
        return time - _into_interval(time - FIRST_TIME, minutes, self.timezone)


@lru_cache(maxsize=256)
def _into_interval(elapsed: timedelta, minutes: int, timezone: str) -> timedelta:
    """A request asks some thirty times about the same few moments. `elapsed` counts from FIRST_TIME."""
    time = min(max(FIRST_TIME + elapsed, FIRST_LOCAL_TIME), LAST_LOCAL_TIME)
    midnight = time.astimezone(ZoneInfo(timezone)).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    return min(elapsed, (elapsed - (midnight - FIRST_TIME)) % timedelta(minutes=minutes))
