"""What `gridhelm backtest` is asked for: the history as changed, the policies, and the notes on them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from gridhelm.plant.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.registry.loading import StoredModel
from gridhelm_training.backtest.period import share_trained_on
from gridhelm_training.backtest.policies import named_policies
from gridhelm_training.backtest.results import BOUND, Backtest
from gridhelm_training.backtest.run import backtest
from gridhelm_training.backtest.what_if import with_forecasts, with_pv_noise
from gridhelm_training.history import read_history
from gridhelm_training.inspection import MIN_TRAINING_DAYS, inspect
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


def read_timeline(path: Path, site: Site) -> Timeline:
    """Refuses what training would, such as watts for kW, except that a short history will do."""
    history = read_history(path, site)
    if len(history) >= MIN_TRAINING_DAYS * site.steps_per_day:
        inspect(site, history).raise_errors(str(path))
    return Timeline.from_history(site, history)


def study(
    timeline: Timeline,
    stretches: list[range],
    models: list[StoredModel],
    kinds: Collection[str] | None,
    what_if: WhatIf,
    workers: int,
) -> Backtest:
    policies = named_policies(timeline.site, models, kinds)
    with_bound = kinds is None or BOUND in kinds
    found = backtest(
        what_if.applied_to(timeline), policies, stretches, bound=with_bound, workers=workers, progress=True
    )
    return replace(found, notes=[*what_if.notes(), *overlaps(timeline, stretches, models), *found.notes])


def overlaps(timeline: Timeline, stretches: list[range], models: list[StoredModel]) -> Iterator[str]:
    for model in models:
        if share := share_trained_on(timeline, stretches, model.manifest.data):
            yield (
                f"Model {model.manifest.version} was trained on {100 * share:.3g}% of this period, "
                "so it may look better than it will be in service."
            )
