"""Driving the plant through rows of a history, one decision at a time."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from gridhelm.dispatch.algorithms import CRITICS
from gridhelm.dispatch.arrays import Weights
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.observation import Observation
from gridhelm.plant.decision import Decision, Outcome
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State, cold_state
from gridhelm.registry.manifest import Score
from gridhelm_training.timeline import Timeline

Policy = Callable[[State, Observation], Decision]
"""It is given nothing of the future but what `Observation.ahead` holds."""


@dataclass(frozen=True, slots=True)
class Step:
    row: int
    state: State
    decision: Decision
    outcome: Outcome
    seconds: float


def drive(policy: Policy, timeline: Timeline, rows: range) -> Iterator[Step]:
    """From a cold plant, through rows without a gap."""
    state = cold_state(timeline.site)
    for row in rows:
        state, observation = state.with_readings(timeline.values[row].tolist()), timeline.observation(row)
        started = time.perf_counter()
        decision = policy(state, observation)
        seconds = time.perf_counter() - started
        outcome = step(timeline.site, state, decision)
        yield Step(row, state, decision, outcome, seconds)
        state = outcome.after


def score(policy: Policy, timeline: Timeline, stretches: Iterable[range]) -> Score:
    cost = unbalance_kwh = 0.0
    for rows in stretches:
        for taken in drive(policy, timeline, rows):
            cost += taken.outcome.costs.total
            unbalance_kwh += abs(taken.outcome.unbalance_kw) * timeline.site.step_hours
    return Score(cost=cost, unbalance_kwh=unbalance_kwh)


def model_policy(dispatcher: Dispatcher) -> Policy:
    """A model as the service runs it."""
    return lambda state, observation: (
        dispatcher.decide(state, dispatcher.context(observation, state)).decision
    )


def weights_policy(site: Site, algorithm: str, weights: Weights) -> Policy:
    """The same, for weights that were just learned for this site and are in no registry."""
    return model_policy(Dispatcher(site, CRITICS[algorithm](site, weights)))
