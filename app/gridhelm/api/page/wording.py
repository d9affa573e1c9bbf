"""Times, money and limits in words, as they read at one site and moment."""

from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime, timedelta

from gridhelm.assets import KINDS
from gridhelm.assets.words import celsius, kw, percent, when
from gridhelm.plant.limits_ahead import Limit, LimitsWindow
from gridhelm.plant.site import Site
from gridhelm.runtime.override import Override, fitted, window_of

LIMITS = {field: words for kind in KINDS for field, words in kind.limit_words.items()}
UNITS = {"kw": kw, "c": celsius}
"""By the last part of a limit's name. Any other is a fraction."""
AT_ZERO = {"charge_limit_kw": "does not charge", "discharge_limit_kw": "does not discharge"}


@dataclass(frozen=True, slots=True)
class Wording:
    site: Site
    now: datetime

    def when(self, time: datetime) -> str:
        """With its date, unless that is today's."""
        if not all(MINYEAR < each.year < MAXYEAR for each in (time, self.now)):
            return when(time, self.site.zone)
        local, today = (each.astimezone(self.site.zone) for each in (time, self.now))
        year = "" if local.year == today.year else f" {local.year}"
        return f"{local:%H:%M}" + (
            "" if local.date() == today.date() else f" on {local.day} {local:%b}{year}"
        )

    def span(self, start: datetime, end: datetime) -> str:
        """A date that both ends share is given once."""
        since, until = "now" if start <= self.now else self.when(start), self.when(end)
        return f"from {since.removesuffix(until[len('00:00') :])} until {until}"

    def money(self, amount: float) -> str:
        return f"{amount:z,.2f} {self.site.currency or ''}".rstrip()

    def price(self, per_kwh: float) -> str:
        digits = f"{per_kwh:,.0f}" if abs(per_kwh) >= 100 else f"{round(per_kwh, 4) + 0.0:.3g}"
        return f"{digits} {self.site.currency}/kWh" if self.site.currency else f"{digits} per kWh"

    def window(self, window: LimitsWindow) -> str | None:
        """None for one that limits nothing."""
        limits = [
            _limit(limit)
            for limit in window.announced()
            if limit.value is not True and not limit.field.startswith("reward_")
        ]
        if "reward_per_kwh" in window.grid:
            reward, level = self.price(window.grid["reward_per_kwh"]), kw(window.grid["reward_below_kw"])
            limits.append(f"demand response pays {reward} for import under {level}")
        if limits:
            unless = ", unless load would go unserved" * window.unless_needed
            return f"{self.span(window.start, window.until)}, {listed(limits)}{unless}"
        return None

    def override(self, override: Override) -> str:
        limits = self.window(window_of(self.site, fitted(self.site, override)[0]))
        return f"Override {override['name']}: {limits or 'its assets have left the site file'}."


def listed(parts: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def duration(length: timedelta) -> str:
    minutes = round(length / timedelta(minutes=1))
    amount, unit = (minutes, "minute") if minutes < 60 else (round(minutes / 60, 1), "hour")
    return f"{amount:,g} {unit}{'' if amount == 1 else 's'}"


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _limit(limit: Limit) -> str:
    unit = limit.unit or "the grid"
    if limit.field in AT_ZERO and not limit.value:
        return f"{unit} {AT_ZERO[limit.field]}"
    if limit.field == "available":
        return f"{unit} is out"
    amount = UNITS.get(limit.field.rpartition("_")[2], percent)(limit.value)
    verb = "draws at most" if limit.kind == "flexible_loads" else LIMITS[limit.field]
    return f"{unit} {verb} {amount}"
