"""Times of day that are not written as a clock shows them: '00 - 01', 'Kl. 13-14', or a numbered hour."""

import re
from dataclasses import replace
from functools import cache
from itertools import islice

import pandas as pd

from gridhelm.assets.local_time import SECONDS_PER_DAY
from gridhelm_training.importing.sheet import SAMPLE_LINES, Sheet
from gridhelm_training.importing.spelling import DATE, name_key

WORDED_TIME = re.compile(
    rf"(?:(?P<date>{DATE}),?\s+)?(?P<before>(?:klo?|um|at|godz)\.?\s*)?"
    r"(?P<hour>[01]?\d|2[0-4])(?:[:.](?P<minute>\d\d))?"
    r"(?:h?\s*(?:[-–—]|to|bis)\s*(?P<end_hour>\d\d?)(?:[:.](?P<end_minute>\d\d))?\s?h?)?"
    r"(?P<after>\s*(?:uhr|uur))?",
    re.IGNORECASE,
)
HOUR_NAME = re.compile(r"(delivery|trading)?(hours?|hr|he)(ending|beginning)?|stunde|uur|heure|h?ora|timm?e")
PERIOD_NAME = re.compile(r"(settlement|trading|delivery)?(period[eo]?|interval|quarter)(number|no)?")
PERIODS_IN_A_DAY = (24, 48, 96, 288)


def with_clock_times(sheet: Sheet) -> Sheet:
    """With '13:00 - 14:00' for '13-14', and without the words around a time."""
    cells = {cell.strip() for row in islice(sheet.rows.values(), SAMPLE_LINES) for cell in row}
    matches = [match for match in map(WORDED_TIME.fullmatch, cells) if match and _needs_rewriting(match)]
    if sheet.options.time_format:  # it describes the cells that hold a date, as they are
        matches = [match for match in matches if not match["date"]]
    # Other pairs of numbers, such as an hour and a minute, are not one hour apart.
    kinds = {bool(match["date"]) for match in matches} - {
        bool(match["date"]) for match in matches if _is_bare_range(match) and not _spans_an_hour(match)
    }
    if not kinds:
        return sheet

    @cache
    def rewritten(cell: str) -> str:
        match = WORDED_TIME.fullmatch(cell.strip())
        if not (match and _needs_rewriting(match) and bool(match["date"]) in kinds):
            return cell
        end = f" - {match['end_hour']}:{match['end_minute'] or '00'}" if match["end_hour"] else ""
        return f"{match['date'] or ''} {match['hour']}:{match['minute'] or '00'}{end}".strip()

    return replace(sheet, rows={line: list(map(rewritten, row)) for line, row in sheet.rows.items()})


def _needs_rewriting(match: re.Match[str]) -> bool:
    is_bare_hour = match["date"] and not match["minute"]
    return bool(match["before"] or match["after"] or is_bare_hour or _is_bare_range(match))


def _is_bare_range(match: re.Match[str]) -> bool:
    return bool(match["end_hour"] and not match["minute"] and not match["end_minute"])


def _spans_an_hour(match: re.Match[str]) -> bool:
    hours = int(match["hour"]), int(match["end_hour"])
    return (hours[1] - hours[0]) % 24 == 1 or hours in ((1, 3), (2, 4), (2, 2), (3, 3))  # the clocks change


def numbers_periods(name: str) -> bool:
    """Whether a column of this name may number the hours, or the shorter periods, of each day."""
    return bool(HOUR_NAME.fullmatch(name_key(name)) or PERIOD_NAME.fullmatch(name_key(name)))


def period_seconds(name: str, numbers: "pd.Series[int]") -> float | None:
    """None where the highest number does not show how many periods a day has."""
    highest = int(numbers.max())
    if HOUR_NAME.fullmatch(name_key(name)):
        return 3600.0 if highest <= 25 else None
    fitting = [count for count in PERIODS_IN_A_DAY if count - 1 <= highest <= count * 25 / 24]
    return SECONDS_PER_DAY / fitting[0] if fitting else None
