"""The convex learner, top to bottom: forecast, then label and fit in rounds, and keep the best round."""


import numpy as np
import torch
from joblib import Parallel, delayed
from tqdm import tqdm

from app.dispatch.arrays import Weights
from app.dispatch.convex.context import ContextMaker
from app.dispatch.convex.critic import ConvexCritic
from app.dispatch.dispatcher import Dispatcher
from training.closed_loop import model_policy, score
from training.convex.fitting import Fitter
from training.convex.forecasting import fit_forecaster
from training.convex.labels import Episode, Transitions, label
from training.convex.settings import ConvexSettings
from training.convex.value_network import ValueNetwork
from training.learner import Learned, Lesson
from training.timeline import Timeline

EPISODE_STEPS = 48
MOST_EPISODES = 256
JOBS = 4
"""Work is cut the same way whatever the number of workers, so that the result is the same too."""
ROUNDS_KEPT = 3


def learn(lesson: Lesson, settings: ConvexSettings) -> Learned:
    timeline, site = lesson.timeline, lesson.timeline.site
    rng = np.random.default_rng(lesson.seed)
    torch.manual_seed(lesson.seed)
    torch.set_num_threads(1)
    bar = tqdm(total=2 + settings.rounds, desc="forecaster", unit="stage", disable=not lesson.progress)
    with bar, Parallel(lesson.workers) as parallel:
        forecaster, forecast_losses = fit_forecaster(timeline, lesson.training, settings, rng)
        power_unit_kw = _power_unit_kw(lesson)
        fixed = {**forecaster, "power_unit_kw": np.array([power_unit_kw])}
        bar.update()
        bar.set_description("contexts")
        spans = _episode_spans(lesson, rng)
        parts = parallel(delayed(_episodes)(timeline, fixed, spans[job::JOBS]) for job in range(JOBS))
        episodes = [episode for part in parts for episode in part]
        contexts = torch.from_numpy(np.concatenate([episode.contexts for episode in episodes]))
        fitter = Fitter(ValueNetwork(site, settings, power_unit_kw, contexts), settings, site.step_hours)
        bar.update()

        bar.set_description("label and fit")
        candidates = [{**fixed, **fitter.averaged.export()}]
        labels: list[list[Transitions]] = []
        losses = []
        per_round = max(1, settings.steps_per_round // EPISODE_STEPS)
        for done in range(settings.rounds):
            chosen = [episodes[i % len(episodes)] for i in range(done * per_round, (done + 1) * per_round)]
            jobs = [(chosen[job::JOBS], int(rng.integers(2**32))) for job in range(min(JOBS, per_round))]
            labels.append(
                parallel(
                    delayed(label)(site, candidates[-1], part, settings.states_per_step, seed)
                    for part, seed in jobs
                )
            )
            learning_rate = settings.learning_rate * (1 - 0.8 * done / settings.rounds)
            losses.append(
                fitter.fit([part for each in labels[-ROUNDS_KEPT:] for part in each], learning_rate)
            )
            candidates.append({**fixed, **fitter.averaged.export()})
            bar.update()
        costs = parallel(delayed(_validation_cost)(lesson, weights) for weights in candidates)
    curves = {"forecast_loss": forecast_losses, "critic_loss": losses, "validation_cost": costs}
    return Learned("convex", candidates[int(np.argmin(costs))], settings.model_dump(), curves)


def _power_unit_kw(lesson: Lesson) -> float:
    load_kw, pv_kw = lesson.timeline.values[np.concatenate(lesson.training), :2].T
    return float(np.abs(load_kw - pv_kw).mean()) or 1.0


def _episode_spans(lesson: Lesson, rng: np.random.Generator) -> list[range]:
    """In random order. Each shares its last row with the next, so that no step is lost."""
    spans = [
        rows[start : start + EPISODE_STEPS + 1]
        for rows in lesson.training
        for start in range(0, len(rows) - 1, EPISODE_STEPS)
    ]
    return [spans[i] for i in rng.permutation(len(spans))[:MOST_EPISODES]]


def _episodes(timeline: Timeline, weights: Weights, spans: list[range]) -> list[Episode]:
    make_context = ContextMaker(timeline.site, weights)
    return [
        Episode(timeline.values[rows], np.array([make_context(timeline.moment(row)) for row in rows]))
        for rows in spans
    ]


def _validation_cost(lesson: Lesson, weights: Weights) -> float:
    site = lesson.timeline.site
    return score(
        model_policy(Dispatcher(site, ConvexCritic(site, weights))), lesson.timeline, lesson.validation
    ).cost
