"""Readings from Home Assistant's entities, and orders to its scripts and entities."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from gridhelm.connect.adapter import AdapterError, Report
from gridhelm.connect.home_assistant.api import Api
from gridhelm.connect.home_assistant.entities import Entities
from gridhelm.connect.home_assistant.forecasts import Forecasts, Series
from gridhelm.connect.mapping import ENERGY_DASHBOARD, Mapping, Source, Target
from gridhelm.connect.paths import FORECAST, PRICES, FieldPath, Json, field_at, names_under
from gridhelm.connect.readings import (
    BOOLEANS,
    STALE_AFTER_PERIODS,
    Reading,
    Sample,
    Snapshot,
    number_in,
    reading_of,
)
from gridhelm.connect.request import point_at
from gridhelm.connect.units import quantity_of
from gridhelm.errors import InputError

POLL, POLL_AFTER_FAILURE = timedelta(seconds=2), timedelta(seconds=10)
FORECAST_REFRESH, FORECAST_RETRY = timedelta(minutes=5), timedelta(minutes=1)
FORECAST_SPAN = timedelta(days=-1), timedelta(days=2)
LOAD_MAX_AGE_S = 600.0
"""Many entities report only changes. The load always changes, so its silence shows a frozen integration."""
SETTERS = {
    "number": ("set_value", "value"),
    "input_number": ("set_value", "value"),
    "text": ("set_value", "value"),
    "input_text": ("set_value", "value"),
    "select": ("select_option", "option"),
    "input_select": ("select_option", "option"),
    "climate": ("set_temperature", "temperature"),
    "water_heater": ("set_temperature", "temperature"),
}
SWITCHES = ("switch", "input_boolean")
# `GET /api/states` is cached until a state changes, so its `last_reported` is old for a steady sensor.
STATES_TEMPLATE = """[{% for entity, attribute in wanted %}{% set s = states[entity] %}{{ ([
    s.state if not attribute or s.state == 'unavailable' else s.attributes.get(attribute) | string,
    s.attributes.get('temperature_unit') or (none if attribute else s.attributes.get('unit_of_measurement')),
    (now() - s.last_reported).total_seconds(),
] if s else none) | to_json }}{{ '' if loop.last else ',' }}{% endfor %}]"""

Wanted = tuple[str, str]
"""An entity, and its attribute or nothing."""


@dataclass(frozen=True)
class State:
    text: str
    unit: str | None
    age_s: float


class HomeAssistantAdapter:
    connections = 0

    def __init__(self, api: Api, site: str, mapping: Mapping, every_s: float) -> None:
        _check_targets(mapping.orders)
        self._api, self._mapping, self._entities = api, mapping, Entities(site)
        self._stale = STALE_AFTER_PERIODS * timedelta(seconds=every_s)
        self._poll_every = min(POLL, timedelta(seconds=every_s))
        sources = [source for terms in mapping.readings.values() for source in terms if source.address]
        self._wanted = list(
            dict.fromkeys([*map(_wanted, sources), *((t.address, "") for t in mapping.orders)])
        )
        self._states: dict[Wanted, State | None] = {}
        self._fault: str | None = None
        self._polled_at = self._tried_at = self._fetched_at = datetime.fromtimestamp(0, UTC)
        self._forecasts, self._ahead = Forecasts(api), _default_forecasts(mapping) | mapping.forecast
        self._series: dict[str, dict[str, Series]] = defaultdict(dict)
        self._points: list[Json] = []
        self._forecast_problems: list[str] = []

    def read(self, now: datetime) -> Snapshot:
        utc = now.astimezone(UTC)
        if (
            not timedelta(0)
            <= utc - self._tried_at
            < (POLL_AFTER_FAILURE if self._fault else self._poll_every)
        ):
            self._poll(utc)
        refresh = FORECAST_RETRY if self._forecast_problems else FORECAST_REFRESH
        if not self._fault and not timedelta(0) <= utc - self._fetched_at < refresh:
            self._fetch_forecasts(now)
        readings = {
            path: reading_of(path, sources, partial(self._sample, path, utc), now)
            for path, sources in self._mapping.readings.items()
        }
        for name in PRICES:
            if (name,) in readings and name not in self._mapping.forecast:
                readings[name,] = self._caught_up(name, readings[name,], utc)
        if self._points:
            readings[FORECAST] = Reading(
                "Home Assistant", self._points, (utc - self._fetched_at).total_seconds()
            )
        return Snapshot(readings, [self._fault] if self._fault else list(self._forecast_problems))

    def messages(self, report: Report, now: datetime) -> dict[str, Any]:
        return self._entities.states(report, now)

    def publish(self, address: str, message: Any) -> None:
        if self._fault:  # each attempt with a wrong token counts towards a ban of this machine
            raise AdapterError(self._fault)
        self._api.rest(f"states/{address}", message)

    def unit_of(self, target: Target) -> str | None:
        domain, state = target.address.partition(".")[0], self._states.get((target.address, ""))
        if domain in SWITCHES:
            return None
        if state is None or state.unit is None:
            raise AdapterError(
                "it states no unit; give its `unit` in the mapping" if state else "there is no such entity"
            )
        return state.unit

    def write(self, target: Target, value: Any) -> None:
        domain, _, name = target.address.partition(".")
        if domain == "script":  # unlike script.turn_on, this waits for the script, and reports its errors
            self._api.rest(f"services/script/{name}", value)
            return
        # Home Assistant reports success for an entity that is missing or unavailable.
        if self._api.rest(f"states/{target.address}")["state"] == "unavailable":
            raise AdapterError("it is unavailable")
        if domain in SWITCHES:
            is_on = BOOLEANS.get(str(value).lower(), bool(number_in(value)))
            action, data = ("turn_on" if is_on else "turn_off"), {}
        else:
            action, data = SETTERS[domain][0], {SETTERS[domain][1]: value}
        self._api.rest(f"services/{domain}/{action}", {"entity_id": target.address, **data})

    def close(self) -> None:
        self._api.close()

    def _poll(self, now: datetime) -> None:
        """After a failure the last states stand, and age."""
        self._tried_at = now
        try:
            rows = self._api.rest(
                "template", {"template": STATES_TEMPLATE, "variables": {"wanted": self._wanted}}
            )
            self._states = {key: row and State(*row) for key, row in zip(self._wanted, rows, strict=True)}
            self._polled_at, self._fault = now, None
        except AdapterError as error:
            self._fault = str(error)
        except (TypeError, ValueError):
            self._fault = "what answered is not Home Assistant"

    def _sample(self, path: FieldPath, now: datetime, source: Source) -> Sample:
        if now - self._polled_at > self._stale:
            return Sample(fault="cannot be read")
        if (state := self._states[_wanted(source)]) is None:
            return Sample(fault="there is no such entity")
        age_s = state.age_s + (now - self._polled_at).total_seconds()
        is_live_load = (
            path[0] == "load_kw" and source is self._mapping.readings[path][0] and number_in(state.text)
        )
        usual_s = max(LOAD_MAX_AGE_S, self._stale.total_seconds()) if is_live_load else math.inf
        if age_s > (max_age_s := source.max_age_s or usual_s):
            return Sample(age_s=age_s, fault=f"stale, with no report for over {max_age_s:g} s")
        known = field_at(path)
        needs_unit = known and quantity_of(known.name) not in (None, "price") and number_in(state.text)
        if needs_unit and not (state.unit or source.unit):
            return Sample(age_s=age_s, fault="states no unit; give its `unit` in the mapping")
        return Sample(state.text, age_s, state.unit)

    def _caught_up(self, name: str, price: Reading, now: datetime) -> Reading:
        """At a step's start, a price sensor may still show the last period's price for a moment."""
        series = sorted(item for each in self._series[name].values() for item in each.items())
        point = point_at(series, now)
        if point and not price.fault and (price.age_s or 0) > (now - point[0]).total_seconds():
            return replace(price, value=point[1])
        return price

    def _fetch_forecasts(self, now: datetime) -> None:
        """A source that fails keeps its last series."""
        self._fetched_at, self._forecast_problems = now.astimezone(UTC), []
        points: dict[datetime, Json] = defaultdict(dict)
        for name, sources in self._ahead.items():
            for source in sources:
                try:
                    self._series[name][str(source.address)] = self._forecasts.fetch(name, source, now)
                except AdapterError as error:
                    if source.address != ENERGY_DASHBOARD or name in self._mapping.forecast:
                        self._forecast_problems.append(f"forecast.{name}: {source.address}: {error}")
            for series in reversed(self._series[name].values()):
                for start, value in series.items():
                    points[start][name] = value
        first, last = (self._fetched_at + edge for edge in FORECAST_SPAN)
        kept = sorted(start for start in points if first <= start <= last)
        self._points = [{"timestamp": start.isoformat(), **points[start]} for start in kept]


def _wanted(source: Source) -> Wanted:
    entity = str(source.address)
    return entity, source.field or ("temperature" if entity.startswith("weather.") else "")


def _default_forecasts(mapping: Mapping) -> dict[str, list[Source]]:
    """A price sensor and a weather entity bring their own forecast."""
    forecasts = {"pv_kw": [Source(address=ENERGY_DASHBOARD)]}
    for name in names_under(FORECAST):
        match mapping.readings.get((name,)):
            case [Source(address=str(entity)) as source] if name in PRICES or entity.startswith("weather."):
                forecasts[name] = [source]
    return forecasts


def _check_targets(targets: list[Target]) -> None:
    for target in targets:
        domain = target.address.partition(".")[0]
        if (domain == "script") != bool(target.fields):
            raise InputError(
                f"orders: {target.address}: a script takes `fields`, and any other entity a `path`"
            )
        if domain not in ("script", *SETTERS, *SWITCHES):
            settable = ", ".join([*SETTERS, *SWITCHES])
            raise InputError(f"orders: {target.address} cannot be set; use a script, or one of {settable}")
