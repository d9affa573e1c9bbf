"""A site folder under test: its days for training and for scoring, and its place in a scratch folder."""

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from gridhelm.dispatch.arrays import Mask
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import read_site
from gridhelm.registry.loading import StoredModel, load_model
from gridhelm.registry.store import Registry
from gridhelm_training.history import read_history
from gridhelm_training.jobs import read_jobs
from gridhelm_training.timeline import Timeline

LAST_TRAINING_DAY = 20
BARE = [sys.executable, "-m", "benchmarks.bare"]

Figures = dict[str, float]


@dataclass(frozen=True)
class Case:
    """The folder has a site.toml, a history.csv and, for flexible loads, a jobs.csv."""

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
        jobs = read_jobs(self.site, self.jobs_file) if self.jobs_file else None
        return Timeline.from_history(self.site, self.history, jobs)

    @property
    def jobs_file(self) -> Path | None:
        return self.folder / "jobs.csv" if self.site.flexible_loads else None

    @property
    def registry(self) -> Path:
        return self.scratch / "models"

    @property
    def model(self) -> StoredModel:
        return load_model(Registry(self.registry), self.site)

    @property
    def training_days(self) -> pd.DataFrame:
        return self.history[self._is_for_training]

    def register_site(self) -> None:
        """For serving it with no model."""
        Registry(self.registry).put_site((self.folder / "site.toml").read_text())

    def scored_stretches(self, months: list[int]) -> list[range]:
        """What training leaves of those months."""
        scored = ~self._is_for_training & np.isin(self._local.month, months)
        if not scored.any():
            raise SystemExit(f"{self.folder}: training leaves no day of the months {months}")
        return self.timeline.stretches(np.flatnonzero(scored))

    @property
    def _is_for_training(self) -> Mask:
        """Days 1 to 20 of each month; under a demand charge, which bills whole months, the odd ones."""
        local = self._local
        return np.asarray(
            local.month % 2 == 1 if self.site.demand_charges else local.day <= LAST_TRAINING_DAY
        )

    @property
    def _local(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.history.index).tz_convert(self.site.zone)


def print_table(columns: dict[str, Figures]) -> None:
    """A figure that a column lacks is left blank."""
    rows = dict.fromkeys(name for figures in columns.values() for name in figures)
    table = pd.DataFrame(columns).reindex(list(rows))
    print(table.to_string(na_rep="", float_format=lambda x: f"{x:z,.{2 if abs(x) < 1000 else 0}f}"))
