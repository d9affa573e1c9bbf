"""What happens to the plant without a decision. Each event gives a new state."""

from datetime import datetime

from gridhelm.assets import kinds_of
from gridhelm.assets.flexible_load import Job
from gridhelm.assets.kind import Fields
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def at_time(site: Site, state: State, time: datetime) -> State:
    """The clock is set, and no energy flows. Periods turn, windows begin and end, and overdue jobs lapse."""
    fields: Fields = {}
    for kind in kinds_of(site):
        fields |= kind.jump(site, state, time)
    return state.moved_to(time, fields)


def without_draws(site: Site, state: State) -> State:
    """No unit draws power besides the load."""
    fields: Fields = {}
    for kind in kinds_of(site):
        fields |= kind.switched_off(state)
    return state.model_copy(update=fields)


def with_job(
    state: State, name: str, energy_kwh: float, end: datetime, worth_per_kwh: float | None = None
) -> State:
    """A job arrives at a load that has none."""
    job = Job.ending(end, energy_kwh, worth_per_kwh)
    return state.model_copy(update={"flexible_loads": {**state.flexible_loads, name: job}})


def with_grid(state: State, available: bool) -> State:
    """An outage begins or ends."""
    if state.grid.available == available:
        return state
    return state.model_copy(update={"grid": state.grid.model_copy(update={"available": available})})
