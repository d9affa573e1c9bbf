"""Critics whose wishes are known, for tests of what surrounds a critic."""

import numpy as np

from gridhelm.dispatch.compiler import parameter
from gridhelm.dispatch.dispatcher import Dispatcher
from gridhelm.dispatch.planner import Planner


class FlatCritic:
    """Every stored kWh is worth `context[0]`. Later steps repeat the readings of the first."""

    def __init__(self, site, steps=1):
        self.site = site
        self.planner = Planner(site, steps, self._add_credit)

    def _add_credit(self, m):
        m.worth = parameter()
        units = enumerate(self.site.batteries)
        return -m.worth * sum(unit.capacity_kwh * m.soc[b, m.steps[-1]] for b, unit in units)

    def context(self, observation, state):
        return np.zeros(1, np.float32)

    def plan(self, state, context, solve_limits):
        later = np.tile(state.readings, (self.planner.steps - 1, 1))
        return self.planner.plan(
            state, later=later, critic_inputs={"worth": context}, solve_limits=solve_limits
        )

    def value_per_kwh(self, state, context, decision, after):
        return {unit.name: float(context[0]) for unit in self.site.batteries}


def dispatch(site, state, worth=0.0, **options):
    return Dispatcher(site, FlatCritic(site)).decide(state, np.array([worth], np.float32), **options)
