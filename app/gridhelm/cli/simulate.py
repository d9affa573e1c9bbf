"""`gridhelm simulate`."""

from collections import Counter
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from gridhelm.cli import backtest_options as shared
from gridhelm.cli.onboarding import JobsFile, SiteFile
from gridhelm.cli.remote import LOCAL_URL, ServiceUrl, connected
from gridhelm.errors import InputError

if TYPE_CHECKING:
    from gridhelm_training.simulation import Tally

MOST_FAULTS_SHOWN = 10


def simulate(
    site_file: SiteFile,
    history_file: shared.HistoryFile,
    jobs_file: JobsFile = None,
    url: ServiceUrl = LOCAL_URL,
    since: shared.Since = None,
    until: shared.Until = None,
    exact: shared.Exact = False,
    calls: shared.Calls = None,
    reading_noise: shared.ReadingNoise = None,
    seed: shared.Seed = 0,
    dry_run: Annotated[bool, Option("--dry-run", help="Have the service store nothing.")] = False,
    force: Annotated[bool, Option("--force", help="Play a period that has stored decisions.")] = False,
) -> None:
    """Play a history against a running service, as an EMS would. Exits with 1 if a limit is broken."""
    from gridhelm.plant.site_file import read_site
    from gridhelm_training import simulation
    from gridhelm_training.backtest.period import select_stretches
    from gridhelm_training.history import read_history
    from gridhelm_training.jobs import read_jobs
    from gridhelm_training.timeline import Timeline

    site, ems = read_site(site_file), shared.chosen_ems(exact, calls, reading_noise, seed)
    jobs = read_jobs(site, jobs_file) if jobs_file else None
    timeline = Timeline.from_history(site, read_history(history_file, site), jobs)
    stretches = select_stretches(timeline, since=since, until=until)
    with connected(url) as client:
        if not (dry_run or force) and simulation.meets_stored_decisions(client, timeline, stretches):
            raise InputError(
                f"site {site.name} has stored decisions in this period, and simulated ones would take "
                "their place in its accounts; pass --dry-run, or --force if they are simulated too"
            )
        tally = simulation.simulate(client, timeline, stretches, ems, dry_run=dry_run)
    _print(tally)
    if tally.faults:
        raise typer.Exit(1)


def _print(tally: "Tally") -> None:
    facts = {
        "decisions": _counted(tally.statuses),
        "cost": f"{tally.cost:,.2f}",
        "unbalance": f"{tally.unbalance_kwh:,.1f} kWh",
        "missed jobs": f"{tally.missed_kwh:,.1f} kWh",
        "orders": f"{tally.orders_per_day:,.1f} a day",
        "starts": f"{tally.starts:,}",
        "takeovers": f"{tally.takeovers:,}",
        "warnings": _counted(tally.warnings),
        "round trip": f"median {1e3 * median(tally.seconds):.0f} ms, most {1e3 * max(tally.seconds):.0f} ms",
        "faults": f"{len(tally.faults):,}",
    }
    for name, fact in facts.items():
        typer.echo(f"{name:<13}{fact}")
    for fault in tally.faults[:MOST_FAULTS_SHOWN]:
        typer.echo(f"  {fault}")
    if tally.faults:
        typer.echo("Does the service have this site file? `gridhelm sites update` gives it one.")


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"
