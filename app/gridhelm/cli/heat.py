"""The command that estimates a heat store's constants."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gridhelm.cli.onboarding import SiteFile
from gridhelm.cli.serve import DatabaseUrl
from gridhelm.cli.train import chosen_database
from gridhelm.errors import InputError


def fit_heat(
    site_file: SiteFile,
    history_file: Annotated[Path | None, Argument(metavar="HISTORY.csv", help="A plain history.")] = None,
    from_database: Annotated[bool, Option("--from-database", help="Read what the site has sent.")] = False,
    database_url: DatabaseUrl = None,
    registry: Annotated[
        Path | None, Option(envvar="GRIDHELM_REGISTRY", help="The one served, whose database is the default.")
    ] = None,
) -> None:
    """Estimate each heat store's kwh_per_degree and loss_kw_per_degree, and show how well they fit."""
    from gridhelm.plant.site_file import read_site
    from gridhelm_training.heat_fit import fit_history, fit_sent

    site, database = read_site(site_file), chosen_database(from_database, registry, database_url)
    if not site.heat_stores:
        raise InputError(f"{site_file}: it has no [[heat_stores]]")
    if history_file and database is None:
        lines = fit_history(site, history_file)
    elif database is not None and not history_file:
        lines = fit_sent(site, database)
    else:
        raise InputError("either name a HISTORY.csv, or pass --from-database")
    typer.echo("\n".join(lines))
