"""A ReLU network as plain arrays."""

from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights


class Layer(NamedTuple):
    weight: Array
    """A row for each input, a column for each neuron."""
    bias: Array


def read_network(weights: Weights, name: str) -> list[Layer]:
    depth = sum(key.startswith(f"{name}.") for key in weights) // len(Layer._fields)
    return [
        Layer(*(weights[f"{name}.{n}.{part}"].astype(float) for part in Layer._fields)) for n in range(depth)
    ]


def network_weights(layers: list[Layer], name: str) -> Weights:
    return {
        f"{name}.{n}.{part}": array.copy()
        for n, layer in enumerate(layers)
        for part, array in layer._asdict().items()
    }


def sums(layers: list[Layer], inputs: Array) -> list[Array]:
    """What each layer's neurons hold before their ReLU. The last layer has no ReLU."""
    found: list[Array] = []
    for weight, bias in layers:
        found.append((np.maximum(found[-1], 0) if found else inputs) @ weight + bias)
    return found


def forward(layers: list[Layer], inputs: Array) -> Array:
    return sums(layers, inputs)[-1]


def act(actor: list[Layer], observation: Array) -> Array:
    action: Array = np.tanh(forward(actor, observation))
    return action


def with_state_folded(critic: list[Layer], observation: Array) -> list[Layer]:
    """Q(s, ·) as a network of the action alone."""
    (weight, bias), known = critic[0], len(observation)
    return [Layer(weight[known:], bias + observation @ weight[:known]), *critic[1:]]
