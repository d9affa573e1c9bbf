"""Reading a site file, with errors that name the file and the key."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gridhelm.assets.grid_prices import TariffRow
from gridhelm.assets.records import SiteTable
from gridhelm.plant.errors import InputError, suggestion
from gridhelm.plant.site import Battery, DemandCharge, FlexibleLoad, Generator, Grid, Pv, Site

MAX_SITE_FILE_BYTES = 1_000_000
TABLES: dict[str | int, type[SiteTable]] = {
    "grid": Grid,
    "pv": Pv,
    "generators": Generator,
    "batteries": Battery,
    "flexible_loads": FlexibleLoad,
    "demand_charges": DemandCharge,
}
KEYS = {name: list(table.model_fields) for name, table in TABLES.items()} | {
    "tariff": list(TariffRow.__annotations__)
}


def read_site(path: Path) -> Site:
    return parse_site(read_site_text(path), source=str(path))


def read_site_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_SITE_FILE_BYTES:
            raise InputError(f"{path}: a site file may hold at most {MAX_SITE_FILE_BYTES:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def parse_site(text: str, source: str = "site file") -> Site:
    try:
        return Site.model_validate(tomllib.loads(text))
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {_describe(fault)}" for fault in error.errors())) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: not valid TOML: {error}{_toml_hint(text, str(error))}") from None


def _toml_hint(text: str, complaint: str) -> str:
    """The line that the parser stopped at, which shows a decimal comma, a unit or a missing quote."""
    place = re.search(r"at line (\d+)", complaint)
    line = text.split("\n")[int(place[1]) - 1] if place else text.rpartition("\n")[2]
    return f": {line.strip()[:80]!r}" if line.strip() else ""


def _describe(fault: ErrorDetails) -> str:
    location = fault["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key!r}{_advice_on_unknown(location)}"
    if fault["type"] == "missing":
        return f"'{key}' is missing"
    if fault["type"] == "string_pattern_mismatch" and location == ("name",):
        return "name: use up to 64 letters, digits, '-', '_' and '.', starting with a letter or digit"
    if fault["type"] == "string_pattern_mismatch":
        return f"{key}: use 1 to 64 printable characters"
    if fault["type"] in ("list_type", "model_type") and _last_name(location) in KEYS:
        path = ".".join(part for part in location if isinstance(part, str))
        header = f"[{path}]" if path in ("grid", "pv") else f"[[{path}]]"
        return f"{key}: write it as a table under {header}"
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
        message += f", not {fault['input']!r:.80}"
    return f"{key}: {message}" if key else message


def _advice_on_unknown(location: tuple[int | str, ...]) -> str:
    name = str(location[-1])
    if len(location) == 1:
        return suggestion(name, Site.model_fields)
    if name in Site.model_fields:
        return "; it belongs at the top of the file, above the first table"
    homes = [table for table, keys in KEYS.items() if name in keys]
    near = suggestion(name, KEYS[_last_name(location[:-1])])
    return f"; it belongs in the table for {homes[0]}" if len(homes) == 1 else near


def _last_name(location: tuple[int | str, ...]) -> str:
    return next((part for part in reversed(location) if isinstance(part, str)), "")
