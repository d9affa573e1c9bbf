"""What an override is expected to cost: the plan of the site's latest call, made with it and without."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

from pydantic import BaseModel, Field

from gridhelm.api.page.plan_rows import hours_of, left_after_kwh
from gridhelm.api.page.wording import Wording
from gridhelm.assets.words import kw, kwh
from gridhelm.dispatch.expected_plan import PlanStep, PlanSummary
from gridhelm.errors import InputError
from gridhelm.plant.request import DispatchRequest
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.held_energy import difference_kwh, held_kwh, stated_worths, worth
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.override import Override
from gridhelm.runtime.plans import PlannedAnswer
from gridhelm.runtime.service import Service
from gridhelm.storage.queries import latest
from gridhelm.storage.tables import to_ms

LEAST_KWH = 0.05


class OverrideCost(BaseModel):
    words: list[str] = Field(description="All of this in sentences, or why there is no estimate")
    extra_cost: float | None = Field(None, description="Money paid; the energy left at `until` is valued")
    demand_cost: float | None = Field(None, description="The part of `extra_cost` that higher peaks make up")
    unserved_kwh: float | None = Field(None, description="More than without the override")
    short_kwh: float | None = Field(None, description="What jobs lack at their deadlines, more than without")
    until: datetime | None = Field(None, description="The end of the plans that were compared")


class _Course(NamedTuple):
    """What a plan comes to. Two plans of one call end together."""

    answer: PlannedAnswer
    rows: list[PlanStep]
    summary: PlanSummary
    held_kwh: dict[str, float]
    """As it ends."""
    stated_worths: dict[str, float]

    @property
    def unserved_kwh(self) -> float:
        return sum(max(row.unbalance_kw, 0.0) * hours_of(row) for row in self.rows)

    @property
    def short_kwh(self) -> float:
        return sum(job.short_kwh for job in self.summary.jobs.values())


async def expected_cost(service: Service, served: ServedSite, override: Override) -> OverrideCost:
    site, now = served.site, override["set_at"]
    row = await service.ledger.read(partial(latest, site=served.name, now_ms=to_ms(now)))
    if row is None:
        return _unknown("the site has not called yet")
    request = DispatchRequest.model_validate_json(row.request)
    before = service.overrides.joining(served.name, request.timestamp)
    try:
        usual = await _planned(service, served, request, before)
    except InputError:
        return _unknown("the site's last call does not fit today's site file")
    if override["from"] < usual.answer.valid_until:
        # It will hold from the next call, and the last call stands in for that one.
        override = override | {"from": min(override["from"], usual.answer.valid_from)}
    others = [each for each in before if each["name"] != override["name"]]
    overridden = await _planned(service, served, request, [*others, override])
    until, words = usual.rows[-1].end, Wording(site, now)
    if until <= override["from"]:
        return _unknown(f"the plan of the site's last call ends at {words.when(until)}, before it begins")
    price = sum(row.import_price * hours_of(row) for row in usual.rows) / sum(map(hours_of, usual.rows))
    held_worth = worth(site, difference_kwh(overridden.held_kwh, usual.held_kwh), price, usual.stated_worths)
    extra_cost = overridden.summary.costs.paid - usual.summary.costs.paid - held_worth
    sentences = [_cost_in_words(words, extra_cost, until), *_consequences(words, usual, overridden)]
    if override["until"] > until:
        sentences.append("The override lasts longer than that, and the rest is not counted.")
    return OverrideCost(
        words=sentences,
        extra_cost=extra_cost,
        demand_cost=overridden.summary.costs.demand - usual.summary.costs.demand,
        unserved_kwh=overridden.unserved_kwh - usual.unserved_kwh,
        short_kwh=overridden.short_kwh - usual.short_kwh,
        until=until,
    )


def _unknown(why: str) -> OverrideCost:
    return OverrideCost(words=[f"The cost cannot be estimated, because {why}."])


async def _planned(
    service: Service, served: ServedSite, request: DispatchRequest, overrides: list[Override]
) -> _Course:
    call = Intake.read(served, request, "", None, overrides)
    answer = PlannedAnswer.model_validate_json(await service.dispatch(call, dry_run=True, plan=True))
    if not (answer.plan and answer.plan_summary):
        raise UnavailableError("No plan could be made, so the cost cannot be estimated.")
    state, last = call.state, answer.plan[-1]
    batteries = {
        name: now.model_copy(update={"soc": last.batteries[name].soc_after})
        for name, now in state.batteries.items()
    }
    owed_kwh = {name: -left_after_kwh(state, name, answer.plan) for name in state.flexible_loads}
    stored_kwh = held_kwh(served.site, state.model_copy(update={"batteries": batteries}))
    return _Course(answer, answer.plan, answer.plan_summary, stored_kwh | owed_kwh, stated_worths(state))


def _cost_in_words(words: Wording, extra_cost: float, until: datetime) -> str:
    amount = f"about {words.money(abs(extra_cost))} {'more' if extra_cost > 0 else 'less'}"
    cost = amount if round(extra_cost, 2) else "the same"
    return f"With this override, the time until {words.when(until)} is expected to cost {cost}."


def _consequences(words: Wording, usual: _Course, overridden: _Course) -> Iterator[str]:
    if round(rise_cost := overridden.summary.costs.demand - usual.summary.costs.demand, 2) > 0:
        yield f"A higher peak adds {words.money(rise_cost)} to the demand charges."
        for name, peak_kw in overridden.summary.peak_kw.items():
            if kw(peak_kw) != kw(usual_kw := usual.summary.peak_kw[name]):
                yield f"The peak for {name} will be {kw(peak_kw)}, in place of {kw(usual_kw)}."
    if (unserved_kwh := overridden.unserved_kwh - usual.unserved_kwh) > LEAST_KWH:
        yield f"It is expected to leave {kwh(unserved_kwh)} of load unserved."
    if (short_kwh := overridden.short_kwh - usual.short_kwh) > LEAST_KWH:
        yield f"Jobs are expected to miss {kwh(short_kwh)} because of it."
