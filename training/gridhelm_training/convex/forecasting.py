"""Tuning the day-one forecaster to a site, only as far as its forecasts of held-out days get better.

The days are dealt into folds. For each fold a copy learns from the other days and is scored on that fold's.
Each series keeps the copies' mean from the point where they scored best, or else day one's network.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from gridhelm.dispatch.arrays import Array, Indices, Weights
from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.dispatch.forecast.forecaster import day_one_weights
from gridhelm.dispatch.forecast.stages import STAGES, calendar, step_of_week
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.forecast.examples import Case, Examples, as_an_ems_reads, typical_week
from gridhelm_training.forecast.networks import QuantileNetworks, descend, draw_rows
from gridhelm_training.forecast.scenarios import error_correlation, fitted_ranks
from gridhelm_training.forecast.vendor import vendor_priors
from gridhelm_training.timeline import Timeline

FOLDS, RUNS_OF_DAYS = 3, 15
"""Days are dealt in about that many runs. Neighbours share their past week, so short runs would leak."""
LEARNING_RATE = 3e-3
CHECKS = 6
"""Of the held-out loss: at the end, and at a half, a quarter... of the updates."""
SCORED_ROWS = 8000
STANDARD_ERRORS = 1.0
"""By which the mean gain over the held-out days must be above 0."""
DAYS_FOR_HALF_TRUST = 20
"""A few weeks show one season, and held-out days cannot tell what is true of that season alone."""


def fit_forecaster(
    timeline: Timeline, stretches: list[range], settings: ConvexSettings, rng: np.random.Generator
) -> tuple[Weights, list[float]]:
    """Its weights, and its pinball loss on held-out days: day one's, then at each check."""
    day_one, rows = dict(day_one_weights()), np.concatenate(stretches)
    days = len(rows) / timeline.site.steps_per_day
    shipped_correlation = day_one.pop("error_correlation")
    if days < PAST_DAYS:
        return day_one, []
    starts = rng.choice(rows, min(len(rows), settings.forecast_starts), replace=False)
    cases = _cases(timeline, stretches, starts, rng)
    examples = Examples.of(cases, len(starts), day_one)
    trust = days / (days + DAYS_FOR_HALF_TRUST)
    tuned, losses = _tune(examples, _days_forecast(timeline, starts), settings.forecast_updates)
    weights = {**day_one, **{name: _blend(day_one[name], layer, trust) for name, layer in tuned.items()}}
    correlation = error_correlation(QuantileNetworks.from_weights(weights), examples)
    correlation = _blend(shipped_correlation, correlation, trust**2)
    weights["scenario_ranks"] = fitted_ranks(correlation, day_one["scenario_ranks"])
    return {**weights, **vendor_priors(timeline, rows), "typical_week": _typical_week(timeline, rows)}, losses


def _cases(
    timeline: Timeline, stretches: list[range], starts: Indices, rng: np.random.Generator
) -> Iterator[Case]:
    site, stops = timeline.site, np.array([stretch.stop for stretch in stretches])
    # Gaps are filled from the other half of the history, which cannot know what followed.
    early, late = np.array_split(np.concatenate(stretches), 2)
    of_early, of_late = _typical_week(timeline, early), _typical_week(timeline, late)
    for row, stop in zip(starts, stops[stops.searchsorted(starts, "right")], strict=True):
        observation = as_an_ems_reads(timeline.observation(row), rng)
        dates = calendar(site.step_minutes, step_of_week(site, observation.timestamp))
        followed = timeline.window(row, 1, AHEAD_DAYS * site.steps_per_day)
        followed[stop - row - 1 :] = np.nan
        yield Case(observation, dates, followed, of_late if row < late[0] else of_early)


def _days_forecast(timeline: Timeline, starts: Indices) -> Tensor:
    """For each row of the examples, the day of the history that it forecasts."""
    site = timeline.site
    week_steps = (step_of_week(site, timeline.time(row)) for row in starts)
    leads = np.array([calendar(site.step_minutes, step).stages.middles[:STAGES] for step in week_steps])
    return torch.from_numpy((timeline.steps[starts, None] + leads) // site.steps_per_day).long().flatten()


def _tune(examples: Examples, days: Tensor, updates: int) -> tuple[Weights, list[float]]:
    known = examples.known_rows()
    distinct, order = torch.unique(days[known], return_inverse=True)
    folds = order // max(2, len(distinct) // RUNS_OF_DAYS) % FOLDS
    if len(torch.unique(folds)) < FOLDS:
        return {}, []
    scored = [draw_rows(known[folds == fold], SCORED_ROWS) for fold in range(FOLDS)]
    runs = [_run(examples, known[folds != fold], scored[fold], updates // FOLDS) for fold in range(FOLDS)]
    copies, losses = [], []
    for at_check in zip(*runs, strict=True):
        copies.append([weights for weights, _ in at_check])
        losses.append(torch.cat([loss for _, loss in at_check], dim=1))
    best = _surely_gained(torch.stack(losses), days[torch.cat(scored)]).argmax(dim=0).tolist()
    tuned = {}
    for name in copies[0][0]:
        chosen = [[copy[name][series] for copy in copies[check]] for series, check in enumerate(best)]
        tuned[name] = np.mean(chosen, axis=1)
    return tuned, [loss.mean().item() for loss in losses]


def _run(
    examples: Examples, learned: Tensor, scored: Tensor, updates: int
) -> Iterator[tuple[Weights, Tensor]]:
    """One copy's weights and its loss on the scored rows, at the start and at each check."""
    networks = QuantileNetworks.from_weights(day_one_weights())
    ends = [0, 0, *(updates >> halvings for halvings in reversed(range(CHECKS)))]
    for start, end in pairwise(ends):
        if end > start:
            descend(networks, examples, learned, end - start, LEARNING_RATE * (end / updates) ** 0.5)
        with torch.no_grad():
            losses = networks.pinball_loss(examples, scored)
        yield networks.export(), losses


def _surely_gained(losses: Tensor, days: Tensor) -> Tensor:
    """[check][series]: the mean daily gain on the first check, less some standard errors of it."""
    _, day, rows = torch.unique(days, return_inverse=True, return_counts=True)
    gains = (
        torch.zeros(*losses.shape[:2], len(rows)).index_add(2, day, losses[:1] - losses) / rows.float().mean()
    )
    sure: Tensor = gains.mean(dim=2) - STANDARD_ERRORS * gains.std(dim=2) / math.sqrt(len(rows))
    return sure


def _blend(shipped: Array, own: Array, share: float) -> Array:
    return (shipped + share * (own - shipped)).astype(np.float32)


def _typical_week(timeline: Timeline, rows: Indices) -> Array:
    site = timeline.site
    week_steps = np.array([step_of_week(site, timeline.time(row)) for row in rows])
    return typical_week(
        without_wild(timeline.values[rows], site.steps_per_day), week_steps, site.steps_per_day
    )
