"""The thesis's split of a history, and MIP-DQN runs that keep their checkpoints in a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from app.dispatch.arrays import Weights
from app.plant.site import Site
from app.plant.site_file import read_site
from training.dqn.learner import learn
from training.dqn.settings import DqnSettings
from training.history import read_history
from training.learner import Lesson
from training.pipeline import hold_out
from training.timeline import Timeline

LAST_TRAINING_DAY = 20
SEEDS = (1234, 2234, 3234, 4234, 5234)


@dataclass(frozen=True)
class Study:
    site: Site
    history: pd.DataFrame
    work: Path

    @classmethod
    def of(cls, folder: Path, work: Path) -> Self:
        site = read_site(folder / "site.toml")
        work.mkdir(parents=True, exist_ok=True)
        return cls(site, read_history(folder / "history.csv", site), work)

    def timeline(self) -> Timeline:
        return Timeline.from_history(self.site, self.history)

    def training_days(self) -> pd.DataFrame:
        local = pd.DatetimeIndex(self.history.index).tz_convert(self.site.zone)
        return self.history[local.day <= LAST_TRAINING_DAY]

    def weights(self, name: str, settings: DqnSettings, seed: int) -> Weights:
        """Trains only what the checkpoint of that name still lacks."""
        timeline = Timeline.from_history(self.site, self.training_days())
        lesson = Lesson(timeline, *hold_out(timeline), seed, workers=1, progress=True)
        return learn(lesson, settings, self.work / f"{name}.checkpoint").weights
