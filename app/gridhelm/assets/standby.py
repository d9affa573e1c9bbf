"""When a generator that may run only in outages is permitted to: off the grid, and when it is told to run."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Ratings

if TYPE_CHECKING:
    from gridhelm.assets.generator import Generator
    from gridhelm.assets.views import Site, State


def waits_for_outage(site: Site, generator: Generator, state: State) -> bool:
    is_told_to_run = state.generators[generator.name].run_at_kw
    return generator.only_in_outages and is_on_grid(site, state) and not is_told_to_run


def permitted_to_run(site: Site, ratings: Ratings, on_grid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """[unit][time], after any further axes that `on_grid` has and that matter."""
    is_standby = np.array([unit.only_in_outages for unit in site.generators], bool)[:, None]
    waits = is_standby & (ratings["minus_run_at_kw"] == 0)
    return np.asarray(~(waits & on_grid[..., None, :]) if waits.any() else ~waits)


def startable_kw(site: Site, ratings: Ratings) -> NDArray[np.float64]:
    """[time]: what the generators can give, if no outage comes but those that are announced."""
    permitted = permitted_to_run(site, ratings, ratings["on_grid"][0] > 0)
    return np.asarray((ratings["generator_kw"] * permitted).sum(axis=0))
