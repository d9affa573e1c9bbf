"""Labels: from a few nearby states, what the next real step costs and where the best decision leads.

Each is one solve of the MIP that serves, so starts, timers and ramps count in full, and no label
knows more of the future than a controller would.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridhelm.assets import kinds_of
from gridhelm.assets.kind import Fields
from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.controls import control_vector
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.solver import NoSolutionError, SolveLimits
from gridhelm.plant.decision import Decision
from gridhelm.plant.events import with_grid
from gridhelm.plant.physics import step
from gridhelm.plant.site import Site
from gridhelm.plant.state import State, cold_state
from gridhelm_training.convex.episodes import Episode

LABEL_SOLVE_LIMITS = SolveLimits(relative_gap=1e-4, most_nodes=30)
WARM_UP_STEPS = 3
JUMPS_PER_HOUR = 0.04
MEAN_HOURS_FOLLOWED = 2.0
MERGED = 0.01


@dataclass(frozen=True)
class Transitions:
    """[episode][step], or [episode][step][state] for the states that share a step."""

    contexts: Array
    next_contexts: Array
    controls: Array
    costs: Array
    """Above the first state's."""
    next_controls: Array
    followed: Array
    """1 where the state is where the same state of the step before led, else 0."""


def label(
    site: Site, weights: Weights, episodes: list[Episode], states_per_step: int, rng: np.random.Generator
) -> Transitions:
    """Follow the critic's own policy, and for a while each, states near the one that it reached."""
    critic = ConvexCritic(site, weights)
    played = [zip(*_play(site, critic, episode, states_per_step, rng), strict=True) for episode in episodes]
    contexts = np.array([episode.contexts for episode in episodes])
    return Transitions(
        contexts[:, :-1], contexts[:, 1:], *(np.array(part, np.float32) for part in zip(*played, strict=True))
    )


def _play(
    site: Site, critic: ConvexCritic, episode: Episode, count: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """For each step, the last four parts of Transitions."""
    states, followed = [_warm_state(site, episode, rng)] * count, np.zeros(count)
    steps = zip(episode.readings[1:].tolist(), episode.on_grid[1:], episode.contexts[1:], strict=True)
    for readings, on_grid, context in steps:
        if rng.random() < JUMPS_PER_HOUR * site.step_hours:
            states[0], followed = states[0].model_copy(update=_anywhere(site, rng)), np.zeros(count)
        states[1:] = [states[k] if followed[k] else _nearby(site, states[0], rng) for k in range(1, count)]
        states = [with_grid(state, on_grid).with_readings(readings) for state in states]
        outcomes = [step(site, state, _best_decision(site, critic, state, context)) for state in states]
        costs = np.array([outcome.costs.total for outcome in outcomes])
        controls = np.array([control_vector(site, state) for state in states])
        states = [outcome.after for outcome in outcomes]
        next_controls = np.array([control_vector(site, state) for state in states])
        yield controls, costs - costs[0], next_controls, followed
        apart = np.abs(next_controls - next_controls[0]).sum(axis=1) > MERGED
        followed = apart & (rng.random(count) > site.step_hours / MEAN_HOURS_FOLLOWED)


def _best_decision(site: Site, critic: ConvexCritic, state: State, context: Context) -> Decision:
    try:
        return critic.plan(state, context, LABEL_SOLVE_LIMITS).decision
    except NoSolutionError:
        return merit_order_decision(site, state)


def _warm_state(site: Site, episode: Episode, rng: np.random.Generator) -> State:
    """As if the plant had been serving the first step's load for some time."""
    drawn = _anywhere(site, rng)
    state = cold_state(site).with_readings(episode.readings[0].tolist()).model_copy(update=drawn)
    for _ in range(WARM_UP_STEPS):
        state = step(site, state, merit_order_decision(site, state)).after.model_copy(update=drawn)
    return state


def _anywhere(site: Site, rng: np.random.Generator) -> Fields:
    return {name: value for kind in kinds_of(site) for name, value in kind.anywhere(site, rng).items()}


def _nearby(site: Site, state: State, rng: np.random.Generator) -> State:
    """About as far from `state` as another decision could have led."""
    reach = rng.uniform(0.1, 1.0)
    parts = [kind.nearby(site, state, reach, rng) for kind in kinds_of(site)]
    return state.model_copy(update={name: value for part in parts for name, value in part.items()})
