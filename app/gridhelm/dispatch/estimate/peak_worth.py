"""What a demand charge makes of stored energy, and what it really costs to raise the peak.

Raising the peak to q costs only if no later day of the period would have raised it as far:

    C'(q) = price_per_kw × P(the later days' peak < q)

In scenario s, the lowest level that the energy E can keep is qₛ(E). So with a peak of p paid for,

    V(E, p) = meanₛ C(max(p, qₛ(E)))

which is convex in both. Its slope in E adds to the worth of a kWh, and its slope in p, C'(p) × P(qₛ < p),
is the price of a rise. The aim is the p at which the two balance, and each slope is taken there.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.estimate.outlook import Pool
from gridhelm.dispatch.estimate.past_days import SURGE_ODDS, Precedents
from gridhelm.dispatch.estimate.shaving import Demand, needed_kwh, share_out_of_reach, share_short
from gridhelm.dispatch.estimate.storage_worth import SEGMENT_EDGES, SEGMENTS

SPANS = 20
SPAN_EDGES = np.linspace(0, 1, SPANS + 1, dtype=np.float32)
SURGE_SHARE, SURGE_SHARE_WITH_JOBS = 0.75, 0.35
"""The chance given to past surges, beside the forecast's scenarios. They know nothing of today's jobs."""
REMOTE_SHARES, REMOTE_PRICES = np.interp(SEGMENT_EDGES[:-1] / SEGMENTS, [0.3, 0.55], [0.0, 0.7]), 0.75
"""The widened tail overstates a remote risk, and would keep the batteries from trading. So this share of a
segment's worth is left out, up to so many times the mean price. The last third is never traded that way:
with it gone, any surge sets the peak."""
LEAST_CHANCE = 0.004
"""No rise is taken to be free, so none is made for nothing."""
HOURS_TO_KNOW_BETTER, HOURS_WITH_JOBS = 1.6, 3.0
"""Hindsight would never raise a peak before it is sure to. A rise is weighed against this long a gain.
Jobs that are put off give no sign until their deadlines are near, so with them it is longer."""


@dataclass(frozen=True, slots=True)
class ChargeAhead:
    price_per_kw: float
    paid_kw: float
    """The peak so far, or the floor."""
    interval_hours: float
    in_window: Mask
    """[stage]: and in this period."""
    mean_price: float
    has_jobs: bool
    hour: float
    activity_kw: float
    """The recent load."""
    precedents: Precedents


@dataclass(frozen=True, slots=True)
class PeakWorth:
    aim_kw: float
    price_at_aim: float
    """C' there."""
    lowest_kw: float
    span_kw: float
    rise_price_per_kw: Array
    """[span]: of raising the peak through each span above `lowest_kw`."""
    storage_per_kwh: Array
    """[segment]"""
    job_per_kwh: Array
    """[stage]: of a kWh that a job would otherwise get, at its latest, in that stage."""


def peak_worth(
    charge: ChargeAhead, demand: Demand, chances: Array, pool: Pool, elsewhere_kw: Array, highest_kw: float
) -> PeakWorth:
    """`elsewhere_kw` is [stage]: what may be imported outside the window."""
    later_kw, later_chance = charge.precedents.later_kw, charge.precedents.later_chance
    lowest_kw = max(charge.paid_kw, float(np.interp(LEAST_CHANCE, later_chance, later_kw)))
    levels_kw = lowest_kw + max(highest_kw - lowest_kw, 0.2 * lowest_kw, 1e-3) * SPAN_EDGES
    span_kw = float(levels_kw[1] - levels_kw[0])
    prices = charge.price_per_kw * np.interp(levels_kw[1:] - span_kw / 2, later_kw, later_chance)

    allowed_kw = np.where(charge.in_window[:, None], levels_kw, elsewhere_kw[:, None].astype(np.float32))
    needed, sums = needed_kwh(demand, pool, allowed_kw[:, None])
    unshaved_kw = np.where(charge.in_window[:, None], demand.net_kw - demand.discharge_kw, 0)
    beyond_room = (needed[2:] - demand.room_kwh[2:, :, None]).max(axis=0)
    out_of_reach = share_out_of_reach(beyond_room, unshaved_kw[1:].max(axis=0), levels_kw)

    surges_kwh = charge.precedents.surges_kwh(charge.hour, charge.activity_kw, levels_kw)
    surge_share = SURGE_SHARE_WITH_JOBS if charge.has_jobs else SURGE_SHARE
    surge_chances = (SURGE_ODDS[:-1] - SURGE_ODDS[1:]) * surge_share
    chances = np.concatenate([chances * (1 - surge_share), surge_chances])
    from_now, from_next = (np.concatenate([needed[stage], surges_kwh], dtype=np.float32) for stage in (0, 1))
    out_of_reach = np.concatenate([out_of_reach, np.zeros((len(surge_chances), SPANS), np.float32)])

    def short(needed: Array, held_kwh: Array) -> Array:
        """[held][scenario][span]"""
        return np.maximum(share_short(needed, held_kwh.astype(np.float32)[:, None, None]), out_of_reach)

    kept_kwh = max(float(pool.floor_kwh[1]), float(pool.target_kwh[1]))
    reach_kwh = max(pool.rated_kwh / SEGMENTS, 0.5 * span_kw)
    near_kwh = (max(pool.stored_kwh - kept_kwh, 0) + reach_kwh * np.array([-1, 0, 1])).clip(min=0)
    less, now, more = short(from_now, near_kwh)
    saved = (less - more) * chances[:, None] * prices * (span_kw / (near_kwh[2] - near_kwh[0]))
    worth_from = np.concatenate([saved.sum(axis=0)[::-1].cumsum()[::-1], [0]])
    rise_per_kwh = np.maximum(prices * (1 - chances @ now), LEAST_CHANCE * charge.price_per_kw)
    gain_hours = HOURS_WITH_JOBS if charge.has_jobs else HOURS_TO_KNOW_BETTER
    rise_per_kwh = np.maximum.accumulate(rise_per_kwh) / max(gain_hours, charge.interval_hours)
    aim = _balance(worth_from, rise_per_kwh)
    above_aim = (np.arange(1, SPANS + 1) - aim).clip(0, 1)
    aim_kw = lowest_kw + aim * span_kw

    # Jobs served early in this step hold part of what the next one needs.
    early_kw = min(
        float(aim_kw - demand.net_kw[0, 0] - demand.latest_kw[0, 0]),
        float(demand.room_kwh[1, 0] - (pool.ceiling_kwh[1] - kept_kwh)) / float(demand.hours[0, 0]),
    )
    early_kwh = max(early_kw, 0) * float(demand.hours[0, 0])
    storage_per_kwh = np.zeros(SEGMENTS)
    if pool.rated_kwh:
        edges_kwh = (SEGMENT_EDGES * (pool.rated_kwh / SEGMENTS) - kept_kwh).clip(min=0) + early_kwh
        costs = chances @ (short(from_next, edges_kwh) @ (above_aim * prices * span_kw)).T
        spared = costs[:-1] - costs[1:]
        storage_per_kwh = np.maximum.accumulate(spared[::-1])[::-1] * (SEGMENTS / pool.rated_kwh)
        if not charge.has_jobs:
            storage_per_kwh -= np.minimum(REMOTE_SHARES * storage_per_kwh, REMOTE_PRICES * charge.mean_price)
    # The need is greatest up to the stage where the running sum from the end is least.
    ends = np.concatenate([sums, np.zeros((1, *sums.shape[1:]), sums.dtype)]).argmin(axis=0)[:, :-1]
    by_end = np.bincount(ends.ravel(), (saved[: len(ends)] * above_aim).ravel(), len(sums) + 1)
    return PeakWorth(
        aim_kw,
        float(prices[min(int(aim), SPANS - 1)]),
        lowest_kw,
        span_kw,
        rise_per_kwh * charge.interval_hours,
        storage_per_kwh,
        by_end[::-1].cumsum()[::-1][1:],
    )


def _balance(worth_at_edges: Array, rise_in_spans: Array) -> float:
    """In spans: where the falling worth of a kWh meets the rising price of importing it."""
    span = int((worth_at_edges[1:] <= rise_in_spans).argmax())
    fall = worth_at_edges[span] - worth_at_edges[span + 1]
    return span + min(max((worth_at_edges[span] - rise_in_spans[span]) / (fall + 1e-12), 0.0), 1.0)
