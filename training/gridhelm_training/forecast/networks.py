"""A quantile network for each series, and their descent on the pinball loss."""

from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.forecast.evidence import FEATURES
from gridhelm.dispatch.forecast.forecaster import QUANTILES
from gridhelm.dispatch.forecast.stages import STAGES
from gridhelm.plant.state import SERIES
from gridhelm_training.forecast.examples import Examples

LEVELS = (torch.arange(QUANTILES) + 0.5) / QUANTILES
WIDTH = 64
DEPTH = 3
BATCH = 512
WEIGHT_DECAY = 0.05


class QuantileNetworks(nn.Module):
    """Stacked: the first axis of each parameter is the series."""

    def __init__(self) -> None:
        super().__init__()
        shapes = list(pairwise([FEATURES, *[WIDTH] * (DEPTH - 1), QUANTILES]))
        self.weight = nn.ParameterList(torch.randn(len(SERIES), o, i) * i**-0.5 for i, o in shapes)
        self.bias = nn.ParameterList(torch.zeros(len(SERIES), o, 1) for _, o in shapes)
        with torch.no_grad():
            self.weight[-1].zero_()

    @classmethod
    def from_weights(cls, weights: Weights) -> Self:
        networks = cls()
        networks.load_state_dict(
            {name: torch.tensor(weights[_stored(name)]) for name in networks.state_dict()}
        )
        return networks

    def export(self) -> Weights:
        return {_stored(name): layer.numpy().copy() for name, layer in self.state_dict().items()}

    def forward(self, examples: Examples, rows: Tensor) -> Tensor:
        """[series][row][quantile], in the units of the targets."""
        values = examples.features[rows].float().transpose(0, 1)
        for depth, (weight, bias) in enumerate(zip(self.weight, self.bias, strict=True)):
            values = torch.baddbmm(bias.mT, values.relu() if depth else values, weight.mT)
        return values * examples.units[rows].T[:, :, None]

    def pinball_loss(self, examples: Examples, rows: Tensor) -> Tensor:
        """[series][row]: the mean over the levels τ of max(τ·e, (τ − 1)·e), with e = target − quantile."""
        errors: Tensor = examples.targets[rows].T[:, :, None] - self(examples, rows)
        return (errors * (LEVELS - (errors < 0).float())).mean(dim=2)


def draw_rows(rows: Tensor, count: int) -> Tensor:
    """The near stages decide the most, so they are drawn the most."""
    return rows[torch.multinomial(1 / (4 + rows % STAGES), count, replacement=True)]


def descend(networks: QuantileNetworks, examples: Examples, rows: Tensor, updates: int, rate: float) -> None:
    """The rate rises to `rate` and falls to 0, so the last weights hold little of the descent's noise."""
    optimiser = torch.optim.AdamW(networks.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    rates = np.interp((np.arange(updates) + 0.5) / updates, [0, 0.15, 1], [0, rate, 0])
    for batch, now in zip(draw_rows(rows, updates * BATCH).view(updates, BATCH), rates.tolist(), strict=True):
        optimiser.param_groups[0]["lr"] = now
        optimiser.zero_grad()
        torch.autograd.backward(networks.pinball_loss(examples, batch).mean())
        optimiser.step()


def _stored(parameter: str) -> str:
    kind, depth = parameter.split(".")
    return f"forecaster.{depth}.{kind}"
