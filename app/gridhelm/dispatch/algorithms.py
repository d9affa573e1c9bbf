"""The kinds of critic that can be served, by the algorithm's name in a manifest."""

from collections.abc import Callable

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.critic import Critic
from gridhelm.dispatch.dqn.critic import DqnCritic
from gridhelm.plant.site import Site

CRITICS: dict[str, Callable[[Site, Weights], Critic]] = {
    "convex": ConvexCritic,
    "mip-dqn": DqnCritic,
}
