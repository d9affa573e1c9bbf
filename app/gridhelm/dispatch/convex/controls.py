"""The part of the state that decisions control, x, as the convex critic reads it.

Each battery gives its fill, from 0 at `soc_min` to 1 at `soc_max`. Each generator gives whether it is on,
its share of `max_kw`, and the shares of its minimum up and down times that it still owes.
"""

import numpy as np

from gridhelm.dispatch.arrays import Array
from gridhelm.plant.limits import minutes_locked
from gridhelm.plant.site import Generator, Site
from gridhelm.plant.state import GeneratorState, State

PER_GENERATOR = 4


def control_vector(site: Site, state: State) -> list[float]:
    vector = [(state.batteries[b.name].soc - b.soc_min) / (b.soc_max - b.soc_min) for b in site.batteries]
    for generator in site.generators:
        now = state.generators[generator.name]
        owed = _share_owed(generator, now)
        vector += [now.on, now.power_kw / generator.max_kw, owed * now.on, owed * (not now.on)]
    return vector


def owed_after_step(site: Site, state: State, *, on: bool) -> list[float]:
    """For each generator, the share of its timer that it would owe after a step spent on, or off."""
    shares = []
    for generator in site.generators:
        now = state.generators[generator.name]
        minutes = site.step_minutes + (now.minutes_in_state if now.on == on else 0)
        after = GeneratorState(on=on, power_kw=0, minutes_in_state=minutes) if generator.has_timers else now
        shares.append(_share_owed(generator, after))
    return shares


def bears_on_future(site: Site) -> Array:
    """1 for each control that limits or prices later decisions, else 0."""
    bears = [True] * len(site.batteries)
    for generator in site.generators:
        ramp_kw = min(generator.ramp_up_kw(site.step_hours), generator.ramp_down_kw(site.step_hours))
        ramped = ramp_kw < generator.max_kw
        timers = [
            minutes > site.step_minutes for minutes in (generator.min_up_minutes, generator.min_down_minutes)
        ]
        # A unit that idles at 0 kW can reach no more than one that starts.
        committed = any(timers) or generator.start_cost > 0 or (ramped and generator.min_kw > 0)
        bears += [committed, ramped, *timers]
    return np.array(bears, np.float32)


def pool_shares(site: Site) -> Array:
    """Each battery's share of all usable energy."""
    sizes_kwh = np.array([battery.usable_kwh for battery in site.batteries])
    shares: Array = sizes_kwh / (sizes_kwh.sum() or 1.0)
    return shares


def _share_owed(generator: Generator, now: GeneratorState) -> float:
    locked = minutes_locked(generator, now)
    return locked and locked / (generator.min_up_minutes if now.on else generator.min_down_minutes)
