import numpy as np
import pytest
import torch
from torch.nn.functional import smooth_l1_loss

from gridhelm_training.dqn.agent import Agent
from gridhelm_training.dqn.settings import DqnSettings

OBSERVED, ACTIONS, WIDTH, BATCH = 5, 2, 8, 32


def copy_of(layers):
    return [
        (weight.detach().clone().requires_grad_(), bias.detach().clone().requires_grad_())
        for weight, bias in layers
    ]


def run(layers, inputs):
    for weight, bias in layers[:-1]:
        inputs = torch.relu(weight @ inputs + bias)
    return layers[-1][0] @ inputs + layers[-1][1]


def twin(layers, which, inputs):
    *shared, (weight, bias), (out_weight, out_bias) = layers
    own = slice(which * WIDTH, (which + 1) * WIDTH)
    head = [(weight[own], bias[own]), (out_weight[[which], own], out_bias[[which]])]
    return run([*shared, *head], inputs)


def flat(layers):
    return torch.cat([part.detach().ravel() for layer in layers for part in layer])


@pytest.mark.parametrize(("depth", "delta"), [(1, 1), (3, 1), (2, 3)])
def test_updates_equal_those_of_autograd_and_adam(depth, delta):
    settings = DqnSettings(
        hidden_layers=depth, width=WIDTH, actor_width=6, target_share=0.3, huber_delta=delta
    )
    agent = Agent(OBSERVED, ACTIONS, settings, np.random.default_rng(0))
    actor, critics = copy_of(agent.actor.layers), copy_of(agent.critics.layers)
    actor_target, critics_target = copy_of(actor), copy_of(critics)
    adams = [torch.optim.Adam([part for layer in net for part in layer], 0.01) for net in (actor, critics)]
    draws = torch.Generator().manual_seed(0)
    for _ in range(4):
        batch = 2 * torch.randn(2 * OBSERVED + ACTIONS + 2, BATCH, generator=draws)
        noise = 0.5 * torch.randn(ACTIONS, BATCH, generator=draws)
        state, action, reward, discount, after = batch.split([OBSERVED, ACTIONS, 1, 1, OBSERVED])
        following = torch.cat([after, (run(actor_target, after).tanh() + noise).clamp(-1, 1)])
        label = reward + discount * torch.minimum(*(twin(critics_target, n, following) for n in (0, 1)))
        taken = torch.cat([state, action])
        critic_loss = delta * sum(
            smooth_l1_loss(twin(critics, n, taken), label.detach(), beta=delta) for n in (0, 1)
        )
        actor_loss = -twin(critics_target, 0, torch.cat([state, run(actor, state).tanh()])).mean()
        for adam, loss in zip(adams, (actor_loss, critic_loss), strict=True):
            adam.zero_grad()
            loss.backward()
            adam.step()
        for target, layer in zip(actor_target + critics_target, actor + critics, strict=True):
            for old, new in zip(target, layer, strict=True):
                old.data = 0.7 * old.data + 0.3 * new.data

        losses = agent.update(batch, noise, 0.01)
        agent.move_targets()

        assert losses == pytest.approx((actor_loss.item(), critic_loss.item()), abs=1e-5)
        torch.testing.assert_close(agent.actor.flat, flat(actor))
        torch.testing.assert_close(agent.critics.flat, flat(critics))
        torch.testing.assert_close(agent.critics.flat_target, flat(critics_target))
