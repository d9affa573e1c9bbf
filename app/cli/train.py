"""`gridhelm train`."""

from pathlib import Path
from statistics import mean, stdev
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from app.cli.onboarding import SiteFile
from app.plant.errors import InputError

if TYPE_CHECKING:
    from app.registry.manifest import Manifest, Validation


def train(
    site_file: SiteFile,
    history_file: Annotated[Path, Argument(metavar="HISTORY.csv", help="A plain history.")],
    registry: Annotated[Path, Option(envvar="GRIDHELM_REGISTRY", help="The folder of models.")],
    algorithm: Literal["convex", "mip-dqn"] = "convex",
    seed: Annotated[list[int] | None, Option(min=0, help="Repeat it to see the spread. Default: 0.")] = None,
    preset: Annotated[str, Option(help="default; quick (convex); authors (mip-dqn).")] = "default",
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")
    ] = None,
    checkpoint: Annotated[Path | None, Option(help="A file from which mip-dqn resumes.")] = None,
) -> None:
    """Learn a critic from a site's history and add it to the registry."""
    from app.plant.site_file import parse_site, read_site_text
    from app.registry.store import Registry
    from training import pipeline
    from training.inspection import read_trainable_history
    from training.learners import choose_learner

    site_text = read_site_text(site_file)
    site = parse_site(site_text, str(site_file))
    history, warnings = read_trainable_history(history_file, site)
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)
    seeds, settings = list(dict.fromkeys(seed or [0])), _parse_changes(changes or [])
    store, manifests = Registry(registry), []
    for each in seeds:
        own = (
            checkpoint.with_stem(f"{checkpoint.stem}-{each}") if checkpoint and len(seeds) > 1 else checkpoint
        )
        trained = pipeline.train(
            site, history, choose_learner(algorithm, preset, settings, own), seed=each, progress=True
        )
        manifests.append(store.publish(trained.training, trained.weights))
    best = min(manifests, key=lambda manifest: manifest.validation.model.cost)
    store.put_site(site_text)
    store.activate(site.name, best.version)
    typer.echo(f"{site.name} {best.version} is active.")
    _print_validation(manifests)


def _parse_changes(changes: list[str]) -> dict[str, str]:
    for change in changes:
        if "=" not in change:
            raise InputError(f"--set takes KEY=VALUE, not '{change}'")
    return dict(change.split("=", 1) for change in changes)


def _print_validation(manifests: "list[Manifest]") -> None:
    shared: Validation = manifests[0].validation
    scores = {f"{each.version} (seed {each.seed})": each.validation.model for each in manifests}
    scores |= {"myopic rule": shared.myopic, "perfect-foresight bound": shared.bound}
    typer.echo(f"{f'On {shared.days:.3g} validation days':<32}{'cost':>16}{'unbalance kWh':>16}")
    for name, score in scores.items():
        unbalance = "" if score.unbalance_kwh is None else f"{score.unbalance_kwh:,.1f}"
        typer.echo(f"{name:<32}{score.cost:>16,.2f}{unbalance:>16}")
    if len(manifests) > 1:
        costs = [each.validation.model.cost for each in manifests]
        typer.echo(
            f"Over {len(costs)} seeds: mean cost {mean(costs):,.2f}, standard deviation {stdev(costs):,.2f}"
        )
