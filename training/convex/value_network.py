"""The convex critic's V(x | z) in PyTorch. `app.dispatch.convex.critic` is the same function as MIP rows."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from app.dispatch.arrays import Weights
from app.dispatch.convex.context import SIZE, WORTH
from app.dispatch.convex.controls import bears_on_future, pool_shares
from app.dispatch.convex.critic import LARGEST_INPUT
from app.dispatch.convex.storage_worth import SEGMENTS
from app.plant.site import Site
from training.convex.settings import ConvexSettings

CORRECTION_KNOTS = 5
CORRECTION_SIZE = 0.1
LEAST_INPUT_SCALE = 0.05
FIRST_HINGE_WEIGHT = -4.0


class ValueNetwork(nn.Module):
    """Values are in units of the context's going price × the power unit × one hour."""

    def __init__(self, site: Site, settings: ConvexSettings, power_unit_kw: float, contexts: Tensor) -> None:
        super().__init__()
        self.power_unit_kw = power_unit_kw
        # Without generators the first estimate sees every limit, and needs only a coarse correction.
        self.input_noise = settings.input_noise * (1 if site.generators else 2)
        self.input_mean = contexts[:, 1:].mean(dim=0)
        self.input_scale = contexts[:, 1:].std(dim=0, correction=0).clamp(min=LEAST_INPUT_SCALE)
        self.pool_shares = torch.tensor(pool_shares(site), dtype=torch.float32)
        self.segment_hours = sum(battery.usable_kwh for battery in site.batteries) / SEGMENTS / power_unit_kw
        self.bears = torch.from_numpy(bears_on_future(site))
        # The segments already give one battery alone any convex value.
        hinges = settings.hinges if self.bears.sum() > 1 else 0
        self.hinges = nn.Parameter(
            torch.randn(hinges, len(self.bears)) * 2 / self.bears.sum().clamp(min=1).sqrt()
        )
        self.sizes = [CORRECTION_KNOTS, len(self.bears), hinges, hinges]
        self.layers = nn.ModuleList(
            [
                nn.Linear(SIZE - 1, settings.width),
                nn.Linear(settings.width, settings.width),
                nn.Linear(settings.width, sum(self.sizes)),
            ]
        )
        knots = np.linspace(0, SEGMENTS - 1, CORRECTION_KNOTS)
        between = np.array([np.interp(range(SEGMENTS), knots, knot) for knot in np.eye(CORRECTION_KNOTS)])
        # A fixed last layer, so that weight decay pulls toward the first estimate and no hinge.
        self.spread = torch.block_diag(  # type: ignore[no-untyped-call]
            CORRECTION_SIZE * torch.tensor(between.T, dtype=torch.float32),
            self.bears.diag(),
            torch.eye(2 * hinges),
        )
        centred = -0.5 * (self.hinges.detach() * self.bears).sum(dim=1) + 0.3 * torch.randn(hinges)
        self.start = torch.cat(
            [torch.zeros(SEGMENTS + len(self.bears)), torch.full((hinges,), FIRST_HINGE_WEIGHT), centred]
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
        correction, linear, weights, offsets = outputs[:, None].split([SEGMENTS, *self.sizes[1:]], dim=2)
        pooled = SEGMENTS * controls[:, :, : len(self.pool_shares)] @ self.pool_shares
        stored = self.segment_hours * (pooled[:, :, None] - torch.arange(SEGMENTS)).clamp(0, 1)
        first_worth = contexts[:, None, WORTH]
        worth = (first_worth + correction).sort(dim=2, descending=True).values
        hinges = softplus(weights) * (controls @ (self.hinges * self.bears).T + offsets).relu()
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
            "hinges": self.hinges * self.bears,
            "input_mean": self.input_mean,
            "input_scale": self.input_scale,
        }
        return {name: tensor.detach().numpy().copy() for name, tensor in tensors.items()}
