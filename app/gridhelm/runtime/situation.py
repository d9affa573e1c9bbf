"""A request joined to what the service remembers of its site: all that a decision depends on."""

import logging
from dataclasses import dataclass
from datetime import datetime

from gridhelm.dispatch.forecast.cleaning import wild_readings
from gridhelm.dispatch.observation import Observation
from gridhelm.dispatch.order import Order
from gridhelm.plant.decision import Notice
from gridhelm.plant.state import State
from gridhelm.runtime.answer import Answer
from gridhelm.runtime.intake import Intake
from gridhelm.runtime.memory import Recalled
from gridhelm.runtime.notices import DOUBTED_LOAD, PROFILE_INCOMPLETE, wild, wild_meter
from gridhelm.runtime.override import Override
from gridhelm.storage.calls import Call
from gridhelm.storage.meter import Meter
from gridhelm.storage.meter_reading import MeterReading
from gridhelm.storage.tables import to_ms

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Situation:
    state: State
    observation: Observation
    standing: Order | None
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
        return cls(state, observation, _standing_order(call, recalled.last_call), notices)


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
    grid = state.grid.model_copy(update={"peak_kw": meter.peaks_kw, "interval_kwh": meter.interval_kwh})
    return state.model_copy(update={"grid": grid})


def _standing_order(call: Intake, last: Call | None) -> Order | None:
    """That of the last call, unless it ran out over a step ago or was for other batteries or overrides."""
    site, time = call.served.site, call.state.time
    if last is None or to_ms(time - site.step_length) > last.meter.until_ms:
        return None
    try:
        answer = Answer.model_validate_json(last.answer)
    except ValueError:
        logger.error("a stored decision of site %s cannot be read, and is passed over", site.name)
        return None
    if _in_force(answer.overrides, answer.valid_from) != _in_force(call.overrides, time):
        return None
    order = answer.order
    return order if order.modes.keys() == {battery.name for battery in site.batteries} else None


def _in_force(overrides: list[Override], time: datetime) -> list[Override]:
    return [each for each in overrides if each["from"] <= time < each["until"]]
