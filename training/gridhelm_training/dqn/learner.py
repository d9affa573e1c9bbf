"""MIP-DQN's training loop: learn from the replay, measure, play."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from gridhelm.dispatch.algorithms import require_supported
from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.dqn.networks import act, network_weights
from gridhelm.errors import InputError
from gridhelm_training.dqn.agent import Agent
from gridhelm_training.dqn.checkpoint import load_checkpoint, origin_of, save_checkpoint
from gridhelm_training.dqn.repair import Repair
from gridhelm_training.dqn.replay import ReplayBuffer
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.environment import MicrogridEnv
from gridhelm_training.learner import Learned, TrainingJob

ALGORITHM = "mip-dqn"
CURVES = ("actor_loss", "critic_loss", "reward", "cost", "unbalance_kwh")
MEASURED_DAYS = 4
SECONDS_BETWEEN_CHECKPOINTS = 30


def learn(job: TrainingJob, settings: DqnSettings, checkpoint: Path | None = None) -> Learned:
    """A run that goes on from `checkpoint` ends with the same weights as one that never stopped."""
    require_supported(ALGORITHM, job.timeline.site)
    origin, saved_at = origin_of(job, settings), -math.inf
    with _one_fast_thread(), torch.random.fork_rng(devices=[]):
        run = _Run(job, settings)
        if checkpoint and checkpoint.exists():
            run.load_state_dict(load_checkpoint(checkpoint, origin))
        if run.episode > settings.episodes:
            raise InputError(
                f"{checkpoint}: the checkpoint is at episode {run.episode}, "
                f"past the {settings.episodes} asked for"
            )
        episodes = range(run.episode, settings.episodes)
        for episode in tqdm(
            episodes, "episodes", settings.episodes, initial=run.episode, disable=not job.progress
        ):
            run.train_episode()
            if checkpoint and (
                episode == episodes[-1] or time.monotonic() > saved_at + SECONDS_BETWEEN_CHECKPOINTS
            ):
                save_checkpoint(checkpoint, origin, run.state_dict())
                saved_at = time.monotonic()
    return Learned(ALGORITHM, run.weights(), settings.model_dump(), run.curves)


class _Run:
    def __init__(self, job: TrainingJob, settings: DqnSettings) -> None:
        self._settings, self._random = settings, np.random.default_rng(job.seed)
        torch.manual_seed(job.seed)
        self._env = MicrogridEnv(job.timeline, job.training, settings)
        observed, self._actions = len(self._env.encoding.observed), self._env.encoding.action_size
        self._repair = Repair(self._env.encoding) if settings.repair else None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Initializing zero-element")  # A site may have no unit to move.
            self._agent = Agent(observed, self._actions, settings, self._repair)
        self._actor = self._agent.networks()["actor"]
        limits = self._repair.limits_size if self._repair else 0
        self._replay = ReplayBuffer(settings.replay_size, limits, observed, self._actions)
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}

    @property
    def episode(self) -> int:
        return len(self.curves["reward"])

    def train_episode(self) -> None:
        """In the authors' order: new steps follow the updates of episodes 0, 10, 20 and so on."""
        settings, episode = self._settings, self.episode
        if not episode:
            warm_up = self._uniform_action if settings.uniform_warm_up else partial(self._noisy_action, 1.0)
            self._collect(settings.warm_up_steps, warm_up)

        losses = self._learn_from_replay()
        if not np.isfinite(losses).all():
            raise InputError(f"training diverged in episode {episode + 1}; lower learning_rate")
        for name, value in zip(CURVES, [*losses, *self._measure()], strict=True):
            self.curves[name].append(float(value))

        if episode % settings.collect_every == 0:
            # At the k-th collection, the chance of noise is max(decay^k, least).
            collection = episode // settings.collect_every + 1
            chance = max(settings.exploration_decay**collection, settings.least_exploration)
            self._collect(settings.collect_steps, partial(self._noisy_action, chance))

    def _uniform_action(self, _: Array) -> Array:
        return self._random.uniform(-1, 1, self._actions)

    def _noisy_action(self, chance: float, observation: Array) -> Array:
        """π(s) + ε, with ε ~ N(0, σ²) at that chance and else 0."""
        action = act(self._actor, observation)
        if self._random.random() < chance:
            action = action + self._random.normal(0, self._settings.exploration_noise, self._actions)
        return action.clip(-1, 1)

    def _collect(self, steps: int, choose: Callable[[Array], Array]) -> None:
        """Days are played to their end, so a checkpoint need not hold the environment."""
        while steps > 0:
            observation, _ = self._env.reset(seed=int(self._random.integers(2**63)))
            limits, terminated, truncated = self._limits(), False, False
            while not (terminated or truncated):
                action = choose(observation)
                following, reward, terminated, truncated, info = self._env.step(action)
                taken, next_limits = info["executed_action"] if self._repair else action, self._limits()
                discount = 0.0 if terminated else self._env.discount
                self._replay.add(limits, observation, taken, reward, discount, next_limits, following)
                observation, limits, steps = following, next_limits, steps - 1

    def _limits(self) -> Array:
        return self._repair.limits(self._env.state) if self._repair else np.zeros(0)

    def _learn_from_replay(self) -> Array:
        """Returns the mean losses of the actor and the critics."""
        settings, agent, losses = self._settings, self._agent, []
        share_done = self.episode / max(1, settings.episodes - 1)
        agent.optimizer.param_groups[0]["lr"] = settings.learning_rate * settings.final_rate_share**share_done
        updates = int(settings.replay_passes * len(self._replay.rows) / settings.batch_size)
        for update in range(max(1, updates)):
            losses.append(agent.update(self._replay.sample(settings.batch_size)))
            if update % settings.target_every == 0:
                agent.move_targets()
        mean: Array = np.mean(losses, axis=0)
        return mean

    def _measure(self) -> Array:
        """The actor's reward, cost and unbalance a day: without noise, always on the same training days."""
        steps = []
        for day in range(MEASURED_DAYS):
            observation, _ = self._env.reset(seed=day)
            terminated = truncated = False
            while not (terminated or truncated):
                observation, _, terminated, truncated, info = self._env.step(act(self._actor, observation))
                steps.append((info["plain_reward"], info["cost"], info["unbalance_kwh"]))
        per_day: Array = np.mean(steps, axis=0) * self._env.site.steps_per_day
        return per_day

    def weights(self) -> Weights:
        weights = {**self._env.encoding.weights(), "reward_scale": np.array([self._env.reward_scale], float)}
        for name, network in self._agent.networks().items():
            weights |= network_weights(network, name)
        return weights

    def state_dict(self) -> dict[str, Any]:
        return {
            "networks": self._agent.state_dict(),
            "optimizer": self._agent.optimizer.state_dict(),
            "replay": self._replay.rows,
            "steps": self._replay.added,
            "curves": self.curves,
            "numpy_random": self._random.bit_generator.state,
            "torch_random": torch.get_rng_state(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._agent.load_state_dict(state["networks"])
        self._agent.optimizer.load_state_dict(state["optimizer"])
        self._replay.added, self.curves = state["steps"], state["curves"]
        self._replay.rows.copy_(state["replay"])
        self._random.bit_generator.state = state["numpy_random"]
        torch.set_rng_state(state["torch_random"])


@contextmanager
def _one_fast_thread() -> Iterator[None]:
    """Threads only slow matrices this small. So do the denormals that Adam keeps for a dead neuron."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)
