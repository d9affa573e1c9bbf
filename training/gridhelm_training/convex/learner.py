"""The convex learner, top to bottom: fit the forecaster, keep experience, then fit the value."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.context import ContextMaker
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.plant.site import Site
from gridhelm_training.convex.episodes import EPISODE_STEPS, Episode, EpisodeMaker
from gridhelm_training.convex.experience import experience_of
from gridhelm_training.convex.fitting import Fitter
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.labels import Transitions, label
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork
from gridhelm_training.learner import DAY_ONE, Learned, TrainingJob
from gridhelm_training.timeline import Timeline

JOBS = 4
"""Work is cut the same way whatever the number of workers, so that the result is the same too."""
EPISODES_FOR_SCALING = 40


def learn(job: TrainingJob, settings: ConvexSettings) -> Learned:
    rng = np.random.default_rng(job.seed)
    torch.manual_seed(job.seed)
    torch.set_num_threads(1)
    timeline = job.timeline
    forecaster, forecast_losses = fit_forecaster(timeline, job.training, settings, rng)
    job = replace(job, timeline=_tamed(timeline))
    plain = {
        **forecaster,
        **experience_of(job.timeline, job.training, job.validation).as_weights(),
        "power_unit_kw": np.array([_power_unit_kw(job)]),
    }
    site, curves = timeline.site, {"forecast_loss": forecast_losses}
    simpler = {DAY_ONE: {"power_unit_kw": plain["power_unit_kw"]}}
    # The labels play no peak and no job, and with one battery alone those are what is left to know.
    if not settings.rounds or (
        (site.demand_charges or site.flexible_loads) and len(state_variables(site)) < 2
    ):
        return Learned("convex", plain, settings.model_dump(), curves, simpler)
    bare = replace(job.timeline, site=_without_peaks_and_jobs(site), jobs=())
    value, curves["critic_loss"] = _fit_value(replace(job, timeline=bare), plain, settings, rng)
    return Learned(
        "convex", {**plain, **value}, settings.model_dump(), curves, {**simpler, "first estimate": plain}
    )


def _fit_value(
    job: TrainingJob, plain: Weights, settings: ConvexSettings, rng: np.random.Generator
) -> tuple[Weights, list[float]]:
    """Fitted value iteration: each round labels with the latest critic, and fits the next one."""
    site = job.timeline.site
    contexts = [episode.contexts for episode in _episodes(job, plain, EPISODES_FOR_SCALING, rng)]
    network = ValueNetwork(
        site, settings, float(plain["power_unit_kw"][0]), torch.from_numpy(np.concatenate(contexts))
    )
    fitter, labels, losses = Fitter(network, settings, site.step_hours), list[Transitions](), []
    with Parallel(job.workers) as parallel:
        for done in tqdm(range(settings.rounds), "label and fit", unit="round", disable=not job.progress):
            weights = {**plain, **fitter.averaged.export()}
            labels += parallel(delayed(_label)(job, weights, settings, own) for own in rng.spawn(JOBS))
            # The first rounds' labels hold the decisions of a poor critic.
            recent = labels[JOBS * ((done + 1) // 3) :]
            losses.append(fitter.fit(recent, settings.learning_rate * (1 - done / settings.rounds)))
    return fitter.averaged.export(), losses


def _tamed(timeline: Timeline) -> Timeline:
    """A wild reading gives way to the one before it."""
    values = timeline.values.copy()
    for rows in timeline.stretches():
        kept = without_wild(values[rows.start : rows.stop], timeline.site.steps_per_day)
        values[rows.start : rows.stop] = pd.DataFrame(kept).ffill().bfill().to_numpy()
    return replace(timeline, values=values)


def _without_peaks_and_jobs(site: Site) -> Site:
    grid = site.grid and site.grid.model_copy(update={"demand_charges": []})
    return Site.model_validate({**dict(site), "grid": grid, "flexible_loads": []})


def _power_unit_kw(job: TrainingJob) -> float:
    load_kw, pv_kw = job.timeline.values[np.concatenate(job.training), :2].T
    return float(np.abs(load_kw - pv_kw).mean()) or 1.0


def _episodes(job: TrainingJob, weights: Weights, count: int, rng: np.random.Generator) -> list[Episode]:
    maker = EpisodeMaker(job.timeline, job.training, ContextMaker(job.timeline.site, weights))
    return [maker.draw(rng) for _ in range(count)]


def _label(
    job: TrainingJob, weights: Weights, settings: ConvexSettings, rng: np.random.Generator
) -> Transitions:
    episodes = _episodes(job, weights, math.ceil(settings.steps_per_round / EPISODE_STEPS / JOBS), rng)
    return label(job.timeline.site, weights, episodes, settings.states_per_step, rng)
