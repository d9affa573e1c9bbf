"""Decisions, and the sites as they were when each was made."""

import sqlalchemy as sa
from alembic import op

revision = "gridhelm_0001"
down_revision = None

FIGURES = (
    "load_kw pv_kw import_price export_price generator_kw battery_kw grid_kw pv_used_kw curtailed_kw "
    "unbalance_kw cost start_cost solve_ms"
)


def upgrade() -> None:
    op.create_table(
        "site_snapshots",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("definition", sa.Text, nullable=False),
    )
    # Long values come last: SQLite reads a row from its start.
    op.create_table(
        "decisions",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("time_ms", "created_ms")),
        *(sa.Column(name, sa.Double, nullable=False) for name in FIGURES.split()),
        sa.Column("soc", sa.Double),
        sa.Column("step_minutes", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("pv_capped", "in_profile")),
        *(
            sa.Column(name, sa.Text, nullable=False)
            for name in ("id", "site", "status", "replica", "site_hash")
        ),
        *(sa.Column(name, sa.Text) for name in ("model_version", "idempotency_key", "request_hash")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("answer", "request")),
        sa.Column("context", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("decisions_by_id", "decisions", ["id"], unique=True)
    op.create_index("decisions_by_site_and_time", "decisions", ["site", "time_ms", "seq"])
    all_sites = sa.text("step_minutes > 0")
    op.create_index(
        "decisions_by_time",
        "decisions",
        ["time_ms", "seq"],
        sqlite_where=all_sites,
        postgresql_where=all_sites,
    )
    op.create_index(
        "decisions_in_profile",
        "decisions",
        ["site", "time_ms"],
        sqlite_where=sa.text("in_profile = 1"),
        postgresql_where=sa.text("in_profile"),
    )
    keyed = sa.text("idempotency_key IS NOT NULL")
    op.create_index(
        "decisions_by_idempotency_key",
        "decisions",
        ["site", "idempotency_key"],
        unique=True,
        sqlite_where=keyed,
        postgresql_where=keyed,
    )
