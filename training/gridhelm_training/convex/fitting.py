"""Fitted value iteration: fitting V to its own Bellman equation on labelled transitions."""

import copy
from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from gridhelm.dispatch.convex.context import PRICE_UNIT
from gridhelm_training.convex.labels import Transitions
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork

BATCH_STEPS = 256
UPDATES_PER_TARGET = 100
AVERAGE_OVER_UPDATES = 100
CLOSE_CALL = 0.2
HUBER = 1.0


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

    def fit(self, labels: list[Transitions], learning_rate: float) -> float:
        """One round of updates. Returns the mean loss."""
        data = {
            field.name: torch.from_numpy(np.concatenate([getattr(part, field.name) for part in labels]))
            for field in fields(Transitions)
        }
        contexts, controls = data["contexts"].flatten(0, 1), data["controls"].flatten(0, 1)
        for group in self._optimiser.param_groups:
            group["lr"] = learning_rate
        losses = []
        for update in range(self._settings.updates_per_round):
            if update % UPDATES_PER_TARGET == 0:
                targets, importance = self._targets(**data)
            batch = torch.randint(len(contexts), (BATCH_STEPS,))
            losses.append(self._update(contexts[batch], controls[batch], targets[batch], importance[batch]))
        return float(np.mean(losses))

    def _targets(
        self,
        contexts: Tensor,
        next_contexts: Tensor,
        controls: Tensor,
        costs: Tensor,
        next_controls: Tensor,
        followed: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """For V's learned part L, and the importance of each. With F the first estimate, x₀ the step's own
        state, and all money in this step's unit:

            δₜ(x) = costₜ(x) + F(x') + γ·L(x') − F(x) − L(x)
            targetₜ(x) = L(x) + Σₖ γᵏ·(δₜ₊ₖ(x) − δₜ₊ₖ(x₀))

        Errors add up for as long as a state was followed. With one step only, a battery's worth would
        be handed on through hundreds of fits, and gather the bias of each.
        """
        first, learned = self._values(contexts, controls)
        next_first, next_learned = self._values(next_contexts, next_controls)
        price = contexts[..., PRICE_UNIT, None]
        growth = next_contexts[..., PRICE_UNIT, None] / price
        errors = costs / (price * self._network.power_unit_kw) - first - learned
        errors += growth * (next_first + self._discount * next_learned)
        errors = errors - errors[..., :1]
        for t in reversed(range(1, errors.shape[1])):
            errors[:, t - 1] += self._discount * growth[:, t - 1] * followed[:, t] * errors[:, t]
        return (learned + errors).flatten(0, 1), _importance(learned.flatten(0, 1))

    def _values(self, contexts: Tensor, controls: Tensor) -> list[Tensor]:
        parts = self.averaged(contexts.flatten(0, 1), controls.flatten(0, 1))
        return [part.view(controls.shape[:3]) for part in parts]

    def _update(self, contexts: Tensor, controls: Tensor, targets: Tensor, importance: Tensor) -> float:
        errors = self._network(contexts, controls)[1] - targets
        # Only differences between the states of one step steer a decision, and they hold far less noise.
        errors = errors - (errors * importance).sum(dim=1, keepdim=True) / importance.sum(dim=1, keepdim=True)
        loss = (
            importance * torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), "none", HUBER)
        ).mean()
        self._optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step()
        with torch.no_grad():
            for mean, parameter in zip(self.averaged.parameters(), self._network.parameters(), strict=True):
                mean.lerp_(parameter, 1 / AVERAGE_OVER_UPDATES)
        return float(loss.item())


def _importance(learned: Tensor) -> Tensor:
    """States that already look far worse than their best neighbour need no exact value."""
    excess = learned - learned.min(dim=1, keepdim=True).values
    return 1 / (1 + (excess / CLOSE_CALL).square())
