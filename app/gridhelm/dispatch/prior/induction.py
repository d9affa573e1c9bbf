"""One day of a stochastic dynamic program over the stored energy, a cap on the import, and the load.

G(E, cap, n) is the cost still to come with E stored and the load at node n of its chain. A stage's load is
seen before the batteries answer it, and nothing later is:

    G(E, cap, n) = min over the batteries' power of the stage's cost + Σₘ chance(n → m)·G_next(E', cap, m)

The stage's cost rises in steps: export, import up to the cap, the generators, and then a price for each kW
that is left. G is convex in E, so the best E' is where a kWh's worth meets a price, cut to the limits.
"""

from dataclasses import dataclass

import numpy as np

from gridhelm.dispatch.arrays import Array, Mask


@dataclass(frozen=True, slots=True)
class Plant:
    """All batteries as one, and all generators as one."""

    room_kwh: float
    cells: int
    """Equal parts of that room. G is kept at their edges."""
    charge_efficiency: float
    discharge_efficiency: float
    wear_cost_per_kwh: float
    generator_kw: float
    """Of those that may run while nothing has failed."""
    generator_price: float


@dataclass(frozen=True, slots=True)
class Day:
    net_kw: Array
    charge_kw: Array
    discharge_kw: Array
    generator_kw: Array
    """[stage][node]. The last three are the most under the connection's rules and the site's schedule."""
    moves: Array
    """[stage][node][next node]"""
    import_price: Array
    export_price: Array
    """[stage]: the latter is not the higher."""


def backward(
    plant: Plant, day: Day, caps_kw: Array, excess_price: Array, may_rise: Mask, costs: Array
) -> Array:
    """G as the day begins, and as each stage ends: [1 + stage][edge][node][risk][level].

    `costs` is G as the day ends, and `caps_kw` are [stage][node][risk][level].
    `may_rise` says by stage whether the site may choose a higher level, as it can with a peak.
    """
    hours, cell_kwh = 24 / len(day.net_kw), plant.room_kwh / plant.cells
    taking_kw = np.float32(cell_kwh / hours / plant.charge_efficiency)
    giving_kw = np.float32(cell_kwh / hours * plant.discharge_efficiency)

    def in_cells(power_kw: Array) -> Array:
        gained: Array = np.minimum(power_kw / taking_kw, power_kw / giving_kw)
        return gained

    net_kw, charge_kw, discharge_kw, generator_kw = (
        each[:, :, None, None] for each in (day.net_kw, day.charge_kw, day.discharge_kw, day.generator_kw)
    )
    generates, wear = generator_kw.any(), np.float32(plant.wear_cost_per_kwh * hours)
    least, to_no_import, to_cap = in_cells(-discharge_kw), in_cells(-net_kw), in_cells(caps_kw - net_kw)
    most = np.maximum(in_cells(np.minimum(charge_kw, caps_kw + generator_kw - net_kw)), least)
    prices = [day.import_price, day.export_price, np.maximum(day.import_price, plant.generator_price)]
    buy, sell, fuel = (hours * each.astype(np.float32) for each in prices)
    steps = (buy, sell, fuel) if generates else (buy, sell)
    # At each price the batteries fill up to one energy, and empty down to another.
    turning = np.column_stack(
        [each for price in steps for each in (price * taking_kw, (price - wear) * giving_kw)]
    )
    edges = np.arange(plant.cells + 1, dtype=np.float32)[:, None, None, None]
    bends = np.zeros_like(costs[1:])
    places = np.arange(costs[0].size).reshape(costs.shape[1:])
    found = np.empty((1 + len(net_kw), *costs.shape), costs.dtype)
    found[-1] = costs
    for t in reversed(range(len(net_kw))):
        worths = costs[:-1] - costs[1:]
        turns = (
            (worths > turning[t][:, None, None, None, None]).sum(axis=1, dtype=np.uint8).astype(np.float32)
        )
        wanted = _within(edges, turns[::2, None], turns[1::2, None])
        ends = _within(edges + to_no_import[t], wanted[0], wanted[1])
        if generates:
            ends = _within(edges + to_cap[t], wanted[2], ends)
        gains = _within(_within(ends - edges, least[t], most[t]), -edges, plant.cells - edges)
        given_kw = np.maximum(gains * -giving_kw, 0)
        bought_kw = np.maximum(gains * taking_kw, 0) - given_kw + net_kw[t]
        stage_costs = np.maximum(bought_kw * buy[t], bought_kw * sell[t]) + given_kw * wear
        excess_kw = bought_kw - caps_kw[t]
        if generates:
            stage_costs += np.maximum(excess_kw, 0) * (fuel[t] - buy[t])
            excess_kw -= generator_kw[t]
        stage_costs += np.maximum(excess_kw, 0) * excess_price
        ends = gains + edges
        cell = np.minimum(np.floor(ends), plant.cells - 1)
        at = cell.astype(np.intp) * places.size + places
        # A straight line through each cell would smear a kink a little more in each stage, as noise does.
        falls, into = worths[:-1] - worths[1:], ends - cell
        bends[1:-1] = np.minimum(falls[:-1], falls[1:]).clip(min=0)
        stage_costs += costs.take(at) - into * (worths.take(at) + 0.5 * (1 - into) * bends.take(at))
        if may_rise[t]:
            stage_costs = np.minimum.accumulate(stage_costs[..., ::-1], axis=-1)[..., ::-1]
        costs = (day.moves[t - 1] @ stage_costs.reshape(*costs.shape[:2], -1)).reshape(costs.shape)
        found[t] = costs
    return found


def _within(values: Array, low: Array, high: Array) -> Array:
    """`np.clip` takes twice as long."""
    within: Array = np.minimum(np.maximum(values, low), high)
    return within
