"""What the site file says of the grid's prices: its tariff, and when a market publishes them."""

from collections.abc import Mapping
from datetime import date, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator, with_config
from typing_extensions import TypedDict

from gridhelm.assets.records import STRICT, Kw, Price, SiteTable, ZoneName
from gridhelm.assets.tariff import MAX_RULES, Holidays, Rule, RuleError, Tariff, public_holidays

AUCTION_HOUR = 13
MAX_HOLIDAYS = 1000
PRICE_KEYS = {"import_price": "price", "export_price": "export_price"}
"""Each series' key in a row of the tariff."""

TariffRow = TypedDict(
    "TariffRow",
    {"from": str, "to": str, "days": str, "months": str, "price": Price, "export_price": Price, "fee": Price},
    total=False,
)
with_config(STRICT)(TariffRow)


class GridPrices(SiteTable):
    export_limit_kw: Kw
    export_price_factor: Annotated[float, Field(ge=-100, le=100)] | None = None
    day_ahead_prices: bool = False
    day_ahead_hour: float = Field(AUCTION_HOUR, ge=0, le=24)
    day_ahead_timezone: ZoneName | None = None
    holidays: str | list[date] | None = None
    tariff: list[TariffRow] = Field(default_factory=list, max_length=MAX_RULES)

    @field_validator("holidays", mode="before")
    @classmethod
    def _region_or_dates(cls, given: object) -> object:
        if isinstance(given, str):
            public_holidays(given[:40], 2025)
        elif isinstance(given, list) and len(given) <= MAX_HOLIDAYS:
            return [_date(each) for each in given]
        elif given is not None:
            raise ValueError(f"give a region such as 'DE-BY', or a list of up to {MAX_HOLIDAYS:,} dates")
        return given

    @model_validator(mode="after")
    def _tariff_is_whole(self) -> Self:
        for place, row in enumerate(self.tariff):
            if not row.keys() & {"price", "export_price", "fee"}:
                raise ValueError(f"tariff[{place}] has neither a price nor an export_price nor a fee")
        _ = self.fees
        if "export_price" in self.tariffs and self.export_price_factor is not None:
            raise ValueError("the tariff has an export_price, so leave out export_price_factor")
        return self

    @cached_property
    def tariffs(self) -> Mapping[str, Tariff]:
        """By series, for those that the tariff prices."""
        return {
            series: self._tariff(key)
            for series, key in PRICE_KEYS.items()
            if any(key in row for row in self.tariff)
        }

    @cached_property
    def fees(self) -> Tariff | None:
        return self._tariff("fee", default=0.0) if any("fee" in row for row in self.tariff) else None

    @cached_property
    def days_off(self) -> Holidays:
        return frozenset(self.holidays) if isinstance(self.holidays, list) else self.holidays

    def step_fees(self, zone: tzinfo, step_minutes: int, start_s: float, count: int) -> NDArray[np.float64]:
        """What is added to the import price of each of `count` steps from that Unix time."""
        return self.fees.step_prices(zone, step_minutes, start_s, count) if self.fees else np.zeros(count)

    def _tariff(self, key: str, default: float | None = None) -> Tariff:
        rows: list[Mapping[str, Any]] = [*self.tariff]
        rules = [
            Rule(row.get(key), *(row.get(when, "") for when in ("from", "to", "days", "months")))
            for row in rows
        ]
        try:
            return Tariff.of(rules, self.days_off, default)
        except RuleError as error:
            place = f"tariff's {key}" if error.rule is None else f"tariff[{error.rule}]"
            raise ValueError(f"{place}: {error}") from None

    @property
    def export_factor(self) -> float | None:
        """What turns an import price into the export price, if anything does."""
        if (
            self.export_price_factor is None
            and not self.export_limit_kw
            and "export_price" not in self.tariffs
        ):
            return 0.0
        return self.export_price_factor

    def fill_from_tariff(
        self, prices: NDArray[np.floating], zone: tzinfo, step_minutes: int, start_s: float
    ) -> None:
        """Replaces NaN in the import and export prices of the steps from that time, and adds the fees."""
        for column, series in enumerate(PRICE_KEYS):
            if tariff := self.tariffs.get(series):
                known = tariff.step_prices(zone, step_minutes, start_s, len(prices))
                np.copyto(prices[:, column], known, where=np.isnan(prices[:, column]))
        if self.tariffs and (factor := self.export_factor) is not None:
            np.copyto(prices[:, 1], factor * prices[:, 0], where=np.isnan(prices[:, 1]))
        prices[:, 0] += self.step_fees(zone, step_minutes, start_s, len(prices))

    def published_until(self, site_zone: tzinfo, time: datetime) -> datetime:
        """Day-ahead prices reach to the market's midnight and, after its auction, to the next one."""
        now = time.astimezone(ZoneInfo(self.day_ahead_timezone) if self.day_ahead_timezone else site_zone)
        days = 1 + (now.hour + now.minute / 60 >= self.day_ahead_hour)
        return now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0) + timedelta(days=days)


def _date(given: object) -> date:
    """TOML has dates with and without quotes."""
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise ValueError(f"{str(given)[:40]!r} is not a date such as 2027-12-24") from None
