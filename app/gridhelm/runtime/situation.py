"""A request joined to what the service remembers of its site: all that a decision depends on."""

import math
from dataclasses import dataclass

from gridhelm.dispatch.forecast.cleaning import Fence, wild_readings
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import State
from gridhelm.runtime.demand_meter import (
    Count,
    believed_import_kw,
    count_on,
    wild_meter,
    with_count,
    without_wild_meter,
)
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.last_calls import standing_order
from gridhelm.runtime.memory import SiteMemory
from gridhelm.runtime.notices import wild
from gridhelm.storage.peaks import stored_peaks

DOUBTED_SHARE_OF_TRAINING_PEAK = 1.5


@dataclass(frozen=True, slots=True)
class Situation:
    state: State
    observation: Observation
    standing: Order | None
    count: Count | None
    """Of the demand meter, on a site with demand charges."""
    earlier_counts: list[Count]
    notices: list[Notice]

    @classmethod
    def of(cls, call: Intake, memory: SiteMemory) -> "Situation":
        site, request, state = call.served.site, call.request, call.state
        observation, notices = call.observe(memory.profile)
        fences, calls, count = wild_readings(observation), memory.calls.up_to(state.time), None
        notices += wild(observation, fences)
        counts = [each.count for each in calls if each.count]
        if site.demand_charges:
            is_doubted, is_complete = _doubts_load(call, fences), memory.calls.knows(state.time)
            count = count_on(site, request, state, counts, is_doubted=is_doubted, is_complete=is_complete)
            state = with_count(site, request, state, count)
            notices += wild_meter(site, request)
        return cls(state, observation, standing_order(site, state.time, calls), count, counts, notices)

    def peaks_after(self, call: Intake, grid_kw: float) -> str | None:
        """For summaries. A period's last call is its last word, so a wild reading is left out at once."""
        if self.count is None:
            return None
        site = call.served.site
        state = without_wild_meter(site, call.request, self.state, self.count)
        return stored_peaks(site, state, believed_import_kw(self.count, self.earlier_counts, grid_kw))


def _doubts_load(call: Intake, fences: dict[str, Fence]) -> bool:
    """Whether it is above what the past week, the training data or the site's supply makes likely."""
    _, trained_kw = call.served.training_ranges.get("load_kw", (0, math.inf))
    return call.state.load_kw > min(
        fences["load_kw"].high if "load_kw" in fences else math.inf,
        DOUBTED_SHARE_OF_TRAINING_PEAK * trained_kw,
        call.served.site.supply_kw + call.state.pv_kw,
    )
