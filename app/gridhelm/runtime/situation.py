"""A request joined to what the service remembers of its site: all that a decision depends on."""

import math
from dataclasses import dataclass

from gridhelm.dispatch.forecast.cleaning import wild_readings
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import State
from gridhelm.runtime.demand_meter import Count, count_on, wild_meter, with_count
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.last_calls import standing_order
from gridhelm.runtime.memory import SiteMemory
from gridhelm.runtime.notices import wild

DOUBTED_SHARE_OF_TRAINING_PEAK = 1.5


@dataclass(frozen=True, slots=True)
class Situation:
    state: State
    observation: Observation
    standing: Order | None
    count: Count | None
    """Of the demand meter, on a site with demand charges."""
    notices: list[Notice]

    @classmethod
    def of(cls, call: Intake, memory: SiteMemory) -> "Situation":
        site, request, state = call.served.site, call.request, call.state
        past, earlier = memory.profile.week_before(state.time), memory.profile.earlier_in_step(state.time)
        observation, notices = call.observe(past, earlier)
        fences, calls, count = wild_readings(observation), memory.calls.up_to(state.time), None
        notices += wild(observation, fences)
        if site.demand_charges:
            _, trained_kw = call.served.training_ranges.get("load_kw", (0, math.inf))
            likely_kw = min(site.supply_kw + state.pv_kw, DOUBTED_SHARE_OF_TRAINING_PEAK * trained_kw)
            is_doubted = state.load_kw > min(
                likely_kw, fences["load_kw"].high if "load_kw" in fences else math.inf
            )
            counts = [each.count for each in calls if each.count]
            count = count_on(
                site,
                request,
                state,
                counts,
                is_doubted=is_doubted,
                is_complete=memory.calls.knows(state.time),
            )
            state = with_count(site, request, state, count)
            notices += wild_meter(site, request)
        return cls(state, observation, standing_order(site, state.time, calls), count, notices)
