"""`gridhelm overrides`: tell a running service's site what to do for a while."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer
from typer import Argument, Option

from gridhelm.cli.remote import LOCAL_URL, ServiceUrl, connected
from gridhelm.errors import InputError, suggestion

if TYPE_CHECKING:
    from gridhelm.client import Client

LENGTH = re.compile(r"(\d{1,5}(?:\.\d+)?) ?([mhd])")
UNITS = {"m": "minutes", "h": "hours", "d": "days"}
TIME_HELP = "A length such as 90m, 6h or 2d, or a time on the site's clock such as 2027-01-21T18:00."

SiteName = Annotated[str, Argument(metavar="SITE", help="The site's name.")]
Until = Annotated[str, Option(help=f"When it ends. {TIME_HELP} A length counts from its start.")]
Start = Annotated[str | None, Option("--from", help=f"Default: now. {TIME_HELP}")]
Name = Annotated[str | None, Option(help="It replaces an override of that name. Default: by what it does.")]
Yes = Annotated[bool, Option("--yes", help="Do not show the cost and ask first.")]

overrides = typer.Typer(help="Tell a site what to do for a while.", no_args_is_help=True)


@overrides.command("list")
def list_(site: SiteName, url: ServiceUrl = LOCAL_URL) -> None:
    """Show the overrides that have not ended."""
    with connected(url) as client:
        glance = _glance(client, site)
    zone = ZoneInfo(glance["definition"]["timezone"])
    for each in glance["overrides"]:
        set_at = datetime.fromisoformat(each["override"]["set_at"]).astimezone(zone)
        typer.echo(
            f"{each['words']} Set at {set_at:%Y-%m-%d %H:%M} with the role {each['override']['set_by']}."
        )
    if not glance["overrides"]:
        typer.echo(f"Site {site} has no override.")


@overrides.command()
def keep_full(
    site: SiteName,
    until: Until,
    start: Start = None,
    name: Name = None,
    yes: Yes = False,
    url: ServiceUrl = LOCAL_URL,
) -> None:
    """Fill the batteries by the start, and keep them full. An outage may use them."""
    with connected(url) as client:
        _set(client, site, _choice(client, site, "keep-full", "battery"), name, start, until, yes)


@overrides.command()
def hold(
    site: SiteName,
    until: Until,
    start: Start = None,
    name: Name = None,
    yes: Yes = False,
    url: ServiceUrl = LOCAL_URL,
) -> None:
    """Neither charge nor discharge the batteries, unless load would otherwise go unserved."""
    with connected(url) as client:
        _set(client, site, _choice(client, site, "hold", "battery"), name, start, until, yes)


@overrides.command()
def take_out(
    site: SiteName,
    generator: Annotated[str, Argument(help="Its name in the site file.")],
    until: Until,
    start: Start = None,
    name: Name = None,
    yes: Yes = False,
    url: ServiceUrl = LOCAL_URL,
) -> None:
    """Take a generator out of service."""
    with connected(url) as client:
        choices = {each["unit"]: each for each in client.override_choices(site) if each["unit"]}
        if generator not in choices:
            raise InputError(f"site {site} has no generator {generator!r}{suggestion(generator, choices)}")
        _set(client, site, choices[generator], name, start, until, yes)


@overrides.command()
def cap_import(
    site: SiteName,
    kw: Annotated[float, Argument(min=0, help="The most that the site may import.")],
    until: Until,
    start: Start = None,
    name: Name = None,
    yes: Yes = False,
    url: ServiceUrl = LOCAL_URL,
) -> None:
    """Cap the import. Load that the other sources cannot carry goes unserved."""
    with connected(url) as client:
        choice = _choice(client, site, "cap-import", "grid") | {"limits": {"grid": {"import_limit_kw": kw}}}
        _set(client, site, choice, name, start, until, yes)


@overrides.command()
def end(
    site: SiteName, name: Annotated[str, Argument(help="As `list` shows it.")], url: ServiceUrl = LOCAL_URL
) -> None:
    """End an override now."""
    with connected(url) as client:
        client.end_override(site, name)
    typer.echo(f"The override {name} has ended.")


def _glance(client: "Client", site: str) -> dict[str, Any]:
    sites: list[dict[str, Any]] = client.get_json("/sites", {"site": site})["sites"]
    if not sites:
        raise InputError(f"site {site!r} is not served, or the key is not for it")
    return sites[0]


def _choice(client: "Client", site: str, name: str, asset: str) -> dict[str, Any]:
    for choice in client.override_choices(site):
        if choice["name"] == name:
            return choice
    raise InputError(f"site {site} has no {asset}")


def _set(
    client: "Client",
    site: str,
    choice: dict[str, Any],
    name: str | None,
    start: str | None,
    until: str,
    yes: bool,
) -> None:
    definition = _glance(client, site)["definition"]
    zone, now = ZoneInfo(definition["timezone"]), datetime.now(UTC)
    since = _time("--from", start, now, zone) if start else now
    window = {"from": since, "until": _time("--until", until, since, zone), **choice["limits"]}
    if start is None:
        # An EMS may stamp a call with the start of its step.
        window["from"] = now - timedelta(minutes=definition["step_minutes"])
    name = name or choice["name"]
    if not yes:
        tried = client.set_override(site, name, window, dry_run=True)
        typer.echo("\n".join([tried.words, choice["note"], *(tried.cost.words if tried.cost else ())]))
        typer.confirm("Set it?", abort=True)
    words = client.set_override(site, name, window).words
    typer.echo(f"{words} It holds from the site's next call.")


def _time(option: str, text: str, after: datetime, zone: ZoneInfo) -> datetime:
    if length := LENGTH.fullmatch(text):
        return after + timedelta(**{UNITS[length[2]]: float(length[1])})
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time if time.tzinfo else time.replace(tzinfo=zone)
    raise InputError(f"{option}: {text!r} is neither a length such as 6h nor a time such as 2027-01-21T18:00")
