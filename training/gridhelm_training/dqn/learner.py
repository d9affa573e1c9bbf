"""MIP-DQN's training loop: play, replay, measure."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.dqn.network import act, network_weights
from gridhelm.plant.errors import InputError
from gridhelm_training.dqn.agent import Agent
from gridhelm_training.dqn.checkpoint import Progress, load_checkpoint, origin_of, save_checkpoint
from gridhelm_training.dqn.repair import Repair
from gridhelm_training.dqn.settings import DqnSettings
from gridhelm_training.environment import MicrogridEnv
from gridhelm_training.learner import Learned, TrainingJob

ALGORITHM = "mip-dqn"
CURVES = ("actor_loss", "critic_loss", "reward", "cost", "unbalance_kwh")
MEASURED_DAYS = 4
SECONDS_BETWEEN_CHECKPOINTS = 30


def learn(job: TrainingJob, settings: DqnSettings, checkpoint: Path | None = None) -> Learned:
    """A run that goes on from `checkpoint` ends with the same weights as one that never stopped."""
    run = _Run(job, settings)
    if checkpoint and checkpoint.exists():
        run.restore(checkpoint)
    saved_at = -math.inf
    episodes = range(run.episode, settings.episodes)
    with _one_fast_thread():
        for episode in tqdm(
            episodes, "episodes", settings.episodes, initial=run.episode, disable=not job.progress
        ):
            run.train_episode()
            if checkpoint and (
                episode == episodes[-1] or time.monotonic() > saved_at + SECONDS_BETWEEN_CHECKPOINTS
            ):
                run.save(checkpoint)
                saved_at = time.monotonic()
    return Learned(ALGORITHM, run.weights(), settings.model_dump(), run.curves)


@contextmanager
def _one_fast_thread() -> Iterator[None]:
    """Threads only slow matrices this small. So do the denormals that Adam keeps for a dead neuron."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


class _Run:
    def __init__(self, job: TrainingJob, settings: DqnSettings) -> None:
        self._settings, self._origin = settings, origin_of(job, settings)
        self._random = np.random.default_rng(job.seed)
        self._env = MicrogridEnv(job.timeline, job.training, settings)
        observed, self._actions = len(self._env.encoding.observed), self._env.encoding.action_size
        self._repair = Repair(self._env.encoding, settings.repair_pull) if settings.repair else None
        self._agent = Agent(observed, self._actions, settings, self._random, self._repair)
        self._actor = self._agent.networks()["actor"]
        self._replay = np.zeros((settings.replay_size, sum(self._agent.row_sizes)), np.float32)
        self._transitions = 0
        self.curves: dict[str, list[float]] = {name: [] for name in CURVES}

    @property
    def episode(self) -> int:
        return len(self.curves["reward"])

    def train_episode(self) -> None:
        settings = self._settings
        if not self.episode:
            self._collect(settings.warm_up_steps, lambda _: self._random.uniform(-1, 1, self._actions))
        elif self.episode % settings.collect_every == 0:
            self._collect(settings.collect_steps, self._explore)
        losses = self._learn_from_replay()
        if not np.isfinite(losses).all():
            raise InputError(f"training diverged in episode {self.episode + 1}; lower learning_rate")
        for name, value in zip(CURVES, [*losses, *self._measure()], strict=True):
            self.curves[name].append(float(value))

    def weights(self) -> Weights:
        weights = {**self._env.encoding.weights(), "reward_scale": np.array([self._env.reward_scale], float)}
        for name, layers in self._agent.networks().items():
            weights |= network_weights(layers, name)
        return weights

    def save(self, path: Path) -> None:
        progress = Progress(
            origin=self._origin,
            random_state=dict(self._random.bit_generator.state),
            transitions=self._transitions,
            curves=self.curves,
        )
        save_checkpoint(path, progress, self._arrays())

    def restore(self, path: Path) -> None:
        progress, saved = load_checkpoint(path, self._origin)
        if (done := len(progress.curves["reward"])) > self._settings.episodes:
            raise InputError(
                f"{path}: the checkpoint is at episode {done}, past the {self._settings.episodes} asked for"
            )
        self._random.bit_generator.state = progress.random_state
        self._transitions, self.curves = progress.transitions, progress.curves
        for name, array in self._arrays().items():
            array[...] = saved[name]

    def _arrays(self) -> Weights:
        """Views, so writing to them changes the run."""
        networks = {"actor": self._agent.actor, "critics": self._agent.critics}
        return {"replay": self._replay[: self._transitions]} | {
            f"{name}.{part}": tensor.numpy()
            for name, network in networks.items()
            for part, tensor in network.tensors().items()
        }

    def _explore(self, observation: Array) -> Array:
        settings, action = self._settings, act(self._actor, observation)
        if self._random.random() < max(settings.least_exploration, settings.exploration_decay**self.episode):
            return (action + self._random.normal(0, settings.exploration_noise, self._actions)).clip(-1, 1)
        return action

    def _collect(self, steps: int, choose: Callable[[Array], Array]) -> None:
        """Days are played to their end, so a checkpoint need not hold the environment."""
        while steps > 0:
            observation, _ = self._env.reset(seed=int(self._random.integers(2**63)))
            room, ended, cut_off = self._room(), False, False
            while not (ended or cut_off):
                action = choose(observation)
                after, reward, ended, cut_off, info = self._env.step(action)
                taken, room_after = info["executed_action"] if self._repair else action, self._room()
                discount = 0.0 if ended else self._env.discount
                row = [room, observation, taken, [reward, discount], room_after, after]
                self._replay[self._transitions % len(self._replay)] = np.concatenate(row)
                self._transitions += 1
                observation, room, steps = after, room_after, steps - 1

    def _room(self) -> Array:
        """The limits of the present state, which the replay keeps only for the repair."""
        return self._repair.room(self._env.state) if self._repair else np.zeros(0)

    def _learn_from_replay(self) -> Array:
        """Returns the mean losses of the actor and the critics."""
        settings, kept = self._settings, torch.from_numpy(self._replay[: self._transitions])
        share_done = self.episode / max(1, settings.episodes - 1)
        rate = settings.learning_rate * settings.final_rate_share**share_done
        draws = torch.Generator().manual_seed(int(self._random.integers(2**63)))
        noise, clip = torch.empty(self._actions, settings.batch_size), settings.target_noise_clip
        losses = []
        for update in range(math.ceil(settings.replay_passes * len(kept) / settings.batch_size)):
            batch = kept.index_select(0, torch.randint(len(kept), (settings.batch_size,), generator=draws))
            noise.normal_(0, settings.target_noise, generator=draws).clamp_(-clip, clip)
            losses.append(self._agent.update(batch.T.contiguous(), noise, rate))
            if update % settings.target_every == 0:
                self._agent.move_targets()
        mean: Array = np.mean(losses, axis=0)
        return mean

    def _measure(self) -> Array:
        """The actor's reward, cost and unbalance a day: without noise, always on the same training days."""
        steps = []
        for day in range(MEASURED_DAYS):
            observation, _ = self._env.reset(seed=day)
            ended = cut_off = False
            while not (ended or cut_off):
                observation, _, ended, cut_off, info = self._env.step(act(self._actor, observation))
                steps.append((info["plain_reward"], info["cost"], info["unbalance_kwh"]))
        per_day: Array = np.mean(steps, axis=0) * self._env.site.steps_per_day
        return per_day
