"""A request joined to what the service remembers of its site: all that a decision depends on."""

from dataclasses import dataclass

from gridhelm.dispatch.forecast.cleaning import wild_readings
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import State
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.last_calls import standing_order
from gridhelm.runtime.memory import SiteMemory
from gridhelm.runtime.notices import wild


@dataclass(frozen=True, slots=True)
class Situation:
    state: State
    observation: Observation
    standing: Order | None
    notices: list[Notice]

    @classmethod
    def of(cls, call: Intake, memory: SiteMemory) -> "Situation":
        site, time = call.served.site, call.request.timestamp
        observation, notices = call.observe(memory.profile.week_before(time))
        notices += wild(observation, wild_readings(observation))
        return cls(call.state, observation, standing_order(site, time, memory.calls.up_to(time)), notices)
