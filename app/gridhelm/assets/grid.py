"""The grid link. An island has one too, which can carry nothing.

cost = Δt × (import price × import − export price × export), in one direction at a time
"""

from __future__ import annotations

from collections.abc import Iterator
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.charge_terms import MAX_DEMAND_CHARGES, DemandCharge
from gridhelm.assets.demand_charge import peaks_in_words, read_meter
from gridhelm.assets.grid_prices import GridPrices
from gridhelm.assets.kind import (
    CostPart,
    Decided,
    Fields,
    FirstStep,
    Horizon,
    Kind,
    Model,
    Planned,
    Rows,
    Terms,
)
from gridhelm.assets.offer import IDLE, Merit, Offer, Point, Span, tighter
from gridhelm.assets.records import STRICT, Kw, Kwh, Money, Record
from gridhelm.assets.words import UNAVAILABLE, Words, at_limit, by_sign, kw, meets

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

MERIT = (Merit.EXPORT_LESS, Merit.BOUGHT)


class Grid(GridPrices):
    import_limit_kw: Kw
    outages_announced: bool = False
    allow_grid_charging: bool = True
    allow_battery_export: bool = True
    demand_charges: list[DemandCharge] = Field(default_factory=list, max_length=MAX_DEMAND_CHARGES)


@with_config(STRICT)
class GridLimits(TypedDict, total=False):
    available: Annotated[bool, Field(description="False during an outage")]
    import_limit_kw: Annotated[Kw, Field(description="Live limit, kW")]
    export_limit_kw: Annotated[Kw, Field(description="Live limit, kW, as a positive number")]


@with_config(STRICT)
class GridWindow(GridLimits, total=False):
    reward_below_kw: Annotated[Kw, Field(description="Demand response: the level of import, kW")]
    reward_per_kwh: Annotated[Money, Field(description="Earned for each kWh under that level")]


def _has_a_whole_reward(window: GridWindow) -> GridWindow:
    if ("reward_below_kw" in window) != ("reward_per_kwh" in window):
        raise ValueError("reward_below_kw and reward_per_kwh go together; give both")
    return window


CheckedGridWindow = Annotated[GridWindow, AfterValidator(_has_a_whole_reward)]


@with_config(STRICT)
class GridReading(GridLimits, total=False):
    peak_kw: Annotated[
        dict[str, Kw], Field(description="By demand charge: its peak so far in this period, kW")
    ]
    interval_kwh: Annotated[Kwh, Field(description="Imported since the running meter interval began, kWh")]
    power_kw: Annotated[float, Field(description="The grid meter now, kW; positive imports")]


class GridState(Record):
    available: bool = True
    import_limit_kw: Kw | None = None
    export_limit_kw: Kw | None = None
    reward_below_kw: Kw | None = None
    reward_per_kwh: Money | None = None
    peak_kw: dict[str, Kw] = Field(default_factory=dict)
    day_peaks_kw: dict[str, list[Kw]] = Field(default_factory=dict)
    month_peaks_kw: dict[str, list[Kw]] = Field(default_factory=dict)
    """These three are by demand charge, as in `gridhelm.assets.peaks.Peaks`."""
    interval_kwh: Kwh = 0.0
    power_kw: float | None = None


def is_on_grid(site: Site, state: State) -> bool:
    return site.grid is not None and state.grid.available


def link_span(site: Site, state: State) -> Span:
    if site.grid is None or not state.grid.available:
        return IDLE
    return Span(
        -tighter(site.grid.export_limit_kw, state.grid.export_limit_kw),
        tighter(site.grid.import_limit_kw, state.grid.import_limit_kw),
    )


class GridKind(Kind):
    key = label = "grid"
    cost_parts = (CostPart("grid", "grid energy", "Grid, less export earnings"),)
    limit_words = MappingProxyType(
        {"import_limit_kw": "imports at most", "export_limit_kw": "exports at most"}
    )

    def is_at(self, site: Site) -> bool:
        return True

    def cold(self, site: Site) -> Fields:
        return {"grid": GridState(peak_kw={charge.name: 0.0 for charge in site.demand_charges})}

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        return {"grid": GridState.model_validate({**request.grid, **read_meter(site, request)})}

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        span = link_span(site, state)
        return [Offer("grid", span, span.high_kw, MERIT, state.import_price, is_on_grid(site, state))]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        return {"grid_kw": points[0][1]}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [(True, decision.grid_kw)]

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        price = state.import_price if decision.grid_kw > 0 else state.export_price
        return {"grid": hours * price * decision.grid_kw}

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        span = link_span(site, state)
        return {
            "import_kw": [span.high_kw],
            "export_kw": [-span.low_kw],
            "on_grid": [is_on_grid(site, state)],
        }

    def rated_kw(self, site: Site) -> Span:
        return IDLE

    def add_rows(self, m: Model, site: Site) -> Terms:
        m.most_import_kw, m.most_export_kw = m.parameter(m.steps), m.parameter(m.steps)
        m.import_cost, m.export_cost, m.grid_cap_kw = (m.parameter(m.steps) for _ in range(3))
        m.import_kw = m.variable(m.steps, bounds=lambda t: (0, m.most_import_kw[t]))
        m.export_kw = m.variable(m.steps, bounds=lambda t: (0, m.most_export_kw[t]))
        m.importing = m.binary(m.steps)
        cost = 0
        for t in m.steps:
            m.row("import_direction", m.import_kw[t] <= m.most_import_kw[t] * m.importing[t])
            m.row("export_direction", m.export_kw[t] <= m.most_export_kw[t] * (1 - m.importing[t]))
            cost += m.import_cost[t] * m.import_kw[t] + m.export_cost[t] * m.export_kw[t]
            cost += (
                0.25 * m.tie_cost[t] * (m.import_kw[t] + m.export_kw[t])
                + 1.5 * m.trust_cost[t] * m.import_kw[t]
            )
        imports, caps = ([each[t] for t in m.steps] for each in (m.import_kw, m.grid_cap_kw))
        return Terms([[m.import_kw[t] - m.export_kw[t] for t in m.steps]], cost, [caps], [imports])

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        series, ratings, (low_kw, high_kw) = horizon.series, horizon.ratings, offers[0].running
        # A first step that has been decided offers one power. The balance holds the grid there.
        span = Span(min(low_kw, 0.0), max(high_kw, 0.0))
        # Importing while exporting pays only where export earns more than import costs.
        pays_both_ways = series.export_price > series.import_price
        inputs = {
            "most_import_kw": span.high_kw,
            "most_export_kw": -span.low_kw,
            "grid_cap_kw": offers[0].cap_kw,
            "import_cost": series.import_price * horizon.hours,
            "export_cost": -series.export_price * horizon.hours,
            "importing.integer": pays_both_ways,
        }
        if not ratings:
            return inputs
        # The less that can flow, the less a relaxed direction gains by flowing both ways.
        link_kw, made_kw = ratings["import_kw"] * horizon.on_grid, series.pv_kw + site.own_supply_kw
        import_kw = np.minimum(link_kw, (series.load_kw + site.controlled_draw_kw).clip(min=0))
        export_kw = np.minimum(ratings["export_kw"] * horizon.on_grid, (made_kw - series.load_kw).clip(min=0))
        export_kw[:, 0], import_kw[:, 0] = -span.low_kw, span.high_kw
        return inputs | {
            "most_import_kw": import_kw,
            "most_export_kw": export_kw,
            "grid_cap_kw": link_kw,
            "importing.upper": pays_both_ways,
            "import_direction.applies": pays_both_ways,
            "export_direction.applies": pays_both_ways,
        }

    def solved(self, first: FirstStep) -> list[Point]:
        return [(True, first("import_kw")[0] - first("export_kw")[0])]

    def news(self, site: Site, state: State) -> object:
        return state.grid.available, link_span(site, state)

    def answer(self, case: Decided) -> Fields:
        return {"grid_kw": case.decision.grid_kw}

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        grid_kw = rows.solved("import_kw") - rows.solved("export_kw")
        bought_kw, sold_kw = rows.mean(grid_kw.clip(min=0)), rows.mean(-grid_kw.clip(max=0))
        costs = rows.hours * (bought_kw * rows.import_price - sold_kw * rows.export_price)
        return Planned({"grid_kw": rows.mean(grid_kw)}, {"grid": costs})

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [(True, answer.grid_kw)]

    def words(self, case: Decided) -> Iterator[Words]:
        if grid := case.site.grid:
            power_kw, span = case.decision.grid_kw, case.limits.grid
            words = by_sign(power_kw, f"Imports {kw(power_kw)}", f"Exports {kw(power_kw)}", "No flow")
            binding = [*_binding(grid, case.limits.state.grid, span, power_kw), *peaks_in_words(case)]
            yield Words("Grid", power_kw, span, words, binding)


def _binding(grid: Grid, now: GridState, span: Span, power_kw: float) -> Iterator[str]:
    if not now.available:
        yield UNAVAILABLE
        return
    if meets(power_kw, span.high_kw):
        yield at_limit("import", span.high_kw, grid.import_limit_kw)
    if meets(power_kw, span.low_kw):
        yield at_limit("export", -span.low_kw, grid.export_limit_kw)
