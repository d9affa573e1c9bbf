"""Over several steps with jobs, peaks, outages and joint limits, no schedule in whole kW beats the MIP's."""

import itertools
import math
import random
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

from gridhelm.assets.job_rows import Arrivals
from gridhelm.dispatch.planner import Outlook, Planner
from gridhelm.plant.site import Pv
from tests import sites

STEPS, FIRST_HOUR, CAPACITY_KWH, PENALTY = 4, 22, 2, 1000
"""Midnight, and so a daily period's turn, falls after the second step."""


class Books(NamedTuple):
    stored_kwh: float
    owed_kwh: float
    peak_kw: float
    interval_kwh: float


class Case:
    def __init__(self, seed):
        rng = random.Random(seed)
        self.charge = sites.charge(
            price_per_kw=rng.randint(1, 6),
            floor_kw=rng.randint(0, 1),
            period=rng.choice(["day", "month"]),
            minutes=rng.choice([60, 120]),
            hours=rng.choice([[0, 24], [0, 6]]),
        )
        rules = {"allow_grid_charging": rng.random() < 0.5, "allow_battery_export": rng.random() < 0.5}
        self.site = sites.site(
            sites.grid(import_limit_kw=4, export_limit_kw=2, demand_charges=[self.charge], **rules),
            sites.battery(
                capacity_kwh=CAPACITY_KWH, charge_limit_kw=1, discharge_limit_kw=1, shares_pv_inverter=True
            ),
            sites.load(max_kw=2),
            Pv(curtailable=True, inverter_kw=rng.choice([None, 2])),
            unbalance_cost_per_kwh=PENALTY,
        )
        self.rows = [
            (rng.randint(0, 2), rng.choice([0, 0, 3]), rng.randint(-1, 6), rng.randint(-1, 4))
            for _ in range(STEPS)
        ]
        self.arrival, self.deadline = rng.choice([0, 1]), rng.choice([3, 4])
        self.energy_kwh, self.outage = rng.randint(1, 4), rng.choice([1, 2, 9])
        self.first = Books(rng.randint(0, 2), 0, rng.randint(0, 2), 0)

    def solved(self):
        planner = Planner(self.site, STEPS, break_ties=False)
        outage = sites.window(
            FIRST_HOUR + self.outage, FIRST_HOUR + self.outage + 1, grid={"available": False}
        )
        job = sites.job(self.energy_kwh, FIRST_HOUR + self.deadline)
        state = sites.state(
            self.site,
            time=sites.at(FIRST_HOUR),
            ess={"soc": self.first.stored_kwh / CAPACITY_KWH},
            grid={"peak_kw": {"peak": self.first.peak_kw}},
            limits_ahead=[outage],
            **({} if self.arrival else {"car": job}),
        )
        coming = Arrivals(
            0, 0, start_h=1, deadline_h=self.deadline, energy_kwh=self.energy_kwh, worth_per_kwh=np.inf
        )
        arrivals = np.array([coming] * self.arrival, float)
        later = Outlook.of_steps(self.site, np.array(self.rows[1:], float), arrivals=arrivals)
        plan = planner.plan(state.with_readings(self.rows[0]), later)
        of = {name: plan.values[columns].round(7).ravel() for name, columns in planner.model.columns.items()}
        flows = (
            of["import_kw"] - of["export_kw"],
            of["pv_kw"],
            of["discharge_kw"] - of["charge_kw"],
            of["flexible_kw"],
        )
        return plan.objective, list(zip(*flows, strict=True))

    def played(self, t, books, grid_kw, pv_kw, ess_kw, car_kw):
        """The step's cost, which is infinite if a limit is broken, and the books after it."""
        site, (load_kw, available_kw, buy, sell) = self.site, self.rows[t]
        stored, owed = (
            books.stored_kwh - ess_kw,
            books.owed_kwh + self.energy_kwh * (t == self.arrival) - car_kw,
        )
        excesses = [
            -stored,
            stored - CAPACITY_KWH,
            -owed,
            pv_kw - available_kw,
            abs(grid_kw) * (t == self.outage),
        ]
        excesses += [abs(pv_kw + ess_kw) - (site.pv.inverter_kw or 99)]
        excesses += [0 if site.grid.allow_grid_charging else -ess_kw - pv_kw]
        excesses += [0 if site.grid.allow_battery_export else -grid_kw - pv_kw]
        cost = grid_kw * (buy if grid_kw > 0 else sell) + PENALTY * abs(
            load_kw + car_kw - grid_kw - pv_kw - ess_kw
        )
        if t + 1 == self.deadline:
            cost, owed = cost + PENALTY * owed, 0
        peak, kwh, hours = books.peak_kw, books.interval_kwh + max(grid_kw, 0), self.charge.minutes / 60
        if (t + 1) % hours == 0:
            if t >= 2 or self.charge.hours == [0, 24]:
                cost += self.charge.price_per_kw * max(0, kwh / hours - max(peak, self.charge.floor_kw))
                peak = max(peak, kwh / hours)
            kwh = 0
        peak = 0 if t == 1 and self.charge.period == "day" else peak
        return math.inf if max(excesses) > 1e-6 else cost, Books(stored, owed, peak, kwh)

    def least_cost(self):
        @cache
        def from_step(t, books):
            if t == STEPS:
                return 0
            best = math.inf
            for pv_kw, ess_kw, car_kw in itertools.product(range(self.rows[t][1] + 1), (-1, 0, 1), range(3)):
                needed_kw = self.rows[t][0] + car_kw - pv_kw - ess_kw
                grid_kw = 0 if t == self.outage else min(max(needed_kw, -2), 4)
                cost, after = self.played(t, books, grid_kw, pv_kw, ess_kw, car_kw)
                best = best if cost == math.inf else min(best, cost + from_step(t + 1, after))
            return best

        return from_step(0, self.first)


@pytest.mark.parametrize("seed", range(60))
def test_the_mips_schedule_keeps_every_limit_costs_what_it_says_and_is_no_dearer_than_brute_force(seed):
    case = Case(seed)
    objective, schedule = case.solved()
    books, total = case.first, 0.0
    for t, flows in enumerate(schedule):
        cost, books = case.played(t, books, *flows)
        total += cost
    assert total == pytest.approx(objective, abs=1e-3)
    assert objective <= case.least_cost() + 1e-2
