"""A history made of the readings that a site has sent, at whatever rate it called."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import sqlalchemy as sa

from gridhelm.dispatch.forecast.cleaning import without_wild
from gridhelm.dispatch.observation import FORECAST_COLUMNS, noted_leads
from gridhelm.errors import InputError
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES
from gridhelm.storage.database import describe, open_database
from gridhelm.storage.periods import local_date, midnight_ms
from gridhelm.storage.queries import Row
from gridhelm.storage.readings import held_readings, noted_series
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_MINUTE
from gridhelm_training.history import GRID_AVAILABLE, complete_rows, fees
from gridhelm_training.past_heat import sent_balances, sent_heat

LEAST_SHARE_OF_STEP = 0.5


class NothingSentError(InputError):
    """The database has no decision of the site."""


def read_sent_history(url: sa.URL, site: Site, earlier: pd.DataFrame | None = None) -> pd.DataFrame:
    """Like `read_history`: each step's mean over time, where readings cover at least half of it.

    A wild reading is not learned from, however briefly it stood. Steps follow the local clock, or those
    of `earlier`, a history whose rows are all kept.
    """
    step_ms = site.step_minutes * MS_PER_MINUTE
    origin_ms = None if earlier is None else round(earlier.index[-1].timestamp() * 1000)
    parts = []
    with open_database(url) as engine, engine.connect() as connection:
        for rows in held_readings(connection, site.name):
            if origin_ms is None:
                origin_ms = midnight_ms(site.zone, local_date(site.zone, rows[0].start_ms))
            parts.append(_sums_by_step(rows, origin_ms, step_ms))
        noted = pd.DataFrame.from_dict(dict(noted_series(connection, site.name, "_forecast_kw")), "index")
        heat = sent_heat(site, sent_balances(connection, site, origin_ms or 0))
    if not parts:
        raise NothingSentError(f"database {describe(url)} has no decision of site '{site.name}'")
    steps = _by_step(pd.concat(parts))
    known_ms = steps["known_ms"]
    means = pd.DataFrame(steps["integral"] / known_ms.where(known_ms >= LEAST_SHARE_OF_STEP * step_ms))
    wild = _is_wild(means, step_ms)
    for extreme in ("lowest", "highest"):
        wild |= _is_wild(pd.DataFrame(steps[extreme]), step_ms)
    # Its neighbours stand in for such a step, as a gap would also end the day's episode and billing period.
    tame = means[list(SERIES)].mask(wild).interpolate("index", limit_direction="both")
    means[list(SERIES)] = tame.where(means.notna())
    if not (means[GRID_AVAILABLE] < 1).any():
        del means[GRID_AVAILABLE]
    means = means.assign(**_forecasts(noted, site, means.index[0]), **heat)
    means.index = pd.to_datetime(means.index, unit="ms", utc=True).rename("timestamp")
    means["import_price"] -= fees(site, means.index)
    sent = complete_rows(means, site, f"database {describe(url)}")
    if earlier is None:
        return sent
    joined = earlier.combine_first(sent).fillna({GRID_AVAILABLE: 1.0})
    return joined[sent.columns.union(earlier.columns, sort=False)]


def _forecasts(noted: pd.DataFrame, site: Site, origin_ms: int) -> "dict[str, pd.Series[float]]":
    """By column and by the step's start: the earliest that is remembered of what was said of that step."""
    step_ms, found = site.step_minutes * MS_PER_MINUTE, {}
    for series, column in enumerate(FORECAST_COLUMNS):
        said = [
            noted[name].set_axis(noted.index - (noted.index - origin_ms) % step_ms + steps * step_ms)
            for name, steps in noted_leads(site, series).items()
            if name in noted
        ]
        if said:
            found[column] = pd.concat(said).groupby(level=0).last()
    return found


def _is_wild(steps: pd.DataFrame, step_ms: int) -> pd.DataFrame:
    """For each of SERIES. Days without readings are passed over, so that a long silence costs nothing."""
    values, steps_per_day = steps[list(SERIES)], MS_PER_DAY // step_ms
    day, step = np.divmod((steps.index - steps.index[0]).to_numpy() // step_ms, steps_per_day)
    rows = pd.factorize(day)[0] * steps_per_day + step
    regular = np.full((rows[-1] + 1, len(SERIES)), np.nan)
    regular[rows] = values
    return values.notna().where(np.isnan(without_wild(regular, steps_per_day)[rows]), False)


def _sums_by_step(rows: Sequence[Row], origin_ms: int, step_ms: int) -> pd.DataFrame:
    """By the step's start: for how long each series is known, its integral over that time, its extremes."""
    table = np.array([tuple(row) for row in rows], float)
    since_ms, until_ms = table[:, :2].astype(np.int64).T
    first_ms = since_ms - (since_ms - origin_ms) % step_ms
    counts = -((first_ms - until_ms) // step_ms)
    # A piece for each step that a reading reaches into.
    row = np.repeat(np.arange(len(table)), counts)
    start_ms = first_ms[row] + step_ms * (np.arange(len(row)) - (counts.cumsum() - counts)[row])
    held_ms = np.minimum(until_ms[row], start_ms + step_ms) - np.maximum(since_ms[row], start_ms)
    values = pd.DataFrame(table[row, 2:], start_ms, [*SERIES, GRID_AVAILABLE])
    pieces = {"known_ms": values.notna().mul(held_ms, axis=0), "integral": values.mul(held_ms, axis=0)}
    return _by_step(pd.concat(pieces | {"lowest": values, "highest": values}, axis="columns"))


def _by_step(pieces: pd.DataFrame) -> pd.DataFrame:
    joined = {"known_ms": "sum", "integral": "sum", "lowest": "min", "highest": "max"}
    return pd.concat({key: pieces[key].groupby(level=0).agg(how) for key, how in joined.items()}, axis=1)
