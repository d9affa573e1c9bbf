"""Heat stores as a kind of asset."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from gridhelm.assets.heat.balances import last_balance, noted_balance
from gridhelm.assets.heat.discomfort import bands_c
from gridhelm.assets.heat.outlook import expected
from gridhelm.assets.heat.rows import add_heat_rows, heat_inputs
from gridhelm.assets.heat.store import (
    COLDEST_OUTDOOR_C,
    HOTTEST_OUTDOOR_C,
    OUTDOOR,
    HeatReading,
    HeatState,
    HeatStore,
)
from gridhelm.assets.heat.switching import add_heat_timers
from gridhelm.assets.heat.thermostat import assumed_c, offer, outdoor_c, set_points, steering_c
from gridhelm.assets.heat.words import ahead_in_words, peak_in_words, store_words
from gridhelm.assets.kind import (
    Array,
    CostPart,
    Decided,
    Energy,
    Fields,
    FirstStep,
    Horizon,
    Kind,
    Model,
    Notes,
    Planned,
    Rows,
    Solved,
    Terms,
    by_name,
)
from gridhelm.assets.offer import ROUNDING_KW, Offer, Point, Span
from gridhelm.assets.past import Past
from gridhelm.assets.readings import (
    LEAST_NOISE_KW,
    ON_SHARE_OF_RATING,
    WATTS_FACTOR,
    checked_kw,
    refuse_unknown,
)
from gridhelm.assets.records import Notice
from gridhelm.assets.switched import SWITCHED_FIELDS
from gridhelm.assets.words import Words

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

PLAUSIBLE_BEYOND_C = 45.0
"""A reading so far outside the band is a failed sensor or not in °C."""


class HeatStoreKind(Kind):
    key, label, draws = "heat_stores", "heat_store", True
    cost_parts = (
        CostPart(
            "discomfort",
            "temperatures outside their bands",
            "Penalty for discomfort",
            is_paid=False,
            accrues=True,
        ),
    )
    limit_words = MappingProxyType({"min_c": "is to be at least", "max_c": "is to be at most"})
    exported = (("power_kw", "mode", "target_c", "temperature_c"),)
    charted = ("temperature_c", "min_c", "max_c")
    energies = (Energy("heat", "Used for heating and cooling"),)
    carried = ("store_part_c",)
    own_fields = ("temperature_c", *SWITCHED_FIELDS)
    disturbed_fields = ("temperature_c",)

    def cold(self, site: Site) -> Fields:
        return {
            self.key: {s.name: HeatState(temperature_c=(s.min_c + s.max_c) / 2) for s in site.heat_stores}
        }

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        refuse_unknown(self.key, request.heat_stores, [store.name for store in site.heat_stores])
        sent_c = request.outdoor_c
        return {
            self.key: {s.name: _read(s, request.heat_stores.get(s.name, {})) for s in site.heat_stores},
            OUTDOOR: sent_c
            if sent_c is not None and COLDEST_OUTDOOR_C <= sent_c <= HOTTEST_OUTDOOR_C
            else None,
        }

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
        for store in site.heat_stores:
            field, sent = f"{self.key}.{store.name}", request.heat_stores.get(store.name, {})
            if steering_c(store, state) is None:
                cause, value = f"{field}.temperature_c", sent.get("temperature_c")
                if state.heat_stores[store.name].temperature_c is not None:
                    cause, value = OUTDOOR, request.outdoor_c
                fault = "is missing" if value is None else f"is {value:g}, which cannot be right in °C"
                message = f"{cause} {fault}, so {store.name} is left to its own thermostat."
                yield Notice(code="temperature_unknown", message=message)
            elif store.has_timers and (
                absent := [k for k in ("power_kw", "minutes_in_state") if k not in sent]
            ):
                message = f"{field}.{absent[0]} is missing, so its minimum times cannot be kept."
                yield Notice(code="load_state_unknown", message=message)

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        return [offer(site, store, state, hours) for store in site.heat_stores]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        return {
            "heat_kw": {s.name: 0.0 - point[1] for s, point in zip(site.heat_stores, points, strict=True)}
        }

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [_point(decision.heat_kw.get(store.name, 0.0)) for store in site.heat_stores]

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        after = {}
        for store in site.heat_stores:
            was, power_kw = state.heat_stores[store.name], decision.heat_kw.get(store.name, 0.0)
            now = {"on": power_kw > 0, "power_kw": power_kw}
            now["minutes_in_state"] = was.minutes_after(power_kw > 0, hours)
            if was.temperature_c is not None:
                now["temperature_c"] = store.after_c(
                    was.temperature_c, power_kw, outdoor_c(state), hours, was.draw_kw
                )
            after[store.name] = was.model_copy(update=now)
        return {self.key: after}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        units = zip(site.heat_stores, outside_c(site, state), strict=True)
        return {
            "discomfort": hours * sum(store.discomfort_cost_per_degree_hour * each for store, each in units)
        }

    def held_kwh(self, site: Site, state: State) -> dict[str, float]:
        """Only what lies within the band spares any power later."""
        return {
            store.name: store.kwh_per_degree
            * (store.band(HeatState()).clip(assumed_c(store, state)) - store.min_c)
            / (store.sign * store.cop)
            for store in site.heat_stores
            if store.name in state.heat_stores
        }

    def measured_kw(self, state: State) -> dict[str, float]:
        return {name: -now.power_kw for name, now in state.heat_stores.items() if now.is_measured}

    def switched_off(self, state: State) -> Fields:
        units = state.heat_stores.items()
        return {self.key: {name: now.model_copy(update={"available": False}) for name, now in units}}

    def rated_kw(self, site: Site) -> Span:
        return Span(-sum(store.max_kw for store in site.heat_stores), 0.0)

    def size(self, site: Site) -> int:
        return sum(4 + 4 * store.minds_switching for store in site.heat_stores)

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        units = [(store, state.heat_stores[store.name]) for store in site.heat_stores]
        return {
            "heat_kw": [store.max_kw * now.available for store, now in units],
            "minus_min_c": [-store.band(now).min_c for store, now in units],
            "max_c": [store.band(now).max_c for store, now in units],
        }

    def add_rows(self, m: Model, site: Site) -> Terms:
        return add_heat_rows(m, site)

    def add_cuts(self, m: Model, site: Site, given_kw: list[Any]) -> None:
        add_heat_timers(m, site)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        return heat_inputs(site, state, offers, horizon)

    def solved(self, first: FirstStep) -> list[Point]:
        return [_point(power_kw if power_kw > ROUNDING_KW else 0.0) for power_kw in first("heat_kw")]

    def expect(self, site: Site, state: State, past: Past, edges_hours: Array) -> dict[str, Array]:
        elapsed_h = max(0.0, site.step_hours - state.hours_left(site))
        return expected(site, outdoor_c(state), past, elapsed_h + edges_hours)

    def learn(
        self, site: Site, state: State, last: Decision | None, noted: Notes, minutes: float
    ) -> dict[str, list[float]]:
        notes: dict[str, list[float]] = {}
        for store in site.heat_stores:
            if (temperature_c := steering_c(store, state)) is not None:
                now, ordered_kw = (
                    state.heat_stores[store.name],
                    last.heat_kw.get(store.name, 0.0) if last else 0,
                )
                notes |= noted_balance(
                    site,
                    store,
                    noted,
                    now_s=state.time.timestamp(),
                    step_start_s=site.start_of(state.time, site.step_minutes).timestamp(),
                    temperature_c=temperature_c,
                    outdoor_c=outdoor_c(state),
                    power_kw=max(now.power_kw, 0.0) if now.is_measured else ordered_kw,
                    hours=minutes / 60,
                )
        return notes

    def remembered(self, site: Site, state: State, notes: Notes) -> dict[str, float]:
        series = {} if state.outdoor_c is None else {OUTDOOR: state.outdoor_c}
        for store in site.heat_stores:
            series |= last_balance(store, notes)
        return series

    def news(self, site: Site, state: State) -> object:
        units = ((store, state.heat_stores[store.name]) for store in site.heat_stores)
        return [(now.available, store.band(now), steering_c(store, state) is None) for store, now in units]

    def levels(self, site: Site, state: State) -> list[float]:
        return [assumed_c(store, state) / (store.max_c - store.min_c) for store in site.heat_stores]

    def foresee(self, site: Site, state: State, horizon: Horizon, solved: Solved) -> dict[str, list[float]]:
        ends_c = solved("store_part_c")[0, :, :, 0].sum(axis=1).tolist()
        return {f"{store.name}.end": [end_c] for store, end_c in zip(site.heat_stores, ends_c, strict=True)}

    def answer(self, case: Decided) -> Fields:
        return {self.key: set_points(case.site, case.state, case.decision.heat_kw, case.notes)}

    def stored(self, state: State, answer: Any) -> Fields:
        return {"heat_kw": sum(each.power_kw for each in answer.heat_stores.values())}

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        stores, edges_h = site.heat_stores, rows.horizon.edges_hours
        knots_c = np.insert(
            rows.solved("store_part_c").sum(axis=2), 0, [assumed_c(s, state) for s in stores], 2
        )
        paths_c = np.apply_along_axis(lambda own: np.interp(rows.edges_hours[:-1], edges_h, own), 2, knots_c)
        min_c, max_c = bands_c(site, state, rows.horizon)[..., rows.stage]
        is_known = np.array([[steering_c(store, state) is not None] for store in stores])
        outside = rows.expected(np.abs(paths_c - np.clip(paths_c, min_c, max_c))) * is_known
        prices = np.array([store.discomfort_cost_per_degree_hour for store in stores])
        units = by_name(
            [store.name for store in stores],
            power_kw=rows.of("heat_kw"),
            temperature_c=np.where(is_known, rows.expected(paths_c).round(3), np.array(None)),
            min_c=min_c,
            max_c=max_c,
        )
        return Planned({self.key: units}, {"discomfort": (prices @ outside * rows.hours).round(9)})

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [_point(answer.heat_stores[store.name].power_kw) for store in site.heat_stores]

    def causes(self, case: Decided) -> Iterator[str]:
        return (
            cause for store in case.site.heat_stores if (cause := ahead_in_words(case, store, store.name))
        )

    def coming(self, site: Site, day: Sequence[Any], when: Callable[[datetime], str]) -> Iterator[str]:
        return (clause for store in site.heat_stores if (clause := peak_in_words(store, day, when)))

    def words(self, case: Decided) -> Iterator[Words]:
        for store, own in zip(case.site.heat_stores, case.limits.by_kind[self.key], strict=True):
            yield store_words(case, store, own)


def outside_c(site: Site, state: State) -> list[float]:
    """By store: how far its measured temperature is outside the band in force."""
    units = state.in_force().heat_stores
    return [s.band(units[s.name]).outside_c(units[s.name].temperature_c) for s in site.heat_stores]


def _read(store: HeatStore, sent: HeatReading) -> HeatState:
    lowest_kw = -max(LEAST_NOISE_KW, ON_SHARE_OF_RATING * store.max_kw)
    power_kw = checked_kw(
        f"heat_stores.{store.name}.power_kw",
        sent.get("power_kw", 0.0),
        lowest_kw,
        WATTS_FACTOR * store.max_kw,
    )
    now = HeatState.model_validate(
        {**sent, "on": power_kw > ON_SHARE_OF_RATING * store.max_kw, "is_measured": "power_kw" in sent}
    )
    if store.band(HeatState()).outside_c(now.temperature_c) > PLAUSIBLE_BEYOND_C:
        return now.model_copy(update={"temperature_c": None})
    return now


def _point(drawn_kw: float) -> Point:
    return drawn_kw > 0, 0.0 - drawn_kw
