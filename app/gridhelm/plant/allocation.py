"""Narrowing offers to what their units need, one after another, as far as the least unbalance allows.

What is allocated is a limit like any other, so the solver, the rule and the check all keep it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gridhelm.assets.offer import IDLE, ROUNDING_KW, Offer, Span
from gridhelm.plant.balance import Reach, least_unbalance_kw, steady_span
from gridhelm.plant.connection import INVERTER
from gridhelm.plant.set_points import at_set_point, optional_bursts, scaled

if TYPE_CHECKING:
    from gridhelm.plant.limits import Limits


def with_dues(limits: Limits, load_kw: float) -> Limits:
    """Jobs by their deadlines, then the batteries' floors."""
    dues = sorted(
        (offer.need.hours_left, position, Span(-math.inf, offer.need.due_kw))
        for position, offer in enumerate(limits.offers)
        if offer.need and offer.need.due_kw is not None
    )
    if dues:
        limits = allocated(limits, load_kw, {position: span for _, position, span in dues})
    if optional := optional_bursts(limits):
        # Where the balance needs such loads it is settled here, so that all that are left may wait.
        left_kw = least_unbalance_kw(without(limits, optional), load_kw)
        if left_kw and left_kw > least_unbalance_kw(limits, load_kw) + ROUNDING_KW:
            wishes = {at: Span(-math.inf, limits.offers[at].running.high_kw) for at in optional}
            return allocated(limits, load_kw, wishes)
    return limits


def without(limits: Limits, positions: list[int]) -> Limits:
    offers = list(limits.offers)
    for at in positions:
        offers[at] = offers[at]._replace(may_run=False)
    return limits.with_offers(offers)


def allocated(limits: Limits, load_kw: float, wishes: Mapping[int, Span]) -> Limits:
    """`wishes` go by position in `limits.offers`, the most pressing first. Switched units come first.

    A switched unit with a wish forms no grid. Of any other unit only the upper end is narrowed.
    """
    offers = list(limits.offers)
    switched = [position for position in wishes if offers[position].switched]
    if switched:
        _narrow_switched(limits, offers, load_kw, {position: wishes[position] for position in switched})
    if len(switched) < len(wishes):
        ceilings_kw = {at: wish.high_kw for at, wish in wishes.items() if not offers[at].switched}
        _narrow_steady(limits, offers, load_kw, ceilings_kw)
    return limits.with_offers(offers)


def _narrow_switched(limits: Limits, offers: list[Offer], load_kw: float, wishes: dict[int, Span]) -> None:
    """What all later units can reach is worked out once, backwards, so the time is linear in the units.

    A load counts with its set-point.
    """
    steady = steady_span(offers, limits.joint)
    reach = Reach.of(steady, limits)
    for position, unit in enumerate(offers):
        if unit.switched and position not in wishes:
            reach = reach.plus(at_set_point(unit))
    rests = []
    for position in reversed(wishes):
        rests.append(reach.formed)
        reach = reach.plus(at_set_point(offers[position]))
    least_kw = reach.miss_kw(load_kw)
    # What this unit and the later ones must give together.
    low_kw, high_kw = load_kw - least_kw, load_kw + least_kw
    for (position, wish), rest in zip(wishes.items(), reversed(rests), strict=True):
        unit = offers[position]
        bursting = at_set_point(unit)
        choices = [IDLE] * unit.may_stop + bursting.running_spans() * unit.may_run
        needed = [Span(low_kw - high, high_kw - low) for low, high in rest]
        wished = scaled(wish, unit.burst)
        found = sorted(_nearest(choice, each, wished) for choice in choices for each in needed)
        # Of steps that do equally well, the lowest leaves the most for later loads.
        _, apart_kw, span = (
            max(each for each in found if each[:2] == found[0][:2]) if unit.step_kw else found[0]
        )
        if span != IDLE and not apart_kw and 0 < bursting.step_kw <= steady.high_kw - steady.low_kw:
            # The other units fill the gaps between its steps, so it keeps all steps that meet the wish.
            span = Span(*map(bursting.running.clip, wished))
        runs = span != IDLE or not unit.may_stop
        offers[position] = unit._replace(
            running=scaled(span, 1 / unit.burst), may_stop=not runs, may_run=runs
        )
        low_kw, high_kw = low_kw - span.high_kw, high_kw - span.low_kw


def _nearest(choice: Span, needed: Span, wish: Span) -> tuple[float, float, Span]:
    """How far the choice is from keeping the balance, how far from the wish, and the span to allocate."""
    gap_kw = max(choice.low_kw - needed.high_kw, needed.low_kw - choice.high_kw)
    feasible = Span(choice.clip(needed.low_kw), choice.clip(needed.high_kw))
    nearest_kw = feasible.clip(wish.clip(feasible.high_kw))
    apart_kw = abs(nearest_kw - wish.clip(nearest_kw))
    span = Span(nearest_kw, nearest_kw) if apart_kw else Span(*map(choice.clip, wish))
    return gap_kw if gap_kw > ROUNDING_KW / 10 else 0.0, apart_kw, span


def _narrow_steady(
    limits: Limits, offers: list[Offer], load_kw: float, ceilings_kw: dict[int, float]
) -> None:
    reach = Reach.of(IDLE, limits)
    for unit in offers:
        if unit.switched:
            reach = reach.plus(unit)
    low_kw, high_kw = steady_span(offers, limits.joint)
    misses_kw = [max(low + low_kw - load_kw, load_kw - high - high_kw, 0.0) for low, high in reach.formed]
    least_kw = min(misses_kw)
    # The least that the units which are not switched must be able to give.
    needed_kw = min(
        load_kw - least_kw - span.high_kw
        for span, miss_kw in zip(reach.formed, misses_kw, strict=True)
        if miss_kw <= least_kw + ROUNDING_KW / 10
    )
    for position, ceiling_kw in ceilings_kw.items():
        unit, hidden_kw = offers[position], 0.0
        room_kw = steady_span(offers, limits.joint).high_kw - needed_kw
        for limit in limits.joint:
            if position in limit.members:
                top_kw = steady_span(offers, limits.joint, limit.members).high_kw
                room_kw = min(room_kw, top_kw - limit.span.low_kw)
                if limit.name == INVERTER:
                    hidden_kw = sum(offers[member].running.high_kw for member in limit.members) - top_kw
        top_kw = unit.running.clip(max(ceiling_kw, unit.running.high_kw - hidden_kw - max(room_kw, 0.0)))
        offers[position] = unit._replace(running=Span(unit.running.low_kw, top_kw))
