"""A backtest's figures as text, JSON and CSV."""

import json
from dataclasses import asdict

import pandas as pd

from gridhelm_training.backtest.results import BOUND, Backtest, Result

FORMAT_VERSION = 1
LABELS = {
    "cost": "Cost",
    "cost_fuel": "  fuel",
    "cost_starts": "  starts",
    "cost_grid": "  grid",
    "cost_wear": "  battery wear",
    "cost_unbalance": "  unbalance",
    "regret": "Regret",
    "regret_percent": "Regret, % of bound",
    "reward": "Reward",
    "unbalance_kwh": "Unbalance, kWh",
    "curtailed_kwh": "Curtailed, kWh",
    "reserve_miss_kwh": "Reserve missed, kWh",
    "starts": "Starts",
    "faults": "Faulty steps",
    "cycles": "Cycles",
    "wear_cycles": "Wear cycles",
    "median_ms": "Decision, median ms",
    "p99_ms": "Decision, p99 ms",
}
COUNTS = ("starts", "faults")


def summary_table(backtest: Backtest) -> pd.DataFrame:
    """A row for each policy and the bound, and a column for each figure. NaN where one does not apply."""
    rows = {name: _figures(result, backtest.bound) for name, result in backtest.results.items()}
    if backtest.bound is not None:
        rows[BOUND] = {"cost": backtest.bound}
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="policy"), dtype=float)


def readable_table(backtest: Backtest) -> pd.DataFrame:
    """The same as text, with a column for each policy."""
    figures = summary_table(backtest).dropna(axis="columns", how="all")
    if not backtest.site.reserve_kw:
        figures = figures.drop(columns="reserve_miss_kwh", errors="ignore")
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
    return f"{backtest.site.name}: {heading(backtest)}\n\n{readable_table(backtest).to_string()}"


def as_json(backtest: Backtest) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "site": backtest.site.name,
        "currency": backtest.site.currency,
        "periods": [[start.isoformat(), end.isoformat()] for start, end in backtest.periods],
        "days": backtest.days,
        "notes": backtest.notes,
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
    plain = ("reward", "unbalance_kwh", "curtailed_kwh", "reserve_miss_kwh", *COUNTS)
    return {
        "cost": result.cost,
        **{f"cost_{part}": cost for part, cost in result.costs},
        "regret": result.regret,
        "regret_percent": 100 * (result.cost - bound) / abs(bound) if bound else None,
        **{key: getattr(result, key) for key in plain},
        **{f"{key}:{name}": n for name, use in result.batteries.items() for key, n in asdict(use).items()},
        "median_ms": result.median_ms,
        "p99_ms": result.p99_ms,
    }


def _label(key: str) -> str:
    figure, colon, battery = key.partition(":")
    return LABELS[figure] + (f", {battery}" if colon else "")


def _readable(key: str, value: float) -> str:
    return "" if pd.isna(value) else f"{value:z,.{0 if key in COUNTS else 2}f}"


def _as_text_cell(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
