"""What a request says of the future is most of its size and seldom changes, so it is stored apart, once."""

import hashlib
import zlib
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import from_json, to_json

from gridhelm.storage.tables import MS_PER_DAY, DecisionRow

FIELDS = ("forecast", "limits_ahead")


class StoredForecast(NamedTuple):
    """A row of `forecasts`. Each day has its own, so that they can be pruned with the day's decisions."""

    hash: str
    site: str
    day_ms: int
    content: bytes


def split_request(row: DecisionRow) -> tuple[str, StoredForecast | None]:
    """The request with null for its FIELDS, and those."""
    if not any(field in row.request for field in FIELDS):
        return row.request, None
    request = from_json(row.request)
    ahead = {field: request[field] for field in FIELDS if request.get(field)}
    if not ahead:
        return row.request, None
    rest = to_json(request | dict.fromkeys(ahead)).decode()
    return rest, _stored(row.site, row.time_ms - row.time_ms % MS_PER_DAY, to_json(ahead))


@lru_cache(maxsize=16)
def _stored(site: str, day_ms: int, content: bytes) -> StoredForecast:
    digest = hashlib.sha256(f"{site} {day_ms} ".encode() + content).hexdigest()[:32]
    return StoredForecast(digest, site, day_ms, zlib.compress(content, level=1))


def whole_request(rest: str, content: bytes | None) -> str:
    if content is None:
        return rest
    return to_json(from_json(rest) | from_json(zlib.decompress(content))).decode()


def announced_request(rest: str, content: bytes | None) -> str:
    """As `whole_request`, but with a null forecast, which is far quicker to read."""
    if content is None or not (windows := _windows(bytes(content))):
        return rest
    return to_json(from_json(rest) | {"limits_ahead": windows}).decode()


@lru_cache(maxsize=16)
def _windows(content: bytes) -> object:
    text = zlib.decompress(content)
    return from_json(text).get("limits_ahead") if b'"limits_ahead"' in text else None
