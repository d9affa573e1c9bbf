"""The part of the state that decisions control, x, as the convex critic reads it. Each kind gives its own."""

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import StateVariable
from gridhelm.plant.limits import step_limits
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def state_variables(site: Site) -> list[StateVariable]:
    """The batteries' fills come first."""
    return [variable for kind in kinds_of(site) for variable in kind.state_variables(site)]


def control_vector(site: Site, state: State) -> list[float]:
    return [value for kind in kinds_of(site) for value in kind.state_values(site, state)]


def controls_after(site: Site, state: State) -> list[tuple[float, float]]:
    """For each state variable after this step: (a, b) such that it is a + b × its column of the model."""
    hours = step_limits(site, state).hours
    return [line for kind in kinds_of(site) for line in kind.state_after(site, state, hours)]
