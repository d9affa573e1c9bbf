"""Flexible loads: a car, a heater, a pump or an appliance, which owes a job some energy by a deadline.

energy left' = energy left − power × Δt
cost = unbalance cost × the energy left, in the step that holds the deadline

A job with no deadline owes nothing: it takes the energy that costs less than it is worth.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Required, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator, with_config
from typing_extensions import TypedDict

from gridhelm.assets.job_cuts import add_job_cuts, cut_inputs, spare_hours
from gridhelm.assets.job_limits import ROUNDING_KWH, JobLimits, job_offers, left_kwh
from gridhelm.assets.job_outlook import arrivals, learned_rates, rates_kw
from gridhelm.assets.job_rows import add_job_rows, job_inputs, staged_jobs
from gridhelm.assets.job_timers import add_job_timers, job_timer_inputs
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
from gridhelm.assets.offer import ROUNDING_KW, Offer, Point, Span, tighter
from gridhelm.assets.past import Past
from gridhelm.assets.readings import (
    LEAST_NOISE_KW,
    ON_SHARE_OF_RATING,
    WATTS_FACTOR,
    checked_kw,
    refuse_unknown,
)
from gridhelm.assets.records import HOUR, STRICT, Kw, Kwh, Notice, PositiveKw, UtcTime
from gridhelm.assets.switched import SWITCHED_FIELDS, SwitchedState, SwitchedUnit
from gridhelm.assets.words import Words, kw, kwh, meets, when
from gridhelm.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.assets.views import Decision, DispatchRequest, Site, State

MAX_FLEXIBLE_LOADS = 1000
MOST_STEPS = 1000
LONGEST_PLAUSIBLE_HOURS = 48
MOST_DEADLINE_BREAKS = 6
"""Later deadlines may fall within a stage, whose power they then cut in proportion."""
SHORT_SHARE = 1e-3
"""Of a job: less than this is rounding."""


class FlexibleLoad(SwitchedUnit):
    interruptible: bool = True
    step_kw: PositiveKw | None = None

    @model_validator(mode="after")
    def _steps_fit(self) -> Self:
        if self.step_kw and (fault := self.fault_in_step(self.step_kw)):
            raise ValueError(f"step_kw ({self.step_kw:g}) {fault}")
        return self

    def fault_in_step(self, step_kw: float) -> str | None:
        range_kw = self.max_kw - self.min_kw
        if step_kw > range_kw + ROUNDING_KW and range_kw:
            return f"is more than the {kw(range_kw)} from min_kw to max_kw"
        return f"makes more than {MOST_STEPS:,} steps" if range_kw > MOST_STEPS * step_kw else None

    @property
    def is_on_or_off(self) -> bool:
        return self.min_kw == self.max_kw

    @property
    def minds_switching(self) -> bool:
        return self.has_timers or not self.interruptible


@with_config(STRICT)
class LoadLimits(TypedDict, total=False):
    available: bool
    max_kw: Annotated[Kw, Field(description="Cap, kW; below `min_kw` the load is off")]


@with_config(STRICT)
class JobReading(TypedDict, total=False):
    energy_kwh: Required[Annotated[Kwh, Field(description="Still owed, kWh")]]
    deadline: Annotated[
        UtcTime, Field(description="ISO 8601 with an offset. Required without `worth_per_kwh`")
    ]
    worth_per_kwh: Annotated[
        float, Field(ge=0, description="In place of a deadline: it takes only energy that costs less")
    ]
    min_kw: Annotated[Kw, Field(description="Live minimum, kW, where it is above the site file's")]
    max_kw: Annotated[Kw, Field(description="Live cap, kW; below `min_kw` the load is off")]
    step_kw: Annotated[PositiveKw, Field(description="Live step between set-points, kW")]
    power_kw: Annotated[float, Field(description="Measured draw, kW; above 2% of the rating it is on")]
    minutes_in_state: Annotated[float, Field(ge=0, description="Since it was last switched on or off")]


class Job(SwitchedState):
    energy_kwh: Kwh
    deadline: UtcTime | None = None
    worth_per_kwh: float | None = None
    """A job has this or a deadline."""
    leaves: UtcTime | None = None
    """When a backtest ends a job that has no deadline. Only hindsight reads it."""
    min_kw: Kw | None = None
    step_kw: PositiveKw | None = None
    is_measured: bool = False
    """Whether `power_kw` comes from a meter."""

    @classmethod
    def ending(cls, end: datetime, energy_kwh: float, worth_per_kwh: float | None) -> Self:
        """A past job: due at that time or, if it names a worth, gone then."""
        if worth_per_kwh is None:
            return cls(energy_kwh=energy_kwh, deadline=end)
        return cls(energy_kwh=energy_kwh, worth_per_kwh=worth_per_kwh, leaves=end)

    def hours_left(self, now: datetime) -> float:
        return (self.deadline - now) / HOUR if self.deadline else math.inf

    def has_ended(self, time: datetime) -> bool:
        return (end := self.deadline or self.leaves) is not None and end <= time

    def pace_kw(self, now: datetime, least_hours: float) -> float:
        """The steady power that just finishes it."""
        return self.energy_kwh / max(self.hours_left(now), least_hours)


class LoadSetPoint(BaseModel):
    power_kw: float = Field(description="Mean draw until `valid_until`, kW, as a positive number")
    set_point_kw: float = Field(description="What to send: 0, or `min_kw` to `max_kw` in any steps")
    missed_kwh: float = Field(description="Still owed at a deadline that falls within this step")
    short_kwh: float = Field(description="What the job is expected to miss, for want of time or of supply")


class PlannedLoad(BaseModel):
    power_kw: float
    expected: bool = Field(
        False, description="True if this is for a job that has not arrived, and is only expected"
    )


class PlannedJob(BaseModel):
    finish: datetime | None = Field(description="Null if it is short, or still open as the plan ends")
    short_kwh: float


class FlexibleLoadKind(Kind):
    key, label, draws = "flexible_loads", "flexible_load", True
    carried, own_fields = ("job_kwh",), SWITCHED_FIELDS
    cost_parts = (CostPart("missed_jobs", "missed jobs", "Penalty for missed jobs", is_paid=False),)
    energies = (Energy("flexible", "Given to cars and other jobs"),)
    exported = (("power_kw", "set_point_kw", "missed_kwh"),)

    def read(self, site: Site, request: DispatchRequest) -> Fields:
        units = {unit.name: unit for unit in site.flexible_loads}
        refuse_unknown("flexible_loads", request.flexible_loads, units)
        jobs = {
            name: _read(site, units[name], sent, request.timestamp)
            for name, sent in request.flexible_loads.items()
        }
        return {"flexible_loads": _open(jobs, request.timestamp)}

    def reading_warnings(self, site: Site, request: DispatchRequest, state: State) -> Iterator[Notice]:
        for unit in site.flexible_loads:
            field, sent = f"flexible_loads.{unit.name}", request.flexible_loads.get(unit.name)
            if not sent or sent["energy_kwh"] <= ROUNDING_KWH:
                continue
            if "deadline" in sent and "worth_per_kwh" in sent:
                message = f"{field}.worth_per_kwh has no effect, as the job has a deadline."
                yield Notice(code="reading_ignored", message=message)
            if sent.get("min_kw", math.inf) < unit.min_kw:
                message = f"{field}.min_kw has no effect, as it is below the site file's {kw(unit.min_kw)}."
                yield Notice(code="reading_ignored", message=message)
            if "deadline" in sent and sent["deadline"] <= state.time:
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
        return job_offers(site, state, hours)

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
            on, owed_kwh = power_kw > 0, left_kwh(job, power_kw * hours)
            now = {"on": on, "power_kw": power_kw, "minutes_in_state": job.minutes_after(on, hours)}
            jobs[name] = job.model_copy(update={"energy_kwh": owed_kwh, **now})
        return {"flexible_loads": _open(jobs, state.time + hours * HOUR)}

    def jump(self, site: Site, state: State, time: datetime) -> Fields:
        return {"flexible_loads": _open(state.flexible_loads, time)}

    def costs(self, site: Site, state: State, decision: Decision, hours: float) -> dict[str, float]:
        cost = 0.0
        for name, job in state.flexible_loads.items():
            if job.has_ended(state.time + hours * HOUR):
                price = site.unbalance_cost_per_kwh if job.worth_per_kwh is None else job.worth_per_kwh
                cost += price * left_kwh(job, decision.flexible_kw.get(name, 0.0) * hours)
        return {"missed_jobs": cost}

    def held_kwh(self, site: Site, state: State) -> dict[str, float]:
        """A job holds the energy that it is still owed, as a debt."""
        return {name: -job.energy_kwh for name, job in state.flexible_loads.items()}

    def switched_off(self, state: State) -> Fields:
        return {self.key: {}}

    def rated_kw(self, site: Site) -> Span:
        return Span(-sum(unit.max_kw for unit in site.flexible_loads), 0.0)

    def size(self, site: Site) -> int:
        return sum(
            1 + bool(unit.is_on_or_off or unit.step_kw) + 4 * unit.minds_switching
            for unit in site.flexible_loads
        )

    def add_rows(self, m: Model, site: Site) -> Terms:
        return add_job_rows(m, site)

    def add_cuts(self, m: Model, site: Site, given_kw: list[Any]) -> None:
        add_job_cuts(m, site, given_kw)
        add_job_timers(m, site)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        jobs = staged_jobs(site, state, offers, horizon)
        inputs = job_inputs(site, offers, horizon, jobs)
        if horizon.looks_ahead:
            inputs |= cut_inputs(site, state, horizon, jobs) | job_timer_inputs(
                site, state, offers, horizon, jobs
            )
        return inputs

    def solved(self, first: FirstStep) -> list[Point]:
        return [_point(power_kw if power_kw > ROUNDING_KW else 0.0) for power_kw in first("flexible_kw")]

    def breaks_s(self, site: Site, state: State, times_s: Array) -> list[float]:
        """At deadlines, and where a margin ends if the jobs could fill the link."""
        jobs = [(unit, state.flexible_loads.get(unit.name)) for unit in site.flexible_loads]
        due = [(unit, job.deadline.timestamp()) for unit, job in jobs if job and job.deadline]
        breaks_s, link_kw = {time_s for _, time_s in due}, site.grid.import_limit_kw if site.grid else 0
        if state.load_kw + sum(unit.max_kw for unit, _ in due) > link_kw:
            breaks_s |= {time_s - 3600 * spare_hours(site, unit) for unit, time_s in due}
        return sorted(time_s for time_s in breaks_s if time_s > times_s[0])[:MOST_DEADLINE_BREAKS]

    def expect(self, site: Site, state: State, past: Past, edges_hours: Array) -> dict[str, Array]:
        return {
            "arrivals": arrivals(site, state, past, edges_hours),
            "rates_kw": rates_kw(site, state, past.noted),
            # Until some days are known, any idle load may get a job.
            "unseen_share": np.array([0.5**past.days_known * (past.days_known < 4)]),
        }

    def learn(
        self, site: Site, state: State, last: Decision | None, noted: Notes, minutes: float
    ) -> dict[str, list[float]]:
        return learned_rates(site, state, last, noted, minutes)

    def news(self, site: Site, state: State) -> object:
        jobs = sorted(state.flexible_loads.items())
        return [(name, j.deadline, j.worth_per_kwh, j.min_kw, j.max_kw, j.step_kw) for name, j in jobs]

    def levels(self, site: Site, state: State) -> list[float]:
        jobs = state.flexible_loads
        return [jobs[u.name].energy_kwh / u.max_kw if u.name in jobs else 0.0 for u in site.flexible_loads]

    def foresee(self, site: Site, state: State, horizon: Horizon, solved: Solved) -> dict[str, list[float]]:
        jobs = [state.flexible_loads.get(unit.name) for unit in site.flexible_loads]
        missed_kwh = (solved("missed_kwh") * _is_due(site, state, horizon.edges_hours)).sum(axis=2)
        likely_kwh = missed_kwh[missed_kwh.sum(axis=1).argsort(kind="stable")[len(missed_kwh) // 2]]
        units = zip(site.flexible_loads, jobs, likely_kwh.tolist(), strict=True)
        return {
            f"{unit.name}.short": [each]
            for unit, job, each in units
            if job and job.deadline and each > SHORT_SHARE * job.energy_kwh
        }

    def answer(self, case: Decided) -> Fields:
        idle = LoadSetPoint(power_kw=0.0, set_point_kw=0.0, missed_kwh=0.0, short_kwh=0.0)
        busy = {limits.unit.name: _set_point(case, limits, power_kw) for limits, power_kw in _decided(case)}
        return {self.key: {unit.name: busy.get(unit.name, idle) for unit in case.site.flexible_loads}}

    def stored(self, state: State, answer: Any) -> Fields:
        loads = answer.flexible_loads.values()
        return {
            "flexible_kw": sum(load.power_kw for load in loads) if state.flexible_loads else None,
            "missed_kwh": sum(load.missed_kwh for load in loads) or None,
        }

    def planned(self, site: Site, state: State, rows: Rows) -> Planned:
        names, power_kw = [unit.name for unit in site.flexible_loads], rows.of("flexible_kw")
        is_due, is_new_stage = _is_due(site, state, rows.edges_hours), np.diff(rows.stage, prepend=-1) > 0
        missed_kwh, drawn_kwh = (
            rows.of("missed_kwh") * is_new_stage,
            (power_kw * rows.hours * is_due).cumsum(axis=1),
        )
        jobs = {}
        for f, name in enumerate(names):
            if job := state.flexible_loads.get(name):
                is_done = drawn_kwh[f] >= (1 - SHORT_SHARE) * job.energy_kwh
                done = datetime.fromtimestamp(rows.edges_s[1 + is_done.argmax()], UTC)
                finish = min(done, job.deadline or done) if is_done.any() else None
                missed_kwh[f] *= job.deadline is not None
                jobs[name] = {"finish": finish, "short_kwh": float(missed_kwh[f] @ is_due[f])}
        units = by_name(names, power_kw=power_kw, expected=(power_kw > 0) & ~is_due)
        return Planned(
            {self.key: units},
            {"missed_jobs": site.unbalance_cost_per_kwh * missed_kwh.sum(axis=0)},
            {"jobs": jobs},
        )

    def answered(self, site: Site, answer: Any) -> list[Point]:
        return [_point(answer.flexible_loads[unit.name].power_kw) for unit in site.flexible_loads]

    def warnings(self, case: Decided) -> Iterator[Notice]:
        by_supply = []
        for limits, power_kw in _decided(case):
            unit, job, field = limits.unit, limits.job, f"flexible_loads.{limits.unit.name}"
            if job.deadline is None:
                continue
            due = when(job.deadline, case.site.zone)
            if short_kwh := limits.short_kwh(power_kw):
                message = f"{field}: {kwh(short_kwh)} of {kwh(job.energy_kwh)} cannot be delivered"
                yield Notice(code="job_cannot_finish", message=f"{message} by the deadline, {due}.")
            if power_kw and limits.cap_kw > limits.kept.caps_kw[0]:
                message = f"{field}: a window gives way, as the job could not otherwise finish by {due}."
                yield Notice(code="window_gave_way", message=message)
            if (foreseen_kwh := _foreseen_short_kwh(case, unit)) > short_kwh + SHORT_SHARE * job.energy_kwh:
                by_supply.append(f"{unit.name} by {kwh(foreseen_kwh)} at {due}")
        if by_supply:
            message = "flexible_loads: the supply, or the power that a load takes, cannot finish every job."
            yield Notice(
                code="jobs_exceed_supply", message=f"{message} Expected to be short: {'; '.join(by_supply)}."
            )

    def words(self, case: Decided) -> Iterator[Words]:
        offers = {offer.name: offer for offer in case.limits.by_kind[self.key]}
        for limits, power_kw in _decided(case):
            job, offer = limits.job, offers[limits.unit.name]
            words = f"Draws {kw(power_kw)}" if power_kw else "Waits"
            if job.deadline:
                words += f", with {kwh(job.energy_kwh)} owed by {when(job.deadline, case.site.zone)}"
            else:
                words += (
                    f", and takes up to {kwh(job.energy_kwh)} that cost under {job.worth_per_kwh:g} a kWh"
                )
            yield Words(
                offer.name, 0.0 - power_kw, offer.running, words, [*_binding(limits, offer, power_kw)]
            )


def _read(site: Site, unit: FlexibleLoad, sent: JobReading, now: datetime) -> Job:
    field, fields = f"flexible_loads.{unit.name}", dict(sent)
    if "deadline" in sent:
        fields.pop("worth_per_kwh", None)
    elif "worth_per_kwh" not in sent:
        raise FieldError(f"{field}.deadline", "is required, unless the job has a worth_per_kwh")
    elif sent["worth_per_kwh"] >= site.unbalance_cost_per_kwh:
        reason = f"is not below the site's unbalance_cost_per_kwh of {site.unbalance_cost_per_kwh:g}"
        raise FieldError(f"{field}.worth_per_kwh", f"{sent['worth_per_kwh']:g} {reason}; is it in cents?")
    hours = (sent["deadline"] - now) / HOUR if "deadline" in sent else 24
    if sent["energy_kwh"] > unit.max_kw * max(LONGEST_PLAUSIBLE_HOURS, WATTS_FACTOR * min(hours, 24), hours):
        reason = f"is far more than {kw(unit.max_kw)} can deliver in time; it looks like Wh, send kWh"
        raise FieldError(f"{field}.energy_kwh", f"{sent['energy_kwh']:g} {reason}")
    if sent.get("min_kw", 0) > unit.max_kw:
        raise FieldError(
            f"{field}.min_kw", f"{sent['min_kw']:g} is above the load's max_kw of {unit.max_kw:g}"
        )
    if "step_kw" in sent and (fault := unit.fault_in_step(sent["step_kw"])):
        raise FieldError(f"{field}.step_kw", f"{sent['step_kw']:g} {fault}")
    lowest_kw = -max(LEAST_NOISE_KW, ON_SHARE_OF_RATING * unit.max_kw)
    power_kw = checked_kw(
        f"{field}.power_kw", sent.get("power_kw", 0.0), lowest_kw, WATTS_FACTOR * unit.max_kw
    )
    return Job.model_validate(
        {**fields, "on": power_kw > ON_SHARE_OF_RATING * unit.max_kw, "is_measured": "power_kw" in sent}
    )


def _open(jobs: dict[str, Job], time: datetime) -> dict[str, Job]:
    return {
        name: job for name, job in jobs.items() if job.energy_kwh > ROUNDING_KWH and not job.has_ended(time)
    }


def _point(drawn_kw: float) -> Point:
    return drawn_kw > 0, 0.0 - drawn_kw


def _decided(case: Decided) -> Iterator[tuple[JobLimits, float]]:
    """For each job, with the power that it gets."""
    for unit in case.site.flexible_loads:
        if job := case.state.flexible_loads.get(unit.name):
            limits = JobLimits.of(case.site, case.state, unit, job, case.limits.hours)
            yield limits, case.decision.flexible_kw.get(unit.name, 0.0)


def _is_due(site: Site, state: State, edges_hours: Array) -> NDArray[np.bool_]:
    """[load][span between two edges]: whether it begins before the present job's deadline."""
    jobs = (state.flexible_loads.get(unit.name) for unit in site.flexible_loads)
    return edges_hours[:-1] + 1e-6 < np.array([[job.hours_left(state.time) if job else 0.0] for job in jobs])


def _foreseen_short_kwh(case: Decided, unit: FlexibleLoad) -> float:
    return case.notes.get(f"{unit.name}.short", [0.0])[0]


def _set_point(case: Decided, limits: JobLimits, power_kw: float) -> LoadSetPoint:
    short_kwh = limits.short_kwh(power_kw)
    return LoadSetPoint(
        power_kw=power_kw,
        set_point_kw=limits.set_point_kw(power_kw),
        missed_kwh=short_kwh if limits.hours_left <= limits.hours else 0.0,
        short_kwh=max(short_kwh, round(_foreseen_short_kwh(case, limits.unit), 6)),
    )


def _binding(limits: JobLimits, offer: Offer, power_kw: float) -> Iterator[str]:
    unit, job, points, cap_kw = limits.unit, limits.job, limits.points, limits.cap_kw
    due_kw = -(offer.need.due_kw or 0.0) if offer.need else 0.0
    by_window = cap_kw < points.at_most(tighter(unit.max_kw, job.max_kw))
    if offer.need is None:
        yield "A window keeps it off." if by_window and not cap_kw else unit.why_it_may_not_run(job)
    elif power_kw < due_kw and not meets(power_kw, due_kw):
        yield f"It needs {kw(due_kw)} to finish in time, and the supply cannot give that."
    elif not left_kwh(job, power_kw * limits.hours):
        yield "This finishes its job."
    elif power_kw:
        if meets(power_kw, cap_kw) and by_window:
            yield f"A window keeps it to {kw(cap_kw)}."
        elif meets(power_kw, cap_kw):
            yield unit.at_its_cap(job) if meets(cap_kw, unit.cap_kw(job)) else "It is at its highest step."
        if meets(power_kw, due_kw):
            yield "With any less it could not finish in time."
        elif meets(power_kw, limits.least_kw):
            yield f"It is at its minimum power of {kw(power_kw)}."
        elif points.step_kw and not meets(power_kw, cap_kw):
            yield f"It moves in steps of {points.step_kw:g} kW."
        if job.on and (
            held := unit.timer_in_words(job) if unit.interruptible else "It may not be interrupted."
        ):
            yield held
