"""The one error for input that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

NEAR_MISS = 0.7


class InputError(Exception):
    """Bad input. The message names the file and line, or the field, and is shown without a traceback."""


class FieldError(InputError):
    """In one field of a request."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field, self.reason = field, reason


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A clause naming the known word nearest to a misspelt one; empty unless it is a near miss."""
    word, spelt = unknown.lower(), {each.lower(): each for each in known}
    # A name whose unit was left off is a near miss too, however short it is.
    near = get_close_matches(word, spelt, 1, NEAR_MISS) or [
        each for each in spelt if each.startswith(f"{word}_")
    ]
    return f"; did you mean '{spelt[near[0]]}'?" if near else ""
