"""A backtest's figures as text, JSON and CSV."""

import json
from dataclasses import asdict

import pandas as pd

from gridhelm_training.backtest.owner import PARTS, headline, owner_tables, savings, verdict
from gridhelm_training.backtest.results import BOUND, Backtest, Result

FORMAT_VERSION = 1
LABELS = {
    "cost": "Cost",
    "bill": "Bill: with floors, no penalties",
    "regret": "Regret",
    "regret_percent": "Regret, % of bound",
    "reward": "Reward",
    "unbalance_kwh": "Unbalance, kWh",
    "curtailed_kwh": "Curtailed, kWh",
    "reserve_miss_kwh": "Reserve missed, kWh",
    "missed_kwh": "Jobs missed, kWh",
    "degree_hours": "Degree-hours outside the band",
    "starts": "Starts",
    "orders_per_day": "Orders a day",
    "takeovers": "Takeovers",
    "faults": "Faulty steps",
    "cycles": "Cycles",
    "wear_cycles": "Wear cycles",
    "median_ms": "Decision, median ms",
    "p99_ms": "Decision, p99 ms",
}
COUNTS = ("starts", "takeovers", "faults")
SHOWN_IF_ANY = ("reserve_miss_kwh", "missed_kwh", "starts", "takeovers")


def summary_table(backtest: Backtest) -> pd.DataFrame:
    """A row for each policy and the bound, and a column for each figure. NaN where one does not apply."""
    rows = {name: _figures(result, backtest.bound) for name, result in backtest.results.items()}
    if backtest.bound is not None:
        rows[BOUND] = {"cost": backtest.bound}
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="policy"), dtype=float)


def readable_table(backtest: Backtest) -> pd.DataFrame:
    """The same as text, with a column for each policy."""
    figures = summary_table(backtest).dropna(axis="columns", how="all")
    idle = [
        key for key in figures.columns if key.startswith(("cost_", *SHOWN_IF_ANY)) and not figures[key].any()
    ]
    if all(round(result.bill - result.cost, 2) == 0 for result in backtest.results.values()):
        idle.append("bill")
    figures = figures.drop(columns=idle, errors="ignore")
    rows = [[_readable(key, value) for value in figures[key]] for key in figures.columns]
    return pd.DataFrame(rows, [_label(key) for key in figures.columns], list(figures.index))


def heading(backtest: Backtest) -> str:
    site, count = backtest.site, len(backtest.periods)
    start, end = (time.tz_convert(site.zone) for time in (backtest.periods[0][0], backtest.periods[-1][1]))
    return (
        f"{backtest.days:.4g} days in {count} {'stretch' if count == 1 else 'stretches'}, "
        f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} ({site.timezone})"
        + (f"; money in {site.currency}" if site.currency else "")
    )


def as_text(backtest: Backtest) -> str:
    tables = owner_tables(backtest) | {"All policies": readable_table(backtest)}
    blocks = [f"{backtest.site.name}: {heading(backtest)}", "\n".join(verdict(backtest))]
    blocks += [f"{title}\n{table.to_string()}" for title, table in tables.items()]
    return "\n\n".join(filter(None, blocks))


def as_json(backtest: Backtest) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "site": backtest.site.name,
        "currency": backtest.site.currency,
        "periods": [[start.isoformat(), end.isoformat()] for start, end in backtest.periods],
        "days": backtest.days,
        "notes": backtest.notes,
        "headline": headline(backtest),
        "savings": {name: asdict(saving) for name, saving in savings(backtest).items()},
        "trained_on": backtest.trained_on,
        "bound": backtest.bound,
        "policies": {
            name: asdict(result) | {"costs": result.costs.model_dump()}
            for name, result in backtest.results.items()
        },
    }
    return json.dumps(document, indent=2) + "\n"


def as_csv(backtest: Backtest) -> str:
    """With the notes, so that a what-if cannot pass for what happened."""
    table = summary_table(backtest).assign(notes=_as_text_cell(" ".join(backtest.notes)))
    return table.rename(index=_as_text_cell).to_csv(lineterminator="\n")


def steps_as_csv(backtest: Backtest) -> str:
    tables = {_as_text_cell(name): pd.concat(stretches) for name, stretches in backtest.steps.items()}
    if not tables:
        return "policy,timestamp\n"
    return pd.concat(tables, names=["policy"]).to_csv(lineterminator="\n", date_format="%Y-%m-%dT%H:%M:%SZ")


def _figures(result: Result, bound: float | None) -> dict[str, float | None]:
    plain = ("reward", "unbalance_kwh", "curtailed_kwh", "reserve_miss_kwh", "missed_kwh")
    return {
        "cost": result.cost,
        **{f"cost_{part}": cost for part, cost in result.costs},
        "bill": result.bill,
        "regret": result.regret,
        "regret_percent": 100 * (result.cost - bound) / abs(bound) if bound else None,
        **{key: getattr(result, key) for key in (*plain, *COUNTS, "orders_per_day")},
        **{f"{key}:{name}": n for name, use in result.batteries.items() for key, n in asdict(use).items()},
        **{f"degree_hours:{name}": each for name, each in result.degree_hours.items()},
        "median_ms": result.median_ms,
        "p99_ms": result.p99_ms,
    }


def _label(key: str) -> str:
    if (part := key.removeprefix("cost_")) != key:
        return f"  {PARTS.get(part, part)}"
    figure, colon, battery = key.partition(":")
    return LABELS[figure] + (f", {battery}" if colon else "")


def _readable(key: str, value: float) -> str:
    return "" if pd.isna(value) else f"{value:z,.{0 if key in COUNTS else 2}f}"


def _as_text_cell(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
