"""One update against the equations, worked in NumPy."""

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from gridhelm_training.dqn.agent import Agent
from gridhelm_training.dqn.replay import ReplayBuffer, Transitions
from gridhelm_training.dqn.settings import DqnSettings

OBSERVED, ACTIONS, BATCH = 5, 2, 32


def run(inputs, *modules):
    parts = [part.detach().numpy() for module in modules for part in module.parameters()]
    for weight, bias in zip(parts[::2], parts[1::2], strict=True):
        total = inputs @ weight.T + bias
        inputs = np.maximum(total, 0)
    return total


def twins(critic, observations, actions):
    inputs = np.hstack([observations, actions])
    return np.array([run(inputs, critic.shared, head) for head in (critic.first, critic.second)])


@pytest.mark.parametrize(("depth", "delta"), [(1, 1), (3, 1), (2, 3)])
def test_the_losses_and_the_targets_follow_the_equations(depth, delta):
    torch.manual_seed(0)
    settings = DqnSettings(
        hidden_layers=depth, width=8, target_share=0.3, huber_delta=delta, target_noise=0, learning_rate=0.05
    )
    agent = Agent(OBSERVED, ACTIONS, settings, repair=None)
    for _ in range(4):
        batch = Transitions(*(2 * torch.randn(BATCH, n) for n in (0, OBSERVED, ACTIONS, 1, 1, 0, OBSERVED)))
        _, s, a, r, discount, _, s_next = (part.numpy() for part in batch)
        a_next = np.tanh(run(s_next, agent.target_actor))
        y = r + discount * twins(agent.target_critic, s_next, a_next).min(axis=0)
        errors = np.abs(twins(agent.critic, s, a) - y)
        critic_loss = 2 * np.where(errors < delta, errors**2 / 2, delta * (errors - delta / 2)).mean()
        actor_loss = -twins(agent.target_critic, s, np.tanh(run(s, agent.actor)))[0].mean()
        pairs = [(agent.actor, agent.target_actor), (agent.critic, agent.target_critic)]
        before = [parameters_to_vector(target.parameters()) for _, target in pairs]

        assert agent.update(batch) == pytest.approx((actor_loss, critic_loss), abs=1e-4)
        agent.move_targets()
        for old, pair in zip(before, pairs, strict=True):
            learned, target = (parameters_to_vector(each.parameters()) for each in pair)
            assert not torch.equal(learned, old)
            torch.testing.assert_close(target, 0.3 * learned + 0.7 * old)


def test_a_full_replay_drops_its_oldest_steps():
    replay = ReplayBuffer(capacity=3, limits=0, observed=1, actions=1)
    for n in range(5):
        replay.add([], [n], [0.5], -n, 0.9, [], [n + 1])
    batch = replay.sample(200)
    assert set(batch.observations.flatten().tolist()) == {2, 3, 4}
    assert torch.equal(batch.next_observations, 1 - batch.rewards)
