"""Requests and answers as values by path. What a request may hold comes from its schema, not from a list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from gridhelm.client import DispatchRequest

Json = dict[str, Any]
FieldPath = tuple[str, ...]
"""Such as ("batteries", "ess", "soc")."""
Values = dict[FieldPath, Any]
FieldType = Literal["number", "boolean", "time", "list"]

FORECAST: FieldPath = ("forecast",)
PV_CAPPED: FieldPath = ("pv_capped",)
PRICES = ("import_price", "export_price")
JOB_TERMS = ("energy_kwh", "deadline", "worth_per_kwh", "plugged_in")
"""They describe a job, and stand until they change. All other readings age."""


@dataclass(frozen=True)
class Field:
    name: str
    """It ends with the unit. For one of several named meters, it is the name of their sum."""
    type: FieldType
    is_required: bool = False
    is_sent: bool = True
    """False for a reading that only the connector uses."""


def parse_path(text: str) -> FieldPath:
    """An asset's name may itself hold dots."""
    first, *rest = text.split(".")
    return (first, *rest) if len(rest) <= 2 else (first, ".".join(rest[:-1]), rest[-1])


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def flatten(tree: Mapping[str, Any], above: FieldPath = ()) -> Values:
    """A list stays one value."""
    values: Values = {}
    for key, value in tree.items():
        values |= flatten(value, (*above, key)) if isinstance(value, dict) else {(*above, key): value}
    return values


def nest(values: Values) -> Json:
    tree: Json = {}
    for (*above, leaf), value in values.items():
        branch = tree
        for key in above:
            branch = branch.setdefault(key, {})
        branch[leaf] = value
    return tree


@cache
def request_schema() -> Json:
    return DispatchRequest.model_json_schema()


@lru_cache(maxsize=20_000)
def field_at(path: FieldPath) -> Field | None:
    """None where a request has no such reading."""
    if path in ((), ("site",), ("timestamp",)):
        return None
    node, name, is_required = request_schema(), "", False
    for key in path:
        if (parent := _holder(node, key)) is None:
            return _connectors_own(path)
        if key in parent.get("properties", ()):
            node, name, is_required = parent["properties"][key], key, key in parent.get("required", ())
        else:
            node = parent["additionalProperties"]
    types = (_type_of(variant) for variant in _variants(node))
    return next((Field(name, each, is_required) for each in types if each), None)


def names_under(path: FieldPath) -> list[str]:
    """The fields that a request may have there. Under `forecast`, those of a point."""
    node = request_schema()
    for key in path:
        if (parent := _holder(node, key)) is None:
            return []
        node = parent.get("properties", {}).get(key) or parent["additionalProperties"]
    return [name for variant in _variants(node) for name in _properties(variant)]


def takes_jobs(kind: str) -> bool:
    return "energy_kwh" in names_under((kind, "NAME"))


def is_job_term(path: FieldPath) -> bool:
    return len(path) == 3 and path[2] in JOB_TERMS and field_at((*path[:2], "energy_kwh")) is not None


def _connectors_own(path: FieldPath) -> Field | None:
    """Any asset's measured power serves the power balance, and a plug says whether there is a job."""
    if len(path) == 3 and path[2] == "power_kw" and names_under(path[:2]):
        return Field("power_kw", "number", is_sent=False)
    if len(path) == 3 and path[2] == "plugged_in" and takes_jobs(path[0]):
        return Field("plugged_in", "boolean", is_sent=False)
    return None


def _holder(node: Json, key: str) -> Json | None:
    variants = _variants(node)
    return next(
        (v for v in variants if key in v.get("properties", ()) or v.get("additionalProperties")), None
    )


def _variants(node: Json) -> Iterator[Json]:
    if "$ref" in node:
        yield from _variants(request_schema()["$defs"][node["$ref"].rpartition("/")[2]])
    elif choices := node.get("anyOf") or node.get("oneOf"):
        for choice in choices:
            yield from _variants(choice)
    else:
        yield node


def _properties(node: Json) -> list[str]:
    items = _variants(node["items"]) if "items" in node else [node]
    return [name for item in items for name in item.get("properties", ())]


def _type_of(node: Json) -> FieldType | None:
    types: dict[str, FieldType] = {
        "date-time": "time",
        "number": "number",
        "integer": "number",
        "boolean": "boolean",
        "array": "list",
    }
    return types.get(node.get("format") or node.get("type", ""))
