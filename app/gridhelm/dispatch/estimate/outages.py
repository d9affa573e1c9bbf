"""Outages that nobody announces, as scenarios: one that is under way goes on, and another may begin."""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.outlook import Outlook

USUAL_HOURS = np.array([1.0, 2.0, 4.0, 8.0, 16.0, 40.0])
"""How long outages are taken to last where none was seen. With a history they count as one more."""
START_EDGES_H = np.array([0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0, 24.0])
LENGTH_RANKS = np.array([0.3, 0.75, 0.95])
LENGTH_CHANCES = np.array([0.6, 0.3, 0.1])
SURPRISE = 2.5
SURPRISE_HOURS = 3.0
"""Hindsight would charge in time for any outage but one that is this near, so those count for more."""
MOST_CHANCE = 0.9


@dataclass(frozen=True, slots=True)
class Scenarios:
    """Each is one of the forecast's, perhaps with an outage."""

    of_forecast: Indices
    chances: Array
    on_grid: Mask
    """[stage][scenario]"""


class Outages:
    def __init__(self, per_hour: Array, hours: Array, scenarios: int) -> None:
        """`per_hour` is the chance that one begins, by hour of the day; `hours` how long past ones lasted."""
        self._begun_by = np.concatenate([[0], np.tile(per_hour, 3).cumsum()])
        lengths_h = np.concatenate([hours, USUAL_HOURS])
        weights = np.concatenate([np.ones(len(hours)), np.full(len(USUAL_HOURS), 1 / len(USUAL_HOURS))])
        self._lengths_h = np.quantile(lengths_h, LENGTH_RANKS, weights=weights, method="inverted_cdf")
        # A call is likelier to fall in a long outage: P(more than r is left) ∝ Σ max(0, length − r).
        left_h = np.linspace(lengths_h.max(), 0, 400)
        more_left = weights @ (lengths_h[:, None] - left_h).clip(min=0)
        self._left_h = np.interp((np.arange(scenarios) + 0.5) / scenarios, more_left / more_left[-1], left_h)
        self._plain = np.arange(scenarios), np.full(scenarios, 1 / scenarios)

    def scenarios(self, outlook: Outlook) -> Scenarios:
        of_forecast, chances = self._plain
        announced, from_next_h = outlook.on_grid[:, None], outlook.edges_h[:, None] - outlook.edges_h[1]
        middles_h = (from_next_h[:-1] + from_next_h[1:]) / 2
        if outlook.in_outage:
            back = (middles_h > self._left_h) & (from_next_h[:-1] > 0)
            return Scenarios(of_forecast, chances, announced & back)
        on_grid = announced.repeat(len(chances), axis=1)
        if not self._begun_by[-1]:
            return Scenarios(of_forecast, chances, on_grid)
        hour = (outlook.clock_h + outlook.edges_h[1]) % 24
        expected = np.diff(np.interp(hour + START_EDGES_H, np.arange(len(self._begun_by)), self._begun_by))
        expected *= np.where(START_EDGES_H[1:] <= SURPRISE_HOURS, SURPRISE, 1)
        first = -np.diff(np.exp(-np.concatenate([[0], expected.cumsum()])))
        first *= min(1.0, MOST_CHANCE / (first.sum() or 1.0))
        starts_h = np.floor((START_EDGES_H[:-1] + START_EDGES_H[1:]) / 2).repeat(len(self._lengths_h))
        ends_h = starts_h + np.tile(self._lengths_h, len(first))
        out = (from_next_h[1:] > starts_h) & (from_next_h[:-1] < ends_h)
        return Scenarios(
            np.arange(len(chances) + len(starts_h)) % len(chances),
            np.concatenate([chances * (1 - first.sum()), np.outer(first, LENGTH_CHANCES).ravel()]),
            np.hstack([on_grid, announced & ~out]),
        )
