"""The convex learner, top to bottom: fit the forecaster, then label and fit the value in rounds."""

import math

import numpy as np
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.context import ContextMaker
from gridhelm_training.convex.episodes import EPISODE_STEPS, Episode, EpisodeMaker
from gridhelm_training.convex.fitting import Fitter
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.labels import Transitions, label
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.value_network import ValueNetwork
from gridhelm_training.learner import Learned, TrainingJob

JOBS = 4
"""Work is cut the same way whatever the number of workers, so that the result is the same too."""
EPISODES_FOR_SCALING = 40


def learn(job: TrainingJob, settings: ConvexSettings) -> Learned:
    site, rng = job.timeline.site, np.random.default_rng(job.seed)
    torch.manual_seed(job.seed)
    torch.set_num_threads(1)
    bar = tqdm(total=1 + settings.rounds, desc="forecaster", unit="stage", disable=not job.progress)
    with bar, Parallel(job.workers) as parallel:
        forecaster, forecast_losses = fit_forecaster(job.timeline, job.training, settings, rng)
        power_unit_kw = _power_unit_kw(job)
        fixed = {**forecaster, "power_unit_kw": np.array([power_unit_kw])}
        contexts = [episode.contexts for episode in _episodes(job, fixed, EPISODES_FOR_SCALING, rng)]
        network = ValueNetwork(site, settings, power_unit_kw, torch.from_numpy(np.concatenate(contexts)))
        fitter = Fitter(network, settings, site.step_hours)
        weights = {**fixed, **fitter.averaged.export()}
        bar.update()

        bar.set_description("label and fit")
        labels: list[Transitions] = []
        losses = []
        for done in range(settings.rounds):
            labels += parallel(delayed(_label)(job, weights, settings, own) for own in rng.spawn(JOBS))
            # The first rounds' labels hold the decisions of a poor critic.
            recent = labels[JOBS * ((done + 1) // 3) :]
            losses.append(fitter.fit(recent, settings.learning_rate * (1 - done / settings.rounds)))
            weights = {**fixed, **fitter.averaged.export()}
            bar.update()
    curves = {"forecast_loss": forecast_losses, "critic_loss": losses}
    return Learned("convex", weights, settings.model_dump(), curves)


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
