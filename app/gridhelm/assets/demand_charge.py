"""Demand charges: each bills, for a period, the highest mean import over a meter interval in its window.

mean = energy imported in the interval / the interval's length
cost = bill(peak after) − bill(peak before), in the step in which the interval closes
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from gridhelm.assets.bill_rows import add_bill, bill_inputs
from gridhelm.assets.kind import (
    PATH,
    Array,
    CostPart,
    Decided,
    Fields,
    Horizon,
    Kind,
    Model,
    Planned,
    Rows,
    Terms,
    median,
)
from gridhelm.assets.local_time import SECONDS_PER_DAY, local_seconds
from gridhelm.assets.offer import IDLE, TOLERANCE_KW, Offer, Span
from gridhelm.assets.peaks import Peaks, grid_fields, peaks_of
from gridhelm.assets.readings import WATTS_FACTOR, checked_kw, refuse_unknown
from gridhelm.assets.records import HOUR
from gridhelm.assets.words import kw, meets
from gridhelm.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

AIMED_TIERS = "aimed_tiers"
"""In `Horizon.expected`, by charge: the position of the tier that the look-ahead keeps to in this period."""


class PlannedTier(BaseModel):
    up_to_kw: float | None = Field(description="Null for the last tier")
    price: float


class ChargesAt(NamedTuple):
    """[charge][time]."""

    applies: NDArray[np.bool_]
    period_end_s: NDArray[np.float64]


def charges_at(site: Site, times_s: Array, *, by_slot: bool = False) -> ChargesAt:
    """For many rising Unix times at once. `by_slot` gives the ends of `DemandCharge.slot_of`."""
    zone, shape = site.zone, (len(site.demand_charges), len(times_s))
    local_s = local_seconds(zone, times_s)
    days = (local_s // SECONDS_PER_DAY).astype(np.int64)
    found = ChargesAt(np.empty(shape, bool), np.empty(shape))
    for c, charge in enumerate(site.demand_charges):
        found.applies[c] = charge.covers(site, days, local_s % SECONDS_PER_DAY / 3600)
        ends_s, span_of = [float(times_s[0])], charge.slot_of if by_slot else charge.period_of
        while ends_s[-1] <= times_s[-1]:
            ends_s.append(span_of(zone, datetime.fromtimestamp(ends_s[-1], UTC))[1].timestamp())
        found.period_end_s[c] = np.take(ends_s, np.searchsorted(ends_s, times_s, "right"))
    return found


class Meter(NamedTuple):
    peaks: list[Peaks]
    interval_kwh: float
    cost: float
    reached_kw: dict[str, float]
    """Each peak that was raised on the way, even if its period has turned since."""


def metered(site: Site, state: State, import_kw: float, end: datetime) -> Meter:
    """After a steady import until `end`. Intervals close, and periods turn, on the way."""
    zone, length, peaks = site.zone, timedelta(minutes=site.interval_minutes), peaks_of(site, state)
    time, energy_kwh, cost = state.time, state.grid.interval_kwh, 0.0
    reached_kw: dict[str, float] = {}
    minutes = site.interval_minutes
    while (close := site.start_of((start := site.start_of(time, minutes)) + length, minutes)) <= end:
        mean_kw = (energy_kwh + import_kw * ((close - time) / HOUR)) / (length / HOUR)
        for c, charge in enumerate(site.demand_charges):
            if (after := peaks[c].closed(mean_kw)) is not peaks[c] and charge.applies(site, start):
                if after.peak_kw > peaks[c].peak_kw:
                    cost += charge.bill(after.peak_kw) - charge.bill(peaks[c].peak_kw)
                    reached_kw[charge.name] = max(after.peak_kw, reached_kw.get(charge.name, 0.0))
                peaks[c] = after
            peaks[c] = peaks[c].moved(zone, time, close)
        time, energy_kwh = close, 0.0
        if time == end:
            break
    return Meter(peaks, energy_kwh + import_kw * ((end - time) / HOUR), cost, reached_kw)


def import_ceilings_kw(site: Site, state: State, level_kw: float = 0.0) -> dict[str, float]:
    """For each charge that applies: the most steady import that is free, or that keeps that level."""
    return {
        peaks.charge.name: interval.ceiling_kw(max(peaks.free_kw, level_kw))
        for peaks, interval in zip(peaks_of(site, state), first_interval(site, state), strict=True)
        if interval.applies or interval.more_apply
    }


def assumed_import_kw(site: Site, peaks_kw: dict[str, float], time: datetime) -> float:
    """A part of the running interval of which nothing is known is taken to have run at the billed level."""
    start = site.start_of(time, site.interval_minutes)
    charges = [charge for charge in site.demand_charges if charge.applies(site, start)]
    return min((max(charge.floor_kw, peaks_kw[charge.name]) for charge in charges), default=0.0)


def read_meter(site: Site, request: DispatchRequest) -> Fields:
    sent, charges = request.grid, site.demand_charges
    refuse_unknown("grid.peak_kw", sent.get("peak_kw", ()), [charge.name for charge in charges])
    if not charges:
        return {}
    most_kw = WATTS_FACTOR * site.supply_kw
    peaks_kw = {charge.name: sent.get("peak_kw", {}).get(charge.name, 0.0) for charge in charges}
    for name, peak_kw in peaks_kw.items():
        checked_kw(f"grid.peak_kw.{name}", peak_kw, 0.0, most_kw)
    elapsed = request.timestamp - site.start_of(request.timestamp, site.interval_minutes)
    energy_kwh = sent.get(
        "interval_kwh", assumed_import_kw(site, peaks_kw, request.timestamp) * (elapsed / HOUR)
    )
    if sent.get("interval_kwh", 0.0) > most_kw * site.interval_minutes / 60:
        reason = "is more than one interval can hold; send kWh since its start, not Wh or the meter's total"
        raise FieldError("grid.interval_kwh", f"{energy_kwh:g} {reason}")
    peaks = [Peaks.empty(charge).told(peaks_kw[charge.name]) for charge in charges]
    return {**grid_fields(peaks), "interval_kwh": energy_kwh}


class FirstInterval(NamedTuple):
    """The running interval, as one charge sees it. Its mean will be so_far_kw + share_left × import."""

    so_far_kw: float
    share_left: float
    applies: bool
    more_apply: bool
    """Whether whole intervals that count follow within this step."""

    def ceiling_kw(self, peak_kw: float) -> float:
        """The most steady import that keeps every interval of the decision within that peak."""
        first_kw = max(0.0, peak_kw - self.so_far_kw) / self.share_left if self.applies else math.inf
        return min(first_kw, peak_kw) if self.more_apply else first_kw


def first_interval(site: Site, state: State) -> list[FirstInterval]:
    if not site.demand_charges:
        return []
    length = timedelta(minutes=site.interval_minutes)
    start = site.start_of(state.time, site.interval_minutes)
    later = [start + k * length for k in range(1, (state.end(site) - start) // length)]
    so_far_kw, share_left = state.grid.interval_kwh / (length / HOUR), (start + length - state.time) / length
    return [
        FirstInterval(
            so_far_kw, share_left, c.applies(site, start), any(c.applies(site, each) for each in later)
        )
        for c in site.demand_charges
    ]


class DemandChargeKind(Kind):
    """It draws no power, so it makes no offer. Its state is the grid meter's."""

    key, label = "demand_charges", "demand_charge"
    cost_parts = (CostPart("demand", "demand charges", "Rise of the peak"),)

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        meter = metered(site, state, max(decision.grid_kw, 0.0), state.time + hours * HOUR)
        reading = {**grid_fields(meter.peaks), "interval_kwh": meter.interval_kwh}
        return {"grid": state.grid.model_copy(update=reading)}

    def jump(self, site: Site, state: State, time: datetime) -> Fields:
        minutes = site.interval_minutes
        start = site.start_of(state.time, minutes)
        if site.start_of(time, minutes) == start:
            return {}
        close = start + timedelta(minutes=minutes)
        peaks = [each.moved(site.zone, close, time) for each in metered(site, state, 0.0, close).peaks]
        return {"grid": state.grid.model_copy(update={**grid_fields(peaks), "interval_kwh": 0.0})}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        return {"demand": metered(site, state, max(decision.grid_kw, 0.0), state.time + hours * HOUR).cost}

    def rated_kw(self, site: Site) -> Span:
        return IDLE

    def size(self, site: Site) -> int:
        return len(site.demand_charges)

    def breaks_s(self, site: Site, state: State, times_s: Array) -> list[float]:
        changes = np.diff(np.vstack(charges_at(site, times_s, by_slot=True), dtype=float)).any(axis=0)
        return list(times_s[1:][changes].tolist())

    def add_rows(self, m: Model, site: Site) -> Terms:
        """peak of a slot ≥ the mean of each interval in its window, and ≥ the level that is already billed

        A slot is a billing period, or a day under a mean of days. A stage may close one interval that began
        before it, and hold whole ones. `peak_kw` is the peak after the first step, and `period_peak_kw` that
        of each slot. A look-ahead ends before the bill is made, so its critic prices the peaks.
        """
        m.demand_charges = charges = range(len(site.demand_charges))
        steps, m.periods = m.steps if charges else range(0), range(periods_within(site, m.most_hours))
        carried = steps[:-1] if site.step_minutes % site.interval_minutes else range(0)
        m.billed_kw = m.parameter(charges, m.periods)
        m.in_period = m.parameter(charges, steps, m.periods)
        m.so_far_kw, m.closing_share = m.parameter(), m.parameter(steps)
        m.carry_kept, m.carry_share, m.first_carry_kw = (
            m.parameter(carried),
            m.parameter(carried),
            m.parameter(),
        )
        m.peak_kw = m.variable(charges, steps[:1], bounds=lambda c, _: (m.billed_kw[c, 0], None))
        m.period_peak_kw = m.variable(
            charges, m.periods, m.whole_path, bounds=lambda c, p, _: (m.billed_kw[c, p], None)
        )
        m.carried_kw = m.variable(carried)  # The running interval's energy so far, over its length.
        for t in carried:
            before_kw = m.carry_kept[t] * m.carried_kw[t - 1] if t else m.first_carry_kw
            m.row("interval_energy", m.carried_kw[t] == before_kw + m.carry_share[t] * m.import_kw[t])
        for c in charges:
            m.row("peak_so_far", m.period_peak_kw[c, 0, PATH] >= m.peak_kw[c, 0])
            for t in steps:
                peak_kw = (
                    sum(m.in_period[c, t, p] * m.period_peak_kw[c, p, PATH] for p in m.periods)
                    if t
                    else m.peak_kw[c, 0]
                )
                m.row("peak_of_whole_intervals", peak_kw >= m.import_kw[t])
                if not t or site.step_minutes % site.interval_minutes:
                    so_far_kw = m.carried_kw[t - 1] if t else m.so_far_kw
                    m.row(
                        "peak_of_closed_interval", peak_kw >= so_far_kw + m.closing_share[t] * m.import_kw[t]
                    )
        bills = [
            add_bill(m, c, charge, m.most_hours, [m.period_peak_kw[c, p, PATH] for p in m.periods])
            for c, charge in enumerate(() if m.looks_ahead else site.demand_charges)
        ]
        return Terms(cost=sum(bill.cost for bill in bills))

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """An interval that outlasts the horizon counts as if its last import went on."""
        length_s = 60 * site.interval_minutes
        edges_s = (state.time.timestamp() + 3600 * horizon.edges_hours).round(3)
        # Later intervals follow on from the next, as stages do: a clock change moves neither.
        now_s, next_s = (
            site.start_of(t, site.interval_minutes).timestamp() for t in (state.time, state.end(site))
        )
        starts_s = np.append(now_s, edges_s[1:] - (edges_s[1:] - next_s) % length_s)
        closes_s = starts_s[:-1] + length_s
        closes, is_cut = closes_s <= edges_s[1:], starts_s[:-1] < edges_s[:-1]
        is_cut[0] = True
        closes[-1] |= horizon.steers
        running, (applies, period_end_s) = (
            charges_at(site, starts_s[:-1]).applies,
            charges_at(site, np.maximum(starts_s[1:] - length_s, starts_s[:-1]), by_slot=True),
        )
        if site.interval_minutes < site.step_minutes:
            applies = applies | running & ~is_cut
        holds_whole = np.where(is_cut, closes_s + length_s <= edges_s[1:], closes)
        period = _period_numbers(period_end_s)
        periods = np.arange(periods_within(site, horizon.most_hours))
        slots = [each.ahead(site.zone, state.time, len(periods)) for each in peaks_of(site, state)]
        billed_kw = np.array([[slot.peaks.reached_kw for slot in own] for own in slots])
        so_far_kw = state.grid.interval_kwh * 3600 / length_s
        bills: Fields = {}
        for c, own in enumerate(() if horizon.looks_ahead else slots):
            bills |= bill_inputs(c, horizon.most_hours, own, so_far_kw + site.supply_kw)
        closed_stages = slice(None if site.step_minutes % site.interval_minutes else 1)
        return {
            **bills,
            "billed_kw": billed_kw,
            "period_peak_kw.upper": np.where(periods <= period[:, -1:], np.inf, billed_kw)[:, :, None],
            "in_period": period[:, :, None] == periods,
            "so_far_kw": so_far_kw,
            "closing_share": (closes_s - edges_s[:-1]) / length_s,
            "peak_of_whole_intervals.applies": (applies & holds_whole).ravel(),
            "peak_of_closed_interval.applies": (running & is_cut & closes)[:, closed_stages].ravel(),
            "carry_kept": ~closes[:-1],
            "first_carry_kw": so_far_kw * (not closes[0]),
            "carry_share": (edges_s[1:-1] - np.maximum(edges_s[:-2], starts_s[1:-1])) / length_s,
        }

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        """In each scenario, a later row costs the rise that its own import makes."""
        grid_kw = (rows.solved("import_kw") - rows.solved("export_kw"))[:, rows.stage]
        first = metered(site, state, max(grid_kw[0, 0], 0.0), state.end(site))
        (applies, slot_end_s), costs = (
            charges_at(site, rows.edges_s[:-1], by_slot=True),
            np.zeros(grid_kw.shape),
        )
        times = [datetime.fromtimestamp(each, UTC) for each in rows.edges_s.tolist()]
        peaks_kw, tiers = {}, {}
        for c, now in enumerate(peaks_of(site, state)):
            charge, period_end = now.charge, now.charge.period_of(site.zone, state.time)[1]
            billed_kw = np.full(len(grid_kw), max(now.billed_kw, first.reached_kw.get(charge.name, 0.0)))
            # A row may be shorter than the meter's interval, whose mean is then lower.
            most_kw = rows.solved("period_peak_kw")[:, c, _period_numbers(slot_end_s)[c], 0]
            for s, imports_kw in enumerate(np.minimum(grid_kw, most_kw).tolist()):
                peaks, time = first.peaks[c], times[1]
                for row in (np.flatnonzero(applies[c, 1:]) + 1).tolist():
                    before, time = peaks.moved(site.zone, time, times[row]), times[row]
                    if (peaks := before.closed(imports_kw[row])) is not before:
                        costs[s, row] += charge.bill(peaks.peak_kw) - charge.bill(before.peak_kw)
                        billed_kw[s] = peaks.billed_kw if time < period_end else billed_kw[s]
            peaks_kw[charge.name] = round(float(rows.expected(billed_kw)), 6)
            if charge.tiers:
                likely = charge.tier_of(float(median(billed_kw, rows.chances)))
                aimed = max(likely, int(rows.horizon.expected[AIMED_TIERS][c]))
                tiers[charge.name] = PlannedTier(
                    up_to_kw=[*charge.tops_kw, None][aimed], price=charge.tiers[aimed].price
                )
        return Planned({}, {"demand": rows.expected(costs)}, {"peak_kw": peaks_kw, "tiers": tiers})


def planned_caps_kw(site: Site, state: State, rows: Rows) -> Array:
    """[the level that is free, the peak of the plan's middle scenario][row], where a charge applies."""
    applies, period_end_s = charges_at(site, rows.edges_s[:-1], by_slot=True)
    period = _period_numbers(period_end_s)
    peaks_kw = median(rows.solved("period_peak_kw")[..., 0], rows.chances)
    slots = (each.ahead(site.zone, state.time, peaks_kw.shape[1]) for each in peaks_of(site, state))
    free_kw = np.reshape([[slot.peaks.free_kw for slot in own] for own in slots], peaks_kw.shape)
    caps_kw = [np.take_along_axis(each, period, axis=1) for each in (free_kw, np.maximum(free_kw, peaks_kw))]
    return np.asarray(np.where(applies, caps_kw, np.inf).min(axis=1, initial=np.inf).round(6))


def _period_numbers(period_end_s: Array) -> NDArray[np.intp]:
    """[charge][time]: from 0 for the period of the first time."""
    return np.cumsum(np.diff(period_end_s, prepend=period_end_s[:, :1]) > 0, axis=1, dtype=np.intp)


def periods_within(site: Site, hours: float) -> int:
    """The most slots of one charge that so many hours can meet."""
    return max((charge.slots_within(hours) for charge in site.demand_charges), default=1)


def peaks_in_words(case: Decided) -> Iterator[str]:
    ceilings_kw, power_kw = import_ceilings_kw(case.site, case.state), case.decision.grid_kw
    for peaks in peaks_of(case.site, case.state):
        charge, ceiling_kw = peaks.charge, ceilings_kw.get(peaks.charge.name, math.inf)
        peak = f"the {kw(peaks.free_kw)} that the demand charge {charge.name} already bills"
        if charge.tiers or charge.mean_of_days > 1:
            peak = f"the {kw(peaks.free_kw)} that each day may reach at no more cost under {charge.name}"
        if meets(power_kw, ceiling_kw):
            yield f"Any more would raise the interval's mean above {peak}."
        elif power_kw > ceiling_kw + TOLERANCE_KW:
            yield f"It raises the interval's mean above {peak}."
