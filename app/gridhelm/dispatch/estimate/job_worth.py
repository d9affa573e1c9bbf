"""What a kWh given to a job now saves later. A job is a small store with a deadline.

At each level of the supply curve the jobs take what is spare, the earliest deadline first, and ask the
rest of the bus for what they still lack. If a job can then get A(p) kWh at a price of p or less, the last
kWh of an amount e costs the p at which A(p) = e. Jobs meet only through that curve.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.outages import Scenarios
from gridhelm.dispatch.estimate.outlook import Jobs, Outlook
from gridhelm.dispatch.estimate.supply import SupplyCurve

JOB_SEGMENTS = 3
"""Equal shares of what a job can take in this step, each with a worth of its own."""
MOST_GROUPS = 4
ARRIVAL_GROUP_ENDS_H = np.array([6.0, 13.0, 22.0, 32.0])
TINY = 1e-9


@dataclass(frozen=True, slots=True)
class Arrivals:
    """Jobs that have not come yet."""

    jobs: Jobs
    scenario: Indices
    """[job]: the one of the forecast's scenarios in which it comes."""


@dataclass(frozen=True, slots=True)
class Group:
    """Jobs that are served as one."""

    stages: slice
    max_kw: Array
    """[stage][1][scenario]"""
    energy_kwh: Array
    """[scenario]"""


def hours_open(jobs: Jobs, edges_h: Array) -> Array:
    """[stage][job]: how much of each stage lies between a job's start and its deadline."""
    within_h: Array = np.maximum(np.minimum(edges_h[:, None], jobs.deadline_h), jobs.start_h)
    return within_h[1:] - within_h[:-1]


def serve_jobs(
    outlook: Outlook, curve: SupplyCurve, cases: Scenarios, present: Jobs, arrivals: Arrivals, to_start: Mask
) -> Array:
    """Take the jobs' power out of the curve. Returns each present job's worth per kWh, [job][segment].

    `to_start` marks the jobs that have not begun, and cannot be interrupted once they have.
    """
    open_h = hours_open(present, outlook.edges_h)
    members = _by_deadline(present)
    groups = _groups(outlook, present, open_h, members[:, :, None])
    own = len(groups)
    groups += _arrival_groups(outlook, arrivals, cases.of_forecast)
    spare_kw, hours = curve.spare_kw[:, 1:-1], outlook.hours
    draws_kw = {}
    for position in sorted(range(len(groups)), key=lambda each: groups[each].stages.stop):
        group = groups[position]
        draws_kw[position] = _draw_kw(group, spare_kw[group.stages], hours[group.stages])
        spare_kw[group.stages] -= draws_kw[position]

    levels, scenarios = spare_kw.shape[1:]
    widths = ((curve.prices[1:] - curve.prices[:-1])[:, None] * cases.chances).ravel()
    starting_per_kwh = np.zeros(len(to_start))
    later_kwh = np.zeros((len(present.max_kw), levels * scenarios), np.float32)
    for position, group in enumerate(groups[:own]):
        share = (spare_kw[group.stages] + draws_kw[position]) / (group.max_kw + TINY)
        share, inside = share.clip(0, 1).reshape(-1, levels * scenarios), members[:, position]
        for job in np.flatnonzero(inside & to_start).tolist():
            prices = curve.prices[0] + (1 - share) @ widths
            starting_per_kwh[job] = _worth_of_starting(
                present, job, outlook.edges_h[: len(prices) + 1], prices
            )
        most_kwh = (open_h[1 : group.stages.stop, inside] * present.max_kw[inside]).T.astype(np.float32)
        later_kwh[inside] = most_kwh @ share[1:]
    # The days beyond the horizon are taken to offer what those within it do.
    later_kwh *= np.maximum(present.deadline_h / outlook.edges_h[-1], 1)[:, None]
    # Segment k is bought later unless A(p) reaches beyond it; the mean over its width is the price integral.
    width_kwh = segment_kwh(present, open_h[0])[:, None, None] + TINY
    tops_kwh = present.energy_kwh[:, None, None] - width_kwh * np.arange(JOB_SEGMENTS)[:, None]
    lacking = ((tops_kwh.astype(np.float32) - later_kwh[:, None]) / width_kwh.astype(np.float32)).clip(0, 1)
    return np.where(to_start[:, None], starting_per_kwh[:, None], curve.prices[0] + lacking @ widths)


def _worth_of_starting(jobs: Jobs, job: int, edges_h: Array, prices: Array) -> float:
    """Per kWh drawn now: the cheapest later run, less the rest of a run that starts now."""
    run_h = jobs.energy_kwh[job] / (jobs.max_kw[job] + TINY)
    last_h = max(min(jobs.deadline_h[job], edges_h[-1]) - run_h, edges_h[1])
    starts_h, now_h = np.minimum(edges_h[1:], last_h), min(edges_h[1], run_h)
    paid = np.concatenate([[0], np.cumsum(prices * np.diff(edges_h))])
    later = np.interp(starts_h + run_h, edges_h, paid) - np.interp(starts_h, edges_h, paid)
    return float((later.min() - np.diff(np.interp([now_h, run_h], edges_h, paid))[0]) / (now_h + TINY))


def segment_kwh(present: Jobs, hours_now: Array) -> Array:
    return np.minimum(present.energy_kwh, present.max_kw * hours_now) / JOB_SEGMENTS


def _draw_kw(group: Group, spare_kw: Array, hours: Array) -> Array:
    """[stage][level][scenario]: an even share of what is spare, and what it lacks spread over the rest."""
    # Repeated once, as NumPy is several times slower when it must broadcast over the levels.
    max_kw = group.max_kw.repeat(spare_kw.shape[1], axis=1)
    free_kw = np.minimum(spare_kw.clip(0, np.inf), max_kw)
    free_kwh = (hours @ free_kw.reshape(len(hours), -1)).reshape(free_kw.shape[1:])
    room_kwh = hours @ group.max_kw[:, 0] - free_kwh
    taken = np.minimum(group.energy_kwh / (free_kwh + TINY), 1)
    lacking = ((group.energy_kwh - free_kwh) / (np.maximum(room_kwh, 0) + TINY)).clip(0, 1)
    draw_kw: Array = free_kw * (taken - lacking) + max_kw * lacking
    return draw_kw


def _by_deadline(jobs: Jobs) -> Mask:
    """[job][group]: whether it is a member. Many jobs are pooled, so that the work hardly grows with them."""
    count = len(jobs.deadline_h)
    groups = min(count, MOST_GROUPS)
    ranks = jobs.deadline_h.argsort(kind="stable").argsort()
    members: Mask = ranks[:, None] * groups // max(count, 1) == np.arange(groups)
    return members


def _arrival_groups(outlook: Outlook, arrivals: Arrivals, of_forecast: Indices) -> list[Group]:
    jobs = arrivals.jobs
    if not len(jobs.start_h):
        return []
    group = ARRIVAL_GROUP_ENDS_H.searchsorted(jobs.deadline_h)[:, None] == np.arange(
        len(ARRIVAL_GROUP_ENDS_H) + 1
    )
    members = group[:, group.any(axis=0), None] & (arrivals.scenario[:, None] == of_forecast)[:, None, :]
    return _groups(outlook, jobs, hours_open(jobs, outlook.edges_h), members)


def _groups(outlook: Outlook, jobs: Jobs, open_h: Array, members: Mask) -> list[Group]:
    """`members` is [job][group][scenario]. What can wait until after the horizon is owed in part."""
    count, groups, scenarios = members.shape
    flat = members.reshape(count, groups * scenarios).astype(np.float32)
    within = open_h.sum(axis=0) / np.maximum(jobs.deadline_h - jobs.start_h, TINY)
    energy_kwh = ((jobs.energy_kwh * within).astype(np.float32) @ flat).reshape(groups, scenarios)
    mean_kw = (open_h * jobs.max_kw / (outlook.hours[:, None] + TINY)).astype(np.float32)
    max_kw = (mean_kw @ flat).reshape(len(open_h), groups, 1, scenarios)
    used = max_kw.sum(axis=(2, 3)) > 0
    firsts, ends = used.argmax(axis=0).tolist(), (len(used) - used[::-1].argmax(axis=0)).tolist()
    return [
        Group(slice(first, end), max_kw[first:end, g], energy_kwh[g])
        for g, (first, end) in enumerate(zip(firsts, ends, strict=True))
    ]
