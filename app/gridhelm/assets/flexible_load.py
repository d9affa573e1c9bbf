"""Flexible loads: a car, a heater, a pump or an appliance, which owes a job some energy by a deadline.

energy left' = energy left − power × Δt
cost = unbalance cost × the energy left, in the step that holds the deadline
due = (energy left − full power × the hours that remain after this step) / Δt

Here power is what a load draws. Its offer has the bus's sign, and so is negative.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Required

import numpy as np
from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.grid import is_on_grid
from gridhelm.assets.kind import Decided, Fields, FirstStep, Horizon, Kind, Model, Terms
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Need, Offer, Point, Span
from gridhelm.assets.readings import (
    LEAST_NOISE_KW,
    ON_SHARE_OF_RATING,
    WATTS_FACTOR,
    checked_kw,
    refuse_unknown,
)
from gridhelm.assets.records import HOUR, STRICT, Kw, Kwh, Notice, UtcTime
from gridhelm.assets.switched import SwitchedState, SwitchedUnit
from gridhelm.assets.words import Words, kw, kwh, meets, when
from gridhelm.plant.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.request import DispatchRequest
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

MAX_FLEXIBLE_LOADS = 1000
MERIT = (Merit.DRAW_LESS, Merit.DRAW_LESS)
ROUNDING_KWH = 1e-6
LEAST_RUNNING_SHARE = 0.05
"""A load that must stay on draws at least this share of its rating, so that its meter shows it running."""
LONGEST_PLAUSIBLE_HOURS = 48


class FlexibleLoad(SwitchedUnit):
    interruptible: bool = True

    @property
    def minds_switching(self) -> bool:
        return self.has_timers or not self.interruptible

    @property
    def least_running_kw(self) -> float:
        return max(self.min_kw, LEAST_RUNNING_SHARE * self.max_kw) if self.minds_switching else self.min_kw


@with_config(STRICT)
class JobReading(TypedDict, total=False):
    energy_kwh: Required[Annotated[Kwh, Field(description="Still owed, kWh")]]
    deadline: Required[Annotated[UtcTime, Field(description="ISO 8601 with an offset")]]
    max_kw: Annotated[Kw, Field(description="Live cap, kW; below `min_kw` the load is off")]
    power_kw: Annotated[float, Field(description="Measured draw, kW; above 2% of the rating it is on")]
    minutes_in_state: Annotated[float, Field(ge=0, description="Since it was last switched on or off")]


class Job(SwitchedState):
    energy_kwh: Kwh
    deadline: UtcTime


class LoadSetPoint(BaseModel):
    power_kw: float = Field(description="Mean draw until `valid_until`, kW, as a positive number")
    set_point_kw: float = Field(description="What to send: 0, or `min_kw` to `max_kw`")
    missed_kwh: float = Field(description="Still owed at a deadline that falls within this step")
    short_kwh: float = Field(description="What the job will miss even at full power from now on")


class Arrival(NamedTuple):
    """A job that only hindsight or a forecast knows of. Those of one load do not overlap."""

    name: str
    start: datetime
    job: Job


class FlexibleLoadKind(Kind):
    key, label = "flexible_loads", "flexible_load"

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        units = {unit.name: unit for unit in site.flexible_loads}
        refuse_unknown("flexible_loads", request.flexible_loads, units)
        jobs = {
            name: _read(units[name], sent, request.timestamp) for name, sent in request.flexible_loads.items()
        }
        return {"flexible_loads": _open(jobs, request.timestamp)}

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
        for unit in site.flexible_loads:
            field, sent = f"flexible_loads.{unit.name}", request.flexible_loads.get(unit.name)
            if not sent or sent["energy_kwh"] <= ROUNDING_KWH:
                continue
            if sent["deadline"] <= state.time:
                message = f"{field}.deadline has passed with {kwh(sent['energy_kwh'])} owed; the load is off."
                yield Notice(code="deadline_passed", message=message)
            elif unit.minds_switching and "power_kw" not in sent:
                message = (
                    f"{field}.power_kw is missing, so the load is taken to be off and may be interrupted."
                )
                yield Notice(code="load_state_unknown", message=message)
            elif unit.has_timers and "minutes_in_state" not in sent:
                message = f"{field}.minutes_in_state is missing, so its minimum times cannot be kept."
                yield Notice(code="load_state_unknown", message=message)

    def offers(self, site: Site, state: State, hours: float) -> list[Offer]:
        jobs = state.flexible_loads
        return [_offer(site, unit, jobs.get(unit.name), state.time, hours) for unit in site.flexible_loads]

    def decide(self, site: Site, state: State, points: list[Point]) -> Fields:
        units = zip(site.flexible_loads, points, strict=True)
        return {
            "flexible_kw": {u.name: 0.0 - point[1] for u, point in units if u.name in state.flexible_loads}
        }

    def points(self, site: Site, decision: Decision) -> list[Point]:
        return [_point(decision.flexible_kw.get(unit.name, 0.0)) for unit in site.flexible_loads]

    def advance(self, site: Site, state: State, decision: Decision, hours: float) -> Fields:
        jobs = {}
        for name, job in state.flexible_loads.items():
            power_kw = decision.flexible_kw.get(name, 0.0)
            on, left_kwh = power_kw > 0, _left_kwh(job, power_kw, hours)
            now = {"on": on, "power_kw": power_kw, "minutes_in_state": job.minutes_after(on, hours)}
            jobs[name] = job.model_copy(update={"energy_kwh": left_kwh, **now})
        return {"flexible_loads": _open(jobs, state.time + hours * HOUR)}

    def jump(self, site: Site, state: State, time: datetime) -> Fields:
        return {"flexible_loads": _open(state.flexible_loads, time)}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        end, jobs = state.time + hours * HOUR, state.flexible_loads.items()
        ending = [(job, decision.flexible_kw.get(name, 0.0)) for name, job in jobs if job.deadline <= end]
        return {"missed_jobs": site.unbalance_cost_per_kwh * sum(_left_kwh(*each, hours) for each in ending)}

    def add_rows(self, m: Model, site: Site) -> Terms:
        """jobₜ = jobₜ₋₁ + arrivingₜ − Δt × powerₜ − missedₜ, and jobₜ ≤ what full power can still deliver

        So energy counts as missed as soon as it is out of reach. Only the first step knows of a minimum
        power: the solver keeps the load at 0 or above it.
        """
        m.flexible_loads = loads = range(len(site.flexible_loads))
        m.arriving_kwh = m.parameter(loads, m.steps)
        m.flexible_kw, m.job_kwh, m.missed_kwh = (m.variable(loads, m.steps) for _ in range(3))
        for f in loads:
            for t in m.steps:
                before_kwh = (m.job_kwh[f, t - 1] if t else 0) + m.arriving_kwh[f, t]
                done_kwh = m.hours[t] * m.flexible_kw[f, t] + m.missed_kwh[f, t]
                m.row("job_balance", m.job_kwh[f, t] == before_kwh - done_kwh)
        cost = site.unbalance_cost_per_kwh * sum(m.missed_kwh.values())
        sooner = -0.3 * sum(m.tie_cost[0] * m.flexible_kw[f, 0] for f in loads)
        return Terms([[-m.flexible_kw[f, t] for t in m.steps] for f in loads], cost + sooner)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        shape, units = (len(offers), horizon.steps), site.flexible_loads
        position = {unit.name: f for f, unit in enumerate(units)}
        jobs = [
            *(Arrival(name, state.time, job) for name, job in state.flexible_loads.items()),
            *horizon.arrivals,
        ]
        arriving_kwh, most_kw, most_left_kwh = np.zeros((3, *shape))
        if jobs:
            loads = [position[each.name] for each in jobs]
            facts = [_facts(units[f], each, state.time) for f, each in zip(loads, jobs, strict=True)]
            start, ready, deadline, cap_kw, energy_kwh = np.array(facts).T[:, :, None]
            edges = np.array(horizon.edges_hours)
            usable_hours = np.maximum(0.0, deadline - np.maximum(edges, ready))
            begun = edges > start + 1e-9
            np.add.at(arriving_kwh, loads, energy_kwh * (begun[:, 1:] & ~begun[:, :-1]))
            np.add.at(most_kw, loads, cap_kw * (usable_hours[:, :-1] - usable_hours[:, 1:]) / horizon.hours)
            np.add.at(most_left_kwh, loads, cap_kw * (usable_hours * begun)[:, 1:])
        least_kw = np.array([-offer.running.high_kw for offer in offers])
        most_kw[:, 0] = [-offer.running.low_kw * offer.may_run for offer in offers]
        return {
            "arriving_kwh": arriving_kwh.ravel(),
            "job_kwh.upper": most_left_kwh.ravel(),
            "flexible_kw.upper": most_kw.ravel(),
            "flexible_kw.lower": horizon.first_only(least_kw * [not offer.may_stop for offer in offers]),
            "flexible_kw.least_on": horizon.first_only(least_kw),
        }

    def solved(self, first: FirstStep) -> list[Point]:
        return [_point(power_kw if power_kw > ROUNDING_KW else 0.0) for power_kw in first("flexible_kw")]

    def answer(self, site: Site, state: State, decision: Decision, after: State) -> Fields:
        hours = (after.time - state.time) / HOUR
        return {self.key: {u.name: _set_point(site, u, state, decision, hours) for u in site.flexible_loads}}

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [_point(answer.flexible_loads[unit.name].power_kw) for unit in site.flexible_loads]

    def warnings(self, case: Decided) -> Iterator[Notice]:
        for unit in case.site.flexible_loads:
            job = case.state.flexible_loads.get(unit.name)
            power_kw = case.decision.flexible_kw.get(unit.name, 0.0)
            if job and (
                short_kwh := _short_kwh(case.site, unit, job, case.state.time, case.limits.hours, power_kw)
            ):
                message = f"flexible_loads.{unit.name}: {kwh(short_kwh)} of {kwh(job.energy_kwh)} cannot be"
                message += f" delivered by the deadline, {when(job.deadline, case.site.zone)}."
                yield Notice(code="job_cannot_finish", message=message)
        if is_on_grid(case.site, case.state) and (overbooked := _overbooked(case)):
            yield Notice(code="jobs_exceed_supply", message=overbooked)

    def words(self, case: Decided) -> Iterator[Words]:
        for unit, offer in zip(case.site.flexible_loads, case.limits.by_kind[self.key], strict=True):
            if job := case.state.flexible_loads.get(unit.name):
                power_kw = case.decision.flexible_kw.get(unit.name, 0.0)
                words = f"Draws {kw(power_kw)}" if power_kw else "Waits"
                words += f", with {kwh(job.energy_kwh)} owed by {when(job.deadline, case.site.zone)}"
                binding = list(_binding(unit, job, offer, power_kw, case.limits.hours))
                yield Words(unit.name, 0.0 - power_kw, offer.running, words, binding)


def _read(unit: FlexibleLoad, sent: JobReading, now: datetime) -> Job:
    field, hours = f"flexible_loads.{unit.name}", (sent["deadline"] - now) / HOUR
    if sent["energy_kwh"] > unit.max_kw * max(LONGEST_PLAUSIBLE_HOURS, WATTS_FACTOR * min(hours, 24), hours):
        reason = f"is far more than {kw(unit.max_kw)} can deliver in time; it looks like Wh, send kWh"
        raise FieldError(f"{field}.energy_kwh", f"{sent['energy_kwh']:g} {reason}")
    lowest_kw = -max(LEAST_NOISE_KW, ON_SHARE_OF_RATING * unit.max_kw)
    power_kw = checked_kw(
        f"{field}.power_kw", sent.get("power_kw", 0.0), lowest_kw, WATTS_FACTOR * unit.max_kw
    )
    return Job.model_validate({**sent, "on": power_kw > ON_SHARE_OF_RATING * unit.max_kw})


def _open(jobs: dict[str, Job], time: datetime) -> dict[str, Job]:
    return {name: job for name, job in jobs.items() if job.energy_kwh > ROUNDING_KWH and job.deadline > time}


def _point(drawn_kw: float) -> Point:
    return drawn_kw > 0, 0.0 - drawn_kw


def _left_kwh(job: Job, power_kw: float, hours: float) -> float:
    left_kwh = job.energy_kwh - power_kw * hours
    return left_kwh if left_kwh > ROUNDING_KWH else 0.0


def _short_kwh(
    site: Site, unit: FlexibleLoad, job: Job, now: datetime, hours: float, power_kw: float
) -> float:
    """What the job misses if it draws that power now, and full power from the first step that it may."""
    resting_minutes = 0.0 if power_kw else unit.min_down_minutes - job.minutes_after(False, hours)
    resting_hours = site.whole_steps(resting_minutes) * site.step_hours if resting_minutes > 0 else 0.0
    later_kwh = unit.cap_kw(job) * max(0.0, (job.deadline - now) / HOUR - hours - resting_hours)
    return _left_kwh(job, power_kw + later_kwh / hours, hours)


def _offer(site: Site, unit: FlexibleLoad, job: Job | None, now: datetime, hours: float) -> Offer:
    """Powers are means over the step. The job's end wins over a live cap, and that over timers."""
    if job is None:
        return Offer(unit.name, IDLE, None, MERIT, 0.0, False, True, False, True, False)
    cap_kw, hours_left, locked = unit.cap_kw(job), (job.deadline - now) / HOUR, unit.minutes_locked(job) > 0
    usable_hours = min(hours, hours_left)
    most_kw = min(cap_kw * usable_hours, job.energy_kwh) / hours
    if most_kw <= ROUNDING_KW or (locked and not job.on):
        return Offer(unit.name, IDLE, None, MERIT, 0.0, False, True, job.on, True, False)
    may_stop = not job.on or (unit.interruptible and not locked)
    drawn = Span(min(unit.least_running_kw * usable_hours / hours, most_kw), most_kw)
    due_kw = None
    if _short_kwh(site, unit, job, now, hours, 0.0):
        due_kw = -drawn.clip((job.energy_kwh - cap_kw * (hours_left - usable_hours)) / hours)
    need = Need(due_kw, hours_left, -most_kw, hours_left - job.energy_kwh / cap_kw)
    return Offer(
        unit.name, Span(-most_kw, -drawn.low_kw), None, MERIT, 0.0, False, True, job.on, may_stop, True, need
    )


def _overbooked(case: Decided) -> str | None:
    """Whether the jobs up to some deadline owe more than all sources give by then, with no other load."""
    site, state, owed_kwh = case.site, case.state, 0.0
    supply_kw = state.pv_kw + case.limits.grid.high_kw + sum(unit.max_kw for unit in site.generators)
    stored_kwh = sum(battery.capacity_kwh * state.batteries[battery.name].soc for battery in site.batteries)
    for job in sorted(state.flexible_loads.values(), key=lambda job: job.deadline):
        owed_kwh += job.energy_kwh
        most_kwh = stored_kwh + supply_kw * ((job.deadline - state.time) / HOUR)
        if owed_kwh > most_kwh + ROUNDING_KWH:
            owed = f"flexible_loads: {kwh(owed_kwh)} are owed by {when(job.deadline, site.zone)}"
            return f"{owed}, and with the present PV the site can supply at most {kwh(most_kwh)}."
    return None


def _facts(unit: FlexibleLoad, arrival: Arrival, now: datetime) -> tuple[float, ...]:
    """Hours from now to its start, to when it may run and to its deadline; its cap; its energy."""
    job, start = arrival.job, (arrival.start - now) / HOUR
    ready = start + (0.0 if job.on else unit.minutes_locked(job) / 60)
    return start, ready, (job.deadline - now) / HOUR, unit.cap_kw(job), job.energy_kwh


def _set_point(
    site: Site, unit: FlexibleLoad, state: State, decision: Decision, hours: float
) -> LoadSetPoint:
    job, power_kw = state.flexible_loads.get(unit.name), decision.flexible_kw.get(unit.name, 0.0)
    if job is None:
        return LoadSetPoint(power_kw=0.0, set_point_kw=0.0, missed_kwh=0.0, short_kwh=0.0)
    hours_left = (job.deadline - state.time) / HOUR
    running = Span(unit.least_running_kw, unit.cap_kw(job))
    short_kwh = _short_kwh(site, unit, job, state.time, hours, power_kw)
    return LoadSetPoint(
        power_kw=power_kw,
        set_point_kw=power_kw and running.clip(power_kw * max(1.0, hours / hours_left)),
        missed_kwh=short_kwh if hours_left <= hours else 0.0,
        short_kwh=short_kwh,
    )


def _binding(unit: FlexibleLoad, job: Job, offer: Offer, power_kw: float, hours: float) -> Iterator[str]:
    due_kw = -(offer.need.due_kw or 0.0) if offer.need else 0.0
    if offer.need is None:
        yield unit.why_it_may_not_run(job)
    elif power_kw < due_kw and not meets(power_kw, due_kw):
        yield f"It needs {kw(due_kw)} to finish in time, and the supply cannot give that."
    elif not _left_kwh(job, power_kw, hours):
        yield "This finishes its job."
    elif power_kw:
        if meets(power_kw, unit.cap_kw(job)):
            yield unit.at_its_cap(job)
        if meets(power_kw, due_kw):
            yield "With any less it could not finish in time."
        elif meets(power_kw, unit.least_running_kw):
            yield f"It is at its minimum power of {kw(power_kw)}."
        if job.on and (
            held := unit.timer_in_words(job) if unit.interruptible else "It may not be interrupted."
        ):
            yield held
