"""A small ReLU network's forward pass, without torch."""

from typing import NamedTuple, Self

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights


class Layer(NamedTuple):
    weight: Array
    """Outputs × inputs. Leading axes stack networks."""
    bias: Array


class Network:
    """Takes a vector of inputs, or a matrix with a column for each sample. The last layer has no ReLU."""

    def __init__(self, layers: list[Layer]) -> None:
        self.layers = layers

    @classmethod
    def from_weights(cls, weights: Weights, name: str) -> Self:
        """Layer i is `NAME.i.weight` and `NAME.i.bias`."""
        depth = sum(key.startswith(f"{name}.") and key.endswith(".bias") for key in weights)
        return cls([Layer(weights[f"{name}.{i}.weight"], weights[f"{name}.{i}.bias"]) for i in range(depth)])

    def __call__(self, inputs: Array) -> Array:
        return self.sums(inputs)[-1]

    def sums(self, inputs: Array) -> list[Array]:
        """What each layer's neurons hold before their ReLU: z = W·max(z of the layer before, 0) + b."""
        found: list[Array] = []
        for weight, bias in self.layers:
            products = weight @ (np.maximum(found[-1], 0) if found else inputs)
            found.append(products + (bias if bias.ndim == products.ndim else bias[..., None]))
        return found
