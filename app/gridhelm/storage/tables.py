"""The schema as it is today. Every change needs a revision in migrations/."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)

OF_ALL_SITES = sa.column("step_minutes") > sa.literal_column("0")
"""True of every row. Only a query that says so may use the index by time alone.

PostgreSQL would else walk that index for one busy site too, past all that others sent while it was silent.
"""

metadata = sa.MetaData()

site_snapshots = sa.Table(
    "site_snapshots",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("definition", sa.Text, nullable=False),
)

decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("time_ms", sa.BigInteger, nullable=False),
    sa.Column("created_ms", sa.BigInteger, nullable=False),
    sa.Column("step_minutes", sa.Integer, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("model_version", sa.Text),
    sa.Column("load_kw", sa.Double, nullable=False),
    sa.Column("pv_kw", sa.Double, nullable=False),
    sa.Column("pv_capped", sa.Boolean, nullable=False),
    sa.Column("import_price", sa.Double, nullable=False),
    sa.Column("export_price", sa.Double, nullable=False),
    sa.Column("generator_kw", sa.Double, nullable=False),
    sa.Column("battery_kw", sa.Double, nullable=False),
    sa.Column("grid_kw", sa.Double, nullable=False),
    sa.Column("pv_used_kw", sa.Double, nullable=False),
    sa.Column("curtailed_kw", sa.Double, nullable=False),
    sa.Column("unbalance_kw", sa.Double, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("start_cost", sa.Double, nullable=False),
    sa.Column("soc", sa.Double),
    sa.Column("solve_ms", sa.Double, nullable=False),
    sa.Column("in_profile", sa.Boolean, nullable=False),
    sa.Column("replica", sa.Text, nullable=False),
    sa.Column("site_hash", sa.Text, nullable=False),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("request_hash", sa.Text),
    sa.Column("request", sa.Text, nullable=False),
    sa.Column("answer", sa.Text, nullable=False),
    sa.Column("context", sa.LargeBinary, nullable=False),
    sa.Index("decisions_by_id", "id", unique=True),
    sa.Index("decisions_by_site_and_time", "site", "time_ms", "seq"),
    sa.Index("decisions_by_time", "time_ms", "seq", sqlite_where=OF_ALL_SITES, postgresql_where=OF_ALL_SITES),
    sa.Index(
        "decisions_in_profile",
        "site",
        "time_ms",
        sqlite_where=sa.text("in_profile = 1"),
        postgresql_where=sa.text("in_profile"),
    ),
    sa.Index(
        "decisions_by_idempotency_key",
        "site",
        "idempotency_key",
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    ),
    sqlite_autoincrement=True,
)


@dataclass(frozen=True)
class DecisionRow:
    """A decision to store. Powers are totals in kW, and positive power feeds the bus."""

    id: str
    site: str
    time_ms: int
    """The request's timestamp as Unix time: whole numbers group and compare alike in every database."""
    created_ms: int
    """The server's clock."""
    step_minutes: int
    status: str
    model_version: str | None
    load_kw: float
    pv_kw: float
    """As read: what was available, unless `pv_capped`."""
    pv_capped: bool
    import_price: float
    export_price: float
    generator_kw: float
    battery_kw: float
    grid_kw: float
    pv_used_kw: float
    curtailed_kw: float
    unbalance_kw: float
    cost: float
    """Of holding the decision for a whole step."""
    start_cost: float
    """The part of `cost` that is paid once, however long the decision is held."""
    soc: float | None
    """Stored energy over capacity, of all batteries, as measured. None without a battery."""
    solve_ms: float
    in_profile: bool
    """Whether the recent profile needs this row: about four a step do, at any call rate."""
    replica: str
    """The process that decided."""
    site_hash: str
    site_definition: str
    """The site as JSON. It is stored once, in `site_snapshots`."""
    idempotency_key: str | None
    request_hash: str | None
    request: str
    answer: str
    context: bytes
    """Little-endian float32."""


@dataclass(frozen=True, slots=True)
class Receipt:
    """What an idempotency key was first used for."""

    request_hash: str | None
    answer: str


def to_ms(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND


def from_ms(time_ms: int) -> datetime:
    return EPOCH + time_ms * MILLISECOND
