"""Time zones and UTC offsets, as files name them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

MARKET_ZONES = {"CET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
OFFSET_IN_NAME = re.compile(
    r"(?:UTC|GMT)(?![a-z]|/BST)(?: ?[+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?", re.IGNORECASE
)


def zone_in_name(name: str) -> tzinfo | None:
    """Such as 'Time (UTC+1)', 'MTU (CET/CEST)' or 'Start (Europe/Oslo)'."""
    if market := re.search(r"(?<![A-Z])([CEW]E)S?T(?![A-Z])", name.upper().replace("WEST", "")):
        return ZoneInfo(MARKET_ZONES[market[1] + "T"])
    if (place := re.search(r"[A-Z]\w+(/[A-Z][\w-]+)+", name)) and place[0] in available_timezones():
        return ZoneInfo(place[0])
    offset = OFFSET_IN_NAME.search(name)
    return timezone(timedelta(seconds=offset_seconds(offset[0]))) if offset else None


def offset_seconds(text: str) -> float:
    digits = re.sub(r"\D", "", text)
    digits = digits.zfill(4) if len(digits) > 2 else digits.zfill(2) + "00"
    return (int(digits[:2]) * 3600 + int(digits[2:]) * 60) * (-1 if "-" in text else 1)


def offsets_by_abbreviation(zone: tzinfo, year: int) -> dict[str, float]:
    """Only this zone's and the European markets', as CST or IST mean other things in other places."""
    zones = [*map(ZoneInfo, MARKET_ZONES.values()), zone]
    seasons = [datetime(year, month, 15, tzinfo=each) for each in zones for month in (1, 7)]
    return {str(time.tzname()): (time.utcoffset() or timedelta()).total_seconds() for time in seasons}


def standard_time(zone: tzinfo, year: int) -> tzinfo:
    """The zone without its summer time."""
    return timezone(
        min(datetime(year, month, 15, tzinfo=zone).utcoffset() or timedelta() for month in (1, 7))
    )
