"""Which tier of a demand charge to aim for, and what a day's peak costs on the way there.

The dynamic program says, for each cap on the import, what a day costs and how often the cap fails. For a tier
and a cap x for the days that are left, with the chance q that the tier holds, and the d days until it fails:

    cost to come = q × its price + (1 − q) × the next tier's + d × day(x) + (days left − d) × day(next tier)

Under a mean of days, a cap below the tier's top leaves room for one higher day.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridhelm.assets.charge_terms import OVERSHOOT_SHARE, DemandCharge
from gridhelm.assets.offer import ROUNDING_KW
from gridhelm.assets.past import KEPT_DAYS
from gridhelm.assets.peaks import TOP_SHARE, Peaks
from gridhelm.dispatch.arrays import Array, Mask
from gridhelm.dispatch.prior.days import Days
from gridhelm.dispatch.prior.induction import backward

CAP_SHARES = np.array([1, 0.95, 0.9, 0.8, 0.7])
"""The caps that are tried, as shares of the highest that every day could reach within a tier."""
LEAST_CHANCE = 0.05
"""A tier that is less likely to hold is not tried, as the attempt empties the batteries."""
DEARER = 0.25
"""The program is also solved with an overshoot that costs this share more. The difference tells its size."""
FAILURE_HOURS = 3.0
"""A cap that fails is taken to be passed for this long, by OVERSHOOT_SHARE of it."""
TRUSTED_SHARE = 0.75
"""Of what a higher cap is expected to save: a low tier can still be left later, and a high one cannot."""
LEAST_FAILURES_PER_DAY = 1e-5
BUDGET_SPANS = 4
PRICE_DAYS = KEPT_DAYS - 1
"""A tier holds for weeks and cannot be left, so one week of wild prices must not choose it."""


class Caps(NamedTuple):
    """What it costs to hold each of some rising levels, day after day."""

    levels_kw: Array
    cost_per_day: Array
    failures_per_day: Array
    overshoot_cost: Array
    """[stage][node][level][edge]: still to come as each stage of today ends."""

    @classmethod
    def solved(
        cls, days: Days, charge: DemandCharge, levels_kw: Array, windows: Sequence[Mask], *, weekend: bool
    ) -> "Caps":
        """`windows` are by stage, for a working day and a weekend day. Two more days let the SOC settle."""
        prices = np.take(charge.overshoot_prices or [1.0], list(map(charge.tier_of, levels_kw)), mode="clip")
        both = np.array([prices, (1 + DEARER) * prices], np.float32)
        shape = days.plant.cells + 1, days.chain(weekend=weekend).net_kw.shape[1], *both.shape
        table, per_day = np.zeros((1, *shape), np.float32), {}
        for kind in (False, False, not weekend, weekend):
            caps_kw = np.where(windows[kind][:, None, None, None], levels_kw, levels_kw[-1])
            later = table[0]
            table = backward(
                days.plant,
                days.day(weekend=kind, price_days=PRICE_DAYS),
                caps_kw,
                both,
                np.zeros(len(caps_kw), bool),
                later,
            )
            per_day[kind] = (table[0] - later)[days.plant.cells // 2].mean(axis=0)
        cost, dearer = (5 * per_day[False] + 2 * per_day[True]) / 7
        overshoot = ((dearer - cost) / DEARER).clip(min=0)
        failure_kw = OVERSHOOT_SHARE * levels_kw * FAILURE_HOURS * len(windows[0]) / 24
        failures = overshoot / (prices * failure_kw + ROUNDING_KW)
        return cls(
            levels_kw,
            np.maximum.accumulate((cost - overshoot)[::-1])[::-1],
            failures.clip(min=LEAST_FAILURES_PER_DAY),
            np.moveaxis(table[1:, :, :, 1] - table[1:, :, :, 0], 1, -1) / DEARER,
        )

    def failures(self, level_kw: Array) -> Array:
        return np.asarray(np.exp(np.interp(level_kw, self.levels_kw, np.log(self.failures_per_day))))


class Aim(NamedTuple):
    tier: int
    edges_kw: Array
    """The slot's peak is free up to the first, which is the cap. Beyond the last the tier is lost."""
    prices: Array
    """Per kW, from each edge on."""


def aim(peaks: Peaks, caps: Caps, days_left: float, most_kw: float) -> Aim:
    """`most_kw` is more than can be imported."""
    charge, count = peaks.charge, peaks.charge.mean_of_days
    overshoot_prices = [*charge.overshoot_prices, charge.slot_price_per_kw]
    today_kw, *earlier_kw = peaks.counted_days_kw if peaks.days_kw else (peaks.own_kw, 0.0)
    tops_kw = np.array([*charge.tops_kw, 2 * max([most_kw, peaks.billed_kw, *charge.tops_kw])])

    def outlook(todays_kw: Array) -> tuple[Array, Array]:
        days_kw = np.column_stack([todays_kw, np.tile(earlier_kw, (len(todays_kw), 1))])
        return _cost_to_come(peaks, caps, tops_kw, np.sort(days_kw)[:, :0:-1], days_left)

    costs, caps_kw = outlook(np.array([today_kw]))
    best = np.unravel_index(costs.argmin(), costs.shape)
    tier = int(best[1])
    cap_kw, price = max(today_kw, float(caps_kw[best])), overshoot_prices[tier]
    last_kw = count * TOP_SHARE * tops_kw[tier] - sum(earlier_kw[: count - 1])
    if last_kw <= cap_kw + ROUNDING_KW:
        return Aim(tier, np.array([cap_kw]), np.array([price]))
    edges_kw = cap_kw + (last_kw - cap_kw) * np.linspace(0, 1, BUDGET_SPANS + 1) ** 2
    slopes = np.diff(outlook(edges_kw)[0].min(axis=(1, 2))) / np.diff(edges_kw)
    return Aim(tier, edges_kw, np.append(np.maximum.accumulate(slopes.clip(0, price)), price))


def _cost_to_come(
    peaks: Peaks, caps: Caps, tops_kw: Array, days_kw: Array, days_left: float
) -> tuple[Array, Array]:
    """And the caps, both [case][tier][cap]. `days_kw` are [case][the days that count, falling]."""
    count = days_kw.shape[1]
    billed_kw = np.maximum(days_kw.mean(axis=1), peaks.billed_kw)[:, None]
    budget_kw = count * np.maximum(TOP_SHARE * tops_kw, billed_kw)
    kept_kw = (days_kw.cumsum(axis=1) - days_kw)[:, None]
    even_kw = ((budget_kw[..., None] - kept_kw) / (count - np.arange(count))).min(axis=2, keepdims=True)
    caps_kw = np.maximum(even_kw * CAP_SHARES, days_kw[:, -1:, None])
    one_day_kw = count * tops_kw[:, None] - np.maximum(days_kw[:, None, None, :-1], caps_kw[..., None]).sum(
        axis=3
    )
    fatal = days_left * caps.failures(one_day_kw)
    borne = (days_left * caps.failures(caps_kw) - fatal).clip(min=0)
    rate = fatal + borne - np.log1p(borne) + 1e-9
    rate[:, -1] = 1e-9  # The last tier has no top.
    # A few weeks tell the rate only roughly, so it is taken to be exponentially distributed.
    holds, days_held = 1 / (1 + rate), days_left * np.log1p(rate) / rate
    per_day = TRUSTED_SHARE * np.interp(caps_kw, caps.levels_kw, caps.cost_per_day)
    prices = np.array([[tier.price] for tier in peaks.charge.tiers])
    above = np.minimum(np.arange(len(prices)) + 1, len(prices) - 1)
    costs = holds * prices + (1 - holds) * prices[above]
    costs += days_held * per_day + (days_left - days_held) * per_day[:, above, :1]
    is_open = (billed_kw <= tops_kw + ROUNDING_KW)[..., None] & (holds >= LEAST_CHANCE)
    is_open[:, -1] = True
    return np.where(is_open, costs, np.inf), caps_kw
