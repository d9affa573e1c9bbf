"""The least unbalance that any allowed decision reaches, by interval arithmetic."""

from collections.abc import Iterable, Mapping

from gridhelm.assets.offer import IDLE, Offer, Span
from gridhelm.plant.limits import Limits

MAX_SPANS = 512


def least_unbalance_kw(limits: Limits, load_kw: float, committed: Mapping[int, bool] | None = None) -> float:
    """Its size, without a sign. `committed` fixes some generators, by position, on or off."""
    flexible = [offer.running for offer in limits.offers if not offer.switched]
    start = [Span(sum(span.low_kw for span in flexible), sum(span.high_kw for span in flexible))]
    # Total supply that can be reached, apart for whether a grid-forming generator is still needed.
    formed, unformed = ([], start) if limits.forming_generators else (start, [])
    for position, generator in enumerate(limits.switched):
        off, on = _choices(generator, committed.get(position) if committed else None)
        if position in limits.forming_generators:
            formed, unformed = _union(_sums(formed, off + on) + _sums(unformed, on)), _sums(unformed, off)
        else:
            formed, unformed = _union(_sums(formed, off + on)), _union(_sums(unformed, off + on))
        if off and on:
            formed, unformed = _thinned(formed), _thinned(unformed)
    return min((max(low - load_kw, load_kw - high, 0.0) for low, high in formed), default=float("inf"))


def _choices(generator: Offer, on: bool | None) -> tuple[list[Span], list[Span]]:
    return (
        [IDLE] if generator.may_stop and on is not True else [],
        [generator.running] if generator.may_run and on is not False else [],
    )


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
    """Many fixed-output engines with nothing flexible beside them make this a subset-sum problem.

    Thinning keeps the time bounded, and what remains is still reachable.
    """
    return spans if len(spans) <= MAX_SPANS else _thinned([*spans[:-1:2], spans[-1]])
