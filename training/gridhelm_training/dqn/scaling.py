"""Choosing what the networks read for a site, and at what scale."""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.dqn.encoding import CONTEXT, NOTICE_HOURS, READINGS, Encoding, features
from gridhelm.plant.site import Generator, Site
from gridhelm.plant.state import Series, cold_state
from gridhelm_training.dqn.settings import DqnSettings

STANDARD_DEVIATIONS_PER_SCALE = 2
JOB_HOURS = 12.0
"""The scale of the time to a deadline, and of the energy owed as hours at full power."""

Feature = tuple[bool, float, float]
"""Whether it is read, its centre and its scale."""


def fit_encoding(
    site: Site, settings: DqnSettings, readings: Array, contexts: Array, *, has_outages: bool = False
) -> Encoding:
    """`readings` and `contexts` have a row for each step to learn from. The order is that of `features`."""
    series, grid = _series(site, settings, readings, contexts), _grid(site, readings, has_outages)
    read, centre, scale = np.array(series + _assets(site) + grid + _jobs(site)).T
    observed = np.flatnonzero(read)
    unit_kw = [_move_kw(generator, site.step_hours) for generator in site.generators]
    unit_kw += [max(b.charge_limit_kw, b.discharge_limit_kw) or 1.0 for b in site.batteries]
    switched = [g for g, generator in enumerate(site.generators) if _remembers_being_on(generator)]
    return Encoding(
        site, observed, centre[observed], scale[observed], np.array(unit_kw), np.array(switched, np.int64)
    )


def _series(site: Site, settings: DqnSettings, readings: Array, contexts: Array) -> list[Feature]:
    names, cold = CONTEXT + READINGS, cold_state(site)
    table = np.array(
        [
            features(site, cold.with_readings(row), context)[: len(names)]
            for row, context in zip(readings.tolist(), contexts, strict=True)
        ]
    )
    wanted = dict.fromkeys(CONTEXT, settings.outlook) | {
        "hour": not settings.outlook,
        "export_price": site.grid is not None and site.grid.export_price_factor is None,
        "pv_kw": site.pv.curtailable,
    }
    return [
        (
            wanted.get(name, True) and _varies(column),
            column.mean(),
            STANDARD_DEVIATIONS_PER_SCALE * column.std(),
        )
        for name, column in zip(names, table.T, strict=True)
    ]


def _varies(column: Array) -> bool:
    """By more than rounding, which scaling would blow up."""
    return bool(np.ptp(column) > 1e-5 * np.abs(column).max())


def _assets(site: Site) -> list[Feature]:
    found = [(True, (b.soc_max + b.soc_min) / 2, (b.soc_max - b.soc_min) / 2) for b in site.batteries]
    for generator in site.generators:
        found += [
            (True, generator.max_kw / 2, generator.max_kw / 2),
            (_remembers_being_on(generator), 0.5, 0.5),
            (generator.has_timers, 0.0, max(generator.min_up_minutes, generator.min_down_minutes)),
        ]
    return found


def _grid(site: Site, readings: Array, has_outages: bool) -> list[Feature]:
    announced = has_outages and site.grid is not None and site.grid.outages_announced
    half_peak_kw = (highest_import_kw(readings) or 1.0) / 2
    spans_steps = bool(site.demand_charges) and site.step_minutes % site.interval_minutes != 0
    found = [(has_outages, 0.5, 0.5), (announced, NOTICE_HOURS / 2, NOTICE_HOURS / 2)]
    found += [(spans_steps, 0.0, half_peak_kw * site.interval_minutes / 60)]
    return found + [(True, half_peak_kw, half_peak_kw), (True, 0.5, 0.5), (True, 0.5, 0.5)] * len(
        site.demand_charges
    )


def _jobs(site: Site) -> list[Feature]:
    found = []
    for load in site.flexible_loads:
        found += [
            (True, 0.0, load.max_kw * JOB_HOURS),
            (True, 0.0, JOB_HOURS),
            (load.minds_switching, 0.5, 0.5),
            (load.has_timers, 0.0, max(load.min_up_minutes, load.min_down_minutes)),
        ]
    return found


def highest_import_kw(readings: Array) -> float:
    """Were there no battery, generator or job."""
    series = Series(*readings.T)
    return float(np.max(series.load_kw - series.pv_kw, initial=0.0))


def _remembers_being_on(generator: Generator) -> bool:
    return generator.min_kw > 0 or generator.start_cost > 0 or generator.has_timers


def _move_kw(generator: Generator, hours: float) -> float:
    """The largest move of one step, a start or a stop included."""
    return min(generator.max_kw, max(generator.start_kw(hours), generator.stop_kw(hours)))
