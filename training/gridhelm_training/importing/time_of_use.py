"""A tariff given as a table of prices by time of day, weekday and month."""

import calendar
import re
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.plant.errors import InputError
from gridhelm.plant.site import MINUTES_PER_DAY, Site
from gridhelm_training.importing.clock import Floats, to_index
from gridhelm_training.importing.export import Steps
from gridhelm_training.importing.numbers import read_numbers
from gridhelm_training.importing.request import ImportRequest
from gridhelm_training.importing.spelling import name_key
from gridhelm_training.importing.stamps import clock_seconds
from gridhelm_training.importing.table import TextTable, quoted, table_headed

DAYS = [name.lower() for name in calendar.day_name]
MONTHS = [name.lower() for name in calendar.month_name[1:]]
SHORTHANDS = {"weekdays": "mon-fri", "weekend": "sat-sun", "weekends": "sat-sun"}
NO_RULE = -1


def read_time_of_use(path: Path, site: Site, request: ImportRequest, starts: Floats) -> Steps:
    """Each step's mean price, on the site's local clock."""
    if (table := table_headed(path, ("from", "to"), request)) is None:
        raise InputError(f"{path}: a time-of-use table needs the columns from, to and price")
    _refuse_misspelt_filters(table)
    name = request.columns[0] if request.columns else "price"
    if (column := table.find(name, partly=True)) is None:
        raise table.missing(name)
    prices = read_numbers(table, column) * request.scale
    table.refuse(prices.isna(), column, "is not a price")
    by_minute = prices.to_numpy()[_rule_by_minute(table)]
    total = np.zeros(len(starts))
    local = to_index(starts).tz_convert(request.zone or site.zone).tz_localize(None)
    for minute in range(site.step_minutes):
        now = local + pd.Timedelta(minutes=minute)
        total += by_minute[now.month - 1, now.day_of_week, now.hour * 60 + now.minute]
    return Steps(pd.Series(total / site.step_minutes, starts), [f"Read a tariff of {len(prices)} rows."])


def _refuse_misspelt_filters(table: TextTable) -> None:
    """A column that was meant to narrow the rows down must not be overlooked."""
    for name in table.names:
        if name_key(name) not in ("days", "months") and re.search("day|month|season", name_key(name)):
            raise InputError(f"{table.source}: rename column {quoted(name)} to 'days' or 'months'")


def _rule_by_minute(table: TextTable) -> "np.ndarray[tuple[int, ...], np.dtype[np.int64]]":
    """For each month, weekday and minute, the last row that covers it."""
    rules = np.full((len(MONTHS), len(DAYS), MINUTES_PER_DAY), NO_RULE)
    for rule, line in enumerate(table.cells.index):
        try:
            months, days = (
                _listed(_cell(table, line, "months"), MONTHS),
                _listed(_cell(table, line, "days"), DAYS),
            )
            first, end = (_minute(_cell(table, line, name)) for name in ("from", "to"))
        except ValueError as error:
            raise table.error(line, str(error)) from None
        rules[np.ix_(months, days, _cycle(first, end - 1, MINUTES_PER_DAY))] = rule
    for month, day, minute in np.argwhere(rules == NO_RULE)[:1]:
        raise InputError(
            f"{table.source}: no row covers {minute // 60:02d}:{minute % 60:02d} "
            f"on a {DAYS[day].title()} in {MONTHS[month].title()}"
        )
    for hidden in np.setdiff1d(np.arange(len(table.cells)), rules)[:1]:
        raise table.error(
            table.cells.index[hidden], "later rows cover all of this one; put general rows first"
        )
    return rules


def _cell(table: TextTable, line: int, name: str) -> str:
    column = table.find(name)
    return "" if column is None else str(table.cells.loc[line, column]).strip().lower()


def _minute(text: str) -> int:
    try:
        return round(clock_seconds(f"{text}:00" if text.isdecimal() or not text else text) / 60)
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(text)} is not a time of day such as 07:00") from None


def _cycle(first: int, last: int, size: int) -> list[int]:
    """From first to last, going round the end if need be."""
    return [(first + place) % size for place in range((last - first) % size + 1)]


def _listed(text: str, names: list[str]) -> list[int]:
    """Such as 'Mon-Fri', 'Sat Sun' or 'Nov-Feb'. Empty means all."""
    if text in ("", "all"):
        return list(range(len(names)))
    places = []
    for item in re.split(r"[\s,;]+", re.sub(r"\s*[-–]\s*", "-", text)):
        first, _, last = SHORTHANDS.get(item, item).partition("-")
        places += _cycle(_place(first, names), _place(last or first, names), len(names))
    return places


def _place(word: str, names: list[str]) -> int:
    if names is MONTHS and word.isdecimal() and 1 <= int(word) <= len(MONTHS):
        return int(word) - 1
    places = [place for place, name in enumerate(names) if name.startswith(word)]
    if len(places) != 1:
        raise ValueError(f"{quoted(word)} is not one of {', '.join(name[:3].title() for name in names)}")
    return places[0]
