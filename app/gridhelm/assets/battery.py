"""Batteries.

SOC' = SOC + (η_charge × charge − discharge / η_discharge) × Δt / (capacity × state of health)
cost = Δt × wear × discharge
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, model_validator, with_config
from typing_extensions import TypedDict

from gridhelm.assets.balancing import later_ceilings, with_raised_ceiling
from gridhelm.assets.grid import is_on_grid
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
    by_name,
    by_unit,
)
from gridhelm.assets.offer import Merit, Need, Offer, Point, Span, tighter
from gridhelm.assets.readings import require_all
from gridhelm.assets.records import (
    HOUR,
    STRICT,
    AssetName,
    Efficiency,
    Fraction,
    Kw,
    Money,
    Notice,
    Record,
    SiteTable,
)
from gridhelm.assets.soc_targets import (
    Target,
    add_floors,
    backup_floor,
    floor_inputs,
    keeps_targets,
    least_socs,
    target_warnings,
)
from gridhelm.assets.words import Words, at_limit, by_sign, kw, meets, percent, why_out

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

MERIT = (Merit.CHARGE_LESS, Merit.STORED)
SOC_ROUNDING = 1e-6
LIMIT_WORDS = {
    "charge_limit_kw": "charges at most",
    "discharge_limit_kw": "discharges at most",
    "soc_min": "is to hold at least",
    "soc_max": "holds at most",
    "state_of_health": "has a state of health of",
}

Mode = Literal["self_consume", "hold", "charge_surplus", "cover_load", "charge", "discharge"]


class Battery(SiteTable):
    name: AssetName
    capacity_kwh: Annotated[float, Field(gt=0, le=1e9)]
    charge_limit_kw: Kw
    discharge_limit_kw: Kw
    soc_min: Fraction
    soc_max: Fraction
    charge_efficiency: Efficiency
    discharge_efficiency: Efficiency
    wear_cost_per_kwh: Money = 0
    grid_forming: bool = True
    shares_pv_inverter: bool = False
    backup_soc: Fraction | None = None
    balancing_soc: Fraction | None = None

    @model_validator(mode="after")
    def _range_is_not_empty(self) -> Self:
        if self.soc_min >= self.soc_max:
            raise ValueError(f"soc_min ({self.soc_min:g}) is not below soc_max ({self.soc_max:g})")
        if (self.backup_soc or 0.0) > self.soc_max:
            raise ValueError(f"backup_soc ({self.backup_soc:g}) is above soc_max ({self.soc_max:g})")
        if self.balancing_soc is not None and self.balancing_soc < self.soc_max:
            raise ValueError(f"balancing_soc ({self.balancing_soc:g}) is below soc_max ({self.soc_max:g})")
        return self

    def fault_in(self, limits: Mapping[str, Any]) -> str | None:
        for key in ("soc_min", "soc_max"):
            if (soc := limits.get(key, 0.0)) > (self.balancing_soc or self.soc_max):
                above = f"{key} ({soc:g}) is above the battery's"
                if self.balancing_soc:
                    return f"{above} balancing_soc ({self.balancing_soc:g})"
                return f"{above} soc_max ({self.soc_max:g}); to allow that, give it a balancing_soc"
        return "soc_min is above soc_max" if limits.get("soc_min", 0) > limits.get("soc_max", 1) else None

    @property
    def usable_kwh(self) -> float:
        return self.capacity_kwh * (self.soc_max - self.soc_min)

    def ask_per_kwh(self, worth_per_kwh: float) -> float:
        """What a kWh that it gives must fetch, if a stored one is worth that much."""
        return worth_per_kwh / self.discharge_efficiency + self.wear_cost_per_kwh

    def bid_per_kwh(self, worth_per_kwh: float) -> float:
        """What a kWh that it takes may cost."""
        return worth_per_kwh * self.charge_efficiency


@with_config(STRICT)
class BatteryLimits(TypedDict, total=False):
    available: Annotated[bool, Field(description="False holds the battery at 0 kW")]
    charge_limit_kw: Annotated[Kw, Field(description="Live limit at the AC bus, kW")]
    discharge_limit_kw: Annotated[Kw, Field(description="Live limit at the AC bus, kW")]
    soc_min: Annotated[Fraction, Field(description="Live floor; in `limits_ahead`, a target to reach")]
    soc_max: Annotated[Fraction, Field(description="Live ceiling; a window may raise it to `balancing_soc`")]
    state_of_health: Annotated[float, Field(ge=0.01, le=1, description="Share of capacity left")]


@with_config(STRICT)
class BatteryReading(BatteryLimits):
    soc: Annotated[Fraction, Field(description="State of charge, a fraction of 1")]


class BatteryState(Record):
    soc: Fraction
    available: bool = True
    charge_limit_kw: Kw | None = None
    discharge_limit_kw: Kw | None = None
    soc_min: Fraction | None = None
    soc_max: Fraction | None = None
    state_of_health: Annotated[float, Field(ge=0.01, le=1)] = 1.0


class BatterySetPoint(BaseModel):
    power_kw: float = Field(description="Target at the AC bus, kW. Positive discharges, negative charges")
    mode: Mode | None = Field(None, description="For an inverter that takes only modes")
    soc_after: float = Field(description="State of charge at `valid_until`, a fraction of 1")
    value_per_kwh: float | None = Field(None, description="Worth of one more stored kWh; null in a fallback")


class PlannedBattery(BaseModel):
    power_kw: float
    soc_after: float
    mode: Mode


class LiveBattery(NamedTuple):
    charge_limit_kw: float
    discharge_limit_kw: float
    soc_min: float
    soc_max: float


def live_battery(battery: Battery, now: BatteryState) -> LiveBattery:
    """A SOC outside its range may stay there or move back, never further out."""
    return LiveBattery(
        tighter(battery.charge_limit_kw, now.charge_limit_kw) * now.available,
        tighter(battery.discharge_limit_kw, now.discharge_limit_kw) * now.available,
        min(now.soc, max(battery.soc_min, now.soc_min or 0.0)),
        max(now.soc, tighter(battery.soc_max, now.soc_max)),
    )


def soc_after(battery: Battery, now: BatteryState, power_kw: float, hours: float) -> float:
    drawn_kw = (
        power_kw / battery.discharge_efficiency if power_kw > 0 else power_kw * battery.charge_efficiency
    )
    return now.soc - drawn_kw * hours / (battery.capacity_kwh * now.state_of_health)


def power_to_reach_kw(battery: Battery, now: BatteryState, soc: float, hours: float) -> float:
    """The SOC equation, solved for the power."""
    drawn_kw = (now.soc - soc) * battery.capacity_kwh * now.state_of_health / hours
    return drawn_kw * battery.discharge_efficiency if drawn_kw > 0 else drawn_kw / battery.charge_efficiency


def battery_span(battery: Battery, now: BatteryState, hours: float) -> Span:
    """By its own limits alone, with no regard to a backup or a target."""
    live = live_battery(battery, now)
    return Span(
        max(-live.charge_limit_kw, power_to_reach_kw(battery, now, live.soc_max, hours)),
        min(live.discharge_limit_kw, power_to_reach_kw(battery, now, live.soc_min, hours)),
    )


class BatteryKind(Kind):
    key, label = "batteries", "battery"
    either_or = ("charging", "charge_kw", "discharge_kw")
    carried = own_fields = ("soc",)
    cost_parts = (CostPart("wear", "battery wear", "Battery wear", accrues=True),)
    exported = (("power_kw", "soc_after"), ("mode",))
    limit_words = LIMIT_WORDS

    def cold(self, site: Site) -> Fields:
        return {
            "batteries": {
                b.name: BatteryState(soc=max(b.soc_min, b.backup_soc or 0.0)) for b in site.batteries
            }
        }

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        require_all("batteries", request.batteries, [b.name for b in site.batteries])
        return {"batteries": {b.name: BatteryState(**request.batteries[b.name]) for b in site.batteries}}

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
        for battery in site.batteries:
            now = state.batteries[battery.name]
            low = max(battery.soc_min, now.soc_min or 0.0)
            high = tighter(battery.balancing_soc or battery.soc_max, now.soc_max)
            if not low - SOC_ROUNDING <= now.soc <= high + SOC_ROUNDING:
                message = f"{battery.name}: SOC {now.soc:g} is outside {low:g} to {high:g}"
                message += "; it moves no further out."
                if now.soc < (now.soc_min or 0.0):
                    message += " To have it charged to a level, send that soc_min in limits_ahead."
                yield Notice(code="soc_out_of_range", message=message)

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        offers = []
        for battery, floors in zip(site.batteries, least_socs(site, state, hours), strict=True):
            now = state.batteries[battery.name]
            span, forms = (
                battery_span(with_raised_ceiling(battery, state), now, hours),
                battery.grid_forming and now.available,
            )
            running = Span(span.low_kw, 0.0) if _stores_clipped_pv(site, battery, state) else span
            offer = Offer(battery.name, running, span.high_kw, MERIT, 0.0, forms)
            if (battery.backup_soc or floors) and keeps_targets(site, state):
                offer = offer._replace(need=_need(site, battery, state, hours, running, floors))
            offers.append(offer)
        return offers

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        return {"battery_kw": {b.name: point[1] for b, point in zip(site.batteries, points, strict=True)}}

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [(True, decision.battery_kw[b.name]) for b in site.batteries]

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        after = {}
        for b in site.batteries:
            was = state.batteries[b.name]
            soc = soc_after(b, was, decision.battery_kw[b.name], hours)
            after[b.name] = was.model_copy(update={"soc": min(max(round(soc, 12), 0.0), 1.0)})
        return {"batteries": after}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        hourly = sum(b.wear_cost_per_kwh * max(decision.battery_kw[b.name], 0.0) for b in site.batteries)
        return {"wear": hours * hourly}

    def held_kwh(self, site: Site, state: State) -> dict[str, float]:
        return {
            unit.name: unit.capacity_kwh * now.state_of_health * now.soc * unit.discharge_efficiency
            for unit in site.batteries
            if (now := state.batteries.get(unit.name))
        }

    def prices(self, site: Site) -> list[float]:
        return [b.wear_cost_per_kwh for b in site.batteries]

    def rated_kw(self, site: Site) -> Span:
        units = site.batteries
        return Span(-sum(b.charge_limit_kw for b in units), sum(b.discharge_limit_kw for b in units))

    def size(self, site: Site) -> int:
        return len(site.batteries)

    def ratings(self, site: Site, state: State) -> dict[str, list[float]]:
        units = [live_battery(b, state.batteries[b.name]) for b in site.batteries]
        return {
            "charge_kw": [live.charge_limit_kw for live in units],
            "discharge_kw": [live.discharge_limit_kw for live in units],
            "soc_max": [live.soc_max for live in units],
            "battery_forms": [b.grid_forming and state.batteries[b.name].available for b in site.batteries],
        }

    def add_rows(self, m: Model, site: Site) -> Terms:
        units = site.batteries
        m.batteries = range(len(units))
        m.soc_now, m.soc_low, m.soc_high = (m.parameter(m.batteries) for _ in range(3))
        m.most_charge_kw, m.most_discharge_kw = m.parameter(m.batteries), m.parameter(m.batteries)
        m.soc_per_kw = m.parameter(m.batteries, m.steps)
        m.soc = m.variable(m.batteries, m.steps, bounds=lambda b, t: (m.soc_low[b], m.soc_high[b]))
        m.charge_kw = m.variable(m.batteries, m.steps, bounds=lambda b, t: (0, units[b].charge_limit_kw))
        m.discharge_kw = m.variable(
            m.batteries, m.steps, bounds=lambda b, t: (0, units[b].discharge_limit_kw)
        )
        m.exempt_charge_kw, m.battery_cap_kw = m.parameter(m.batteries), m.parameter(m.batteries, m.steps)
        # One direction for all: no battery burns energy in its losses, or charges another.
        m.charging = m.binary()
        cost = 0
        for b, battery in enumerate(units):
            m.row(
                "charge_direction",
                m.charge_kw[b, 0] <= m.most_charge_kw[b] * m.charging + m.exempt_charge_kw[b],
            )
            m.row("discharge_direction", m.discharge_kw[b, 0] <= m.most_discharge_kw[b] * (1 - m.charging))
            for t in m.steps:
                charge_kw, discharge_kw = m.charge_kw[b, t], m.discharge_kw[b, t]
                stored_kw = (
                    charge_kw * battery.charge_efficiency - discharge_kw / battery.discharge_efficiency
                )
                before = m.soc[b, t - 1] if t else m.soc_now[b]
                m.row("soc_balance", m.soc[b, t] == before + stored_kw * m.soc_per_kw[b, t])
                cost += m.hours[t] * battery.wear_cost_per_kwh * discharge_kw
                cost += (m.tie_cost[t] + m.doubt_cost[t]) * (charge_kw + discharge_kw)
        power_kw = [[m.discharge_kw[b, t] - m.charge_kw[b, t] for t in m.steps] for b in m.batteries]
        parts = (by_unit(each, m.batteries, m.steps) for each in (m.battery_cap_kw, m.discharge_kw))
        return Terms(power_kw, cost + add_floors(m, site), *parts)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        units = [(with_raised_ceiling(b, state), state.batteries[b.name]) for b in site.batteries]
        live = [live_battery(*unit) for unit in units]
        inputs: Fields = {
            "soc_now": [now.soc for _, now in units],
            "soc_low": [unit.soc_min for unit in live],
            "soc_high": [unit.soc_max for unit in live],
            "soc_per_kw": horizon.hours / [[b.capacity_kwh * now.state_of_health] for b, now in units],
            "most_charge_kw": [max(0.0, -offer.running.low_kw) for offer in offers],
            "most_discharge_kw": [max(0.0, offer.running.high_kw) for offer in offers],
            "exempt_charge_kw": 0.0,
            "battery_cap_kw": [[offer.cap_kw] for offer in offers],
        }
        if site.pv.inverter_kw or any(offer.running.clip(0.0) for offer in offers):
            inputs |= _forced_flows(site, state, offers, horizon)
        if ratings := horizon.ratings:
            forced_socs = _forced_socs(site, state, offers, float(horizon.hours[0]))
            ceilings = ratings["soc_max"]
            if any(battery.balancing_soc for battery in site.batteries):
                usual = zip(site.batteries, ceilings, strict=True)
                ceilings = np.stack([later_ceilings(b, state, horizon, own) for b, own in usual], axis=1)
            inputs["soc.upper"] = np.maximum(ceilings, forced_socs)
            # A window that has given way now still stands in the ratings.
            offered_kw = horizon.first_only([-offer.running.low_kw for offer in offers])
            inputs["charge_kw.upper"] = np.maximum(ratings["charge_kw"], offered_kw)
            inputs["discharge_kw.upper"] = ratings["discharge_kw"]
            inputs["battery_cap_kw"] = np.hstack([inputs["battery_cap_kw"], ratings["discharge_kw"][:, 1:]])
        return inputs | floor_inputs(site, state, horizon)

    def solved(self, first: FirstStep) -> list[Point]:
        return [
            (True, out - into) for out, into in zip(first("discharge_kw"), first("charge_kw"), strict=True)
        ]

    def news(self, site: Site, state: State) -> object:
        return [{**vars(now), "soc": None} for now in state.batteries.values()]

    def levels(self, site: Site, state: State) -> list[float]:
        return [(state.batteries[b.name].soc - b.soc_min) / (b.soc_max - b.soc_min) for b in site.batteries]

    def answer(self, case: Decided) -> Fields:
        return {
            "batteries": {
                name: BatterySetPoint(power_kw=power_kw, soc_after=case.after.batteries[name].soc)
                for name, power_kw in case.decision.battery_kw.items()
            }
        }

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        power_kw = rows.mean(rows.solved("discharge_kw") - rows.solved("charge_kw"))
        units = by_name([b.name for b in site.batteries], power_kw=power_kw, soc_after=rows.at_ends("soc"))
        return Planned(
            {self.key: units}, {"wear": rows.hours * (self.prices(site) @ rows.of("discharge_kw"))}
        )

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [(True, answer.batteries[b.name].power_kw) for b in site.batteries]

    def warnings(self, case: Decided) -> Iterator[Notice]:
        return target_warnings(case)

    def words(self, case: Decided) -> Iterator[Words]:
        for battery, offer in zip(case.site.batteries, case.limits.by_kind[self.key], strict=True):
            now, power_kw = case.state.batteries[battery.name], case.decision.battery_kw[battery.name]
            reached = case.after.batteries[battery.name].soc
            moves = f"{kw(power_kw)}, from {percent(now.soc)} to {percent(reached)}"
            words = by_sign(
                power_kw, f"Discharges {moves}", f"Charges {moves}", f"Rests at {percent(now.soc)}"
            )
            yield Words(
                battery.name,
                power_kw,
                offer.running,
                words,
                list(_binding(battery, case.limits.state, offer, power_kw)),
            )


def _stores_clipped_pv(site: Site, battery: Battery, state: State) -> bool:
    """Behind an inverter that the PV alone fills, a battery has nothing to give."""
    return battery.shares_pv_inverter and state.pv_kw > (site.pv.inverter_kw or math.inf)


def _need(
    site: Site, battery: Battery, state: State, hours: float, span: Span, floors: list[tuple[Target, float]]
) -> Need:
    now = state.batteries[battery.name]
    least_soc = max([backup_floor(site, battery, state), *(soc for _, soc in floors)])
    near_socs = (each.soc for each, _ in floors if each.is_near(state.time))
    wanted_soc = max([(battery.backup_soc or 0.0) * is_on_grid(site, state), *near_socs])
    due_kw, wish_kw = (
        span.clip(power_to_reach_kw(battery, now, soc, hours)) for soc in (least_soc, wanted_soc)
    )
    hours_left = min(((each.start - state.time) / HOUR for each, _ in floors), default=math.inf)
    return Need(due_kw if due_kw < span.high_kw else None, hours_left, wish_kw, hours_left)


def _forced_flows(site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
    """A battery that charges for a target, or from clipped PV, may do so while another discharges."""
    exempt = np.array(
        [
            offer.running.high_kw < 0 or _stores_clipped_pv(site, battery, state)
            for battery, offer in zip(site.batteries, offers, strict=True)
        ]
    )
    low_kw, high_kw = np.array([offer.running for offer in offers]).T
    return {
        "most_charge_kw": np.maximum(0.0, -low_kw) * ~exempt,
        "exempt_charge_kw": -low_kw * exempt,
        "charge_kw.lower": horizon.first_only(np.maximum(0.0, -high_kw)),
        "discharge_kw.lower": horizon.first_only(np.maximum(0.0, low_kw)),
    }


def _forced_socs(site: Site, state: State, offers: list[Offer], hours: float) -> list[list[float]]:
    """How high the first step may have to take each SOC. A later ceiling cannot be below that."""
    socs = []
    for battery, offer in zip(site.batteries, offers, strict=True):
        must_store = _stores_clipped_pv(site, battery, state) and not site.pv.curtailable
        power_kw = offer.running.low_kw if must_store else min(0.0, offer.running.high_kw)
        socs.append([soc_after(battery, state.batteries[battery.name], power_kw, hours)])
    return socs


def _binding(battery: Battery, state: State, offer: Offer, power_kw: float) -> Iterator[str]:
    battery, now = with_raised_ceiling(battery, state), state.batteries[battery.name]
    if not now.available:
        yield why_out(state, battery.name)
        return
    live = live_battery(battery, now)
    if meets(power_kw, offer.running.high_kw):
        if offer.need and offer.need.due_kw is not None:
            aim = "backup" if offer.need.hours_left == math.inf else "target"
            kept = meets(power_kw, offer.need.due_kw)
            yield f"Its {aim} holds it here." if kept else f"The load takes what it needs for its {aim}."
        elif not meets(power_kw, offer.cap_kw or 0.0):
            yield "The PV fills the inverter that they share."
        elif meets(power_kw, live.discharge_limit_kw):
            yield at_limit("discharge", live.discharge_limit_kw, battery.discharge_limit_kw)
        else:
            floor = "live floor" if (now.soc_min or 0.0) > battery.soc_min else "floor"
            yield f"It can give no more: its charge ends at {percent(live.soc_min)}, held by its {floor}."
    if meets(power_kw, offer.running.low_kw):
        if meets(-power_kw, live.charge_limit_kw):
            yield at_limit("charge", live.charge_limit_kw, battery.charge_limit_kw)
        else:
            ceiling = "live ceiling" if tighter(battery.soc_max, now.soc_max) < battery.soc_max else "ceiling"
            yield f"It can take no more: its charge ends at {percent(live.soc_max)}, held by its {ceiling}."
