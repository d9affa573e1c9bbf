"""A working day and a weekend day for the dynamic program, from the kinds and the site's history."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

import numpy as np

from gridhelm.assets.charge_terms import USUAL_INTERVAL_MINUTES
from gridhelm.assets.local_time import SECONDS_PER_DAY, is_weekend
from gridhelm.assets.past import PastJobs
from gridhelm.dispatch.arrays import Array
from gridhelm.dispatch.lookahead.history import History
from gridhelm.dispatch.observation import PAST_DAYS
from gridhelm.dispatch.prior.induction import Day, Plant
from gridhelm.dispatch.prior.load_chain import LoadChain
from gridhelm.plant.connection import NO_BATTERY_EXPORT, NO_GRID_CHARGING, rules
from gridhelm.plant.schedule import scheduled
from gridhelm.plant.site import Battery, Generator, Site
from gridhelm.plant.state import State, cold_state

MOST_DAYS_ALIKE = 40
OTHER_KIND_WEIGHT = 0.02
"""Of a weekend day for a working day, and the other way round."""
ROOM_DAYS = 0.5
"""A store counts with at most so many days of the net load. The risks of one day use no more of it."""
TIER_ROOM_DAYS = 2.0
"""The same under tiers, where a low cap refills the store only over days."""
FILLS, JOB_SHARE = 2, 0.75
"""Past jobs are spread over the valleys in so many passes, and count with this share, as they can wait."""
RUN_HOURS = 2.0
"""A generator's start is shared among so many hours."""


def steps_per_stage(site: Site) -> int:
    """A stage is the meter's interval, from a quarter of an hour to an hour."""
    most = max(USUAL_INTERVAL_MINUTES, min(site.interval_minutes, 60)) // site.step_minutes
    return max((steps for steps in range(1, most + 1) if not site.steps_per_day % steps), default=1)


def cells_of(site: Site) -> int:
    """A day of fewer stages can afford more."""
    return 32 if steps_per_stage(site) * site.step_minutes > 30 else 14


def units_out(site: Site, state: State) -> frozenset[str]:
    """Those that are out with no announced end, or whose kWh costs more than it could ever save."""
    lasting = state.ratings_at(site, np.array([np.inf]))
    peak_prices = sum(charge.steepest_price_per_kw for charge in site.demand_charges)
    most_saved = site.unbalance_cost_per_kwh + peak_prices * 60 / site.interval_minutes
    prices = [*(b.wear_cost_per_kwh for b in site.batteries), *(g.full_load_price() for g in site.generators)]
    ratings_kw = np.append(lasting["discharge_kw"], lasting["generator_kw"])
    names = [*(b.name for b in site.batteries), *(g.name for g in site.generators)]
    units = zip(names, prices, ratings_kw, strict=True)
    return frozenset(name for name, price, kw in units if price > most_saved or not kw)


@dataclass(frozen=True, eq=False)
class Days:
    """Each is worked out when it is first asked for."""

    history: History
    out: frozenset[str] = frozenset()
    """The names of units that are not counted on."""

    @property
    def batteries(self) -> list[Battery]:
        return [each for each in self.history.site.batteries if each.name not in self.out]

    @property
    def generators(self) -> list[Generator]:
        return [each for each in self.history.site.generators if each.name not in self.out]

    @cached_property
    def plant(self) -> Plant:
        site, (load_kw, pv_kw) = self.history.site, self._powers_kw
        day_kwh = 24 * np.average((load_kw - pv_kw).clip(min=0).mean(axis=1), weights=self.history.weights)
        room_days = TIER_ROOM_DAYS if any(charge.tiers for charge in site.demand_charges) else ROOM_DAYS
        room_kwh = min(sum(b.usable_kwh for b in self.batteries), room_days * day_kwh)
        traits = [(b.charge_efficiency, b.discharge_efficiency, b.wear_cost_per_kwh) for b in self.batteries]
        weights = [b.discharge_limit_kw + 1e-9 for b in self.batteries]
        charging, giving, wear = np.average(traits, axis=0, weights=weights).tolist() if traits else (1, 1, 0)
        everyday = [g for g in self.generators if g in site.everyday_generators]
        generator_kw = sum(g.max_kw for g in everyday or self.generators)
        hourly = sum(
            g.fuel_cost_per_hour(g.max_kw) + g.start_cost / RUN_HOURS for g in everyday or self.generators
        )
        return Plant(
            max(float(room_kwh), 1e-3),
            cells_of(site),
            charging,
            giving,
            wear,
            sum(g.max_kw for g in everyday),
            hourly / (generator_kw or 1),
        )

    def chain(self, *, weekend: bool) -> LoadChain:
        return self._weekend_chain if weekend else self._working_chain

    def day(self, *, weekend: bool, price_days: int = PAST_DAYS) -> Day:
        site, chain = self.history.site, self.chain(weekend=weekend)
        grid, in_force = site.grid, [rule.name for rule in rules(site)]
        bought, sold = self._by_stage(self.history.prices(weekend=weekend, days=price_days))
        if grid is None:
            bought = np.full_like(bought, min((g.full_load_price() for g in self.generators), default=0.0))
        rated_kw = self.rated_kw(weekend=weekend)
        export_kw, charge_kw = rated_kw["export_kw"], rated_kw["charge_kw"]
        if NO_GRID_CHARGING in in_force:
            charge_kw = np.minimum(charge_kw, chain.pv_kw)
        if NO_BATTERY_EXPORT in in_force:
            export_kw = np.minimum(export_kw, chain.pv_kw)
        discharge_kw = (chain.net_kw + export_kw).clip(0, rated_kw["discharge_kw"])
        sold = (sold.clip(min=0) if site.pv.curtailable else sold) * bool(grid and grid.export_limit_kw)
        powers_kw = chain.net_kw, charge_kw, discharge_kw, rated_kw["generator_kw"]
        return Day(*powers_kw, chain.moves, bought, np.minimum(sold, bought))

    def rated_kw(self, *, weekend: bool, in_outage: bool = False) -> dict[str, Array]:
        """[stage][node]: ratings of all units together, under the schedule of the next day of that kind."""
        site, today, net_kw = self.history.site, self.history.today, self.chain(weekend=weekend).net_kw
        day = today + int((is_weekend(today + np.arange(7)) == weekend).argmax())
        midnight = (datetime(1970, 1, 1, tzinfo=site.zone) + timedelta(days=day)).astimezone(UTC)
        state = cold_state(site, midnight).model_copy(update={"limits_ahead": scheduled(site, midnight)})
        starts_s = midnight.timestamp() + np.arange(len(net_kw)) * SECONDS_PER_DAY / len(net_kw)
        ratings = state.ratings_at(site, starts_s, if_needed=in_outage)
        batteries = [b in self.batteries for b in site.batteries]
        generators = [
            g in self.generators and (in_outage or g in site.everyday_generators) for g in site.generators
        ]
        counted = {
            "export_kw": [True],
            "charge_kw": batteries,
            "discharge_kw": batteries,
            "generator_kw": generators,
        }
        return {
            name: np.zeros_like(net_kw) + (units @ ratings[name]).astype(net_kw.dtype)[:, None]
            for name, units in counted.items()
        }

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
        """Load and PV, [day][stage]. A job counts as load, most of it where there was the most room."""
        history, site = self.history, self.history.site
        (load_kw, pv_kw), jobs = history.powers_kw, PastJobs(*history.jobs.T)
        pv_kw, jobs_kw = np.minimum(pv_kw, site.pv.inverter_kw or np.inf), np.zeros_like(load_kw)
        if site.flexible_loads and len(history.jobs):
            starts_h = (24 * history.days[:, None] + site.step_hours * np.arange(site.steps_per_day)).ravel()
            first, end = starts_h.searchsorted([jobs.start_h - 1e-6, jobs.deadline_h - 1e-6])
            for _ in range(FILLS):
                net_kw = load_kw - pv_kw + jobs_kw
                room = np.square(net_kw.max() - net_kw + 1e-3 * np.ptp(net_kw) + 1e-6).ravel()
                so_far = np.append(0, room.cumsum(dtype=float))
                rates = (
                    jobs.energy_kwh
                    / site.step_hours
                    / np.maximum(so_far[end] - so_far[first], 1e-300)
                    * (end > first)
                )
                changes = np.bincount(np.append(first, end), np.append(rates, -rates), len(so_far))
                jobs_kw = (room * changes.cumsum()[:-1]).reshape(load_kw.shape)
        return self._by_stage(load_kw + JOB_SHARE * jobs_kw), self._by_stage(pv_kw)

    def _by_stage(self, by_step: Array) -> Array:
        means: Array = by_step.reshape(len(by_step), -1, steps_per_stage(self.history.site)).mean(axis=2)
        return means
