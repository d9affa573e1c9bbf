"""Commands on the registry: `models list`, `show`, `activate`, `rollback`, and `sites update`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gridhelm.cli.onboarding import SiteFile
from gridhelm.errors import InputError, suggestion

if TYPE_CHECKING:
    from gridhelm.plant.site import Site
    from gridhelm.registry.manifest import Manifest
    from gridhelm.registry.store import Registry

LEFT_OUT = {
    "first estimate": "holds the site's forecaster and history. A value network did not help.",
    "day one": "decides as with no training: nothing that was learned helped. More history may.",
}

RegistryFolder = Annotated[Path, Option(envvar="GRIDHELM_REGISTRY", help="The folder of sites and models.")]
SiteName = Annotated[str, Argument(help="The site's name.")]
VERSION_HELP = "In full, or its number, as in v2."

models = typer.Typer(help="See a registry's models, and choose which one serves.", no_args_is_help=True)
sites = typer.Typer(help="Change a site's file in the registry.", no_args_is_help=True)


@models.command("list")
def list_(
    registry: RegistryFolder, site: Annotated[str | None, Argument(help="Default: every site.")] = None
) -> None:
    """Every version, oldest first, with its cost on its own validation days. A * marks the active one."""
    store = _open(registry, site)
    for name in [site] if site else store.site_names():
        typer.echo(name)
        try:
            for line in _listing(store, name):
                typer.echo(f"  {line}")
        except InputError as error:
            typer.echo(f"  {error}")
    if not store.site_names():
        typer.echo(f"{registry} holds no site yet; `gridhelm train` adds one.")


@models.command()
def show(
    site: SiteName,
    registry: RegistryFolder,
    version: Annotated[str | None, Argument(help=f"{VERSION_HELP} Default: the active one.")] = None,
) -> None:
    """How a model was made, and how it did."""
    store = _open(registry, site)
    active = _active(store, site)
    if not (chosen := version or active):
        raise InputError(f"site '{site}' has no active model; name a version")
    manifest = store.manifest(site, chosen := _in_full(store, site, chosen))
    data = manifest.data
    facts = {
        "version": chosen + " (active)" * (chosen == active),
        "can serve": _hindrance(store, store.site(site), chosen) or "yes",
        "created": manifest.created_at.isoformat(timespec="seconds"),
        "algorithm": f"{manifest.algorithm}, seed {manifest.seed}",
        "settings": " ".join(f"{key}={value}" for key, value in manifest.settings.items()),
        "history": f"{data.rows:,} rows, SHA-256 {data.fingerprint[:16]}",
        "learned from": ", ".join(f"{start:%Y-%m-%d} to {end:%Y-%m-%d}" for start, end in data.periods),
        **{series: f"{low:,g} to {high:,g}" for series, (low, high) in data.ranges.items()},
    }
    for name, fact in facts.items():
        typer.echo(f"{name:<14}{fact}")
    print_validation([manifest])


@models.command()
def activate(
    site: SiteName, version: Annotated[str, Argument(help=VERSION_HELP)], registry: RegistryFolder
) -> None:
    """Serve this version, under the site's current file. Running services follow within seconds."""
    from gridhelm.registry.loading import load_model

    store = _open(registry, site)
    version = _in_full(store, site, version)
    load_model(store, store.site(site), version)
    store.activate(site, version)
    typer.echo(f"{site} {version} is active.")


@models.command()
def rollback(site: SiteName, registry: RegistryFolder) -> None:
    """Go back to the version that was active before. The site's file stays as it is."""
    from gridhelm.registry.loading import load_model

    store = _open(registry, site)
    current = store.site(site)
    version = store.rollback(site, check=lambda earlier: load_model(store, current, earlier))
    typer.echo(f"{site} {version} is active again.")


@sites.command()
def update(
    site_file: SiteFile,
    registry: RegistryFolder,
    new: Annotated[bool, Option("--new", help="Add a site that has no model yet.")] = False,
) -> None:
    """Change limits and costs at once, without training."""
    from gridhelm.plant.site_file import parse_site, read_site_text
    from gridhelm.registry.changes import replace_site
    from gridhelm.registry.store import Registry

    text = read_site_text(site_file)
    site = parse_site(text, str(site_file))
    store = Registry(registry) if new else _open(registry, site.name, " To add it, pass --new.")
    changes = replace_site(store, text)
    typer.echo("\n".join(changes) or f"The file of site {site.name} is in force, with no value changed.")
    if (active := _active(store, site.name)) is None:
        typer.echo("It has no active model: the day-one critic decides until `gridhelm train` adds one.")
    elif hindrance := _hindrance(store, site, active):
        typer.echo(f"warning: {active} cannot serve: {hindrance}. Train a new one.", err=True)
    else:
        typer.echo(f"{active} goes on serving, under this file.")


def print_validation(manifests: "list[Manifest]") -> None:
    """Of models that share their validation days."""
    shared = manifests[0].validation
    scores = {f"{each.version} (seed {each.seed})": each.validation.model for each in manifests}
    scores |= {"with no training": shared.day_one} if shared.day_one else {}
    scores |= {"myopic rule": shared.myopic, "perfect-foresight bound": shared.bound}
    typer.echo(f"{f'On {shared.days:.3g} validation days':<32}{'cost':>16}{'unbalance kWh':>16}")
    for name, score in scores.items():
        unbalance = "" if score.unbalance_kwh is None else f"{score.unbalance_kwh:,.1f}"
        typer.echo(f"{name:<32}{score.cost:>16,.2f}{unbalance:>16}".rstrip())
    for each in manifests:
        if left_out := LEFT_OUT.get(each.validation.kept):
            typer.echo(f"{each.version} {left_out}")
        if shared.day_one and each.validation.model.cost > shared.day_one.cost:
            typer.echo(f"warning: on those days {each.version} cost more than no training.", err=True)


def _open(folder: Path, site: str | None, advice: str = "") -> "Registry":
    from gridhelm.registry.store import Registry

    if not folder.is_dir():
        raise InputError(f"{folder}: no such registry folder.{advice}")
    store = Registry(folder)
    if site is not None and site not in store.site_names():
        raise InputError(
            f"{folder} has no site {site!r}{suggestion(site, store.site_names()) or '.'}{advice}"
        )
    return store


def _active(store: "Registry", site: str) -> str | None:
    """A corrupt record must keep nobody from seeing the versions, or from changing a limit."""
    try:
        return store.active_version(site)
    except InputError as error:
        typer.echo(f"warning: {error}; `gridhelm models activate` mends it", err=True)
        return None


def _in_full(store: "Registry", site: str, version: str) -> str:
    matches = [each for each in store.versions(site) if each.partition("-")[0] == version]
    return matches[0] if len(matches) == 1 else version


def _listing(store: "Registry", name: str) -> Iterator[str]:
    site, active, versions = store.site(name), _active(store, name), store.versions(name)
    if active not in versions:
        yield f"* {active} is missing" if active else "no active model; the day-one critic decides"
    for version in versions:
        hindrance = _hindrance(store, site, version)
        about = f"cannot serve: {hindrance}" if hindrance else _in_brief(store.manifest(name, version))
        yield f"{'*' if version == active else ' '} {version:<14}{about}"


def _in_brief(manifest: "Manifest") -> str:
    result = manifest.validation
    return (
        f"{manifest.algorithm:<9}{manifest.created_at:%Y-%m-%d %H:%M}Z  cost {result.model.cost:,.2f} "
        f"on {result.days:.3g} days (myopic {result.myopic.cost:,.2f}, bound {result.bound.cost:,.2f})"
    )


def _hindrance(store: "Registry", site: "Site", version: str) -> str | None:
    from gridhelm.registry.loading import load_model

    try:
        load_model(store, site, version)
    except InputError as error:
        return str(error)
    return None
