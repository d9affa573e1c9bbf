"""The learned part of the critic in PyTorch. `gridhelm.dispatch.convex.learned` serves it."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.learned import LARGEST_INPUT, NAME
from gridhelm.dispatch.convex.rows import END_PARTS
from gridhelm_training.convex.labels import Label
from gridhelm_training.convex.settings import ConvexSettings

LEAST_INPUT_SCALE = 0.05
LARGEST_CORRECTION = 5.0
"""In mean prices. One outage in the history must not set the worth of every day like it."""


class ValueNetwork(nn.Module):
    """It begins at the prior, and weight decay pulls it toward one correction for all times."""

    def __init__(self, batteries: int, settings: ConvexSettings, features: Tensor) -> None:
        super().__init__()
        self._settings, self.input_mean = settings, features.mean(dim=0)
        self.input_scale = features.std(dim=0, correction=0).clamp(min=LEAST_INPUT_SCALE)
        widths = [features.shape[1], settings.width, batteries * END_PARTS]
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """[label][battery][part]: as `Label.corrections`."""
        hidden = ((features - self.input_mean) / self.input_scale).clamp(-LARGEST_INPUT, LARGEST_INPUT)
        if self.training:
            hidden = hidden + self._settings.input_noise * torch.randn_like(hidden)
        corrections: Tensor = self.layers[1](self.layers[0](hidden).relu())
        return corrections.reshape(len(features), -1, END_PARTS)

    def export(self) -> Weights:
        tensors = {**self.layers.state_dict(), "input_mean": self.input_mean, "input_scale": self.input_scale}
        return {f"{NAME}.{name}": tensor.detach().numpy().copy() for name, tensor in tensors.items()}


def fitted(labels: list[Label], batteries: int, settings: ConvexSettings) -> tuple[ValueNetwork, float]:
    """A new network, and its mean squared error."""
    features, battery, targets = (torch.from_numpy(np.array(each)) for each in zip(*labels, strict=True))
    targets = targets.float().clamp(-LARGEST_CORRECTION, LARGEST_CORRECTION)
    network = ValueNetwork(batteries, settings, features)
    groups = [
        {"params": [layer.weight for layer in network.layers], "weight_decay": settings.weight_decay},
        {"params": [layer.bias for layer in network.layers], "weight_decay": 0.0},
    ]
    optimiser = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, settings.updates_per_round)
    for _ in range(settings.updates_per_round):
        loss = nn.functional.mse_loss(network(features)[torch.arange(len(labels)), battery], targets)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
    return network.eval(), float(loss.item())
