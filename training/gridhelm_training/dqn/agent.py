"""The actor and the twin critics, and one update of them: TD3 (Fujimoto et al., 2018), as Hou et al. vary it.

Their actor learns at every update, and from the critic's target. A prime marks a target network, or the
next state and its action.
"""

from copy import deepcopy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import huber_loss

from gridhelm.dispatch.network import Layer, Network
from gridhelm_training.dqn.repair import Repair
from gridhelm_training.dqn.replay import Transitions
from gridhelm_training.dqn.settings import DqnSettings


def relu_layers(*sizes: int) -> list[nn.Module]:
    return [layer for n, m in pairwise(sizes) for layer in (nn.Linear(n, m), nn.ReLU(inplace=True))]


def _in_numpy(*layers: nn.Module) -> Network:
    linear = [layer for layer in layers if isinstance(layer, nn.Linear)]
    return Network([Layer(layer.weight.detach().numpy(), layer.bias.detach().numpy()) for layer in linear])


class TwinCritic(nn.Module):
    """Q1(s, a) and Q2(s, a), which share all hidden layers but the last."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        sizes = [inputs, *[width] * (depth - 1)]
        self.shared = nn.Sequential(*relu_layers(*sizes))
        self.first = nn.Sequential(*relu_layers(sizes[-1], width), nn.Linear(width, 1))
        self.second = nn.Sequential(*relu_layers(sizes[-1], width), nn.Linear(width, 1))

    def forward(self, observations: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.shared(torch.cat([observations, actions], dim=1))
        return self.first(hidden), self.second(hidden)

    def q1(self, observations: Tensor, actions: Tensor) -> Tensor:
        q: Tensor = self.first(self.shared(torch.cat([observations, actions], dim=1)))
        return q


class Agent(nn.Module):
    def __init__(self, observed: int, actions: int, settings: DqnSettings, repair: Repair | None) -> None:
        super().__init__()
        self._settings, self._repair = settings, repair
        hidden = [settings.actor_width] * settings.hidden_layers
        self.actor = nn.Sequential(*relu_layers(observed, *hidden), nn.Linear(hidden[-1], actions), nn.Tanh())
        self.critic = TwinCritic(observed + actions, settings.width, settings.hidden_layers)
        self.target_actor = deepcopy(self.actor).requires_grad_(False)
        self.target_critic = deepcopy(self.critic).requires_grad_(False)
        self._learned = [*self.actor.parameters(), *self.critic.parameters()]
        self._targets = [*self.target_actor.parameters(), *self.target_critic.parameters()]
        self.optimizer = torch.optim.Adam(self._learned, settings.learning_rate, fused=True)

    def networks(self) -> dict[str, Network]:
        """The actor and the first critic, as arrays that follow the training."""
        return {"actor": _in_numpy(*self.actor), "critic": _in_numpy(*self.critic.shared, *self.critic.first)}

    def update(self, batch: Transitions) -> tuple[float, float]:
        """Returns the actor's and the critics' loss. They share no weights, so one step serves both."""
        settings = self._settings
        with torch.no_grad():
            # a' = π'(s') + ε, with ε ~ N(0, σ²) clipped to ±c
            noise = settings.target_noise * torch.randn_like(batch.actions)
            noise = noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
            next_actions = (self.target_actor(batch.next_observations) + noise).clamp(-1, 1)
            if self._repair:
                next_actions, next_q = self._best_candidates(self._repair, next_actions, batch)
            else:
                next_q = torch.minimum(*self.target_critic(batch.next_observations, next_actions))
            # y = r + γ·min(Q1'(s', a'), Q2'(s', a'))
            y = batch.rewards + batch.discounts * next_q

        # Huber(Q1(s, a) − y) + Huber(Q2(s, a) − y). At a delta of 1 that is the authors' SmoothL1.
        q1, q2 = self.critic(batch.observations, batch.actions)
        critic_loss = huber_loss(q1, y, delta=settings.huber_delta)
        critic_loss += huber_loss(q2, y, delta=settings.huber_delta)

        if self._repair:
            actor_loss = self._repaired_actor_loss(self._repair, next_actions, batch)
        else:
            # −Q1'(s, π(s))
            actor_loss = -self.target_critic.q1(batch.observations, self.actor(batch.observations)).mean()

        self.optimizer.zero_grad()
        torch.autograd.backward([actor_loss, critic_loss])
        self.optimizer.step()
        return actor_loss.item(), critic_loss.item()

    @torch.no_grad()
    def move_targets(self) -> None:
        """θ' ← τ·θ + (1 − τ)·θ'"""
        for target, learned in zip(self._targets, self._learned, strict=True):
            target.lerp_(learned, self._settings.target_share)

    def _best_candidates(self, repair: Repair, actions: Tensor, batch: Transitions) -> tuple[Tensor, Tensor]:
        """For each s', the candidate a' with the highest min(Q1', Q2'), and that value.

        The candidates are the actor's action, the same with random switches, and the merit order's.
        """
        size, has_switches = len(actions), actions.shape[1] > repair.units
        count = 1 + self._settings.switch_trials * has_switches
        tried = actions.repeat(count, 1)
        tried[size:, repair.units :].uniform_(-1, 1)
        repaired, _ = repair(tried, batch.next_limits.repeat(count, 1))
        candidates = torch.cat([repaired, repair.rule_actions(batch.next_limits)])
        q = torch.minimum(*self.target_critic(batch.next_observations.repeat(count + 1, 1), candidates))
        best_q, best = q.view(count + 1, size).max(dim=0)
        return candidates[size * best + torch.arange(size)], best_q[:, None]

    def _repaired_actor_loss(self, repair: Repair, best: Tensor, batch: Transitions) -> Tensor:
        """−Q1'(s', a) + pull/2·‖π's powers − a's‖² + ‖π's switches − the best candidate's / 2‖².

        Here a is π(s') under the best candidate's switches, repaired. Q knows a switch only as on or off,
        so its slope there says nothing. Aiming at ±1/2 leaves the exploration's noise able to flip one.
        """
        powers, switches = self.actor(batch.next_observations).tensor_split([repair.units], dim=1)
        best_switches = best[:, repair.units :]
        repaired, free = repair(torch.cat([powers, best_switches], dim=1), batch.next_limits)
        q = self.target_critic.q1(batch.next_observations, repaired)
        moved = free * (powers - repaired.detach()[:, : repair.units])
        pull = self._settings.repair_pull * repair.step_hours
        loss: Tensor = pull / 2 * (moved**2).sum() + ((switches - best_switches / 2) ** 2).sum() - q.sum()
        return loss / len(q)
