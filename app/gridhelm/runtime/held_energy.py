"""The energy that a plant holds, and its worth: two runs that end differently are compared with it."""

from collections.abc import Mapping

from gridhelm.assets import kinds_of
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def held_kwh(site: Site, state: State) -> dict[str, float]:
    """By unit, as the bus would get it."""
    return {name: kwh for kind in kinds_of(site) for name, kwh in kind.held_kwh(site, state).items()}


def worth(
    site: Site, energy_kwh: dict[str, float], mean_import_price: float, stated: Mapping[str, float] = {}
) -> float:
    """What that energy spares: the import or, on an island, the cheapest fuel; less the wear of using it.

    `stated` is the worth of a kWh for each job that names one.
    """
    fuel_price = min((unit.full_load_price() for unit in site.generators), default=0.0)
    price = mean_import_price if site.grid else fuel_price
    wear = {unit.name: unit.wear_cost_per_kwh for unit in site.batteries}
    return sum(
        kwh * stated.get(name, max(0.0, price - wear.get(name, 0.0))) for name, kwh in energy_kwh.items()
    )


def stated_worths(state: State) -> dict[str, float]:
    jobs = state.flexible_loads.items()
    return {name: job.worth_per_kwh for name, job in jobs if job.worth_per_kwh is not None}


def difference_kwh(first: dict[str, float], second: dict[str, float]) -> dict[str, float]:
    return {name: first.get(name, 0.0) - second.get(name, 0.0) for name in first | second}
