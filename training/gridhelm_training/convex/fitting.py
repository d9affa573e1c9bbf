"""Fitted value iteration: the look-ahead and the network together are to keep the Bellman equation."""

import copy

import numpy as np
import torch
from torch import Tensor

from gridhelm_training.convex.labels import Transitions
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork

BATCH_STEPS = 256
UPDATES_PER_TARGET = 100
AVERAGE_OVER_UPDATES = 100
HUBER = 3.0


class Fitter:
    def __init__(self, network: ValueNetwork, settings: ConvexSettings, step_hours: float) -> None:
        self._network, self._settings = network, settings
        self.averaged = copy.deepcopy(network).requires_grad_(False).eval()
        """A running mean of the network. It gives the targets, and is what gets exported."""
        self._discount = settings.discount_per_hour**step_hours
        groups = [
            {"params": [layer.weight for layer in network.layers], "weight_decay": settings.weight_decay},
            {"params": [network.hinges, *(layer.bias for layer in network.layers)], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, settings.learning_rate, fused=True)

    def fit(self, labels: Transitions, learning_rate: float) -> float:
        """One round of updates. Returns the mean loss."""
        features, controls = torch.from_numpy(labels.features), torch.from_numpy(labels.controls)
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        losses = []
        for update in range(self._settings.updates_per_round):
            if update % UPDATES_PER_TARGET == 0:
                learned, errors = self._errors(labels)
                targets = learned + errors
            batch = torch.randint(len(features), (BATCH_STEPS,))
            losses.append(self._update(features[batch], controls[batch], targets[batch]))
        return float(np.mean(losses))

    def gains(self, labels: Transitions) -> Tensor:
        """By transition: how much nearer its targets are to the network than to 0."""
        learned, errors = self._errors(labels)
        return (_loss(learned + errors) - _loss(errors)).mean(dim=1)

    def _errors(self, labels: Transitions) -> tuple[Tensor, Tensor]:
        """L, and how far its target is from it. With x₀ the policy's own state:

            δₜ(x) = the look-ahead's error + γ·L(x') − L(x)
            targetₜ(x) = L(x) + Σₖ γᵏ·(δₜ₊ₖ(x) − δₜ₊ₖ(x₀))

        Errors add up for as long as a state was followed. With one step only, a battery's worth would
        be handed on through many fits, and gather the bias of each.
        """
        pairs = (labels.features, labels.controls), (labels.next_features, labels.next_controls)
        learned, later = (self.averaged(*map(torch.from_numpy, pair)).numpy() for pair in pairs)
        carried = self._discount * labels.growth[:, None]
        own = labels.errors + carried * later - learned
        errors, factors = own - own[:, :1], carried * labels.goes_on
        # Summed by doubling, as all episodes lie end to end.
        for lag in 2 ** np.arange(6):
            errors[:-lag] += factors[:-lag] * errors[lag:]
            factors[:-lag] = factors[:-lag] * factors[lag:]
        return torch.from_numpy(learned), torch.from_numpy(errors)

    def _update(self, features: Tensor, controls: Tensor, targets: Tensor) -> float:
        loss = _loss(self._network(features, controls) - targets).mean()
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        with torch.no_grad():
            for mean, parameter in zip(self.averaged.parameters(), self._network.parameters(), strict=True):
                mean.lerp_(parameter, 1 / AVERAGE_OVER_UPDATES)
        return float(loss.item())


def _loss(errors: Tensor) -> Tensor:
    """Only differences between the states of one step steer a decision, and they hold far less noise."""
    errors = errors - errors.mean(dim=1, keepdim=True)
    return torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), "none", HUBER)
