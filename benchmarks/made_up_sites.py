"""Sites of other shapes, mixed from real ones: `python -m benchmarks.made_up_sites OUT FOLDER...`.

They keep the defaults from being tuned to the few real sites at hand. Their assets are in `shapes/`.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.synthetic_sites import SHAPES
from gridhelm.dispatch.arrays import Array
from gridhelm.plant.site import Site
from gridhelm.plant.site_file import read_site
from gridhelm.plant.synthetic import correlated_noise
from gridhelm_training.history import read_history, write_history

START, DAYS = pd.Timestamp("2024-01-01", tz="UTC"), 364


class Mixer:
    """Gives the real sites' series on another site's steps. Sources count round the sites that have one."""

    def __init__(self, histories: list[pd.DataFrame], site: Site) -> None:
        self._histories, self._site = histories, site
        self.index = pd.date_range(START, periods=DAYS * site.steps_per_day, freq=f"{site.step_minutes}min")
        self.hour = np.asarray(self.index.tz_convert(site.zone).hour)

    def series(self, name: str, source: int, mean: float) -> Array:
        having = [history[name] for history in self._histories if history[name].any()]
        real = having[source % len(having)]
        # Whole weeks keep weekdays and seasons in place.
        moved = real.shift(freq=pd.Timedelta(weeks=round((START - real.index[0]) / pd.Timedelta(weeks=1))))
        steps = moved.resample(f"{self._site.step_minutes}min").mean().reindex(self.index).ffill().bfill()
        values: Array = steps.to_numpy() * mean / steps.mean()
        return values

    def noise(self, memory_hours: float, seed: int) -> Array:
        rng = np.random.default_rng(seed)
        return correlated_noise(rng, len(self.index), memory_hours / self._site.step_hours)

    def wind(self, rated_kw: float) -> Array:
        speed = np.hypot(*(5.2 * self.noise(30, seed) + 1.2 * self.noise(2, seed + 2) for seed in (0, 1)))
        power_kw: Array = rated_kw * ((speed.clip(3, 11.5) ** 3 - 3**3) / (11.5**3 - 3**3))
        return power_kw


def _home(mix: Mixer) -> list[Array | float]:
    load_kw = mix.series("load_kw", 0, 0.6) * np.exp(0.45 * mix.noise(0.7, 0) - 0.1)
    price = mix.series("export_price", 1, 0.08)
    return [load_kw, mix.series("pv_kw", 1, 0.7), 1.19 * price + 0.2, 0.08]


def _time_of_use(mix: Mixer) -> list[Array | float]:
    price = np.select([mix.hour < 6, (mix.hour >= 16) & (mix.hour < 21)], [0.12, 0.42], 0.25)
    return [mix.series("load_kw", 0, 0.9), mix.series("pv_kw", 2, 0.6), price, 0.05]


def _wind(mix: Mixer) -> list[Array | float]:
    price = mix.series("export_price", 1, 0.08)
    return [mix.series("load_kw", 2, 300), mix.wind(800), price + 0.06, price]


def _twins(mix: Mixer) -> list[Array | float]:
    price = mix.series("import_price", 0, 0.2)
    return [mix.series("load_kw", 1, 120), mix.series("pv_kw", 0, 45), price, 0.4 * price]


def _no_battery(mix: Mixer) -> list[Array | float]:
    return [mix.series("load_kw", 0, 400), mix.series("pv_kw", 1, 80), mix.series("import_price", 1, 0.2), 0]


def _flat_yen(mix: Mixer) -> list[Array | float]:
    return [mix.series("load_kw", 1, 40), mix.series("pv_kw", 2, 35), 3100.0, 800.0]


def _large(mix: Mixer) -> list[Array | float]:
    price = mix.series("export_price", 1, 0.08)
    return [mix.series("load_kw", 2, 2500), mix.series("pv_kw", 1, 700), price + 0.12, price]


RECIPES: dict[str, tuple[Callable[[Mixer], list[Array | float]], int]] = {
    "home": (_home, DAYS),
    "time-of-use": (_time_of_use, 91),
    "wind": (_wind, DAYS),
    "twins": (_twins, DAYS),
    "no-battery": (_no_battery, DAYS),
    "flat-tariff": (_flat_yen, DAYS),
    "ten-by-ten": (_large, DAYS),
}
"""By shape: its load, PV, import and export price, and its days of history."""


def make_sites(real_folders: list[Path], out: Path) -> None:
    histories = [read_history(f / "history.csv", read_site(f / "site.toml")) for f in real_folders]
    for name, (recipe, days) in RECIPES.items():
        (out / name).mkdir(parents=True, exist_ok=True)
        site = read_site(Path(shutil.copy(SHAPES / f"{name}.toml", out / name / "site.toml")))
        mix = Mixer(histories, site)
        frame = pd.DataFrame(dict(zip(histories[0].columns, recipe(mix), strict=True)), mix.index)
        write_history(frame[: days * site.steps_per_day].round(5), out / name / "history.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument(
        "folders", type=Path, nargs="+", help="each with a site.toml and a year's history.csv"
    )
    arguments = parser.parse_args()
    make_sites(arguments.folders, arguments.out)
