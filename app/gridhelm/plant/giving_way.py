"""Which limits of the windows under way give way in this step, and how far.

A window with `unless_needed` gives way to load that would go unserved, and a run gives way to a surplus.
All are lifted first. Each is then put back, whole or in part, if the balance is no worse for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from datetime import timedelta
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from gridhelm.assets.offer import ROUNDING_KW, TOLERANCE_KW
from gridhelm.assets.records import Notice
from gridhelm.assets.words import kw, when
from gridhelm.plant.balance import nearest_miss_kw
from gridhelm.plant.limits_ahead import Limit, LimitsWindow

if TYPE_CHECKING:
    from gridhelm.assets.offer import Point
    from gridhelm.plant.limits import Limits
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State


class GivenWay(NamedTuple):
    window: LimitsWindow
    limit: Limit


def with_soft_limits(
    site: Site, state: State, hours: float, limits_of: Callable[[State, float], Limits]
) -> tuple[State, list[GivenWay]]:
    """The state with all of them that can hold. Those that were named first give way first."""

    def harm_kw(now: State, limit: Limit) -> float:
        """How much the limit adds to the unbalance to which it gives way."""
        harms_kw = []
        for span_hours in {hours, max(hours, _rest_hours(site, now, limit))}:
            before, after = (limits_of(each, span_hours) for each in (now, now.keeping(limit)))
            if _can_be_formed(before) and not _can_be_formed(after):
                return math.inf
            before_kw, after_kw = (nearest_miss_kw(each, now.load_kw) for each in (before, after))
            harms_kw.append((-after_kw if limit.is_floor else after_kw) - abs(before_kw))
        return max(harms_kw)

    soft = [GivenWay(window, limit) for window in state.begun() for limit in window.soft_limits()]
    soft += _runs_on(site, state)
    # What is put back last gives way first, so a generator that runs is not exchanged for another.
    running = {name for name, now in state.generators.items() if now.on}
    soft.sort(key=lambda each: each.limit.unit not in running)
    given = []
    for each in reversed(soft):
        limit = each.limit
        if _finishes_its_run(site, state, each):
            given.append(each)
        elif (excess_kw := harm_kw(state, limit)) <= ROUNDING_KW:
            state = state.keeping(limit)
        else:
            given.append(each)
            eased = limit._replace(value=limit.value + (-excess_kw if limit.is_floor else excess_kw))
            if limit.field.endswith("_kw") and 0 < eased.value < math.inf:
                state = state.keeping(eased) if harm_kw(state, eased) <= ROUNDING_KW else state
    return state, given[::-1]


def given_way_warnings(site: Site, limits: Limits, points: list[Point]) -> Iterator[Notice]:
    """For each limit that gave way, if the decision does pass it."""
    by_kind = limits.cut_by_kind(list(zip(limits.offers, points, strict=True)))
    for window, limit in limits.given_way:
        on, power_kw = next(point for offer, point in by_kind[limit.kind] if limit.unit in (None, offer.name))
        unit, source = limit.unit or "the grid", f"{window.source} until {when(window.until, site.zone)}"
        if limit.is_floor:
            does = f"runs at only {kw(power_kw)}" if on else "does not run"
            cause = f"{unit} {does}, as the site cannot take {kw(limit.value)}"
            is_passed = power_kw < limit.value - TOLERANCE_KW
        else:
            cause = f"{unit} gives {kw(power_kw)}, as load would otherwise go unserved"
            is_passed = power_kw > limit.value * limit.field.endswith("_kw") + TOLERANCE_KW
        if is_passed:
            yield Notice(code="window_gave_way", message=f"{source} gives way: {cause}.")


def _can_be_formed(limits: Limits) -> bool:
    return limits.bus_is_formed or bool(limits.forming_generators)


def _rest_hours(site: Site, state: State, limit: Limit) -> float:
    """A generator that stops cannot start again for so long, and the other units must last meanwhile."""
    for unit in site.generators:
        if unit.name == limit.unit and state.generators[unit.name].on and not limit.is_floor:
            return site.whole_steps(unit.min_down_minutes) * site.step_hours
    return 0.0


def _runs_on(site: Site, state: State) -> Iterator[GivenWay]:
    """A generator does not stop so shortly before a run that its minimum down time would cut the run."""
    for unit, window in product(site.everyday_generators, state.limits_ahead):
        if state.generators[unit.name].on and "run_at_kw" in window.generators.get(unit.name, {}):
            rested = state.time + site.whole_steps(unit.min_down_minutes) * site.step_length
            if state.time < window.start < rested:
                yield GivenWay(
                    window, Limit("generators", unit.name, "run_at_kw", unit.min_kw or TOLERANCE_KW)
                )


def _finishes_its_run(site: Site, state: State, soft: GivenWay) -> bool:
    """A generator that had to start within a window that keeps it off still runs for its minimum up time."""
    window, limit = soft
    for unit in site.generators:
        if unit.name == limit.unit and (now := state.generators[unit.name]).on and unit.minutes_locked(now):
            keeps_off = not limit.is_floor and (not limit.value or limit.value < unit.min_kw)
            keeps_off &= limit.value is not True
            return keeps_off and timedelta(minutes=now.minutes_in_state) <= state.time - window.start
    return False
