"""A load that stops within the step runs above its mean until then. The supply must carry that set-point.

load + Σ set-points − generators ≤ the most that PV, the batteries and the link can give

On the grid a generator holds its power. Off the grid, one that runs may rise to its rating.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gridhelm.assets.offer import Offer, Point, Span
from gridhelm.plant.balance import steady_span

if TYPE_CHECKING:
    from gridhelm.plant.limits import Limits


def at_set_point(offer: Offer) -> Offer:
    if offer.burst == 1:
        return offer
    return offer._replace(running=scaled(offer.running, offer.burst), step_kw=offer.step_kw * offer.burst)


def scaled(span: Span, factor: float) -> Span:
    return Span(span.low_kw * factor, span.high_kw * factor)


def optional_bursts(limits: Limits) -> list[int]:
    """The positions of the loads that may wait, and would run above their means."""
    return [at for at, each in enumerate(limits.offers) if each.burst > 1 and each.may_run and each.may_stop]


def forced_excess_kw(limits: Limits) -> float:
    """The most by which the set-points of the loads that must run exceed their means."""
    return sum((1 - each.burst) * each.running.low_kw for each in limits.offers if not each.may_stop)


def overload_kw(limits: Limits, points: list[Point]) -> float:
    """What the supply lacks while every load is at its set-point. `points` are a decision's means."""
    spare_kw = steady_span(limits.offers, limits.joint).high_kw
    for offer, (on, power_kw) in zip(limits.offers, points, strict=True):
        if not offer.switched:
            spare_kw -= power_kw
        elif on and offer.cap_kw and not limits.is_on_grid:
            spare_kw += offer.cap_kw - power_kw
        else:
            spare_kw += (offer.burst - 1) * power_kw
    return max(0.0, -spare_kw)
