"""What a coming peak is shaved from: the forecast's scenarios with their jobs, and heavier ones."""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.job_worth import Arrivals
from gridhelm.dispatch.estimate.outlook import Jobs, Outlook
from gridhelm.dispatch.estimate.peak_scenarios.shaving import TINY, Demand, job_envelopes

STRESS_CHANCES = np.array([0.03, 0.01, 0.03, 0.01, 0.003, 0.0005])
"""Of the paths of `_stress_paths`. A peak is made in the tail, beyond the forecast's scenarios."""
STRESS_JOB_RANKS = [-2, -1, -8, -8, -4, -8]
"""Each takes its arrivals from one scenario, ranked by their energy: −1 is the busiest."""
LASTS_HOURS = 3.0
BEYOND_THE_WEEK = 1.15


def _stress_paths(outlook: Outlook, net_kw: Array, week_kw: Array) -> Array:
    """[stage][path]: heavy loads that the site has shown it can draw.

    They are two of the forecast's upper edge, the present load lasting, the week's highest at about each
    hour, a little more than that, and the week's highest of any hour coming next.
    """
    day, starts_h = len(week_kw) // 7, outlook.edges_h[:-1] - outlook.edges_h[1]
    hour = max(1, day // 24)
    sums_kw = np.concatenate([week_kw[-1:] * 0, week_kw, week_kw[: hour - 1]]).cumsum()
    hourly_kw = ((sums_kw[hour:] - sums_kw[:-hour]) / hour).reshape(7, day).max(axis=0)
    at = np.rint(starts_h * day / 24).astype(np.intp)
    envelope_kw = hourly_kw[(at[:, None] + [-hour, 0, hour]) % day].max(axis=1)
    envelope_kw[1] = week_kw.reshape(7, day)[:, np.arange(-hour, hour + 1)].max()
    mean_kw, heaviest_kw = net_kw.sum(axis=1) / net_kw.shape[1], net_kw.max(axis=1)
    lasting_kw = heaviest_kw + (net_kw[0, 0] - heaviest_kw).clip(min=0) * np.exp(
        -np.square(starts_h / LASTS_HOURS)
    )
    any_time_kw = np.where(starts_h < 1, hourly_kw.max(), mean_kw)
    any_time_kw[1] = week_kw.max()
    paths = [
        (mean_kw + 3 * heaviest_kw) / 4,
        heaviest_kw,
        lasting_kw,
        envelope_kw,
        BEYOND_THE_WEEK * envelope_kw,
        any_time_kw,
    ]
    stress_kw: Array = np.maximum(paths, mean_kw).T
    stress_kw[0] = net_kw[0, 0]
    return stress_kw


def coming_demand(
    outlook: Outlook, present: Jobs, arrivals: Arrivals, *, grid_charging: bool
) -> tuple[Demand, Array, Array]:
    """With each path's chance, and its load if every job goes at an even pace."""
    pool, scenarios = outlook.pool, outlook.load_kw.shape[1]
    generator_kw = outlook.generator_kw.sum(axis=1)
    net_kw = outlook.load_kw - outlook.pv_kw
    net_kw = np.hstack([net_kw, _stress_paths(outlook, net_kw, outlook.week_kw)]) - generator_kw[:, None]
    charge_kw = pool.charge_kw[:, None]
    if not grid_charging:
        own_kw = outlook.pv_kw + outlook.clipped_kw * bool(pool.inverter_share) + generator_kw[:, None]
        dull_kw = own_kw.min(axis=1, keepdims=True).repeat(len(STRESS_CHANCES), axis=1)
        charge_kw = np.minimum(charge_kw, np.hstack([own_kw, dull_kw]))
    room_kwh = (pool.ceiling_kwh - np.maximum(pool.floor_kwh, pool.target_kwh))[:, None]
    latest_kw = even_kw = np.zeros(net_kw.shape, net_kw.dtype)
    if len(present.max_kw) or len(arrivals.scenario):
        busiest = np.bincount(
            arrivals.scenario, arrivals.jobs.energy_kwh * (arrivals.jobs.start_h < 24), scenarios
        ).argsort()[STRESS_JOB_RANKS]
        paths = np.concatenate([np.arange(scenarios), busiest])
        comes = np.vstack([np.ones((len(present.max_kw), len(paths))), arrivals.scenario[:, None] == paths])
        jobs = Jobs(
            *(
                np.concatenate([getattr(present, name), getattr(arrivals.jobs, name)])
                for name in Jobs.__slots__
            )
        )
        latest_kwh, earliest_kwh, open_kwh = job_envelopes(jobs, outlook.edges_h)
        pace = (latest_kwh[-1] / (open_kwh[-1] + TINY))[:, None]
        hours = outlook.hours[:, None] + TINY
        open_kw = (open_kwh[1:] - open_kwh[:-1]) / hours
        latest_kw = ((latest_kwh[1:] - latest_kwh[:-1]) @ comes / hours).astype(np.float32)
        even_kw = open_kw @ (comes * pace)
        charge_kw = charge_kw + open_kw @ comes - latest_kw
        room_kwh = room_kwh + ((earliest_kwh - latest_kwh) @ comes)[:-1]
    chances = np.concatenate([np.full(scenarios, (1 - STRESS_CHANCES.sum()) / scenarios), STRESS_CHANCES])
    parts = (outlook.hours[:, None], net_kw, latest_kw, charge_kw, pool.discharge_kw[:, None], room_kwh)
    return Demand(*(part.astype(np.float32, copy=False) for part in parts)), chances, net_kw + even_kw
