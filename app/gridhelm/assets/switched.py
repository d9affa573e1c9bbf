"""What units that are either off or on have in common: a minimum power, a live cap and timers."""

from typing import Self

from pydantic import Field, model_validator

from gridhelm.assets.offer import tighter
from gridhelm.assets.records import LONG_AGO_MINUTES, AssetName, Kw, Minutes, PositiveKw, Record, SiteTable
from gridhelm.assets.words import kw

ROUNDING_MINUTES = 1e-6
SWITCHED_FIELDS = ("on", "power_kw", "minutes_in_state")


class SwitchedState(Record):
    on: bool = False
    power_kw: float = 0.0
    minutes_in_state: float = Field(LONG_AGO_MINUTES, ge=0)
    max_kw: Kw | None = None

    def minutes_after(self, on: bool, hours: float) -> float:
        return 60 * hours + (self.minutes_in_state if on == self.on else 0.0)


class SwitchedUnit(SiteTable):
    name: AssetName
    max_kw: PositiveKw
    min_kw: Kw = 0
    min_up_minutes: Minutes = 0
    min_down_minutes: Minutes = 0

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.min_kw > self.max_kw:
            raise ValueError(f"min_kw ({self.min_kw:g}) is above max_kw ({self.max_kw:g})")
        return self

    @property
    def has_timers(self) -> bool:
        return self.min_up_minutes > 0 or self.min_down_minutes > 0

    def cap_kw(self, now: SwitchedState) -> float:
        """0 for a unit that is capped below its minimum."""
        cap_kw = tighter(self.max_kw, now.max_kw)
        return cap_kw if cap_kw >= self.min_kw else 0.0

    def minutes_locked(self, now: SwitchedState) -> float:
        """How much longer a timer keeps the unit as it is."""
        minutes = (self.min_up_minutes if now.on else self.min_down_minutes) - now.minutes_in_state
        return minutes if minutes > ROUNDING_MINUTES else 0.0

    def timer_in_words(self, now: SwitchedState) -> str | None:
        timer, side = ("up", "on") if now.on else ("down", "off")
        minutes = self.minutes_locked(now)
        return f"Its minimum {timer} time keeps it {side} for {minutes:g} more minutes." if minutes else None

    def why_it_may_not_run(self, now: SwitchedState) -> str:
        timer = None if now.on else self.timer_in_words(now)
        return timer or f"Its live cap of {kw(now.max_kw or 0.0)} is too low for it to run."

    def at_its_cap(self, now: SwitchedState) -> str:
        cap_kw = self.cap_kw(now)
        return f"It is at its {'live cap' if cap_kw < self.max_kw else 'rating'} of {kw(cap_kw)}."
