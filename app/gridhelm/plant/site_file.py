"""Reading a site file, with errors that name the file and the key."""

import re
import tomllib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gridhelm.errors import InputError
from gridhelm.plant.layout import EACH, advice, layout_of, path_of
from gridhelm.plant.layout import Path as TablePath
from gridhelm.plant.site import Site

MAX_SITE_FILE_BYTES = 1_000_000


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
    layout = layout_of(Site)
    if fault["type"] == "extra_forbidden" and location[-1] == "until":
        return f"unknown key {key!r}; a time of day ends with 'to'"
    if fault["type"] == "extra_forbidden":
        return f"unknown key {key!r}{advice(layout, location, _place)}"
    if fault["type"] == "missing":
        return f"'{key}' is missing"
    if fault["type"] == "string_pattern_mismatch" and location == ("name",):
        return "name: use up to 64 letters, digits, '-', '_' and '.', starting with a letter or digit"
    if fault["type"] == "string_pattern_mismatch":
        return f"{key}: use 1 to 64 printable characters"
    table = path_of(layout, location) or path_of(layout, (*location, 0))
    if fault["type"] in ("list_type", "model_type", "dict_type") and table:
        return f"{key}: write it as a table {_place(table)}"
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if fault["type"] != "value_error" and isinstance(fault["input"], str | int | float):
        message += f", not {fault['input']!r:.80}"
    return f"{key}: {message}" if key else message


def _place(path: TablePath) -> str:
    """As the file writes it. A unit's limits stand in a row of the schedule, under dotted keys."""
    if not path:
        return "at the top of the file, above the first table"
    if path[0] == "schedule" and len(path) > 2:
        return f"under {'.'.join(path[2:])} in [[schedule]]"
    name = ".".join(step for step in path if step != EACH)
    return f"under [[{name}]]" if path[-1] == EACH else f"under [{name}]"
