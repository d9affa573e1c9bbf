"""The mapping file: where each reading comes from, and where each order goes."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, model_validator

from gridhelm.connect.paths import FORECAST, FieldPath, Json, dotted, field_at, names_under, parse_path
from gridhelm.connect.units import quantity_of, scale_of
from gridhelm.errors import InputError, suggestion

AddressKey = Literal["topic", "entity"]
Plain = bool | int | FiniteFloat | str
Table = TypeVar("Table", bound=BaseModel)

ENERGY_DASHBOARD = "energy_dashboard"
"""In place of an entity: the solar forecast that Home Assistant's energy dashboard shows."""
ADDRESSES = {"topic": re.compile(r"[^+#\x00]{1,1000}"), "entity": re.compile(r"[a-z0-9_]+\.[a-z0-9_]+")}
STRICT = ConfigDict(extra="forbid", frozen=True)


class Source(BaseModel):
    model_config = STRICT

    address: str | None = None
    """Written as `topic` or `entity`."""
    value: Plain | datetime | time | None = None
    field: str | None = None
    unit: str | None = None
    factor: FiniteFloat = 1.0
    fee: FiniteFloat = 0.0
    words: dict[str, Plain] = {}
    max_age_s: Annotated[float, Field(gt=0)] | None = None
    if_unavailable: Plain | None = None


class Output(BaseModel):
    """One value of an answer, as a device wants it."""

    model_config = STRICT

    path: str
    unit: str | None = None
    factor: FiniteFloat = 1.0
    step: Annotated[FiniteFloat, Field(gt=0)] | None = None
    words: dict[str, Plain] = {}


class Target(BaseModel):
    """One `[[orders]]` table. It takes one value, or several named ones together."""

    model_config = STRICT

    address: str
    output: Output | None = None
    fields: dict[str, Output] = {}
    local: Plain | dict[str, Plain]
    repeat_s: Annotated[float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if bool(self.output) == bool(self.fields):
            raise ValueError("give either a `path` or `fields`")
        if set(self.fields) != (set(self.local) if isinstance(self.local, dict) else set()):
            raise ValueError("`local` must give a value for each of `fields`, or one value for a `path`")
        return self

    @property
    def outputs(self) -> list[Output]:
        return [self.output] if self.output else list(self.fields.values())


@dataclass(frozen=True)
class Mapping:
    readings: dict[FieldPath, list[Source]] = field(default_factory=dict)
    """Several sources of one reading are added up."""
    forecast: dict[str, list[Source]] = field(default_factory=dict)
    orders: list[Target] = field(default_factory=list)


def read_mapping(file: Path, key: AddressKey) -> Mapping:
    try:
        return parse_mapping(tomllib.loads(file.read_text(encoding="utf-8-sig")), key)
    except (tomllib.TOMLDecodeError, UnicodeError, InputError) as error:
        raise InputError(f"{file}: {error}") from None


def parse_mapping(tables: Json, key: AddressKey) -> Mapping:
    shapes: dict[str, type] = {"readings": dict, "orders": list} | (
        {"forecast": dict} if key == "entity" else {}
    )
    for name, table in tables.items():
        if not isinstance(table, shapes.get(name, ())):
            allowed = ", ".join(f"[{each}]" if shapes[each] is dict else f"[[{each}]]" for each in shapes)
            raise InputError(f"{name}: the file may hold {allowed}{suggestion(name, set(shapes) - {name})}")
    orders = [_target(f"orders[{n}]", table, key) for n, table in enumerate(tables.get("orders", ()), 1)]
    if len({target.address for target in orders}) < len(orders):
        raise InputError(f"orders: two of them write to the same {key}")
    return Mapping(
        {path: _reading(path, written, key) for path, written in _entries(tables.get("readings", {}), key)},
        {series: _forecast(series, written) for series, written in tables.get("forecast", {}).items()},
        orders,
    )


def _entries(table: Json, key: AddressKey, above: str = "") -> Iterator[tuple[FieldPath, Any]]:
    """TOML makes nested tables of a dotted name without quotes."""
    for name, written in table.items():
        path = parse_path(above + name)
        is_source = field_at(path) and not (isinstance(written, dict) and _names_meters(written, key))
        if isinstance(written, dict) and not is_source and not {key, "value"} & set(written):
            yield from _entries(written, key, f"{above}{name}.")
        else:
            yield path, written


def _names_meters(written: Json, key: AddressKey) -> bool:
    return bool(written) and not {*Source.model_fields, *ADDRESSES} & set(written)


def _reading(path: FieldPath, written: Any, key: AddressKey) -> list[Source]:
    place = f"readings.{dotted(path)}"
    if (known := field_at(path)) is None:
        near = suggestion(path[-1], names_under(path[:-1])) or suggestion(
            path[0], set(names_under(())) - {path[0]}
        )
        raise InputError(f"{place}: a request has no such reading{near}")
    sources = _sources(place, known.name, written, key)
    if len(sources) != 1 and (known.type != "number" or not sources):
        raise InputError(f"{place}: name one source; only numbers can be added up")
    return sources


def _forecast(series: str, written: Any) -> list[Source]:
    known = [name for name in names_under(FORECAST) if name != "timestamp"]
    if series not in known:
        raise InputError(f"forecast.{series}: a forecast may hold {', '.join(known)}")
    sources = _sources(f"forecast.{series}", series, written, "entity")
    if not all(source.address for source in sources):
        raise InputError(f"forecast.{series}: name an entity")
    return sources


def _sources(place: str, name: str, written: Any, key: AddressKey) -> list[Source]:
    sources = []
    for each in written if isinstance(written, list) else [written]:
        table = each if isinstance(each, dict) else {key if isinstance(each, str) else "value": each}
        source = _validated(Source, place, _addressed(place, table, key))
        if (source.address is None) == (source.value is None):
            raise InputError(f"{place}: give either a `{key}` or a fixed `value`")
        if source.fee and quantity_of(name) != "price":
            raise InputError(f"{place}: `fee` is for prices only")
        _check_unit(place, name, source.unit)
        sources.append(source)
    return sources


def _target(place: str, written: Any, key: AddressKey) -> Target:
    if not isinstance(written, dict) or not (table := _addressed(place, written, key)).get("address"):
        raise InputError(f"{place}: needs a `{key}`")
    if "local" not in table:
        raise InputError(f"{place}: needs `local`, the value that hands the device back to its own control")
    if output := {name: table.pop(name) for name in Output.model_fields if name in table}:
        table["output"] = _output(place, output)
    if isinstance(fields := table.get("fields"), dict):
        table["fields"] = {name: _output(f"{place}.fields.{name}", each) for name, each in fields.items()}
    return _validated(Target, place, table)


def _output(place: str, written: Any) -> Output:
    output = _validated(Output, place, written if isinstance(written, dict) else {"path": written})
    _check_unit(place, parse_path(output.path)[-1], output.unit)
    return output


def _addressed(place: str, table: Json, key: AddressKey) -> Json:
    for other in {"address", *ADDRESSES} - {key}:
        if other in table:
            raise InputError(f"{place}: this adapter takes `{key}`, not `{other}`")
    address = table.get(key)
    is_dashboard = place == "forecast.pv_kw" and address == ENERGY_DASHBOARD
    if address is not None and not is_dashboard and not ADDRESSES[key].fullmatch(str(address)):
        example = "such as sensor.house_power" if key == "entity" else "without the wildcards + and #"
        raise InputError(f"{place}: {address!r} is not a single {key} {example}")
    return {"address" if name == key else name: value for name, value in table.items()}


def _check_unit(place: str, name: str, unit: str | None) -> None:
    if unit and quantity_of(name) is None:
        raise InputError(f"{place}: {name} takes no `unit`")
    try:
        scale_of(name, unit)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def _validated(shape: type[Table], place: str, table: Json) -> Table:
    for name in table:
        if name not in shape.model_fields:
            known = [*shape.model_fields, *ADDRESSES, *Output.model_fields]
            raise InputError(f"{place}: unknown key {name!r}{suggestion(name, set(known) - {name})}")
    try:
        return shape.model_validate(table)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join([place, *map(str, fault["loc"][:1])])
        raise InputError(f"{where}: {fault['msg'].removeprefix('Value error, ')}") from None
