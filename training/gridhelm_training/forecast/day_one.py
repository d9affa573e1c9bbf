"""Makes the day-one forecaster again from generated sites: `python -m gridhelm_training.forecast.day_one`."""

from collections.abc import Iterator

import numpy as np
import safetensors.numpy
import torch

from gridhelm.assets.grid_prices import AUCTION_HOUR
from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.forecast.forecaster import DAY_ONE_FILE
from gridhelm.dispatch.forecast.stages import calendar
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS, Observation
from gridhelm.plant.site import MINUTES_PER_DAY
from gridhelm_training.demo import START
from gridhelm_training.forecast.examples import (
    POWERS,
    READING_NOISE,
    Case,
    Examples,
    as_an_ems_reads,
    typical_week,
)
from gridhelm_training.forecast.generated import GeneratedSite
from gridhelm_training.forecast.networks import QuantileNetworks, descend
from gridhelm_training.forecast.scenarios import drawn_ranks, error_correlation, fitted_ranks
from gridhelm_training.timeline import PRICES

SITES, CASES_PER_SITE = 8000, 6
UPDATES, LEARNING_RATE = 30_000, 5e-3
STEP_MINUTES = (5, 10, 15, 15, 15, 15, 30, 60, 60, 60, 60)
SEASONAL_SPREAD = (0.15, 0.5, 0.15, 0.15)
"""By series: the standard deviation of the logarithm of a factor."""
UNITS: Weights = {
    "doubt_of_unseen": np.full((4, 1), 0.25, np.float32),
    "follows_best": np.array([[0], [1], [0], [0]], np.float32),
}


def learn_day_one(sites: int = SITES, updates: int = UPDATES, seed: int = 0) -> Weights:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    cases = (case for _ in range(sites) for case in generated_cases(rng))
    examples = Examples.of(cases, sites * CASES_PER_SITE, UNITS)
    networks = QuantileNetworks()
    descend(networks, examples, examples.known_rows(), updates, LEARNING_RATE)
    correlation = error_correlation(networks, examples)
    scenarios = {"scenario_ranks": fitted_ranks(correlation, drawn_ranks(correlation, rng))}
    return {**networks.export(), **UNITS, **scenarios, "error_correlation": correlation.astype(np.float32)}


def generated_cases(rng: np.random.Generator) -> Iterator[Case]:
    """Some times of one new site."""
    step_minutes = int(rng.choice(STEP_MINUTES))
    day = MINUTES_PER_DAY // step_minutes
    week, horizon = PAST_DAYS * day, AHEAD_DAYS * day
    earlier, values = np.split(
        GeneratedSite(rng, 4 * PAST_DAYS + AHEAD_DAYS).readings(step_minutes), [2 * week]
    )
    # A trained model fills gaps from its typical week, which may be of another season.
    earlier *= np.exp(rng.normal(0, SEASONAL_SPREAD))
    typical = typical_week(earlier, np.arange(2 * week) % week, day) if rng.random() < 0.35 else None
    read = values.copy()
    if rng.random() < 0.2:
        read[:, POWERS] *= rng.normal(1, READING_NOISE, (len(read), 2))
    published = rng.random() < 0.5
    for week_step in rng.integers(week, size=CASES_PER_SITE).tolist():
        row = week + week_step
        followed = values[row + 1 : row + 1 + horizon]
        ahead = np.full_like(followed, np.nan)
        if published:
            steps = day * (1 + (row % day * 24 >= AUCTION_HOUR * day)) - row % day - 1
            ahead[:steps, PRICES] = followed[:steps, PRICES]
        # The calendar gives the time, so the timestamp is not read.
        observation = Observation(START, read[row], _with_gaps(read[row - week : row], rng), ahead)
        yield Case(as_an_ems_reads(observation, rng), calendar(step_minutes, week_step), followed, typical)


def _with_gaps(past: Array, rng: np.random.Generator) -> Array:
    """Mostly a whole week; else a new site's first hours or days, or a week with a hole."""
    past, kind = past.copy(), rng.random()
    if kind < 0.3:
        past[: len(past) - int(len(past) * rng.random() ** 2)] = np.nan
    elif kind < 0.4:
        start = rng.integers(len(past))
        past[start : start + int(len(past) * rng.random() ** 2)] = np.nan
    return past


if __name__ == "__main__":
    torch.set_num_threads(1)
    safetensors.numpy.save_file(dict(learn_day_one()), DAY_ONE_FILE)
