"""Each past step's heat balance, from the readings that come in, and the constants that fit those balances.

draw = heat − loss × lift − kwh_per_degree × rise

The three measured terms are kept apart, so that other constants apply to the past at once.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridhelm.assets.heat.store import HeatState, HeatStore
from gridhelm.assets.kind import Array, Notes

if TYPE_CHECKING:
    from gridhelm.assets.views import Site

DOUBT = 0.5
"""The deviation of the site file's constants, as a share of them, before any reading."""
MOST_FACTOR = 4.0
"""A fitted constant stays within this factor of the site file's."""
LEAP = 3
"""A step's draw is at most so many times the band's heat, or the unit's."""
LEAST_HOURS = 24
"""Of balances, before anything is fitted."""


class Balances(NamedTuple):
    """Each is [step], a mean over it, and NaN where it is not known."""

    heat_kw: Array
    lift_c: Array
    rise_c_per_hour: Array

    @classmethod
    def measured(
        cls, site: Site, store: HeatStore, temperature_c: Array, power_kw: Array, outdoor_c: Array
    ) -> Balances:
        """From the temperature at the start of each step, and the mean power."""
        rise = np.diff(temperature_c, append=np.nan) / site.step_hours
        return cls(store.heat_per_kw(outdoor_c) * power_kw, store.lift_c(temperature_c, outdoor_c), rise)

    @classmethod
    def of_draws(cls, store: HeatStore, draw_kw: Array, outdoor_c: Array) -> Balances:
        """As if each step began in mid-band, with the unit off."""
        lift_c = store.lift_c(store.band(HeatState()).middle_c, outdoor_c)
        return cls(0 * draw_kw, lift_c, -(draw_kw + store.loss_kw_per_degree * lift_c) / store.kwh_per_degree)

    def draw_kw(self, kwh_per_degree: float, loss_kw_per_degree: float) -> Array:
        kept_kw: Array = self.heat_kw - loss_kw_per_degree * self.lift_c
        return kept_kw - kwh_per_degree * self.rise_c_per_hour

    def without_glitches(self, store: HeatStore, step_hours: float) -> Balances:
        """A wrong reading shows as a leap, or as a large draw that the next step gives back."""
        draw_kw = self.draw_kw(store.kwh_per_degree, store.loss_kw_per_degree)
        band_kw = (store.max_c - store.min_c) * store.kwh_per_degree / step_hours
        is_large = np.abs(draw_kw) > min(band_kw, store.cop * store.max_kw * max(1.0, 1 / step_hours))
        is_undone = is_large[1:] & is_large[:-1] & (draw_kw[1:] * draw_kw[:-1] < 0)
        is_wild = np.abs(draw_kw) > LEAP * max(band_kw, store.cop * store.max_kw)
        is_wild[1:] |= is_undone
        is_wild[:-1] |= is_undone
        return Balances(*np.where(is_wild, np.nan, self))

    def by_block(self, site: Site) -> Balances:
        """Means over about an hour, up to the last step. Sensors are too coarse for less."""
        steps = steps_per_block(site)
        whole = np.array(self, float)[:, len(self.heat_kw) % steps :]
        return Balances(*whole.reshape(len(self), -1, steps).mean(axis=2))


class Fit(NamedTuple):
    kwh_per_degree: float
    loss_kw_per_degree: float
    kwh_per_degree_error: float
    """One standard deviation."""
    loss_error: float
    hours: float
    """Of balances that it rests on."""


class _Running(NamedTuple):
    """The step under way, from its first call to its latest."""

    since_s: float
    since_c: float
    heat_kwh: float
    lift_degree_hours: float
    last_c: float
    last_outdoor_c: float


def steps_per_block(site: Site) -> int:
    return max(n for n in range(1, 60 // site.step_minutes + 1) if not site.steps_per_day % n)


def series_names(store: HeatStore) -> list[str]:
    return [f"{store.name}.{term}" for term in Balances._fields]


def noted_balance(
    site: Site,
    store: HeatStore,
    noted: Notes,
    *,
    now_s: float,
    step_start_s: float,
    temperature_c: float,
    outdoor_c: float,
    power_kw: float,
    hours: float,
) -> dict[str, list[float]]:
    """The notes after a call. The unit has drawn `power_kw` for the `hours` since the call before."""
    running_key, closed_key = f"{store.name}.running", f"{store.name}.balance"
    begun = {running_key: list(_Running(now_s, temperature_c, 0.0, 0.0, temperature_c, outdoor_c))}
    if running_key not in noted:
        return begun
    was = _Running(*noted[running_key])
    heat_kwh = was.heat_kwh + float(store.heat_per_kw(was.last_outdoor_c)) * power_kw * hours
    lift = was.lift_degree_hours + store.lift_c(was.last_c, was.last_outdoor_c) * hours
    if was.since_s >= step_start_s:
        closed = {closed_key: noted[closed_key]} if closed_key in noted else {}
        return closed | {running_key: [was.since_s, was.since_c, heat_kwh, lift, temperature_c, outdoor_c]}
    if (whole_hours := (now_s - was.since_s) / 3600) < site.step_hours / 4:
        return begun
    return begun | {
        closed_key: [each / whole_hours for each in (heat_kwh, lift, temperature_c - was.since_c)]
    }


def last_balance(store: HeatStore, notes: Notes) -> dict[str, float]:
    """Of the step before this one, by `series_names`. So the stored series lag by one step."""
    return dict(zip(series_names(store), notes.get(f"{store.name}.balance", ()), strict=False))


def past_balances(store: HeatStore, series: Mapping[str, Array], notes: Notes) -> Balances:
    """Of the kept days, up to the step before this one."""
    unknown, last = np.full(len(series["load_kw"]), np.nan), last_balance(store, notes)
    return Balances(
        *(np.append(series.get(name, unknown)[1:], last.get(name, np.nan)) for name in series_names(store))
    )


def fit(store: HeatStore, blocks: Balances, block_hours: float, doubt: float = DOUBT) -> Fit:
    """Two ridge regressions, which stay with the site file's constants where the balances say little.

    A wrong `kwh_per_degree` shows as a draw that follows the unit's own heat. That heat also answers
    earlier draws, so the hour before and the time of day are regressors too: an ARX model.
    A wrong loss then shows as a draw that follows the lift.
    """
    size, loss = store.kwh_per_degree, store.loss_kw_per_degree
    draw_kw = blocks.draw_kw(size, loss)
    rows = 1 + np.flatnonzero(np.isfinite(draw_kw[1:] + draw_kw[:-1]))
    if (hours := len(rows) * block_hours) < LEAST_HOURS:
        return Fit(size, loss, doubt * size, doubt * loss, hours)
    angles, ones = rows * block_hours * np.pi / 12 * np.array([[1], [2]]), np.ones(len(rows))
    heat_kw, lift_c = blocks.heat_kw, blocks.lift_c
    daily = np.array([ones, *np.sin(angles), *np.cos(angles)])
    others = np.vstack([daily, lift_c[rows], heat_kw[rows - 1], draw_kw[rows - 1]])
    share, share_error = _slope(draw_kw[rows], heat_kw[rows], others, doubt)
    factor = 1 / float(np.clip(1 - share, 1 / MOST_FACTOR, MOST_FACTOR))
    more, more_error = _slope(blocks.draw_kw(factor * size, loss)[rows], lift_c[rows], daily, doubt * loss)
    fitted_loss = float(np.clip(loss + more, loss / MOST_FACTOR, loss * MOST_FACTOR))
    return Fit(factor * size, fitted_loss, share_error * factor**2 * size, more_error, hours)


def or_zero(values: Array) -> Array:
    """`np.nan_to_num` takes several times as long."""
    return np.where(np.isnan(values), 0.0, values)


def persistence(values: Array) -> float:
    """The share of a departure from 0 that is left one place later."""
    known = or_zero(values)
    return float(np.clip(known[1:] @ known[:-1] / (known @ known + 1e-18), 0.0, 0.99))


def _slope(values: Array, cause: Array, others: Array, doubt: float) -> tuple[float, float]:
    """Of `values` on `cause`, beside `others`, with a prior of 0 ± `doubt`; and its standard deviation."""
    both = np.array([values, cause])
    values, cause = both - np.linalg.lstsq(others.T, both.T)[0].T @ others
    spread = float(cause @ cause) + 1e-12
    errors = values - cause * (values @ cause) / spread
    kept = persistence(errors)
    noise = (float(errors.var()) + 1e-9) * (1 + kept) / (1 - kept)
    weight = doubt**2 / (spread * doubt**2 + noise)
    return float(values @ cause) * weight, float(np.sqrt(noise * weight))
