"""The plain rule that decides when the solver cannot. It keeps every limit and the least unbalance."""

from collections.abc import Iterable

from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.decision import Decision, GeneratorSetPoint
from gridhelm.plant.limits import IDLE, ROUNDING_KW, Limits, step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def merit_order_decision(site: Site, state: State) -> Decision:
    """Cheapest source first. Batteries store what would be exported, and give before anything is bought."""
    limits = step_limits(site, state)
    prices = [g.fuel_cost_per_hour(g.max_kw) / g.max_kw for g in site.generators]
    running = _commit(site, state, limits, prices)
    generators = [allowed.running if running[g] else IDLE for g, allowed in enumerate(limits.generators)]
    spans = [limits.pv, limits.grid, *limits.batteries, *generators]
    pv, grid, first_generator = 0, 1, 2 + len(limits.batteries)
    batteries = range(2, first_generator)

    # From everything at its lowest, raise one unit after another until the load is met.
    bought = [(price, first_generator + g) for g, price in enumerate(prices)] + [(state.import_price, grid)]
    raises = [
        (pv, limits.pv.high_kw),
        (grid, 0.0),
        *((b, 0.0) for b in batteries),
        *((b, spans[b].high_kw) for b in batteries),
        *((unit, spans[unit].high_kw) for _, unit in sorted(bought)),
    ]
    if state.export_price < 0:
        # Curtail before paying to export, but only as far as the reserve allows: export counts as spare.
        raises.insert(0, (grid, min(0.0, _most_grid_kw(site, limits, running))))
    powers_kw = [span.low_kw for span in spans]
    for unit, ceiling_kw in raises:
        powers_kw[unit] += max(0.0, min(ceiling_kw - powers_kw[unit], state.load_kw - sum(powers_kw)))
    powers_kw = [span.clip(power_kw) + 0.0 for span, power_kw in zip(spans, powers_kw, strict=True)]
    return Decision(
        generators={
            generator.name: GeneratorSetPoint(on=running[g], power_kw=powers_kw[first_generator + g])
            for g, generator in enumerate(site.generators)
        },
        battery_kw={battery.name: powers_kw[b] for b, battery in zip(batteries, site.batteries, strict=True)},
        grid_kw=powers_kw[grid],
        pv_kw=powers_kw[pv],
    )


def _most_grid_kw(site: Site, limits: Limits, running: dict[int, bool]) -> float:
    """The grid power that leaves just the reserve, while generators and batteries are at their lowest."""
    units = [unit for g, unit in enumerate(limits.generators) if running[g]]
    spare_kw = sum(unit.cap_kw - unit.running.low_kw for unit in units)
    spare_kw += sum(span.high_kw - span.low_kw for span in limits.batteries)
    return limits.grid.high_kw + spare_kw - site.reserve_kw


def _commit(site: Site, state: State, limits: Limits, prices: list[float]) -> dict[int, bool]:
    """Leave off each unit that the balance and the reserve can spare: idle ones first, then the dearest."""
    least_kw = least_unbalance_kw(limits, state.load_kw)

    def keeps_balance(running: dict[int, bool]) -> bool:
        return least_unbalance_kw(limits, state.load_kw, running) <= least_kw + ROUNDING_KW

    def in_order(order: Iterable[int]) -> dict[int, bool]:
        running: dict[int, bool] = {}
        for g in order:
            wanted = _reserve_needs(site, state, limits, running | {g: False})
            running[g] = wanted if keeps_balance(running | {g: wanted}) else not wanted
        return running

    units = range(len(prices))
    running = in_order(
        sorted(units, key=lambda g: (state.generators[site.generators[g].name].on, -prices[g]))
    )
    # Where the search for the least unbalance was thinned, only retracing it backwards is sure to find it.
    return running if keeps_balance(running) else in_order(reversed(units))


def _reserve_needs(site: Site, state: State, limits: Limits, running: dict[int, bool]) -> bool:
    """Whether the reserve is missed even if every unit that is still undecided runs."""
    if not site.reserve_kw:
        return False
    units = [unit for g, unit in enumerate(limits.generators) if running.get(g, True)]
    spans = [limits.grid, *limits.batteries]
    lowest_kw = sum(span.low_kw for span in spans) + sum(unit.running.low_kw for unit in units)
    rating_kw = sum(span.high_kw for span in spans) + sum(unit.cap_kw for unit in units)
    return rating_kw - max(lowest_kw, state.load_kw - limits.pv.high_kw) < site.reserve_kw - ROUNDING_KW
