"""Commands on stored decisions: `export`, `prune` and `deliver`."""

import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer
from typer import Argument, Option

from gridhelm.cli.serve import DatabaseUrl, ServedRegistry
from gridhelm.errors import InputError

if TYPE_CHECKING:
    import sqlalchemy as sa

    from gridhelm.storage.pruning import Selection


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

    settings = load_settings(registry=registry, database_url=database_url)
    warn_of_waiting(settings.spool_file)
    with open_database(settings.database) as engine:
        _require_decisions(engine, site)
        with engine.connect() as connection:
            pages = CsvExport(connection, site, since, until)
            sys.stdout.buffer.write(pages.header().encode())
            while page := pages.next_page(connection):
                sys.stdout.buffer.write(page.encode())


def prune(
    older_than_days: Annotated[int | None, Option(min=0, max=36_500, help="Counted from now.")] = None,
    before: Annotated[str | None, Option(help="A date in UTC, or a time with an offset.")] = None,
    off_by_minutes: Annotated[
        int | None,
        Option(min=1, max=10**9, help="Instead: those stamped further than this from the server's clock."),
    ] = None,
    received_since: Annotated[
        str | None, Option(help="With --off-by-minutes: only those that came since this date or time.")
    ] = None,
    site: Annotated[str | None, Option(help="Default: every site.")] = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Delete old decisions, or those stamped by a wrong clock. Nothing else ever deletes one."""
    from gridhelm.runtime.settings import load_settings
    from gridhelm.storage import pruning
    from gridhelm.storage.database import describe, open_database

    if [older_than_days, before, off_by_minutes].count(None) != 2:
        raise InputError("say what to delete with either --older-than-days, --before or --off-by-minutes")
    if off_by_minutes is not None:
        selection = _misstamped(site, off_by_minutes, received_since)
    elif received_since is None:
        selection = pruning.older_than(site, _cutoff_ms(older_than_days, before))
    else:
        raise InputError("--received-since goes with --off-by-minutes")
    with open_database(load_settings(registry=registry, database_url=database_url).database) as engine:
        if site is not None:
            _require_decisions(engine, site)
        if not yes and (count := pruning.count(engine, selection)):
            whose = f"site {site}" if site else "all sites"
            typer.confirm(f"Delete {count:,} decisions of {whose} from {describe(engine.url)}?", abort=True)
        typer.echo(f"Deleted {pruning.delete(engine, selection):,} decisions.")


def deliver(
    spool_file: Annotated[Path, Argument(metavar="SPOOL", exists=True, dir_okay=False, help="Its file.")],
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Store the decisions that wait in a spool, such as that of the database's former address."""
    from gridhelm.runtime.settings import load_settings
    from gridhelm.storage.database import describe, open_database
    from gridhelm.storage.spool import Spool
    from gridhelm.storage.store import SPOOL_NAMES
    from gridhelm.storage.writer import Writer

    if not any(map(spool_file.match, SPOOL_NAMES)):
        raise InputError(f"{spool_file}: the name of a spool is {' or '.join(SPOOL_NAMES)}")
    database = load_settings(registry=registry, database_url=database_url).database
    with open_database(database) as engine, closing(Spool(spool_file)) as spool:
        store = Writer(engine).add_answered
        taken = sum(iter(lambda: spool.deliver(store), 0))
    typer.echo(f"Took {taken:,} decisions from {spool_file} to {describe(database)}.")


def warn_of_waiting(spool_file: Path) -> None:
    from gridhelm.storage.store import undelivered, waiting_beside

    for path, depth in waiting_beside(spool_file).items():
        typer.echo(f"warning: not included: {undelivered(path, depth)}", err=True)


def _misstamped(site: str | None, off_by_minutes: int, received_since: str | None) -> "Selection":
    from gridhelm.storage.periods import instant_ms
    from gridhelm.storage.pruning import misstamped
    from gridhelm.storage.tables import MS_PER_MINUTE

    since_ms = instant_ms("--received-since", received_since, ZoneInfo("UTC"))
    return misstamped(site, off_by_minutes * MS_PER_MINUTE, since_ms)


def _cutoff_ms(older_than_days: int | None, before: str | None) -> int:
    from gridhelm.dispatch.observation import PAST_DAYS
    from gridhelm.storage.periods import instant_ms
    from gridhelm.storage.tables import to_ms

    now = datetime.now(UTC)
    until_ms = instant_ms("--before", before, ZoneInfo("UTC"))
    if until_ms is None:
        until_ms = to_ms(now - timedelta(days=older_than_days or 0))
    if until_ms > to_ms(now - timedelta(days=PAST_DAYS)):
        raise InputError(f"the past {PAST_DAYS} days must stay, as the service forecasts from them")
    return until_ms


def _require_decisions(engine: "sa.Engine", site: str) -> None:
    from gridhelm.storage.database import describe
    from gridhelm.storage.summary import last_end_ms

    with engine.connect() as connection:
        if last_end_ms(connection, site) is None:
            raise InputError(f"database {describe(engine.url)} has no decision of a site {site!r}")
