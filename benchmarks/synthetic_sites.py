"""A home, a business and an island, each with a made-up year: `python -m benchmarks.synthetic_sites OUT`.

They need no download, and are the same on every machine. Their assets are in `shapes/`.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.case import Case
from gridhelm.dispatch.arrays import Array
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import read_site
from gridhelm.plant.synthetic import correlated_noise
from gridhelm_training.demo import synthetic_history
from gridhelm_training.history import write_history

SHAPES = Path(__file__).parent / "shapes"


class Year:
    """The demo's daily and seasonal patterns and its weather, at any size."""

    def __init__(self, site: Site, days: int, seed: int) -> None:
        self._site, self._demo = site, synthetic_history(site, days, seed)
        self.index = pd.DatetimeIndex(self._demo.index)
        self.hour = np.asarray(self.index.hour)
        self.rng = np.random.default_rng([seed, 1])

    def series(self, name: str, mean: float) -> Array:
        values: Array = self._demo[name].to_numpy() * mean / self._demo[name].mean()
        return values

    def swings(self, deviation: float, memory_hours: float) -> Array:
        """A factor with a mean of 1."""
        noise = correlated_noise(self.rng, len(self.index), memory_hours / self._site.step_hours)
        return np.exp(deviation * noise - deviation**2 / 2)


def _home(year: Year) -> dict[str, Array | float]:
    """Kettles and hobs on the load, passing clouds on the PV, and a tariff that follows the market."""
    return {
        "load_kw": year.series("load_kw", 0.6) * year.swings(0.45, 0.7),
        "pv_kw": year.series("pv_kw", 0.45) * year.swings(0.2, 0.5),
        "import_price": 0.15 + year.series("import_price", 0.15),
        "export_price": 0.08,
    }


def _business(year: Year) -> dict[str, Array | float]:
    """Machines run in the weekday shift, harder on some days than on others."""
    in_shift = (year.index.day_of_week < 5) & (year.hour >= 7) & (year.hour < 17)
    machines_kw = 70 * in_shift * year.swings(0.15, 24) * year.swings(0.25, 0.7)
    return {
        "load_kw": year.series("load_kw", 30) + machines_kw,
        "pv_kw": year.series("pv_kw", 15) * year.swings(0.2, 0.5),
        "import_price": np.select([year.hour < 6, (year.hour >= 16) & (year.hour < 20)], [0.11, 0.26], 0.17),
        "export_price": 0.05,
    }


def _island(year: Year) -> dict[str, Array | float]:
    return {"load_kw": year.series("load_kw", 80), "pv_kw": year.series("pv_kw", 45)}


RECIPES: dict[str, Callable[[Year], dict[str, Array | float]]] = {
    "home": _home,
    "business": _business,
    "island": _island,
}


def make_site(name: str, out: Path, days: int = 365) -> Path:
    """Returns a new folder with a site.toml and a history.csv."""
    folder = out / name
    folder.mkdir(parents=True, exist_ok=True)
    site = read_site(Path(shutil.copy(SHAPES / f"{name}.toml", folder / "site.toml")))
    year = Year(site, days, seed=list(RECIPES).index(name))
    write_history(pd.DataFrame(RECIPES[name](year), year.index).round(5), folder / "history.csv")
    return folder


def cases(folders: list[Path], made_up: Iterable[str] = RECIPES) -> Iterator[Case]:
    """The folders, or else the made-up sites. Each has a scratch folder until the next is asked for."""
    with tempfile.TemporaryDirectory() as made:
        for folder in folders or (make_site(name, Path(made)) for name in made_up):
            with tempfile.TemporaryDirectory() as scratch:
                yield Case(folder, Path(scratch))
            print(f"{folder.name} is done", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for name in RECIPES:
        print(make_site(name, out))
