"""Which limits a decision stands against, in words. The limits come from `gridhelm.plant.limits`."""

from collections.abc import Iterator

from gridhelm.plant.decision import GeneratorSetPoint
from gridhelm.plant.limits import GeneratorLimits, Span, live_battery, minutes_locked
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Battery, Generator, Grid
from gridhelm.plant.state import BatteryState, GeneratorState, GridState

UNAVAILABLE = "It was reported unavailable."


def kw(power_kw: float) -> str:
    """Without a sign, and never 0 for a power that is not."""
    size_kw = abs(power_kw)
    digits = f"{size_kw:.2g}" if TOLERANCE_KW < size_kw < 1 else f"{size_kw:,.1f}".removesuffix(".0")
    return f"{digits} kW"


def percent(fraction: float) -> str:
    return f"{round(100 * fraction, 1):g}%"


def meets(power_kw: float, limit_kw: float) -> bool:
    return abs(power_kw - limit_kw) <= TOLERANCE_KW


def generator_limits(
    generator: Generator, now: GeneratorState, allowed: GeneratorLimits, point: GeneratorSetPoint
) -> Iterator[str]:
    if not allowed.may_run:
        yield _why_it_may_not_run(generator, now)
    if not point.on:
        return
    if meets(point.power_kw, allowed.running.high_kw):
        yield _why_no_higher(generator, now, allowed)
    if meets(point.power_kw, allowed.running.low_kw):
        if meets(point.power_kw, generator.min_kw):
            yield f"It is at its minimum power of {kw(generator.min_kw)}."
        elif not meets(point.power_kw, allowed.cap_kw):
            yield f"Its ramp lets it fall no further from {kw(now.power_kw)} in one step."
        if not allowed.may_stop:
            yield _why_it_may_not_stop(generator, now)


def battery_limits(battery: Battery, now: BatteryState, span: Span, power_kw: float) -> Iterator[str]:
    if not now.available:
        yield UNAVAILABLE
        return
    live = live_battery(battery, now)
    if meets(power_kw, span.high_kw):
        if meets(power_kw, live.discharge_limit_kw):
            yield _at_limit("discharge", live.discharge_limit_kw, battery.discharge_limit_kw)
        else:
            floor = "live floor" if (now.soc_min or 0.0) > battery.soc_min else "floor"
            yield f"It can give no more: its charge ends at {percent(live.soc_min)}, held by its {floor}."
    if meets(power_kw, span.low_kw):
        if meets(-power_kw, live.charge_limit_kw):
            yield _at_limit("charge", live.charge_limit_kw, battery.charge_limit_kw)
        else:
            ceiling = (
                "live ceiling" if now.soc_max is not None and now.soc_max < battery.soc_max else "ceiling"
            )
            yield f"It can take no more: its charge ends at {percent(live.soc_max)}, held by its {ceiling}."


def grid_limits(grid: Grid, now: GridState, span: Span, power_kw: float) -> Iterator[str]:
    if not now.available:
        yield UNAVAILABLE
        return
    if meets(power_kw, span.high_kw):
        yield _at_limit("import", span.high_kw, grid.import_limit_kw)
    if meets(power_kw, span.low_kw):
        yield _at_limit("export", -span.low_kw, grid.export_limit_kw)


def _at_limit(direction: str, limit_kw: float, rated_kw: float) -> str:
    return f"It is at its {'live ' if limit_kw < rated_kw else ''}{direction} limit of {kw(limit_kw)}."


def _why_it_may_not_run(generator: Generator, now: GeneratorState) -> str:
    if not now.available:
        return UNAVAILABLE
    if not now.on and (minutes := minutes_locked(generator, now)):
        return f"Its minimum down time keeps it off for {minutes:g} more minutes."
    return f"Its live cap of {kw(now.max_kw or 0.0)} is too low for it to run."


def _why_no_higher(generator: Generator, now: GeneratorState, allowed: GeneratorLimits) -> str:
    if meets(allowed.running.high_kw, allowed.cap_kw):
        limit = "live cap" if allowed.cap_kw < generator.max_kw else "rating"
        return f"It is at its {limit} of {kw(allowed.cap_kw)}."
    if now.on:
        return f"Its ramp lets it rise no further from {kw(now.power_kw)} in one step."
    return "Its ramp lets a start reach no more in one step."


def _why_it_may_not_stop(generator: Generator, now: GeneratorState) -> str:
    if generator.must_run:
        return "The site file says that it must run."
    if minutes := minutes_locked(generator, now):
        return f"Its minimum up time keeps it on for {minutes:g} more minutes."
    return "It is too high to stop in one step."
