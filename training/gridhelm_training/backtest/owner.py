"""The opening of every report, in an owner's words: the bill, the saving, the months and the peaks."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from gridhelm.plant.decision import PENALTIES
from gridhelm.runtime.saving.opening import INVERTERS_RULE, Alternative, opening
from gridhelm_training.backtest.bill import FLOORS
from gridhelm_training.backtest.results import Backtest, Result

NO_BATTERY, SELF_CONSUMPTION, CHARGE_ON_ARRIVAL = "no-battery", "self-consumption", "charge-on-arrival"
PEAK_SHAVER, MEASURED = "peak-shaver", "measured"
REFERENCES = {
    MEASURED: "the present controller, as measured",
    SELF_CONSUMPTION: INVERTERS_RULE,
    PEAK_SHAVER: "a peak shaver with a timer",
    CHARGE_ON_ARRIVAL: "charging on arrival",
    NO_BATTERY: "no battery",
}
"""What a site would do without gridhelm, by the policy's name, in the order in which they are told."""
PARTS = {"wear": "battery wear", FLOORS: "demand floors", "missed_jobs": "missed jobs"}
"""Those parts of a bill whose key does not say enough."""


@dataclass(frozen=True)
class Saving:
    amount: float
    """Money, with `stored_value`."""
    percent: float | None
    """Of the other bill, where that is above 0."""
    stored_value: float
    penalties: float
    """How much less the failures are priced at. That is no money, and no part of `amount`."""


def headline(backtest: Backtest) -> str | None:
    """The policy whose bill leads."""
    return next(iter(backtest.results), None)


def savings(backtest: Backtest) -> dict[str, Saving]:
    """Of the leading policy, against each reference that was run."""
    ours, results = headline(backtest), backtest.results
    return {
        name: _saving(results[ours], results[name])
        for name in REFERENCES
        if ours and name != ours and name in results
    }


def verdict(backtest: Backtest) -> Iterator[str]:
    """Sentences. They open as the service's monthly report does."""
    if (ours := headline(backtest)) is None:
        return
    result, is_gridhelm = backtest.results[ours], ours in backtest.trained_on
    alternatives = {
        REFERENCES[name]: Alternative(other.bill, saving.amount, saving.stored_value, other.costs.penalties)
        for name, saving in savings(backtest).items()
        if (other := backtest.results[name])
    }
    who = "gridhelm" if is_gridhelm else ours
    yield from opening(who, backtest.site.currency, result.bill, result.costs.penalties, alternatives)
    yield f"It was run with {result.ems}."
    if (share_seen := backtest.trained_on.get(ours)) is not None:
        yield (
            f"It was TRAINED ON {100 * share_seen:.3g}% of these days, so it may look better than it is."
            if share_seen
            else "It was trained on none of these days."
        )


def owner_tables(backtest: Backtest) -> dict[str, pd.DataFrame]:
    """As text, by title."""
    if (ours := headline(backtest)) is None:
        return {}
    compared = {name: backtest.results[name] for name in (ours, *savings(backtest))}
    tables = {"Bill by month": _bill_table(ours, compared).map("{:z,.2f}".format)}
    if backtest.site.heat_stores:
        outside = pd.DataFrame({name: result.degree_hours for name, result in compared.items()})
        tables["Degree-hours outside the band, not in the bill"] = outside.map("{:,.1f}".format)
    daily = {charge.name for charge in backtest.site.demand_charges if charge.period == "day"}
    for charge in (charge for charge, periods in compared[ours].peaks_kw.items() if periods):
        peaks_kw = pd.DataFrame({name: result.peaks_kw[charge] for name, result in compared.items()})
        title = f"Peak of '{charge}' in the period up to each date, kW"
        if charge in daily:
            peaks_kw = peaks_kw.groupby(peaks_kw.index.str[: len("2025-03")]).mean()
            title = f"Daily peak of '{charge}', the mean by month, kW"
        tables[title if backtest.site.demand_charges else "Peak import, kW"] = peaks_kw.map("{:,.1f}".format)
    return tables


def _bill_table(ours: str, compared: dict[str, Result]) -> pd.DataFrame:
    months = {name: pd.DataFrame(result.months).T for name, result in compared.items()}
    penalties = months[ours][list(PENALTIES)].sum(axis="columns")
    months = {name: parts.drop(columns=list(PENALTIES)) for name, parts in months.items()}
    parts = months.pop(ours)
    table = parts.loc[:, parts.round(2).any()].rename(columns=PARTS).assign(total=parts.sum(axis="columns"))
    for name, other in months.items():
        table[f"less than {name}"] = other.sum(axis="columns") - table["total"]
    if penalties.round(2).any():
        table["penalties, not paid"] = penalties
    table.loc["all"] = table.sum()
    return table


def _saving(ours: Result, other: Result) -> Saving:
    stored_value = ours.stored_value - other.stored_value
    amount = other.bill - ours.bill + stored_value
    percent = 100 * amount / other.bill if other.bill > 0 else None
    return Saving(amount, percent, stored_value, other.costs.penalties - ours.costs.penalties)
