"""Prices by time of day, weekday and month, on the local clock: a time-of-use tariff."""

import calendar
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.local_time import SECONDS_PER_DAY, local_seconds
from gridhelm.assets.records import MINUTES_PER_DAY

Floats = NDArray[np.float64]
DAYS = [*(name.lower() for name in calendar.day_name), "holiday"]
MONTHS = [name.lower() for name in calendar.month_name[1:]]
SUNDAY, HOLIDAY = 6, 7
SHORTHANDS = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun", "holidays": "holiday"}
CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d(?:[.,]\d+)?))?)?\s?([ap]m)?", re.IGNORECASE)
Holidays = str | frozenset[date] | None
"""A region, or the days themselves."""
NO_RULE = -1
MAX_RULES = 2500
"""Enough for a price for each hour of each kind of day in each month."""
EPOCH = date(1970, 1, 1)
CALENDAR_DAYS = range((date.min - EPOCH).days + 2, (date.max - EPOCH).days - 2)
MOST_DAYS_CACHED = 8192


class RuleError(ValueError):
    """What is wrong with a tariff, and with which of its rules, if with one."""

    def __init__(self, message: str, rule: int | None = None) -> None:
        super().__init__(message)
        self.rule = rule


@dataclass(frozen=True)
class Rule:
    """One row of a tariff, as its user wrote it. Empty text means always."""

    price: float | None
    """None in a row that only sets another price."""
    start: str = ""
    end: str = ""
    days: str = ""
    months: str = ""


@dataclass(frozen=True, eq=False)
class Tariff:
    edges: NDArray[np.int64]
    """The minutes of the day at which a price may change, from 0."""
    prices: Floats
    """By month, kind of day and edge."""
    holidays: Holidays

    @classmethod
    def of(cls, rules: Sequence[Rule], holidays: Holidays, default: float | None = None) -> Self:
        """A later rule overrides an earlier one. Without a default, they must price every minute."""
        winners = np.full((len(MONTHS), len(DAYS), MINUTES_PER_DAY), NO_RULE, np.int16)
        priced = [place for place, rule in enumerate(rules) if rule.price is not None]
        for place in priced:
            try:
                winners[np.ix_(*coverage(rules[place], has_holidays=holidays is not None))] = place
            except ValueError as error:
                raise RuleError(str(error), place) from None
        changes = (winners[:, :, 1:] != winners[:, :, :-1]).any(axis=(0, 1))
        edges = np.flatnonzero(np.append(True, changes))
        winners = winners[:, :, edges]
        for month, day, edge in np.argwhere(winners == NO_RULE)[:1] if default is None else ():
            clock = "{:02d}:{:02d}".format(*divmod(edges[edge], 60))
            raise RuleError(f"no row covers {clock} on a {DAYS[day].title()} in {MONTHS[month].title()}")
        for hidden in np.setdiff1d(priced, winners)[:1]:
            raise RuleError("later rows cover all of this one; put general rows first", int(hidden))
        return cls(edges, np.array([*(rule.price for rule in rules), default], float)[winners], holidays)

    def step_prices(self, zone: tzinfo, step_minutes: int, start_s: float, count: int) -> Floats:
        """The mean price of each of `count` steps from that Unix time."""
        day, second = divmod(int(start_s), SECONDS_PER_DAY)
        first, phase_s = divmod(second, 60 * step_minutes)
        day_count = (first + count - 1) * step_minutes // MINUTES_PER_DAY + 1
        days = [_day_prices(self, zone, step_minutes, day + later, phase_s) for later in range(day_count)]
        return np.concatenate(days)[first : first + count]


@lru_cache(MOST_DAYS_CACHED)
def _day_prices(tariff: Tariff, zone: tzinfo, step_minutes: int, utc_day: int, phase_s: int) -> Floats:
    """Of the steps that start within a UTC day."""
    start_s = min(max(utc_day, CALENDAR_DAYS[0]), CALENDAR_DAYS[-1]) * SECONDS_PER_DAY + phase_s
    local_s = local_seconds(zone, start_s + 60 * np.arange(MINUTES_PER_DAY, dtype=np.float64))
    local_days, minutes = np.divmod(local_s.astype(np.int64) // 60, MINUTES_PER_DAY)
    dates = [EPOCH + timedelta(days=day) for day in range(local_days.min(), local_days.max() + 1)]
    rows = np.array([tariff.prices[each.month - 1, kind_of_day(each, tariff.holidays)] for each in dates])
    by_minute = rows[local_days - local_days.min(), tariff.edges.searchsorted(minutes, side="right") - 1]
    return np.asarray(by_minute.reshape(-1, step_minutes).mean(axis=1).round(12))


def kind_of_day(day: date, holidays: Holidays) -> int:
    return HOLIDAY if is_holiday(day, holidays) else day.weekday()


def is_holiday(day: date, holidays: Holidays) -> bool:
    return day in (public_holidays(holidays, day.year) if isinstance(holidays, str) else holidays or ())


@lru_cache(256)
def public_holidays(region: str, year: int) -> frozenset[date]:
    """Of a country such as DE, or a part of one such as DE-BY."""
    from holidays import country_holidays  # most sites name no region

    country, _, part = region.partition("-")
    country = country.upper()
    try:
        return frozenset(country_holidays(country, subdiv=part or None, years=year))
    except (NotImplementedError, TypeError):
        raise ValueError(
            f"no public holidays are known for {region!r}; write such as 'DE' or 'US-CA', or list the dates"
        ) from None


def coverage(rule: Rule, *, has_holidays: bool) -> tuple[list[int], list[int], list[int]]:
    """Its months, kinds of day and minutes. A public holiday is also a Sunday."""
    days = _listed(rule.days, DAYS)
    if HOLIDAY in days and not has_holidays:
        raise ValueError(
            "give the region or the dates that count, as `holidays` under [grid] in the site file"
        )
    first, end = (round(clock_seconds(text) / 60) for text in (rule.start, rule.end))
    minutes = _cycle(first, end - 1, MINUTES_PER_DAY)
    return _listed(rule.months, MONTHS), days + [HOLIDAY] * (SUNDAY in days), minutes


def clock_seconds(text: str) -> float:
    """Since midnight, of such as 7, 07:00, 7.00, 7:00 AM or 24:00. No text is midnight."""
    if match := CLOCK.fullmatch(text.strip() or "0"):
        hour, minute, second = (float(part.replace(",", ".")) for part in match.groups("0")[:3])
        if match[4] and hour <= 12:
            hour = hour % 12 + 12 * (match[4].lower() == "pm")
        if minute < 60 and second < 60 and (seconds := hour * 3600 + minute * 60 + second) <= SECONDS_PER_DAY:
            return seconds
    raise ValueError(f"{text.strip()[:80]!r} is not a time of day such as 07:00")


def _cycle(first: int, last: int, size: int) -> list[int]:
    """From first to last, going round the end if need be."""
    return [(first + place) % size for place in range((last - first) % size + 1)]


def _listed(text: str, names: list[str]) -> list[int]:
    """Such as 'Mon-Fri', 'Sat Sun Holiday' or 'Nov-Feb'. Empty means all."""
    text, size = text.strip().lower(), len(MONTHS) if names is MONTHS else HOLIDAY
    if text in ("", "all"):
        return list(range(size))
    places = []
    for item in re.split(r"[\s,;]+", re.sub(r"\s*[-–]\s*", "-", text)):
        first, _, last = SHORTHANDS.get(item, item).partition("-")
        ends = [_place(word, names[:size]) for word in (first, last)] if last else []
        places += _cycle(ends[0], ends[1], size) if ends else [_place(first, names)]
    return places


def _place(word: str, names: list[str]) -> int:
    if names == MONTHS and word.isdecimal() and 1 <= int(word) <= len(MONTHS):
        return int(word) - 1
    places = [place for place, name in enumerate(names) if name.startswith(word)]
    if len(places) != 1:
        raise ValueError(f"{word[:80]!r} is not one of {', '.join(name[:3].title() for name in names)}")
    return places[0]
