"""The actor and the twin critics, and one update of them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from gridhelm.dispatch.dqn.network import Layer
from gridhelm_training.dqn.perceptron import Perceptron, TensorLayers, activations, backward
from gridhelm_training.dqn.repair import Repair
from gridhelm_training.dqn.settings import DqnSettings


class Agent:
    """The twins are one network: its last hidden layer is twice as wide, and each output reads one half."""

    def __init__(
        self,
        observed: int,
        actions: int,
        settings: DqnSettings,
        random: np.random.Generator,
        repair: Repair | None = None,
    ) -> None:
        self._observed, self._settings, self._repair = observed, settings, repair
        room = repair.room_size if repair else 0
        self.row_sizes = [room, observed + actions, 1, 1, room, observed]
        """A replay row: room, observation and action, reward, discount, next room, next observation."""
        width, depth = settings.width, settings.hidden_layers
        self.actor = Perceptron([observed, *[settings.actor_width] * depth, actions], random)
        self.critics = Perceptron([observed + actions, *[width] * (depth - 1), 2 * width, 2], random)
        self._own_half = torch.eye(2).repeat_interleave(width, dim=1)
        for layers in (self.critics.layers, self.critics.target):
            layers[-1][0].mul_(self._own_half)
        self._first_target = self._first_twin(self.critics.target)

    def networks(self) -> dict[str, list[Layer]]:
        """The actor and the first critic, as arrays that follow the training."""
        both = {"actor": self.actor.layers, "critic": self._first_twin(self.critics.layers)}
        return {
            name: [Layer(w.numpy().T, b.numpy()[:, 0]) for w, b in layers] for name, layers in both.items()
        }

    def update(self, batch: Tensor, noise: Tensor, rate: float) -> tuple[float, float]:
        """Returns the actor's and the critics' loss. Each column of `batch` is a replay row."""
        rooms, taken, rewards, discounts, rooms_after, after = torch.split_with_sizes(batch, self.row_sizes)
        labels = rewards.addcmul(discounts, self._target_value(after, rooms_after, noise))
        critic_loss = self._critic_gradient(taken, labels)
        self.critics.descend(rate)
        actor_loss = self._actor_gradient(taken[: self._observed], rooms)
        self.actor.descend(rate)
        return actor_loss, critic_loss

    def move_targets(self) -> None:
        for network in (self.actor, self.critics):
            network.flat_target.lerp_(network.flat, self._settings.target_share)

    def _target_value(self, observations: Tensor, rooms: Tensor, noise: Tensor) -> Tensor:
        actions = activations(self.actor.target, observations)[-1].tanh_().add_(noise).clamp_(-1, 1)
        if self._repair:
            actions = self._repair(actions, rooms).actions
        values = activations(self.critics.target, torch.cat([observations, actions]))[-1]
        return torch.minimum(values[:1], values[1:])

    def _critic_gradient(self, taken: Tensor, labels: Tensor) -> float:
        """Of the sum of the twins' Huber losses. At a delta of 1 that is SmoothL1."""
        found, delta = activations(self.critics.layers, taken), self._settings.huber_delta
        slope = (found[-1] - labels).clamp_(-delta, delta).div_(taken.shape[1])
        backward(self.critics.layers, found, slope, into=self.critics.gradient)
        self.critics.gradient[-1][0].mul_(self._own_half)
        return 2 * huber_loss(found[-1], labels.expand(2, -1), delta=delta).item()

    def _actor_gradient(self, observations: Tensor, rooms: Tensor) -> float:
        """Of −Q'(s, π(s)), where Q' is the first twin's target."""
        found = activations(self.actor.layers, observations)
        asked = found[-1].tanh_()
        repaired = self._repair(asked, rooms) if self._repair else None
        judged = activations(
            self._first_target, torch.cat([observations, repaired.actions if repaired else asked])
        )
        slope = backward(self._first_target, judged, torch.full_like(judged[-1], -1.0))
        slope = torch.mm(self._first_target[0][0][:, self._observed :].T, slope)
        if self._repair and repaired:
            slope = self._repair.slope(asked, repaired, slope)
        before_tanh = slope.addcmul(slope, asked * asked, value=-1).div_(asked.shape[1])
        backward(self.actor.layers, found, before_tanh, into=self.actor.gradient)
        return -judged[-1].mean().item()

    def _first_twin(self, layers: TensorLayers) -> TensorLayers:
        *shared, (weight, bias), (out_weight, out_bias) = layers
        width = self._settings.width
        return [*shared, (weight[:width], bias[:width]), (out_weight[:1, :width], out_bias[:1])]
