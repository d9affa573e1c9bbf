"""A tiny site that trains in a moment, and the command line."""

import shlex
from pathlib import Path

from typer.testing import CliRunner, Result

from gridhelm.cli import cli
from gridhelm.plant.site import Site
from gridhelm_training.demo import synthetic_history
from gridhelm_training.history import write_history
from tests.api.support import as_toml
from tests.sites import battery, grid, site

TINY = {
    "forecast_starts": 16,
    "forecast_updates": 3,
    "rounds": 1,
    "steps_per_round": 48,
    "updates_per_round": 3,
}
TINY_OPTIONS = "--preset quick " + " ".join(f"--set {key}={value}" for key, value in TINY.items())


def shop(name="shop", import_limit_kw=1000, battery_name="ess", **keys) -> Site:
    link = grid(import_limit_kw=import_limit_kw, export_price_factor=0.5, **keys)
    return site(link, battery(battery_name), name=name, unbalance_cost_per_kwh=100)


def write_site(folder: Path, of: Site, days: int = 4) -> Path:
    """Its site.toml and history.csv."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "site.toml").write_text(as_toml(of))
    write_history(synthetic_history(of, days), folder / "history.csv")
    return folder


def invoke(line: str, typed: str | None = None) -> Result:
    """An InputError is raised, not printed."""
    return CliRunner().invoke(cli, shlex.split(line), input=typed, catch_exceptions=False)


def gridhelm(line: str) -> str:
    result = invoke(line)
    assert result.exit_code == 0, result.output
    return result.output


def files_in(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def corrupt(registry_folder: Path, site_name: str, version: str) -> None:
    (registry_folder / site_name / "versions" / version / "weights.safetensors").write_bytes(b"half")
