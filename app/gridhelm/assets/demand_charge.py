"""Demand charges: each bills, for a period, the highest mean import over a meter interval in its window.

mean = energy imported in the interval / the interval's length
cost = price × max(0, mean − max(floor, peak so far)), in the step in which the interval closes
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from gridhelm.assets.kind import Decided, Fields, Horizon, Kind, Model, Terms
from gridhelm.assets.local_time import EPOCH_WEEKDAY, SATURDAY, SECONDS_PER_DAY, local_seconds
from gridhelm.assets.offer import TOLERANCE_KW, Offer
from gridhelm.assets.readings import WATTS_FACTOR, checked_kw, refuse_unknown
from gridhelm.assets.records import HOUR, MINUTES_PER_DAY, AssetName, Kw, Money, SiteTable
from gridhelm.assets.words import kw, meets
from gridhelm.plant.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.request import DispatchRequest
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

MAX_DEMAND_CHARGES = 24
USUAL_INTERVAL_MINUTES = 15


class DemandCharge(SiteTable):
    name: AssetName
    price_per_kw: Money
    period: Literal["day", "month", "year"] = "month"
    start_day: Annotated[int, Field(ge=1, le=28)] = 1
    minutes: Annotated[int, Field(ge=1, le=MINUTES_PER_DAY)] | None = None
    floor_kw: Kw = 0
    months: list[Annotated[int, Field(ge=1, le=12)]] = Field(default=[*range(1, 13)], min_length=1)
    weekdays_only: bool = False
    hours: list[Annotated[float, Field(ge=0, le=24)]] = Field(default=[0.0, 24.0], min_length=2, max_length=2)

    @model_validator(mode="after")
    def _window_is_not_empty(self) -> Self:
        if self.hours[0] == self.hours[1] or self.hours == [24, 0]:
            raise ValueError("hours: the window is empty; the whole day is [0, 24]")
        return self

    def covers(self, month: Any, weekday: Any, hour: Any) -> Any:
        """Local time, as numbers or as arrays. A window such as [22, 6] runs past midnight."""
        first, last = self.hours
        in_hours = (first <= hour) & (hour < last) if first < last else (first <= hour) | (hour < last)
        in_months = (
            month in self.months if isinstance(month, int) else np.equal.outer(month, self.months).any(-1)
        )
        return in_hours & in_months & ((weekday < SATURDAY) | (not self.weekdays_only))

    def applies(self, zone: ZoneInfo, time: datetime) -> bool:
        """Whether an interval that starts then counts."""
        local = time.astimezone(zone)
        return bool(self.covers(local.month, local.weekday(), local.hour + local.minute / 60))

    def period_of(self, zone: ZoneInfo, time: datetime) -> tuple[datetime, datetime]:
        """Its start and end, in UTC."""
        return _period(self.period, self.start_day, zone, time.astimezone(zone).date())

    def billed_kw(self, state: State) -> float:
        """The level that this period's bill has reached."""
        return max(self.floor_kw, state.grid.peak_kw.get(self.name, 0.0))


@lru_cache(maxsize=1024)
def _period(length: str, start_day: int, zone: ZoneInfo, day: date) -> tuple[datetime, datetime]:
    days = [day, day + timedelta(days=1)]
    if length != "day":
        months = 12 if length == "year" else 1
        first = (12 * day.year + day.month - 1 - (day.day < start_day)) // months * months
        days = [date(month // 12, month % 12 + 1, start_day) for month in (first, first + months)]
    start, end = (datetime(each.year, each.month, each.day, tzinfo=zone).astimezone(UTC) for each in days)
    return start, end


class ChargesAt(NamedTuple):
    """[charge][time]."""

    applies: NDArray[np.bool_]
    period_end_s: NDArray[np.float64]


def charges_at(site: Site, times_s: NDArray[np.float64]) -> ChargesAt:
    """For many rising Unix times at once."""
    zone, shape = site.zone, (len(site.demand_charges), len(times_s))
    local_s = local_seconds(zone, times_s)
    days = (local_s // SECONDS_PER_DAY).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12 + 1
    found = ChargesAt(np.empty(shape, bool), np.empty(shape))
    for c, charge in enumerate(site.demand_charges):
        found.applies[c] = charge.covers(months, (days + EPOCH_WEEKDAY) % 7, local_s % SECONDS_PER_DAY / 3600)
        ends_s = [float(times_s[0])]
        while ends_s[-1] <= times_s[-1]:
            ends_s.append(charge.period_of(zone, datetime.fromtimestamp(ends_s[-1], UTC))[1].timestamp())
        found.period_end_s[c] = np.take(ends_s, np.searchsorted(ends_s, times_s, "right"))
    return found


class Meter(NamedTuple):
    peak_kw: dict[str, float]
    interval_kwh: float
    cost: float
    reached_kw: dict[str, float]
    """Each peak that was raised on the way, even if its period has turned since."""


def metered(site: Site, state: State, import_kw: float, end: datetime) -> Meter:
    """After a steady import until `end`. Intervals close, and periods turn, on the way."""
    zone, length = site.zone, timedelta(minutes=site.interval_minutes)
    peaks_kw = {charge.name: state.grid.peak_kw.get(charge.name, 0.0) for charge in site.demand_charges}
    time, energy_kwh, cost = state.time, state.grid.interval_kwh, 0.0
    reached_kw: dict[str, float] = {}
    minutes = site.interval_minutes
    while (close := site.start_of((start := site.start_of(time, minutes)) + length, minutes)) <= end:
        mean_kw = (energy_kwh + import_kw * ((close - time) / HOUR)) / (length / HOUR)
        for charge in site.demand_charges:
            if mean_kw > peaks_kw[charge.name] and charge.applies(zone, start):
                cost += charge.price_per_kw * max(0.0, mean_kw - max(charge.floor_kw, peaks_kw[charge.name]))
                peaks_kw[charge.name] = mean_kw
                reached_kw[charge.name] = max(mean_kw, reached_kw.get(charge.name, 0.0))
            if close >= charge.period_of(zone, time)[1]:
                peaks_kw[charge.name] = 0.0
        time, energy_kwh = close, 0.0
        if time == end:
            break
    return Meter(peaks_kw, energy_kwh + import_kw * ((end - time) / HOUR), cost, reached_kw)


def import_ceilings_kw(site: Site, state: State) -> dict[str, float]:
    """For each charge that applies: the most steady import that leaves its bill as it is."""
    return {
        charge.name: interval.ceiling_kw(charge.billed_kw(state))
        for charge, interval in zip(site.demand_charges, first_interval(site, state), strict=True)
        if interval.applies or interval.more_apply
    }


def assumed_import_kw(site: Site, peaks_kw: dict[str, float], time: datetime) -> float:
    """A part of the running interval of which nothing is known is taken to have run at the billed level."""
    start = site.start_of(time, site.interval_minutes)
    charges = [charge for charge in site.demand_charges if charge.applies(site.zone, start)]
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
    return {"peak_kw": peaks_kw, "interval_kwh": energy_kwh}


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
    zone, length = site.zone, timedelta(minutes=site.interval_minutes)
    start = site.start_of(state.time, site.interval_minutes)
    later = [start + k * length for k in range(1, (state.end(site) - start) // length)]
    so_far_kw, share_left = state.grid.interval_kwh / (length / HOUR), (start + length - state.time) / length
    return [
        FirstInterval(
            so_far_kw, share_left, c.applies(zone, start), any(c.applies(zone, each) for each in later)
        )
        for c in site.demand_charges
    ]


class DemandChargeKind(Kind):
    """It draws no power, so it makes no offer. Its state is the grid meter's."""

    key, label = "demand_charges", "demand_charge"

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        meter = metered(site, state, max(decision.grid_kw, 0.0), state.time + hours * HOUR)
        reading = {"peak_kw": meter.peak_kw, "interval_kwh": meter.interval_kwh}
        return {"grid": state.grid.model_copy(update=reading)}

    def jump(self, site: Site, state: State, time: datetime) -> Fields:
        minutes, zone = site.interval_minutes, site.zone
        start = site.start_of(state.time, minutes)
        if site.start_of(time, minutes) == start:
            return {}
        peaks_kw = metered(site, state, 0.0, start + timedelta(minutes=minutes)).peak_kw
        for charge in site.demand_charges:
            if charge.period_of(zone, time) != charge.period_of(zone, state.time):
                peaks_kw[charge.name] = 0.0
        return {"grid": state.grid.model_copy(update={"peak_kw": peaks_kw, "interval_kwh": 0.0})}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        return {"demand": metered(site, state, max(decision.grid_kw, 0.0), state.time + hours * HOUR).cost}

    def add_rows(self, m: Model, site: Site) -> Terms:
        """peakₜ = (peakₜ₋₁, or the floor in a new period) + riseₜ ≥ the mean of the interval that closes in t

        `peak_kw[c, t]` is never below the floor. A critic with a price of its own sets `peak_price` to 0.
        """
        m.demand_charges = charges = range(len(site.demand_charges))
        steps = m.steps if charges else range(0)
        carried = steps[:-1] if site.step_minutes % site.interval_minutes else range(0)
        m.peak_price, m.whole_exempt_kw = m.parameter(charges), m.parameter(charges)
        m.peak_base_kw, m.exempt_kw = m.parameter(charges, steps), m.parameter(charges, steps)
        m.peak_kept = m.parameter(charges, steps[1:])
        m.so_far_kw, m.closing_share = m.parameter(steps[:1]), m.parameter(steps)
        m.carry_kept, m.carry_share, m.first_carry_kw = (
            m.parameter(at) for at in (carried, carried, carried[:1])
        )
        m.peak_kw, m.peak_rise_kw = m.variable(charges, steps), m.variable(charges, steps)
        m.carried_kw = m.variable(carried)  # The running interval's energy so far, over its length.
        for t in carried:
            before_kw = m.carry_kept[t] * m.carried_kw[t - 1] if t else m.first_carry_kw[0]
            m.row("interval_energy", m.carried_kw[t] == before_kw + m.carry_share[t] * m.import_kw[t])
        for c in charges:
            m.row("peak_of_whole_intervals", m.peak_kw[c, 0] + m.whole_exempt_kw[c] >= m.import_kw[0])
            for t in steps:
                kept_kw = m.peak_kept[c, t] * m.peak_kw[c, t - 1] if t else 0
                m.row("peak_so_far", m.peak_kw[c, t] == kept_kw + m.peak_base_kw[c, t] + m.peak_rise_kw[c, t])
                so_far_kw = m.so_far_kw[0] if t == 0 else m.carried_kw[t - 1] if carried else 0
                mean_kw = so_far_kw + m.closing_share[t] * m.import_kw[t]
                m.row("peak_of_interval", m.peak_kw[c, t] + m.exempt_kw[c, t] >= mean_kw)
        return Terms(cost=sum(m.peak_price[c] * m.peak_rise_kw[c, t] for c in charges for t in steps))

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """An interval that outlasts the horizon counts as if its last import went on."""
        charges, zone, length = site.demand_charges, site.zone, timedelta(minutes=site.interval_minutes)
        first = first_interval(site, state)
        edges = [state.time + hours * HOUR for hours in horizon.edges_hours]
        starts = [site.start_of(time, site.interval_minutes) for time in edges]
        closes = [start + length <= end for start, end in zip(starts, edges[1:], strict=False)]
        counted = [*closes[:-1], closes[-1] or horizon.steers]
        never_kw = site.supply_kw + first[0].so_far_kw
        kept = [
            [time < c.period_of(zone, before)[1] for before, time in pairwise(edges[:-1])] for c in charges
        ]
        inputs = {
            "peak_price": [charge.price_per_kw for charge in charges],
            "peak_kw.upper": never_kw + max(charge.billed_kw(state) for charge in charges),
            "so_far_kw": first[0].so_far_kw,
            "closing_share": [
                (start + length - time) / length for start, time in zip(starts[:-1], edges, strict=False)
            ],
            "whole_exempt_kw": [never_kw * (not interval.more_apply) for interval in first],
            "exempt_kw": [
                never_kw * (not (counts and charge.applies(zone, start)))
                for charge in charges
                for counts, start in zip(counted, starts, strict=False)
            ],
            "peak_kept": [each for own in kept for each in own],
            "peak_base_kw": [
                base_kw
                for charge, own in zip(charges, kept, strict=True)
                for base_kw in (charge.billed_kw(state), *(charge.floor_kw * (not each) for each in own))
            ],
        }
        if horizon.steps > 1 and site.step_minutes % site.interval_minutes:
            inputs["carry_kept"] = [not closed for closed in closes[:-1]]
            inputs["first_carry_kw"] = first[0].so_far_kw * (not closes[0])
            inputs["carry_share"] = [
                (edges[t + 1] - max(edges[t], starts[t + 1])) / length for t in range(horizon.steps - 1)
            ]
        return inputs


def peaks_in_words(case: Decided) -> Iterator[str]:
    ceilings_kw, power_kw = import_ceilings_kw(case.site, case.state), case.decision.grid_kw
    for charge in case.site.demand_charges:
        ceiling_kw = ceilings_kw.get(charge.name, math.inf)
        peak = f"the {kw(charge.billed_kw(case.state))} that the demand charge {charge.name} already bills"
        if meets(power_kw, ceiling_kw):
            yield f"Any more would raise the interval's mean above {peak}."
        elif power_kw > ceiling_kw + TOLERANCE_KW:
            yield f"It raises the interval's mean above {peak}."
