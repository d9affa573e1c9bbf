"""Battery sizes side by side, and how long each takes to pay for itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from gridhelm.assets.local_time import DAYS_PER_YEAR
from gridhelm.errors import InputError
from gridhelm.plant.site import MAX_KW, MAX_MONEY, Site
from gridhelm_training.backtest.bill import period_shares
from gridhelm_training.backtest.results import Backtest, Result
from gridhelm_training.backtest.run import Trial, backtest
from gridhelm_training.backtest.tables import heading
from gridhelm_training.closed_loop import day_one_policy
from gridhelm_training.ems import Ems
from gridhelm_training.timeline import Timeline

PERIODS_PER_YEAR = {"day": DAYS_PER_YEAR, "month": 12, "year": 1}
NEARLY_A_YEAR_DAYS = 330
MOST_SIZES = 20
LABELS = {
    "capacity_kwh": "kWh",
    "power_kw": "kW",
    "bill": "bill without wear",
    "unserved_kwh": "unserved, kWh",
    "saving_per_year": "saving a year",
    "payback_years": "payback, years",
}


@dataclass(frozen=True)
class Quote:
    sizes_kwh: Sequence[float]
    price_per_kwh: float
    fixed_price: float = 0.0
    power_kw: float | None = None
    """None keeps the site's ratio of power to capacity."""

    def __post_init__(self) -> None:
        if len(self.sizes_kwh) > MOST_SIZES:
            raise InputError(f"at most {MOST_SIZES} sizes can be compared at once")
        numbers = [("--kwh", size_kwh, MAX_KW) for size_kwh in self.sizes_kwh]
        numbers += [("--kw", self.power_kw or 0.0, MAX_KW), ("--fixed-price", self.fixed_price, MAX_MONEY)]
        for option, number, most in [*numbers, ("--price-per-kwh", self.price_per_kwh, MAX_MONEY)]:
            if not 0 <= number <= most:
                raise InputError(f"{option}: {number:g} is not from 0 to {most:g}")


@dataclass(frozen=True)
class Comparison:
    heading: str
    table: pd.DataFrame
    """A row for each size, from none. Payback is NaN for one that saves nothing."""
    notes: list[str]

    def as_text(self) -> str:
        table = self.table if self.table["unserved_kwh"].any() else self.table.drop(columns="unserved_kwh")
        cells = table.reset_index().map(lambda figure: "never" if pd.isna(figure) else f"{figure:z,.2f}")
        cells.loc[0, ["saving_per_year", "price", "payback_years"]] = ""
        return f"{self.heading}\n\n{cells.rename(columns=LABELS).to_string(index=False)}"


def with_capacity(site: Site, capacity_kwh: float, power_kw: float | None = None) -> Site:
    """The batteries scaled to that much in all. Their power limits scale alike, or add up to `power_kw`."""
    if not capacity_kwh:
        return site.model_copy(update={"batteries": []})
    scale = capacity_kwh / sum(battery.capacity_kwh for battery in site.batteries)
    batteries = []
    for battery in site.batteries:
        size_kwh = scale * battery.capacity_kwh
        limits_kw = {
            limit: scale * getattr(battery, limit) if power_kw is None else power_kw * size_kwh / capacity_kwh
            for limit in ("charge_limit_kw", "discharge_limit_kw")
        }
        batteries.append(battery.model_copy(update={"capacity_kwh": size_kwh, **limits_kw}))
    return site.model_copy(update={"batteries": batteries})


def compare_sizes(
    timeline: Timeline, stretches: list[range], quote: Quote, ems: Ems, workers: int = 1
) -> Comparison:
    """Every size, and none, runs on day one's critic: a model would favour the size that it learned on."""
    if not timeline.site.batteries:
        raise InputError("the site has no battery to scale; add a [[batteries]] table of the kind in mind")
    sizes_kwh = pd.Index(sorted({0.0, *quote.sizes_kwh}), name="capacity_kwh")
    sites = {f"{kwh} kWh": with_capacity(timeline.site, kwh, quote.power_kw) for kwh in sizes_kwh}
    trials = {name: Trial(day_one_policy(site), ems, site) for name, site in sites.items()}
    found = backtest(timeline, trials, stretches, bound=False, workers=workers, progress=True)
    results = found.results.values()
    yearly = pd.Series([_yearly_cost(found, result) for result in results], sizes_kwh)
    saving = yearly.iloc[0] - yearly
    price = pd.Series((quote.fixed_price + quote.price_per_kwh * sizes_kwh) * (sizes_kwh > 0), sizes_kwh)
    table = pd.DataFrame(
        {
            "power_kw": [sum(b.discharge_limit_kw for b in site.batteries) for site in sites.values()],
            "bill": [result.bill - result.part("wear") for result in results],
            "unserved_kwh": [result.unbalance_kwh + result.missed_kwh for result in results],
            "saving_per_year": saving,
            "price": price,
            "payback_years": price / saving.where(saving > 0),
        }
    )
    notes = found.notes
    if found.days < NEARLY_A_YEAR_DAYS:
        notes = [f"A year's saving is scaled up from {found.days:.4g} days, and seasons differ.", *notes]
    return Comparison(f"{timeline.site.name}: {heading(found)}\nRun with no model and {ems}.", table, notes)


def _yearly_cost(found: Backtest, result: Result) -> float:
    """Wear is left out, as the battery's price already pays for it.

    A part period bills its peak in full, so demand charges scale by periods and not by days.
    """
    cost = (result.costs.paid - result.part("wear") - result.part("demand")) * DAYS_PER_YEAR / found.days
    site = found.site
    for charge in site.demand_charges:
        billed = sum(map(charge.bill, result.peaks_kw[charge.name].values()))
        periods = len(period_shares(charge, site.zone, found.periods))
        cost += billed / periods * PERIODS_PER_YEAR[charge.period]
    return cost
