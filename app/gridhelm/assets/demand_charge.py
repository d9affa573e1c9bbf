"""Demand charges: each bills, for a period, the highest mean import over a meter interval in its window.

mean = energy imported in the interval / the interval's length
cost = price × max(0, mean − max(floor, peak so far)), in the step in which the interval closes
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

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
from gridhelm.assets.local_time import EPOCH_WEEKDAY, SATURDAY, SECONDS_PER_DAY, local_seconds
from gridhelm.assets.offer import IDLE, TOLERANCE_KW, Offer, Span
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


def charges_at(site: Site, times_s: Array) -> ChargesAt:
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


def import_ceilings_kw(site: Site, state: State, level_kw: float = 0.0) -> dict[str, float]:
    """For each charge that applies: the most steady import that keeps its billed peak, or that level."""
    return {
        charge.name: interval.ceiling_kw(max(charge.billed_kw(state), level_kw))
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
    cost_parts = (CostPart("demand", "demand charges", "Rise of the peak"),)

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

    def rated_kw(self, site: Site) -> Span:
        return IDLE

    def size(self, site: Site) -> int:
        return len(site.demand_charges)

    def breaks_s(self, site: Site, state: State, times_s: Array) -> list[float]:
        changes = np.diff(np.vstack(charges_at(site, times_s), dtype=float)).any(axis=0)
        return list(times_s[1:][changes].tolist())

    def add_rows(self, m: Model, site: Site) -> Terms:
        """peak of a period ≥ the mean of each interval in its window, and ≥ the level that is already billed

        A stage may close one interval that began before it, and hold whole ones. `peak_kw` is the peak after
        the first step. `period_peak_kw` is that of each period of the horizon, and is never below the floor.
        """
        m.demand_charges = charges = range(len(site.demand_charges))
        steps, m.periods = m.steps if charges else range(0), range(periods_within(site, m.most_hours))
        carried = steps[:-1] if site.step_minutes % site.interval_minutes else range(0)
        m.peak_price, m.billed_kw = m.parameter(charges, m.periods), m.parameter(charges, m.periods)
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
        rises_kw = {(c, p): m.period_peak_kw[c, p, PATH] for c, p in m.peak_price}
        m.billed_cost = m.parameter(charges)
        return Terms(
            cost=sum(m.peak_price[at] * each for at, each in rises_kw.items()) - sum(m.billed_cost.values())
        )

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        """An interval that outlasts the horizon counts as if its last import went on."""
        charges, length_s = site.demand_charges, 60 * site.interval_minutes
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
            charges_at(site, np.maximum(starts_s[1:] - length_s, starts_s[:-1])),
        )
        if site.interval_minutes < site.step_minutes:
            applies = applies | running & ~is_cut
        holds_whole = np.where(is_cut, closes_s + length_s <= edges_s[1:], closes)
        period = _period_numbers(period_end_s)
        periods = np.arange(periods_within(site, horizon.most_hours))
        billed_kw = np.where(
            periods, *np.array([(c.floor_kw, c.billed_kw(state)) for c in charges]).T[:, :, None]
        )
        prices = np.array([[charge.price_per_kw] for charge in charges])
        so_far_kw = state.grid.interval_kwh * 3600 / length_s
        closed_stages = slice(None if site.step_minutes % site.interval_minutes else 1)
        return {
            "peak_price": prices,
            "billed_kw": billed_kw,
            "billed_cost": (prices * billed_kw).sum(axis=1),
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
        (applies, period_end_s), costs = charges_at(site, rows.edges_s[:-1]), np.zeros(len(rows.stage))
        grid_kw = (rows.solved("import_kw") - rows.solved("export_kw"))[:, rows.stage] * (rows.stage > 0)
        for c, charge in enumerate(site.demand_charges):
            for period, end_s in enumerate(np.unique(period_end_s[c])):
                within = period_end_s[c] == end_s
                billed_kw = rows.solved("peak_kw")[0, c, 0] if within[0] else charge.floor_kw
                peaks_kw = np.maximum.accumulate(
                    (grid_kw * applies[c])[:, within].clip(min=billed_kw), axis=1
                )
                # A row may be shorter than the meter's interval, whose mean is then lower.
                peaks_kw = np.minimum(peaks_kw, rows.solved("period_peak_kw")[:, c, period])
                costs[within] += charge.price_per_kw * rows.expected(np.diff(peaks_kw, prepend=billed_kw))
        peaks_kw = rows.expected(rows.solved("period_peak_kw")[:, :, 0, 0]).round(6)
        by_charge = dict(zip((c.name for c in site.demand_charges), peaks_kw.tolist(), strict=True))
        return Planned({}, {"demand": costs}, {"peak_kw": by_charge})


def planned_caps_kw(site: Site, state: State, rows: Rows) -> Array:
    """[the level that is billed, the peak of the plan's middle scenario][row], where a charge applies."""
    applies, period_end_s = charges_at(site, rows.edges_s[:-1])
    period = _period_numbers(period_end_s)
    levels_kw = np.reshape([(c.floor_kw, c.billed_kw(state)) for c in site.demand_charges], (-1, 2))
    peaks_kw = median(rows.solved("period_peak_kw")[..., 0], rows.chances)
    caps_kw = [
        np.where(period, levels_kw[:, :1], levels_kw[:, 1:]),
        np.take_along_axis(peaks_kw, period, axis=1),
    ]
    return np.asarray(np.where(applies, caps_kw, np.inf).min(axis=1, initial=np.inf).round(6))


def _period_numbers(period_end_s: Array) -> NDArray[np.intp]:
    """[charge][time]: from 0 for the period of the first time."""
    return np.cumsum(np.diff(period_end_s, prepend=period_end_s[:, :1]) > 0, axis=1, dtype=np.intp)


def periods_within(site: Site, hours: float) -> int:
    """The most billing periods of one charge that so many hours can meet."""
    shortest_hours = 23 if any(charge.period == "day" for charge in site.demand_charges) else 27 * 24
    return 1 + math.ceil(hours / shortest_hours)


def peaks_in_words(case: Decided) -> Iterator[str]:
    ceilings_kw, power_kw = import_ceilings_kw(case.site, case.state), case.decision.grid_kw
    for charge in case.site.demand_charges:
        ceiling_kw = ceilings_kw.get(charge.name, math.inf)
        peak = f"the {kw(charge.billed_kw(case.state))} that the demand charge {charge.name} already bills"
        if meets(power_kw, ceiling_kw):
            yield f"Any more would raise the interval's mean above {peak}."
        elif power_kw > ceiling_kw + TOLERANCE_KW:
            yield f"It raises the interval's mean above {peak}."
