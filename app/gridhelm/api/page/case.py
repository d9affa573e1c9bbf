"""A decision as it was answered, with all that its explanation reads."""

from dataclasses import dataclass
from datetime import datetime

from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Decided
from gridhelm.assets.words import meets, when
from gridhelm.plant.connection import JointLimit
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import decision_of, points_of, step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer


@dataclass(frozen=True, slots=True)
class Case(Decided):
    answer: Answer

    @classmethod
    def of(cls, site: Site, state: State, answer: Answer) -> "Case":
        limits = step_limits(site, state)
        points = [point for kind in limits.kinds for point in kind.answered(site, answer)]
        decision = decision_of(site, state, limits, points)
        return cls(
            site, state, limits, decision, step(site, state, decision).after, answer.unbalance_kw, answer
        )

    @property
    def on_grid(self) -> bool:
        return is_on_grid(self.site, self.state)

    def binding_rules(self) -> list[JointLimit]:
        """The connection's rules that the decision stands against."""
        points, found = points_of(self.site, self.limits, self.decision), []
        for limit in self.limits.joint:
            powers_kw = [points[unit][1] for unit in limit.members]
            if any(powers_kw) and any(meets(sum(powers_kw), edge_kw) for edge_kw in limit.span):
                found.append(limit)
        return found

    def when(self, time: datetime) -> str:
        """With its date, unless that is the decision's own."""
        words, today = when(time, self.site.zone), when(self.state.time, self.site.zone)[len("00:00") :]
        return words.removesuffix(today)

    def marginal_prices(self) -> dict[str, float]:
        """What one more kWh costs from each running generator."""
        prices = {}
        for unit in self.site.generators:
            if (point := self.answer.generators[unit.name]).on:
                now = self.state.generators[unit.name]
                # A central difference, which is the exact slope of a quadratic.
                more, less = (unit.fuel_cost_per_hour(point.power_kw + half, now) for half in (0.5, -0.5))
                prices[unit.name] = more - less
        return prices

    def money(self, amount: float) -> str:
        return f"{amount:,.2f} {self.site.currency or ''}".rstrip()

    def price(self, per_kwh: float) -> str:
        digits = f"{per_kwh:,.0f}" if abs(per_kwh) >= 100 else f"{round(per_kwh, 4) + 0.0:.3g}"
        return f"{digits} {self.site.currency}/kWh" if self.site.currency else f"{digits} per kWh"


def listed(parts: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
