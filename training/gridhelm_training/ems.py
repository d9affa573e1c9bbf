"""How an EMS calls, and how far what it sends is from the truth."""

from dataclasses import dataclass, replace

import numpy as np

from gridhelm.dispatch.observation import Observation
from gridhelm.errors import InputError
from gridhelm.plant.clock import EARLY_CALL
from gridhelm.plant.state import State
from gridhelm_training.timeline import POWERS, Timeline

MOST_CALLS_PER_STEP = 360
MOST_NOISE = 0.5


@dataclass(frozen=True, slots=True)
class Ems:
    """By default a perfect one, which calls as each step begins and knows that step's means."""

    calls_per_step: int = 1
    stale: bool = False
    """Load and PV are those of the call before."""
    noise: float = 0.0
    """The deviation of each load and PV reading, as a share of it."""
    whole_percent_soc: bool = False
    seed: int = 0
    thermostats: bool = False
    """Heat stores take a mode and a target, and no power."""

    def __post_init__(self) -> None:
        if not 1 <= self.calls_per_step <= MOST_CALLS_PER_STEP:
            raise InputError(f"calls a step are from 1 to {MOST_CALLS_PER_STEP}, not {self.calls_per_step}")
        if not 0 <= self.noise <= MOST_NOISE:
            raise InputError(
                f"reading noise is a share from 0 to {MOST_NOISE:g}, such as 0.04 for 4%, not {self.noise:g}"
            )

    @property
    def is_exact(self) -> bool:
        return not (self.stale or self.noise or self.whole_percent_soc)

    def __str__(self) -> str:
        flaws = {
            "readings one call old": self.stale,
            f"{100 * self.noise:g}% noise": self.noise,
            "SOC in whole percent": self.whole_percent_soc,
            "exact readings": self.is_exact,
            "heat run by thermostats": self.thermostats,
        }
        calls = f"{self.calls_per_step} {'call' if self.calls_per_step == 1 else 'calls'} a step"
        return ", ".join([calls, *(flaw for flaw, present in flaws.items() if present)])


EXACT = Ems()
REALISTIC = Ems(calls_per_step=3, stale=True, noise=0.04, whole_percent_soc=True)


class Meters:
    """What an EMS sends through one stretch. Prices, jobs, the grid meter and every on or off are exact."""

    def __init__(self, ems: Ems, timeline: Timeline, rows: range) -> None:
        if timeline.site.step_length / ems.calls_per_step <= EARLY_CALL:
            raise InputError(f"calls must be more than {EARLY_CALL.seconds} s apart; make fewer a step")
        self._ems, self._first_row = ems, rows.start
        self._minute_of_call = (
            np.arange(ems.calls_per_step) * timeline.site.step_minutes // ems.calls_per_step
        )
        true_kw = timeline.values[rows.start : rows.stop, POWERS]
        by_call_kw = np.repeat(true_kw, ems.calls_per_step, axis=0)
        if ems.stale:
            before_kw = timeline.window(rows.start, -1, 1)[0, POWERS]
            by_call_kw = np.vstack([np.where(np.isnan(before_kw), true_kw[0], before_kw), by_call_kw[:-1]])
        errors = np.random.default_rng([ems.seed, rows.start]).standard_normal(by_call_kw.shape)
        by_call_kw *= np.maximum(0.0, 1 + ems.noise * errors)
        self._sent_kw = by_call_kw.reshape(len(rows), ems.calls_per_step, -1)
        self._mean_sent_kw = self._sent_kw.mean(axis=1)

    def read(self, state: State, observation: Observation, row: int, call: int) -> tuple[State, Observation]:
        """From the truth to what the service has at that call. Its past, too, is what was sent."""
        if self._ems.is_exact:
            return state, replace(observation, timestamp=state.time)
        done, past = row - self._first_row, observation.past.copy()
        this_step = np.tile(observation.now, (call + 1, 1))
        this_step[:, POWERS] = self._sent_kw[done, : call + 1]
        # The service keeps each minute's first reading, and leaves out the minute under way.
        kept = np.unique(self._minute_of_call[: call + 1], return_index=True)[1][:-1]
        now, earlier = this_step[-1], this_step[kept] if len(kept) else None
        sent_kw = self._mean_sent_kw[max(0, done - len(past)) : done]
        past[len(past) - len(sent_kw) :, POWERS] = sent_kw
        sent = state.with_readings(now.tolist())
        if self._ems.whole_percent_soc:
            rounded = {n: b.model_copy(update={"soc": round(b.soc, 2)}) for n, b in state.batteries.items()}
            sent = sent.model_copy(update={"batteries": rounded})
        return sent, replace(observation, timestamp=state.time, now=now, past=past, earlier=earlier)
