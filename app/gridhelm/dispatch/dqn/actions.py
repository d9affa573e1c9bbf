"""From any action to a decision within each unit's limits, with or without regard for the balance."""

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.encoding import Encoding
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.limits import IDLE, ROUNDING_KW, Limits, Span, step_limits
from gridhelm.plant.state import State


def decision_for(encoding: Encoding, state: State, action: Array, *, repair: bool = False) -> Decision:
    """The grid and curtailment take up what they can. With `repair` the units make up the rest."""
    site = encoding.site
    limits = step_limits(site, state)
    asked_kw = (encoding.rest_kw(state) + action[: len(encoding.unit_kw)] * encoding.unit_kw).tolist()
    on = _commitment(encoding, limits, action, asked_kw)
    if repair:
        on = _repaired_commitment(limits, state.load_kw, on)
    spans = [unit.running if on[g] else IDLE for g, unit in enumerate(limits.generators)] + limits.batteries
    powers_kw = [span.clip(power_kw) for span, power_kw in zip(spans, asked_kw, strict=True)]
    if repair:
        powers_kw = _repaired_powers(powers_kw, spans, balancing_span(limits, state.load_kw))
    grid_kw, pv_kw = _grid_and_pv(state, limits, state.load_kw - sum(powers_kw))
    return Decision(
        generators={
            generator.name: GeneratorSetPoint(on=on[g], power_kw=powers_kw[g])
            for g, generator in enumerate(site.generators)
        },
        battery_kw={battery.name: powers_kw[len(on) + b] for b, battery in enumerate(site.batteries)},
        grid_kw=grid_kw,
        pv_kw=pv_kw,
    )


def balancing_span(limits: Limits, load_kw: float) -> Span:
    """The total power of generators and batteries that the grid and curtailment can balance."""
    return Span(
        load_kw - limits.grid.high_kw - limits.pv.high_kw, load_kw - limits.grid.low_kw - limits.pv.low_kw
    )


def _commitment(encoding: Encoding, limits: Limits, action: Array, asked_kw: list[float]) -> dict[int, bool]:
    """A generator without a switch is on when it is asked for power."""
    switches = dict(zip(encoding.switched.tolist(), action[len(asked_kw) :].tolist(), strict=True))
    on = {
        g: unit.may_run and (switches.get(g, asked_kw[g]) > ROUNDING_KW or not unit.may_stop)
        for g, unit in enumerate(limits.generators)
    }
    if limits.forming_generators and not any(on[g] for g in limits.forming_generators):
        on[limits.forming_generators[0]] = True
    return on


def _repaired_commitment(limits: Limits, load_kw: float, wanted: dict[int, bool]) -> dict[int, bool]:
    """Grant one wish after another, as long as the least unbalance stays within reach."""
    if not least_unbalance_kw(limits, load_kw, wanted):
        return wanted
    least_kw = least_unbalance_kw(limits, load_kw) + ROUNDING_KW
    granted: dict[int, bool] = {}
    for g, on in reversed(wanted.items()):
        granted[g] = on if least_unbalance_kw(limits, load_kw, granted | {g: on}) <= least_kw else not on
    return granted


def _repaired_powers(powers_kw: list[float], spans: list[Span], balancing: Span) -> list[float]:
    """Every unit gives the same share of the room that it has."""
    missing_kw = balancing.clip(sum(powers_kw)) - sum(powers_kw)
    ends_kw = [span.high_kw if missing_kw > 0 else span.low_kw for span in spans]
    room_kw = sum(ends_kw) - sum(powers_kw)
    share = min(1.0, missing_kw / room_kw) if room_kw else 0.0
    return [now_kw + share * (end_kw - now_kw) for now_kw, end_kw in zip(powers_kw, ends_kw, strict=True)]


def _grid_and_pv(state: State, limits: Limits, needed_kw: float) -> tuple[float, float]:
    """The cheapest split of those with the least unbalance; of equals, the one that curtails least."""
    least_kw, most_kw = (limits.grid.clip(needed_kw - pv_kw) for pv_kw in reversed(limits.pv))
    grid_kw = min(
        (least_kw, Span(least_kw, most_kw).clip(0.0), most_kw),
        key=lambda kw: kw * (state.import_price if kw > 0 else state.export_price),
    )
    return grid_kw, limits.pv.clip(needed_kw - grid_kw)
