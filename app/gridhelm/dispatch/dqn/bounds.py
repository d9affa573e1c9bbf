"""Bounds on each neuron, and a plane above Q, for many boxes of actions at once."""

from typing import NamedTuple

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.action_set import Boxes
from gridhelm.dispatch.network import Layer


class Bounds(NamedTuple):
    """Each array has a row for each box."""

    low: Array
    high: Array
    """Of the sums of all hidden neurons, layer after layer."""
    slopes: Array
    height: Array
    """Within the box, Q is at most height + slopes · action."""
    blame: Array
    """How far each entry of the action moves the neurons whose sign is open."""


def bound(layers: list[Layer], boxes: Boxes) -> Bounds:
    lows, highs, blame = _neuron_bounds(layers, boxes)
    return Bounds(np.hstack(lows), np.hstack(highs), *_plane_above(layers, lows, highs), blame)


def _neuron_bounds(layers: list[Layer], boxes: Boxes) -> tuple[list[Array], list[Array], Array]:
    """Affine arithmetic: a sum is centre + swings · ε ± error, with an ε in [−1, 1] an action entry."""
    centre, radius = (boxes.high + boxes.low) / 2, (boxes.high - boxes.low) / 2
    count, size = centre.shape
    swings, error = radius[:, :, None] * np.eye(size), np.zeros_like(centre)
    lows, highs, blame = [], [], np.zeros_like(centre)
    for weight, bias in layers[:-1]:
        centre, error = centre @ weight.T + bias, error @ np.abs(weight.T)
        swings = (swings.reshape(count * size, weight.shape[1]) @ weight.T).reshape(count, size, len(bias))
        sizes = np.abs(swings)
        reach = sizes.sum(axis=1) + error
        lows.append(centre - reach)
        highs.append(centre + reach)
        slope, gap = _chord(lows[-1], highs[-1])
        blame += (sizes @ (gap > 0).astype(float)[:, :, None])[:, :, 0]
        centre, error = slope * centre + gap / 2, slope * error + gap / 2
        swings *= slope[:, None, :]
    return lows, highs, blame


def _plane_above(layers: list[Layer], lows: list[Array], highs: list[Array]) -> tuple[Array, Array]:
    """From the output backwards, each ReLU gives way to a line on the side that can only raise Q."""
    slopes, height = layers[-1].weight, layers[-1].bias
    for (weight, bias), low, high in zip(layers[-2::-1], lows[::-1], highs[::-1], strict=True):
        chord, gap = _chord(low, high)
        height = height + (np.maximum(slopes, 0) * gap).sum(axis=1)
        slopes = slopes * chord
        slopes, height = slopes @ weight, height + slopes @ bias
    return slopes, height


def _chord(low: Array, high: Array) -> tuple[Array, Array]:
    """Between the bounds, slope · x ≤ relu(x) ≤ slope · x + gap."""
    above, below = np.maximum(high, 0), np.maximum(-low, 0)
    slope = above / (above + below + np.finfo(float).tiny)
    return slope, slope * below
