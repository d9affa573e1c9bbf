"""All renewable power, as one unit: what is available, or any part of it if it can be curtailed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gridhelm.assets.kind import Decided, Fields, FirstStep, Horizon, Kind, Model, Terms
from gridhelm.assets.offer import Merit, Offer, Point, Span
from gridhelm.assets.records import SiteTable
from gridhelm.assets.words import Words, kw, meets

if TYPE_CHECKING:
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

MERIT = (Merit.FREE, Merit.FREE)


class Pv(SiteTable):
    curtailable: bool = False


class PvKind(Kind):
    key = label = "pv"

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        return [Offer("pv", Span(0.0 if site.pv.curtailable else state.pv_kw, state.pv_kw), None, MERIT)]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        return {"pv_kw": points[0][1]}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [(True, decision.pv_kw)]

    def add_rows(self, m: Model, site: Site) -> Terms:
        m.pv_kw = m.variable(m.steps)
        return Terms([[m.pv_kw[t] for t in m.steps]], -0.5 * sum(m.tie_cost[t] * m.pv_kw[t] for t in m.steps))

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        pv_kw = horizon.series.pv_kw
        return {"pv_kw.lower": 0.0 if site.pv.curtailable else pv_kw, "pv_kw.upper": pv_kw}

    def solved(self, first: FirstStep) -> list[Point]:
        return [(True, first("pv_kw")[0])]

    def answer(self, site: Site, state: State, decision: Decision, after: State) -> Fields:
        return {"pv_kw": decision.pv_kw}

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [(True, answer.pv_kw)]

    def words(self, case: Decided) -> Iterator[Words]:
        available_kw, used_kw = case.state.pv_kw, case.decision.pv_kw
        words = f"Gives all of its {kw(used_kw)}" if available_kw else "None is available"
        if not meets(used_kw, available_kw):
            words = f"Gives {kw(used_kw)} of the {kw(available_kw)} available"
        stuck = available_kw > 0 and case.unbalance_kw < 0 and not case.site.pv.curtailable
        binding = ["The site file says that it cannot be curtailed."] if stuck else []
        yield Words("PV", used_kw, case.limits.pv, words, binding)
