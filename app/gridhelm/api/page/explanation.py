"""One decision in words. It reads the answer as it went out, and solves nothing again."""

from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel, Field

from gridhelm.assets.kind import Decided
from gridhelm.assets.words import kw, meets
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of, points_of, spare_kw, step
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Battery, Site
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer, decided_state


class Asset(BaseModel):
    name: str
    kind: str = Field(description="Such as `pv`, `battery`, `generator` or `grid`")
    power_kw: float = Field(description="Positive feeds the bus")
    allowed_kw: tuple[float, float] = Field(description="Its range in this step; a generator's, if it runs")
    set_point: str
    binding: list[str] = Field(description="A sentence for each limit that it stands against")


class Explanation(BaseModel):
    timezone: str
    currency: str | None
    summary: str
    assets: list[Asset]
    worth: list[str] = Field(description="For each battery, what a stored kWh is worth against the price")
    prices: str | None = Field(description="What a kWh from the grid or a running generator costs")


def explain(site: Site, request: DispatchRequest, answer: Answer) -> Explanation:
    state = decided_state(site, request, answer)
    limits = step_limits(site, state)
    points = [point for kind in limits.kinds for point in kind.answered(site, answer)]
    case = _Case(site, state, limits, decision_of(site, state, limits, points), answer)
    return Explanation(
        timezone=site.timezone,
        currency=site.currency,
        summary=" ".join(case.summary()),
        assets=list(case.assets()),
        worth=[case.worth(battery) for battery in site.batteries],
        prices=" ".join(case.prices()) or None,
    )


@dataclass(frozen=True, slots=True)
class _Case:
    site: Site
    state: State
    limits: Limits
    decision: Decision
    answer: Answer

    def summary(self) -> Iterator[str]:
        load, unbalance_kw = kw(self.state.load_kw), self.answer.unbalance_kw
        if unbalance_kw > 0:
            yield f"Of a load of {load}, {kw(unbalance_kw)} cannot be served within the limits."
        elif unbalance_kw < 0:
            yield f"The load of {load} is met, with a surplus of {kw(unbalance_kw)} that nothing can absorb."
        else:
            yield f"The load of {load} is met in full."
        yield from self._reserve()
        points = points_of(self.site, self.limits, self.decision)
        for limit in self.limits.joint:
            powers_kw = [points[unit][1] for unit in limit.members]
            if any(powers_kw) and any(meets(sum(powers_kw), edge_kw) for edge_kw in limit.span):
                yield limit.words
        if self.answer.status == "time_limit":
            yield "The solver ran out of time: this keeps every limit, but may not be the cheapest."
        if self.answer.status == "fallback":
            yield "A plain rule decided, not the model."

    def assets(self) -> Iterator[Asset]:
        after, cap_kw = step(self.site, self.state, self.decision).after, self.answer.pv_limit_kw
        decided = Decided(self.site, self.state, self.limits, self.decision, after, self.answer.unbalance_kw)
        for kind in self.limits.kinds:
            for words in kind.words(decided):
                asset = Asset(kind=kind.label, **words._asdict())
                if kind.key == "pv" and cap_kw is not None:
                    asset.set_point += f"; inverters capped at {kw(cap_kw)}"
                yield asset

    def worth(self, battery: Battery) -> str:
        value = self.answer.batteries[battery.name].value_per_kwh
        if value is None:
            return f"No model put a worth on the energy in {battery.name}."
        worth = self._price(value) + self._against_price(value)
        charge_below = value * battery.charge_efficiency
        discharge_above = value / battery.discharge_efficiency + battery.wear_cost_per_kwh
        return (
            f"The model puts one more kWh in {battery.name} at {worth}. "
            f"After losses and wear, charging pays with power cheaper than {self._price(charge_below)}, "
            f"and discharging pays in place of power dearer than {self._price(discharge_above)}."
        )

    def prices(self) -> Iterator[str]:
        if self._on_grid:
            buy, sell = self._price(self.state.import_price), self._price(self.state.export_price)
            yield f"A kWh from the grid costs {buy}, and one sent to it earns {sell}."
            if meets(self.answer.grid_kw, self.limits.grid.high_kw):
                yield "The grid can give no more, whatever its price."
        for generator in self.site.generators:
            if (point := self.answer.generators[generator.name]).on:
                now = self.state.generators[generator.name]
                # A central difference, which is the exact slope of a quadratic.
                more, less = (
                    generator.fuel_cost_per_hour(point.power_kw + half, now) for half in (0.5, -0.5)
                )
                yield f"The last kWh from {generator.name} costs {self._price(more - less)}."

    @property
    def _on_grid(self) -> bool:
        return self.site.grid is not None and self.state.grid.available

    def _reserve(self) -> Iterator[str]:
        answer, reserve_kw = self.answer, self.site.reserve_kw
        if answer.reserve_miss_kw:
            yield f"Spare power is {kw(answer.reserve_miss_kw)} short of the reserve of {kw(reserve_kw)}."
        elif reserve_kw and meets(spare_kw(self.site, self.limits, self.decision), reserve_kw):
            yield f"The reserve binds: just {kw(reserve_kw)} is kept spare."

    def _against_price(self, value: float) -> str:
        if not self._on_grid:
            return ""
        price = self.state.import_price
        side = "above" if value > price else "below"
        if self._price(value) == self._price(price):
            side = "level with"
        return f", {side} the import price of {self._price(price)}"

    def _price(self, per_kwh: float) -> str:
        digits = f"{per_kwh:,.0f}" if abs(per_kwh) >= 100 else f"{round(per_kwh, 4) + 0.0:.3g}"
        return f"{digits} {self.site.currency}" if self.site.currency else digits
