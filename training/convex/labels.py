"""Labels: from a few nearby states, what the next real step costs and where the best decision leads.

Each is one solve of the MIP that serves, so starts, timers and ramps count in full, and no label
knows more of the future than a controller would.
"""

from dataclasses import dataclass

import numpy as np

from app.dispatch.arrays import Array, Context, Weights
from app.dispatch.convex.controls import control_vector
from app.dispatch.convex.critic import ConvexCritic
from app.dispatch.merit_order import merit_order_decision
from app.dispatch.solver import Effort, NoSolutionError
from app.plant.decision import Decision
from app.plant.physics import step
from app.plant.site import Battery, Generator, Site
from app.plant.state import BatteryState, GeneratorState, State, cold_state
from training.convex.episodes import Episode

LABEL_EFFORT = Effort(relative_gap=1e-4, most_nodes=60)
WARM_UP_STEPS = 3
JUMPS_PER_HOUR = 0.04
SWITCHES_PER_STATE = 0.7


@dataclass(frozen=True)
class Transitions:
    """[step], or [step][state] for the states that share a step."""

    contexts: Array
    controls: Array
    costs: Array
    next_contexts: Array
    next_controls: Array


def label(
    site: Site, weights: Weights, episodes: list[Episode], states_per_step: int, rng: np.random.Generator
) -> Transitions:
    """Follow the critic's own policy, and at each step also try states near the one that it reached."""
    critic = ConvexCritic(site, weights)
    controls, costs, next_controls = [], [], []
    for episode in episodes:
        state = _warm_state(site, episode, rng)
        for readings, context in zip(episode.readings[1:].tolist(), episode.contexts[1:], strict=True):
            if rng.random() < JUMPS_PER_HOUR * site.step_hours:
                state = _with_any_charge(site, state, rng)
            state = state.with_readings(readings)
            states = [state, *(_nearby(site, state, rng) for _ in range(states_per_step - 1))]
            outcomes = [step(site, each, _best_decision(site, critic, each, context)) for each in states]
            controls.append([control_vector(site, each) for each in states])
            costs.append([outcome.costs.total for outcome in outcomes])
            next_controls.append([control_vector(site, outcome.after) for outcome in outcomes])
            state = outcomes[0].after
    return Transitions(
        contexts=np.concatenate([episode.contexts[:-1] for episode in episodes]),
        controls=np.array(controls, np.float32),
        costs=(np.array(costs) - np.array(costs)[:, :1]).astype(np.float32),
        next_contexts=np.concatenate([episode.contexts[1:] for episode in episodes]),
        next_controls=np.array(next_controls, np.float32),
    )


def _best_decision(site: Site, critic: ConvexCritic, state: State, context: Context) -> Decision:
    try:
        return critic.plan(state, context, LABEL_EFFORT).decision
    except NoSolutionError:
        return merit_order_decision(site, state)


def _warm_state(site: Site, episode: Episode, rng: np.random.Generator) -> State:
    """As if the plant had been serving the first step's load for some time."""
    state = _with_any_charge(site, cold_state(site), rng).with_readings(episode.readings[0].tolist())
    for _ in range(WARM_UP_STEPS):
        after = step(site, state, merit_order_decision(site, state)).after
        state = after.model_copy(update={"batteries": state.batteries})
    return state


def _with_any_charge(site: Site, state: State, rng: np.random.Generator) -> State:
    batteries = {b.name: BatteryState(soc=rng.uniform(b.soc_min, b.soc_max)) for b in site.batteries}
    return state.model_copy(update={"batteries": batteries})


def _nearby(site: Site, state: State, rng: np.random.Generator) -> State:
    """About as far from `state` as another decision could have led."""
    reach = rng.uniform(0.1, 1.0)
    batteries = {
        b.name: _nearby_battery(site, b, state.batteries[b.name], reach, rng) for b in site.batteries
    }
    generators = {
        g.name: _nearby_generator(site, g, state.generators[g.name], reach, rng) for g in site.generators
    }
    return state.model_copy(update={"batteries": batteries, "generators": generators})


def _nearby_battery(
    site: Site, battery: Battery, now: BatteryState, reach: float, rng: np.random.Generator
) -> BatteryState:
    step_soc = (
        max(battery.charge_limit_kw, battery.discharge_limit_kw) * site.step_hours / battery.capacity_kwh
    )
    soc = now.soc + reach * min(step_soc, 0.5) * rng.standard_normal()
    return BatteryState(soc=min(max(soc, battery.soc_min), battery.soc_max))


def _nearby_generator(
    site: Site, generator: Generator, now: GeneratorState, reach: float, rng: np.random.Generator
) -> GeneratorState:
    switch = not generator.must_run and rng.random() < SWITCHES_PER_STATE / max(2, len(site.generators))
    on, minutes = now.on != switch, now.minutes_in_state
    if switch:
        # Either it has just switched, or it has just not.
        minutes = site.step_minutes if minutes > site.step_minutes else 1e9
    ramp_kw = min(generator.ramp_up_kw(site.step_hours), generator.max_kw)
    power_kw = now.power_kw + reach * ramp_kw * (rng.random() if switch else 0.6 * rng.standard_normal())
    power_kw = min(max(power_kw, generator.min_kw), generator.max_kw)
    return GeneratorState(on=on, power_kw=power_kw * on, minutes_in_state=minutes)
