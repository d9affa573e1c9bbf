"""How dates, times, numbers and names are spelt."""

import re
import unicodedata

YEARS = range(1980, 2100)

DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?"
    r"|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d?\.?[ -][a-z]{3,9}\.?[ -](?:\d{4}|\d\d)"
    r"|[a-z]{3,9}\.? \d\d?,? \d{4}"
)
_CLOCK = r"\d\d?[:.]\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?"
_OFFSET = r"Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|\(?(?-i:[A-Z]{2,3}T)\)?"
_TO = r"\s+(?:to|bis|-)\s+|\s*[–—/]\s*"

STAMP = re.compile(
    rf"(?P<date>{DATE})(?:(?:T|,?\s+)(?P<clock>{_CLOCK})\s?(?P<offset>{_OFFSET})?)?"
    rf"(?:(?:{_TO})(?P<end>(?:{DATE})(?:(?:T|,?\s+){_CLOCK}\s?(?:{_OFFSET})?)?|{_CLOCK}))?",
    re.IGNORECASE,
)
"""A moment, or a period from one to another."""
CLOCK = re.compile(_CLOCK, re.IGNORECASE)
CLOCK_CELL = re.compile(rf"(?=\d+:){_CLOCK}(?:\s?(?:{_OFFSET})|(?:{_TO}|-){_CLOCK})?", re.IGNORECASE)
"""The time of day in a column of its own."""
COUNTED_TIME = re.compile(r"[12]\d{9}(?:\d{3}|[.,]\d+)?|[345]\d{4}(?:[.,]\d+)?")
"""Unix seconds or milliseconds, or a spreadsheet's count of days."""
NUMBER_LIKE = re.compile(
    r"[-+−]?[$€£]?\s?[-+−]?[.,]?\d[\d.,'\u2019\s]*(?:[eE][-+]?\d+)?\s?(?:[$€£]|[kM]?Wh?)?"
)
NO_VALUE = frozenset(
    {"", "-", "--", "–", "—", "n/a", "#n/a", "n/e", "na", "nan", "null", "none", "unavailable", "unknown"}
)
SWITCH = {
    **dict.fromkeys(("1", "true", "yes", "y", "on", "up", "available", "wahr", "ja"), 1.0),
    **dict.fromkeys(("0", "false", "no", "n", "off", "down", "outage", "falsch", "nein", "nee"), 0.0),
}
SUMMARY = re.compile(
    r"(grand |sub)?(tota+l|sum|gesamt|average|mean|mittel|min(imum)?\b|max(imum)?\b)", re.IGNORECASE
)


def name_key(name: str) -> str:
    """What is left of a name without letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
