"""The replay buffer: the latest steps that were played, to learn from in any order."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


class Transitions(NamedTuple):
    """Each tensor has a row for each step. The limits are the state's, kept only for the repair."""

    limits: Tensor
    observations: Tensor
    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    """γ for one step, or 0 where nothing follows."""
    next_limits: Tensor
    next_observations: Tensor


class ReplayBuffer:
    def __init__(self, capacity: int, limits: int, observed: int, actions: int) -> None:
        self._sizes = [limits, observed, actions, 1, 1, limits, observed]
        self._rows = np.zeros((capacity, sum(self._sizes)), np.float32)
        self.added = 0

    @property
    def rows(self) -> Tensor:
        """Those that are filled, as a view."""
        return torch.from_numpy(self._rows[: self.added])

    def add(self, *transition: ArrayLike) -> None:
        """In the order of `Transitions`. Once the buffer is full, the oldest step makes room."""
        self._rows[self.added % len(self._rows)] = np.hstack(transition)
        self.added += 1

    def sample(self, size: int) -> Transitions:
        rows = self.rows
        drawn = rows.index_select(0, torch.randint(len(rows), (size,)))
        return Transitions(*drawn.split_with_sizes(self._sizes, dim=1))
