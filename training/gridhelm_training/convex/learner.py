"""The convex learner, top to bottom: fit the forecaster, keep the history, then fit the value network."""

import math

import numpy as np
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.convex.controls import state_variables
from gridhelm_training.convex.fitting import Fitter
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.labels import EPISODE_STEPS, Transitions, label
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.stored_history import stored_history
from gridhelm_training.convex.value_network import ValueNetwork
from gridhelm_training.learner import DAY_ONE, Learned, TrainingJob

JOBS = 4
"""Work is cut the same way whatever the number of workers, so that the result is the same too."""
WITHOUT_NETWORK = "first estimate"


def learn(job: TrainingJob, settings: ConvexSettings) -> Learned:
    rng = np.random.default_rng(job.seed)
    torch.manual_seed(job.seed)
    torch.set_num_threads(1)
    forecaster, forecast_losses = fit_forecaster(job.timeline, job.training, settings, rng)
    unit = {"power_unit_kw": np.array([_power_unit_kw(job)])}
    plain = {**forecaster, **stored_history(job.timeline, job.training).as_weights(), **unit}
    curves, simpler = {"forecast_loss": forecast_losses}, {DAY_ONE: unit}
    if not settings.rounds or not any(each.size for each in state_variables(job.timeline.site)):
        return Learned("convex", plain, settings.model_dump(), curves, simpler)
    value, curves["critic_loss"] = fit_value(job, plain, settings, rng)
    return Learned(
        "convex", {**plain, **value}, settings.model_dump(), curves, {**simpler, WITHOUT_NETWORK: plain}
    )


def fit_value(
    job: TrainingJob, plain: Weights, settings: ConvexSettings, rng: np.random.Generator
) -> tuple[Weights, list[float]]:
    """Each round labels with the latest critic, and fits the next one."""
    site, weights = job.timeline.site, plain
    episodes = [
        rows[first : first + EPISODE_STEPS]
        for rows in job.training
        for first in range(0, len(rows) - 1, EPISODE_STEPS)
    ]
    per_round = min(len(episodes), math.ceil(settings.steps_per_round / EPISODE_STEPS))
    order = np.resize(rng.permutation(len(episodes)), (settings.rounds, per_round))
    fitter, labels, losses = None, list[Transitions](), []
    with Parallel(job.workers) as parallel:
        for done in tqdm(range(settings.rounds), "label and fit", unit="round", disable=not job.progress):
            shares = [
                [episodes[each] for each in own] for own in np.array_split(order[done], min(JOBS, per_round))
            ]
            tasks = zip(shares, rng.spawn(len(shares)), strict=True)
            labels += parallel(
                delayed(label)(job.timeline, weights, own, settings.states_per_step, seed)
                for own, seed in tasks
            )
            joined = Transitions.joined(labels)
            if fitter is None:
                network = ValueNetwork(
                    site, settings, float(plain["power_unit_kw"][0]), torch.from_numpy(joined.features)
                )
                fitter = Fitter(network, settings, site.step_hours)
            losses.append(fitter.fit(joined, settings.learning_rate * (1 - done / settings.rounds)))
            weights = {**plain, **fitter.averaged.export()}
    return {name: each for name, each in weights.items() if name not in plain}, losses


def _power_unit_kw(job: TrainingJob) -> float:
    load_kw, pv_kw = job.timeline.values[np.concatenate(job.training), :2].T
    return float(np.abs(load_kw - pv_kw).mean()) or 1.0
