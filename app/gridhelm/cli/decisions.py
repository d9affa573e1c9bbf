"""Commands on stored decisions: `export` and `prune`."""

import sys
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer
from typer import Argument, Option

from gridhelm.cli.serve import DatabaseUrl, ServedRegistry
from gridhelm.plant.errors import InputError

if TYPE_CHECKING:
    import sqlalchemy as sa


def export(
    site: Annotated[str, Argument(help="The site's name.")],
    since: Annotated[str | None, Option(help="A local date, or a time with an offset.")] = None,
    until: Annotated[str | None, Option(help="Not included.")] = None,
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write a site's decisions to standard output as CSV, oldest first."""
    from gridhelm.runtime.settings import load_settings
    from gridhelm.storage.database import open_database
    from gridhelm.storage.export import CsvExport

    with open_database(load_settings(registry=registry, database_url=database_url).database) as engine:
        _require_decisions(engine, site)
        with engine.connect() as connection:
            pages = CsvExport(connection, site, since, until)
            sys.stdout.buffer.write(pages.header().encode())
            while page := pages.next_page(connection):
                sys.stdout.buffer.write(page.encode())


def prune(
    older_than_days: Annotated[int | None, Option(min=0, max=36_500, help="Counted from now.")] = None,
    before: Annotated[str | None, Option(help="A date in UTC, or a time with an offset.")] = None,
    site: Annotated[str | None, Option(help="Default: every site.")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Delete old decisions, by their requests' timestamps. Nothing else ever deletes one."""
    from gridhelm.runtime.settings import load_settings
    from gridhelm.storage.database import describe, open_database
    from gridhelm.storage.pruning import count_before, delete_before

    until_ms = _cutoff_ms(older_than_days, before)
    with open_database(load_settings(registry=registry, database_url=database_url).database) as engine:
        if site is not None:
            _require_decisions(engine, site)
        if not yes and (count := count_before(engine, site, until_ms)):
            whose = f"site {site}" if site else "all sites"
            typer.confirm(f"Delete {count:,} decisions of {whose} from {describe(engine.url)}?", abort=True)
        typer.echo(f"Deleted {delete_before(engine, site, until_ms):,} decisions.")


def _cutoff_ms(older_than_days: int | None, before: str | None) -> int:
    from gridhelm.dispatch.observation import PAST_DAYS
    from gridhelm.storage.summary import instant_ms
    from gridhelm.storage.tables import to_ms

    now = datetime.now(UTC)
    until_ms = instant_ms("--before", before, ZoneInfo("UTC"))
    if until_ms is None and older_than_days is not None:
        until_ms = to_ms(now - timedelta(days=older_than_days))
    elif until_ms is None or older_than_days is not None:
        raise InputError("say what to delete with either --older-than-days or --before")
    if until_ms > to_ms(now - timedelta(days=PAST_DAYS)):
        raise InputError(f"the past {PAST_DAYS} days must stay, as the service forecasts from them")
    return until_ms


def _require_decisions(engine: "sa.Engine", site: str) -> None:
    from gridhelm.storage.database import describe
    from gridhelm.storage.summary import last_end_ms

    with engine.connect() as connection:
        if last_end_ms(connection, site) is None:
            raise InputError(f"database {describe(engine.url)} has no decision of a site {site!r}")
