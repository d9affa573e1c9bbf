"""The thesis's two policies that do without the balance, and any agent as a policy."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.dqn.actions import decision_for
from gridhelm.dispatch.dqn.critic import DqnCritic
from gridhelm.dispatch.dqn.encoding import Encoding, context_of
from gridhelm.dispatch.dqn.networks import act, read_network
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm.plant.decision import Decision
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm_training.closed_loop import Policy


def agent_policy(encoding: Encoding, agent: Callable[[Array], Array], *, repair: bool = False) -> Policy:
    def decide(state: State, observation: Observation) -> Decision:
        inputs = encoding.observe(state, context_of(encoding.site, observation)).astype(np.float32)
        return decision_for(encoding, state, np.asarray(agent(inputs), float), repair=repair)

    return decide


def actor_policy(site: Site, weights: Weights) -> Policy:
    """The actor alone. Each unit keeps its limits, and what the grid cannot take up is unbalance."""
    return agent_policy(Encoding.from_weights(site, weights), partial(act, read_network(weights, "actor")))


def critic_policy(site: Site, weights: Weights) -> Policy:
    """The critic's maximiser under each unit's limits, but without the balance or the reserve."""
    critic = DqnCritic(site, weights, balanced=False)

    def decide(state: State, observation: Observation) -> Decision:
        best = critic.plan(state, critic.context(observation, state, {}), UNTIL_PROVED).decision
        return decision_for(critic.encoding, state, critic.encoding.action(state, best))

    return decide
