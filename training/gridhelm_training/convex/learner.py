"""The convex learner, top to bottom: fit the forecaster, keep the history, then fit the value network."""

import math

import numpy as np
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from gridhelm.dispatch.arrays import Weights
from gridhelm_training.convex.forecasting import fit_forecaster
from gridhelm_training.convex.labels import label
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.convex.stored_history import stored_history
from gridhelm_training.convex.value_network import fitted
from gridhelm_training.learner import DAY_ONE, Learned, TrainingJob

JOBS = 4
"""Work is cut the same way whatever the number of workers, so that the result is the same too."""
RUN_DAYS, LABELS_PER_RUN = 5, 21
"""Its first 36 hours end no horizon, and then one ends every four hours."""
WITHOUT_NETWORK = "first estimate"


def learn(job: TrainingJob, settings: ConvexSettings) -> Learned:
    rng = np.random.default_rng(job.seed)
    torch.manual_seed(job.seed)
    torch.set_num_threads(1)
    forecaster, forecast_losses = fit_forecaster(job.timeline, job.training, settings, rng)
    unit = {"power_unit_kw": np.array([_power_unit_kw(job)])}
    plain = {**forecaster, **stored_history(job.timeline, job.training).as_weights(), **unit}
    curves, simpler = {"forecast_loss": forecast_losses}, {DAY_ONE: unit}
    value, losses = fit_value(job, plain, settings, rng)
    if not value:
        return Learned("convex", plain, settings.model_dump(), curves, simpler)
    curves["critic_loss"], simpler[WITHOUT_NETWORK] = losses, plain
    return Learned("convex", {**plain, **value}, settings.model_dump(), curves, simpler)


def fit_value(
    job: TrainingJob, plain: Weights, settings: ConvexSettings, rng: np.random.Generator
) -> tuple[Weights, list[float]]:
    """Each round labels with the latest network. There is none without a battery, or from too few days."""
    site, losses = job.timeline.site, list[float]()
    value: Weights = {}
    length = RUN_DAYS * site.steps_per_day
    runs = [rows[first : first + length] for rows in job.training for first in range(0, len(rows), length)]
    count = min(len(runs), math.ceil(settings.steps_per_round / LABELS_PER_RUN))
    rounds = range(settings.rounds if site.batteries else 0)
    with Parallel(job.workers) as parallel:
        for _ in tqdm(rounds, "label and fit", unit="round", disable=not job.progress):
            # One run from each part of the history, so that every season counts.
            chosen = [runs[rng.choice(part)] for part in np.array_split(np.arange(len(runs)), count)]
            tasks = [
                delayed(label)(job.timeline, {**plain, **value}, chosen[first::JOBS], seed)
                for first, seed in enumerate(rng.spawn(min(JOBS, count)))
            ]
            if labels := [each for part in parallel(tasks) for each in part]:
                network, loss = fitted(labels, len(site.batteries), settings)
                value, losses = network.export(), [*losses, loss]
    return value, losses


def _power_unit_kw(job: TrainingJob) -> float:
    load_kw, pv_kw = job.timeline.values[np.concatenate(job.training), :2].T
    return float(np.abs(load_kw - pv_kw).mean()) or 1.0
