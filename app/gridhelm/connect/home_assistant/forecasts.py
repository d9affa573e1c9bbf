"""Prices, solar power and temperatures ahead, in the shape that each integration gives them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from gridhelm.connect.adapter import AdapterError
from gridhelm.connect.home_assistant.api import Api
from gridhelm.connect.mapping import ENERGY_DASHBOARD, Source
from gridhelm.connect.paths import PRICES, Json
from gridhelm.connect.readings import in_own_unit, number_in

Series = dict[datetime, float]
START_KEYS = ("start", "start_time", "datetime", "time", "hour")
VALUE_KEYS = ("value", "price", "value_inc_vat", "per_kwh")
NORD_POOL_ZONE = ZoneInfo("Europe/Oslo")
"""Its delivery days are those of Central Europe, in every area."""
NORD_POOL_PUBLISHES = time(12, 30)
HOUR = timedelta(hours=1)


class Forecasts:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._nord_pool_days: dict[tuple[str, date], Series] = {}

    def fetch(self, name: str, source: Source, now: datetime) -> Series:
        """In gridhelm's unit. Empty where the entity has nothing ahead."""
        try:
            series, unit = self._published(name, source, now)
            return {start: in_own_unit(name, source, value, unit) for start, value in series.items()}
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise AdapterError(f"its data is not as expected ({type(error).__name__}: {error})") from None

    def _published(self, name: str, source: Source, now: datetime) -> tuple[Series, str | None]:
        entity = str(source.address)
        if entity == ENERGY_DASHBOARD:
            return self._solar(now), "kW"
        attributes = self._api.rest(f"states/{entity}")["attributes"]
        if entity.startswith("weather."):
            hours = self._call("weather/get_forecasts", entity_id=entity, type="hourly")[entity]["forecast"]
            return _series(hours, now, ["temperature"]), attributes["temperature_unit"]
        lists = [value for value in attributes.values() if isinstance(value, list)]
        # The custom Nord Pool integration has the core one's name, so lists come first.
        if (listed := _series((row for rows in lists for row in rows), now)) or name not in PRICES:
            return listed, attributes.get("unit_of_measurement")
        entry = self._api.ask({"type": "config/entity_registry/get_entries", "entity_ids": [entity]})[entity]
        match entry and entry["platform"]:
            case "nordpool" if "raw_today" not in attributes:
                return self._nord_pool(entry, now), "per_MWh"
            case "tibber":
                return self._tibber(attributes, now), "per_kWh"
            case "amberelectric":
                channel = entry["unique_id"].rpartition("-")[2]
                reply = self._call(
                    "amberelectric/get_forecasts",
                    config_entry_id=entry["config_entry_id"],
                    channel_type=channel,
                )
                return _series(reply["forecasts"], now), "per_kWh"
        return {}, None

    def _nord_pool(self, entry: Json, now: datetime) -> Series:
        """A day is asked for only once it can have been published, and until it has."""
        area, market_now = entry["unique_id"].rpartition("-")[0], now.astimezone(NORD_POOL_ZONE)
        today = market_now.date()
        days = [today, today + timedelta(days=1)] if market_now.time() >= NORD_POOL_PUBLISHES else [today]
        known = self._nord_pool_days = {
            key: day for key, day in self._nord_pool_days.items() if key[1] >= today
        }
        for day in days:
            if not known.get((area, day)):
                try:
                    reply = self._call(
                        "nordpool/get_prices_for_date",
                        config_entry=entry["config_entry_id"],
                        date=day.isoformat(),
                    )
                except AdapterError:
                    if day == today:
                        raise
                    reply = {area: []}
                known[area, day] = _series(reply[area], now)
        return {start: price for day in days for start, price in known[area, day].items()}

    def _tibber(self, attributes: Json, now: datetime) -> Series:
        """Homes come by their nickname or, lacking one, by the address that the sensor is named after."""
        start, end = (now - HOUR).isoformat(), (now + 48 * HOUR).isoformat()
        homes = self._call("tibber/get_prices", start=start, end=end)["prices"]
        named = [home for home in homes if attributes.get("friendly_name", "").startswith(f"{home} ")]
        fitting = (
            [attributes["app_nickname"]] if attributes.get("app_nickname") in homes else named or list(homes)
        )
        if len(fitting) != 1:
            raise AdapterError("Tibber has several homes; give this one a nickname in Tibber's app")
        return _series(homes[fitting[0]], now)

    def _solar(self, now: datetime) -> Series:
        """Each roof's Wh by the start of a period of any length. An hour that has none is night."""
        kwh: dict[float, float] = defaultdict(float)
        for roof in self._api.ask({"type": "energy/solar_forecast"}).values():
            for stamp, wh in roof["wh_hours"].items():
                start = datetime.fromisoformat(stamp).astimezone(now.tzinfo)
                kwh[start.replace(minute=0, second=0, microsecond=0).timestamp()] += wh / 1000
        hours = range(int(min(kwh)), int(max(kwh)) + 3601, 3600) if kwh else ()
        return {datetime.fromtimestamp(hour, UTC): kwh[hour] for hour in hours}

    def _call(self, action: str, **data: str) -> Any:
        return self._api.rest(f"services/{action}?return_response", data)["service_response"]


def _series(rows: Iterable[Any], now: datetime, value_keys: Iterable[str] = VALUE_KEYS) -> Series:
    """Rows without a start and a number are passed over. Amber begins each period one second late."""
    series: Series = {}
    for row in rows:
        if isinstance(row, dict):
            start = next((row[key] for key in START_KEYS if isinstance(row.get(key), str)), None)
            value = next((number_in(row[key]) for key in value_keys if key in row), None)
            if start and value is not None:
                moment = datetime.fromisoformat(start).replace(second=0, microsecond=0)
                series.setdefault(moment.replace(tzinfo=moment.tzinfo or now.tzinfo).astimezone(UTC), value)
    return series
