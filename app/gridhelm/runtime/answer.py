"""What POST /dispatch answers."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from gridhelm.assets import KINDS, kinds_of
from gridhelm.assets.battery import BatterySetPoint
from gridhelm.assets.flexible_load import LoadSetPoint
from gridhelm.assets.heat.store import HeatSetPoint
from gridhelm.assets.kind import Decided, Fields
from gridhelm.dispatch.dispatcher import Dispatch
from gridhelm.dispatch.order import GridBand
from gridhelm.dispatch.standing import Status
from gridhelm.plant.decision import Costs, Decision, GeneratorSetPoint, Notice
from gridhelm.plant.limits import step_limits
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site import Site
from gridhelm.plant.state import State
from gridhelm.plant.telemetry import ANY_POWER, read_state
from gridhelm.runtime.fleet import ServedSite
from gridhelm.runtime.override import Override, joined


class DemandMeter(BaseModel):
    """What a decision was made against: as the request has it, or else as the service worked it out."""

    peak_kw: dict[str, float] = Field(description="By demand charge: its peak so far in this period")
    interval_kwh: float = Field(description="Imported since the running meter interval began")
    day_peaks_kw: dict[str, list[float]] = Field(
        default_factory=dict, description="By charge on a mean of days: today's, then the highest before it"
    )
    month_peaks_kw: dict[str, list[float]] = Field(
        default_factory=dict, description="By charge with a ratchet: this month's, then those before it"
    )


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
    heat_stores: dict[str, HeatSetPoint] = Field(default_factory=dict)
    grid_kw: float = Field(description="Expected, not commanded, kW. Positive imports, negative exports")
    grid_band: GridBand | None = Field(None, description="The standing order; null off the grid")
    follower: str | None = Field(None, description="Off the grid, the unit that takes up what load and PV do")
    demand_meter: DemandMeter | None = Field(None, description="Null for a site without demand charges")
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
    overrides: list[Override] = Field(default_factory=list, description="They joined `limits_ahead`")


def decided_state(site: Site, request: DispatchRequest, answer: Answer) -> State:
    """The state that an answer was made for, again."""
    request = joined(request, answer.overrides)
    state = read_state(site, request, ANY_POWER).covering(answer.valid_from, answer.valid_until)
    if answer.demand_meter is None:
        return state
    return state.model_copy(update={"grid": state.grid.model_copy(update=dict(answer.demand_meter))})


def decision_in(site: Site, state: State, answer: object) -> Decision:
    """The set-points of an answer, or of anything with its fields."""
    fields: Fields = {}
    for kind in kinds_of(site):
        fields |= kind.decide(site, state, kind.answered(site, answer))
    return Decision(**fields)


def build_answer(
    decision_id: str | None,
    served: ServedSite,
    state: State,
    dispatch: Dispatch,
    notices: list[Notice],
    overrides: Sequence[Override] = (),
) -> Answer:
    decision, outcome = dispatch.decision, dispatch.outcome
    # The dispatcher's own copy of the site, for which the limits have just been worked out.
    site = served.dispatcher.site
    limits = step_limits(site, state)
    case = Decided(
        site, state, limits, decision, outcome.after, outcome.unbalance_kw, dispatch.standing.notes
    )
    assets = {name: value for kind in KINDS for name, value in kind.answer(case).items()}
    for name, point in assets["batteries"].items():
        point.mode, point.value_per_kwh = dispatch.order.modes[name], dispatch.value_per_kwh.get(name)
    meter = DemandMeter.model_validate(state.grid, from_attributes=True)
    return Answer(
        id=decision_id,
        site=served.name,
        model_version=served.version,
        status=dispatch.status,
        valid_from=state.time,
        valid_until=outcome.after.time,
        grid_band=dispatch.order.grid_band,
        follower=dispatch.order.follower,
        demand_meter=meter if served.site.demand_charges else None,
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
        overrides=list(overrides),
        **assets,
    )
