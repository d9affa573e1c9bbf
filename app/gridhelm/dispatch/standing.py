"""What a decision leaves to the next call, and when that stands.

Inverters wear on each write, and engines on each start. So an order stands until another is clearly better,
and inside a step it stands with no new look-ahead until there is news.
"""

import math
import zlib
from datetime import datetime
from typing import Literal, Self

import numpy as np
from pydantic import Field

from gridhelm.assets import kinds_of
from gridhelm.assets.demand_charge import import_ceilings_kw
from gridhelm.dispatch.arrays import Inputs, Notes
from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.dispatch.ordering import Stakes
from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.clock import step_start
from gridhelm.plant.decision import Decision, Outcome
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import TOLERANCE_KW
from gridhelm.plant.site import Site
from gridhelm.plant.state import Record, State

Status = Literal["optimal", "time_limit", "fallback"]

BATTERY_HOURS = 5e-4
"""A new order must gain what the batteries' full power is worth for this long, at the mean price."""
GENERATOR_HOURS = 0.05
"""A start or a stop must gain the unit's fuel at full power for this long."""
RECENT_SHARE_OF_A_STEP = 0.75
"""An order younger than this shows an EMS that calls inside steps."""
LOAD_MARGIN = 0.1
NEWS_SHARE_OF_POWER, NEWS_OF_A_LEVEL = 0.15, 0.05
"""It is news if the net load moves by this share of load and PV, or a level such as a SOC is so far off."""


class Course(Record):
    """What the last look-ahead went by, and where it expected the step to end."""

    news: int
    """A checksum of all that it was told, but for the measured powers and levels."""
    net_load_kw: float
    levels: list[float]
    order: Order
    stakes: Stakes

    @classmethod
    def of(cls, site: Site, state: State, news: int, after: State, order: Order, stakes: Stakes) -> Self:
        net_load_kw, levels = state.load_kw - state.pv_kw, _levels(site, after)
        return cls(news=news, net_load_kw=net_load_kw, levels=levels, order=order, stakes=stakes)


class Standing(Record):
    """It is stored as JSON, so a new field needs a default."""

    valid_from: datetime
    valid_until: datetime
    status: Status
    decision: Decision
    order: Order
    value_per_kwh: dict[str, float]
    notes: Notes = Field(default_factory=dict)
    course: Course | None = None
    """None where no look-ahead decided."""

    def fits(self, site: Site, state: State) -> bool:
        """Unless it ran out over a step ago, or was for other units."""
        return (
            self.valid_from <= state.time <= self.valid_until + site.step_length
            and self.decision.battery_kw.keys() == state.batteries.keys()
            and self.decision.generators.keys() == state.generators.keys()
        )


def news_checksum(site: Site, observation: Observation, state: State, origin: int) -> int:
    live = [kind.news(site, state) for kind in kinds_of(site)]
    told = repr((origin, live, state.import_price, state.export_price, state.limits_ahead, state.end(site)))
    return zlib.crc32(
        np.nan_to_num(observation.ahead, nan=-1).astype(np.float32).tobytes(), zlib.crc32(told.encode())
    )


def holds_its_course(
    site: Site, state: State, standing: Standing, followed: Decision, outcome: Outcome
) -> bool:
    """Whether the standing order, followed at these readings, does what the look-ahead meant."""
    course = standing.course
    if course is None or outcome.faults or outcome.unbalance_kw or outcome.reserve_miss_kw:
        return False
    moved_kw, levels = state.load_kw - state.pv_kw - course.net_load_kw, _levels(site, outcome.after)
    return (
        abs(moved_kw) <= NEWS_SHARE_OF_POWER * (abs(state.load_kw) + state.pv_kw)
        and all(abs(a - b) <= NEWS_OF_A_LEVEL for a, b in zip(levels, course.levels, strict=True))
        and not _raises_a_peak(site, state, standing, followed)
    )


def _levels(site: Site, state: State) -> list[float]:
    return [each for kind in kinds_of(site) for each in kind.levels(site, state)]


def _raises_a_peak(site: Site, state: State, standing: Standing, followed: Decision) -> bool:
    """Above the one that is billed, and above the one that the look-ahead chose."""
    if not site.demand_charges:
        return False
    ceilings_kw = import_ceilings_kw(site, state, max(standing.decision.grid_kw, 0.0))
    return followed.grid_kw > min(ceilings_kw.values(), default=math.inf) + TOLERANCE_KW


def generators_kept(
    site: Site, state: State, best: Decision, standing: Standing
) -> tuple[Inputs, float] | None:
    """Bounds that keep each generator on or off as it is, and the gain that is asked for switching."""
    was_on = [state.generators[generator.name].on for generator in site.generators]
    is_on = [best.generators[generator.name].on for generator in site.generators]
    if is_on == was_on or state.time - standing.valid_from >= RECENT_SHARE_OF_A_STEP * site.step_length:
        return None
    switched = [g for g, was, now in zip(site.generators, was_on, is_on, strict=True) if was != now]
    gain = GENERATOR_HOURS * sum(g.fuel_cost_per_hour(g.max_kw, state.generators[g.name]) for g in switched)
    if any(state.generators[g.name].on for g in switched):
        # A stop is for a step's first call, and only if the rest could carry a somewhat higher load.
        limits, more_kw = (
            step_limits(site, state),
            state.load_kw + LOAD_MARGIN * (state.load_kw + state.pv_kw),
        )
        short_kw, short_if_kept_kw = (
            least_unbalance_kw(limits, more_kw, dict(enumerate(on))) for on in (is_on, was_on)
        )
        if standing.valid_from >= step_start(site, state.time) or short_kw > short_if_kept_kw + TOLERANCE_KW:
            gain = math.inf
    return {"on.lower": was_on, "on.upper": was_on}, gain


def batteries_kept(
    site: Site, state: State, best: Decision, standing: Standing, mean_price: float
) -> tuple[Inputs, float] | None:
    """Bounds that keep the batteries where the standing order takes them, and the gain that is asked."""
    if not (site.batteries and standing.order.grid_band and state.grid.available):
        return None
    followed = follow(site, state, best, standing.order).battery_kw
    if all(abs(followed[name] - power_kw) <= TOLERANCE_KW for name, power_kw in best.battery_kw.items()):
        return None
    if not any(followed.values()) and sum(best.battery_kw.values()) > 0 and best.grid_kw >= -TOLERANCE_KW:
        # On a flat tariff no one step gains by covering the load, so a rest would stand for ever.
        return None
    powers_kw = np.array([followed[battery.name] for battery in site.batteries])
    flows_kw = {"charge_kw": (-powers_kw).clip(min=0), "discharge_kw": powers_kw.clip(min=0)}
    bounds = {f"{name}.{end}": flow_kw for name, flow_kw in flows_kw.items() for end in ("lower", "upper")}
    return bounds, BATTERY_HOURS * mean_price * sum(battery.discharge_limit_kw for battery in site.batteries)
