"""The `gridhelm` command. Each command imports what it needs when it runs, so that help is instant."""

import sys

import typer

from gridhelm.cli import (
    backtest,
    connect,
    decisions,
    heat,
    models,
    onboarding,
    overrides,
    serve,
    simulate,
    train,
)
from gridhelm.errors import InputError

TRAINING_LIBRARIES = {
    "dateutil",
    "gymnasium",
    "joblib",
    "openpyxl",
    "pandas",
    "rainflow",
    "torch",
    "tqdm",
}

cli = typer.Typer(
    help="Tell a microgrid what to do next.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.command()(onboarding.init)
cli.command("import")(onboarding.import_)
cli.command()(onboarding.check)
cli.command()(heat.fit_heat)
cli.command()(train.train)
cli.command()(train.train_fleet)
cli.command()(train.presets)
cli.add_typer(models.models, name="models")
cli.add_typer(models.sites, name="sites")
cli.command()(backtest.backtest)
cli.command()(backtest.payback)
cli.command()(serve.serve)
cli.command()(serve.replay)
cli.command()(connect.connect)
cli.add_typer(overrides.overrides, name="overrides")
cli.command()(simulate.simulate)
cli.command()(decisions.export)
cli.command()(decisions.prune)
cli.command()(decisions.deliver)


def main() -> None:
    try:
        cli()
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except ModuleNotFoundError as error:
        if error.name not in TRAINING_LIBRARIES:
            raise
        sys.exit(f'error: this command needs {error.name}; install the extra with: pip install ".[train]"')
