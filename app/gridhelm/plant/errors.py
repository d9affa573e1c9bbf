"""The one error for input that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Bad input. The message names the file and line, or the field, and is shown without a traceback."""


class FieldError(InputError):
    """In one field of a request."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field, self.reason = field, reason


def suggestion(unknown: str, known: Iterable[str]) -> str:
    """A clause naming the known word nearest to a misspelt one; empty if no word is known."""
    nearest = get_close_matches(unknown.lower(), list(known), n=1, cutoff=0)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""
