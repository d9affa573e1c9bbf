"""One demand charge's worth, from the scenarios and from the period's later days.

Raising the peak to q costs only if no later day of the period would have raised it as far:

    C'(q) = price_per_kw × P(the later days' peak < q)

In scenario s, the lowest level that the energy E can keep is qₛ(E). So with a peak of p paid for,

    V(E, p) = meanₛ C(max(p, qₛ(E)))

which is convex in both. Its slope in E adds to the worth of a kWh, and its slope in p, C'(p) × P(qₛ < p),
is the price of a rise.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.outlook import Pool
from gridhelm.dispatch.estimate.peak_scenarios.past_days import SURGE_ODDS, Precedents
from gridhelm.dispatch.estimate.peak_scenarios.shaving import (
    Demand,
    needed_kwh,
    share_out_of_reach,
    share_short,
)
from gridhelm.dispatch.estimate.peak_worth import LEAST_CHANCE, SPANS, PeakWorth
from gridhelm.dispatch.estimate.storage_worth import SEGMENT_EDGES, SEGMENTS

SPAN_EDGES = np.linspace(0, 1, SPANS + 1, dtype=np.float32)
SURGE_SHARE, SURGE_SHARE_WITH_JOBS = 0.75, 0.35
"""The chance given to past surges, beside the forecast's scenarios. They know nothing of today's jobs."""
REMOTE_SHARES, REMOTE_PRICES = np.interp(SEGMENT_EDGES[:-1] / SEGMENTS, [0.3, 0.55], [0.0, 0.7]), 0.75
"""The widened tail overstates a remote risk, and would keep the batteries from trading. So this share of a
segment's worth is left out, up to so many times the mean price. The last third is never traded that way:
with it gone, any surge sets the peak."""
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
class _Needs:
    """What each path needs to keep each level. The forecast's paths come first, then the surges."""

    chances: Array
    from_now_kwh: Array
    from_next_kwh: Array
    """[path][level]"""
    out_of_reach: Array
    """[path][span]: the share that even a full store cannot keep."""
    last_stage: Indices
    """[the forecast's path][span]: where the stretch that needs the most ends."""

    def short(self, need_kwh: Array, held_kwh: Array) -> Array:
        """[held][path][span]: the share of each span that lies under qₛ(E)."""
        lacking = share_short(need_kwh, held_kwh.astype(np.float32)[:, None, None])
        return np.maximum(lacking, self.out_of_reach)


def peak_worth(
    charge: ChargeAhead, demand: Demand, chances: Array, pool: Pool, elsewhere_kw: Array, highest_kw: float
) -> tuple[PeakWorth, float]:
    """With C' at the aim. `elsewhere_kw` is [stage]: what may be imported outside the window."""
    later_kw, later_chance = charge.precedents.later_kw, charge.precedents.later_chance
    lowest_kw = max(charge.paid_kw, float(np.interp(LEAST_CHANCE, later_chance, later_kw)))
    levels_kw = lowest_kw + max(highest_kw - lowest_kw, 0.2 * lowest_kw, 1e-3) * SPAN_EDGES
    span_kw = float(levels_kw[1] - levels_kw[0])
    prices = charge.price_per_kw * np.interp(levels_kw[1:] - span_kw / 2, later_kw, later_chance)
    needs = _needs(charge, demand, chances, pool, elsewhere_kw, levels_kw)

    # −∂V/∂E by path and span, as a difference around the energy held now.
    reach_kwh = max(pool.rated_kwh / SEGMENTS, 0.5 * span_kw)
    near_kwh = (max(pool.stored_kwh - pool.kept_kwh, 0) + reach_kwh * np.array([-1, 0, 1])).clip(min=0)
    less, now, more = needs.short(needs.from_now_kwh, near_kwh)
    saved = (less - more) * needs.chances[:, None] * prices * (span_kw / (near_kwh[2] - near_kwh[0]))
    # ∂V/∂p, for each kWh that the rise brings in.
    rise_per_kwh = np.maximum(prices * (1 - needs.chances @ now), LEAST_CHANCE * charge.price_per_kw)
    gain_hours = HOURS_WITH_JOBS if charge.has_jobs else HOURS_TO_KNOW_BETTER
    rise_per_kwh = np.maximum.accumulate(rise_per_kwh) / max(gain_hours, charge.interval_hours)
    aim = _balance(np.concatenate([_sums_onward(saved.sum(axis=0)), [0]]), rise_per_kwh)
    above_aim, aim_kw = (np.arange(1, SPANS + 1) - aim).clip(0, 1), lowest_kw + aim * span_kw

    ends = needs.last_stage
    by_end = np.bincount(ends.ravel(), (saved[: len(ends)] * above_aim).ravel(), len(demand.hours) + 1)
    worth = PeakWorth(
        aim_kw,
        lowest_kw,
        span_kw,
        rise_per_kwh * charge.interval_hours,
        _storage_per_kwh(charge, demand, pool, needs, aim_kw, above_aim * prices * span_kw),
        _sums_onward(by_end)[1:],
    )
    return worth, float(prices[min(int(aim), SPANS - 1)])


def _needs(
    charge: ChargeAhead, demand: Demand, chances: Array, pool: Pool, elsewhere_kw: Array, levels_kw: Array
) -> _Needs:
    allowed_kw = np.where(charge.in_window[:, None], levels_kw, elsewhere_kw[:, None].astype(np.float32))
    needed, sums = needed_kwh(demand, pool, allowed_kw[:, None])
    unshaved_kw = np.where(charge.in_window[:, None], demand.net_kw - demand.discharge_kw, 0)
    beyond_room = (needed[2:] - demand.room_kwh[2:, :, None]).max(axis=0)
    out_of_reach = share_out_of_reach(beyond_room, unshaved_kw[1:].max(axis=0), levels_kw)
    surges_kwh = charge.precedents.surges_kwh(charge.hour, charge.activity_kw, levels_kw)
    surge_share = SURGE_SHARE_WITH_JOBS if charge.has_jobs else SURGE_SHARE
    return _Needs(
        np.concatenate([chances * (1 - surge_share), (SURGE_ODDS[:-1] - SURGE_ODDS[1:]) * surge_share]),
        np.concatenate([needed[0], surges_kwh], dtype=np.float32),
        np.concatenate([needed[1], surges_kwh], dtype=np.float32),
        np.concatenate([out_of_reach, np.zeros((len(surges_kwh), SPANS), np.float32)]),
        # The need is greatest up to the stage where the running sum from the end is least.
        np.concatenate([sums, np.zeros((1, *sums.shape[1:]), sums.dtype)]).argmin(axis=0)[:, :-1],
    )


def _storage_per_kwh(
    charge: ChargeAhead, demand: Demand, pool: Pool, needs: _Needs, aim_kw: float, span_costs: Array
) -> Array:
    """[segment]: the fall of V(E, aim) across each."""
    if not pool.rated_kwh:
        return np.zeros(SEGMENTS)
    # Jobs served early in this step hold part of what the next one needs.
    kept_kwh, spare_kw = pool.kept_kwh, float(aim_kw - demand.net_kw[0, 0] - demand.latest_kw[0, 0])
    jobs_room_kwh = float(demand.room_kwh[1, 0] - (pool.ceiling_kwh[1] - kept_kwh))
    early_kwh = max(0.0, min(spare_kw * float(demand.hours[0, 0]), jobs_room_kwh))
    edges_kwh = (SEGMENT_EDGES * (pool.rated_kwh / SEGMENTS) - kept_kwh).clip(min=0) + early_kwh
    costs = needs.chances @ (needs.short(needs.from_next_kwh, edges_kwh) @ span_costs).T
    worth: Array = np.maximum.accumulate((costs[:-1] - costs[1:])[::-1])[::-1] * (SEGMENTS / pool.rated_kwh)
    if not charge.has_jobs:
        worth -= np.minimum(REMOTE_SHARES * worth, REMOTE_PRICES * charge.mean_price)
    return worth


def _sums_onward(values: Array | Indices) -> Array:
    sums: Array = values[::-1].cumsum(dtype=float)[::-1]
    return sums


def _balance(worth_at_edges: Array, rise_in_spans: Array) -> float:
    """In spans: where the falling worth of a kWh meets the rising price of importing it."""
    span = int((worth_at_edges[1:] <= rise_in_spans).argmax())
    fall = worth_at_edges[span] - worth_at_edges[span + 1]
    return span + min(max((worth_at_edges[span] - rise_in_spans[span]) / (fall + 1e-12), 0.0), 1.0)
