"""From the bill ahead to its slopes at the aim, which is what the MIP reads."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from gridhelm.assets.demand_charge import DemandCharge
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.estimate.outlook import Outlook
from gridhelm.dispatch.estimate.peak_program.induction import CELLS
from gridhelm.dispatch.estimate.peak_worth import LEAST_CHANCE, SPANS, PeakWorth
from gridhelm.dispatch.estimate.storage_worth import SEGMENTS
from gridhelm.plant.site import Site
from gridhelm.plant.state import State

SEGMENT_MIDDLES = (np.arange(SEGMENTS) + 0.5) / SEGMENTS
SPAN_MIDDLES, CELL_MIDDLES = np.arange(SPANS) + 0.5, np.arange(CELLS) + 0.5
TRIED_SHARES = np.square(np.linspace(0, 1, 256)).tolist()
"""Of the way from the lowest peak that can be kept to the highest level. Most aims are near the first."""


@dataclass(frozen=True, slots=True)
class BillAhead:
    """What one demand charge adds to the bill from the end of this decision, up to a constant."""

    levels_kw: Array
    money: Array
    """[level][edge]"""
    room_kwh: float


def worth_of_bill(
    site: Site, charge: DemandCharge, state: State, outlook: Outlook, bill: BillAhead, by_prices: Array
) -> PeakWorth:
    pool, levels_kw, paid_kw = outlook.pool, bill.levels_kw, charge.billed_kw(state)
    hours, net_kw = float(outlook.hours[0]), float(outlook.load_kw[0, 0] - outlook.pv_kw[0, 0])
    cell_kwh, held_kwh = bill.room_kwh / CELLS, pool.stored_kwh - pool.kept_kwh
    least_price, positions = LEAST_CHANCE * charge.price_per_kw, np.arange(len(levels_kw))
    # −∂/∂E is [level][cell], and ∂/∂p is [edge][between two levels].
    worths = (bill.money[:, :-1] - bill.money[:, 1:]) / cell_kwh
    rises = (bill.money[1:] - bill.money[:-1]).T / (levels_kw[1:] - levels_kw[:-1])

    def place(peak_kw: float) -> tuple[float, float]:
        """In levels and in cells: where the table is read if the site imports just that."""
        power_kw = min(peak_kw - net_kw, float(pool.charge_kw[0]))
        gain_kw = min(power_kw * pool.charge_efficiency, power_kw / pool.discharge_efficiency)
        return float(np.interp(peak_kw, levels_kw, positions)), (held_kwh + gain_kw * hours) / cell_kwh

    def is_high_enough(peak_kw: float) -> bool:
        level, cell = place(peak_kw)
        segment = (cell * cell_kwh + pool.kept_kwh) * SEGMENTS / pool.rated_kwh
        worth = _between(_between(worths, level), cell - 0.5) + _between(by_prices, segment - 0.5)
        ask = worth / pool.discharge_efficiency + pool.wear_cost_per_kwh
        gain_per_kwh = (worth * pool.charge_efficiency if peak_kw > net_kw else ask) - outlook.import_price[0]
        price = max(_between(_between(rises, cell), level - 0.5), least_price)
        return bool(price >= gain_per_kwh * max(site.interval_minutes / 60, hours))

    aim_kw = paid_kw
    if charge.applies(site.zone, site.start_of(state.time, site.interval_minutes)):
        most_kw = min(float(pool.discharge_kw[0]), max(held_kwh, 0) * pool.discharge_efficiency / hours)
        aim_kw = least_kw = max(paid_kw, net_kw - most_kw)
        if not is_high_enough(least_kw):
            way_kw = max(float(levels_kw[-1]) - least_kw, 0)
            first = bisect_left(
                TRIED_SHARES,
                True,
                hi=len(TRIED_SHARES) - 1,
                key=lambda share: is_high_enough(least_kw + share * way_kw),
            )
            aim_kw += TRIED_SHARES[first] * way_kw

    level, cell = place(aim_kw)
    span_kw = max(2 * (aim_kw - paid_kw), float(levels_kw[1] - levels_kw[0])) / SPANS
    by_level = np.maximum.accumulate(
        np.minimum(np.maximum(_between(rises, cell), least_price), charge.price_per_kw)
    )
    prices = np.interp(paid_kw + span_kw * SPAN_MIDDLES, (levels_kw[1:] + levels_kw[:-1]) / 2, by_level)
    prices[-1] = charge.price_per_kw
    cells = (SEGMENT_MIDDLES * pool.rated_kwh - pool.kept_kwh) / cell_kwh
    falling = np.sort(by_prices + np.interp(cells, CELL_MIDDLES, _between(worths, level)))[::-1]
    return PeakWorth(aim_kw, paid_kw, span_kw, prices, falling - by_prices, np.zeros(len(outlook.hours)))


def _between(rows: Array, position: float) -> Array:
    """Interpolates along the first axis, and holds at both ends."""
    position = min(max(position, 0.0), len(rows) - 1.0)
    below = min(int(position), len(rows) - 2)
    row: Array = rows[below] + (position - below) * (rows[below + 1] - rows[below])
    return row
