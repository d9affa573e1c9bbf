"""The plain rule that decides when the solver cannot. It keeps every limit and the least unbalance."""

from app.plant.balance import least_unbalance_kw
from app.plant.decision import Decision, GeneratorSetPoint
from app.plant.limits import IDLE, ROUNDING_KW, Limits, step_limits
from app.plant.site import Site
from app.plant.state import State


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
        raises[:2] = raises[1], raises[0]
    powers_kw = [span.low_kw for span in spans]
    for unit, ceiling_kw in raises:
        powers_kw[unit] = min(ceiling_kw, powers_kw[unit] + max(0.0, state.load_kw - sum(powers_kw))) + 0.0
    return Decision(
        generators={
            generator.name: GeneratorSetPoint(on=running[g], power_kw=powers_kw[first_generator + g])
            for g, generator in enumerate(site.generators)
        },
        battery_kw={battery.name: powers_kw[b] for b, battery in zip(batteries, site.batteries, strict=True)},
        grid_kw=powers_kw[grid],
        pv_kw=powers_kw[pv],
    )


def _commit(site: Site, state: State, limits: Limits, prices: list[float]) -> dict[int, bool]:
    """Leave off each unit that the balance and the reserve can spare: idle ones first, then the dearest."""
    least_kw = least_unbalance_kw(limits, state.load_kw)
    others_kw = limits.pv.high_kw + limits.grid.high_kw + sum(span.high_kw for span in limits.batteries)
    running: dict[int, bool] = {}

    def keeps_balance(g: int, on: bool) -> bool:
        return least_unbalance_kw(limits, state.load_kw, running | {g: on}) <= least_kw + ROUNDING_KW

    def reserve_needs(g: int) -> bool:
        rest_kw = sum(
            unit.cap_kw for i, unit in enumerate(limits.generators) if i != g and running.get(i, True)
        )
        return site.reserve_kw > 0 and others_kw + rest_kw < state.load_kw + site.reserve_kw

    for g in sorted(
        range(len(prices)), key=lambda g: (state.generators[site.generators[g].name].on, -prices[g])
    ):
        wanted = reserve_needs(g)
        running[g] = wanted if keeps_balance(g, wanted) else not wanted
    return running
