"""The plain rule that decides when the solver cannot. It keeps every limit and the least unbalance."""

from collections.abc import Iterable

from gridhelm.assets.offer import IDLE, ROUNDING_KW, Offer
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def merit_order_decision(site: Site, state: State) -> Decision:
    """Cheapest source first. Batteries store what would be exported, and give before anything is bought."""
    limits = step_limits(site, state)
    in_service = _in_service(limits, _commit(site, state, limits))
    spans = [offer.running if on else IDLE for offer, on in zip(limits.offers, in_service, strict=True)]

    # From everything at its lowest, raise one unit after another until the load is met.
    powers_kw = [span.low_kw for span in spans]
    for unit, ceiling_kw in _raises(site, state, limits, in_service):
        room_kw = min(ceiling_kw, spans[unit].high_kw) - powers_kw[unit]
        powers_kw[unit] += max(0.0, min(room_kw, state.load_kw - sum(powers_kw)))
    points = [(on, span.clip(kw) + 0.0) for on, span, kw in zip(in_service, spans, powers_kw, strict=True)]
    return decision_of(site, state, limits, points)


def _raises(site: Site, state: State, limits: Limits, in_service: list[bool]) -> list[tuple[int, float]]:
    """Each is a position in `limits.offers`, and the power up to which that unit goes in its turn."""
    bids = [
        (merit, offer.price_per_kwh, offer.switched, unit, ceiling_kw)
        for unit, offer in enumerate(limits.offers)
        for merit, ceiling_kw in zip(offer.merit, (0.0, offer.running.high_kw), strict=True)
    ]
    raises = [bid[-2:] for bid in sorted(bids)]
    if state.export_price < 0:
        # Curtail before paying to export, but only as far as the reserve allows: export counts as spare.
        spare_kw = sum(
            cap_kw - offer.running.low_kw for offer, cap_kw in _reserve_holders(limits, in_service)
        )
        grid_kw = limits.grid.low_kw + spare_kw - site.reserve_kw
        raises.insert(0, (limits.first_of("grid"), min(0.0, grid_kw)))
    return raises


def _commit(site: Site, state: State, limits: Limits) -> dict[int, bool]:
    """Leave off each unit that the balance and the reserve can spare: idle ones first, then the dearest."""
    least_kw, switched = least_unbalance_kw(limits, state.load_kw), limits.switched

    def keeps_balance(running: dict[int, bool]) -> bool:
        return least_unbalance_kw(limits, state.load_kw, running) <= least_kw + ROUNDING_KW

    def in_order(order: Iterable[int]) -> dict[int, bool]:
        running: dict[int, bool] = {}
        for g in order:
            wanted = _reserve_needs(site, state, limits, running | {g: False})
            running[g] = wanted if keeps_balance(running | {g: wanted}) else not wanted
        return running

    units = range(len(switched))
    running = in_order(sorted(units, key=lambda g: (switched[g].is_on, -switched[g].price_per_kwh)))
    # Where the search for the least unbalance was thinned, only retracing it backwards is sure to find it.
    return running if keeps_balance(running) else in_order(reversed(units))


def _reserve_needs(site: Site, state: State, limits: Limits, running: dict[int, bool]) -> bool:
    """Whether the reserve is missed even if every unit that is still undecided runs."""
    if not site.reserve_kw:
        return False
    holders = _reserve_holders(limits, _in_service(limits, running))
    lowest_kw = sum(offer.running.low_kw for offer, _ in holders)
    others_kw = sum(offer.running.high_kw for offer in limits.offers if offer.cap_kw is None)
    rating_kw = sum(cap_kw for _, cap_kw in holders)
    return rating_kw - max(lowest_kw, state.load_kw - others_kw) < site.reserve_kw - ROUNDING_KW


def _in_service(limits: Limits, running: dict[int, bool]) -> list[bool]:
    """For each offer. `running` goes by position among the switched units, and one not in it runs."""
    positions = iter(range(len(limits.offers)))
    return [not offer.switched or running.get(next(positions), True) for offer in limits.offers]


def _reserve_holders(limits: Limits, in_service: list[bool]) -> list[tuple[Offer, float]]:
    units = zip(limits.offers, in_service, strict=True)
    return [(offer, offer.cap_kw) for offer, on in units if on and offer.cap_kw is not None]
