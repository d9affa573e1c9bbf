"""The actor and the critic as a model stores them: each weight as inputs × outputs."""

from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.network import Layer, Network


def read_network(weights: Weights, name: str) -> Network:
    stored = Network.from_weights(weights, name).layers
    return Network([Layer(weight.T.astype(float), bias.astype(float)) for weight, bias in stored])


def network_weights(network: Network, name: str) -> Weights:
    return {
        f"{name}.{n}.{part}": array.T.copy()
        for n, layer in enumerate(network.layers)
        for part, array in layer._asdict().items()
    }


def act(actor: Network, observation: Array) -> Array:
    action: Array = np.tanh(actor(observation))
    return action


def with_state_folded(critic: Network, observation: Array) -> Network:
    """Q(s, ·) as a network of the action alone: W·[s, a] + b = W_a·a + (W_s·s + b)."""
    (weight, bias), known = critic.layers[0], len(observation)
    return Network([Layer(weight[:, known:], bias + weight[:, :known] @ observation), *critic.layers[1:]])


class Objective(NamedTuple):
    """What the MIP maximises: Q(s, a) + slopes · a. The slopes hold costs that Q has not learned."""

    q: Network
    """With the state folded in."""
    slopes: Array

    def __call__(self, actions: Array) -> Array:
        """Of one action, or of a column for each."""
        values: Array = self.q(actions)[0] + self.slopes @ actions
        return values
