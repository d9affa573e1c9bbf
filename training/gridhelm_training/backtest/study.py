"""What `gridhelm backtest` is asked for: the history as changed, the policies, and the notes on them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa

from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.loading import StoredModel, load_model
from gridhelm.registry.store import Registry
from gridhelm_training.backtest.period import share_trained_on
from gridhelm_training.backtest.policies import DAY_ONE, named_policies
from gridhelm_training.backtest.results import BOUND, Backtest
from gridhelm_training.backtest.run import backtest
from gridhelm_training.backtest.what_if import with_forecasts, with_pv_noise
from gridhelm_training.ems import Ems
from gridhelm_training.history import read_history
from gridhelm_training.inspection import MIN_TRAINING_DAYS, inspect
from gridhelm_training.jobs import read_jobs
from gridhelm_training.sent_history import read_sent_history
from gridhelm_training.sent_jobs import read_sent_jobs
from gridhelm_training.timeline import Timeline

MOST_DEVIATION = 2.0


@dataclass(frozen=True)
class WhatIf:
    pv_noise: float = 0.0
    forecast_errors: dict[str, float] = field(default_factory=dict)
    """By series. One that is left out has no forecast."""
    seed: int = 0

    def __post_init__(self) -> None:
        for deviation in (self.pv_noise, *self.forecast_errors.values()):
            if not 0 <= deviation <= MOST_DEVIATION:
                raise InputError(
                    f"noise and forecast errors are shares from 0 to {MOST_DEVIATION:g}, "
                    f"such as 0.2 for 20%, not {deviation:g}"
                )

    def applied_to(self, timeline: Timeline) -> Timeline:
        noisy = with_pv_noise(timeline, self.pv_noise, self.seed)
        return with_forecasts(noisy, self.forecast_errors, self.seed) if self.forecast_errors else noisy

    def notes(self) -> Iterator[str]:
        if self.pv_noise:
            yield (
                f"What-if: the available PV has {100 * self.pv_noise:g}% noise in every step, "
                f"for the plant, the policies and the bound alike (seed {self.seed})."
            )
        for series, error in self.forecast_errors.items():
            yield (
                f"What-if: policies were given a forecast of {series} made from the TRUE FUTURE "
                f"with {100 * error:g}% error (seed {self.seed})."
            )


def read_timeline(path: Path, site: Site, jobs_file: Path | None = None) -> Timeline:
    return _checked(
        site, read_history(path, site), read_jobs(site, jobs_file) if jobs_file else None, str(path)
    )


def read_sent_timeline(url: sa.URL, site: Site) -> Timeline:
    history = read_sent_history(url, site)
    return _checked(site, history, read_sent_jobs(url, site) if site.flexible_loads else None, "the database")


def _checked(site: Site, history: pd.DataFrame, jobs: pd.DataFrame | None, source: str) -> Timeline:
    """Refuses what training would, such as watts for kW, except that a short history will do."""
    if len(history) >= MIN_TRAINING_DAYS * site.steps_per_day:
        inspect(site, history).raise_errors(source)
    return Timeline.from_history(site, history, jobs)


def study(
    timeline: Timeline,
    stretches: list[range],
    models: list[StoredModel],
    kinds: Collection[str] | None,
    what_if: WhatIf,
    ems: Ems,
    workers: int,
) -> Backtest:
    policies = named_policies(timeline.site, models, kinds, ems)
    with_bound = kinds is None or BOUND in kinds
    found = backtest(
        what_if.applied_to(timeline), policies, stretches, bound=with_bound, workers=workers, progress=True
    )
    trained_on = {
        model.version: share_trained_on(timeline, stretches, model.manifest.data) for model in models
    }
    notes = [
        f"Model {version} was trained on {100 * share:.3g}% of this period, "
        "so it may look better than it will be in service."
        for version, share in trained_on.items()
        if share
    ]
    if timeline.site.flexible_loads and not any(map(timeline.jobs_within, stretches)):
        notes.append("The flexible loads had no job in this period; --jobs names a file of past ones.")
    if timeline.forecasts is not None:
        notes.append("Policies were given the history's forecast. MPC and MIP-DQN take it as it stands.")
    for store, draw_kw in zip(
        timeline.site.heat_stores, timeline.heat.draw_kw if timeline.heat else (), strict=False
    ):
        if unknown := float(np.isnan(draw_kw[np.concatenate(stretches)]).mean().round(2)):
            notes.append(
                f"The draw of '{store.name}' is unknown in {unknown:.0%} of the steps, and counts as 0."
            )
    if DAY_ONE in policies:
        trained_on[DAY_ONE] = 0.0
    return replace(found, notes=[*what_if.notes(), *notes, *found.notes], trained_on=trained_on)


def chosen_models(registry: Registry, site: Site, versions: list[str]) -> list[StoredModel]:
    """By default the active one, or none for a site that is registered without one."""
    if not versions and site.name in registry.site_names() and not registry.active_version(site.name):
        return []
    return [load_model(registry, site, version) for version in dict.fromkeys(versions or [""])]
