"""Each day's tables. They are solved part by part in the last steps of the day before, so no call is slow."""

import numpy as np

from gridhelm.assets.past import KEPT_DAYS
from gridhelm.dispatch.arrays import Array, Weights
from gridhelm.dispatch.lookahead.history import History, StoredHistory
from gridhelm.dispatch.observation import PastWeeks
from gridhelm.dispatch.prior.days import Days
from gridhelm.dispatch.prior.tables import Tables
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES

NAMES = (*SERIES, "grid_available")
EARLY_STEPS = 4


def closing_h(site: Site, day: int) -> float:
    """That day's tables rest on what came before this hour."""
    return 24 * day - EARLY_STEPS * site.step_hours


class DailyTables:
    """A cache alone: tables are the same whenever they are solved. So threads may share it."""

    def __init__(self, site: Site, weights: Weights) -> None:
        self._site, self._stored = site, StoredHistory.from_weights(weights)
        self._stored_days = self._stored.by_day(site)
        typical = weights.get("typical_week", np.zeros((len(SERIES), site.steps_per_day)))
        self._usual_prices = typical[2:].reshape(2, -1, site.steps_per_day).mean(axis=1)
        self._latest: dict[tuple[int, int, frozenset[str]], Tables] = {}

    def __call__(self, weeks: PastWeeks, jobs: Array, clock_h: float, out: frozenset[str]) -> Tables:
        """`jobs` are those of `weeks`, on the local clock. `out` is as `Days.out`."""
        today, steps = int(clock_h // 24), self._site.steps_per_day
        step = min(int(clock_h % 24 / self._site.step_hours + 1e-6), steps - 1)
        tables = self._of(today, weeks, jobs, step + EARLY_STEPS, out)
        if step == steps - 1:
            tables.make_room()
        if (since_closing := step + EARLY_STEPS - steps) >= 0:
            self._of(today + 1, weeks, jobs, since_closing, out).solve_part(since_closing)
        return tables

    def _of(
        self, day: int, weeks: PastWeeks, jobs: Array, steps_since_closing: int, out: frozenset[str]
    ) -> Tables:
        site, steps, days = self._site, self._site.steps_per_day, KEPT_DAYS - 1
        end = KEPT_DAYS * steps - steps_since_closing
        known = np.array([weeks.series[name][end + EARLY_STEPS - days * steps : end] for name in NAMES])
        jobs = jobs[(jobs[:, 0] < closing_h(site, day)) & (jobs[:, 0] >= 24 * (day - days))]
        key = day, hash((known.tobytes(), jobs.tobytes())), out
        if (tables := self._latest.get(key)) is None:
            # The last day is taken to end as the one before it did, but for an outage.
            recent = np.hstack([known, known[:, -steps : EARLY_STEPS - steps]])
            recent[-1, -EARLY_STEPS:] = np.nan
            by_name = dict(zip(NAMES, recent.reshape(len(NAMES), days, steps), strict=True))
            history = History(site, day, self._stored, self._stored_days, by_name, jobs, self._usual_prices)
            tables = Tables(Days(history, out))
            self._latest = {**dict([*self._latest.items()][-1:]), key: tables}
        return tables
