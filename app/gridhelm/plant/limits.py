"""What each asset may do in the coming step, once site limits, live limits, timers and ramps are settled."""

from dataclasses import dataclass
from typing import NamedTuple

from gridhelm.plant.site import Battery, Generator, Site
from gridhelm.plant.state import BatteryState, GeneratorState, State

ROUNDING_KW = 1e-6


class Span(NamedTuple):
    low_kw: float
    high_kw: float

    def clip(self, power_kw: float) -> float:
        return min(max(power_kw, self.low_kw), self.high_kw)


IDLE = Span(0.0, 0.0)


class GeneratorLimits(NamedTuple):
    may_stop: bool
    """May be off in this step, whether or not it runs now."""
    may_run: bool
    running: Span
    cap_kw: float
    """The live rating, up to which spare power counts as reserve."""


class LiveBattery(NamedTuple):
    charge_limit_kw: float
    discharge_limit_kw: float
    soc_min: float
    soc_max: float


@dataclass(frozen=True, slots=True)
class Limits:
    """Assets are in the site's order. Positive power feeds the bus."""

    generators: list[GeneratorLimits]
    batteries: list[Span]
    grid: Span
    pv: Span
    bus_is_formed: bool
    """By the grid or a battery."""
    forming_generators: list[int]
    """One of these must run. Empty if the bus is formed without them, or none can run."""


def step_limits(site: Site, state: State) -> Limits:
    hours = site.step_hours
    generators = [_generator_limits(g, state.generators[g.name], hours) for g in site.generators]
    on_grid = site.grid is not None and state.grid.available
    formed = on_grid or any(b.grid_forming and state.batteries[b.name].available for b in site.batteries)
    can_form = [i for i, g in enumerate(site.generators) if g.grid_forming and generators[i].may_run]
    return Limits(
        generators=generators,
        batteries=[_battery_span(b, state.batteries[b.name], hours) for b in site.batteries],
        grid=_grid_span(site, state),
        pv=Span(0.0 if site.pv.curtailable else state.pv_kw, state.pv_kw),
        bus_is_formed=formed,
        forming_generators=[] if formed else can_form,
    )


def minutes_locked(generator: Generator, now: GeneratorState) -> float:
    """How much longer a timer keeps the unit as it is."""
    return max(
        0.0, (generator.min_up_minutes if now.on else generator.min_down_minutes) - now.minutes_in_state
    )


def live_rating_kw(generator: Generator, now: GeneratorState) -> float:
    """0 for a unit that is unavailable, or capped below its minimum."""
    cap_kw = _tighter(generator.max_kw, now.max_kw)
    return cap_kw if now.available and cap_kw >= generator.min_kw else 0.0


def live_battery(battery: Battery, now: BatteryState) -> LiveBattery:
    """A SOC outside its range may stay there or move back, never further out."""
    return LiveBattery(
        _tighter(battery.charge_limit_kw, now.charge_limit_kw) * now.available,
        _tighter(battery.discharge_limit_kw, now.discharge_limit_kw) * now.available,
        min(now.soc, max(battery.soc_min, now.soc_min or 0.0)),
        max(now.soc, _tighter(battery.soc_max, now.soc_max)),
    )


def _generator_limits(generator: Generator, now: GeneratorState, hours: float) -> GeneratorLimits:
    """Where limits conflict the earlier wins: availability, live cap, minimum power, timers, ramp."""
    cap_kw = live_rating_kw(generator, now)
    locked = minutes_locked(generator, now) > 0
    if not cap_kw or (locked and not now.on):
        return GeneratorLimits(may_stop=True, may_run=False, running=IDLE, cap_kw=0.0)
    rated = Span(generator.min_kw, cap_kw)
    if now.on:
        low_kw = rated.clip(now.power_kw - generator.ramp_down_kw(hours))
        high_kw = rated.clip(now.power_kw + generator.ramp_up_kw(hours))
        may_stop = not locked and now.power_kw <= generator.stop_kw(hours) + ROUNDING_KW
    else:
        low_kw, high_kw, may_stop = generator.min_kw, rated.clip(generator.start_kw(hours)), True
    return GeneratorLimits(may_stop and not generator.must_run, True, Span(low_kw, high_kw), cap_kw)


def _battery_span(battery: Battery, now: BatteryState, hours: float) -> Span:
    live, kw_per_soc = live_battery(battery, now), battery.capacity_kwh * now.state_of_health / hours
    return Span(
        -min(live.charge_limit_kw, (live.soc_max - now.soc) * kw_per_soc / battery.charge_efficiency),
        min(live.discharge_limit_kw, (now.soc - live.soc_min) * kw_per_soc * battery.discharge_efficiency),
    )


def _grid_span(site: Site, state: State) -> Span:
    if site.grid is None or not state.grid.available:
        return IDLE
    return Span(
        -_tighter(site.grid.export_limit_kw, state.grid.export_limit_kw),
        _tighter(site.grid.import_limit_kw, state.grid.import_limit_kw),
    )


def _tighter(rated: float, live: float | None) -> float:
    return rated if live is None else min(rated, live)
