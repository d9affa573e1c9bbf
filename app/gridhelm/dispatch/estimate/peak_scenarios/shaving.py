"""The energy that it takes to keep import under a level, with the batteries and the jobs as one store.

Jobs count as load at their latest. What they could have had by a time, and need not yet, is room in the
store. Above the level the store gives, and below it the store refills, so going back through the stages

    needed(level) ← max(0, needed(level) + (load − level)·Δt)

with the losses of either direction. That is a running sum less its running minimum.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.outlook import Jobs, Pool

TINY = 1e-9


@dataclass(frozen=True, slots=True)
class Demand:
    """Arrays are [stage][path]; a path is a scenario, or a stretch of the past."""

    hours: Array
    """[stage][1]"""
    net_kw: Array
    """The load less PV and generators."""
    latest_kw: Array
    """The jobs' power if each is put off as long as it can be."""
    charge_kw: Array
    """The most that the store can take."""
    discharge_kw: Array
    room_kwh: Array
    """The most that it can hold when the stage begins."""


def job_envelopes(jobs: Jobs, edges_h: Array) -> tuple[Array, Array, Array]:
    """[edge][job]: the energy that each has had at its latest, and at its earliest; and its hours open."""
    run_h = np.minimum(jobs.energy_kwh / (jobs.max_kw + TINY), jobs.deadline_h - jobs.start_h).clip(min=0)
    since_h = edges_h[:, None] - jobs.start_h
    latest_kwh = (edges_h[:, None] - (jobs.deadline_h - run_h)).clip(0, run_h) * jobs.max_kw
    open_kwh = since_h.clip(0, (jobs.deadline_h - jobs.start_h).clip(min=0)) * jobs.max_kw
    return latest_kwh, since_h.clip(0, run_h) * jobs.max_kw, open_kwh


def needed_kwh(demand: Demand, pool: Pool, levels_kw: Array) -> tuple[Array, Array]:
    """[stage][path][level]: the energy needed as each stage begins, and the running sum from the end.

    `levels_kw` is [stage][1][level], as a level holds only in a charge's window.
    """
    over_kw = (demand.net_kw + demand.latest_kw)[:, :, None] - levels_kw
    # Only what the batteries carry is lost from: a job that is served early is not.
    lossy_kw = np.maximum(over_kw - demand.latest_kw[:, :, None], 0)
    drawn_kw = np.maximum(over_kw, -demand.charge_kw[:, :, None])
    drawn_kw += lossy_kw * (1 / (pool.charge_efficiency * pool.discharge_efficiency) - 1)
    sums_kwh = _running_back(np.add, drawn_kw * demand.hours[:, :, None])
    least_kwh = _running_back(np.minimum, np.minimum(sums_kwh, 0))
    return (sums_kwh - least_kwh) * pool.charge_efficiency, sums_kwh


def _running_back(combine: np.ufunc, by_stage: Array) -> Array:
    """From the last stage. `accumulate` goes number by number, so a loop is faster over a few wide stages."""
    if len(by_stage) > by_stage[0].size:
        running: Array = combine.accumulate(by_stage[::-1])[::-1]
        return running
    for later, stage in pairwise(by_stage[::-1]):
        combine(later, stage, out=stage)
    return by_stage


def share_short(needed: Array, held_kwh: Array | float) -> Array:
    """Of each span between two even levels, along the last axis, the share that `held_kwh` misses."""
    drop_kwh = np.maximum(needed[..., :-1] - needed[..., 1:], 0)
    # Where the need ends inside a span, it fell as fast as in the span before.
    drop_kwh[..., 1:] = np.where(
        needed[..., 2:] > 0, drop_kwh[..., 1:], np.maximum(drop_kwh[..., 1:], drop_kwh[..., :-1])
    )
    share: Array = (needed[..., :-1] - held_kwh) / (drop_kwh + TINY)
    return share.clip(0, 1)


def share_out_of_reach(beyond_room_kwh: Array, unshaved_kw: Array, levels_kw: Array) -> Array:
    """[path][span]: the share that even a full store cannot keep, for want of room or of power."""
    by_power = (unshaved_kw[:, None] - levels_kw[:-1]) / (levels_kw[1] - levels_kw[0])
    share: Array = np.maximum(share_short(np.maximum(beyond_room_kwh, 0), 0.0), by_power.clip(0, 1))
    return share
