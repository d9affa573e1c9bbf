"""A ReLU network in one flat tensor, with its backward pass written out.

At these sizes autograd's bookkeeping costs about as much as the arithmetic. A test holds the two equal.
A batch has a column for each sample, which makes products with few inputs or outputs several times faster.
"""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

TensorLayers = list[tuple[Tensor, Tensor]]
"""Each layer's weight and its bias, with a row for each neuron."""


class Perceptron:
    """The network, its slowly following target, and Adam's memory."""

    def __init__(self, sizes: list[int], random: np.random.Generator) -> None:
        drawn = [random.uniform(-1, 1, (n + 1) * m) / math.sqrt(n) for n, m in pairwise(sizes)]
        self.flat = torch.tensor(np.concatenate(drawn), dtype=torch.float32)
        self.flat_target, self.flat_gradient = self.flat.clone(), torch.zeros_like(self.flat)
        self.layers, self.target, self.gradient = (
            _as_layers(flat, sizes) for flat in (self.flat, self.flat_target, self.flat_gradient)
        )
        self._mean, self._square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.updates = torch.zeros(())

    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training."""
        return {
            "weights": self.flat,
            "target": self.flat_target,
            "mean": self._mean,
            "square": self._square,
            "updates": self.updates,
        }

    def descend(self, rate: float) -> None:
        adam(
            [self.flat], [self.flat_gradient], [self._mean], [self._square], [], [self.updates],
            lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
            fused=True, amsgrad=False, maximize=False,
        )  # fmt: skip


def activations(layers: TensorLayers, inputs: Tensor) -> list[Tensor]:
    """The inputs, each hidden layer after its ReLU, and the output."""
    found = [inputs]
    for weight, bias in layers[:-1]:
        found.append(torch.addmm(bias, weight, found[-1]).relu_())
    weight, bias = layers[-1]
    return [*found, torch.addmm(bias, weight, found[-1])]


def backward(
    layers: TensorLayers, found: list[Tensor], slope: Tensor, into: TensorLayers | None = None
) -> Tensor:
    """From the loss's slope at the output to that at the first layer's sums. Gradients go `into`."""
    for n in reversed(range(len(layers))):
        if into:
            torch.mm(slope, found[n].T, out=into[n][0])
            torch.sum(slope, dim=1, keepdim=True, out=into[n][1])
        if n:
            slope = torch.ops.aten.threshold_backward.default(torch.mm(layers[n][0].T, slope), found[n], 0)
    return slope


def _as_layers(flat: Tensor, sizes: list[int]) -> TensorLayers:
    parts = torch.split(flat, [(n + 1) * m for n, m in pairwise(sizes)])
    return [
        (part[: m * n].view(m, n), part[m * n :].view(m, 1))
        for part, (n, m) in zip(parts, pairwise(sizes), strict=True)
    ]
