"""Fitting the forecaster: a quantile network for each series, and scenarios that join its quantiles."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from gridhelm.dispatch.arrays import Array, Indices, Weights
from gridhelm.dispatch.forecast.forecaster import FEATURES, QUANTILES, gather_evidence
from gridhelm.dispatch.forecast.stages import SATURDAY, STAGES, calendar, step_of_week
from gridhelm.dispatch.observation import AHEAD_DAYS
from gridhelm.plant.state import SERIES
from gridhelm_training.convex.settings import ConvexSettings
from gridhelm_training.timeline import Timeline

LEVELS = (torch.arange(QUANTILES)[:, None] + 0.5) / QUANTILES
BATCH = 512
WEIGHT_DECAY = 0.35
LARGEST_TARGET = 50.0
SCENARIO_DRAWS = 300
LEAST_TELLING_SPREAD = 0.3


@dataclass(frozen=True)
class Examples:
    features: Tensor
    """[series][feature][start × stage]"""
    targets: Tensor
    """[series][1][start × stage]: departures from the usual, and NaN where what followed is not known."""


class QuantileNetworks(nn.Module):
    """One for each series, stacked."""

    def __init__(self, width: int) -> None:
        super().__init__()
        shapes = list(pairwise([FEATURES, width, width, QUANTILES]))
        self.matrices = nn.ParameterList(torch.randn(len(SERIES), o, i) * i**-0.5 for i, o in shapes)
        self.biases = nn.ParameterList(torch.zeros(len(SERIES), o, 1) for _, o in shapes)
        with torch.no_grad():
            self.matrices[-1].zero_()

    def forward(self, features: Tensor) -> Tensor:
        for depth, (matrix, bias) in enumerate(zip(self.matrices, self.biases, strict=True)):
            features = torch.baddbmm(bias, matrix, features.relu() if depth else features)
        return features

    def export(self) -> Weights:
        named = {"weight": self.matrices, "bias": self.biases}
        return {
            f"forecaster.{depth}.{kind}": layer.detach().numpy().copy()
            for kind, layers in named.items()
            for depth, layer in enumerate(layers)
        }


def fit_forecaster(
    timeline: Timeline, stretches: list[range], settings: ConvexSettings, rng: np.random.Generator
) -> tuple[Weights, list[float]]:
    """Its weights, and its pinball loss as it learned."""
    rows = np.concatenate(stretches)
    typical_week = _typical_week(timeline, rows)
    starts = rng.choice(rows, min(len(rows), settings.forecast_starts), replace=False)
    stops = np.array([stretch.stop for stretch in stretches])
    examples = _examples(timeline, starts, stops[stops.searchsorted(starts, "right")], typical_week)
    networks = QuantileNetworks(settings.forecast_width)
    losses = _fit(networks, examples, settings.forecast_updates)
    ranks = _scenario_ranks(_error_correlation(networks, examples), rng)
    return {**networks.export(), "typical_week": typical_week, "scenario_ranks": ranks}, losses


def _typical_week(timeline: Timeline, rows: Indices) -> Array:
    """[series][step of the week]: the mean working day and the mean weekend day."""
    day = timeline.site.steps_per_day
    week_steps = np.array([step_of_week(timeline.site, timeline.time(row)) for row in rows])
    place = ((week_steps // day >= SATURDAY).astype(int), week_steps % day)
    sums, counts = np.zeros((2, day, len(SERIES))), np.zeros((2, day, 1))
    np.add.at(sums, place, timeline.values[rows])
    np.add.at(counts, place, 1)
    any_day = np.where(counts.sum(0), sums.sum(0) / counts.sum(0).clip(min=1), timeline.values[rows].mean(0))
    kinds = np.where(counts, sums / counts.clip(min=1), any_day)
    return np.concatenate([kinds[int(weekday >= SATURDAY)] for weekday in range(7)]).T.astype(np.float32)


def _examples(timeline: Timeline, starts: Indices, stops: Indices, typical_week: Array) -> Examples:
    site = timeline.site
    features = np.empty((len(SERIES), FEATURES, len(starts), STAGES), np.float32)
    targets = np.empty((len(SERIES), 1, len(starts), STAGES), np.float32)
    for example, (row, stop) in enumerate(zip(starts, stops, strict=True)):
        week_step = step_of_week(site, timeline.time(row))
        dates = calendar(site.step_minutes, week_step)
        evidence = gather_evidence(timeline.observation(row), week_step, dates, typical_week)
        followed = timeline.values[row + 1 : min(stop, row + 1 + AHEAD_DAYS * site.steps_per_day)]
        mean_ahead = dates.stages.mean_ahead[:, : len(followed)]
        departures = ((mean_ahead @ followed).T - evidence.usual) / evidence.scale
        features[:, :, example] = evidence.features
        targets[:, 0, example] = np.where(mean_ahead.sum(axis=1) > 0.999, departures, np.nan)
    targets = targets.clip(-LARGEST_TARGET, LARGEST_TARGET)
    return Examples(torch.from_numpy(features).flatten(2), torch.from_numpy(targets).flatten(2))


def _fit(networks: QuantileNetworks, examples: Examples, updates: int) -> list[float]:
    known = torch.nonzero(~examples.targets[0, 0].isnan())[:, 0]
    # The near stages decide the most, so they are drawn the most.
    draws = known[torch.multinomial(1 / (3 + known % STAGES), updates * BATCH, replacement=True)]
    features, targets = (each.permute(2, 0, 1).contiguous() for each in (examples.features, examples.targets))
    optimiser = torch.optim.AdamW(networks.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=updates + 10)
    losses = []
    for batch in draws.view(updates, BATCH):
        errors = targets[batch].permute(1, 2, 0) - networks(features[batch].permute(1, 2, 0))
        loss = (errors * (LEVELS - (errors < 0).float())).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return [float(part.mean()) for part in np.array_split(losses, min(20, updates))]


def _error_correlation(networks: QuantileNetworks, examples: Examples) -> Array:
    """Of load's and PV's errors in all stages, as ranks. Stages with no doubt, as PV's nights, are mute."""
    with torch.no_grad():
        quantiles, targets = networks(examples.features)[:2], examples.targets[:2]
    telling = (quantiles[:, -1] - quantiles[:, 0] > LEAST_TELLING_SPREAD) & ~targets[:, 0].isnan()
    ranks = ((quantiles < targets).float().mean(dim=1) - 0.5) * telling
    ranks, counted = (
        each.view(2, -1, STAGES).transpose(0, 1).flatten(1).double() for each in (ranks, telling)
    )
    covariance = (ranks.T @ ranks) / (counted.T @ counted + 1)
    deviation = covariance.diagonal().sqrt().clamp(min=1e-6)
    correlation: Array = (covariance / deviation / deviation[:, None]).fill_diagonal_(1).numpy()
    return correlation


def _scenario_ranks(correlation: Array, rng: np.random.Generator) -> Indices:
    """[load, PV][stage][scenario]. Each stage uses each quantile once; the best of many draws is kept."""
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    root = eigenvectors * np.sqrt(eigenvalues.clip(min=1e-6))
    halves = root @ rng.standard_normal((SCENARIO_DRAWS, len(root), QUANTILES // 2))
    draws = np.concatenate([halves, -halves], axis=2).argsort(axis=2).argsort(axis=2)
    best = min(draws, key=lambda ranks: np.square(np.corrcoef(ranks) - correlation).sum())
    ranks: Indices = best.reshape(2, STAGES, QUANTILES).astype(np.int8)
    return ranks
