"""Reading a site file, with errors that name the file and the key."""

import tomllib
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from app.plant.errors import InputError, suggestion
from app.plant.site import Battery, Generator, Grid, Pv, Site, Table

MAX_SITE_FILE_BYTES = 1_000_000
TABLES: dict[str | int, type[Table]] = {"grid": Grid, "pv": Pv, "generators": Generator, "batteries": Battery}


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
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{source}: not valid TOML: {error}") from None
    except ValidationError as error:
        raise InputError("\n".join(f"{source}: {_describe(fault)}" for fault in error.errors())) from None


def _describe(fault: ErrorDetails) -> str:
    location = fault["loc"]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if fault["type"] == "extra_forbidden":
        table = TABLES[location[0]] if len(location) > 1 else Site
        return f"unknown key '{key}'{suggestion(str(location[-1]), table.model_fields)}"
    if fault["type"] == "missing":
        return f"'{key}' is missing"
    if fault["type"] == "string_pattern_mismatch" and location == ("name",):
        return "name: use up to 64 letters, digits, '-', '_' and '.', starting with a letter or digit"
    message = fault["msg"].removeprefix("Value error, ")
    return f"{key}: {message}" if key else message
