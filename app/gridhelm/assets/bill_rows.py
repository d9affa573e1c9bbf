"""A demand charge's bill as rows, from the peaks of its slots.

mean of the N highest days = the least, over any cut, of cut + Σ max(0, day − cut) / N
level ≥ that mean, and ≥ the level that is already billed
cost = price × level, or with tiers Σₖ stepₖ × aboveₖ, where level ≤ top₀ + Σₖ widthₖ × aboveₖ
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gridhelm.assets.charge_terms import DemandCharge
from gridhelm.assets.kind import PATH, Fields, Model
from gridhelm.assets.peaks import Slot


class Bill(NamedTuple):
    cost: Any
    """Above what is already billed."""
    own_kw: list[Any]
    level_kw: list[Any]
    """Both are by period. The first is before any floor or ratchet."""


def add_bill(m: Model, c: int, charge: DemandCharge, hours: float, peaks_kw: list[Any]) -> Bill:
    """For the periods that so many hours can meet. `c` keeps one charge's names apart from another's."""
    periods, count = range(charge.periods_within(hours)), charge.mean_of_days
    billed_kw, paid = (
        m.named(f"bill{c}_billed_kw", m.parameter(periods)),
        m.named(f"bill{c}_paid", m.parameter()),
    )
    level = m.named(
        f"bill{c}_level_kw", m.variable(periods, [PATH], bounds=lambda p, _: (billed_kw[p], None))
    )
    level_kw, own_kw = [level[p, PATH] for p in periods], peaks_kw[: len(periods)]
    if count > 1:
        days_kw = [*m.named(f"bill{c}_earlier_kw", m.parameter(range(count))).values(), *peaks_kw]
        cut_kw = m.named(f"bill{c}_cut_kw", m.variable(periods, [PATH]))
        excess_kw = m.named(f"bill{c}_excess_kw", m.variable(periods, range(len(days_kw)), [PATH]))
        for p, d, _ in excess_kw:
            m.row(f"bill{c}_day", excess_kw[p, d, PATH] + cut_kw[p, PATH] >= days_kw[d])
        own_kw = [cut_kw[p, PATH] + sum(excess_kw[p, :, PATH]) / count for p in periods]
    for p in periods:
        m.row(f"bill{c}_level", level_kw[p] >= own_kw[p])
    if not charge.tiers:
        return Bill((charge.price_per_kw or 0) * sum(level_kw) - paid, own_kw, level_kw)
    tops_kw = [*charge.tops_kw, m.named(f"bill{c}_most_kw", m.parameter())]
    above = m.named(f"bill{c}_above", m.binary(periods, range(len(charge.tops_kw)), [PATH]))
    cost = -paid
    for p in periods:
        own = list(above[p, :, PATH])
        widths_kw = (higher - lower for lower, higher in pairwise(tops_kw))
        m.row(
            f"bill{c}_tier",
            level_kw[p]
            <= tops_kw[0] + sum(kw * is_above for kw, is_above in zip(widths_kw, own, strict=True)),
        )
        for lower, higher in pairwise(own):
            m.row(f"bill{c}_order", higher <= lower)
        steps = (higher.price - lower.price for lower, higher in pairwise(charge.tiers))
        cost += charge.tiers[0].price + sum(
            step * is_above for step, is_above in zip(steps, own, strict=True)
        )
    return Bill(cost, own_kw, level_kw)


def bill_inputs(c: int, hours: float, slots: list[Slot], most_kw: float) -> Fields:
    """No interval's mean can be above `most_kw`."""
    first, charge = slots[0].peaks, slots[0].peaks.charge
    periods = np.arange(charge.periods_within(hours))
    billed_kw = [next((s for s in slots if s.period == p), slots[-1]).peaks.billed_kw for p in periods]
    inputs: Fields = {"billed_kw": billed_kw, "paid": sum(map(charge.bill, billed_kw))}
    if charge.tiers:
        inputs["most_kw"] = max(most_kw, *billed_kw, *charge.tops_kw, *first.counted_days_kw)
    if first.days_kw:
        period_of_day = [0] * charge.mean_of_days + [slot.period for slot in slots]
        inputs |= {
            "earlier_kw": first.counted_days_kw[1:],
            "day.applies": (periods[:, None] == period_of_day).ravel(),
        }
    return {f"bill{c}_{name}": each for name, each in inputs.items()}
