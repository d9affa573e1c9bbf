"""One step of the plant: the accounts, the next state, and the check that every decision must pass."""

from collections.abc import Iterator

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import Fields
from gridhelm.assets.offer import IDLE, ROUNDING_KW, TOLERANCE_KW, Point
from gridhelm.assets.records import HOUR
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Costs, Decision, Outcome
from gridhelm.plant.limits import Limits, step_limits
from gridhelm.plant.set_points import forced_excess_kw, optional_bursts, overload_kw
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

__all__ = ["TOLERANCE_KW", "decision_of", "drawn_kw", "points_of", "spare_kw", "step"]


def step(site: Site, state: State, decision: Decision, hours: float | None = None) -> Outcome:
    """Carry a decision out as it is given, to the step's end or for so many hours, and list what is wrong."""
    limits = step_limits(site, state, hours)
    hours, points = limits.hours, points_of(site, limits, decision)
    unbalance_kw = _denoised(state.load_kw - sum([power_kw for _, power_kw in points]))
    faults = list(_broken_limits(limits, points))
    if unbalance_kw and not abs(unbalance_kw) <= least_unbalance_kw(limits, state.load_kw) + TOLERANCE_KW:
        faults.append(f"avoidable unbalance of {unbalance_kw:.4f} kW")
    after: Fields = {}
    costs = {"unbalance": hours * site.unbalance_cost_per_kwh * abs(unbalance_kw)}
    for kind in limits.kinds:
        after |= kind.advance(site, state, decision, hours)
        for name, cost in kind.costs(site, state, decision, hours).items():
            costs[name] = costs.get(name, 0.0) + cost
    reserve_miss_kw = site.reserve_kw - spare_kw(site, limits, decision) if site.reserve_kw else 0.0
    return Outcome(
        after=state.moved_to(state.time + hours * HOUR, after),
        costs=Costs(**costs),
        unbalance_kw=unbalance_kw,
        curtailed_kw=_denoised(state.pv_kw - decision.pv_kw),
        reserve_miss_kw=_denoised(max(0.0, reserve_miss_kw)),
        faults=faults,
    )


def points_of(site: Site, limits: Limits, decision: Decision) -> list[Point]:
    """A point for each of `limits.offers`."""
    return [point for kind in limits.kinds for point in kind.points(site, decision)]


def decision_of(site: Site, state: State, limits: Limits, points: list[Point]) -> Decision:
    """The inverse of `points_of`."""
    fields: Fields = {}
    for kind, own in zip(limits.kinds, limits.cut_by_kind(points).values(), strict=True):
        fields |= kind.decide(site, state, own)
    return Decision(**fields)


def drawn_kw(site: Site, decision: Decision) -> float:
    """What a decision adds to the load, batteries aside."""
    loads = (kind for kind in kinds_of(site) if kind.draws)
    return 0.0 - sum(power_kw for kind in loads for _, power_kw in kind.points(site, decision))


def spare_kw(site: Site, limits: Limits, decision: Decision) -> float:
    """Upward power left on the grid link, running generators and batteries."""
    units = zip(limits.offers, points_of(site, limits, decision), strict=True)
    pairs = [
        (power_kw, offer.cap_kw if on and offer.cap_kw is not None else power_kw)
        for offer, (on, power_kw) in units
    ]
    blocked_kw = sum(
        max(0.0, sum(pairs[unit][1] for unit in limit.members) - limit.span.high_kw) for limit in limits.joint
    )
    return sum(cap_kw - power_kw for power_kw, cap_kw in pairs) - blocked_kw


def _denoised(power_kw: float) -> float:
    return 0.0 if abs(power_kw) < ROUNDING_KW else power_kw


def _broken_limits(limits: Limits, points: list[Point]) -> Iterator[str]:
    formed = not limits.forming_generators
    for offer, (on, power_kw) in zip(limits.offers, points, strict=True):
        formed = formed or (on and offer.forms_grid)
        if not (offer.may_run if on else offer.may_stop):
            yield f"{offer.name} may not be {'on' if on else 'off'}"
        low_kw, high_kw = offer.running if on else IDLE
        if not low_kw - TOLERANCE_KW <= power_kw <= high_kw + TOLERANCE_KW:
            yield f"{offer.name} at {power_kw:.4f} kW is outside {low_kw:.4f} to {high_kw:.4f} kW"
        elif on and offer.step_kw and offer.at_least(power_kw - TOLERANCE_KW) > power_kw + TOLERANCE_KW:
            yield f"{offer.name} at {power_kw:.4f} kW is between two of its steps"
    for limit in limits.joint:
        total_kw = sum(points[unit][1] for unit in limit.members)
        if not abs(total_kw - limit.span.clip(total_kw)) <= TOLERANCE_KW:
            yield f"the limit {limit.name} is passed by {abs(total_kw - limit.span.clip(total_kw)):.4f} kW"
    if optional_bursts(limits) and overload_kw(limits, points) > forced_excess_kw(limits) + TOLERANCE_KW:
        yield "the loads' set-points together exceed the supply"
    if not formed:
        yield "no grid-forming unit is in service"
