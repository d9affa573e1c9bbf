"""What one unit can do in the coming step, in the same terms for every kind."""

import math
from enum import IntEnum
from typing import NamedTuple

ROUNDING_KW = 1e-6
TOLERANCE_KW = 1e-4


class Span(NamedTuple):
    low_kw: float
    high_kw: float

    def clip(self, power_kw: float) -> float:
        return min(max(power_kw, self.low_kw), self.high_kw)


IDLE = Span(0.0, 0.0)


class Merit(IntEnum):
    """The order in which the fallback rule finds power for the load."""

    FREE = 0
    EXPORT_LESS = 1
    CHARGE_LESS = 2
    STORED = 3
    BOUGHT = 4
    """Among these, the cheapest first."""
    DRAW_LESS = 5


class Need(NamedTuple):
    """Of a unit that has to take in energy by some time, or keep it. Powers have the bus's sign."""

    due_kw: float | None
    """Its power must be no higher than this, as far as the balance allows."""
    hours_left: float
    """Where not all dues can be met, those with the fewest come first."""
    wish_kw: float
    """What the fallback rule gives it while there is power to spare."""
    slack_hours: float
    """How long it can wait."""
    is_urgent: bool = False
    """Whether the fallback rule grants that wish from any source, as far as the balance allows."""


class Offer(NamedTuple):
    """Site limits, live limits, timers and ramps are settled. Positive power feeds the bus."""

    name: str
    running: Span
    """Its range while it is in service."""
    cap_kw: float | None = None
    """Up to here its spare power counts as reserve; None if it holds none."""
    merit: tuple[Merit, Merit] = (Merit.BOUGHT, Merit.BOUGHT)
    """Of its power below 0, and above."""
    price_per_kwh: float = 0.0
    forms_grid: bool = False
    switched: bool = False
    """Whether it is on or off. Any other unit is always in service."""
    is_on: bool = True
    may_stop: bool = False
    """May be off in this step, whether or not it runs now."""
    may_run: bool = True
    need: Need | None = None
    burst: float = 1.0
    """Its power while it runs, over its mean. It is above 1 for a load that stops within the step."""
    step_kw: float = 0.0
    """If above 0, it runs only at whole steps below the top of `running`, or at the bottom."""

    def running_spans(self, slack_kw: float = 0.0) -> list[Span]:
        """Beside other units whose power can move by `slack_kw`, steps that are no larger leave no gap."""
        if self.step_kw <= slack_kw:
            return [self.running]
        low_kw, high_kw = self.running
        count = math.ceil((high_kw - low_kw - ROUNDING_KW) / self.step_kw)
        return [Span(each, each) for each in (*(high_kw - k * self.step_kw for k in range(count)), low_kw)]

    def at_least(self, power_kw: float) -> float:
        """That power or, if it lies between two steps, the higher one."""
        if not self.step_kw or not self.running.low_kw < power_kw < self.running.high_kw:
            return power_kw
        return min(each for each, _ in self.running_spans() if each >= power_kw - ROUNDING_KW)

    def only(self, point: "Point") -> "Offer":
        on, power_kw = point
        return self._replace(running=Span(power_kw, power_kw), may_run=on, may_stop=not on)


Point = tuple[bool, float]
"""What is decided for a unit: whether it is in service, and its kW."""


def tighter(rated: float, live: float | None) -> float:
    return rated if live is None else min(rated, live)
