"""What a site has sent, in bulk, to learn from."""

import json
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from gridhelm.plant.state import SERIES
from gridhelm.plant.telemetry import USUAL_YEARS
from gridhelm.storage.held import STEP_MS, held_decisions
from gridhelm.storage.queries import Row
from gridhelm.storage.tables import MS_PER_DAY, decisions, site_snapshots

ROWS_PER_BATCH = 20_000
# Any other year comes from a clock that was not set.
USUAL_MS = [round((year - 1970) * 365.25) * MS_PER_DAY for year in (USUAL_YEARS.start, USUAL_YEARS.stop)]


def held_readings(connection: sa.Connection, site: str) -> Iterator[Sequence[Row]]:
    """Batches of start, end and SERIES. Capped PV is null, and so are prices from a time as an island."""
    read = (decisions.c[name] for name in (*SERIES, "pv_capped", "site_hash"))
    # A reading stands for up to a step, however soon its decision ended.
    of = held_decisions(site, USUAL_MS[0], USUAL_MS[1], *read, valid_ms=STEP_MS).c
    on_grid = of.site_hash.not_in(_islanded_hashes(connection))
    query = sa.select(
        of.time_ms,
        of.end_ms,
        of.load_kw,
        sa.case((~of.pv_capped, of.pv_kw)),
        sa.case((on_grid, of.import_price)),
        sa.case((on_grid, of.export_price)),
    )
    return connection.execute(query.execution_options(yield_per=ROWS_PER_BATCH)).partitions()


def _islanded_hashes(connection: sa.Connection) -> list[str]:
    snapshots = connection.execute(sa.select(site_snapshots))
    return [each.hash for each in snapshots if json.loads(each.definition).get("grid") is None]
