"""What the site file says of the grid's prices: its tariff, and when a market publishes them."""

from collections.abc import Mapping
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from typing import Annotated, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator, model_validator, with_config
from typing_extensions import TypedDict

from gridhelm.assets.records import STRICT, Kw, Price, SiteTable, ZoneName
from gridhelm.assets.tariff import MAX_RULES, Rule, RuleError, Tariff, public_holidays

AUCTION_HOUR = 13
PRICE_KEYS = {"import_price": "price", "export_price": "export_price"}
"""Each series' key in a row of the tariff."""

TariffRow = TypedDict(
    "TariffRow",
    {"from": str, "to": str, "days": str, "months": str, "price": Price, "export_price": Price},
    total=False,
)
with_config(STRICT)(TariffRow)


class GridPrices(SiteTable):
    export_limit_kw: Kw
    export_price_factor: Annotated[float, Field(ge=-100, le=100)] | None = None
    day_ahead_prices: bool = False
    day_ahead_hour: float = Field(AUCTION_HOUR, ge=0, le=24)
    day_ahead_timezone: ZoneName | None = None
    holidays: Annotated[str, Field(max_length=40)] | None = None
    tariff: list[TariffRow] = Field(default_factory=list, max_length=MAX_RULES)

    @field_validator("holidays")
    @classmethod
    def _region_exists(cls, region: str | None) -> str | None:
        if region is not None:
            public_holidays(region, 2025)
        return region

    @model_validator(mode="after")
    def _tariff_is_whole(self) -> Self:
        for place, row in enumerate(self.tariff):
            if "price" not in row and "export_price" not in row:
                raise ValueError(f"tariff[{place}] has neither a price nor an export_price")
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

    def _tariff(self, key: str) -> Tariff:
        rules = [
            Rule(
                row.get("price") if key == "price" else row.get("export_price"),
                row.get("from", ""),
                row.get("to", ""),
                row.get("days", ""),
                row.get("months", ""),
            )
            for row in self.tariff
        ]
        try:
            return Tariff.of(rules, self.holidays)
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
        """Replaces NaN in the import and export prices, by column, of the steps from that Unix time."""
        for column, series in enumerate(PRICE_KEYS):
            if tariff := self.tariffs.get(series):
                known = tariff.step_prices(zone, step_minutes, start_s, len(prices))
                np.copyto(prices[:, column], known, where=np.isnan(prices[:, column]))
        if self.tariffs and (factor := self.export_factor) is not None:
            np.copyto(prices[:, 1], factor * prices[:, 0], where=np.isnan(prices[:, 1]))

    def published_until(self, site_zone: tzinfo, time: datetime) -> datetime:
        """Day-ahead prices reach to the market's midnight and, after its auction, to the next one."""
        now = time.astimezone(ZoneInfo(self.day_ahead_timezone) if self.day_ahead_timezone else site_zone)
        days = 1 + (now.hour + now.minute / 60 >= self.day_ahead_hour)
        return now.replace(hour=0, minute=0, second=0, microsecond=0, fold=0) + timedelta(days=days)
