"""What the site file says of a demand charge: when it applies, and what it bills for a peak."""

from __future__ import annotations

import math
from bisect import bisect_left
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator

from gridhelm.assets.local_time import SATURDAY, is_weekend
from gridhelm.assets.offer import ROUNDING_KW
from gridhelm.assets.records import MINUTES_PER_DAY, AssetName, Fraction, Kw, Money, PositiveKw, SiteTable
from gridhelm.assets.tariff import EPOCH, is_holiday

if TYPE_CHECKING:
    from gridhelm.assets.views import Site

MAX_DEMAND_CHARGES = 24
MAX_TIERS, MAX_WINDOWS = 20, 24
USUAL_INTERVAL_MINUTES = 15
SHORTEST_HOURS = {"day": 23, "month": 27 * 24, "year": 364 * 24}
OVERSHOOT_SHARE = 0.2
"""Of a tier's top. A convex price cannot jump, so the step to the next tier is spread over this much."""


class Tier(SiteTable):
    up_to_kw: PositiveKw | None = None
    price: Money


class DemandCharge(SiteTable):
    name: AssetName
    price_per_kw: Money | None = None
    period: Literal["day", "month", "year"] = "month"
    start_day: Annotated[int, Field(ge=1, le=28)] = 1
    minutes: Annotated[int, Field(ge=1, le=MINUTES_PER_DAY)] | None = None
    floor_kw: Kw = 0
    months: list[Annotated[int, Field(ge=1, le=12)]] = Field(default=[*range(1, 13)], min_length=1)
    weekdays_only: bool = False
    hours: list[float] | list[list[float]] = Field(default=[0.0, 24.0])
    mean_of_days: Annotated[int, Field(ge=1, le=28)] = 1
    tiers: list[Tier] = Field(default=[], max_length=MAX_TIERS)
    ratchet_share: Fraction = 0
    ratchet_months: Annotated[int, Field(ge=1, le=12)] = 11

    @field_validator("hours", mode="before")
    @classmethod
    def _are_windows(cls, given: Any) -> Any:
        windows = given if isinstance(given, list) and given and isinstance(given[0], list) else [given]
        if len(windows) > MAX_WINDOWS:
            raise ValueError(f"give at most {MAX_WINDOWS} windows")
        for window in windows:
            is_pair = isinstance(window, list) and len(window) == 2
            if not (is_pair and all(type(hour) in (int, float) and 0 <= hour <= 24 for hour in window)):
                raise ValueError("write hours from 0 to 24, such as [16, 21] or [[14, 16], [21, 23]]")
            if window[0] == window[1] or window == [24, 0]:
                raise ValueError("the window is empty; the whole day is [0, 24]")
        return given

    @field_validator("tiers")
    @classmethod
    def _tiers_rise(cls, tiers: list[Tier]) -> list[Tier]:
        for lower, higher in pairwise(tiers):
            if lower.up_to_kw is None:
                raise ValueError("only the last tier may leave out up_to_kw")
            if lower.up_to_kw >= (higher.up_to_kw or math.inf):
                raise ValueError(f"up_to_kw must rise, but {higher.up_to_kw:g} follows {lower.up_to_kw:g}")
            if higher.price < lower.price:
                raise ValueError(
                    f"price is a tier's whole price, so {higher.price:g} cannot follow {lower.price:g}"
                )
        return tiers

    @model_validator(mode="after")
    def _keys_go_together(self) -> Self:
        if (self.price_per_kw is None) != bool(self.tiers):
            raise ValueError("give either price_per_kw or tiers")
        if self.mean_of_days > 1 and self.period == "day":
            raise ValueError('mean_of_days needs a period of "month" or "year"')
        if self.ratchet_share and self.period != "month":
            raise ValueError('ratchet_share needs the period "month"')
        return self

    def covers(self, site: Site, days: NDArray[np.int64], hours: Any) -> NDArray[np.bool_]:
        """Local days, counted from 1970, and hours within them."""
        months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
        counts = np.equal.outer(months, self.months).any(-1)
        if self.weekdays_only:
            counts &= ~is_weekend(days)
            for day in np.unique(days).tolist() if site.holidays else ():
                if is_holiday(EPOCH + timedelta(days=day), site.holidays):
                    counts &= days != day
        return np.asarray(counts & self._in_hours(hours))

    def applies(self, site: Site, time: datetime) -> bool:
        """Whether an interval that starts then counts."""
        local = time.astimezone(site.zone)
        if self.weekdays_only and (local.weekday() >= SATURDAY or is_holiday(local.date(), site.holidays)):
            return False
        return local.month in self.months and bool(self._in_hours(local.hour + local.minute / 60))

    def _in_hours(self, hour: Any) -> Any:
        """A number or an array. A window such as [22, 6] runs past midnight."""
        windows: Any = self.hours if isinstance(self.hours[0], list) else [self.hours]
        found = False
        for first, last in windows:
            found |= (first <= hour) & (hour < last) if first < last else (first <= hour) | (hour < last)
        return found

    def period_of(self, zone: ZoneInfo, time: datetime) -> tuple[datetime, datetime]:
        """Its start and end, in UTC."""
        return _period(self.period, self.start_day, zone, time.astimezone(zone).date())

    def slot_of(self, zone: ZoneInfo, time: datetime) -> tuple[datetime, datetime]:
        """The time that has one peak: the period, or the day under a mean of days."""
        return _period(self.slot, self.start_day, zone, time.astimezone(zone).date())

    @property
    def slot(self) -> str:
        return "day" if self.mean_of_days > 1 else self.period

    def slots_within(self, hours: float) -> int:
        """The most that so many hours can meet."""
        return 1 + math.ceil(hours / SHORTEST_HOURS[self.slot])

    def periods_within(self, hours: float) -> int:
        return 1 + math.ceil(hours / SHORTEST_HOURS[self.period])

    def bears_on_since(self, zone: ZoneInfo, time: datetime) -> datetime:
        """From when the import bears on the bill at that time."""
        start = self.period_of(zone, time)[0]
        for _ in range(self.ratchet_months if self.ratchet_share else 0):
            start = self.period_of(zone, start - timedelta(days=1))[0]
        return start

    def bill(self, peak_kw: float) -> float:
        """For a whole period."""
        billed_kw = max(peak_kw, self.floor_kw)
        return (
            self.tiers[self.tier_of(billed_kw)].price if self.tiers else (self.price_per_kw or 0) * billed_kw
        )

    @property
    def tops_kw(self) -> list[float]:
        """Of each tier but the last, which has none."""
        return [tier.up_to_kw or math.inf for tier in self.tiers[:-1]]

    def tier_of(self, peak_kw: float) -> int:
        return bisect_left(self.tops_kw, peak_kw - ROUNDING_KW)

    @property
    def overshoot_prices(self) -> list[float]:
        """By tier but the last: what a look-ahead pays for each kW beyond it."""
        steps = (higher.price - lower.price for lower, higher in pairwise(self.tiers))
        return [step / (OVERSHOOT_SHARE * top_kw) for step, top_kw in zip(steps, self.tops_kw, strict=True)]

    @property
    def slot_price_per_kw(self) -> float:
        """The most that a kW on one slot's peak adds to its own period's bill, as a look-ahead sees it."""
        return max(self.overshoot_prices, default=(self.price_per_kw or 0) / self.mean_of_days)

    @property
    def steepest_price_per_kw(self) -> float:
        """The same with the months that a ratchet bills."""
        return self.slot_price_per_kw * (1 + self.ratchet_share * self.ratchet_months)


@lru_cache(maxsize=1024)
def _period(length: str, start_day: int, zone: ZoneInfo, day: date) -> tuple[datetime, datetime]:
    days = [day, day + timedelta(days=1)]
    if length != "day":
        months = 12 if length == "year" else 1
        first = (12 * day.year + day.month - 1 - (day.day < start_day)) // months * months
        days = [date(month // 12, month % 12 + 1, start_day) for month in (first, first + months)]
    start, end = (datetime(each.year, each.month, each.day, tzinfo=zone).astimezone(UTC) for each in days)
    return start, end
