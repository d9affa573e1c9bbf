"""A history's outdoor temperature, and the heat that was drawn from each store."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import sqlalchemy as sa

from gridhelm.assets.heat.balances import Balances, series_names
from gridhelm.assets.heat.store import OUTDOOR, RATED_OUTDOOR_C, HeatStore
from gridhelm.dispatch.arrays import Array, Indices
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.storage.readings import noted_series
from gridhelm.storage.tables import MS_PER_MINUTE

TEMPERATURE, POWER, DRAW = "temperature_c", "power_kw", "draw_kw"


@dataclass(frozen=True)
class PastHeat:
    outdoor_c: Array
    """[row]"""
    draw_kw: Array
    """[store][row], and NaN where it is not known. The simulated plant then has none."""
    power_kw: Array
    """The same for what each unit drew."""

    @classmethod
    def of(cls, site: Site, history: pd.DataFrame) -> Self:
        """A draw that is not given follows from the temperatures and the power."""
        stores = site.heat_stores
        given_kw, power_kw = (
            np.array([_column(history, f"{s.name}.{q}") for s in stores]) for q in (DRAW, POWER)
        )
        found_kw = [
            balances_in(site, s, history).draw_kw(s.kwh_per_degree, s.loss_kw_per_degree) for s in stores
        ]
        return cls(_outdoor_c(history), np.where(np.isnan(given_kw), found_kw, given_kw), power_kw)

    def entered(self, site: Site, state: State, row: int) -> State:
        stores = zip(site.heat_stores, np.nan_to_num(self.draw_kw[:, row]).tolist(), strict=True)
        units = {s.name: state.heat_stores[s.name].model_copy(update={DRAW: kw}) for s, kw in stores}
        return state.model_copy(update={"heat_stores": units, OUTDOOR: float(self.outdoor_c[row])})

    def remembered(self, site: Site, steps: Indices) -> dict[str, Array]:
        """By row: what the service would have noted, which is the balance of the step before."""
        named, follows = {OUTDOOR: self.outdoor_c}, np.diff(steps, prepend=steps[0]) == 1
        for store, draw_kw in zip(site.heat_stores, np.nan_to_num(self.draw_kw), strict=True):
            terms = np.roll(Balances.of_draws(store, draw_kw, self.outdoor_c), 1, axis=1)
            named |= zip(series_names(store), np.where(follows, terms, np.nan), strict=True)
        return named

    def hindsight(self, rows: list[int]) -> dict[str, Array]:
        """As `Horizon.expected`."""
        return {OUTDOOR: self.outdoor_c[rows], "heat_draw_kw": np.nan_to_num(self.draw_kw[:, rows])}


def heat_columns(site: Site) -> list[str]:
    """Those that a history of the site may have."""
    own = [f"{store.name}.{each}" for store in site.heat_stores for each in (TEMPERATURE, POWER, DRAW)]
    return [OUTDOOR, *own] if own else []


def balances_in(site: Site, store: HeatStore, history: pd.DataFrame) -> Balances:
    """By row, from its columns of temperature and power."""
    temperature_c, power_kw = (_column(history, f"{store.name}.{each}") for each in (TEMPERATURE, POWER))
    outdoor_c = _column(history, OUTDOOR) if store.needs_outdoor else _outdoor_c(history)
    found = Balances.measured(site, store, temperature_c, power_kw, outdoor_c)
    found.rise_c_per_hour[:-1][history.index[1:] - history.index[:-1] != site.step_length] = np.nan
    return found


def sent_balances(connection: sa.Connection, site: Site, origin_ms: int) -> pd.DataFrame:
    """By the step's start as a Unix time in ms: the outdoor temperature and each store's `series_names`."""
    step_ms, terms = site.step_minutes * MS_PER_MINUTE, [n for s in site.heat_stores for n in series_names(s)]
    calls = noted_series(connection, site.name, "_c") if terms else ()
    by_step = {time_ms - (time_ms - origin_ms) % step_ms: noted for time_ms, noted in calls}
    noted = pd.DataFrame.from_dict(by_step, "index").reindex(columns=[OUTDOOR, *terms]).astype(float)
    return noted[[OUTDOOR]].join(noted[terms].set_axis(noted.index.astype(int) - step_ms))


def sent_heat(site: Site, noted: pd.DataFrame) -> "dict[str, pd.Series[float]]":
    """`sent_balances` as columns of a history."""
    columns = {OUTDOOR: noted[OUTDOOR]} if site.heat_stores else {}
    for store in site.heat_stores:
        own = Balances(*noted[series_names(store)].to_numpy().T)
        draw_kw = own.draw_kw(store.kwh_per_degree, store.loss_kw_per_degree)
        columns[f"{store.name}.{DRAW}"] = pd.Series(draw_kw, noted.index)
        columns[f"{store.name}.{POWER}"] = pd.Series(
            own.heat_kw / store.heat_per_kw(_outdoor_c(noted)), noted.index
        )
    return columns


def _column(history: pd.DataFrame, name: str) -> Array:
    return history.reindex(columns=[name]).to_numpy(float)[:, 0]


def _outdoor_c(history: pd.DataFrame) -> Array:
    """Only a site whose stores do not need it may lack it."""
    return np.nan_to_num(_column(history, OUTDOOR), nan=RATED_OUTDOOR_C)
