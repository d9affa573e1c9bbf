"""Critics whose wishes are known, for tests of what surrounds a critic."""

import numpy as np

from gridhelm.dispatch.compiler import parameter
from gridhelm.dispatch.dispatcher import Dispatcher, Grounds
from gridhelm.dispatch.planner import Outlook, Planner


class FlatCritic:
    """Every stored kWh is worth `context["worth"]`. Later steps repeat the readings of the first."""

    def __init__(self, site, steps=1):
        self.site = site
        self.planner = Planner(site, steps, self._add_credit)

    def _add_credit(self, m):
        m.worth = parameter()
        units = enumerate(self.site.batteries)
        return -m.worth * sum(unit.capacity_kwh * m.soc[b, m.steps[-1]] for b, unit in units)

    def context(self, observation, state, noted):
        return at_worth(0).context

    def plan(self, state, context, solve_limits):
        later = Outlook.of_steps(self.site, np.tile(state.readings, (self.planner.steps - 1, 1)))
        return self.planner.plan(state, later, critic_inputs=context, solve_limits=solve_limits)

    def value_per_kwh(self, state, context, plan):
        return {unit.name: float(context["worth"]) for unit in self.site.batteries}


def at_worth(per_kwh):
    return Grounds({"worth": np.array(per_kwh, np.float32)})


def dispatch(site, state, worth=0.0, **options):
    return Dispatcher(site, FlatCritic(site)).decide(state, at_worth(worth), **options)
