"""A working day and a weekend day as the dynamic program takes them, from the kinds and the site's history."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from knobs import K

from gridhelm.assets.demand_charge import USUAL_INTERVAL_MINUTES
from gridhelm.assets.local_time import is_weekend
from gridhelm.assets.past import PastJobs
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.lookahead.history import History
from gridhelm.dispatch.prior.induction import Day, Plant
from gridhelm.dispatch.prior.load_chain import LoadChain
from gridhelm.plant.connection import NO_BATTERY_EXPORT, NO_GRID_CHARGING, rules
from gridhelm.plant.site import Site

MOST_DAYS_ALIKE = 40
OTHER_KIND_WEIGHT = 0.02
"""Of a weekend day for a working day, and the other way round."""
ROOM_DAYS = 0.5
"""A store counts with at most so many days of the net load. The risks of one day use no more of it."""
RUN_HOURS = 2.0
"""A generator's start is shared among so many hours."""


def steps_per_stage(site: Site) -> int:
    """A stage is the meter's interval, from a quarter of an hour to an hour."""
    most = max(USUAL_INTERVAL_MINUTES, min(site.interval_minutes, 60)) // site.step_minutes
    return max((steps for steps in range(1, most + 1) if not site.steps_per_day % steps), default=1)


@dataclass(frozen=True, eq=False)
class Days:
    """Each is worked out when it is first asked for."""

    history: History

    @cached_property
    def plant(self) -> Plant:
        site, (load_kw, pv_kw) = self.history.site, self._powers_kw
        day_kwh = 24 * np.average((load_kw - pv_kw).clip(min=0).mean(axis=1), weights=self.history.weights)
        room_kwh = min(sum(b.usable_kwh for b in site.batteries), K("roomd", ROOM_DAYS) * day_kwh)
        traits = [(b.charge_efficiency, b.discharge_efficiency, b.wear_cost_per_kwh) for b in site.batteries]
        weights = [b.discharge_limit_kw + 1e-9 for b in site.batteries]
        generator_kw = sum(g.max_kw for g in site.generators)
        hourly = sum(g.fuel_cost_per_hour(g.max_kw) + g.start_cost / RUN_HOURS for g in site.generators)
        return Plant(
            max(float(room_kwh), 1e-3),
            *(np.average(traits, axis=0, weights=weights).tolist() if traits else (1.0, 1.0, 0.0)),
            generator_kw,
            hourly / (generator_kw or 1),
        )

    def chain(self, *, weekend: bool) -> LoadChain:
        return self._weekend_chain if weekend else self._working_chain

    def day(self, *, weekend: bool) -> Day:
        site, chain = self.history.site, self.chain(weekend=weekend)
        grid, in_force = site.grid, [rule.name for rule in rules(site)]
        bought, sold = self._by_stage(self.history.prices(weekend=weekend))
        if grid is None:
            bought = np.full_like(bought, min((g.full_load_price() for g in site.generators), default=0.0))
        export_kw = np.full_like(chain.pv_kw, grid.export_limit_kw if grid else 0.0)
        charge_kw = np.full_like(chain.pv_kw, sum(b.charge_limit_kw for b in site.batteries))
        if NO_GRID_CHARGING in in_force:
            charge_kw = np.minimum(charge_kw, chain.pv_kw)
        if NO_BATTERY_EXPORT in in_force:
            export_kw = np.minimum(export_kw, chain.pv_kw)
        discharge_kw = (chain.net_kw + export_kw).clip(0, sum(b.discharge_limit_kw for b in site.batteries))
        sold = (sold.clip(min=0) if site.pv.curtailable else sold) * bool(grid and grid.export_limit_kw)
        return Day(chain.net_kw, charge_kw, discharge_kw, chain.moves, bought, np.minimum(sold, bought))

    @cached_property
    def _working_chain(self) -> LoadChain:
        return self._counted(weekend=False)

    @cached_property
    def _weekend_chain(self) -> LoadChain:
        return self._counted(weekend=True)

    def _counted(self, *, weekend: bool) -> LoadChain:
        alike = self.history.weights * np.where(
            is_weekend(self.history.days) == weekend, 1, OTHER_KIND_WEIGHT
        )
        alike[alike.argsort(kind="stable")[:-MOST_DAYS_ALIKE]] = 0
        return LoadChain.counted(*self._powers_kw, alike)

    @cached_property
    def _powers_kw(self) -> tuple[Array, Array]:
        """Load and PV, [day][stage]. A job counts as load, spread evenly from its start to its deadline."""
        history, site = self.history, self.history.site
        (load_kw, pv_kw), jobs = history.powers_kw, PastJobs(*history.jobs.T)
        if site.flexible_loads and len(history.jobs):
            times_h, rate_kw = (
                np.append(jobs.start_h, jobs.deadline_h),
                jobs.energy_kwh / (jobs.deadline_h - jobs.start_h),
            )
            order = times_h.argsort(kind="stable")
            drawn_kwh = np.append(
                0, (np.append(rate_kw, -rate_kw)[order].cumsum()[:-1] * np.diff(times_h[order])).cumsum()
            )
            edges_h = 24 * history.days[:, None] + site.step_hours * np.arange(site.steps_per_day + 1)
            load_kw = (
                load_kw
                + K("jobload", 1) * np.diff(np.interp(edges_h, times_h[order], drawn_kwh)) / site.step_hours
            )
        return self._by_stage(load_kw), self._by_stage(np.minimum(pv_kw, site.pv.inverter_kw or np.inf))

    def _by_stage(self, by_step: Array) -> Array:
        means: Array = by_step.reshape(len(by_step), -1, steps_per_stage(self.history.site)).mean(axis=2)
        return means
