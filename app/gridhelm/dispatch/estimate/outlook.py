"""What the first estimate reads: the forecast's scenarios, and what each kind can do, stage by stage.

Stage 0 is what is left of the current step. A decision is valued by what it leaves for stage 1.
"""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from gridhelm.assets.kind import Ratings
from gridhelm.assets.records import HOUR
from gridhelm.assets.soc_targets import targets
from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.forecast import Forecast
from gridhelm.plant.events import with_grid
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, State, cold_state

POWER_RATINGS = ("charge_kw", "discharge_kw")
MOST_CUTS = 16
"""Of stages, at the nearest windows. The work does not grow with the rest."""


@dataclass(frozen=True, slots=True)
class Pool:
    """All batteries as one. Energy counts from the site file's `soc_min`. Arrays are [stage]."""

    rated_kwh: float
    stored_kwh: float
    floor_kwh: Array
    ceiling_kwh: Array
    target_kwh: Array
    """To hold at the stage's start and through it, unless the grid fails: a backup, or a SOC to reach."""
    charge_kw: Array
    discharge_kw: Array
    charge_efficiency: float
    discharge_efficiency: float
    wear_cost_per_kwh: float
    inverter_share: float
    """Of its power, the part that passes the PV's inverter."""

    @property
    def kept_kwh(self) -> float:
        """What shaving a peak may not use, as this step ends."""
        return max(float(self.floor_kwh[1]), float(self.target_kwh[1]))

    @property
    def room_kwh(self) -> float:
        """What it may use on later days."""
        return float(self.ceiling_kwh[-1] - max(self.floor_kwh[-1], self.target_kwh.min()))


@dataclass(frozen=True, slots=True)
class Jobs:
    """Each needs its energy between two times, in hours from now. Arrays are [job]."""

    start_h: Array
    deadline_h: Array
    energy_kwh: Array
    max_kw: Array


@dataclass(frozen=True, slots=True)
class Outlook:
    clock_h: float
    """Now, in hours on the site's clock since 1970."""
    edges_h: Array
    """Where stages meet, in hours from now."""
    hours: Array
    load_kw: Array
    """[stage][scenario]"""
    pv_kw: Array
    """[stage][scenario]: as much as the inverter passes."""
    clipped_kw: Array
    """[stage][scenario]: the rest."""
    import_price: Array
    export_price: Array
    import_limit_kw: Array
    export_limit_kw: Array
    on_grid: Mask
    """[stage]: False in an announced outage."""
    in_outage: bool
    """With no announced end. The link's limits are those that return after it."""
    generator_kw: Array
    """[stage][generator]"""
    fuel_price: Array
    """[generator]"""
    pool: Pool
    week_kw: Array
    """Load less PV in the seven days that end with this step."""
    week_pv_kw: Array


def outlook_for(site: Site, state: State, forecast: Forecast) -> Outlook:
    state, now_s = state.in_force(), state.time.timestamp()
    if state.limits_ahead:
        forecast = _cut_at_windows(forecast, state, state.end(site))
    hours = np.concatenate([[state.hours_left(site)], forecast.hours])
    edges_h = np.concatenate([[0.0], hours.cumsum()])
    edges_s = now_s + 3600 * edges_h
    # A second's slack, so that a window that ends with a stage does not touch the next.
    stages_s = edges_s[:-1] + 1, edges_s[1:] - 1
    ratings = state.ratings_at(site, *stages_s)
    if in_outage := site.grid is not None and not state.grid.available and not ratings["on_grid"][0, -1]:
        ratings = with_grid(state, True).ratings_at(site, *stages_s)
    load_kw, pv_kw = np.empty((2, len(hours), forecast.load_kw.shape[1]), np.float32)
    load_kw[0], load_kw[1:], pv_kw[0], pv_kw[1:] = (
        state.load_kw,
        forecast.load_kw,
        state.pv_kw,
        forecast.pv_kw,
    )
    inverter_kw = site.pv.inverter_kw or np.inf
    passed_kw = np.minimum(pv_kw, inverter_kw)
    return Outlook(
        clock_h=clock_hours(site, state.time),
        edges_h=edges_h,
        hours=hours.astype(np.float32),
        load_kw=load_kw,
        pv_kw=passed_kw,
        clipped_kw=pv_kw - passed_kw,
        import_price=np.concatenate([[state.import_price], forecast.import_price]),
        export_price=np.concatenate([[state.export_price], forecast.export_price]),
        import_limit_kw=ratings["import_kw"][0],
        export_limit_kw=ratings["export_kw"][0],
        on_grid=ratings["on_grid"][0] > 0,
        in_outage=in_outage,
        generator_kw=ratings["generator_kw"].T,
        fuel_price=np.array([g.live_fuel_price(state.generators[g.name]) for g in site.generators]),
        pool=pool_for(site, state, ratings, edges_h),
        week_kw=forecast.past.load_kw - np.minimum(forecast.past.pv_kw, inverter_kw),
        week_pv_kw=forecast.past.pv_kw,
    )


def _cut_at_windows(forecast: Forecast, state: State, start: datetime) -> Forecast:
    """A window holds for each stage that it touches, so stages are cut at the steps around it."""
    ends = np.rint(forecast.hours.cumsum() / forecast.step_hours)
    times = [(window.start, window.until) for window in state.limits_ahead]
    steps = np.array([[(time - start) / HOUR / forecast.step_hours for time in each] for each in times])
    cuts = np.concatenate([np.floor(steps[:, 0] + 1e-6), np.ceil(steps[:, 1] - 1e-6)])
    cuts = np.setdiff1d(cuts[(cuts > 0) & (cuts < ends[-1])], ends)[:MOST_CUTS]
    if not len(cuts):
        return forecast
    order = np.concatenate([ends, cuts]).argsort(kind="stable")
    stage = np.concatenate([np.arange(len(ends)), ends.searchsorted(cuts)])[order]
    return replace(
        forecast,
        hours=np.diff(np.concatenate([ends, cuts])[order], prepend=0) * forecast.step_hours,
        **{series: getattr(forecast, series)[stage] for series in SERIES},
    )


def clock_hours(site: Site, time: datetime) -> float:
    return time.astimezone(site.zone).replace(tzinfo=UTC).timestamp() / 3600


def present_jobs(site: Site, state: State) -> Jobs:
    """In the order of the site's loads."""
    jobs = [(unit, job) for unit in site.flexible_loads if (job := state.flexible_loads.get(unit.name))]
    facts = [
        (0.0, (job.deadline - state.time) / HOUR, job.energy_kwh, unit.cap_kw(job)) for unit, job in jobs
    ]
    return Jobs(*np.array(facts).reshape(-1, 4).T)


def rated_pool(site: Site) -> Pool:
    """By the site file alone, in one stage."""
    cold = cold_state(site)
    return pool_for(site, cold, cold.ratings_at(site, np.zeros(1)), np.arange(2.0))


def pool_for(site: Site, state: State, ratings: Ratings, edges_h: Array) -> Pool:
    stages = len(edges_h) - 1
    floor_kwh, ceiling_kwh, above_floor_kwh = np.zeros((3, stages), np.float32)
    stored_kwh, traits = 0.0, np.zeros(4)
    rated_kwh = sum(battery.usable_kwh for battery in site.batteries)
    for b, battery in enumerate(site.batteries):
        now = state.batteries[battery.name]
        size_kwh = battery.capacity_kwh * now.state_of_health
        floor_soc: Array | float = max(battery.soc_min, min(now.soc_min or 0.0, now.soc))
        ceiling_soc = ratings["soc_max"][b]
        target_soc = np.full(stages, max(battery.soc_min, battery.backup_soc or 0.0))
        for target in targets(battery, state):
            start_h, until_h = ((time - state.time) / HOUR for time in (target.start, target.until))
            held = (edges_h[1:] > start_h + 1e-6) & (edges_h[:-1] <= until_h + 1e-6)
            target_soc[held] = np.maximum(target_soc[held], target.soc)
        if not (ratings["charge_kw"][b, 0] or ratings["discharge_kw"][b, 0]):
            # Its charge is out of reach until it is back.
            away = (ratings["charge_kw"][b] + ratings["discharge_kw"][b]).cumsum() == 0
            floor_soc, ceiling_soc = (np.where(away, now.soc, soc) for soc in (floor_soc, ceiling_soc))
            target_soc[away] = now.soc
        stored_kwh += (now.soc - battery.soc_min) * size_kwh
        floor_kwh += (floor_soc - battery.soc_min) * size_kwh
        ceiling_kwh += (ceiling_soc - battery.soc_min) * size_kwh
        above_floor_kwh += np.maximum(target_soc - floor_soc, 0) * size_kwh
        own = [battery.charge_efficiency, battery.discharge_efficiency, battery.wear_cost_per_kwh]
        traits += np.array([*own, battery.shares_pv_inverter]) * (battery.usable_kwh / rated_kwh)
    charge_kw, discharge_kw = (ratings[name].sum(axis=0, dtype=np.float32) for name in POWER_RATINGS)
    target_kwh = (floor_kwh + above_floor_kwh) * (above_floor_kwh > 0)
    scalars = traits.tolist() if rated_kwh else [1.0, 1.0, 0.0, 0.0]
    return Pool(rated_kwh, stored_kwh, floor_kwh, ceiling_kwh, target_kwh, charge_kw, discharge_kw, *scalars)
