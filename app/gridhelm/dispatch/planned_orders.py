"""The band and the modes of each row of a plan, for an EMS that has lost its link.

What the batteries should do is read from the middle scenario, as in the mean one scenario that buys would
make all buy. The band is then guarded for the row's own powers, which are means.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gridhelm.assets import ENERGIES
from gridhelm.assets.battery import SOC_ROUNDING, live_battery
from gridhelm.assets.demand_charge import planned_caps_kw
from gridhelm.assets.kind import Fields, Horizon, Rows, Solved, median
from gridhelm.assets.offer import TOLERANCE_KW, Span
from gridhelm.assets.soc_targets import later_floors
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.band import (
    Flows,
    Side,
    Use,
    band,
    fixed_mode,
    gains,
    guarded,
    modes,
    wanted_edges,
)
from gridhelm.dispatch.order import ImportCaps, Mode
from gridhelm.plant.site import Site
from gridhelm.plant.state import State


def add_orders(
    site: Site, state: State, rows: Rows, mean_rows: Rows, worth_per_kwh: Array, steps: list[Fields]
) -> None:
    """To each row after the first, which is the answer.

    `mean_rows` are `settled`, and `worth_per_kwh` is [battery][stage].
    """
    billed_kw, caps_kw = planned_caps_kw(site, state, rows).tolist()
    middles = _flows(site, state, rows, worth_per_kwh, caps_kw, partial(median, chances=rows.chances))
    means = _flows(site, state, mean_rows, worth_per_kwh, caps_kw, rows.expected)
    on_grid = (rows.expected(1.0 * rows.horizon.on_grid) > 0.5)[rows.stage].tolist()
    for step, is_on_grid, middle, mean, free_kw in zip(
        steps, on_grid, middles, means, billed_kw, strict=True
    ):
        if step is steps[0]:
            continue
        found: list[Mode] = [
            "self_consume" if b.grid_forming and use.is_free else fixed_mode(use.power_kw)
            for b, use in zip(site.batteries, mean.uses, strict=True)
        ]
        step["grid_band"] = None
        if is_on_grid:
            low_kw, high_kw = wanted_edges(middle)
            # The plan's peak may never come, so no battery charges up to it.
            if middle.charges and mean.charges and middle.grid_kw > TOLERANCE_KW:
                high_kw = min(high_kw, max(free_kw, mean.grid_kw))
            edges = guarded(site, middle, Span(min(low_kw, free_kw), high_kw))
            uses = [
                own._replace(power_kw=own.power_kw * (own.power_kw * other.power_kw > 0))
                for own, other in zip(mean.uses, middle.uses, strict=True)
            ]
            found = modes(middle.grid_kw, edges, uses)
            step["grid_band"] = band(site, mean, guarded(site, mean, edges))
        for battery, mode in zip(site.batteries, found, strict=True):
            step["batteries"][battery.name]["mode"] = mode


def settled(site: Site, rows: Rows) -> Rows:
    """With PV, the grid and the unbalance as they are at the mean load and PV, and the units' mean powers.

    Otherwise a row would buy while it curtails, as one scenario buys and another curtails.
    """
    horizon, solved, ratings = rows.horizon, rows.solved, rows.horizon.kept
    bought, sold = (each[0] for each in horizon.series[2:])
    is_on_grid = rows.expected(1.0 * horizon.on_grid) > 0.5
    low_kw, high_kw = -ratings["export_kw"][0] * is_on_grid, ratings["import_kw"][0] * is_on_grid
    asked_kw = rows.expected(
        solved("import_kw") - solved("export_kw") + solved("unserved_kw") - solved("surplus_kw")
    )
    spare_kw = rows.expected(_curtailed_kw(site, horizon, solved)).clip(min=0)
    floor_kw = np.where(bought < 0, high_kw, np.where(sold < 0, 0, low_kw))
    more_kw = (asked_kw - floor_kw).clip(0, spare_kw) * (horizon.edges_hours[:-1] > 0)
    grid_kw = (asked_kw - more_kw).clip(low_kw, high_kw)
    found = {"pv_kw": rows.expected(solved("pv_kw")) + more_kw}
    for up, down, power_kw in (
        ("import_kw", "export_kw", grid_kw),
        ("unserved_kw", "surplus_kw", asked_kw - more_kw - grid_kw),
    ):
        found |= {up: power_kw.clip(min=0), down: (-power_kw).clip(min=0)}
    shape = horizon.on_grid.shape
    return replace(
        rows, solved=lambda name: np.broadcast_to(found[name], shape) if name in found else solved(name)
    )


def _curtailed_kw(site: Site, horizon: Horizon, solved: Solved) -> Array:
    """[scenario][stage], without what the inverter clips."""
    shared = [b.shares_pv_inverter for b in site.batteries]
    stored_kw = (solved("charge_kw") - solved("discharge_kw"))[:, shared].sum(axis=1)
    passed_kw: Array = np.minimum(horizon.series.pv_kw, (site.pv.inverter_kw or np.inf) + stored_kw)
    return passed_kw - solved("pv_kw")


def _flows(
    site: Site,
    state: State,
    rows: Rows,
    worth_per_kwh: Array,
    caps_kw: list[float],
    of: Callable[[Array], Array],
) -> Iterator[Flows]:
    """By row. `of` takes the scenarios to one."""
    horizon, solved, ratings = rows.horizon, rows.solved, rows.horizon.kept
    power_kw = of(solved("discharge_kw") - solved("charge_kw"))
    is_there = ratings["charge_kw"] + ratings["discharge_kw"] > 0
    drawn_kw = sum(solved(f"{energy.name}_kw").sum(axis=1) for energy in ENERGIES)
    by_stage: list[Any] = [
        of(solved("import_kw") - solved("export_kw")),
        of(horizon.series.load_kw + drawn_kw - solved("unserved_kw")),
        of(solved("pv_kw")),
        of(_curtailed_kw(site, horizon, solved)),
        -ratings["export_kw"][0],
        ratings["import_kw"][0],
    ]
    stages = list(
        zip(*(np.round(each, 6).tolist() for each in [*by_stage, power_kw.T, worth_per_kwh.T]), strict=True)
    )
    sides, there = _sides(site, state, rows, power_kw, of(solved("soc")), is_there), is_there.T.tolist()
    for t, buy, sell, cap_kw in zip(
        rows.stage.tolist(), rows.import_price.tolist(), rows.export_price.tolist(), caps_kw, strict=True
    ):
        grid_kw, load_kw, pv_kw, lost_kw, low_kw, high_kw, powers_kw, worths = stages[t]
        uses = [
            Use(kw, *gains(site, battery, worth, buy, sell)) if is_free else Use(kw, False, False, False)
            for battery, kw, worth, is_free in zip(site.batteries, powers_kw, worths, there[t], strict=True)
        ]
        lost_kw *= lost_kw > TOLERANCE_KW
        link, caps = Span(low_kw + 0.0, high_kw), ImportCaps(cap_kw, cap_kw)
        yield Flows(grid_kw + 0.0, uses, load_kw, pv_kw, lost_kw, buy, sell, link, caps, *sides[t])


def _sides(
    site: Site, state: State, rows: Rows, power_kw: Array, soc: Array, is_there: Any
) -> list[tuple[Side, Side]]:
    """By stage: for giving more, and for taking more. The arrays are [battery][stage]."""
    ratings, lasting = rows.horizon.ratings, state.ratings_at(site, np.array([np.inf]))
    ranges = np.reshape([(b.soc_min, b.soc_max) for b in site.batteries], (-1, 2))
    floors = np.reshape(
        [
            rows.expected(later_floors(site, b, state, rows.horizon)).clip(
                min=live_battery(b, state.batteries[b.name]).soc_min
            )
            for b in site.batteries
        ],
        soc.shape,
    )
    sides = []
    for sign, rating, end, own_end in (
        (1, "discharge_kw", floors, ranges[:, :1]),
        (-1, "charge_kw", ratings["soc_max"], ranges[:, 1:]),
    ):
        at_end = sign * (soc - end) <= SOC_ROUNDING
        at_limit = at_end | (sign * power_kw >= ratings[rating] - TOLERANCE_KW)
        barred = (ratings[rating] < lasting[rating]) | (at_end & (sign * (end - own_end) > SOC_ROUNDING))
        any_barred = (barred & is_there).any(axis=0) | ~is_there.any(axis=0)
        sides.append([Side(*each) for each in np.column_stack([at_limit.all(axis=0), any_barred]).tolist()])
    return list(zip(*sides, strict=True))
