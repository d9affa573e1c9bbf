"""What a policy did, as a table with a row for each step."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

import pandas as pd

from gridhelm.assets import KINDS
from gridhelm.assets.demand_charge import metered
from gridhelm.assets.heat.kind import outside_c
from gridhelm.plant.site import Site
from gridhelm.plant.state import SERIES, cold_state
from gridhelm.runtime.held_energy import held_kwh
from gridhelm_training.closed_loop import Step
from gridhelm_training.dqn.rewards import reward
from gridhelm_training.order_count import OrderCount
from gridhelm_training.timeline import Timeline

Row = dict[str, float]


def step_table(timeline: Timeline, steps: Iterable[Step]) -> pd.DataFrame:
    """A column of an asset or a demand charge ends with its name, as in `power_kw:NAME` and `peak_kw:NAME`.

    Over a step's calls, powers and times are means, and counts and costs are sums.
    """
    site, orders = timeline.site, OrderCount(timeline.site)
    stores = held_kwh(site, cold_state(site))
    rows = {
        timeline.time(row): _step_row(site, list(calls), orders, stores)
        for row, calls in groupby(steps, key=lambda taken: taken.row)
    }
    return pd.DataFrame(list(rows.values()), pd.DatetimeIndex(list(rows), name="timestamp"))


def _step_row(site: Site, calls: list[Step], orders: OrderCount, stores: Iterable[str]) -> Row:
    row: Row = dict(zip(SERIES, calls[0].state.readings, strict=True))
    row |= {
        f"temperature_c:{name}": now.temperature_c or 0.0 for name, now in calls[0].state.heat_stores.items()
    }
    for taken in calls:
        for key, figure in _rates(site, taken):
            row[key] = row.get(key, 0.0) + figure / len(calls)
        for key, figure in _amounts(site, taken, orders):
            row[key] = row.get(key, 0) + figure
        for key, figure in _peaks_kw(site, taken):
            row[key] = max(row.get(key, 0.0), figure)
    socs = {f"soc_after:{name}": now.soc for name, now in calls[-1].outcome.after.batteries.items()}
    before_kwh, after_kwh = (held_kwh(site, each) for each in (calls[0].state, calls[-1].outcome.after))
    gains = {f"gained_kwh:{name}": after_kwh[name] - before_kwh[name] for name in stores}
    return row | socs | {"fault": int(any(taken.outcome.faults for taken in calls))} | gains


def _rates(site: Site, taken: Step) -> Iterator[tuple[str, float]]:
    decision, outcome = taken.decision, taken.outcome
    yield from {"pv_used_kw": decision.pv_kw, "grid_kw": decision.grid_kw}.items()
    yield from ((f"power_kw:{name}", point.power_kw) for name, point in decision.generators.items())
    yield from ((f"power_kw:{name}", power_kw) for name, power_kw in decision.battery_kw.items())
    for kind in (kind for kind in KINDS if kind.draws):
        drawn_kw = [0.0 - power_kw for _, power_kw in kind.points(site, decision)]
        yield from zip((f"draw_kw:{unit.name}" for unit in getattr(site, kind.key)), drawn_kw, strict=True)
        yield from ((f"{energy.name}_kw", sum(drawn_kw)) for energy in kind.energies)
    yield "unbalance_kw", outcome.unbalance_kw
    yield "curtailed_kw", outcome.curtailed_kw
    yield "reserve_miss_kw", outcome.reserve_miss_kw
    yield "decision_ms", 1e3 * taken.seconds


def _amounts(site: Site, taken: Step, orders: OrderCount) -> Iterator[tuple[str, float]]:
    costs = taken.outcome.costs
    yield "starts", taken.starts
    if taken.order:
        yield "orders", orders.is_new(taken.order)
    yield "takeovers", taken.taken_over
    yield "unbalance_kwh", taken.unbalance_kwh
    yield "missed_kwh", taken.missed_kwh
    for store, degrees in zip(site.heat_stores, outside_c(site, taken.state), strict=True):
        yield f"degree_hours:{store.name}", degrees * taken.hours
    yield "cost", costs.total
    yield from ((f"cost_{part}", cost) for part, cost in costs)
    over_step_kw = taken.outcome.unbalance_kw * taken.hours / site.step_hours
    yield "reward", reward(site, replace(taken.outcome, unbalance_kw=over_step_kw))


def _peaks_kw(site: Site, taken: Step) -> Iterator[tuple[str, float]]:
    """Of the period that holds the call, although that may have turned by its end."""
    if site.demand_charges:
        state = taken.state
        reached_kw = metered(
            site, state, max(taken.decision.grid_kw, 0.0), taken.outcome.after.time
        ).reached_kw
        for name in (charge.name for charge in site.demand_charges):
            yield f"peak_kw:{name}", reached_kw.get(name, state.grid.peak_kw.get(name, 0.0))
