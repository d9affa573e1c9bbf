"""`gridhelm train` and `gridhelm train-fleet`."""

import json
import shlex
from collections import Counter
from pathlib import Path
from statistics import mean, stdev
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from gridhelm.cli.models import RegistryFolder, print_validation
from gridhelm.cli.onboarding import JobsFile, SiteFile
from gridhelm.cli.serve import DatabaseUrl
from gridhelm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import sqlalchemy as sa

    from gridhelm.plant.site import Site

MAX_SEED = 2**32 - 1

Algorithm = Annotated[Literal["convex", "mip-dqn"], Option(help="The kind of critic.")]
Preset = Annotated[str, Option(help="`gridhelm presets` lists them.")]
Changes = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one of the preset's settings.")
]
Force = Annotated[bool, Option("--force", help="Activate the new model without comparing it.")]


def train(
    site_file: SiteFile,
    registry: RegistryFolder,
    history_file: Annotated[Path | None, Argument(metavar="HISTORY.csv", help="A plain history.")] = None,
    jobs_file: JobsFile = None,
    from_database: Annotated[
        bool, Option("--from-database", help="Learn from what the site has sent, and any HISTORY.csv too.")
    ] = False,
    database_url: DatabaseUrl = None,
    algorithm: Algorithm = "convex",
    seed: Annotated[
        list[int] | None, Option(min=0, max=MAX_SEED, help="Repeat it to see the spread. Default: 0.")
    ] = None,
    preset: Preset = "default",
    changes: Changes = None,
    checkpoint: Annotated[Path | None, Option(help="A file from which mip-dqn resumes.")] = None,
    force: Force = False,
) -> None:
    """Learn a critic from a site's history. It becomes active if it is no worse than the active one."""
    from gridhelm.dispatch.algorithms import require_supported
    from gridhelm.plant.site_file import parse_site, read_site_text
    from gridhelm.registry.store import Registry
    from gridhelm_training import pipeline
    from gridhelm_training.learners import choose_learner
    from gridhelm_training.promotion import Promotion, doubts
    from gridhelm_training.sent_jobs import read_sent_jobs

    site_text = read_site_text(site_file)
    site, store = parse_site(site_text, str(site_file)), Registry(registry)
    require_supported(algorithm, site)
    promotion = Promotion(store, site, site_text, force=force)
    database = chosen_database(from_database, registry, database_url)
    history = _read_history(site, history_file, database)
    jobs = _read_jobs(site, jobs_file, history)
    if database is not None and site.flexible_loads:
        jobs = read_sent_jobs(database, site, jobs)
        typer.echo(f"Read {len(jobs):,} past jobs.")
    seeds, settings = list(dict.fromkeys(seed or [0])), _parse_changes(changes)
    candidates = []
    for each in seeds:
        own = checkpoint and (checkpoint.with_stem(f"{checkpoint.stem}-{each}") if seeds[1:] else checkpoint)
        learner = choose_learner(algorithm, preset, settings, own)
        trained = pipeline.train(site, history, learner, jobs=jobs, seed=each, progress=True)
        candidates.append((store.publish(trained.training, trained.weights), trained))
    print_validation([manifest for manifest, _ in candidates])
    costs = [manifest.validation.model.cost for manifest, _ in candidates]
    if len(costs) > 1:
        spread = f"mean cost {mean(costs):,.2f}, standard deviation {stdev(costs):,.2f}"
        typer.echo(f"Over {len(costs)} seeds: {spread}")
    best, trained = candidates[costs.index(min(costs))]
    for warning in doubts(trained):
        typer.echo(f"warning: {warning}", err=True)
    verdict = promotion.contest().judge(history, trained, jobs)
    typer.echo("\n".join(promotion.conclude(best.version, verdict)))
    if not verdict.promote:
        command = ["gridhelm", "models", "activate", site.name, best.version, "--registry", str(registry)]
        typer.echo(f"To serve it all the same: {shlex.join(command)}")


def train_fleet(
    folder: Annotated[Path, Argument(metavar="DIR", help="Its folders hold a site.toml and a history.csv.")],
    registry: RegistryFolder,
    from_database: Annotated[
        bool, Option("--from-database", help="Learn from what each site has sent, and any history.csv too.")
    ] = False,
    database_url: DatabaseUrl = None,
    workers: Annotated[
        int | None, Option(min=1, max=10_000, help="Sites at a time. Default: one for each core.")
    ] = None,
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Train on this Ray cluster, from one of its nodes.")
    ] = None,
    algorithm: Algorithm = "convex",
    seed: Annotated[int, Option(min=0, max=MAX_SEED)] = 0,
    preset: Preset = "default",
    changes: Changes = None,
    force: Force = False,
) -> None:
    """Train every site in a folder. A rerun skips those that are done. Exits with 1 if any failed."""
    from gridhelm.registry.store import Registry
    from gridhelm_training.fleet import FleetTraining, Recipe
    from gridhelm_training.fleet_workers import local_workers, ray_workers

    recipe = Recipe(algorithm=algorithm, preset=preset, changes=_parse_changes(changes), seed=seed)
    database = chosen_database(from_database, registry, database_url)
    fleet = FleetTraining(folder, Registry(registry), recipe, force=force, database=database)
    outcomes: Counter[str] = Counter()
    with local_workers(workers) if ray_address is None else ray_workers(ray_address, workers) as chosen:
        for result in fleet.run(chosen):
            outcomes[result.outcome] += 1
            typer.echo("\n  ".join([f"{result.folder}: {result.outcome}", *result.lines]))
    typer.echo(f"Sites: {', '.join(f'{count} {outcome}' for outcome, count in sorted(outcomes.items()))}.")
    if outcomes["failed"]:
        raise typer.Exit(1)


def presets(algorithm: Algorithm = "convex") -> None:
    """List the settings that `train --set` takes, with their values in each preset."""
    from rich.console import Console
    from rich.table import Column, Table

    from gridhelm_training.presets import PRESETS

    named = PRESETS[algorithm]
    table = Table(*(Column(title, no_wrap=True) for title in ("setting", *named)), "meaning", box=None)
    for key, field in type(named["default"]).model_fields.items():
        table.add_row(key, *(json.dumps(getattr(each, key)) for each in named.values()), field.description)
    Console(markup=False).print(table)


def chosen_database(from_database: bool, registry: Path | None, database_url: str | None) -> "sa.URL | None":
    if from_database:
        from gridhelm.runtime.settings import load_settings

        return load_settings(registry=registry, database_url=database_url).database
    if database_url is not None:
        raise InputError("--database-url is only read with --from-database")
    return None


def _read_history(site: "Site", history_file: Path | None, database: "sa.URL | None") -> "pd.DataFrame":
    from gridhelm_training.history import read_history
    from gridhelm_training.inspection import require_trainable

    history = None if history_file is None else read_history(history_file, site)
    source = str(history_file)
    if database is not None:
        from gridhelm_training.sent_history import read_sent_history

        history = read_sent_history(database, site, history)
        source = f"{history_file} and the database" if history_file else "the database"
        span = f"{history.index[0]:%Y-%m-%d} to {history.index[-1]:%Y-%m-%d}"
        typer.echo(f"Read {len(history):,} steps from {source}, {span}.")
    if history is None:
        raise InputError("name a HISTORY.csv, or pass --from-database")
    for warning in require_trainable(site, history, source):
        typer.echo(f"warning: {warning}", err=True)
    return history


def _read_jobs(site: "Site", jobs_file: Path | None, history: "pd.DataFrame") -> "pd.DataFrame | None":
    from gridhelm_training.inspection import job_warnings
    from gridhelm_training.jobs import read_jobs

    if jobs_file is None:
        return None
    jobs = read_jobs(site, jobs_file)
    for warning in job_warnings(site, jobs, history):
        typer.echo(f"warning: {warning}", err=True)
    return jobs


def _parse_changes(changes: list[str] | None) -> dict[str, str]:
    for change in changes or []:
        if "=" not in change:
            raise InputError(f"--set takes KEY=VALUE, not '{change}'")
    return dict(change.split("=", 1) for change in changes or [])
