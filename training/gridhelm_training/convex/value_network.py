"""The convex critic's V(x | z) in PyTorch. `gridhelm.dispatch.convex.rows` has it as MIP rows."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from gridhelm.assets.battery import pool_shares
from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.context import SIZE, WORTH
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.convex.terms import LARGEST_INPUT
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.plant.site import Site
from gridhelm_training.convex.settings import ConvexSettings

CORRECTION_KNOTS = 5
CORRECTION_SIZE = 0.1
SIZE_OF_A_TOTAL = 0.7
LEAST_INPUT_SCALE = 0.05
FIRST_HINGE_WEIGHT = -4.0


class ValueNetwork(nn.Module):
    """Values are in units of the context's mean price × the power unit × one hour."""

    def __init__(self, site: Site, settings: ConvexSettings, power_unit_kw: float, contexts: Tensor) -> None:
        super().__init__()
        self.power_unit_kw = power_unit_kw
        # Without generators the first estimate sees every limit, and needs only a coarse correction.
        self.input_noise = settings.input_noise * (1 if site.generators else 2)
        self.input_mean = contexts[:, 1:].mean(dim=0)
        self.input_scale = contexts[:, 1:].std(dim=0, correction=0).clamp(min=LEAST_INPUT_SCALE)
        self.pool_shares = torch.tensor(pool_shares(site), dtype=torch.float32)
        self.segment_hours = sum(battery.usable_kwh for battery in site.batteries) / SEGMENTS / power_unit_kw
        self.basis = _basis(site, power_unit_kw)
        self.hinges = nn.Parameter(_first_hinges(self.basis, len(site.batteries), settings.hinges))
        (controls, directions), hinges = self.basis.shape, len(self.hinges)
        self.sizes = [SEGMENTS, controls, hinges, hinges]
        self.layers = nn.ModuleList(
            [
                nn.Linear(SIZE - 1, settings.width),
                nn.Linear(settings.width, settings.width),
                nn.Linear(settings.width, CORRECTION_KNOTS + directions + 2 * hinges),
            ]
        )
        knots = np.linspace(0, SEGMENTS - 1, CORRECTION_KNOTS)
        between = np.array([np.interp(range(SEGMENTS), knots, knot) for knot in np.eye(CORRECTION_KNOTS)])
        # A fixed last layer, so that weight decay pulls toward the first estimate and no hinge.
        self.spread = torch.block_diag(  # type: ignore[no-untyped-call]
            CORRECTION_SIZE * torch.tensor(between.T, dtype=torch.float32),
            self.basis,
            torch.eye(2 * hinges),
        )
        centred = -0.5 * (self.hinges.detach() @ self.basis.T).sum(dim=1) + 0.3 * torch.randn(hinges)
        self.start = torch.cat(
            [torch.zeros(SEGMENTS + controls), torch.full((hinges,), FIRST_HINGE_WEIGHT), centred]
        )
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, contexts: Tensor, controls: Tensor) -> tuple[Tensor, Tensor]:
        """V's first estimate, and what is learned on top. Contexts: [step][z]. Controls: [step][state][x]."""
        hidden = ((contexts[:, 1:] - self.input_mean) / self.input_scale).clamp(-LARGEST_INPUT, LARGEST_INPUT)
        if self.training:
            hidden = hidden + self.input_noise * torch.randn_like(hidden)
        for depth, layer in enumerate(self.layers):
            hidden = layer(hidden.relu() if depth else hidden)
        outputs = hidden @ self.spread.T + self.start
        correction, linear, weights, offsets = outputs[:, None].split(self.sizes, dim=2)
        pooled = SEGMENTS * controls[:, :, : len(self.pool_shares)] @ self.pool_shares
        stored = self.segment_hours * (pooled[:, :, None] - torch.arange(SEGMENTS)).clamp(0, 1)
        first_worth = contexts[:, None, WORTH]
        worth = (first_worth + correction).sort(dim=2, descending=True).values
        hinges = softplus(weights) * (controls @ (self.basis @ self.hinges.T) + offsets).relu()
        learned = (
            ((first_worth - worth) * stored).sum(dim=2) + (linear * controls).sum(dim=2) + hinges.sum(dim=2)
        )
        return -(first_worth * stored).sum(dim=2), learned

    def export(self) -> Weights:
        tensors = {f"value.{name}": tensor for name, tensor in self.layers.state_dict().items()}
        last = f"value.{len(self.layers) - 1}"
        tensors[f"{last}.weight"] = self.spread @ tensors[f"{last}.weight"]
        tensors[f"{last}.bias"] = self.spread @ tensors[f"{last}.bias"] + self.start
        tensors |= {
            "hinges": self.hinges @ self.basis.T,
            "input_mean": self.input_mean,
            "input_scale": self.input_scale,
        }
        return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}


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


def _first_hinges(basis: Tensor, batteries: int, count: int) -> Tensor:
    """[hinge][direction]: random ones, and one for either end of each battery that is not alone."""
    # The segments already give one battery alone any convex value.
    random = torch.randn(count if basis.any(dim=1).sum() > 1 else 0, basis.shape[1])
    own = basis[: batteries if batteries > 1 else 0].clone()
    own[:, : basis.shape[1] - len(basis)] = 0
    own /= own.square().sum(dim=1, keepdim=True)
    return torch.cat([random * 2 / basis.norm().clamp(min=1), own, -own])
