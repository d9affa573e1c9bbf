"""One HTML page that needs no network: the figures, each policy's dispatch, and the training curves."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from gridhelm_training.backtest.owner import owner_tables, verdict
from gridhelm_training.backtest.results import Backtest
from gridhelm_training.backtest.tables import heading, readable_table

PAGE_DAYS = 7
MOST_POINTS_OF_A_TOTAL = 2000
DRAWN = (
    "load_kw",
    "pv_",
    "grid_kw",
    "power_kw:",
    "flexible_kw",
    "heat_kw",
    "soc_after:",
    "unbalance_kw",
    "import_price",
    "export_price",
)

Curves = Mapping[str, Mapping[str, list[float]]]
"""By model, then by the curve's name."""


def as_html(backtest: Backtest, curves: Curves | None = None) -> str:
    site = backtest.site
    environment = Environment(
        loader=PackageLoader("gridhelm_training.backtest"), autoescape=True, undefined=StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    data = {
        "stepMs": 60_000 * site.step_minutes,
        "currency": site.currency,
        "hasGrid": site.grid is not None,
        "generators": [generator.name for generator in site.generators],
        "batteries": [battery.name for battery in site.batteries],
        "bound": backtest.bound,
        "policies": [_policy(backtest, name) for name in backtest.results],
        "pages": list(_pages(backtest)),
        "curves": [{"model": model, "curves": dict(each)} for model, each in (curves or {}).items()],
    }
    return environment.get_template("report.html").render(
        backtest=backtest,
        heading=heading(backtest),
        verdict=list(verdict(backtest)),
        owner_tables=owner_tables(backtest),
        table=readable_table(backtest),
        data=data,
        plotly_js=get_plotlyjs(),
    )


def _policy(backtest: Backtest, name: str) -> dict[str, Any]:
    steps, result = pd.concat(backtest.steps[name]), backtest.results[name]
    ends = np.linspace(0, len(steps), min(len(steps), MOST_POINTS_OF_A_TOTAL) + 1).round().astype(int)
    return {
        "name": name,
        "cost": result.cost,
        "costs": result.costs.model_dump(),
        "days": (ends / backtest.site.steps_per_day).round(3).tolist(),
        "costSoFar": np.concatenate([[0], steps["cost"].cumsum()])[ends].tolist(),
        "steps": {key: _short(steps[key]) for key in steps.columns if key.startswith(DRAWN)},
    }


def _short(values: "pd.Series[float]") -> list[float]:
    return [float(f"{value:.4g}") for value in values]


def _pages(backtest: Backtest) -> Iterator[dict[str, Any]]:
    """About a week each, and never across a gap. A page keeps its first step's offset, so no hour repeats."""
    site, first = backtest.site, 0
    step = pd.Timedelta(minutes=site.step_minutes)
    for start, end in backtest.periods:
        steps = (end - start) // step
        length = PAGE_DAYS * site.steps_per_day
        for offset in range(0, steps, length):
            count = min(length, steps - offset)
            opens, closes = ((start + step * at).tz_convert(site.zone) for at in (offset, offset + count - 1))
            yield {
                "label": f"{opens:%Y-%m-%d} to {closes:%Y-%m-%d}",
                "clockMs": 1000 * opens.tz_localize(None).timestamp(),
                "offset": f"UTC{opens.isoformat()[-6:]}",
                "first": first + offset,
                "count": count,
            }
        first += steps
