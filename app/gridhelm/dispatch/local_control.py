"""What the site's own controllers make of an order between calls, given the true load and PV."""

from collections.abc import Collection

from gridhelm.dispatch.order import Order
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.limits import Span, step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


class _Units:
    """The powers of generators and batteries, by name, and how far each may move."""

    def __init__(self, targets_kw: dict[str, float], spans: dict[str, Span]) -> None:
        self.spans = spans
        self.kw = {name: span.clip(targets_kw[name]) for name, span in spans.items()}

    def move(self, names: Collection[str], change_kw: float) -> float:
        """Shares a change by each unit's room, and returns how much of it they made.

        All go to 0 kW before any goes past it, so that no battery charges another.
        """
        left_kw = change_kw
        for past_zero in (False, True):
            if not left_kw:
                break
            rooms_kw = {name: self._room_kw(name, left_kw > 0, past_zero) for name in names}
            if room_kw := sum(rooms_kw.values()):
                share = min(1.0, left_kw / room_kw)
                for name, each_kw in rooms_kw.items():
                    self.kw[name] += share * each_kw
                left_kw = left_kw - room_kw if share == 1 else 0.0
        return change_kw - left_kw

    def _room_kw(self, name: str, upward: bool, past_zero: bool) -> float:
        span, power_kw = self.spans[name], self.kw[name]
        end_kw = (span.high_kw if upward else span.low_kw) if past_zero else span.clip(0.0)
        return max(0.0, end_kw - power_kw) if upward else min(0.0, end_kw - power_kw)


def follow(site: Site, state: State, decision: Decision, order: Order) -> Decision:
    """On the grid the batteries keep the band; off it the follower moves first. No generator starts.

    What the link and those cannot take up goes to the other running units, and the rest is unbalance.
    """
    limits = step_limits(site, state)
    running = {
        generator.name: allowed.running
        for generator, allowed in zip(site.generators, limits.generators, strict=True)
        if allowed.may_run and (decision.generators[generator.name].on or not allowed.may_stop)
    }
    batteries = {battery.name: span for battery, span in zip(site.batteries, limits.batteries, strict=True)}
    targets_kw = {name: point.power_kw for name, point in decision.generators.items()} | order.battery_kw
    units, link, pv_kw = _Units(targets_kw, running | batteries), limits.grid, limits.pv.high_kw

    # What the grid would have to give.
    rest_kw = state.load_kw - pv_kw - sum(units.kw.values())
    if band := order.grid_band:
        edges = Span(link.clip(band.low_kw), link.clip(band.high_kw))
        rest_kw -= units.move(batteries, rest_kw - edges.clip(rest_kw))
    for names in (units.kw.keys() & {order.follower}, batteries, running):
        rest_kw -= units.move(names, rest_kw - link.clip(rest_kw))
    floor_kw = link.clip(band.curtail_below_kw) if band else link.low_kw
    curtailed_kw = Span(0.0, pv_kw - limits.pv.low_kw).clip(floor_kw - rest_kw)
    return Decision(
        generators={
            name: GeneratorSetPoint(on=name in running, power_kw=units.kw.get(name, 0.0))
            for name in decision.generators
        },
        battery_kw={name: units.kw[name] for name in batteries},
        grid_kw=link.clip(rest_kw + curtailed_kw),
        pv_kw=pv_kw - curtailed_kw,
    )
