"""`gridhelm backtest`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from gridhelm.cli.onboarding import SiteFile
from gridhelm.plant.errors import InputError


class Kind(StrEnum):
    MODEL = "model"
    ACTOR = "actor"
    CRITIC = "critic"
    MYOPIC = "myopic"
    SELF_CONSUMPTION = "self-consumption"
    MPC = "mpc"
    BOUND = "bound"


def _period(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Period, in the site's time")


def _what_if(text: str) -> Any:
    return Option(metavar="SHARE", help=text, rich_help_panel="What if")


def _output(name: str, text: str) -> Any:
    return Option(name, dir_okay=False, help=text, rich_help_panel="Files to write")


def backtest(
    site_file: SiteFile,
    history_file: Annotated[Path, Argument(metavar="HISTORY.csv", help="A plain history.")],
    registry: Annotated[
        Path | None,
        Option(envvar="GRIDHELM_REGISTRY", help="The folder of models. Without it, baselines only."),
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="VERSION", help="Repeat it to compare. Default: the active one.")
    ] = None,
    policy: Annotated[list[Kind] | None, Option(help="Repeat it to choose several. Default: all.")] = None,
    workers: Annotated[int | None, Option(min=1, help="Processes to use. Default: one a core.")] = None,
    since: Annotated[str | None, _period("DATE", "The first day, or a time.")] = None,
    until: Annotated[str | None, _period("DATE", "The last day, or a time to stop at.")] = None,
    days: Annotated[str | None, _period("LIST", "Days of the month, such as 21-31.")] = None,
    months: Annotated[str | None, _period("LIST", "Months, such as 1,3,5-8.")] = None,
    pv_noise: Annotated[
        float, _what_if("Scale each step's real PV by noise of this deviation, such as 0.2.")
    ] = 0,
    pv_forecast_error: Annotated[
        float | None, _what_if("Forecast PV from the true future, this far off.")
    ] = None,
    load_forecast_error: Annotated[float | None, _what_if("The same for load.")] = None,
    seed: Annotated[int, Option(min=0, help="Of the noise.", rich_help_panel="What if")] = 0,
    html_file: Annotated[Path | None, _output("--html", "A self-contained report with plots.")] = None,
    json_file: Annotated[Path | None, _output("--json", "The figures.")] = None,
    csv_file: Annotated[Path | None, _output("--csv", "The figures, a row for each policy.")] = None,
    steps_file: Annotated[Path | None, _output("--steps-csv", "Every decision of every policy.")] = None,
) -> None:
    """Show what each policy would have cost over a period of a site's history."""
    from functools import partial

    from joblib import cpu_count

    from gridhelm.plant.site_file import read_site
    from gridhelm.registry.files import write_atomically
    from gridhelm.registry.loading import load_model
    from gridhelm.registry.store import Registry
    from gridhelm_training.backtest import report, tables
    from gridhelm_training.backtest.period import select_stretches
    from gridhelm_training.backtest.study import WhatIf, read_timeline, study

    _check_outputs([html_file, json_file, csv_file, steps_file], inputs=[site_file, history_file])
    errors = {"pv_kw": pv_forecast_error, "load_kw": load_forecast_error}
    what_if = WhatIf(pv_noise, {series: error for series, error in errors.items() if error is not None}, seed)
    if model and not registry:
        raise InputError("--model needs a --registry")
    site = read_site(site_file)
    timeline = read_timeline(history_file, site)
    stretches = select_stretches(timeline, since=since, until=until, days=days, months=months)
    uses_models = not policy or {Kind.MODEL, Kind.ACTOR, Kind.CRITIC} & set(policy)
    versions = dict.fromkeys(model or [""])
    models = [load_model(Registry(registry), site, v) for v in versions] if registry and uses_models else []

    found = study(timeline, stretches, models, policy or None, what_if, workers or cpu_count())
    typer.echo(tables.as_text(found))
    for note in found.notes:
        typer.echo(f"warning: {note}", err=True)
    curves = {each.manifest.version: each.manifest.curves for each in models}
    for path, render in (
        (json_file, tables.as_json),
        (csv_file, tables.as_csv),
        (steps_file, tables.steps_as_csv),
        (html_file, partial(report.as_html, curves=curves)),
    ):
        if path:
            write_atomically(path.resolve(), render(found).encode())


def _check_outputs(outputs: list[Path | None], inputs: list[Path]) -> None:
    """Before the run, which may take hours."""
    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        target = path.resolve()
        if target in taken:
            raise InputError(f"{path} is named twice; writing it would destroy the other file")
        if not target.parent.is_dir() or (target.exists() and not target.is_file()):
            raise InputError(f"{path} cannot be written: name a plain file in a folder that exists")
        taken.add(target)
