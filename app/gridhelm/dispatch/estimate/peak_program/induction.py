"""The rest of a billing period as a stochastic dynamic program, solved for each demand charge by itself.

G(E, p, n) is what the bill still comes to with E stored, a peak of p, and the load at node n of its chain,
with p's own price counted in. A stage's load is seen before the batteries answer it, and nothing later is:

    G(E, p, n) = min over p' ≥ p and the batteries' power, with import ≤ p', of
                 the stage's energy and wear + Σₘ chance(n → m)·G_next(E', p', m)

G is convex in E, so the best E' is where a kWh's worth meets the price, cut to the limits. Today and tomorrow
are solved in full. Of the later days one of each kind is, and ∂G/∂p shrinks by as much for each of the rest.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Indices, Mask
from gridhelm.dispatch.estimate.peak_program.load_chain import LoadChain

CELLS = 18
"""Equal parts of the batteries' room. G is kept at their edges."""
EDGES = np.arange(CELLS + 1, dtype=np.float32)[:, None, None, None]
LEAST_SHRINK = 1e-3


@dataclass(frozen=True, slots=True)
class Storage:
    room_kwh: float
    charge_efficiency: float
    discharge_efficiency: float
    wear_cost_per_kwh: float


@dataclass(frozen=True, slots=True)
class DayKind:
    """A working day, or one of the weekend."""

    chain: LoadChain
    import_price: Array
    export_price: Array
    """[stage]: the latter is not the higher."""
    charge_kw: Array
    discharge_kw: Array
    """[stage][node]: the most, under the connection's rules."""


@dataclass(frozen=True, slots=True)
class Day:
    kind: DayKind
    in_window: Mask
    """[stage][charge]"""
    ends_period: Mask
    """[charge]"""
    count: Indices
    """[charge]: how many days of the period it stands for."""


def bills_ahead(storage: Storage, price_per_kw: Array, levels_kw: Array, days: list[Day]) -> Array:
    """G as each stage of the first day ends: [stage][node][charge][level][edge].

    `levels_kw` are [charge][level]: they rise from the charge's floor to more than can be imported.
    """
    peak_costs = price_per_kw[:, None] * (levels_kw - levels_kw[:, :1])
    # While solving, G is [edge][node][charge][level].
    shape = (CELLS + 1, days[0].kind.chain.net_kw.shape[1], *levels_kw.shape)
    bills = np.broadcast_to(peak_costs, shape).astype(np.float32)
    by_stage: list[Array] = []
    for day in reversed(days):
        after = np.where(day.ends_period[:, None], bills[..., :1] + peak_costs, bills)
        bills, by_stage = _through(day, storage, price_per_kw, levels_kw, after)
        if (day.count > 1).any():
            bills = _repeated(after, bills, day.count)
        bills = bills - bills[:1, :1, :, :1]
    return np.ascontiguousarray(np.moveaxis(np.array(by_stage[::-1]), 1, -1))


def _through(
    day: Day, storage: Storage, price_per_kw: Array, levels_kw: Array, bills: Array
) -> tuple[Array, list[Array]]:
    """G as the day begins, and as each of its stages ends, last first. Energy is counted in cells."""
    kind, chain = day.kind, day.kind.chain
    hours, cell_kwh = 24 / len(chain.net_kw), storage.room_kwh / CELLS
    taking_kw, giving_kw = (
        cell_kwh / hours * each for each in (1 / storage.charge_efficiency, storage.discharge_efficiency)
    )

    def gain(power_kw: Array) -> Array:
        cells: Array = np.minimum(power_kw / taking_kw, power_kw / giving_kw)
        return cells

    net_kw, charge_kw, discharge_kw = (
        each[:, :, None, None] for each in (chain.net_kw, kind.charge_kw, kind.discharge_kw)
    )
    caps_kw = np.where(day.in_window[:, :, None], levels_kw, levels_kw[:, -1:])
    least, to_no_import = gain(-discharge_kw), gain(-net_kw)
    most = np.maximum(gain(np.minimum(charge_kw, caps_kw[:, None] - net_kw)), least)
    buy, sell, wear = kind.import_price * hours, kind.export_price * hours, storage.wear_cost_per_kwh * hours
    turning_worths = np.column_stack(
        [buy * taking_kw, (buy - wear) * giving_kw, sell * taking_kw, (sell - wear) * giving_kw]
    )
    places, by_stage = np.arange(bills[0].size).reshape(bills.shape[1:]), []
    for t in reversed(range(len(net_kw))):
        by_stage.append(bills)
        worths = bills[:-1] - bills[1:]
        # Importing, the batteries fill up to one energy and empty down to another. Exporting, likewise.
        worth_more = worths > turning_worths[t][:, None, None, None, None]
        buys_to, covers_to, stores_to, sells_to = worth_more.sum(axis=1, dtype=np.uint8).astype(np.float32)
        ends = _within(
            EDGES + to_no_import[t], _within(EDGES, buys_to, covers_to), _within(EDGES, stores_to, sells_to)
        )
        gains = _within(_within(ends - EDGES, least[t], most[t]), -EDGES, CELLS - EDGES)
        given_kw = np.maximum(gains * -giving_kw, 0)
        grid_kw = np.maximum(gains * taking_kw, 0) - given_kw + net_kw[t]
        costs = np.maximum(grid_kw * buy[t], grid_kw * sell[t]) + given_kw * wear
        # Import that the batteries cannot hold to a level pays for its part above.
        costs += np.maximum(grid_kw - caps_kw[t], 0) * price_per_kw[:, None]
        ends = gains + EDGES
        cells = np.minimum(np.floor(ends), CELLS - 1)
        at = cells.astype(np.intp) * places.size + places
        costs += bills.take(at) - (ends - cells) * worths.take(at)
        if day.in_window[t].any():
            costs = np.minimum.accumulate(costs[..., ::-1], axis=-1)[..., ::-1]
        bills = (chain.moves[t - 1] @ costs.reshape(*costs.shape[:2], -1)).reshape(costs.shape)
    return bills, by_stage


def _within(values: Array, low: Array, high: Array) -> Array:
    """`np.clip` takes twice as long."""
    within: Array = np.minimum(np.maximum(values, low), high)
    return within


def _repeated(after: Array, before: Array, count: Indices) -> Array:
    """A day makes a rise cheaper by the chance that it would have made that rise, and by what it trades."""
    rises, rises_after = np.diff(before), np.diff(after)
    # From half full: without grid charging, later days do not all begin with a full battery.
    shrink = rises[CELLS // 2].sum(axis=0) / (rises_after[CELLS // 2].sum(axis=0) + 1e-12)
    rises *= shrink.clip(LEAST_SHRINK, 1) ** np.maximum(count - 1, 0)[:, None]
    to_the_top = rises[..., ::-1].cumsum(axis=-1)[..., ::-1]
    return np.concatenate([before[..., -1:] - to_the_top, before[..., -1:]], axis=-1)
