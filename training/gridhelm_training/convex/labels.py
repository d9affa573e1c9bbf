"""Labels for the value network: what the look-ahead that begins where another ends makes of stored energy.

That later look-ahead has its own critic, so each round of labelling and fitting sees one horizon further.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gridhelm.assets.battery import Battery, BatteryState
from gridhelm.assets.local_time import clock_hours
from gridhelm.dispatch.arrays import Array, Context, Weights
from gridhelm.dispatch.convex.critic import ConvexCritic
from gridhelm.dispatch.convex.learned import features
from gridhelm.dispatch.convex.rows import END_PARTS
from gridhelm.dispatch.lookahead.scenarios import END_EVERY_HOURS
from gridhelm.dispatch.solver import SolveLimits
from gridhelm.plant.events import with_job
from gridhelm.plant.state import State, cold_state
from gridhelm_training.timeline import Timeline

SOLVE_LIMITS = SolveLimits(relative_gap=1e-5)
CHEAP_SHARE = 0.1
"""The peak so far is taken to be that up to which a rise costs less than this share of its price."""


class Label(NamedTuple):
    features: Array
    battery: int
    corrections: Array
    """[part of its charge]: the worth above the prior's, in units of the mean price."""


def label(timeline: Timeline, weights: Weights, runs: list[range], rng: np.random.Generator) -> list[Label]:
    critic, power_kw = ConvexCritic(timeline.site, weights), float(weights["power_unit_kw"][0])
    return [each for rows in runs for each in _labels_of_run(timeline, critic, power_kw, rows, rng)]


def _labels_of_run(
    timeline: Timeline, critic: ConvexCritic, power_kw: float, rows: range, rng: np.random.Generator
) -> Iterator[Label]:
    site, ending = timeline.site, dict[int, tuple[State, Context]]()
    for row in rows:
        if clock_hours(site.zone, timeline.time(row)) % END_EVERY_HOURS >= site.step_hours:
            continue
        state, context = _situation(timeline, critic, row, rng)
        if near := [end for end in ending if end <= row]:
            # A clock change, or a step that does not divide those hours, leaves an end a little before.
            before, then = [ending.pop(end) for end in near][-1]
            battery = int(rng.integers(len(site.batteries)))
            worths = _worths(critic, site.batteries[battery], state, context)
            corrections = (worths - then["end_prices"][:END_PARTS]) / then["price"][0]
            yield Label(features(site, before, then, power_kw), battery, corrections)
        ending[row + 1 + int(context["stage_steps"].sum())] = state, context


def _worths(critic: ConvexCritic, battery: Battery, state: State, context: Context) -> Array:
    """[part of its charge]: per kWh at the bus, by solving from each edge of a part."""
    socs = np.linspace(battery.soc_min, battery.soc_max, END_PARTS + 1).tolist()
    states = (
        state.model_copy(update={"batteries": state.batteries | {battery.name: BatteryState(soc=soc)}})
        for soc in socs
    )
    costs = [critic.plan(each, context, SOLVE_LIMITS).objective for each in states]
    given_kwh = battery.usable_kwh / END_PARTS * battery.discharge_efficiency
    return np.array([(low - high) / given_kwh + battery.wear_cost_per_kwh for low, high in pairwise(costs)])


def _situation(
    timeline: Timeline, critic: ConvexCritic, row: int, rng: np.random.Generator
) -> tuple[State, Context]:
    """With the batteries anywhere, the jobs on their way, and a likely peak."""
    site, observation = timeline.site, timeline.observation(row)
    batteries = {b.name: BatteryState(soc=rng.uniform(b.soc_min, b.soc_max)) for b in site.batteries}
    state = cold_state(site, timeline.time(row)).model_copy(update={"batteries": batteries})
    for job in timeline.jobs_arriving(range(row - 2 * site.steps_per_day, row)):
        if row in job.rows:
            owed_kwh = job.energy_kwh * (job.rows.stop - row) / len(job.rows)
            state = with_job(state, job.name, owed_kwh, timeline.period(job.rows)[1])
    state = timeline.enter(state, row, len(timeline))
    context = critic.context(observation, state, {})
    if not site.demand_charges:
        return state, context
    cheap_kw = np.where(context["price_shares"] < CHEAP_SHARE, context["span_kw"], 0)[:, 0, :-1].sum(axis=1)
    peaks_kw = {c.name: c.floor_kw + kw for c, kw in zip(site.demand_charges, cheap_kw.tolist(), strict=True)}
    state = state.model_copy(update={"grid": state.grid.model_copy(update={"peak_kw": peaks_kw})})
    return state, critic.context(observation, state, {})
