"""What is wrong or about to go wrong, although the decision in force may balance the bus."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel, Field

from gridhelm.api.page.case import Case
from gridhelm.api.page.foresight import NOTABLE_SHARE, length_of, runs, short_kwh
from gridhelm.api.page.plan_rows import hours_of
from gridhelm.api.page.wording import duration, listed
from gridhelm.assets.words import kwh
from gridhelm.dispatch.inverter_rule import self_consumption
from gridhelm.plant.events import with_grid, without_draws
from gridhelm.plant.physics import step

UNSERVED_CODES, JOB_CODES = ["unserved_ahead"], ["job_cannot_finish", "jobs_exceed_supply"]
MOST_JOBS_NAMED = 5


class Trouble(BaseModel):
    badge: str
    message: str
    covers: list[str] = Field([], description="The codes of the answer's warnings that say the same")


def needs_plan(case: Case) -> bool:
    """Whether a plan could show any."""
    codes = {warning.code for warning in case.answer.warnings}
    return bool(
        case.is_in_outage or case.state.limits_ahead or case.state.flexible_loads or codes & {*UNSERVED_CODES}
    )


def troubles(case: Case) -> Iterator[Trouble]:
    """The gravest first."""
    if case.is_in_outage:
        yield Trouble(badge="Grid down", message=" ".join(_outage(case)), covers=UNSERVED_CODES)
    elif message := _unserved_ahead(case) or _warned(case, UNSERVED_CODES):
        yield Trouble(badge="Unserved load ahead", message=message, covers=UNSERVED_CODES)
    if message := _short_jobs(case) or _warned(case, JOB_CODES):
        yield Trouble(badge="Jobs will be short", message=message, covers=JOB_CODES)


def _warned(case: Case, codes: list[str]) -> str:
    return " ".join(warning.message for warning in case.answer.warnings if warning.code in codes)


def _outage(case: Case) -> Iterator[str]:
    windows = [each for each in case.state.limits_ahead if each.grid.get("available") is False]
    back = max((each.until for each in windows if each.holds_at(case.state.time)), default=None)
    yield f"The grid is down{f' until {case.words.when(back)}' if back else ''}."
    if not case.plan or case.unbalance_kw > 0:
        return
    has_engine = any(now.available for now in case.state.generators.values())
    source = "The site's own supply" if has_engine or not case.site.batteries else "The battery"
    end = _carried_until(case)
    if back and (end is None or end >= back) and back <= case.plan[-1].end:
        yield f"{source} is expected to last until then."
    elif end is None:
        yield f"{source} is expected to last for more than {duration(case.plan[-1].end - case.state.time)}."
    else:
        lasts = duration(end - case.state.time)
        yield f"{source} is expected to last about {lasts}, until {case.words.when(end)}."


def _carried_until(case: Case) -> datetime | None:
    """On the plan's load and PV, if the grid stays down. The plan itself may expect it back."""
    state = without_draws(case.site, case.state)
    for row in case.plan:
        readings = row.load_kw, row.pv_available_kw, row.import_price, row.export_price
        state = with_grid(state.with_readings(readings).covering(row.start, row.end), available=False)
        decision = self_consumption(case.site, state)
        outcome = step(case.site, state, decision)
        if outcome.unbalance_kw > 0:
            given_kw = max(0.0, sum(decision.battery_kw.values()))
            return row.start + (row.end - row.start) * given_kw / (given_kw + outcome.unbalance_kw)
        state = outcome.after
    return None


def _unserved_ahead(case: Case) -> str | None:
    """A row is a mean, which one heavy scenario raises. That alone is no trouble."""
    if not (case.expected and case.expected.plan_summary.unserved_kwh):
        return None
    found = runs(case.plan, lambda row: row.unbalance_kw > NOTABLE_SHARE * max(row.load_kw, 0.0))
    if not found or found[-1][-1].end <= case.answer.valid_until:
        return None
    energy_kwh = sum(row.unbalance_kw * hours_of(row) for run in found for row in run)
    span = case.words.span(found[0][0].start, found[-1][-1].end)
    return (
        f"Load is expected to go unserved for {duration(length_of(found))} {span}: {kwh(energy_kwh)} in all."
    )


def _short_jobs(case: Case) -> str | None:
    due = case.state.flexible_loads
    short = sorted(((lack_kwh, name) for name in due if (lack_kwh := short_kwh(case, name))), reverse=True)
    parts = [
        f"{name} will be {kwh(energy_kwh)} short at {case.words.when(deadline)}"
        for energy_kwh, name in short[:MOST_JOBS_NAMED]
        if (deadline := due[name].deadline)
    ]
    if rest := short[MOST_JOBS_NAMED:]:
        parts.append(f"{len(rest)} more will lack {kwh(sum(energy_kwh for energy_kwh, _ in rest))}")
    return f"{listed(parts)}." if parts else None
