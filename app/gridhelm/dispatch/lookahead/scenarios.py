"""From the forecast, the site's past and what is announced to the scenarios that the formulation solves."""

from functools import cache

import numpy as np

from gridhelm.assets import kinds_of
from gridhelm.assets.past import Past
from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.forecast import Forecast
from gridhelm.dispatch.lookahead.history import Outages
from gridhelm.dispatch.lookahead.stages import stage_starts
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm.dispatch.planner import Outlook
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

HORIZON_HOURS, END_EVERY_HOURS = 32, 4
"""It ends at the next multiple of the second on the clock, so that its end does not move with each call."""
MOST_HOURS = HORIZON_HOURS + END_EVERY_HOURS + 1
MOST_STAGES, LEAST_STAGES, WINDOW_STAGES = 20, 6, 4
"""The last are kept for the edges of announced windows, so that a window moves no other edge."""
MOST_SCHEDULE_STAGES = 12
MOST_SCENARIOS, SIZE_TIMES_SCENARIOS = 6, 90
"""A larger site gets fewer scenarios, and then fewer stages. The size is about the rows of one stage."""
SIZE_TIMES_STAGES = 2200
STRESS_CHANCE, STRESS_BEYOND = 0.01, 0.5
"""Of one more, heavy scenario. Its load lies beyond the highest, by this share of the way from the mean."""
LONG_OUTAGE_STRESS = 1.5
"""Above 1, the scenarios of an outage under way lean towards the long ones, which cost the most."""


def dimensions(site: Site) -> tuple[int, int]:
    """How many scenarios a site gets, and how many stages besides those for windows."""
    size = sum(kind.size(site) for kind in kinds_of(site))
    scenarios = min(MOST_SCENARIOS, max(1, SIZE_TIMES_SCENARIOS // size))
    return scenarios, min(MOST_STAGES, max(LEAST_STAGES, SIZE_TIMES_STAGES // size))


def window_stages(site: Site) -> int:
    """A daily window has about three edges within the horizon."""
    return WINDOW_STAGES + min(3 * len(site.schedule), MOST_SCHEDULE_STAGES)


def outlook_for(site: Site, state: State, forecast: Forecast, past: Past, outages: Outages) -> Outlook:
    (scenarios, stages), step_hours, start = dimensions(site), site.step_hours, state.end(site)
    first_step = round((past.clock_h + state.hours_left(site)) % 24 / step_hours)
    count = round(HORIZON_HOURS / step_hours) + -first_step % int(END_EVERY_HOURS / step_hours)
    by_step, chances = _by_step(forecast, scenarios, count), np.full(scenarios, 1 / scenarios)
    means = by_step.mean(axis=1)
    by_step = np.concatenate([by_step, _stressed(site, forecast, by_step)[:, None]], axis=1)
    chances, scenarios = np.append((1 - STRESS_CHANCE) * chances, STRESS_CHANCE), scenarios + 1
    times_s = start.timestamp() + 3600 * step_hours * np.arange(by_step.shape[2])
    breaks = np.zeros(len(times_s), bool)
    for kind in kinds_of(site):
        breaks[_steps_at(kind.breaks_s(site, state, times_s), times_s)] = True
    starts = stage_starts(site, first_step, np.array([means[0] - means[1], *means[2:]]), breaks, stages)
    series = np.add.reduceat(by_step, starts, axis=2) / np.diff(starts, append=len(times_s))
    if state.limits_ahead:
        edges_s = [time.timestamp() for window in state.limits_ahead for time in (window.start, window.until)]
        finer = np.union1d(starts, np.setdiff1d(_steps_at(edges_s, times_s), starts)[: window_stages(site)])
        series, starts = series[:, :, starts.searchsorted(finer, "right") - 1], finer
    hours = np.diff(starts, append=len(times_s)) * step_hours
    edges_hours = np.concatenate([[0], state.hours_left(site) + np.append(0, hours.cumsum())])
    expected: dict[str, Array] = {}
    for kind in kinds_of(site):
        expected |= kind.expect(site, state, past, edges_hours)
    grid_up = _grid_up(site, state, past, outages, starts * step_hours + hours / 2, scenarios)
    return Outlook(hours, series.astype(np.float32), chances, grid_up, expected)


def _by_step(forecast: Forecast, scenarios: int, count: int) -> Array:
    """[SERIES][scenario][step]. What the EMS sent keeps its detail inside one of the forecast's stages."""
    stage = np.arange(len(forecast.hours)).repeat(np.rint(forecast.hours / forecast.step_hours).astype(int))
    means, stage = forecast.mean_by_step()[:count].T, stage[:count]
    powers_kw = _fewer(forecast, scenarios)[:, stage].transpose(0, 2, 1)
    by_step = np.empty((len(means), scenarios, len(stage)))
    by_step[2:] = means[2:, None]
    by_step[:2] = powers_kw + (means[:2] - powers_kw.mean(axis=1))[:, None]
    by_step[:2] = np.maximum(by_step[:2], np.minimum(powers_kw, 0))
    return by_step


def _stressed(site: Site, forecast: Forecast, by_step: Array) -> Array:
    """[SERIES][step]: the highest load and least PV of the scenarios and the past week, by time of day."""
    load_kw, pv_kw = (each.reshape(PAST_DAYS, -1) for each in (forecast.past.load_kw, forecast.past.pv_kw))
    week = np.arange(by_step.shape[2]) % site.steps_per_day
    stressed = by_step[:, 0].copy()
    stressed[0] = np.maximum(by_step[0].max(axis=0), load_kw.max(axis=0)[week])
    stressed[0] += STRESS_BEYOND * (by_step[0].max(axis=0) - by_step[0].mean(axis=0))
    stressed[1] = np.minimum(by_step[1].min(axis=0), pv_kw.min(axis=0)[week].clip(min=0))
    return stressed


def _fewer(forecast: Forecast, count: int) -> Array:
    """[load, PV][stage][scenario], from the lightest day to the heaviest.

    Each takes its ups and downs from one of the forecast's scenarios, and its values from the means of
    as many equal groups of the quantiles. So each stage keeps its mean, and most of its spread.
    """
    powers_kw = np.array([forecast.load_kw, forecast.pv_kw])
    weights = forecast.hours / (1 + forecast.starts_h / 24) * (forecast.starts_h < 26)
    by_energy = np.argsort(weights @ (powers_kw[0] - powers_kw[1]), kind="stable")
    chosen = by_energy[((np.arange(count) + 0.5) * len(by_energy) / count).astype(int)]
    ranks = powers_kw[:, :, chosen].argsort(kind="stable").argsort()
    return np.take_along_axis(np.sort(powers_kw) @ _groups(len(by_energy), count), ranks, axis=2)


@cache
def _groups(size: int, count: int) -> Array:
    """[value][group]: takes values in order to the means of equal groups of them."""
    values = np.arange(size)[:, None]
    groups: Array = np.diff(np.linspace(0, size, count + 1).clip(values, values + 1))
    return groups * count / size


def _steps_at(wanted_s: "list[float] | Array", times_s: Array) -> Indices:
    """The steps that begin at those times, or on either side of one that falls within a step."""
    steps = ((np.asarray(wanted_s) - times_s[0]) / (times_s[1] - times_s[0])).round(6)
    steps = np.concatenate([np.floor(steps), np.ceil(steps)])
    return steps[(steps > 0) & (steps < len(times_s))].astype(np.intp)


def _grid_up(
    site: Site, state: State, past: Past, outages: Outages, middles_h: Array, count: int
) -> Mask | None:
    """An outage with no announced end lasts as past ones did, and at least one step more."""
    ends_unknown = (
        state.ratings_at(site, np.array([np.inf]))["on_grid"][0, 0] == 0
        if not state.grid.available
        else False
    )
    if site.grid is None or not ends_unknown:
        return None
    down_steps = int(np.logical_and.accumulate(past.series["grid_available"][::-1] < 0.5).sum())
    ranks = 1 - (1 - (np.arange(count) + 0.5) / count) ** LONG_OUTAGE_STRESS
    # Not in the order of the scenarios' loads, as a heavy day makes no outage longer.
    left_h = outages.hours_left((down_steps + 1) * site.step_hours, ranks)[
        (3 * np.arange(count) % 7).argsort()
    ]
    return np.asarray(middles_h > np.maximum(left_h, site.step_hours)[:, None])
