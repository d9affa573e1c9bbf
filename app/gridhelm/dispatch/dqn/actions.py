"""From any action to a decision within the plant's limits, with or without regard for the balance."""

from gridhelm.assets.battery import power_to_reach_kw
from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.offer import Point
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.dispatch.dqn.powers import Powers
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.allocation import allocated, without
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision
from gridhelm.plant.limits import IDLE, ROUNDING_KW, Limits, Span, step_limits
from gridhelm.plant.physics import decision_of
from gridhelm.plant.set_points import optional_bursts, overload_kw
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def decision_for(encoding: Encoding, state: State, action: Array, *, repair: bool = False) -> Decision:
    """The grid and curtailment take up what they can. With `repair` the units make up the rest."""
    limits = action_limits(encoding.site, state)
    points = _points(encoding, state, limits, action, repair)
    if repair and (optional := optional_bursts(limits)) and overload_kw(limits, points) > ROUNDING_KW:
        points = _points(encoding, state, without(limits, optional), action, repair)
    return decision_of(encoding.site, state, limits, points)


def _points(encoding: Encoding, state: State, limits: Limits, action: Array, repair: bool) -> list[Point]:
    units, switched = acting_units(limits), [at for at, offer in enumerate(limits.offers) if offer.switched]
    asked_kw = dict(zip(units, encoding.asked_kw(state, action), strict=True))
    if levels_kw := {
        at: limits.offers[at].at_least(asked_kw[at]) for at in switched if limits.offers[at].step_kw
    }:
        limits = _on_steps(limits, state.load_kw, levels_kw, repair=repair)
    wanted = _commitment(encoding, limits, action, [asked_kw[at] for at in switched])
    if repair:
        wanted = _repaired_commitment(limits, state.load_kw, wanted)
    off = {switched[n] for n, on in wanted.items() if not on}
    spans = [IDLE if at in off else offer.running for at, offer in enumerate(limits.offers)]
    powers = Powers(limits, state, spans, asked_kw)
    if repair:
        powers.balance(units)
    return [(at not in off, kw) for at, kw in enumerate(powers.kw)]


def _on_steps(limits: Limits, load_kw: float, levels_kw: dict[int, float], *, repair: bool) -> Limits:
    """With each load that has steps held at one, by position."""
    if repair:
        return allocated(limits, load_kw, {at: Span(kw, kw) for at, kw in levels_kw.items()})
    offers = list(limits.offers)
    for at, level_kw in levels_kw.items():
        offers[at] = offers[at]._replace(running=Span(*[offers[at].running.clip(level_kw)] * 2))
    return limits.with_offers(offers)


def acting_units(limits: Limits) -> list[int]:
    """The positions in `limits.offers` of the units whose power is in the action, in the action's order."""
    positions = limits.cut_by_kind([*range(len(limits.offers))])
    return [at for key in ("generators", "batteries", "flexible_loads") for at in positions.get(key, ())]


def action_limits(site: Site, state: State) -> Limits:
    """The plant's limits. Below its backup, a battery also refills at least as fast as by the merit order.

    Q would never refill it: energy that only an outage may use earns nothing.
    """
    limits = step_limits(site, state)
    low = [b for b in site.batteries if state.batteries[b.name].soc < (b.backup_soc or 0.0) - 1e-9]
    if not low or not is_on_grid(site, state.in_force()):
        return limits
    by_rule, offers = merit_order_decision(site, state, guard_peaks=False), list(limits.offers)
    for battery in low:
        at = limits.first_of("batteries") + site.batteries.index(battery)
        now, span = state.in_force().batteries[battery.name], offers[at].running
        refill_kw = power_to_reach_kw(battery, now, battery.backup_soc or 0.0, limits.hours)
        most_kw = span.clip(max(refill_kw, by_rule.battery_kw[battery.name]))
        offers[at] = offers[at]._replace(running=Span(span.low_kw, most_kw))
    return limits.with_offers(offers)


def _commitment(encoding: Encoding, limits: Limits, action: Array, asked_kw: list[float]) -> dict[int, bool]:
    """By position in `limits.switched`.

    A generator without a switch is on when it is asked for power, and a load for half of its least.
    """
    wishes = [
        kw > ROUNDING_KW if n < len(limits.generators) else kw < min(unit.running.high_kw / 2, -ROUNDING_KW)
        for n, (unit, kw) in enumerate(zip(limits.switched, asked_kw, strict=True))
    ]
    for g, switch in zip(encoding.switched.tolist(), action[len(encoding.unit_kw) :].tolist(), strict=False):
        wishes[g] = switch > ROUNDING_KW
    on = {n: unit.may_run and (wishes[n] or not unit.may_stop) for n, unit in enumerate(limits.switched)}
    if limits.forming_generators and not any(on[g] for g in limits.forming_generators):
        on[limits.forming_generators[0]] = True
    return on


def _repaired_commitment(limits: Limits, load_kw: float, wanted: dict[int, bool]) -> dict[int, bool]:
    """Grant one wish after another, as long as the least unbalance stays within reach."""
    if not least_unbalance_kw(limits, load_kw, wanted):
        return wanted
    least_kw = least_unbalance_kw(limits, load_kw) + ROUNDING_KW
    kept: dict[int, bool] = {}
    for g, on in reversed(wanted.items()):
        kept[g] = on if least_unbalance_kw(limits, load_kw, kept | {g: on}) <= least_kw else not on
    return kept
