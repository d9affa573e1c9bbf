"""What `gridhelm fit-heat` says: each store's constants as its readings show them, and how well they fit."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa

from gridhelm.assets.heat.balances import LEAST_HOURS, Balances, fit, series_names, steps_per_block
from gridhelm.assets.heat.store import HeatStore
from gridhelm.plant.site import Site
from gridhelm.storage.database import open_database
from gridhelm.storage.tables import MS_PER_MINUTE
from gridhelm_training.history import read_partial_history
from gridhelm_training.past_heat import POWER, TEMPERATURE, balances_in, sent_balances

DOUBT = 3.0
"""Of the site file's constants: so wide that the readings alone decide."""
VAGUE_SHARE = 0.25
"""An estimate whose deviation is a larger share of it is not worth copying."""


def fit_history(site: Site, path: Path) -> Iterator[str]:
    history = read_partial_history(path, site)
    steps = ((history.index - history.index[0]) // site.step_length).to_numpy()
    for store in site.heat_stores:
        needed = f"the columns '{store.name}.{TEMPERATURE}' and '{store.name}.{POWER}'"
        needed += ", and 'outdoor_c'" * store.needs_outdoor
        yield from _report(site, store, steps, np.array(balances_in(site, store, history)), needed)


def fit_sent(site: Site, url: sa.URL) -> Iterator[str]:
    with open_database(url) as engine, engine.connect() as connection:
        noted = sent_balances(connection, site, origin_ms=0)
    steps = noted.index.to_numpy(int) // (site.step_minutes * MS_PER_MINUTE)
    for store in site.heat_stores:
        yield from _report(
            site, store, steps, noted[series_names(store)].to_numpy().T, "its temperature in calls"
        )


def _report(site: Site, store: HeatStore, steps: np.ndarray, terms: np.ndarray, needed: str) -> Iterator[str]:
    """`terms` are those of `Balances`, for each of `steps`. Whole days without any are passed over."""
    days, of_day = np.divmod(steps, site.steps_per_day)
    regular = np.full((len(terms), len(set(days)), site.steps_per_day), np.nan)
    regular[:, pd.factorize(days)[0], of_day] = terms
    blocks = (
        Balances(*regular.reshape(len(terms), -1)).without_glitches(store, site.step_hours).by_block(site)
    )
    block_hours = steps_per_block(site) * site.step_hours
    found = fit(store, blocks, block_hours, DOUBT)
    if found.hours < LEAST_HOURS:
        yield f"{store.name}: {found.hours:g} hours are too few. It takes {LEAST_HOURS} hours with {needed}."
        return
    yield f"{store.name}: from {found.hours:,.0f} hours"
    for key, error in (
        ("kwh_per_degree", found.kwh_per_degree_error),
        ("loss_kw_per_degree", found.loss_error),
    ):
        value, stated = getattr(found, key), getattr(store, key)
        advice = "; the readings do not show it, so keep that" * (error >= VAGUE_SHARE * value)
        yield f"  {key} = {value:.3g} ± {error:.2g} (the site file has {stated:g}{advice})"

    def error_c(size: float, loss: float) -> float:
        """Beyond the usual draw for the time of day."""
        by_day = pd.DataFrame(blocks.draw_kw(size, loss).reshape(regular.shape[1], -1))
        return float(np.sqrt(np.nanmean(np.square((by_day - by_day.mean()).to_numpy())))) * block_hours / size

    fitted_c, stated_c = error_c(*found[:2]), error_c(store.kwh_per_degree, store.loss_kw_per_degree)
    yield (
        f"  The temperature {60 * block_hours:g} minutes later is predicted within {fitted_c:.2g} °C (RMS), "
        f"and within {stated_c:.2g} °C with the site file's constants."
    )
