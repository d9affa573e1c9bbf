"""Commands that run the service, or repeat what it did."""

import os
from pathlib import Path
from typing import Annotated

import typer

BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")

ServedRegistry = Annotated[
    Path | None, typer.Option("--registry", help="Folder of sites and models. Default: the bundled demo.")
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(
        "--database-url",
        help="sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME. Default: a file in the data folder.",
    ),
]


def serve(
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
    host: Annotated[
        str | None, typer.Option(help="Default: 127.0.0.1. Others need GRIDHELM_API_KEYS.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Default: 8000.")] = None,
    workers: Annotated[
        int | None, typer.Option(help="Processes that answer, each on a core. Default: 1.")
    ] = None,
) -> None:
    """Answer POST /dispatch for every site in a registry."""
    # Before NumPy loads. A solve's arrays are small, and on a busy machine threads only wait for each other.
    os.environ.update(dict.fromkeys(BLAS_THREADS, "1"))
    from gridhelm.api import server
    from gridhelm.runtime.settings import load_settings

    server.serve(
        load_settings(registry=registry, database_url=database_url, host=host, port=port, workers=workers)
    )


def replay(
    decision_id: Annotated[str, typer.Argument(metavar="ID", help="The id of a stored decision.")],
    registry: ServedRegistry = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Solve a stored decision again. Exits with 1 if the set-points differ."""
    from gridhelm.runtime.replay import replay as solve_again
    from gridhelm.runtime.settings import load_settings

    stored, points = solve_again(load_settings(registry=registry, database_url=database_url), decision_id)
    model = stored.model_version or "none"
    print(f"{stored.site} at {stored.valid_from.isoformat()}: {stored.status}, model {model}")
    width = max(len(point.name) for point in points)
    print(f"{'kW':<{width}} {'stored':>12} {'replayed':>12}")
    for point in points:
        powers = ("off" if kw is None else f"{kw:.4f}" for kw in (point.stored_kw, point.replayed_kw))
        print(f"{point.name:<{width}}", *(f"{power:>12}" for power in powers))
    if all(point.same for point in points):
        print("The set-points are the same.")
        return
    cut_short = " The first solve was cut short by its deadline." if stored.status == "time_limit" else ""
    print(f"The set-points differ.{cut_short}")
    raise typer.Exit(1)
