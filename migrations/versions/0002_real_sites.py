"""Each decision's own validity and costs by name; meters, jobs and peaks; forecasts stored once.

Columns are only added, and may be null. That rewrites no row, so it is as quick on any size of table.
"""

import sqlalchemy as sa
from alembic import op

revision = "gridhelm_0002"
down_revision = "gridhelm_0001"

FIGURES = "fuel_cost wear_cost unbalance_cost metered_kw flexible_kw missed_kwh"


def upgrade() -> None:
    op.add_column("decisions", sa.Column("valid_ms", sa.Integer))
    op.add_column("decisions", sa.Column("grid_available", sa.Boolean))
    for name in FIGURES.split():
        op.add_column("decisions", sa.Column(name, sa.Double))
    for name in ("forecast_hash", "peaks", "demand"):
        op.add_column("decisions", sa.Column(name, sa.Text))
    op.create_table(
        "forecasts",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("day_ms", sa.BigInteger, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "demand_checkpoints",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("time_ms", sa.BigInteger, nullable=False),
        sa.Column("demand", sa.Text, nullable=False),
    )
