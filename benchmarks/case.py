"""A site folder under test: its days for training and for scoring, and its place in a scratch folder."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.plant.site import Site
from gridhelm.plant.site_file import read_site
from gridhelm_training.history import read_history
from gridhelm_training.timeline import Timeline

LAST_TRAINING_DAY = 20
BARE = [sys.executable, "-m", "benchmarks.bare"]

Figures = dict[str, float]


@dataclass(frozen=True)
class Case:
    folder: Path
    scratch: Path

    @cached_property
    def site(self) -> Site:
        return read_site(self.folder / "site.toml")

    @cached_property
    def history(self) -> pd.DataFrame:
        return read_history(self.folder / "history.csv", self.site)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.from_history(self.site, self.history)

    @property
    def registry(self) -> Path:
        return self.scratch / "models"

    @property
    def training_days(self) -> pd.DataFrame:
        return self.history[self._local.day <= LAST_TRAINING_DAY]

    def scored_stretches(self, months: list[int]) -> list[range]:
        """The ends of those months, which training never sees."""
        scored = (self._local.day > LAST_TRAINING_DAY) & np.isin(self._local.month, months)
        return self.timeline.stretches(np.flatnonzero(scored))

    @property
    def _local(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.history.index).tz_convert(self.site.zone)
