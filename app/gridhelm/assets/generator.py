"""Generators: off at 0 kW, or on between a minimum and a maximum, with ramps and timers.

cost = Δt × fuel price × (a·P² + b·P + c) while on, plus the start cost on a start
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, Required

import numpy as np
from pydantic import Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.kind import Decided, Fields, FirstStep, Horizon, Kind, Model, StateVariable, Terms
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Offer, Point, Span
from gridhelm.assets.readings import LEAST_NOISE_KW, ON_SHARE_OF_RATING, WATTS_FACTOR, checked_kw, require_all
from gridhelm.assets.records import LONG_AGO_MINUTES, STRICT, Kw, Money, Notice, Record
from gridhelm.assets.switched import SwitchedState, SwitchedUnit
from gridhelm.assets.words import UNAVAILABLE, Words, kw, meets
from gridhelm.plant.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.request import DispatchRequest
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

MERIT = (Merit.BOUGHT, Merit.BOUGHT)
FUEL_TOLERANCE = 5e-4
"""The tangents' largest error, as a share of the hourly cost at full power."""
MOST_TANGENTS = 24
SWITCHES_PER_NEARBY_STATE = 0.7


class Generator(SwitchedUnit):
    cost_a: Money = 0
    cost_b: Money
    cost_c: Money = 0
    fuel_price: Money = 1
    start_cost: Money = 0
    ramp_up_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    ramp_down_kw_per_hour: Annotated[float, Field(gt=0)] | None = None
    must_run: bool = False
    grid_forming: bool = True

    def fuel_per_hour(self, power_kw: float) -> float:
        """While on, in whatever `fuel_price` is the price of."""
        return (self.cost_a * power_kw + self.cost_b) * power_kw + self.cost_c

    def live_fuel_price(self, now: GeneratorState | None) -> float:
        return self.fuel_price if now is None or now.fuel_price is None else now.fuel_price

    def fuel_cost_per_hour(self, power_kw: float, now: GeneratorState | None = None) -> float:
        return self.live_fuel_price(now) * self.fuel_per_hour(power_kw)

    def full_load_price(self, now: GeneratorState | None = None) -> float:
        """Per kWh."""
        return self.fuel_cost_per_hour(self.max_kw, now) / self.max_kw

    def ramp_up_kw(self, hours: float) -> float:
        return (self.ramp_up_kw_per_hour or math.inf) * hours

    def ramp_down_kw(self, hours: float) -> float:
        return (self.ramp_down_kw_per_hour or math.inf) * hours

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


class GeneratorSetPoint(Record):
    on: bool
    power_kw: float = Field(description="Target output, kW")


def live_rating_kw(generator: Generator, now: GeneratorState) -> float:
    """0 for a unit that is unavailable, or capped below its minimum."""
    return generator.cap_kw(now) if now.available else 0.0


class GeneratorKind(Kind):
    key, label = "generators", "generator"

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
        return [_offer(g, state.generators[g.name], hours) for g in site.generators]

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

    def prices(self, site: Site) -> list[float]:
        return [unit.full_load_price() for unit in site.generators]

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        return {"generator_kw": [live_rating_kw(g, state.generators[g.name]) for g in site.generators]}

    def add_rows(self, m: Model, site: Site) -> Terms:
        m.generators = range(len(site.generators))
        m.was_on, m.low_kw, m.high_kw, m.cap_kw = (m.parameter(m.generators) for _ in range(4))
        m.fuel_cost = m.parameter(
            m.generators, m.steps[:2]
        )  # Price × Δt: in the first step, and in later ones.
        planned = m.generators if len(m.steps) > 1 else range(0)
        m.up_spills, m.down_spills = m.parameter(planned), m.parameter(planned)
        m.tripped, m.derated = m.parameter(planned, m.steps), m.parameter(planned, m.steps)
        m.on = m.binary(m.generators, m.steps)
        m.later_start = m.variable(m.generators, m.steps[1:], bounds=lambda g, t: (0, 1))
        m.power_kw = m.variable(m.generators, m.steps, bounds=lambda g, t: (0, site.generators[g].max_kw))
        curved = [g for g, unit in enumerate(site.generators) if unit.cost_a]
        m.curvature = m.variable(curved, m.steps, bounds=lambda g, t: (0, site.generators[g].max_kw))
        cost = sum(
            _add_switching(m, site, g) + _add_fuel(m, g, unit) for g, unit in enumerate(site.generators)
        )
        formers = [g for g, unit in enumerate(site.generators) if unit.grid_forming]
        m.needs_former = m.parameter(m.steps if formers else ())
        for t in m.needs_former:
            m.row("grid_forming", sum(m.on[g, t] for g in formers) >= m.needs_former[t])
        power_kw = [[m.power_kw[g, t] for t in m.steps] for g in m.generators]
        return Terms(power_kw, cost, [m.cap_kw[g] * m.on[g, 0] for g in m.generators])

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        prices = [unit.live_fuel_price(state.generators[unit.name]) for unit in site.generators]
        inputs = {
            "fuel_cost": [price * hours for price in prices for hours in horizon.hours[:2].tolist()],
            "was_on": [offer.is_on for offer in offers],
            "low_kw": [offer.running.low_kw for offer in offers],
            "high_kw": [offer.running.high_kw for offer in offers],
            "cap_kw": [offer.cap_kw for offer in offers],
            "on.lower": [not offer.may_stop for offer in offers],
            "on.upper": [offer.may_run for offer in offers],
        }
        return inputs | _later_inputs(site, state, offers, horizon) if horizon.ratings else inputs

    def solved(self, first: FirstStep) -> list[Point]:
        return [(on > 0.5, power_kw) for on, power_kw in zip(first("on"), first("power_kw"), strict=True)]

    def state_variables(self, site: Site) -> list[StateVariable]:
        """Whether it is on, its share of `max_kw`, and the shares of its minimum times that are left."""
        variables = []
        for g, unit in enumerate(site.generators):
            ramped = min(unit.ramp_up_kw(site.step_hours), unit.ramp_down_kw(site.step_hours)) < unit.max_kw
            up, down = unit.min_up_minutes > site.step_minutes, unit.min_down_minutes > site.step_minutes
            # A unit that idles at 0 kW can reach no more than one that starts.
            committed = up or down or unit.start_cost > 0 or (ramped and unit.min_kw > 0)
            variables += [
                StateVariable(unit.name, "on", ("on", g), unit.max_kw * committed),
                StateVariable(unit.name, "loading", ("power_kw", g), unit.max_kw * ramped),
                StateVariable(unit.name, "up_time_left", ("on", g), unit.max_kw * up),
                StateVariable(unit.name, "down_time_left", ("on", g), unit.max_kw * down),
            ]
        return variables

    def state_values(self, site: Site, state: State) -> list[float]:
        values = []
        for unit in site.generators:
            now = state.generators[unit.name]
            left = _share_left(unit.min_up_minutes if now.on else unit.min_down_minutes, now.minutes_in_state)
            values += [now.on, now.power_kw / unit.max_kw, left * now.on, left * (not now.on)]
        return values

    def state_after(self, site: Site, state: State, hours: float) -> list[tuple[float, float]]:
        lines = []
        for unit in site.generators:
            now = state.generators[unit.name]
            up = _share_left(unit.min_up_minutes, now.minutes_after(True, hours))
            down = _share_left(unit.min_down_minutes, now.minutes_after(False, hours))
            lines += [(0.0, 1.0), (0.0, 1 / unit.max_kw), (0.0, up), (down, -down)]
        return lines

    def nearby(self, site: Site, state: State, reach: float, rng: np.random.Generator) -> Fields:
        near = {}
        for unit in site.generators:
            now = state.generators[unit.name]
            odds = SWITCHES_PER_NEARBY_STATE / max(2, len(site.generators))
            switch = not unit.must_run and rng.random() < odds
            on, minutes = now.on != switch, now.minutes_in_state
            if switch:
                # Either it has just switched, or it has just not.
                minutes = site.step_minutes if minutes > site.step_minutes else LONG_AGO_MINUTES
            ramp_kw = min(unit.ramp_up_kw(site.step_hours), unit.max_kw)
            power_kw = now.power_kw + reach * ramp_kw * (
                rng.random() if switch else 0.6 * rng.standard_normal()
            )
            power_kw = min(max(power_kw, unit.min_kw), unit.max_kw)
            near[unit.name] = GeneratorState(on=on, power_kw=power_kw * on, minutes_in_state=minutes)
        return {"generators": near}

    def answer(self, site: Site, state: State, decision: Decision, after: State) -> Fields:
        return {"generators": decision.generators}

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [((point := answer.generators[g.name]).on, point.power_kw) for g in site.generators]

    def words(self, case: Decided) -> Iterator[Words]:
        formers = [case.site.generators[position].name for position in case.limits.forming_generators]
        running_formers = [name for name in formers if case.decision.generators[name].on]
        for unit, offer in zip(case.site.generators, case.limits.generators, strict=True):
            now, point = case.state.generators[unit.name], case.decision.generators[unit.name]
            binding = list(_binding(unit, now, offer, point))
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


def _offer(unit: Generator, now: GeneratorState, hours: float) -> Offer:
    """Where limits conflict the earlier wins: availability, live cap, minimum power, timers, ramp."""
    cap_kw, locked = live_rating_kw(unit, now), unit.minutes_locked(now) > 0
    may_run, rated = cap_kw > 0 and (now.on or not locked), Span(unit.min_kw, cap_kw)
    if not may_run:
        running, cap_kw, may_stop = IDLE, 0.0, True
    elif now.on:
        lowest_kw, highest_kw = now.power_kw - unit.ramp_down_kw(hours), now.power_kw + unit.ramp_up_kw(hours)
        running = Span(rated.clip(lowest_kw), rated.clip(highest_kw))
        may_stop = not (locked or unit.must_run) and now.power_kw <= unit.stop_kw(hours) + ROUNDING_KW
    else:
        running, may_stop = Span(unit.min_kw, rated.clip(unit.start_kw(hours))), not unit.must_run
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


def _share_left(minimum_minutes: float, minutes: float) -> float:
    return 1 - minutes / minimum_minutes if minutes < minimum_minutes else 0.0


def _add_switching(m: Model, site: Site, g: int) -> Any:
    """Ranges, minimum times and ramps. Returns the cost of starts.

    startₜ − stopₜ = onₜ − onₜ₋₁
    Σ starts within the minimum up time ≤ onₜ;  Σ stops within the minimum down time ≤ 1 − onₜ
    Pₜ − Pₜ₋₁ ≤ ramp up × (onₜ − startₜ) + reach of a start × startₜ, and likewise downward

    A timer that starts in a short first step spills into one step more. An announced outage or cap wins
    over the minimum up time and the ramp.
    """
    unit, hours = site.generators[g], site.step_hours
    on, power_kw = [m.on[g, t] for t in m.steps], [m.power_kw[g, t] for t in m.steps]
    starts = [(1 - m.was_on[g]) * on[0], *(m.later_start[g, t] for t in m.steps[1:])]
    stops = [m.was_on[g] * (1 - on[0]), *(starts[t] - on[t] + on[t - 1] for t in m.steps[1:])]
    up_steps, down_steps = _timer_steps(site, unit)
    up_kw, down_kw = unit.ramp_up_kw(hours), unit.ramp_down_kw(hours)
    m.row("least_power", power_kw[0] >= m.low_kw[g] * on[0])
    m.row("most_power", power_kw[0] <= m.high_kw[g] * on[0])
    for t in m.steps[1:]:
        m.row("least_power", power_kw[t] >= unit.min_kw * on[t])
        m.row("most_power", power_kw[t] <= unit.max_kw * on[t])
        m.row("start_or_stop", stops[t] >= 0)
        started = sum(starts[max(0, t + 1 - up_steps) : t + 1]) + (
            m.up_spills[g] * on[0] if t == up_steps else 0
        )
        stopped = sum(stops[max(0, t + 1 - down_steps) : t + 1])
        stopped += m.down_spills[g] * (1 - on[0]) if t == down_steps else 0
        m.row("minimum_up_time", started <= on[t] + (m.tripped[g, t] if unit.min_up_minutes else 0))
        m.row("minimum_down_time", stopped <= 1 - on[t])
        rise_kw, stays_on = power_kw[t] - power_kw[t - 1], on[t] - starts[t]
        if up_kw < unit.max_kw:
            m.row("ramp_up", rise_kw <= up_kw * stays_on + unit.start_kw(hours) * starts[t])
        if down_kw < unit.max_kw:
            reach_kw = down_kw * stays_on + unit.stop_kw(hours) * stops[t] + unit.max_kw * m.derated[g, t]
            m.row("ramp_down", -rise_kw <= reach_kw)
    return unit.start_cost * sum(starts)


def _timer_steps(site: Site, unit: Generator) -> tuple[int, int]:
    return max(1, site.whole_steps(unit.min_up_minutes)), max(1, site.whole_steps(unit.min_down_minutes))


def _add_fuel(m: Model, g: int, unit: Generator) -> Any:
    """HiGHS has no MIQP, so tangents bound P² from below: P² ≥ at × (2·P − at × on)."""
    cost = 0
    for t in m.steps:
        power_kw, on = m.power_kw[g, t], m.on[g, t]
        hourly = unit.cost_b * power_kw + unit.cost_c * on
        if unit.cost_a:
            # Holds P² / max_kw, which is of the size of P whatever the money.
            hourly += unit.cost_a * unit.max_kw * m.curvature[g, t]
            for at_kw in _tangent_points_kw(unit):
                m.row("fuel_tangent", m.curvature[g, t] >= at_kw / unit.max_kw * (2 * power_kw - at_kw * on))
        cost += m.fuel_cost[g, min(t, 1)] * hourly + m.tie_cost[t] * (power_kw + unit.max_kw * on)
    return cost


def _tangent_points_kw(unit: Generator) -> list[float]:
    spacing_kw = 2 * math.sqrt(FUEL_TOLERANCE * unit.fuel_per_hour(unit.max_kw) / unit.cost_a)
    count = min(MOST_TANGENTS, 1 + math.ceil((unit.max_kw - unit.min_kw) / spacing_kw))
    return [float(at_kw) for at_kw in np.linspace(unit.min_kw, unit.max_kw, count) if at_kw]


def _later_inputs(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
    """Fix `on` for as long as availability, `must_run` or a running timer leave no choice."""
    rating_kw, steps = horizon.ratings["generator_kw"], horizon.steps
    may_run = rating_kw > 0
    must_run, can_form, tripped = np.zeros((3, *may_run.shape), bool)
    up_spills, down_spills = [], []
    for g, (unit, offer) in enumerate(zip(site.generators, offers, strict=True)):
        (up_steps, down_steps), out = _timer_steps(site, unit), ~may_run[g]
        up_spills.append(not offer.is_on and horizon.steps_within(unit.min_up_minutes) > up_steps)
        down_spills.append(offer.is_on and horizon.steps_within(unit.min_down_minutes) > down_steps)
        tripped[g] = np.convolve(out, np.ones(up_steps + 1))[:steps] > 0
        rested = np.convolve(out, np.ones(down_steps + down_spills[-1]))[:steps] == 0
        held = max(1, horizon.steps_within(unit.minutes_locked(state.generators[unit.name])))
        may_run[g, :held] &= offer.may_run
        must_run[g] = unit.must_run & rested & may_run[g]
        must_run[g, :held] |= (not offer.may_stop) & ~np.logical_or.accumulate(out)[:held]
        can_form[g] = unit.grid_forming & rested & may_run[g]
        if offer.is_on and offer.may_stop:
            # The balance may stop it now, and then it cannot be counted on until it has rested.
            can_form[g, 1 : horizon.steps_within(unit.min_down_minutes)] = False
    formed = (horizon.ratings["on_grid"][0] + horizon.ratings["battery_forms"].sum(axis=0)) > 0
    return {
        "on.lower": must_run.ravel(),
        "on.upper": may_run.ravel(),
        "power_kw.upper": rating_kw.ravel(),
        "up_spills": up_spills,
        "down_spills": down_spills,
        "tripped": tripped.ravel(),
        "derated": (np.diff(rating_kw, prepend=rating_kw[:, :1]) < 0).ravel(),
        "needs_former": can_form.any(axis=0) & ~formed,
    }


def _binding(unit: Generator, now: GeneratorState, offer: Offer, point: GeneratorSetPoint) -> Iterator[str]:
    cap_kw = live_rating_kw(unit, now)
    if not offer.may_run:
        yield unit.why_it_may_not_run(now) if now.available else UNAVAILABLE
    if not point.on:
        return
    if meets(point.power_kw, offer.running.high_kw):
        if meets(point.power_kw, cap_kw):
            yield unit.at_its_cap(now)
        elif now.on:
            yield f"Its ramp lets it rise no further from {kw(now.power_kw)} in one step."
        else:
            yield "Its ramp lets a start reach no more in one step."
    if meets(point.power_kw, offer.running.low_kw):
        if meets(point.power_kw, unit.min_kw):
            yield f"It is at its minimum power of {kw(unit.min_kw)}."
        elif not meets(point.power_kw, cap_kw):
            yield f"Its ramp lets it fall no further from {kw(now.power_kw)} in one step."
        if unit.must_run:
            yield "The site file says that it must run."
        elif not offer.may_stop:
            yield unit.timer_in_words(now) or "It is too high to stop in one step."
