"""A site's decisions over time, as few enough points to draw."""

from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa
from pydantic import BaseModel, Field
from pydantic_core import from_json

from gridhelm.assets import ENERGIES, Kind
from gridhelm.storage.held import greatest, held_decisions, least
from gridhelm.storage.periods import local_days
from gridhelm.storage.tables import MS_PER_DAY, MS_PER_HOUR, MS_PER_MINUTE, decisions

MOST_POINTS = 750
# Nothing between 3 hours and a day: such means only flicker between day and night.
WIDTHS_MS = (
    *(seconds * 1000 for seconds in (1, 5, 15)),
    *(minutes * MS_PER_MINUTE for minutes in (1, 5, 15, 30)),
    *(hours * MS_PER_HOUR for hours in (1, 2, 3)),
    MS_PER_DAY,
)
LONGEST_PERIOD_DAYS = 400
OF_KINDS = [f"{energy.name}_kw" for energy in ENERGIES]
READ = (
    *OF_KINDS,
    *("load_kw", "pv_used_kw", "generator_kw", "battery_kw", "grid_kw", "metered_kw"),
    *("unbalance_kw", "soc", "import_price", "export_price", "grid_available"),
)


class Point(BaseModel):
    """The decisions that begin in one interval. Each counts in a mean for as long as it stood."""

    start_ms: int = Field(description="When the first begins, in Unix milliseconds")
    end_ms: int = Field(description="When the last ends")
    decisions: int
    load_kw: float
    flexible_kw: float
    heat_kw: float
    pv_kw: float = Field(description="Used")
    generator_kw: float
    discharge_kw: float
    charge_kw: float
    import_kw: float
    export_kw: float
    metered_kw: float | None = Field(description="The grid meter, where it was sent; positive imports")
    unserved_kw: float
    surplus_kw: float
    peak_unserved_kw: float = Field(description="The most of any one decision, however briefly it stood")
    peak_surplus_kw: float
    soc: float | None = Field(description="As measured, of all batteries taken as one")
    import_price: float
    export_price: float
    outage_since_ms: int | None = Field(description="When the first decision without the grid begins")
    outage_until_ms: int | None = Field(description="When the last of those ends")
    units: dict[str, dict[str, dict[str, float | None]]] = Field(
        default_factory=dict, description="By kind and name: levels in the answer of one of the decisions"
    )

    @property
    def peak_unbalance_kw(self) -> float:
        return max(self.peak_unserved_kw, self.peak_surplus_kw)


class Unbalance(BaseModel):
    id: str = Field(description="Of the decision")
    time_ms: int
    unbalance_kw: float


def width_for(period_ms: int) -> int:
    return next(width_ms for width_ms in WIDTHS_MS if period_ms <= MOST_POINTS * width_ms)


def points(
    connection: sa.Connection,
    site: str,
    zone: ZoneInfo,
    since_ms: int,
    until_ms: int,
    kinds: Sequence[Kind] = (),
) -> list[Point]:
    """Oldest first. Where no decision stood there is no point. `kinds` are those whose units are wanted."""
    held = held_decisions(site, since_ms, until_ms, *(decisions.c[name] for name in READ))
    of, levels = held.c, _levels(held)
    start_ms, end_ms, weight = greatest(of.time_ms, since_ms), least(of.end_ms, until_ms), of.held_ms
    query = (
        sa.select(
            sa.func.min(start_ms).label("start_ms"),
            sa.func.max(end_ms).label("end_ms"),
            sa.func.count().label("decisions"),
            sa.func.min(of.seq).label("seq"),
            sa.func.min(start_ms).filter(~of.grid_available).label("outage_since_ms"),
            sa.func.max(end_ms).filter(~of.grid_available).label("outage_until_ms"),
            sa.func.max(levels["unserved_kw"]).label("peak_unserved_kw"),
            sa.func.max(levels["surplus_kw"]).label("peak_surplus_kw"),
            *(
                (sa.func.sum(each * weight) / sa.func.sum(weight).filter(each.is_not(None))).label(each.name)
                for each in (of.soc, of.metered_kw)
            ),
            *(
                (sa.func.sum(each * weight) / sa.func.sum(weight)).label(name)
                for name, each in levels.items()
            ),
        )
        .where(of.end_ms > since_ms)
        .group_by(_interval(start_ms, zone, since_ms, until_ms))
    )
    found = {row.seq: Point.model_validate(row._asdict()) for row in connection.execute(query)}
    if charted := [kind for kind in kinds if kind.charted]:
        answers = sa.select(decisions.c.seq, decisions.c.answer).where(decisions.c.seq.in_(found))
        for seq, answer in connection.execute(answers):
            found[seq].units = _units(from_json(answer), charted)
    return sorted(found.values(), key=lambda point: point.start_ms)


def _units(answer: dict[str, Any], kinds: Sequence[Kind]) -> dict[str, Any]:
    return {
        kind.key: {
            name: {field: unit[field] for field in kind.charted}
            for name, unit in answer.get(kind.key, {}).items()
        }
        for kind in kinds
    }


def worst_unbalance(connection: sa.Connection, site: str, point: Point) -> Unbalance:
    """The decision behind a point's peak."""
    held = held_decisions(site, point.start_ms, point.end_ms, decisions.c.unbalance_kw)
    query = (
        sa.select(decisions.c.id, held.c.time_ms, held.c.unbalance_kw)
        .join_from(held, decisions, held.c.seq == decisions.c.seq)
        .where(held.c.end_ms > point.start_ms)
        .order_by(sa.func.abs(held.c.unbalance_kw).desc(), held.c.time_ms)
        .limit(1)
    )
    return Unbalance.model_validate(connection.execute(query).one()._asdict())


def _interval(
    time_ms: sa.ColumnElement[int], zone: ZoneInfo, since_ms: int, until_ms: int
) -> sa.ColumnElement[int]:
    """The number of the interval that a time falls in. Intervals of a day are the site's own days."""
    width_ms = width_for(until_ms - since_ms)
    elapsed_ms = time_ms - since_ms
    if width_ms == MS_PER_DAY:
        # Make each day 24 hours long, by a jump at its middle: the first, and those when the clocks change.
        for day in local_days(zone, since_ms, until_ms):
            if short_ms := MS_PER_DAY - (day.until_ms - day.since_ms):
                elapsed_ms += sa.case((time_ms >= (day.since_ms + day.until_ms) // 2, short_ms), else_=0)
    return elapsed_ms // width_ms


def _levels(held: sa.Subquery) -> dict[str, sa.ColumnElement[float]]:
    """Each direction of a flow apart, or a mean would let a surplus cancel unserved load."""
    of = held.c
    two_way = {
        ("discharge_kw", "charge_kw"): of.battery_kw,
        ("import_kw", "export_kw"): of.grid_kw,
        ("unserved_kw", "surplus_kw"): of.unbalance_kw,
    }
    levels: dict[str, sa.ColumnElement[float]] = {
        name: of[name] for name in ("load_kw", "generator_kw", "import_price", "export_price")
    }
    for (above, below), power_kw in two_way.items():
        levels[above] = sa.case((power_kw > 0, power_kw), else_=0.0)
        levels[below] = sa.case((power_kw < 0, -power_kw), else_=0.0)
    return levels | {"pv_kw": of.pv_used_kw} | {name: sa.func.coalesce(of[name], 0.0) for name in OF_KINDS}
