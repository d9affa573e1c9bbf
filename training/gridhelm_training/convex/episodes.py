"""Episodes to label: pieces of the real history, recombined and rescaled.

A year holds few sudden peaks, and a network soon knows each by heart. Pairing a day's load with one nearby
day's weather and another's prices, at other levels, leaves it only the risk to learn.
"""

from dataclasses import dataclass, replace

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.convex.context import ContextMaker
from gridhelm.dispatch.observation import AHEAD_DAYS, PAST_DAYS
from gridhelm.plant.events import with_grid
from gridhelm.plant.state import cold_state
from gridhelm_training.timeline import PRICES, PV, Timeline

EPISODE_STEPS = 32
NEARBY_DAYS = 25
LOAD_SPREAD, PV_SPREAD, PRICE_SPREAD = 0.12, 0.15, 0.35
"""Standard deviations of the logarithm of the factor on each."""
SHARE_WITHOUT_FORECAST = 0.1


@dataclass(frozen=True)
class Episode:
    """Consecutive steps."""

    readings: Array
    on_grid: list[bool]
    contexts: Array


class EpisodeMaker:
    def __init__(self, timeline: Timeline, stretches: list[range], make_context: ContextMaker) -> None:
        self._timeline, self._make_context = timeline, make_context
        self._length = min(EPISODE_STEPS + 1, max(map(len, stretches)))
        self._starts = np.concatenate(
            [np.arange(rows.start, rows.stop - self._length + 1) for rows in stretches]
        )

    def draw(self, rng: np.random.Generator) -> Episode:
        timeline, site = self._timeline, self._timeline.site
        day, has_tariff = site.steps_per_day, bool(site.grid and site.grid.tariff)
        start, past = rng.choice(self._starts), PAST_DAYS * day
        size = past + self._length + AHEAD_DAYS * day
        values = timeline.window(start, -past, size)
        for series in (PV,) if has_tariff else (PV, PRICES):
            values[:, series] = timeline.window(self._same_time_nearby(start, rng), -past, size)[:, series]
        load, pv, price = np.exp(rng.normal(0, [LOAD_SPREAD, PV_SPREAD, PRICE_SPREAD]))
        price = 1.0 if has_tariff else price
        values *= [load, pv, price, price]
        steps = timeline.steps[start] - past + np.arange(size)
        made_up = Timeline(site, timeline.origin, steps, values)
        observations = [made_up.observation(row) for row in range(past, past + self._length)]
        if rng.random() < SHARE_WITHOUT_FORECAST and not has_tariff:
            observations = [replace(each, ahead=np.full_like(each.ahead, np.nan)) for each in observations]
        on_grid = timeline.grid_available[self._same_time_nearby(start, rng) :][: self._length].tolist()
        contexts = [
            self._make_context(
                each, with_grid(cold_state(site, each.timestamp), up).with_readings(each.now.tolist())
            )
            for each, up in zip(observations, on_grid, strict=True)
        ]
        return Episode(values[past : past + self._length], on_grid, np.array(contexts))

    def _same_time_nearby(self, start: int, rng: np.random.Generator) -> int:
        steps, day = self._timeline.steps, self._timeline.site.steps_per_day
        low, high = self._starts.searchsorted([start - NEARBY_DAYS * day, start + NEARBY_DAYS * day])
        nearby = self._starts[low:high]
        return int(rng.choice(nearby[(steps[nearby] - steps[start]) % day == 0]))
