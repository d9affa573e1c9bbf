"""The plain rule that decides when the solver cannot. It keeps every limit and the least unbalance."""

import math
from collections.abc import Iterable

from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.assets.demand_response import reward_per_kwh
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Offer, Point, Span
from gridhelm.plant.allocation import allocated, without
from gridhelm.plant.balance import least_unbalance_kw, steady_span
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.physics import decision_of
from gridhelm.plant.set_points import at_set_point, forced_excess_kw, optional_bursts, overload_kw
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def merit_order_decision(site: Site, state: State, *, guard_peaks: bool = True) -> Decision:
    """Cheapest source first. Batteries store what would be exported, and give before anything is bought.

    Jobs and targets take what PV and the link have to spare. Where a demand charge applies, the batteries
    fill below the billed peak and give only above it, and they give all for a reward within reach.
    Neither holds if `guard_peaks` is off.
    """
    ceiling_kw = min(import_ceilings_kw(site, state).values(), default=math.inf) if guard_peaks else math.inf
    if guard_peaks and reward_per_kwh(site, state, state.load_kw - state.pv_kw - site.own_supply_kw):
        ceiling_kw = 0.0
    limits = _with_urgent_wishes(step_limits(site, state), state.load_kw)
    points = _points(site, state, limits, ceiling_kw)
    if (optional := optional_bursts(limits)) and overload_kw(limits, points) > ROUNDING_KW:
        points = _points(site, state, without(limits, optional), ceiling_kw)
    return decision_of(site, state, limits, points)


def _points(site: Site, state: State, limits: Limits, ceiling_kw: float) -> list[Point]:
    limits = _settled(site, state, limits, ceiling_kw)
    spans = [offer.running if offer.may_run else IDLE for offer in limits.offers]
    powers_kw, raises = [span.low_kw for span in spans], _raises(site, state, limits, ceiling_kw)

    def raise_by(missing_kw: float, units: Iterable[tuple[int, float]]) -> None:
        for unit, top_kw in units:
            room_kw = min(top_kw, spans[unit].high_kw) - powers_kw[unit]
            for limit in limits.joint:
                if unit in limit.members:
                    room_kw = min(
                        room_kw, limit.span.high_kw - sum(powers_kw[each] for each in limit.members)
                    )
            more_kw = max(0.0, min(room_kw, missing_kw))
            powers_kw[unit], missing_kw = powers_kw[unit] + more_kw, missing_kw - more_kw

    # From everything at its lowest, raise one unit after another: to meet the joint limits, then the load.
    for limit in limits.joint:
        missing_kw = limit.span.low_kw - sum(powers_kw[unit] for unit in limit.members)
        raise_by(missing_kw, (each for each in raises if each[0] in limit.members))
    raise_by(state.load_kw - sum(powers_kw), raises)
    units = zip(limits.offers, spans, powers_kw, strict=True)
    return [(offer.may_run, span.clip(kw) + 0.0) for offer, span, kw in units]


def _with_urgent_wishes(limits: Limits, load_kw: float) -> Limits:
    needs = ((at, offer.need) for at, offer in enumerate(limits.offers) if offer.need)
    wishes = {at: Span(need.wish_kw, need.wish_kw) for at, need in needs if need.is_urgent}
    if not wishes:
        return limits
    tried = allocated(limits, load_kw, wishes)
    is_as_balanced = least_unbalance_kw(tried, load_kw) <= least_unbalance_kw(limits, load_kw) + ROUNDING_KW
    return tried if is_as_balanced else limits


def _raises(site: Site, state: State, limits: Limits, ceiling_kw: float) -> list[tuple[int, float]]:
    """Each is a position in `limits.offers`, and the power up to which that unit goes in its turn."""
    grid = limits.first_of("grid")
    bids: list[tuple[float, float, bool, int, float]] = [
        (merit, offer.price_per_kwh, offer.switched, unit, top_kw)
        for unit, offer in enumerate(limits.offers)
        for merit, top_kw in zip(offer.merit, (0.0, ceiling_kw if unit == grid else math.inf), strict=True)
    ]
    # No battery empties itself into a job, or into another's target, while the grid can carry that.
    drawn_kw = -sum(min(offer.running.high_kw, 0.0) for offer in limits.offers if offer.may_run)
    bids.append((Merit.STORED - 0.5, 0.0, False, grid, min(drawn_kw, ceiling_kw)))
    if ceiling_kw < math.inf:
        bids.append((Merit.CHARGE_LESS - 0.5, 0.0, False, grid, ceiling_kw))
    # The link is the last to give what the loads' set-points need of it above their means.
    room_kw = limits.grid.high_kw - forced_excess_kw(limits)
    raises = [(unit, min(top_kw, room_kw) if unit == grid else top_kw) for *_, unit, top_kw in sorted(bids)]
    raises.append((grid, math.inf))
    if state.export_price < 0:
        # Curtail before paying to export, but only as far as the reserve allows: export counts as spare.
        spare_kw = sum(cap_kw - offer.running.low_kw for offer, cap_kw in _reserve_holders(limits))
        raises.insert(0, (grid, min(0.0, limits.grid.low_kw + spare_kw - site.reserve_kw)))
    return raises


def _settled(site: Site, state: State, limits: Limits, ceiling_kw: float) -> Limits:
    """With each switched unit on or off.

    Each source is left off that the balance and the reserve can spare: idle ones first, then the dearest.
    """
    least_kw, switched = least_unbalance_kw(limits, state.load_kw), limits.switched

    def keeps_balance(tried: Limits, running: dict[int, bool] | None = None) -> bool:
        return least_unbalance_kw(tried, state.load_kw, running) <= least_kw + ROUNDING_KW

    def in_order(order: Iterable[int]) -> Limits:
        running: dict[int, bool] = {}
        for g in order:
            wanted = _reserve_needs(site, state, limits, running | {g: False})
            wanted = wanted or _set_points_need(state, limits, running | {g: False})
            running[g] = wanted if keeps_balance(limits, running | {g: wanted}) else not wanted
        return _committed(limits, running)

    sources = [g for g, offer in enumerate(switched) if offer.merit[0] != Merit.DRAW_LESS]
    settled = in_order(sorted(sources, key=lambda g: (switched[g].is_on, -switched[g].price_per_kwh)))
    if keeps_balance(settled) and (wishes := _wishes(site, state, settled, ceiling_kw)):
        settled = allocated(settled, state.load_kw, wishes)
    # Where the search for the least unbalance was thinned, only retracing it backwards is sure to find it.
    if keeps_balance(settled):
        return settled
    return _on_steps(in_order(reversed(range(len(switched)))), state.load_kw)


def _on_steps(limits: Limits, load_kw: float) -> Limits:
    """Each load with steps at the lowest one that keeps the balance of the mean powers."""
    stepped = {at: IDLE for at, offer in reversed([*enumerate(limits.offers)]) if offer.step_kw}
    means = allocated(
        limits.with_offers([offer._replace(burst=1.0) for offer in limits.offers]), load_kw, stepped
    )
    units = zip(limits.offers, means.offers, strict=True)
    return limits.with_offers([offer._replace(running=mean.running) for offer, mean in units])


def _wishes(site: Site, state: State, limits: Limits, ceiling_kw: float) -> dict[int, Span]:
    """Spare PV and grid power go to what has the least time to lose."""
    needy = sorted(
        (offer.need.slack_hours, at, offer.need) for at, offer in enumerate(limits.offers) if offer.need
    )
    sure_kw = {
        at: 0.0 if (unit := limits.offers[at]).may_stop else min(0.0, unit.running.high_kw)
        for _, at, _ in needy
    }
    spare_kw = min(limits.grid.high_kw - site.reserve_kw, ceiling_kw) - state.load_kw + sum(sure_kw.values())
    spare_kw -= forced_excess_kw(limits)
    spare_kw += min(limits.pv.high_kw, site.pv.inverter_kw or math.inf)
    wishes = {}
    for _, position, need in needy:
        unit = limits.offers[position]
        power_kw = max(need.wish_kw, unit.running.low_kw, sure_kw[position] - max(spare_kw, 0.0) / unit.burst)
        if unit.switched:
            power_kw = unit.at_least(power_kw) if power_kw <= unit.running.high_kw else sure_kw[position]
            wishes[position] = Span(power_kw, power_kw)
        else:
            wishes[position] = Span(-math.inf, power_kw)
        spare_kw -= unit.burst * max(0.0, sure_kw[position] - power_kw)
    return wishes


def _reserve_needs(site: Site, state: State, limits: Limits, running: dict[int, bool]) -> bool:
    """Whether the reserve is missed even if every unit that is still undecided runs."""
    if not site.reserve_kw:
        return False
    holders = _reserve_holders(_committed(limits, running))
    others = [offer for offer in limits.offers if offer.cap_kw is None and not offer.may_stop]
    lowest_kw = sum(offer.running.low_kw for offer, _ in holders)
    asked_kw = state.load_kw - sum(offer.running.high_kw for offer in others)
    return sum(cap_kw for _, cap_kw in holders) - max(lowest_kw, asked_kw) < site.reserve_kw - ROUNDING_KW


def _set_points_need(state: State, limits: Limits, running: dict[int, bool]) -> bool:
    """Whether the loads that must run overload the supply even if every undecided source runs."""
    if not forced_excess_kw(limits):
        return False
    units = [at_set_point(each) for each in _committed(limits, running).switched if each.may_run]
    most_kw = sum(max(each.running.high_kw, 0.0) if each.may_stop else each.running.high_kw for each in units)
    return most_kw + steady_span(limits.offers, limits.joint).high_kw < state.load_kw - ROUNDING_KW


def _committed(limits: Limits, running: dict[int, bool]) -> Limits:
    """`running` goes by position among the switched units."""
    offers = list(limits.offers)
    switched = [position for position, offer in enumerate(offers) if offer.switched]
    for g, on in running.items():
        offers[switched[g]] = offers[switched[g]]._replace(may_run=on, may_stop=not on)
    return limits.with_offers(offers)


def _reserve_holders(limits: Limits) -> list[tuple[Offer, float]]:
    return [(offer, offer.cap_kw) for offer in limits.offers if offer.may_run and offer.cap_kw is not None]
