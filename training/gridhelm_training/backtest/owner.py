"""The opening of every report, in an owner's words: the bill, the saving, the months and the peaks."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from gridhelm_training.backtest.bill import FLOORS
from gridhelm_training.backtest.results import Backtest, Result

NO_BATTERY, SELF_CONSUMPTION, CHARGE_ON_ARRIVAL = "no-battery", "self-consumption", "charge-on-arrival"
REFERENCES = {
    NO_BATTERY: "no battery",
    SELF_CONSUMPTION: "the inverter's own rule",
    CHARGE_ON_ARRIVAL: "charging on arrival",
}
"""What a site would do without gridhelm, by the policy's name."""
PARTS = {"wear": "battery wear", FLOORS: "demand floors", "missed_jobs": "missed jobs"}
"""Those parts of a bill whose key does not say enough."""
PENALTIES = ("unbalance", "missed_jobs")


@dataclass(frozen=True)
class Saving:
    amount: float
    percent: float | None
    """Of the other bill, where that is above 0."""
    penalties: float
    """The part that is unbalance and missed jobs at their price, and not money paid."""


def headline(backtest: Backtest) -> str | None:
    """The policy whose bill leads."""
    return next(iter(backtest.results), None)


def savings(backtest: Backtest) -> dict[str, Saving]:
    """Of the leading policy, against each reference that was run."""
    ours = headline(backtest)
    return {
        name: _saving(backtest.results[ours], other)
        for name, other in backtest.results.items()
        if ours and name in REFERENCES and name != ours
    }


def verdict(backtest: Backtest) -> Iterator[str]:
    """Sentences."""
    if (ours := headline(backtest)) is None:
        return
    result, money = backtest.results[ours], f" {backtest.site.currency or ''}".rstrip()
    yield f"With {ours} the bill is {result.bill:z,.2f}{money}."
    for name, saving in savings(backtest).items():
        share = "" if saving.percent is None else f" ({abs(saving.percent):.1f}%)"
        change = "saves" if round(saving.amount, 2) >= 0 else "LOSES"
        sentence = f"It {change} {abs(saving.amount):,.2f}{money}{share} against {REFERENCES[name]}."
        if penalties := round(saving.penalties if change == "saves" else -saving.penalties, 2):
            sentence += (
                f" Of that, {penalties:,.2f} is the price put on unbalance and missed jobs, not money."
            )
        yield sentence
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
    tables = {f"Bill of {ours} by month": _bill_table(ours, compared).map("{:z,.2f}".format)}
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
    parts = months.pop(ours)
    table = parts.loc[:, parts.round(2).any()].rename(columns=PARTS).assign(total=parts.sum(axis="columns"))
    for name, other in months.items():
        table[f"saving against {name}"] = other.sum(axis="columns") - table["total"]
    table.loc["all"] = table.sum()
    return table


def _saving(ours: Result, other: Result) -> Saving:
    amount = other.bill - ours.bill
    penalties = sum(other.part(name) - ours.part(name) for name in PENALTIES)
    return Saving(amount, 100 * amount / other.bill if other.bill > 0 else None, penalties)
