"""What a site has sent, in bulk, to learn from."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa
from pydantic_core import from_json

from gridhelm.assets.local_time import DAYS_PER_YEAR
from gridhelm.plant.state import SERIES
from gridhelm.plant.telemetry import USUAL_YEARS
from gridhelm.storage.held import IN_ORDER, STEP_MS, held_decisions
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import MS_PER_DAY, decisions, site_snapshots

ROWS_PER_BATCH, REQUESTS_PER_BATCH = 20_000, 500
# Any other year comes from a clock that was not set.
USUAL_MS = [
    round((year - 1970) * DAYS_PER_YEAR) * MS_PER_DAY for year in (USUAL_YEARS.start, USUAL_YEARS.stop)
]


def held_readings(connection: sa.Connection, site: str) -> Iterator[Sequence[Row]]:
    """Batches of start, end, SERIES and whether the grid was there, as 1 or 0.

    Capped PV is null, and so is all about the grid from a time as an island. Times are cut to whole seconds,
    so that a reading replaces an earlier one of the same second.
    """
    read = (decisions.c[name] for name in (*SERIES, "pv_capped", "grid_available", "site_hash"))
    # A reading stands for up to a step, however soon its decision ended.
    of = held_decisions(site, USUAL_MS[0], USUAL_MS[1], *read, valid_ms=STEP_MS).c
    on_grid = of.site_hash.not_in(_islanded_hashes(connection))
    start_ms, end_ms = (each - each % 1000 for each in (of.time_ms, of.end_ms))
    query = sa.select(
        start_ms.label("start_ms"),
        end_ms,
        of.load_kw,
        sa.case((~of.pv_capped, of.pv_kw)),
        sa.case((on_grid, of.import_price)),
        sa.case((on_grid, of.export_price)),
        sa.case((on_grid, sa.cast(of.grid_available, sa.Integer))),
    ).where(end_ms > start_ms)
    return connection.execute(query.execution_options(yield_per=ROWS_PER_BATCH)).partitions()


def sent_jobs(connection: sa.Connection, site: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The `flexible_loads` of the site's requests, with their times: oldest first, about one a minute."""
    of = decisions.c
    query = sa.select(of.time_ms, sa.case((of.flexible_kw.is_not(None), of.request)).label("request"))
    query = query.where(of.in_profile, *within(site, USUAL_MS[0], USUAL_MS[1])).order_by(*IN_ORDER)
    rows = connection.execute(query.execution_options(yield_per=REQUESTS_PER_BATCH))
    for _, of_one_second in groupby(rows, lambda row: row.time_ms // 1000):
        *_, (time_ms, request) = of_one_second
        yield time_ms, from_json(request)["flexible_loads"] if request else {}


def noted_series(
    connection: sa.Connection, site: str, part_of_name: str
) -> Iterator[tuple[int, dict[str, float]]]:
    """What the calls that noted a series of such a name have noted, with their times, oldest first."""
    of = decisions.c
    query = sa.select(of.time_ms, of.noted).where(of.noted.contains(part_of_name, autoescape=True))
    query = query.where(*within(site, USUAL_MS[0], USUAL_MS[1])).order_by(*IN_ORDER)
    for time_ms, noted in connection.execute(query.execution_options(yield_per=ROWS_PER_BATCH)):
        yield time_ms, from_json(noted)


def _islanded_hashes(connection: sa.Connection) -> list[str]:
    snapshots = connection.execute(sa.select(site_snapshots))
    return [each.hash for each in snapshots if json.loads(each.definition).get("grid") is None]
