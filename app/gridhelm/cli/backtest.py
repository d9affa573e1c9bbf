"""`gridhelm backtest` and `gridhelm payback`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gridhelm.cli import backtest_options as shared
from gridhelm.cli.onboarding import JobsFile, SiteFile
from gridhelm.cli.serve import DatabaseUrl
from gridhelm.cli.train import chosen_database
from gridhelm.errors import InputError


class PolicyName(StrEnum):
    MODEL = "model"
    DAY_ONE = "day-one"
    ACTOR = "actor"
    CRITIC = "critic"
    NO_BATTERY = "no-battery"
    SELF_CONSUMPTION = "self-consumption"
    CHARGE_ON_ARRIVAL = "charge-on-arrival"
    PEAK_SHAVER = "peak-shaver"
    MYOPIC = "myopic"
    MPC = "mpc"
    BOUND = "bound"


def _what_if(text: str) -> Any:
    return Option(metavar="SHARE", help=text, rich_help_panel="What if")


def _output(name: str, text: str) -> Any:
    return Option(name, dir_okay=False, help=text, rich_help_panel="Files to write")


def backtest(
    site_file: SiteFile,
    history_file: Annotated[Path | None, Argument(metavar="HISTORY.csv", help="A plain history.")] = None,
    jobs_file: JobsFile = None,
    from_database: Annotated[
        bool, Option("--from-database", help="Play what the site has sent, beside what it measured.")
    ] = False,
    database_url: DatabaseUrl = None,
    registry: Annotated[
        Path | None,
        Option(envvar="GRIDHELM_REGISTRY", help="The folder of models. Without it, no model decides."),
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="VERSION", help="Repeat it to compare. Default: the active one.")
    ] = None,
    policy: Annotated[
        list[PolicyName] | None, Option(help="Repeat it to choose several. Default: all.")
    ] = None,
    workers: shared.WorkerCount = None,
    since: shared.Since = None,
    until: shared.Until = None,
    days: shared.Days = None,
    months: shared.Months = None,
    exact: shared.Exact = False,
    calls: shared.Calls = None,
    reading_noise: shared.ReadingNoise = None,
    seed: shared.Seed = 0,
    thermostats: Annotated[
        bool, Option("--thermostats", help="Heat stores follow mode and target_c, and not power_kw.")
    ] = False,
    pv_noise: Annotated[
        float, _what_if("Scale each step's real PV by noise of this deviation, such as 0.2.")
    ] = 0,
    pv_forecast_error: Annotated[
        float | None, _what_if("Forecast PV from the true future, this far off.")
    ] = None,
    load_forecast_error: Annotated[float | None, _what_if("The same for load.")] = None,
    html_file: Annotated[Path | None, _output("--html", "A self-contained report with plots.")] = None,
    json_file: Annotated[Path | None, _output("--json", "The figures.")] = None,
    csv_file: Annotated[Path | None, _output("--csv", "The figures, a row for each policy.")] = None,
    steps_file: Annotated[Path | None, _output("--steps-csv", "Every step of every policy.")] = None,
) -> None:
    """Show the bill and the saving that gridhelm would have made over a period of a site's history."""
    from dataclasses import replace
    from functools import partial

    from joblib import cpu_count

    from gridhelm.plant.site_file import read_site
    from gridhelm.registry.files import write_atomically
    from gridhelm.registry.store import Registry
    from gridhelm_training.backtest import report, tables
    from gridhelm_training.backtest.measured import with_measured
    from gridhelm_training.backtest.period import select_stretches
    from gridhelm_training.backtest.study import (
        WhatIf,
        chosen_models,
        read_sent_timeline,
        read_timeline,
        study,
    )

    shared.check_outputs([html_file, json_file, csv_file, steps_file], [site_file, history_file, jobs_file])
    errors = {"pv_kw": pv_forecast_error, "load_kw": load_forecast_error}
    what_if = WhatIf(pv_noise, {series: error for series, error in errors.items() if error is not None}, seed)
    ems = replace(shared.chosen_ems(exact, calls, reading_noise, seed), thermostats=thermostats)
    if model and not registry:
        raise InputError("--model needs a --registry")
    site, database = read_site(site_file), chosen_database(from_database, registry, database_url)
    if database is not None and not (history_file or jobs_file or pv_noise):
        timeline = read_sent_timeline(database, site)
    elif database is not None:
        raise InputError("--from-database plays what was sent; leave out HISTORY.csv, --jobs and --pv-noise")
    elif history_file:
        timeline = read_timeline(history_file, site, jobs_file)
    else:
        raise InputError("name a HISTORY.csv, or pass --from-database")
    stretches = select_stretches(timeline, since=since, until=until, days=days, months=months)
    uses_models = not policy or {PolicyName.MODEL, PolicyName.ACTOR, PolicyName.CRITIC} & set(policy)
    models = chosen_models(Registry(registry), site, model or []) if registry and uses_models else []

    found = study(timeline, stretches, models, policy or None, what_if, ems, workers or cpu_count())
    if database is not None:
        found = with_measured(found, database, timeline, stretches)
    typer.echo(tables.as_text(found))
    _warn(found.notes)
    curves = {each.version: each.manifest.curves for each in models}
    for path, render in (
        (json_file, tables.as_json),
        (csv_file, tables.as_csv),
        (steps_file, tables.steps_as_csv),
        (html_file, partial(report.as_html, curves=curves)),
    ):
        if path:
            write_atomically(path.resolve(), render(found).encode())


def payback(
    site_file: SiteFile,
    history_file: shared.HistoryFile,
    kwh: Annotated[list[float], Option(help="A battery's capacity. Repeat it to compare.")],
    price_per_kwh: Annotated[float, Option(help="What a kWh of capacity costs to buy.")],
    fixed_price: Annotated[float, Option(help="What any battery costs on top, such as its fitting.")] = 0,
    kw: Annotated[
        float | None, Option(help="The power of every size. Default: the site's, in proportion.")
    ] = None,
    jobs_file: JobsFile = None,
    workers: shared.WorkerCount = None,
    since: shared.Since = None,
    until: shared.Until = None,
    days: shared.Days = None,
    months: shared.Months = None,
    exact: shared.Exact = False,
    calls: shared.Calls = None,
    reading_noise: shared.ReadingNoise = None,
    seed: shared.Seed = 0,
    csv_file: Annotated[Path | None, _output("--csv", "The figures, a row for each size.")] = None,
) -> None:
    """Compare battery sizes on a site's history: the saving a year, and the years to pay back."""
    from joblib import cpu_count

    from gridhelm.plant.site_file import read_site
    from gridhelm.registry.files import write_atomically
    from gridhelm_training.backtest.payback import Quote, compare_sizes
    from gridhelm_training.backtest.period import select_stretches
    from gridhelm_training.backtest.study import read_timeline

    shared.check_outputs([csv_file], [site_file, history_file, jobs_file])
    quote, ems = (
        Quote(kwh, price_per_kwh, fixed_price, kw),
        shared.chosen_ems(exact, calls, reading_noise, seed),
    )
    timeline = read_timeline(history_file, read_site(site_file), jobs_file)
    stretches = select_stretches(timeline, since=since, until=until, days=days, months=months)
    found = compare_sizes(timeline, stretches, quote, ems, workers or cpu_count())
    typer.echo(found.as_text())
    _warn(found.notes)
    if csv_file:
        write_atomically(csv_file.resolve(), found.table.to_csv(lineterminator="\n").encode())


def _warn(notes: list[str]) -> None:
    for note in notes:
        typer.echo(f"warning: {note}", err=True)
