"""The schema as it is today. Every change needs a revision in migrations/."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from gridhelm.storage.packing import PackedJson

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
MS_PER_MINUTE, MS_PER_HOUR, MS_PER_DAY = 60_000, 3_600_000, 86_400_000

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

forecasts = sa.Table(
    "forecasts",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("day_ms", sa.BigInteger, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

meter_days = sa.Table(
    "meter_days",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("day_ms", sa.BigInteger, primary_key=True),
    sa.Column("checksum", sa.BigInteger, nullable=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Column("pruned_until_ms", sa.BigInteger),
)
"""Each UTC day's `Minutes`. Those before `pruned_until_ms` can no longer be counted from decisions."""

meter_marks = sa.Table(
    "meter_marks",
    metadata,
    sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("site", sa.Text, nullable=False),
    sa.Column("day_ms", sa.BigInteger, nullable=False),
    sa.Column("since_ms", sa.BigInteger, nullable=False),
    sa.Index("meter_marks_by_day", "site", "day_ms", "since_ms"),
    sqlite_autoincrement=True,
)
"""Each says from when on a day's row in `meter_days` is out of date."""

baseline_spans = sa.Table(
    "baseline_spans",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("since_ms", sa.BigInteger, primary_key=True),
    sa.Column("until_ms", sa.BigInteger, nullable=False),
    sa.Column("accounts", sa.Text, nullable=False),
    sa.Column("shadow", sa.Text, nullable=False),
)

overrides = sa.Table(
    "overrides",
    metadata,
    sa.Column("site", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("set_ms", sa.BigInteger, nullable=False),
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
    sa.Column("request", PackedJson, nullable=False),
    sa.Column("answer", PackedJson, nullable=False),
    sa.Column("context", sa.LargeBinary, nullable=False),
    sa.Column("valid_ms", sa.Integer),
    sa.Column("grid_available", sa.Boolean),
    sa.Column("fuel_cost", sa.Double),
    sa.Column("wear_cost", sa.Double),
    sa.Column("unbalance_cost", sa.Double),
    sa.Column("metered_kw", sa.Double),
    sa.Column("flexible_kw", sa.Double),
    sa.Column("missed_kwh", sa.Double),
    sa.Column("forecast_hash", sa.Text),
    sa.Column("peaks", sa.Text),  # Only revision 0002 wrote it. To drop it would rewrite the table.
    sa.Column("demand", sa.Text),
    sa.Column("jobs_key", sa.BigInteger),
    sa.Column("noted", sa.Text),
    sa.Column("jobs", sa.Text),
    sa.Column("standing", PackedJson),
    sa.Column("heat_kw", sa.Double),
    sa.Column("discomfort_cost", sa.Double),
    sa.Column("demand_response_cost", sa.Double),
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
    """A stored decision. Powers are totals in kW, and positive power feeds the bus.

    A new field needs a default, which stands for it in the rows and spools of earlier releases.
    """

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
    """Of holding the decision for as long as it is valid."""
    start_cost: float
    """The part of `cost` that is paid once, however long the decision is held."""
    soc: float | None
    """Stored energy over capacity, of all batteries, as measured. None without a battery."""
    solve_ms: float
    in_profile: bool
    """Whether the recent days need this row: about one a minute does, at any call rate."""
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
    """The decision's grounds. With no `standing` it is of an earlier release, and a vector of float32."""
    valid_ms: int | None = None
    """For how long it is valid. None is a whole step."""
    grid_available: bool | None = None
    fuel_cost: float | None = None
    """This and the next two parts of `cost` accrue while the decision is held."""
    wear_cost: float | None = None
    unbalance_cost: float | None = None
    metered_kw: float | None = None
    """The grid meter, if the request has a likely one."""
    flexible_kw: float | None = None
    """Drawn by the flexible loads. None if none has a job."""
    missed_kwh: float | None = None
    """Still owed at the deadlines that fall while the decision is valid."""
    demand: str | None = None
    """What else the call says of the grid meter: see `meter_reading.noted`."""
    noted: str | None = None
    """JSON: by name, what later calls learn from besides the columns above. Only `in_profile`."""
    jobs: str | None = None
    """JSON: each open job as a `storage.calls.SentJob`. Only `in_profile`."""
    jobs_key: int | None = None
    """A checksum of their loads and deadlines, so that `jobs` need be read only where it changes."""
    standing: str | None = None
    """JSON of what it leaves to the next call."""
    heat_kw: float | None = None
    """Drawn by the heat stores' units. None on a site without any."""
    discomfort_cost: float | None = None
    demand_response_cost: float | None = None


@dataclass(frozen=True, slots=True)
class Receipt:
    """What an idempotency key was first used for."""

    request_hash: str | None
    answer: str


def to_ms(time: datetime) -> int:
    return (time - EPOCH) // MILLISECOND


def from_ms(time_ms: int) -> datetime:
    return EPOCH + time_ms * MILLISECOND
