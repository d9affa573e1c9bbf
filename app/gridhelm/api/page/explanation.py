"""One decision in words. It reads the answer as it went out, and its plan."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from gridhelm.api.page import foresight, outlook
from gridhelm.api.page.case import Case
from gridhelm.api.page.cause import cause
from gridhelm.api.page.troubles import Trouble, troubles
from gridhelm.assets import COST_PARTS
from gridhelm.assets.words import kw, meets
from gridhelm.plant.physics import spare_kw
from gridhelm.plant.site import Battery


class Asset(BaseModel):
    name: str
    kind: str = Field(description="Such as `pv`, `battery`, `generator` or `grid`")
    draws: bool = Field(description="Whether it is a load, which only takes power")
    power_kw: float = Field(description="Positive feeds the bus")
    allowed_kw: tuple[float, float] = Field(description="Its range in this step; a generator's, if it runs")
    set_point: str
    binding: list[str] = Field(description="A sentence for each limit that it stands against")


class Explanation(BaseModel):
    timezone: str
    currency: str | None
    summary: str = Field(description="Its first sentence gives the cause")
    assets: list[Asset]
    worth: list[str] = Field(description="For each battery, what a stored kWh is worth against the price")
    prices: str | None = Field(description="What a kWh from the grid or a running generator costs")
    order: list[str] = Field(description="What local control is to do until the next call")
    peaks: list[str] = Field(description="For each demand charge, its peak so far against its period")
    jobs: list[str] = Field(description="For each job, what it is owed, by when, and when it runs")
    short_jobs: int = Field(description="How many will be short. They come first in `jobs`")
    overrides: list[str] = Field(description="For each that joined the request")
    coming_day: list[str] = Field(description="The plan in two or three sentences; empty if it cannot be had")
    troubles: list[Trouble] = Field(description="An outage, unserved load ahead, or jobs that will be short")
    limits_ahead: list[str] = Field(description="For each announced window that has not ended")
    costs: dict[str, float] = Field(description="By label: each part of the step's cost that is not 0")


def explain(case: Case) -> Explanation:
    site = case.site
    return Explanation(
        timezone=site.timezone,
        currency=site.currency,
        summary=" ".join(_summary(case)),
        assets=list(_assets(case)),
        worth=[_worth(case, battery) for battery in site.batteries],
        prices=" ".join(_prices(case)) or None,
        order=list(outlook.standing_order(case)),
        peaks=list(outlook.peaks(case)),
        jobs=list(foresight.jobs(case)),
        short_jobs=sum(foresight.short_kwh(case, name) > 0 for name in case.state.flexible_loads),
        overrides=list(outlook.overrides(case)),
        coming_day=foresight.coming_day(case),
        troubles=list(troubles(case)),
        limits_ahead=list(outlook.limits_ahead(case)),
        costs={
            part.label + ("" if part.is_paid else ", not paid"): cost
            for part in COST_PARTS
            if (cost := getattr(case.answer.costs, part.name))
        },
    )


def _summary(case: Case) -> Iterator[str]:
    answer, reserve_kw = case.answer, case.site.reserve_kw
    yield cause(case)
    if answer.reserve_miss_kw:
        yield f"Spare power is {kw(answer.reserve_miss_kw)} short of the reserve of {kw(reserve_kw)}."
    elif reserve_kw and meets(spare_kw(case.site, case.limits, case.decision), reserve_kw):
        yield f"The reserve binds: just {kw(reserve_kw)} is kept spare."
    yield from (rule.words for rule in case.binding_rules())
    if answer.status == "time_limit":
        yield "The solver ran out of time: this keeps every limit, but may not be the cheapest."
    if answer.status == "fallback":
        yield "A plain rule decided, not the model."
    elif answer.model_version is None:
        yield "The day-one critic decided, as the site had no model that fits it."


def _assets(case: Case) -> Iterator[Asset]:
    for kind in case.limits.kinds:
        for words in kind.words(case):
            asset = Asset(kind=kind.label, draws=kind.draws, **words._asdict())
            if kind.key == "pv" and case.answer.pv_limit_kw is not None:
                asset.set_point += f"; inverters capped at {kw(case.answer.pv_limit_kw)}"
            yield asset


def _worth(case: Case, battery: Battery) -> str:
    value = case.answer.batteries[battery.name].value_per_kwh
    if value is None:
        return f"The plain rule puts no worth on the energy in {battery.name}."
    bid, ask = case.words.price(battery.bid_per_kwh(value)), case.words.price(battery.ask_per_kwh(value))
    return (
        f"More energy in {battery.name} is valued at {case.words.price(value)}{_against_price(case, value)}. "
        f"After losses and wear, charging pays with power cheaper than {bid}, "
        f"and discharging pays in place of power dearer than {ask}."
    )


def _against_price(case: Case, value: float) -> str:
    if not case.on_grid:
        return ""
    price = case.state.import_price
    side = "above" if value > price else "below"
    if case.words.price(value) == case.words.price(price):
        side = "level with"
    return f", {side} the import price of {case.words.price(price)}"


def _prices(case: Case) -> Iterator[str]:
    if case.on_grid:
        buy, sell = case.words.price(case.state.import_price), case.words.price(case.state.export_price)
        yield f"Power from the grid costs {buy}, and power sent to it earns {sell}."
        if earned := -case.answer.costs.demand_response:
            yield f"Demand response earns {case.words.money(earned)} in this step."
        if meets(case.answer.grid_kw, case.limits.grid.high_kw):
            yield "The grid can give no more, whatever its price."
    for name, price in case.marginal_prices().items():
        yield f"More power from {name} costs {case.words.price(price)}."
