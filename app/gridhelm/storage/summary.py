"""Cost and energy over time, the same at any call rate."""

from collections.abc import Sequence
from typing import Any, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, Field

from gridhelm.assets import COST_PARTS, ENERGIES
from gridhelm.plant.decision import Costs
from gridhelm.storage import one_offs
from gridhelm.storage.held import (
    LONGEST_HELD_MS,
    SINCE_MS,
    SITE,
    UNTIL_MS,
    VALID_MS,
    bound,
    cost_part,
    greatest,
    held_decisions,
)
from gridhelm.storage.peaks import Peaks
from gridhelm.storage.queries import Row, within
from gridhelm.storage.tables import MS_PER_HOUR, decisions

ACCRUING_COSTS = [part.name for part in COST_PARTS if part.accrues]
READ = (
    *("status", "start_cost", "import_price", "export_price", "load_kw", "pv_used_kw", "curtailed_kw"),
    *("generator_kw", "battery_kw", "grid_kw", "metered_kw", "missed_kwh", "unbalance_kw"),
    *(f"{energy.name}_kw" for energy in ENERGIES),
)

_column = decisions.c


class Metered(BaseModel):
    """The grid meter beside the decisions, over the time for which the EMS sent it."""

    hours: float
    import_kwh: float
    export_kwh: float
    grid_cost: float
    decided_import_kwh: float
    decided_export_kwh: float
    decided_grid_cost: float


class Totals(BaseModel):
    """What was decided, but for `metered` and `paid`."""

    hours: float = Field(0, description="For which a decision was in force")
    decisions: int = 0
    fallbacks: int = Field(0, description="Decisions that the plain rule made")
    cost: float = Field(0, description="The sum of `costs`, in the site's currency")
    paid: float = Field(0, description="Money: `cost` without penalties, and with the grid as metered")
    penalties: float = Field(0, description="The part of `cost` that prices failures, and that nobody pays")
    start_cost: float = Field(0, description="The part of `cost` that generator starts make up")
    costs: Costs = Costs()
    load_kwh: float = Field(0, description="Without the flexible loads and the heat stores")
    flexible_kwh: float = Field(0, description="Given to jobs")
    heat_kwh: float = Field(0, description="Drawn by the heat stores' units")
    missed_kwh: float = Field(0, description="Still owed to jobs at their deadlines")
    missed_jobs: int = 0
    pv_kwh: float = Field(0, description="Used")
    curtailed_kwh: float = 0
    generator_kwh: float = 0
    discharge_kwh: float = Field(0, description="Of all batteries taken as one")
    charge_kwh: float = 0
    import_kwh: float = 0
    export_kwh: float = 0
    unserved_kwh: float = Field(0, description="Unbalance above 0")
    surplus_kwh: float = Field(0, description="Unbalance below 0")
    metered: Metered | None = Field(None, description="Null unless requests had `grid.power_kw`")


def counted_until_ms(connection: sa.Connection, site: str, since_ms: int, until_ms: int, now_ms: int) -> int:
    """The period's end, but a decision under way counts only up to now."""
    if since_ms - LONGEST_HELD_MS < now_ms < until_ms:
        latest = _latest(connection, site, until_ms)
        # Its stamp may be a little ahead, by the EMS's clock. One far ahead is a replay, and counts whole.
        if latest and latest.time_ms < now_ms + LONGEST_HELD_MS:
            return max(now_ms, int(latest.time_ms) + 1)
    return until_ms


def totals(
    connection: sa.Connection, site: str, since_ms: int, until_ms: int, peaks: Peaks | None = None
) -> Totals:
    """Decisions that reach over either end count with the part within."""
    if until_ms <= since_ms:
        return Totals()
    period = site, since_ms, until_ms
    billed = (peaks or Peaks(*period)).between(connection, since_ms, until_ms)
    sums = connection.execute(_SUMS, bound(*period)).one()._asdict()
    misses = one_offs.misses(connection, *period) if sums["has_misses"] else []
    costs = Costs(
        **{name: sums[f"{name}_cost"] for name in (*ACCRUING_COSTS, "grid")},
        starts=one_offs.start_cost(connection, *period) if sums["has_starts"] else 0,
        demand=sum(peak.added_cost for peak in billed),
        missed_jobs=sum(miss.cost for miss in misses),
    )
    metered = {name: sums[f"metered_{name}"] for name in Metered.model_fields}
    return Totals(
        **{name: sums[name] for name in Totals.model_fields.keys() & sums},
        cost=costs.total,
        paid=costs.paid + metered["grid_cost"] - metered["decided_grid_cost"],
        penalties=costs.penalties,
        start_cost=costs.starts,
        costs=costs,
        missed_kwh=sum(miss.energy_kwh for miss in misses),
        missed_jobs=len(misses),
        metered=Metered(**metered) if metered["hours"] else None,
    )


Figures = TypeVar("Figures", bound=BaseModel)


def add_up(kind: type[Figures], parts: Sequence[Figures]) -> Figures:
    """Field by field, and so too the figures nested in them."""
    sums: dict[str, object] = {}
    for name in kind.model_fields:
        if values := [value for part in parts if (value := getattr(part, name)) is not None]:
            sums[name] = add_up(type(values[0]), values) if isinstance(values[0], BaseModel) else sum(values)
    return kind.model_validate(sums)


def last_end_ms(connection: sa.Connection, site: str, before_ms: int | None = None) -> int | None:
    """Until when the site's latest decision is valid."""
    latest = _latest(connection, site, before_ms)
    return None if latest is None else int(latest.end_ms)


def _latest(connection: sa.Connection, site: str, before_ms: int | None) -> Row | None:
    query = sa.select(_column.time_ms, (_column.time_ms + VALID_MS).label("end_ms"))
    query = query.where(*within(site, None, before_ms)).order_by(_column.time_ms.desc(), _column.seq.desc())
    return connection.execute(query.limit(1)).first()


def _sums() -> sa.Select[*tuple[Any, ...]]:
    """Built once, which takes longer than to run it for a day."""
    of = held_decisions(
        SITE,
        SINCE_MS,
        UNTIL_MS,
        *(_column[name] for name in READ),
        *map(cost_part, ACCRUING_COSTS),
    ).c
    valid_ms = sa.cast(of.valid_until_ms - of.time_ms, sa.Double)

    def exchange(prefix: str, grid_kw: sa.ColumnElement[float]) -> dict[str, sa.ColumnElement[float]]:
        return {
            f"{prefix}import_kwh": greatest(grid_kw, 0.0),
            f"{prefix}export_kwh": greatest(-grid_kw, 0.0),
            f"{prefix}grid_cost": grid_kw * sa.case((grid_kw > 0, of.import_price), else_=of.export_price),
        }

    per_hour = {
        "hours": sa.literal(1.0),
        **{f"{name}_cost": of[f"{name}_cost"] * MS_PER_HOUR / valid_ms for name in ACCRUING_COSTS},
        "load_kwh": of.load_kw,
        **{f"{energy.name}_kwh": of[f"{energy.name}_kw"] for energy in ENERGIES},
        "pv_kwh": of.pv_used_kw,
        "curtailed_kwh": of.curtailed_kw,
        "generator_kwh": of.generator_kw,
        "discharge_kwh": greatest(of.battery_kw, 0.0),
        "charge_kwh": greatest(-of.battery_kw, 0.0),
        "unserved_kwh": greatest(of.unbalance_kw, 0.0),
        "surplus_kwh": greatest(-of.unbalance_kw, 0.0),
        **exchange("", of.grid_kw),
    }
    metered_per_hour = {
        "metered_hours": sa.literal(1.0),
        **exchange("metered_", of.metered_kw),
        **exchange("metered_decided_", of.grid_kw),
    }
    is_metered, made_within = of.metered_kw.is_not(None), of.time_ms >= SINCE_MS
    sums = {name: sa.func.sum(rate * of.held_ms) for name, rate in per_hour.items()} | {
        name: sa.func.sum(rate * of.held_ms).filter(is_metered) for name, rate in metered_per_hour.items()
    }
    counts = {
        "decisions": made_within,
        "fallbacks": made_within & (of.status == "fallback"),
        "has_starts": made_within & (of.start_cost > 0),
        "has_misses": of.missed_kwh > 0,
    }
    return sa.select(
        *((sa.func.coalesce(total, 0.0) / MS_PER_HOUR).label(name) for name, total in sums.items()),
        *(sa.func.count().filter(condition).label(name) for name, condition in counts.items()),
    ).where(of.end_ms > SINCE_MS)


_SUMS = _sums()
