"""Overrides, the saving's baseline, and each day's import by the minute in place of a running count.

No decision is rewritten. Their days are only marked, and the service counts them in the background.
"""

import json
import zlib
from typing import Any

import numpy as np
import safetensors.numpy
import sqlalchemy as sa
from alembic import op

revision = "gridhelm_0003"
down_revision = "gridhelm_0002"

MINUTE_MS, DAY_MS, DAY_MINUTES = 60_000, 86_400_000, 1440
REACH_MS = 62 * MINUTE_MS


def upgrade() -> None:
    op.add_column("decisions", sa.Column("jobs_key", sa.BigInteger))
    for name in ("noted", "jobs", "standing"):
        op.add_column("decisions", sa.Column(name, sa.Text))
    for name in ("heat_kw", "discomfort_cost", "demand_response_cost"):
        op.add_column("decisions", sa.Column(name, sa.Double))
    op.create_table(
        "overrides",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("content", sa.Text, nullable=False),
        sa.Column("set_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "baseline_spans",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("since_ms", sa.BigInteger, primary_key=True),
        sa.Column("until_ms", sa.BigInteger, nullable=False),
        sa.Column("accounts", sa.Text, nullable=False),
        sa.Column("shadow", sa.Text, nullable=False),
    )
    days = op.create_table(
        "meter_days",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("day_ms", sa.BigInteger, primary_key=True),
        sa.Column("checksum", sa.BigInteger, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.Column("pruned_until_ms", sa.BigInteger),
    )
    marks = op.create_table(
        "meter_marks",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("site", sa.Text, nullable=False),
        sa.Column("day_ms", sa.BigInteger, nullable=False),
        sa.Column("since_ms", sa.BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("meter_marks_by_day", "meter_marks", ["site", "day_ms", "since_ms"])
    checkpoints = op.get_bind().execute(sa.text("SELECT site, demand FROM demand_checkpoints")).all()
    op.bulk_insert(days, [day for site, count in checkpoints for day in _days_of(site, json.loads(count))])
    op.drop_table("demand_checkpoints")
    op.bulk_insert(
        marks, [{"site": site, "day_ms": day_ms, "since_ms": day_ms} for site, day_ms in _reached()]
    )


def _reached() -> list[tuple[str, int]]:
    """Each site's days that its decisions bear on."""
    midnight = f"time_ms - (time_ms % {DAY_MS} + {DAY_MS}) % {DAY_MS}"
    query = sa.text(f"SELECT site, min(time_ms), max(time_ms) FROM decisions GROUP BY site, {midnight}")
    return sorted(
        {
            (site, day_ms)
            for site, first_ms, last_ms in op.get_bind().execute(query)
            for day_ms in range((first_ms - REACH_MS) // DAY_MS * DAY_MS, last_ms + REACH_MS, DAY_MS)
        }
    )


def _days_of(site: str, count: dict[str, Any]) -> list[dict[str, object]]:
    """The count of a site's last pruned decision: its peaks as if they had been sent, and its import."""
    time_ms, until_ms = count["time_ms"], count["until_ms"]
    following = sa.text("SELECT min(time_ms) FROM decisions WHERE site = :site AND time_ms > :time_ms")
    until_ms = min(until_ms, op.get_bind().scalar(following, {"site": site, "time_ms": time_ms}) or until_ms)
    until_ms += -until_ms % MINUTE_MS
    import_kw = count.get("measured_kw", 0.0 if count.get("is_doubted") else count.get("decided_kw", 0.0))
    days: list[dict[str, object]] = []
    for day_ms in range(time_ms // DAY_MS * DAY_MS, until_ms, DAY_MS):
        edges_ms = day_ms + MINUTE_MS * np.arange(DAY_MINUTES + 1)
        hours, is_then = np.diff(edges_ms.clip(time_ms, until_ms)) / 3_600_000, np.diff(edges_ms > time_ms)
        arrays = {"import_kwh": import_kw * hours, "doubted_kw": np.zeros(DAY_MINUTES)}
        for name, (_, peak_kw) in count.get("peaks", {}).items():
            arrays[json.dumps({"name": name})] = np.where(is_then, peak_kw, np.nan)
        content = zlib.compress(safetensors.numpy.save(arrays))
        stored = {"content": content, "checksum": zlib.crc32(content), "pruned_until_ms": until_ms}
        days.append({"site": site, "day_ms": day_ms, **stored})
    return days
