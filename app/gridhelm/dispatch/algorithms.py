"""The kinds of critic that can be served, by the algorithm's name in a manifest."""

from collections.abc import Callable

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.critic import Critic
from gridhelm.dispatch.dqn.critic import DqnCritic
from gridhelm.errors import InputError
from gridhelm.plant.site import Site

CRITICS: dict[str, Callable[[Site, Weights], Critic]] = {
    "convex": ConvexCritic,
    "mip-dqn": DqnCritic,
}


def unsupported(algorithm: str, site: Site) -> str | None:
    """Why no model of that algorithm can serve the site, if none can."""
    if algorithm != "mip-dqn":
        return None
    if site.demand_charges:
        return "MIP-DQN learns from single days, and would raise the peaks that the demand charges bill"
    if site.flexible_loads:
        return "MIP-DQN does not schedule flexible loads, and would leave their jobs to the last moment"
    if site.heat_stores:
        return "MIP-DQN does not see temperatures, and would let the heat stores run cold"
    return None


def require_supported(algorithm: str, site: Site) -> None:
    if reason := unsupported(algorithm, site):
        raise InputError(f"site '{site.name}': {reason}; train it with --algorithm convex")
