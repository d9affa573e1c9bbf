"""What POST /dispatch answers."""

from datetime import datetime

from pydantic import BaseModel, Field

from gridhelm.assets import KINDS
from gridhelm.assets.battery import BatterySetPoint
from gridhelm.assets.flexible_load import LoadSetPoint
from gridhelm.assets.kind import Decided
from gridhelm.dispatch.dispatcher import Dispatch, Status
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.plant.decision import Costs, GeneratorSetPoint, Notice
from gridhelm.plant.limits import step_limits
from gridhelm.plant.state import State
from gridhelm.runtime.fleet import ServedSite


class Answer(BaseModel):
    """Set-points from `valid_from` to the end of that step. Positive power feeds the bus."""

    id: str | None = Field(description="Null in a dry run")
    site: str
    model_version: str | None = Field(description="Null while the site has no model that fits it")
    status: Status = Field(
        description="`time_limit` is feasible but not proved best; in `fallback` a rule decided"
    )
    valid_from: datetime
    valid_until: datetime
    generators: dict[str, GeneratorSetPoint]
    batteries: dict[str, BatterySetPoint]
    flexible_loads: dict[str, LoadSetPoint] = Field(default_factory=dict)
    grid_kw: float = Field(description="Expected, not commanded, kW. Positive imports, negative exports")
    grid_band: GridBand | None = Field(None, description="The standing order; null off the grid")
    follower: str | None = Field(None, description="Off the grid, the unit that takes up what load and PV do")
    pv_kw: float = Field(description="Renewable power used, kW")
    pv_limit_kw: float | None = Field(description="Cap to send to the inverters, kW; null for none")
    curtailed_kw: float
    unbalance_kw: float = Field(description="Above 0 is unserved load, below 0 a surplus, kW")
    reserve_miss_kw: float = Field(description="How far spare power falls short of the site's reserve, kW")
    cost: float = Field(
        description="The true cost until `valid_until`, unbalance included, in the site's currency"
    )
    costs: Costs
    warnings: list[Notice]

    @property
    def order(self) -> Order:
        return Order(
            battery_kw={name: point.power_kw for name, point in self.batteries.items()},
            modes={name: point.mode for name, point in self.batteries.items() if point.mode},
            grid_band=self.grid_band,
            follower=self.follower,
            valid_from=self.valid_from,
        )


def build_answer(
    decision_id: str | None,
    served: ServedSite,
    state: State,
    dispatch: Dispatch,
    notices: list[Notice],
) -> Answer:
    decision, outcome = dispatch.decision, dispatch.outcome
    parts = [kind.answer(served.site, state, decision, outcome.after) for kind in KINDS]
    assets = {name: value for part in parts for name, value in part.items()}
    for name, point in assets["batteries"].items():
        point.mode, point.value_per_kwh = dispatch.order.modes[name], dispatch.value_per_kwh.get(name)
    limits = step_limits(served.site, state)
    case = Decided(served.site, state, limits, decision, outcome.after, outcome.unbalance_kw)
    return Answer(
        id=decision_id,
        site=served.name,
        model_version=served.version,
        status=dispatch.status,
        valid_from=state.time,
        valid_until=outcome.after.time,
        grid_band=dispatch.order.grid_band,
        follower=dispatch.order.follower,
        pv_limit_kw=dispatch.pv_limit_kw,
        curtailed_kw=outcome.curtailed_kw,
        unbalance_kw=outcome.unbalance_kw,
        reserve_miss_kw=outcome.reserve_miss_kw,
        cost=outcome.costs.total,
        costs=outcome.costs,
        warnings=[
            *dispatch.warnings,
            *(each for kind in limits.kinds for each in kind.warnings(case)),
            *notices,
        ],
        **assets,
    )
