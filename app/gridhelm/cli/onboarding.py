"""From a user's own files to a history that can be trained on: `init`, `check` and `import`."""

from importlib import resources
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from gridhelm.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from gridhelm.plant.site import Site

SiteFile = Annotated[Path, Argument(metavar="SITE.toml", help="The site file.")]
JobsFile = Annotated[
    Path | None, Option("--jobs", metavar="JOBS.csv", help="Past jobs of the flexible loads.")
]
VALUES, TIMES, LAYOUT = "Values", "Times", "Layout of the file"


def init(
    site_file: Annotated[Path, Argument(metavar="SITE.toml", help="The file to write.")] = Path("site.toml"),
    template: Annotated[
        Literal["home", "business", "island", "lodge", "store", "norway"], Option(help="The kind of site.")
    ] = "home",
    name: Annotated[str | None, Option(help="The site's name. The default is the template's.")] = None,
    timezone: Annotated[str, Option(help="The site's time zone, such as Europe/Berlin.")] = "UTC",
) -> None:
    """Write a commented site file to edit. An existing file is never overwritten."""
    import json

    from gridhelm.plant.site_file import parse_site

    blank = (resources.files("gridhelm.cli") / "templates" / f"{template}.toml").read_text(encoding="utf-8")
    text = Template(blank).substitute(name=json.dumps(name or template), timezone=json.dumps(timezone))
    site = parse_site(text, source=str(site_file))
    site_file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with site_file.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{site_file} exists already; name another file, or remove it") from None
    typer.echo(f"Wrote {site_file}. {_describe_site(site)}")
    typer.echo("Its numbers are examples: put in your time zone, limits and costs before you import.")


def check(
    site_file: SiteFile,
    history_file: Annotated[Path | None, Argument(metavar="HISTORY.csv", help="A plain history.")] = None,
    jobs_file: JobsFile = None,
) -> None:
    """Say what a site file, its history and its jobs hold, and what looks wrong. Fails if `train` would."""
    from gridhelm.plant.site_file import read_site

    site = read_site(site_file)
    typer.echo(_describe_site(site))
    history = None if history_file is None else _check_history(site, history_file)
    if jobs_file is not None:
        from gridhelm_training.inspection import job_warnings
        from gridhelm_training.jobs import read_jobs
        from gridhelm_training.overview import describe_jobs

        jobs = read_jobs(site, jobs_file)
        warnings = [f"warning: {warning}" for warning in job_warnings(site, jobs, history)]
        typer.echo("\n".join(describe_jobs(site, jobs) + warnings))
    if history is not None:
        typer.echo("Ready to train.")


def _check_history(site: "Site", history_file: Path) -> "pd.DataFrame":
    from gridhelm_training.history import complete_rows, read_partial_history
    from gridhelm_training.inspection import inspect
    from gridhelm_training.overview import describe_history

    partial = read_partial_history(history_file, site)
    history = complete_rows(partial, site, str(history_file))
    typer.echo("\n".join(describe_history(site, partial, history)))
    report = inspect(site, history)
    for warning in report.warnings:
        typer.echo(f"warning: {warning}")
    report.raise_errors(str(history_file))
    return history


def import_(
    site_file: SiteFile,
    export: Annotated[Path, Argument(metavar="EXPORT", help="A CSV or xlsx file, as you have it.")],
    series: Annotated[
        str,
        Option(
            "--as",
            help="load_kw, pv_kw, import_price, export_price, grid_available, "
            "pv_forecast_kw, load_forecast_kw, outdoor_c or jobs.",
        ),
    ],
    into: Annotated[Path, Option(help="The plain history or jobs file to create or extend.")],
    unit: Annotated[
        str, Option(help="W, kW, MW, Wh, kWh or MWh, unless the file states it; per_kWh or per_MWh.")
    ] = "",
    column: Annotated[
        list[str] | None, Option(help="A column's name or a part of it, or a sensor. Repeat it to add up.")
    ] = None,
    load: Annotated[
        list[str] | None,
        Option(metavar="[CHARGER=]LOAD", help="For jobs: the flexible load of a charger, or of all visits."),
    ] = None,
    counter: Annotated[
        bool, Option("--counter", help="The values are a meter's running total.", rich_help_panel=VALUES)
    ] = False,
    force_unit: Annotated[
        bool,
        Option("--force-unit", help="Use --unit though the file states another.", rich_help_panel=VALUES),
    ] = False,
    factor: Annotated[float, Option(help="Multiply each value.", rich_help_panel=VALUES)] = 1.0,
    fee: Annotated[float, Option(help="Add this per kWh, after the factor.", rich_help_panel=VALUES)] = 0.0,
    add: Annotated[
        bool, Option("--add", help="Add to the history's values, not replace.", rich_help_panel=VALUES)
    ] = False,
    stamps: Annotated[
        Literal["start", "end"] | None,
        Option(help="The end of its interval that a time marks. Usually start.", rich_help_panel=TIMES),
    ] = None,
    timezone: Annotated[
        str | None, Option(help="Of times without an offset, if not the site's.", rich_help_panel=TIMES)
    ] = None,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="For dates that read both ways.", rich_help_panel=TIMES),
    ] = None,
    time_format: Annotated[
        str | None, Option(help="For other spellings, such as '%Y%m%d %H%M'.", rich_help_panel=TIMES)
    ] = None,
    year: Annotated[
        int | None, Option(help="For dates that have none.", min=1980, max=2099, rich_help_panel=TIMES)
    ] = None,
    shift_weeks: Annotated[
        int, Option(help="Move later, or earlier if negative.", min=-6000, max=6000, rich_help_panel=TIMES)
    ] = 0,
    max_gap_minutes: Annotated[
        int, Option(help="The longest gap to fill.", min=0, max=10**6, rich_help_panel=TIMES)
    ] = 120,
    time_of_use: Annotated[
        bool, Option("--time-of-use", help="A tariff with from, to and price.", rich_help_panel=LAYOUT)
    ] = False,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Take only these rows.", rich_help_panel=LAYOUT)
    ] = None,
    table: Annotated[
        int | None, Option(help="Which of a file's tables, from 1.", rich_help_panel=LAYOUT)
    ] = None,
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name.", rich_help_panel=LAYOUT)] = None,
    header_row: Annotated[
        int | None, Option(help="The line that names the columns.", min=1, rich_help_panel=LAYOUT)
    ] = None,
    encoding: Annotated[str, Option(help="Of a CSV file, such as cp1252.", rich_help_panel=LAYOUT)] = "UTF-8",
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Option(help="For numbers that read both ways.", rich_help_panel=LAYOUT),
    ] = None,
) -> None:
    """Put one series of a meter's, inverter's or market's export into a history, or visits into jobs."""
    from gridhelm.plant.site_file import read_site
    from gridhelm_training.importing.merge import import_series
    from gridhelm_training.importing.request import ImportRequest

    request = ImportRequest(
        series=series,
        unit=unit,
        force_unit=force_unit,
        columns=tuple(column or ()),
        loads=tuple(load or ()),
        stamps=stamps,
        counter=counter,
        factor=factor,
        fee=fee,
        shift_weeks=shift_weeks,
        add=add,
        time_of_use=time_of_use,
        timezone=timezone,
        date_order=date_order,
        decimal=decimal,
        where=tuple(where or ()),
        table=table,
        sheet=sheet,
        header_row=header_row,
        encoding=encoding,
        time_format=time_format,
        year=year,
        max_gap_minutes=max_gap_minutes,
    )
    typer.echo("\n".join(import_series(export, read_site(site_file), request, into)))


def _describe_site(site: "Site") -> str:
    grid = site.grid
    link = f"grid {grid.import_limit_kw:,g} kW in, {grid.export_limit_kw:,g} kW out" if grid else "islanded"
    assets = [
        *(f"generator {generator.name!r} {generator.max_kw:,g} kW" for generator in site.generators),
        *(f"battery {battery.name!r} {battery.capacity_kwh:,g} kWh" for battery in site.batteries),
        *(f"flexible load {load.name!r} {load.max_kw:,g} kW" for load in site.flexible_loads),
        *(f"heat store {store.name!r} {store.max_kw:,g} kW" for store in site.heat_stores),
    ]
    clock = f"{site.step_minutes}-minute steps in {site.timezone}"
    return f"Site {site.name}: {'; '.join([clock, link, *assets])}."
