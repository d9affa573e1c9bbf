"""The learned part of the critic in PyTorch. `gridhelm.dispatch.convex.rows` has it as rows of the MIP.

L(x | z) = w(z)·x + Σⱼ cⱼ(z)·relu(Aⱼ·x + bⱼ(z)), with each cⱼ ≥ 0
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.convex.learned import LARGEST_INPUT
from gridhelm.plant.site import Site
from gridhelm_training.convex.settings import ConvexSettings

SIZE_OF_A_TOTAL = 0.7
LEAST_INPUT_SCALE = 0.05
FIRST_HINGE_WEIGHT = -6.0
HINGES_PER_VARIABLE = 4


class ValueNetwork(nn.Module):
    """Values are in units of the context's mean price × the power unit × one hour."""

    def __init__(self, site: Site, settings: ConvexSettings, power_unit_kw: float, features: Tensor) -> None:
        super().__init__()
        self.input_noise, self.input_mean = settings.input_noise, features.mean(dim=0)
        self.input_scale = features.std(dim=0, correction=0).clamp(min=LEAST_INPUT_SCALE)
        self.basis = _basis(site, power_unit_kw)
        directions = self.basis.shape[1]
        hinges = min(settings.hinges, HINGES_PER_VARIABLE * int(self.basis.any(dim=1).sum()))
        self.hinges = nn.Parameter(torch.randn(hinges, directions) * 2 / self.basis.norm().clamp(min=1))
        self.sizes = [len(self.basis), hinges, hinges]
        widths = [features.shape[1], settings.width, settings.width, directions + 2 * hinges]
        self.layers = nn.ModuleList(map(nn.Linear, widths, widths[1:]))
        # A fixed last layer, so that weight decay pulls toward the look-ahead alone.
        self.spread = torch.block_diag(self.basis, torch.eye(2 * hinges))  # type: ignore[no-untyped-call]
        centred = -0.5 * (self.hinges.detach() @ self.basis.T).sum(dim=1) + 0.3 * torch.randn(hinges)
        self.start = torch.cat(
            [torch.zeros(len(self.basis)), torch.full((hinges,), FIRST_HINGE_WEIGHT), centred]
        )
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, controls: Tensor) -> Tensor:
        """Features are [step][z], and controls [step][state][x]."""
        hidden = ((features - self.input_mean) / self.input_scale).clamp(-LARGEST_INPUT, LARGEST_INPUT)
        if self.training:
            hidden = hidden + self.input_noise * torch.randn_like(hidden)
        for depth, layer in enumerate(self.layers):
            hidden = layer(hidden.relu() if depth else hidden)
        linear, weights, offsets = (hidden @ self.spread.T + self.start)[:, None].split(self.sizes, dim=2)
        hinges = softplus(weights) * (controls @ (self.basis @ self.hinges.T) + offsets).relu()
        values: Tensor = (linear * controls).sum(dim=2) + hinges.sum(dim=2)
        return values

    def export(self) -> Weights:
        tensors, last = dict(self.layers.state_dict()), len(self.layers) - 1
        tensors[f"{last}.weight"] = self.spread @ tensors[f"{last}.weight"]
        tensors[f"{last}.bias"] = self.spread @ tensors[f"{last}.bias"] + self.start
        tensors |= {
            "hinges": self.hinges @ self.basis.T,
            "input_mean": self.input_mean,
            "input_scale": self.input_scale,
        }
        return {f"critic.{name}": tensor.detach().numpy().copy() for name, tensor in tensors.items()}


def _basis(site: Site, power_unit_kw: float) -> Tensor:
    """[control][direction]: for each kind of control its total over all units, then each control alone.

    On a large site the totals matter most, and a small unit must not be moved by a large one's noise.
    """
    variables = state_variables(site)
    quantities, kinds = np.unique([each.quantity for each in variables], return_inverse=True)
    sizes = np.array(
        [each.size if each.pooled else min(1.0, each.size / power_unit_kw) for each in variables]
    )
    alone = np.diag(np.bincount(kinds)[kinds] ** -0.5)
    return torch.tensor(
        sizes[:, None] * np.hstack([np.eye(len(quantities))[kinds] * SIZE_OF_A_TOTAL, alone]),
        dtype=torch.float32,
    )
