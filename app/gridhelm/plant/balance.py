"""The least unbalance that any allowed decision reaches, by interval arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gridhelm.assets.offer import IDLE, Offer, Span
from gridhelm.plant.connection import INVERTER, JointLimit

if TYPE_CHECKING:
    from gridhelm.plant.limits import Limits

MAX_SPANS = 512


class Reach(NamedTuple):
    """The total powers that some units can give, apart for whether a grid-forming one is still needed."""

    formed: list[Span]
    unformed: list[Span]

    @classmethod
    def of(cls, span: Span, limits: Limits) -> Reach:
        return cls([], [span]) if limits.forming_generators else cls([span], [])

    def plus(self, unit: Offer, on: bool | None = None) -> Reach:
        off_kw = [IDLE] if unit.may_stop and on is not True else []
        slack_kw = unit.step_kw and min((high - low for low, high in self.formed + self.unformed), default=0)
        on_kw = unit.running_spans(slack_kw) if unit.may_run and on is not False else []
        if off_kw and not on_kw:
            return self
        formed, unformed = _sums(self.formed, off_kw + on_kw), self.unformed
        if unformed and unit.forms_grid:
            formed, unformed = formed + _sums(unformed, on_kw), _sums(unformed, off_kw)
        elif unformed:
            unformed = _union(_sums(unformed, off_kw + on_kw))
        return Reach(_thinned(_union(formed)), _thinned(unformed))

    def miss_kw(self, load_kw: float) -> float:
        return min((max(low - load_kw, load_kw - high, 0.0) for low, high in self.formed), default=math.inf)


def least_unbalance_kw(limits: Limits, load_kw: float, committed: Mapping[int, bool] | None = None) -> float:
    """Its size, without a sign. `committed` fixes some of `limits.switched`, by position, on or off."""
    return _reach(limits, committed).miss_kw(load_kw)


def nearest_miss_kw(limits: Limits, load_kw: float) -> float:
    """The same with its sign: above 0 is unserved load."""
    return min((load_kw - span.clip(load_kw) for span in _reach(limits, None).formed), key=abs)


def _reach(limits: Limits, committed: Mapping[int, bool] | None) -> Reach:
    reach = Reach.of(steady_span(limits.offers, limits.joint), limits)
    for position, unit in enumerate(limits.switched):
        reach = reach.plus(unit, committed.get(position) if committed else None)
    return reach


def steady_span(
    offers: Sequence[Offer], joint: Sequence[JointLimit], among: Iterable[int] | None = None
) -> Span:
    """The total power of the units that are not switched, or of those among some positions."""
    shared = next((limit for limit in joint if limit.name == INVERTER), None)
    low_kw = high_kw = shared_low_kw = shared_high_kw = 0.0
    for position in range(len(offers)) if among is None else among:
        if not offers[position].switched:
            low, high = offers[position].running
            if shared and position in shared.members:
                shared_low_kw, shared_high_kw = shared_low_kw + low, shared_high_kw + high
            else:
                low_kw, high_kw = low_kw + low, high_kw + high
    through = shared.span if shared else IDLE
    return Span(low_kw + through.clip(shared_low_kw), high_kw + through.clip(shared_high_kw))


def _sums(spans: list[Span], choices: list[Span]) -> list[Span]:
    return [Span(low + more_low, high + more_high) for low, high in spans for more_low, more_high in choices]


def _union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.low_kw <= merged[-1].high_kw:
            merged[-1] = Span(merged[-1].low_kw, max(merged[-1].high_kw, span.high_kw))
        else:
            merged.append(span)
    return merged


def _thinned(spans: list[Span]) -> list[Span]:
    """Many fixed-power units with nothing flexible beside them make this a subset-sum problem.

    Thinning keeps the time bounded, and what remains is still reachable.
    """
    return spans if len(spans) <= MAX_SPANS else _thinned([*spans[:-1:2], spans[-1]])
