"""Time zones and UTC offsets, as files name them."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

MARKET_ZONES = {"CET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
OFFSET_IN_NAME = re.compile(
    r"(?:UTC|GMT)(?![a-z]|/BST)(?: ?[+-](?:1[0-4]|0?\d)(?::?[0-5]\d)?)?", re.IGNORECASE
)
ZONE_STATEMENT = re.compile(
    r"(?<![a-z_])(?:time ?zone|zeitzone|tijdzone|tz|(?:time(?:stamp)?|date|hour)s?(?: are| is)?(?: given)? in"
    r"|time(?:stamp)?s (?:are|:))[\s:=]*(?P<zone>[\w/]+(?: ?[+-][\d:]+|-[\w/]+)?)",
    re.IGNORECASE,
)


def zone_in_titles(titles: list[str]) -> tzinfo | None:
    """Such as 'Time zone: UTC' or 'All times are in CET', but not the time at which the file was made."""
    stated = (zone_in_name(match["zone"]) for title in titles for match in ZONE_STATEMENT.finditer(title))
    implied = UTC if any(re.search(r"Radiation database\W*PVGIS", title) for title in titles) else None
    return next(filter(None, stated), implied)


def names_summer_time(text: str) -> bool:
    """'CET' alone may also mean a clock that stays at UTC+1 all year."""
    return bool(re.search(r"(?<![A-Za-z])[CEW]EST(?![A-Za-z])|[A-Z][a-z]+/[A-Z][a-z]+", text))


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
