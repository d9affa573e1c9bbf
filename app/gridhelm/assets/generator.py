"""Generators: off at 0 kW, or on between a minimum and a maximum, with ramps and timers.

cost = Δt × fuel price × (a·P² + b·P + c) while on, plus the start cost on a start
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any, Required, TypeVar

import numpy as np
from pydantic import Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.generator_cuts import add_cuts, cover_inputs
from gridhelm.assets.generator_rows import add_fuel, add_ramps, add_standby, later_inputs, timer_reach
from gridhelm.assets.kind import (
    Array,
    CostPart,
    Decided,
    Fields,
    FirstStep,
    Horizon,
    Kind,
    Model,
    Planned,
    Rows,
    Solved,
    Terms,
    by_name,
    by_unit,
)
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Offer, Point, Span
from gridhelm.assets.readings import LEAST_NOISE_KW, ON_SHARE_OF_RATING, WATTS_FACTOR, checked_kw, require_all
from gridhelm.assets.records import STRICT, Kw, Money, Notice, PositiveKw, Record
from gridhelm.assets.standby import waits_for_outage
from gridhelm.assets.switched import SWITCHED_FIELDS, SwitchedState, SwitchedUnit
from gridhelm.assets.timers import add_timers
from gridhelm.assets.words import Words, kw, meets, why_out
from gridhelm.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

MERIT = (Merit.BOUGHT, Merit.BOUGHT)
BARELY_ON = 0.5
"""Of one unit, in a look-ahead's relaxed stages."""

Power = TypeVar("Power", float, Array)


class Generator(SwitchedUnit):
    cost_a: Money = 0
    cost_b: Money
    cost_c: Money = 0
    fuel_price: Money = 1
    start_cost: Money = 0
    ramp_up_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    ramp_down_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    must_run: bool = False
    only_in_outages: bool = False
    grid_forming: bool = True

    def fault_in(self, limits: Mapping[str, Any]) -> str | None:
        if (run_at_kw := limits.get("run_at_kw")) is None:
            return None
        if run_at_kw > (cap_kw := min(self.max_kw, limits.get("max_kw", math.inf))):
            return f"run_at_kw ({run_at_kw:g}) is above max_kw ({cap_kw:g})"
        return None if limits.get("available", True) else "run_at_kw asks it to run, and available is false"

    def fuel_per_hour(self, power_kw: Power) -> Power:
        """While on, in whatever `fuel_price` is the price of."""
        return (self.cost_a * power_kw + self.cost_b) * power_kw + self.cost_c

    def live_fuel_price(self, now: GeneratorState | None) -> float:
        return self.fuel_price if now is None or now.fuel_price is None else now.fuel_price

    def fuel_cost_per_hour(self, power_kw: Power, now: GeneratorState | None = None) -> Power:
        return self.live_fuel_price(now) * self.fuel_per_hour(power_kw)

    def full_load_price(self, now: GeneratorState | None = None) -> float:
        """Per kWh."""
        return self.fuel_cost_per_hour(self.max_kw, now) / self.max_kw

    def ramp_up_kw(self, hours: float) -> float:
        return (self.ramp_up_kw_per_hour or math.inf) * hours

    def ramp_down_kw(self, hours: float) -> float:
        return (self.ramp_down_kw_per_hour or math.inf) * hours

    def is_ramped(self, hours: float) -> bool:
        return min(self.ramp_up_kw(hours), self.ramp_down_kw(hours)) < self.max_kw

    def start_kw(self, hours: float) -> float:
        """The most that a start may reach."""
        return max(self.min_kw, self.ramp_up_kw(hours))

    def stop_kw(self, hours: float) -> float:
        """The most from which a stop is allowed."""
        return max(self.min_kw, self.ramp_down_kw(hours))


@with_config(STRICT)
class GeneratorLimits(TypedDict, total=False):
    available: Annotated[bool, Field(description="False means 0 kW at once, whatever the ramp")]
    max_kw: Annotated[Kw, Field(description="Live cap, kW; below `min_kw` the unit is off")]
    run_at_kw: Annotated[PositiveKw, Field(description="It must run, at this power or more, as for a test")]


@with_config(STRICT)
class GeneratorReading(GeneratorLimits, total=False):
    power_kw: Required[Annotated[float, Field(description="Measured output, kW")]]
    on: Annotated[bool, Field(description="Default: `power_kw` is above 2% of the rating")]
    minutes_in_state: Annotated[
        float, Field(ge=0, description="Since the last start or stop; required for a unit with timers")
    ]
    fuel_price: Annotated[Money, Field(description="Today's, in place of the site file's")]


class GeneratorState(SwitchedState):
    available: bool = True
    fuel_price: Money | None = None
    run_at_kw: PositiveKw | None = None


class GeneratorSetPoint(Record):
    on: bool
    power_kw: float = Field(description="Target output, kW")


def live_rating_kw(generator: Generator, now: GeneratorState) -> float:
    """0 for a unit that is unavailable, or capped below its minimum."""
    return generator.cap_kw(now) if now.available else 0.0


class GeneratorKind(Kind):
    key, label = "generators", "generator"
    cost_parts = (
        CostPart("fuel", "fuel", "Fuel", accrues=True),
        CostPart("starts", "generator starts", "Generator starts"),
    )
    exported, own_fields = (("on", "power_kw"),), SWITCHED_FIELDS
    limit_words = MappingProxyType({"max_kw": "gives at most", "run_at_kw": "runs at no less than"})

    def cold(self, site: Site) -> Fields:
        return {"generators": {g.name: GeneratorState(on=False, power_kw=0.0) for g in site.generators}}

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        require_all("generators", request.generators, [g.name for g in site.generators])
        return {"generators": {g.name: _read(g, request.generators[g.name]) for g in site.generators}}

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
        for unit in site.generators:
            power_kw, on = request.generators[unit.name]["power_kw"], state.generators[unit.name].on
            low_kw, high_kw = (unit.min_kw, unit.max_kw) if on else IDLE
            noise_kw = ON_SHARE_OF_RATING * unit.max_kw
            if not low_kw - noise_kw <= power_kw <= high_kw + noise_kw:
                message = f"{unit.name} is {'on' if on else 'off'} and measures {power_kw:g} kW."
                yield Notice(code="generator_out_of_range", message=message)

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        return [
            _offer(g, state.generators[g.name], hours, waits_for_outage(site, g, state))
            for g in site.generators
        ]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        units = zip(site.generators, points, strict=True)
        return {"generators": {g.name: GeneratorSetPoint(on=on, power_kw=at_kw) for g, (on, at_kw) in units}}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return self.answered(site, decision)

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        after = {}
        for name, was in state.generators.items():
            point = decision.generators[name]
            minutes = was.minutes_after(point.on, hours)
            after[name] = was.model_copy(
                update={"on": point.on, "power_kw": point.power_kw, "minutes_in_state": minutes}
            )
        return {"generators": after}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        fuel = starts = 0.0
        for unit in site.generators:
            if (point := decision.generators[unit.name]).on:
                fuel += unit.fuel_cost_per_hour(point.power_kw, state.generators[unit.name])
                starts += 0.0 if state.generators[unit.name].on else unit.start_cost
        return {"fuel": hours * fuel, "starts": starts}

    def measured_kw(self, state: State) -> dict[str, float]:
        return {name: now.power_kw for name, now in state.generators.items()}

    def prices(self, site: Site) -> list[float]:
        return [unit.full_load_price() for unit in site.generators]

    def rated_kw(self, site: Site) -> Span:
        return Span(0.0, sum(g.max_kw for g in site.generators))

    def size(self, site: Site) -> int:
        return sum(5 + 2 * g.is_ramped(site.step_hours) + g.has_timers for g in site.generators)

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        return {
            "generator_kw": [live_rating_kw(g, state.generators[g.name]) for g in site.generators],
            "minus_run_at_kw": [-(state.generators[g.name].run_at_kw or 0.0) for g in site.generators],
        }

    def add_rows(self, m: Model, site: Site) -> Terms:
        units = site.generators
        m.generators = range(len(units))
        m.low_kw, m.high_kw = m.parameter(m.generators), m.parameter(m.generators)
        m.cap_kw, m.fuel_cost = m.parameter(m.generators, m.steps), m.parameter(m.generators, m.steps)
        m.on = m.binary(m.generators, m.steps)
        m.power_kw = m.variable(m.generators, m.steps, bounds=lambda g, t: (0, units[g].max_kw))
        for g in m.generators:
            m.row("least_power", m.power_kw[g, 0] >= m.low_kw[g] * m.on[g, 0])
            m.row("most_power", m.power_kw[g, 0] <= m.high_kw[g] * m.on[g, 0])
        starts, stops = add_timers(m, "generator", m.on, dict(enumerate(timer_reach(site))))
        add_ramps(m, site, starts, stops)
        add_standby(m, site, starts)
        cost = add_fuel(m, site) + sum(units[g].start_cost * starts[g, t] for g, t in starts)
        formers = [g for g, unit in enumerate(units) if unit.grid_forming]
        m.needs_former = m.parameter(m.steps if formers else ())
        for t in m.needs_former:
            m.row("grid_forming", sum(m.on[g, t] for g in formers) >= m.needs_former[t])
        power_kw = by_unit(m.power_kw, m.generators, m.steps)
        cap_kw = [[m.cap_kw[g, t] * m.on[g, t] for t in m.steps] for g in m.generators]
        return Terms(power_kw, cost, cap_kw, power_kw)

    def add_cuts(self, m: Model, site: Site, given_kw: list[Any]) -> None:
        add_cuts(m, given_kw)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        inputs = {
            "fuel_cost": horizon.hours
            * [[g.live_fuel_price(state.generators[g.name])] for g in site.generators],
            "generator_was_on": [offer.is_on for offer in offers],
            "low_kw": [offer.running.low_kw for offer in offers],
            "high_kw": [offer.running.high_kw for offer in offers],
            "cap_kw": [[offer.cap_kw] for offer in offers],
            "on.lower": [[not offer.may_stop] for offer in offers],
            "on.upper": [[offer.may_run] for offer in offers],
        }
        if horizon.ratings:
            inputs |= later_inputs(site, state, offers, horizon)
        return inputs | cover_inputs(offers, horizon) if horizon.looks_ahead else inputs

    def solved(self, first: FirstStep) -> list[Point]:
        return [(on > 0.5, power_kw) for on, power_kw in zip(first("on"), first("power_kw"), strict=True)]

    def unpaid(self, site: Site, state: State, solved: Solved) -> dict[str, Array]:
        """A run of any size takes a whole start, and one step of idle fuel."""
        on = solved("on")
        most = on.sum(axis=1).max(axis=1)
        run_costs = [
            g.start_cost + site.step_hours * g.fuel_cost_per_hour(0.0, state.generators[g.name])
            for g in site.generators
        ]
        is_barely_on = (most > ROUNDING_KW) & (most < BARELY_ON)
        return {"on": is_barely_on * (1 - most) * np.take(run_costs, on.sum(axis=2).argmax(axis=1))}

    def news(self, site: Site, state: State) -> object:
        return [
            (now.available, now.max_kw, now.fuel_price, now.run_at_kw) for now in state.generators.values()
        ]

    def levels(self, site: Site, state: State) -> list[float]:
        units = ((unit, state.generators[unit.name]) for unit in site.generators)
        return [level for unit, now in units for level in (now.on, now.power_kw / unit.max_kw)]

    def answer(self, case: Decided) -> Fields:
        return {"generators": case.decision.generators}

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        """A unit is on where it likely runs. Its mean power also holds the scenarios in which it does not."""
        share, power_kw = rows.of("on"), rows.of("power_kw")
        starts = rows.of("generator_start") * (np.diff(rows.stage, prepend=-1) > 0)
        hourly = sum(
            share[g]
            * unit.fuel_cost_per_hour(power_kw[g] / share[g].clip(min=1e-9), state.generators[unit.name])
            for g, unit in enumerate(site.generators)
        )
        runs = (rows.solved("on") > 0.5) | (rows.solved("power_kw") > ROUNDING_KW)
        units = by_name([g.name for g in site.generators], on=rows.mean(1.0 * runs) > 0.5, power_kw=power_kw)
        costs = {"fuel": rows.hours * hourly, "starts": [g.start_cost for g in site.generators] @ starts}
        return Planned({self.key: units}, costs)

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [((point := answer.generators[g.name]).on, point.power_kw) for g in site.generators]

    def words(self, case: Decided) -> Iterator[Words]:
        formers = [case.site.generators[position].name for position in case.limits.forming_generators]
        running_formers = [name for name in formers if case.decision.generators[name].on]
        for unit, offer in zip(case.site.generators, case.limits.generators, strict=True):
            now, point = case.limits.state.generators[unit.name], case.decision.generators[unit.name]
            if now.available and waits_for_outage(case.site, unit, case.limits.state):
                binding = [_on_standby(unit, now, point)]
            else:
                binding = list(_binding(unit, case.limits.state, offer, point))
            if running_formers == [unit.name] and meets(point.power_kw, offer.running.low_kw):
                binding.append("Off the grid, it is the only grid-forming unit in service.")
            running = f"{'Runs' if now.on else 'Starts, and runs'} at {kw(point.power_kw)}"
            words = running if point.on else "Stops" if now.on else "Stays off"
            yield Words(unit.name, point.power_kw, offer.running, words, binding)


def _read(unit: Generator, reading: GeneratorReading) -> GeneratorState:
    field = f"generators.{unit.name}"
    if unit.has_timers and "minutes_in_state" not in reading and reading.get("available", True):
        raise FieldError(f"{field}.minutes_in_state", "is required for a unit with a minimum up or down time")
    # An engine that is being motored draws real power, up to a fair share of its rating.
    lowest_kw, highest_kw = -max(LEAST_NOISE_KW, unit.max_kw / 5), WATTS_FACTOR * unit.max_kw
    power_kw = checked_kw(f"{field}.power_kw", reading["power_kw"], lowest_kw, highest_kw)
    on = reading.get("on", power_kw > ON_SHARE_OF_RATING * unit.max_kw)
    return GeneratorState.model_validate({**reading, "on": on, "power_kw": max(0.0, power_kw) if on else 0.0})


def _offer(unit: Generator, now: GeneratorState, hours: float, on_standby: bool) -> Offer:
    """Where limits conflict the earlier wins: availability, live cap, minimum power, timers, ramp."""
    cap_kw, locked = live_rating_kw(unit, now), unit.minutes_locked(now) > 0
    may_run, rated = cap_kw > 0 and (now.on or not locked), Span(unit.min_kw, cap_kw)
    can_stop = not now.on or (not locked and now.power_kw <= unit.stop_kw(hours) + ROUNDING_KW)
    may_run = may_run and not (on_standby and can_stop)
    may_stop = not may_run or (can_stop and not unit.must_run and not now.run_at_kw)
    if not may_run:
        running, cap_kw = IDLE, 0.0
    elif now.on:
        lowest_kw, highest_kw = now.power_kw - unit.ramp_down_kw(hours), now.power_kw + unit.ramp_up_kw(hours)
        running = Span(rated.clip(lowest_kw), rated.clip(highest_kw))
    else:
        running = Span(unit.min_kw, rated.clip(unit.start_kw(hours)))
    if on_standby:
        # It comes down to where it can stop.
        running = Span(running.low_kw, running.clip(unit.stop_kw(hours)))
    elif now.run_at_kw:
        running = Span(running.clip(now.run_at_kw), running.high_kw)
    price = unit.full_load_price(now)
    return Offer(
        unit.name,
        running,
        cap_kw,
        MERIT,
        price,
        unit.grid_forming and may_run,
        True,
        now.on,
        may_stop,
        may_run,
    )


def _on_standby(unit: Generator, now: GeneratorState, point: GeneratorSetPoint) -> str:
    held = unit.timer_in_words(now) or "It is too high to stop in one step."
    return "It may run only in outages, and the grid is up." + f" {held}" * point.on


def _binding(unit: Generator, state: State, offer: Offer, point: GeneratorSetPoint) -> Iterator[str]:
    now = state.generators[unit.name]
    cap_kw = live_rating_kw(unit, now)
    if not offer.may_run:
        yield unit.why_it_may_not_run(now) if now.available else why_out(state, unit.name)
    if not point.on:
        return
    if meets(point.power_kw, offer.running.high_kw):
        if meets(point.power_kw, cap_kw):
            yield unit.at_its_cap(now)
        elif now.on:
            yield f"Its ramp lets it rise no further from {kw(now.power_kw)} in one step."
        else:
            yield "Its ramp lets a start reach no more in one step."
    if now.run_at_kw:
        yield f"It is told to run at {kw(now.run_at_kw)} or more."
    elif meets(point.power_kw, offer.running.low_kw):
        if meets(point.power_kw, unit.min_kw):
            yield f"It is at its minimum power of {kw(unit.min_kw)}."
        elif not meets(point.power_kw, cap_kw):
            yield f"Its ramp lets it fall no further from {kw(now.power_kw)} in one step."
        if unit.must_run:
            yield "The site file says that it must run."
        elif not offer.may_stop:
            yield unit.timer_in_words(now) or "It is too high to stop in one step."
