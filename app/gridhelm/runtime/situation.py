"""A request joined to what the service remembers of its site: all that a decision depends on."""

import logging
from dataclasses import dataclass

from gridhelm.assets.peaks import grid_fields
from gridhelm.dispatch.forecast.cleaning import wild_readings
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.standing import Standing
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import State
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.memory import Recalled
from gridhelm.runtime.notices import DOUBTED_LOAD, PROFILE_INCOMPLETE, wild, wild_meter
from gridhelm.storage.calls import Call
from gridhelm.storage.meter import Meter
from gridhelm.storage.meter_reading import MeterReading
from gridhelm.storage.tables import to_ms

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Situation:
    state: State
    observation: Observation
    standing: Standing | None
    notices: list[Notice]

    @classmethod
    def of(cls, call: Intake, recalled: Recalled) -> "Situation":
        site, state = call.served.site, call.state
        observation, notices = call.observe(recalled.before.recent)
        notices += wild(observation, wild_readings(observation))
        notices += wild_meter(site, call.request) if site.grid and call.request.grid else ()
        if meter := recalled.before.meter:
            state = _with_meter(call, meter)
            notices += [DOUBTED_LOAD] if call.doubts_load else []
        notices += [] if recalled.is_complete else [PROFILE_INCOMPLETE]
        return cls(state, observation, _standing(site.name, recalled.last_call), notices)


def _with_meter(call: Intake, meter: Meter) -> State:
    """The request's state, with what it left out of the grid's meter filled in."""
    site, state = call.served.site, call.state
    stamp_ms, start_ms = to_ms(call.request.timestamp), to_ms(state.time)
    meter = meter.after(
        MeterReading.sent(
            site,
            call.request.grid,
            stamp_ms,
            start_ms,
            start_ms,
            0.0,
            is_doubted=call.doubts_load,
            keeps_wild=True,
        )
    )
    meter.run_to(start_ms)
    if meter.time_ms != start_ms:
        return state
    grid = state.grid.model_copy(update={**grid_fields(meter.peaks), "interval_kwh": meter.interval_kwh})
    return state.model_copy(update={"grid": grid})


def _standing(site_name: str, last: Call | None) -> Standing | None:
    try:
        return Standing.model_validate_json(last.standing) if last and last.standing else None
    except ValueError:
        logger.error("a stored decision of site %s cannot be read, and is passed over", site_name)
        return None
