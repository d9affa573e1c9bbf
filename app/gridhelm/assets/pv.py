"""All renewable power, as one unit: what is available, or any part of it if it can be curtailed.

An inverter clips what is above its rating, except for what the batteries behind it take.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.battery import battery_span
from gridhelm.assets.kind import Decided, Fields, FirstStep, Horizon, Kind, Model, Planned, Rows, Terms
from gridhelm.assets.offer import IDLE, Merit, Offer, Point, Span
from gridhelm.assets.records import PositiveKw, SiteTable
from gridhelm.assets.words import Words, kw, meets

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, Site, State

MERIT = (Merit.FREE, Merit.FREE)


class Pv(SiteTable):
    curtailable: bool = False
    inverter_kw: PositiveKw | None = None


class PvKind(Kind):
    key = label = "pv"

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        most_kw = state.pv_kw
        if site.pv.inverter_kw and most_kw > site.pv.inverter_kw:
            shared = [b for b in site.batteries if b.shares_pv_inverter]
            room_kw = -sum(battery_span(b, state.batteries[b.name], hours).low_kw for b in shared)
            most_kw = min(most_kw, site.pv.inverter_kw + room_kw)
        return [Offer("pv", Span(0.0 if site.pv.curtailable else most_kw, most_kw), None, MERIT)]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        return {"pv_kw": points[0][1]}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [(True, decision.pv_kw)]

    def rated_kw(self, site: Site) -> Span:
        return IDLE

    def add_rows(self, m: Model, site: Site) -> Terms:
        m.pv_kw = m.variable(m.steps)
        return Terms([[m.pv_kw[t] for t in m.steps]], -0.5 * sum(m.tie_cost[t] * m.pv_kw[t] for t in m.steps))

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        passed_kw = np.minimum(horizon.series.pv_kw, site.pv.inverter_kw or np.inf)
        can_store = any(battery.shares_pv_inverter for battery in site.batteries)
        lower, upper = (
            passed_kw * (not site.pv.curtailable),
            np.array(horizon.series.pv_kw if can_store else passed_kw),
        )
        lower[:, 0], upper[:, 0] = offers[0].running
        return {"pv_kw.lower": lower, "pv_kw.upper": upper}

    def solved(self, first: FirstStep) -> list[Point]:
        return [(True, first("pv_kw")[0])]

    def answer(self, case: Decided) -> Fields:
        return {"pv_kw": case.decision.pv_kw}

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        return Planned({"pv_kw": rows.of("pv_kw")})

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [(True, answer.pv_kw)]

    def words(self, case: Decided) -> Iterator[Words]:
        available_kw, used_kw = case.state.pv_kw, case.decision.pv_kw
        words = f"Gives all of its {kw(used_kw)}" if available_kw else "None is available"
        if not meets(used_kw, available_kw):
            words = f"Gives {kw(used_kw)} of the {kw(available_kw)} available"
        stuck = available_kw > 0 and case.unbalance_kw < 0 and not case.site.pv.curtailable
        binding = ["The site file says that it cannot be curtailed."] if stuck else []
        if (size_kw := case.site.pv.inverter_kw) and available_kw > used_kw >= case.limits.pv.high_kw:
            binding.append(f"Its inverter of {kw(size_kw)} clips the rest.")
        yield Words("PV", used_kw, case.limits.pv, words, binding)
