"""What an override is expected to cost: the plan of the site's latest call, made with it and without."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from pydantic import BaseModel, Field

from gridhelm.api.page.played_plan import PlayedPlan, hours_of
from gridhelm.api.page.wording import Wording
from gridhelm.assets.words import kw, kwh
from gridhelm.plant.errors import InputError
from gridhelm.plant.request import DispatchRequest
from gridhelm.runtime.answer import decided_state
from gridhelm.runtime.errors import UnavailableError
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.held_energy import difference_kwh, held_kwh, worth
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


async def expected_cost(service: Service, served: ServedSite, override: Override) -> OverrideCost:
    site, now = served.site, override["set_at"]
    row = await service.ledger.read(partial(latest, site=served.name, now_ms=to_ms(now)))
    if row is None:
        return _unknown("the site has not called yet")
    request = DispatchRequest.model_validate_json(row.request)
    before = service.overrides.joining(served.name, request.timestamp)
    try:
        without = await _planned(service, served, request, before)
    except InputError:
        return _unknown("the site's last call does not fit today's site file")
    if override["from"] < without.valid_until:
        # It will hold from the next call, and the last call stands in for that one.
        override = override | {"from": min(override["from"], without.valid_from)}
    others = [each for each in before if each["name"] != override["name"]]
    answers = without, await _planned(service, served, request, [*others, override])
    plans = [answer.plan or [] for answer in answers]
    until, words = _common_end(*([each.end for each in plan] for plan in plans)), Wording(site, now)
    if until <= override["from"]:
        return _unknown(f"the plan of the site's last call ends at {words.when(until)}, before it begins")
    plans = [[each for each in plan if each.end <= until] for plan in plans]
    usual, overridden = (
        PlayedPlan.of(site, decided_state(site, request, answer), plan)
        for answer, plan in zip(answers, plans, strict=True)
    )
    price = sum(each.import_price * hours_of(each) for each in plans[0]) / sum(map(hours_of, plans[0]))
    more_held_kwh = difference_kwh(held_kwh(site, overridden.after), held_kwh(site, usual.after))
    extra_cost = overridden.paid - usual.paid - worth(site, more_held_kwh, price)
    sentences = [_cost_in_words(words, extra_cost, until), *_consequences(words, usual, overridden)]
    if override["until"] > until:
        sentences.append("The override lasts longer than that, and the rest is not counted.")
    return OverrideCost(
        words=sentences,
        extra_cost=extra_cost,
        demand_cost=overridden.demand_cost - usual.demand_cost,
        unserved_kwh=overridden.unserved_kwh - usual.unserved_kwh,
        short_kwh=overridden.short_kwh - usual.short_kwh,
        until=until,
    )


def _unknown(why: str) -> OverrideCost:
    return OverrideCost(words=[f"The cost cannot be estimated, because {why}."])


async def _planned(
    service: Service, served: ServedSite, request: DispatchRequest, overrides: list[Override]
) -> PlannedAnswer:
    call = Intake.read(served, request, "", None, overrides)
    answer = PlannedAnswer.model_validate_json(await service.dispatch(call, dry_run=True, plan=True))
    if not answer.plan:
        raise UnavailableError("No plan could be made, so the cost cannot be estimated.")
    return answer


def _common_end(first: list[datetime], second: list[datetime]) -> datetime:
    """A window cuts rows, so two plans need not end together. Their first rows do."""
    return max(set(first) & set(second))


def _cost_in_words(words: Wording, extra_cost: float, until: datetime) -> str:
    amount = f"about {words.money(abs(extra_cost))} {'more' if extra_cost > 0 else 'less'}"
    cost = amount if round(extra_cost, 2) else "the same"
    return f"With this override, the time until {words.when(until)} is expected to cost {cost}."


def _consequences(words: Wording, usual: PlayedPlan, overridden: PlayedPlan) -> Iterator[str]:
    if round(rise_cost := overridden.demand_cost - usual.demand_cost, 2) > 0:
        yield f"A higher peak adds {words.money(rise_cost)} to the demand charges."
        for name, peak_kw in overridden.peaks_kw.items():
            if kw(peak_kw) != kw(usual_kw := usual.peaks_kw[name]):
                yield f"The peak for {name} will be {kw(peak_kw)}, in place of {kw(usual_kw)}."
    if (unserved_kwh := overridden.unserved_kwh - usual.unserved_kwh) > LEAST_KWH:
        yield f"It is expected to leave {kwh(unserved_kwh)} of load unserved."
    if (short_kwh := overridden.short_kwh - usual.short_kwh) > LEAST_KWH:
        yield f"Jobs are expected to miss {kwh(short_kwh)} because of it."
