"""A small ReLU network's forward pass, without torch."""

import numpy as np

from gridhelm.dispatch.arrays import Array, Weights


class Network:
    """Layer i is `NAME.i.weight` (outputs × inputs) and `NAME.i.bias`. Leading axes stack networks."""

    def __init__(self, weights: Weights, name: str) -> None:
        depth = sum(key.startswith(f"{name}.") and key.endswith(".bias") for key in weights)
        self._layers = [(weights[f"{name}.{i}.weight"], weights[f"{name}.{i}.bias"]) for i in range(depth)]

    def __call__(self, inputs: Array) -> Array:
        for weight, bias in self._layers[:-1]:
            inputs = np.maximum(weight @ inputs + bias, 0)
        weight, bias = self._layers[-1]
        outputs: Array = weight @ inputs + bias
        return outputs
