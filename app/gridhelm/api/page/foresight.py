"""A decision's plan in words: the coming day, and when each job runs. Rows may have any length."""

from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from itertools import groupby

from gridhelm.api.page.case import Case
from gridhelm.api.page.plan_rows import drawn_kw, hours_of, left_after_kwh
from gridhelm.api.page.wording import duration, listed, sentence
from gridhelm.assets.words import kw, kwh, percent
from gridhelm.dispatch.expected_plan import PlanStep

NOTABLE_SHARE = 0.05
"""Of a rating, a job or the load. A plan is a mean over forecasts, so little in it is exactly 0."""
MOST_RUNS_TOLD = 3

Run = list[PlanStep]


def runs(plan: Sequence[PlanStep], holds: Callable[[PlanStep], bool]) -> list[Run]:
    return [list(rows) for found, rows in groupby(plan, holds) if found]


def length_of(found: Sequence[Run]) -> timedelta:
    return sum((run[-1].end - run[0].start for run in found), timedelta())


def coming_day(case: Case) -> list[str]:
    """At most three sentences: the batteries, what is switched, and the grid."""
    day = [row for row in case.plan if row.start < case.state.time + timedelta(days=1)]
    parts = (
        (
            _batteries(case, day),
            [*_generators(case, day), *_jobs_done(case), *_of_kinds(case, day)],
            _grid(case, day),
        )
        if day
        else ()
    )
    return [sentence(listed(clauses)) for clauses in map(list, parts) if clauses]


def short_kwh(case: Case, name: str) -> float:
    """The answer's, but where a rule or MIP-DQN decided and did not look ahead."""
    planned = case.expected and case.expected.plan_summary.jobs.get(name)
    notable = planned and planned.short_kwh > NOTABLE_SHARE * case.state.flexible_loads[name].energy_kwh
    return case.answer.flexible_loads[name].short_kwh or (planned.short_kwh if planned and notable else 0.0)


def jobs(case: Case) -> Iterator[str]:
    """Those that will be short first, then by deadline."""
    due = case.state.flexible_loads
    for name in sorted(
        due, key=lambda name: (not short_kwh(case, name), due[name].hours_left(case.state.time))
    ):
        job = due[name]
        if job.deadline:
            left = duration(job.deadline - case.state.time)
            terms = f"{kwh(job.energy_kwh)} by {case.words.when(job.deadline)}, in {left}"
        else:
            terms = f"up to {kwh(job.energy_kwh)}, at under {case.words.price(job.worth_per_kwh or 0.0)}"
        yield f"{name}: {terms}. It {_course(case, name)}."


def _course(case: Case, name: str) -> str:
    job, point, found = (
        case.state.flexible_loads[name],
        case.answer.flexible_loads[name],
        _job_runs(case, name),
    )
    ends = [min(run[-1].end, job.deadline or run[-1].end) for run in found]
    if not found:
        course = f"draws {kw(point.set_point_kw)}" if point.power_kw else "waits"
    elif len(found) > MOST_RUNS_TOLD:
        course = f"runs {len(found)} times {case.words.span(found[0][0].start, ends[-1])}"
    else:
        spans = [case.words.span(run[0].start, end) for run, end in zip(found, ends, strict=True)]
        course = f"runs {listed(spans)}"
    if missing_kwh := short_kwh(case, name):
        return f"{course}, and will be {kwh(missing_kwh)} short"
    if left_kwh := left_after_kwh(case.state, name, case.plan):
        if job.deadline is None:
            return f"{course}, and leaves {kwh(left_kwh)} until energy is that cheap"
        return (
            f"{course}, and gets {kwh(left_kwh)} after {case.words.when(case.plan[-1].end)}"
            if case.plan
            else course
        )
    return f"{course}, and is then done"


def _job_runs(case: Case, name: str) -> list[Run]:
    least_kw = NOTABLE_SHARE * max((drawn_kw(row, name) for row in case.plan), default=0.0)
    return runs(case.plan, lambda row: drawn_kw(row, name) > least_kw)


def _batteries(case: Case, day: Run) -> Iterator[str]:
    """Taken as one, with their largest run each way."""
    if not (units := [unit for unit in case.site.batteries if unit.name in day[0].batteries]):
        return
    least_kw = NOTABLE_SHARE * sum(max(unit.charge_limit_kw, unit.discharge_limit_kw) for unit in units)

    def power_kw(row: PlanStep) -> float:
        return sum(row.batteries[unit.name].power_kw for unit in units)

    def soc(row: PlanStep) -> str:
        stored_kwh = sum(unit.capacity_kwh * row.batteries[unit.name].soc_after for unit in units)
        return percent(round(stored_kwh / sum(unit.capacity_kwh for unit in units), 2))

    each_way = (
        runs(day, lambda row: power_kw(row) < -least_kw),
        runs(day, lambda row: power_kw(row) > least_kw),
    )
    chief = [
        max(found, key=lambda run: abs(sum(power_kw(row) * hours_of(row) for row in run)))
        for found in each_way
        if found
    ]
    subject, s = ("the battery ", "s") if len(units) == 1 else ("the batteries ", "")
    if not chief:
        yield f"{subject}stay{s} near {soc(day[-1])}"
    for run in sorted(chief, key=lambda run: run[0].start):
        verb = "discharge" if power_kw(run[0]) > 0 else "charge"
        yield f"{subject}{verb}{s} to {soc(run[-1])} {case.words.span(run[0].start, run[-1].end)}"
        subject = ""


def _generators(case: Case, day: Run) -> Iterator[str]:
    found = runs(day, lambda row: any(point.on for point in row.generators.values()))
    if len(found) == 1:
        yield f"generators run {case.words.span(found[0][0].start, found[0][-1].end)}"
    elif found:
        first = case.words.span(found[0][0].start, found[0][-1].end)
        yield f"generators run for {duration(length_of(found))}, first {first}"
    elif case.site.generators:
        yield "no generator runs"


def _jobs_done(case: Case) -> Iterator[str]:
    due, planned = case.state.flexible_loads, case.expected.plan_summary.jobs if case.expected else {}
    if short := sum(short_kwh(case, name) > 0 for name in due):
        yield f"{short} {'job falls' if short == 1 else 'jobs fall'} short"
    elif due and not any(left_after_kwh(case.state, name, case.plan) for name in due):
        ends = ((name in planned and planned[name].finish) or job.deadline for name, job in due.items())
        end = max(each or case.plan[-1].end for each in ends)
        yield f"{'the job is' if len(due) == 1 else 'all jobs are'} done by {case.words.when(end)}"


def _of_kinds(case: Case, day: Run) -> Iterator[str]:
    for kind in case.limits.kinds:
        yield from kind.coming(case.site, day, case.words.when)


def _grid(case: Case, day: Run) -> Iterator[str]:
    if case.site.grid:
        import_kwh, export_kwh = (
            sum(max(sign * row.grid_kw, 0) * hours_of(row) for row in day) for sign in (1, -1)
        )
        highest = f", at up to {kw(max(row.grid_kw for row in day))}" if round(import_kwh, 1) else ""
        exported = f", and exports {kwh(export_kwh)}" if round(export_kwh, 1) else ""
        yield f"the site imports {kwh(round(import_kwh, 1))}{highest}{exported}"
