"""A store's part of an explanation: what it does, and why it heats ahead or waits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any

import numpy as np

from gridhelm.assets.heat.store import HeatStore
from gridhelm.assets.heat.thermostat import edges_c, steering_c
from gridhelm.assets.kind import Decided
from gridhelm.assets.offer import TOLERANCE_KW, Offer
from gridhelm.assets.words import Words, celsius, kw, meets, when, why_out

NOTABLE_SHARE = 0.1
"""Of a price, or of the band."""


def store_words(case: Decided, store: HeatStore, offer: Offer) -> Words:
    now, power_kw = case.state.heat_stores[store.name], case.decision.heat_kw.get(store.name, 0.0)
    band, start_c = store.band(now), steering_c(store, case.state)
    if start_c is None:
        words = f"Is left to its own thermostat, and expected to draw {kw(power_kw)}"
        return Words(store.name, 0.0 - power_kw, offer.running, words, ["A temperature sensor has failed."])
    words = f"{'Cools' if store.cools else 'Heats'} with {kw(power_kw)}" if power_kw else "Rests"
    words += f", at {celsius(start_c)} in a band of {celsius(band.min_c)} to {celsius(band.max_c)}"
    reason = next(_reasons(case, store, offer, start_c, power_kw), None)
    return Words(store.name, 0.0 - power_kw, offer.running, words, [reason] if reason else [])


def _reasons(case: Decided, store: HeatStore, offer: Offer, start_c: float, power_kw: float) -> Iterator[str]:
    """The most telling first."""
    now, (near_c, far_c) = case.state.heat_stores[store.name], edges_c(store, case.state)
    if not now.available:
        yield why_out(case.state, store.name)
    if timer := store.timer_in_words(now):
        yield timer
    if not offer.may_run:
        yield f"It may not be driven past {celsius(far_c)}."
    if case.unbalance_kw > 0:
        yield "It gives way, as the load cannot be served in full."
    if not power_kw:
        rows = (
            row
            for row in case.plan[1:]
            if row.heat_stores[store.name].power_kw > NOTABLE_SHARE * store.max_kw
        )
        if row := next(rows, None):
            cheaper = row.import_price < (1 - NOTABLE_SHARE) * case.state.import_price
            yield f"It waits until {when(row.start, case.site.zone)}{', when power costs less' * cheaper}."
        return
    if ahead := ahead_in_words(case, store, "It"):
        yield f"{ahead}."
    if meets(power_kw, store.max_kw):
        yield store.at_its_cap(now)
    if case.plan:
        yield f"This is what it needs to stay clear of {celsius(near_c)}."


def ahead_in_words(case: Decided, store: HeatStore, subject: str) -> str | None:
    """None unless the plan has it run now, to a temperature that the band does not ask for."""
    start_c, (near_c, far_c) = steering_c(store, case.state), edges_c(store, case.state)
    if start_c is None or len(case.plan) < 2 or not case.decision.heat_kw.get(store.name):
        return None
    end_c = case.plan[1].heat_stores[store.name].temperature_c
    notable_c = NOTABLE_SHARE * abs(far_c - near_c)
    if store.sign * (end_c - near_c) <= notable_c or store.sign * (end_c - start_c) <= notable_c / 10:
        return None
    return f"{subject} {'cools' if store.cools else 'heats'} ahead {next(_purposes(case, store, start_c))}"


def peak_in_words(
    store: HeatStore, day: Sequence[Any], when_in_words: Callable[[datetime], str]
) -> str | None:
    """How far a day's plan fills the store, if notably beyond where it has been before."""
    if day[0].heat_stores[store.name].temperature_c is None:
        return None
    filled_c = store.sign * np.array([row.heat_stores[store.name].temperature_c for row in day])
    gains_c = filled_c - np.minimum.accumulate(filled_c)
    if gains_c.max() <= NOTABLE_SHARE * (store.max_c - store.min_c):
        return None
    row = day[int(gains_c.argmax())]
    reached = celsius(row.heat_stores[store.name].temperature_c)
    verb = "cools" if store.cools else "heats"
    return f"the site {verb} {store.name} to {reached} by {when_in_words(row.start)}"


def _purposes(case: Decided, store: HeatStore, start_c: float) -> Iterator[str]:
    """Only what comes before the stored heat is used up can be its purpose."""
    rows, name = case.plan[1:], store.name
    until_used = [*takewhile(lambda r: store.sign * (r.heat_stores[name].temperature_c - start_c) > 0, rows)]
    state, zone, near = case.state, case.site.zone, "max_c" if store.cools else "min_c"
    if case.decision.pv_kw - state.load_kw >= sum(case.decision.heat_kw.values()) - TOLERANCE_KW:
        yield "to store PV that the load does not need"
    for window in sorted(state.limits_ahead, key=lambda each: each.start):
        if state.time < window.start < until_used[-1].end:
            own, begins = window.heat_stores.get(store.name, {}), when(window.start, zone)
            if window.grid.get("available") is False or own.get("available") is False:
                yield f"for the interruption announced for {begins}"
            if near in own:
                yield f"to be at {celsius(dict(own)[near])} by {begins}"  # type: ignore[arg-type]
    for row in until_used:
        if row.import_price - state.import_price > NOTABLE_SHARE * abs(state.import_price):
            yield f"because power costs more from {when(row.start, zone)}"
    if case.site.demand_charges:
        yield "to spread its power, and so keep the peak low"
    yield "to keep a margin for the draw that is usual in the coming hours"
