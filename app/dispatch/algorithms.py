"""The kinds of critic that can be served, by the algorithm's name in a manifest."""

from collections.abc import Callable

from app.dispatch.arrays import Weights
from app.dispatch.convex.critic import ConvexCritic
from app.dispatch.critic import Critic
from app.dispatch.dqn.critic import DqnCritic
from app.plant.site import Site

CRITICS: dict[str, Callable[[Site, Weights], Critic]] = {
    "convex": ConvexCritic,
    "mip-dqn": DqnCritic,
}
