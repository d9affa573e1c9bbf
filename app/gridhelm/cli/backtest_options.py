"""Options that `backtest`, `payback` and `simulate` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gridhelm.errors import InputError

if TYPE_CHECKING:
    from gridhelm_training.ems import Ems

READINGS = "Readings"


def _period(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Period, in the site's time")


HistoryFile = Annotated[Path, Argument(metavar="HISTORY.csv", help="A plain history.")]
WorkerCount = Annotated[int | None, Option(min=1, help="Processes to use. Default: one a core.")]
Since = Annotated[str | None, _period("DATE", "The first day, or a time.")]
Until = Annotated[str | None, _period("DATE", "The last day, or a time to stop at.")]
Days = Annotated[str | None, _period("LIST", "Days of the month, such as 21-31.")]
Months = Annotated[str | None, _period("LIST", "Months, such as 1,3,5-8.")]
Exact = Annotated[
    bool,
    Option(
        "--exact-readings/--realistic-readings",
        help="Realistic ones are one call old and noisy, with SOC in whole percent.",
        rich_help_panel=READINGS,
    ),
]
Calls = Annotated[
    int | None,
    Option(help="Calls a step. Default: 3, or 1 with exact readings.", rich_help_panel=READINGS),
]
ReadingNoise = Annotated[
    float | None,
    Option(metavar="SHARE", help="Of realistic load and PV. Default: 0.04.", rich_help_panel=READINGS),
]
Seed = Annotated[int, Option(min=0, help="Of all noise.", rich_help_panel=READINGS)]


def chosen_ems(exact: bool, calls: int | None, noise: float | None, seed: int) -> "Ems":
    from dataclasses import replace

    from gridhelm_training.ems import EXACT, REALISTIC

    if exact and noise:
        raise InputError("--reading-noise needs --realistic-readings")
    usual = EXACT if exact else REALISTIC
    return replace(
        usual,
        calls_per_step=usual.calls_per_step if calls is None else calls,
        noise=usual.noise if noise is None else noise,
        seed=seed,
    )


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the run, which may take hours."""
    taken = {path.resolve() for path in filter(None, inputs)}
    for path in filter(None, outputs):
        target = path.resolve()
        if target in taken:
            raise InputError(f"{path} is named twice; writing it would destroy the other file")
        if not target.parent.is_dir() or (target.exists() and not target.is_file()):
            raise InputError(f"{path} cannot be written: name a plain file in a folder that exists")
        taken.add(target)
