"""Jobs that can be finished are, and the first answer names those that cannot."""

from dataclasses import replace

import numpy as np
import pytest

from gridhelm.assets.flexible_load import FlexibleLoadKind
from gridhelm.assets.kind import Decided
from gridhelm.assets.past import load_key
from gridhelm.dispatch.inverter_rule import charge_on_arrival
from gridhelm.dispatch.observation import PastWeeks
from gridhelm.plant.events import with_job
from gridhelm.plant.limits import step_limits
from gridhelm.plant.physics import step
from tests.dispatch.worlds import World, hourly
from tests.sites import at, grid, job, load, site

CHEAP_AT_THE_END = hourly(0.3, (3, 6, 0.1))


def depot(count, link_kw, step_minutes=15, **keys):
    chargers = [load(f"car{each}", max_kw=11, **keys) for each in range(count)]
    return site(grid(import_limit_kw=link_kw), *chargers, step_minutes=step_minutes)


def jobs(*each):
    return {f"car{number}": job(*terms) for number, terms in enumerate(each)}


@pytest.mark.parametrize(
    ("energy_kwh", "timers"), [(30.25, {}), (28, {}), (28, {"min_up_minutes": 60, "min_down_minutes": 30})]
)
def test_six_on_off_chargers_that_need_66_of_80_slots_finish(energy_kwh, timers):
    """The link carries four at once for twenty steps. Each needs eleven, the last perhaps in part."""
    world = World(depot(6, 50, min_kw=11, **timers), 2, 0, CHEAP_AT_THE_END)
    run = world.play(world.state(**jobs(*[(energy_kwh, 5)] * 6)), 5)
    assert [run.kwh(f"car{each}") for each in range(6)] == pytest.approx([energy_kwh] * 6)


def test_chargers_with_timers_do_not_leave_more_to_the_cheap_end_than_fits_there():
    timers = {"min_up_minutes": 60, "min_down_minutes": 30}
    world, owed_kwh = (
        World(depot(6, 28, min_kw=6, **timers), 0, 0, CHEAP_AT_THE_END),
        [15, 14, 19, 16, 20, 15],
    )
    run = world.play(world.state(**jobs(*[(each, 5) for each in owed_kwh])), 5)
    assert run.kwh("grid_kw") == pytest.approx(sum(owed_kwh))


@pytest.mark.parametrize(
    "takes_kw",
    [lambda _: 7, lambda _: 11, lambda owed_kwh: min(11, 3 + owed_kwh)],
    ids=["7 of 11 kW", "all", "tapers over its last 8 kWh"],
)
def test_a_car_that_takes_less_than_it_is_offered_finishes(takes_kw):
    world = World(depot(1, 17, min_kw=4.2), 0.4, 0, hourly(0.3, (4, 8, 0.1)))
    owed_kwh, drawn_kw, standing, dear_kwh = 40.0, 0.0, None, 0.0
    for hour in np.arange(0, 8, 0.25):
        measured = {"power_kw": drawn_kw, "on": drawn_kw > 0, "is_measured": True}
        dispatch = world.decide(world.state(hour, car0=job(owed_kwh, 8, **measured)), standing)
        drawn_kw, standing = min(dispatch.decision.flexible_kw["car0"], takes_kw(owed_kwh)), dispatch.standing
        owed_kwh, dear_kwh = owed_kwh - drawn_kw / 4, dear_kwh + drawn_kw / 4 * (hour < 4)
        if owed_kwh < 1e-6:
            break
    assert owed_kwh < 1e-6
    assert dear_kwh <= 40 - 4 * 0.75 * takes_kw(40), "the margin is a quarter of the cheap hours at most"


def first_answer(world, now):
    dispatch = world.decide(now)
    after, notes = dispatch.outcome.after, dispatch.standing.notes
    case = Decided(world.site, now, step_limits(world.site, now), dispatch.decision, after, 0.0, notes)
    loads, warnings = FlexibleLoadKind().answer(case)["flexible_loads"], FlexibleLoadKind().warnings(case)
    return {name: each.short_kwh for name, each in loads.items()}, {w.code: w.message for w in warnings}


@pytest.mark.parametrize("min_kw", [0, 4.2, 11])
def test_the_first_answer_says_which_job_the_supply_leaves_short_and_by_how_much(min_kw):
    """Of the 99 kWh that are owed, the link gives 77 by 03:30, and the last car can then take 5.5."""
    world = World(depot(3, 24, min_kw=min_kw), 2, 0, CHEAP_AT_THE_END)
    start = world.state(**jobs((22, 3), (33, 3.5), (44, 4)))
    short_kwh, warnings = first_answer(world, start)
    assert short_kwh == pytest.approx({"car0": 0, "car1": 0, "car2": 16.5}, abs=0.01)
    assert "car2 by 16.5 kWh" in warnings["jobs_exceed_supply"]
    run = world.play(start, 4)
    assert [run.kwh("car0"), run.kwh("car1")] == pytest.approx([22, 33], abs=0.01)
    assert run.kwh("car2") == pytest.approx(27.5, abs=0.01 + min_kw % 11 / 4)


class Depot(World):
    """Each day, eight vans come unannounced by 04:00, to a link that carries three beside a wavering load."""

    def __init__(self, seed, days_known, **keys):
        rng = np.random.default_rng(seed)
        load_kw, prices = rng.uniform(2, 8, 24 * 9), hourly(0.3, (5, 10, 0.1))
        super().__init__(depot(8, 40, 30, **keys), load_kw, 0, prices, exact=False)
        starts_h = rng.integers(0, 5, (8, 8)) - 24 * np.arange(8)[:, None]
        stays_h = rng.integers(3, 7, starts_h.shape)
        visits = starts_h, starts_h + stays_h, stays_h * rng.uniform(4, 7.5, starts_h.shape), range(8)
        visits = np.stack(np.broadcast_arrays(*visits), axis=2)[: 1 + days_known].reshape(-1, 4)
        self._visits = [(at(a), at(b), kwh, f"car{van:.0f}") for a, b, kwh, van in sorted(visits.tolist())]
        self._since = at(-24 * days_known)

    def arrivals(self, now):
        for start, deadline, energy_kwh, name in self._visits:
            now = with_job(now, name, energy_kwh, deadline) if start == now.time else now
        return now

    def observation(self, now):
        seen = super().observation(now)
        seen.past[: max(0, len(seen.past) - (now.time - self._since) // self.site.step_length)] = np.nan
        seen.ahead[:, :2] = np.nan
        past = [
            (a.timestamp(), b.timestamp(), kwh, load_key(n)) for a, b, kwh, n in self._visits if a < now.time
        ]
        weeks = replace(PastWeeks.of_week(self.site, seen.past), jobs=np.array(past).reshape(-1, 4))
        return replace(seen, weeks=weeks)

    def missed_kwh(self):
        run = self.play(self.state(), 10, events=self.arrivals)
        return sum(call.dispatch.outcome.costs.missed_jobs for call in run) / self.site.unbalance_cost_per_kwh

    def missed_on_arrival_kwh(self):
        now, cost = self.state(), 0.0
        while now.time < at(10):
            now = self.arrivals(self.read(now))
            outcome = step(self.site, now, charge_on_arrival(self.site, now))
            now, cost = outcome.after, cost + outcome.costs.missed_jobs
        return cost / self.site.unbalance_cost_per_kwh


@pytest.mark.parametrize(("seed", "days_known", "min_kw"), [(0, 0, 4.2), (1, 7, 11), (2, 7, 4.2)])
def test_a_depot_misses_no_more_than_charging_on_arrival(seed, days_known, min_kw):
    world = Depot(seed, days_known, min_kw=min_kw)
    assert world.missed_kwh() <= world.missed_on_arrival_kwh() + 0.01
