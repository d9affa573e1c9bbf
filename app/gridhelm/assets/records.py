"""The quantities and base classes with which a kind declares its table, reading and set-point."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo

from annotated_types import Ge, Gt, Le
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, StringConstraints

MINUTES_PER_DAY = 1440
MAX_ASSETS_OF_A_KIND = 50
MAX_KW = 1e7
MAX_MONEY = 1e12
LONG_AGO_MINUTES = 1e9
HOUR = timedelta(hours=1)
FIRST_TIME, LAST_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC) - HOUR


def _in_utc(time: datetime) -> datetime:
    if not FIRST_TIME <= time <= LAST_TIME:
        raise ValueError("it must lie within the years 1 to 9999, UTC")
    return time.astimezone(UTC)


def _existing_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"'{name}' is not a time zone such as 'Europe/Berlin' or 'UTC'") from None
    return name


# No `Field` in a shared alias: pydantic before 2.12 may write one user's default into it.
Kw = Annotated[float, Ge(0), Le(MAX_KW)]
PositiveKw = Annotated[float, Gt(0), Le(MAX_KW)]
Kwh = Annotated[float, Ge(0), Le(1e9)]
Money = Annotated[float, Ge(0), Le(MAX_MONEY)]
Price = Annotated[float, Ge(-MAX_MONEY), Le(MAX_MONEY)]
Fraction = Annotated[float, Ge(0), Le(1)]
Efficiency = Annotated[float, Ge(0.01), Le(1)]
Minutes = Annotated[float, Ge(0), Le(7 * MINUTES_PER_DAY)]
UtcTime = Annotated[AwareDatetime, AfterValidator(_in_utc)]
ZoneName = Annotated[str, AfterValidator(_existing_zone)]
AssetName = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f]{1,64}$")]

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class SiteTable(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, strict=True)

    def fault_in(self, limits: Mapping[str, Any]) -> str | None:
        """Why a row of the schedule cannot ask those limits of this unit, if it cannot."""
        return None


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Notice(Record):
    """A warning that goes out with a decision."""

    code: str
    message: str
