"""Small sites and files for the tests of reading and importing."""

import csv

import numpy as np
import pandas as pd

from gridhelm.plant.site import Site
from gridhelm_training.importing.merge import import_series
from gridhelm_training.importing.request import ImportRequest

GRID = {"import_limit_kw": 50, "export_limit_kw": 20}


def make_site(**changes):
    basics = {
        "name": "test",
        "timezone": "UTC",
        "step_minutes": 60,
        "unbalance_cost_per_kwh": 5,
        "grid": GRID,
    }
    return Site.model_validate(basics | changes)


def write(folder, text, name="export.csv"):
    path = folder / name
    path.write_bytes(text.encode())
    return path


def table(times, values, header="time,value"):
    return "\n".join([header, *(f"{time},{value}" for time, value in zip(times, values, strict=True))])


def row(*cells, separator=","):
    return separator.join(map(str, cells)) + "\n"


def hourly(first, values):
    starts = pd.date_range(first, periods=len(values), freq="h").strftime("%Y-%m-%dT%H:%M:%SZ")
    return dict(zip(starts, values, strict=True))


def every(minutes, values, start="2024-01-15"):
    return table(pd.date_range(start, periods=len(values), freq=f"{minutes}min"), values)


def run_import(folder, text, site=None, **options):
    """The imported series by its stamps, read back without the product's reader, and the report."""
    request = ImportRequest(**({"series": "load_kw", "unit": "kW", "columns": ("value",)} | options))
    export = write(folder, text) if isinstance(text, str) else text
    report = import_series(export, site or make_site(), request, folder / "history.csv")
    with (folder / "history.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row[request.series]]
    return {row["timestamp"]: float(row[request.series]) for row in rows}, "\n".join(report)


def imported(folder, text, site=None, **options):
    return list(run_import(folder, text, site, **options)[0].values())


def plausible_history(days=30):
    """Hourly, in UTC, with the sun highest at noon."""
    index = pd.date_range("2024-03-01", periods=24 * days, freq="h", tz="UTC", name="timestamp")
    hour = index.hour.to_numpy() + 0.5
    price = 0.25 + 0.1 * np.sin(hour / 3)
    columns = {
        "load_kw": 12 + 6 * np.sin(hour / 4),
        "pv_kw": np.maximum(0, -30 * np.cos(hour * np.pi / 12)),
        "import_price": price,
        "export_price": price / 3,
    }
    return pd.DataFrame(columns, index)
