"""Flexible loads: a car, a heater, a pump or an appliance, which owes a job some energy by a deadline.

energy left' = energy left − power × Δt
cost = unbalance cost × the energy left, in the step that holds the deadline
due = (energy left − full power × the hours that remain after this step) / Δt

Here power is what a load draws. Its offer has the bus's sign, and so is negative.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Required

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, with_config
from typing_extensions import TypedDict

from gridhelm.assets.job_cuts import add_job_cuts, cut_inputs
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
from gridhelm.assets.offer import IDLE, ROUNDING_KW, Merit, Need, Offer, Point, Span
from gridhelm.assets.past import Past
from gridhelm.assets.readings import (
    LEAST_NOISE_KW,
    ON_SHARE_OF_RATING,
    WATTS_FACTOR,
    checked_kw,
    refuse_unknown,
)
from gridhelm.assets.records import HOUR, STRICT, Kw, Kwh, Notice, UtcTime
from gridhelm.assets.switched import SWITCHED_FIELDS, SwitchedState, SwitchedUnit
from gridhelm.assets.words import Words, kw, kwh, meets, when
from gridhelm.plant.errors import FieldError

if TYPE_CHECKING:
    from gridhelm.plant.decision import Decision
    from gridhelm.plant.request import DispatchRequest
    from gridhelm.plant.site import Site
    from gridhelm.plant.state import State

MAX_FLEXIBLE_LOADS = 1000
MERIT = (Merit.DRAW_LESS, Merit.DRAW_LESS)
ROUNDING_KWH, ROUNDING_SHARE = 1e-6, 1e-6
LEAST_RUNNING_SHARE = 0.05
"""A load that must stay on draws at least this share of its rating, so that its meter shows it running."""
LONGEST_PLAUSIBLE_HOURS = 48
MOST_DEADLINE_BREAKS = 6
"""Later deadlines may fall within a stage, whose power they then cut in proportion."""
SHORT_SHARE = 1e-3
"""Of a job: less than this is rounding."""


class FlexibleLoad(SwitchedUnit):
    interruptible: bool = True

    @property
    def is_on_or_off(self) -> bool:
        return self.min_kw == self.max_kw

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
    is_measured: bool = False
    """Whether `power_kw` comes from a meter."""

    def hours_left(self, now: datetime) -> float:
        return (self.deadline - now) / HOUR

    def pace_kw(self, now: datetime, least_hours: float) -> float:
        """The steady power that just finishes it."""
        return self.energy_kwh / max(self.hours_left(now), least_hours)


class LoadSetPoint(BaseModel):
    power_kw: float = Field(description="Mean draw until `valid_until`, kW, as a positive number")
    set_point_kw: float = Field(description="What to send: 0, or `min_kw` to `max_kw`")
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

    def held_kwh(self, site: Site, state: State) -> dict[str, float]:
        """A job holds the energy that it is still owed, as a debt."""
        return {name: -job.energy_kwh for name, job in state.flexible_loads.items()}

    def switched_off(self, state: State) -> Fields:
        return {self.key: {}}

    def rated_kw(self, site: Site) -> Span:
        return Span(-sum(unit.max_kw for unit in site.flexible_loads), 0.0)

    def size(self, site: Site) -> int:
        return sum(1 + unit.is_on_or_off + 4 * unit.minds_switching for unit in site.flexible_loads)

    def add_rows(self, m: Model, site: Site) -> Terms:
        return add_job_rows(m, site)

    def add_cuts(self, m: Model, site: Site, given_kw: list[Any]) -> None:
        add_job_cuts(m, site, given_kw)
        add_job_timers(m, site)

    def inputs(self, site: Site, state: State, offers: list[Offer], horizon: Horizon) -> Fields:
        jobs = staged_jobs(site, state, offers, horizon)
        inputs = job_inputs(site, offers, horizon, jobs)
        if horizon.looks_ahead:
            inputs |= cut_inputs(site, horizon, jobs) | job_timer_inputs(site, state, offers, horizon, jobs)
        return inputs

    def solved(self, first: FirstStep) -> list[Point]:
        return [_point(power_kw if power_kw > ROUNDING_KW else 0.0) for power_kw in first("flexible_kw")]

    def breaks_s(self, site: Site, state: State, times_s: Array) -> list[float]:
        return sorted({job.deadline.timestamp() for job in state.flexible_loads.values()})[
            :MOST_DEADLINE_BREAKS
        ]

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
        return [(name, job.deadline, job.max_kw) for name, job in sorted(state.flexible_loads.items())]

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
            if job and each > SHORT_SHARE * job.energy_kwh
        }

    def answer(self, case: Decided) -> Fields:
        return {self.key: {unit.name: _set_point(case, unit) for unit in case.site.flexible_loads}}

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
                finish = (
                    min(job.deadline, datetime.fromtimestamp(rows.edges_s[1 + is_done.argmax()], UTC))
                    if is_done.any()
                    else None
                )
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
        for unit in case.site.flexible_loads:
            if job := case.state.flexible_loads.get(unit.name):
                power_kw, due = (
                    case.decision.flexible_kw.get(unit.name, 0.0),
                    when(job.deadline, case.site.zone),
                )
                if short_kwh := _short_kwh(
                    case.site, unit, job, case.state.time, case.limits.hours, power_kw
                ):
                    message = (
                        f"flexible_loads.{unit.name}: {kwh(short_kwh)} of {kwh(job.energy_kwh)} cannot be"
                    )
                    yield Notice(
                        code="job_cannot_finish", message=f"{message} delivered by the deadline, {due}."
                    )
                if (
                    foreseen_kwh := _foreseen_short_kwh(case, unit)
                ) > short_kwh + SHORT_SHARE * job.energy_kwh:
                    by_supply.append(f"{unit.name} by {kwh(foreseen_kwh)} at {due}")
        if by_supply:
            message = "flexible_loads: the supply, or the power that a load takes, cannot finish every job."
            yield Notice(
                code="jobs_exceed_supply", message=f"{message} Expected to be short: {'; '.join(by_supply)}."
            )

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
    return Job.model_validate(
        {**sent, "on": power_kw > ON_SHARE_OF_RATING * unit.max_kw, "is_measured": "power_kw" in sent}
    )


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
    burst = max(hours / usable_hours, min(unit.least_running_kw, cap_kw) / most_kw)
    burst = burst if burst > 1 + ROUNDING_SHARE else 1.0
    running = Span(-most_kw, -drawn.low_kw)
    return Offer(unit.name, running, None, MERIT, 0.0, False, True, job.on, may_stop, True, need, burst)


def _is_due(site: Site, state: State, edges_hours: Array) -> NDArray[np.bool_]:
    """[load][span between two edges]: whether it begins before the present job's deadline."""
    jobs = (state.flexible_loads.get(unit.name) for unit in site.flexible_loads)
    return edges_hours[:-1] + 1e-6 < np.array(
        [[(job.deadline - state.time) / HOUR if job else 0.0] for job in jobs]
    )


def _foreseen_short_kwh(case: Decided, unit: FlexibleLoad) -> float:
    return case.notes.get(f"{unit.name}.short", [0.0])[0]


def _set_point(case: Decided, unit: FlexibleLoad) -> LoadSetPoint:
    state, hours = case.state, case.limits.hours
    job, power_kw = state.flexible_loads.get(unit.name), case.decision.flexible_kw.get(unit.name, 0.0)
    if job is None:
        return LoadSetPoint(power_kw=0.0, set_point_kw=0.0, missed_kwh=0.0, short_kwh=0.0)
    hours_left = (job.deadline - state.time) / HOUR
    running = Span(unit.least_running_kw, unit.cap_kw(job))
    short_kwh = _short_kwh(case.site, unit, job, state.time, hours, power_kw)
    return LoadSetPoint(
        power_kw=power_kw,
        set_point_kw=power_kw and running.clip(power_kw * max(1.0, hours / hours_left)),
        missed_kwh=short_kwh if hours_left <= hours else 0.0,
        short_kwh=max(short_kwh, round(_foreseen_short_kwh(case, unit), 6)),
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
