"""Figures and phrases for a decision in words."""

from datetime import MAXYEAR, MINYEAR, datetime
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from gridhelm.assets.offer import TOLERANCE_KW, Span

if TYPE_CHECKING:
    from gridhelm.assets.views import State

UNAVAILABLE = "It was reported unavailable."


class Words(NamedTuple):
    name: str
    power_kw: float
    allowed_kw: Span
    set_point: str
    binding: list[str]
    """A sentence for each limit that it stands against."""


def why_out(state: "State", unit: str | None) -> str:
    """Of a unit that is not available, or with no name of the grid."""
    for window in state.begun():
        if any(limit[1:] == (unit, "available", False) for limit in window.announced()):
            return f"{window.source} keeps it out of service."
    return UNAVAILABLE


def kw(power_kw: float) -> str:
    """Without a sign, and never 0 for a power that is not."""
    size_kw = abs(power_kw)
    digits = f"{size_kw:.2g}" if TOLERANCE_KW < size_kw < 1 else f"{size_kw:,.1f}".removesuffix(".0")
    return f"{digits} kW"


def kwh(energy_kwh: float) -> str:
    return f"{kw(energy_kwh)}h"


def celsius(temperature_c: float) -> str:
    return f"{round(temperature_c, 1) + 0.0:g} °C"


def when(time: datetime, zone: ZoneInfo) -> str:
    """On the site's clock, or in UTC in the calendar's first and last year."""
    return f"{time.astimezone(zone) if MINYEAR < time.year < MAXYEAR else time:%H:%M on %Y-%m-%d}"


def percent(fraction: float) -> str:
    return f"{round(100 * fraction, 1):g}%"


def meets(power_kw: float, limit_kw: float) -> bool:
    return abs(power_kw - limit_kw) <= TOLERANCE_KW


def by_sign(power_kw: float, above: str, below: str, at_zero: str) -> str:
    return at_zero if meets(power_kw, 0.0) else above if power_kw > 0 else below


def at_limit(direction: str, limit_kw: float, rated_kw: float) -> str:
    return f"It is at its {'live ' if limit_kw < rated_kw else ''}{direction} limit of {kw(limit_kw)}."
