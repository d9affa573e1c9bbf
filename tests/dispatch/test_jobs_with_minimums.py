"""Loads with a minimum power or timers, in closed loop. The best costs are worked by hand."""

import numpy as np
import pytest

from tests.dispatch.worlds import World, hourly
from tests.sites import at, charge, grid, job, load, site

CAR = load(max_kw=11, min_kw=4)
METERED = {"is_measured": True}


class QuarterHours(World):
    """Each series has a value a step."""

    def rows(self, time, first, count):
        steps = (time - at(0)) // self.site.step_length + first + np.arange(count)
        return np.column_stack([each.take(steps, mode="wrap") for each in self.series]).astype(float)


def home(*assets):
    return site(*assets, step_minutes=15)


def starts(run, name):
    return int((np.diff(run.kw(name) > 0, prepend=0) > 0).sum())


def test_under_a_capacity_tariff_a_car_takes_its_minimum_in_the_cheap_hours():
    link = grid(demand_charges=[charge(price_per_kw=5, floor_kw=2)])
    world = World(home(link, CAR), 0.5, 0, hourly(0.3, (1, 4, 0.2)), exact=False)
    run = world.play(world.state(car=job(12, by_hour=6, **METERED)), 5)
    assert run.kw("grid_kw").max() == pytest.approx(4.5)
    assert run.between(1, 4).kwh("car") == pytest.approx(12)


def test_a_heater_makes_one_run_around_the_cheap_hours():
    heater = load("heater", max_kw=2, min_kw=2, min_up_minutes=60, min_down_minutes=45)
    world = World(home(grid(), heater), 0, 0, hourly(0.4, (2, 3, 0.1)))
    run = world.play(world.state(heater=job(2.5, by_hour=5)), 4)
    assert (run.cost, starts(run, "heater")) == pytest.approx((2 * 0.1 + 0.5 * 0.4, 1))


def test_a_car_whose_minimum_is_above_the_surplus_makes_one_run_through_the_sunniest_hours():
    pv_kw = hourly(0, (0, 1, 2), (1, 3, 3.5), (3, 4, 2.5))
    world = World(home(grid(), CAR), 0, pv_kw, 0.3, 0.05)
    run = world.play(world.state(car=job(8, by_hour=8, **METERED)), 4)
    assert run.between(1, 3).kw("car") == pytest.approx(4)


def test_a_car_takes_the_cheapest_quarter_hours():
    prices = np.full(96, 0.3)
    prices[:4], prices[[6, 13]] = 0.2, 0.1
    world = QuarterHours(home(grid(), CAR), 0, 0, prices)
    assert world.play(world.state(car=job(5.5, by_hour=5, **METERED)), 4).cost == pytest.approx(0.55)


def test_three_loads_behind_one_fuse_stagger_their_starts():
    """No third runs beside two. The cheap hours hold all 15 kWh only if an appliance runs all the time."""
    washer, dryer = (load(name, max_kw=2, min_kw=2, interruptible=False) for name in ("washer", "dryer"))
    fuse = home(grid(import_limit_kw=5.25), washer, dryer, load(max_kw=3.7, min_kw=1.4))
    world = World(fuse, 0, 0, hourly(0.3, (0, 3, 0.1)), exact=False)
    run = world.play(world.state(washer=job(3, 4), dryer=job(4, 4), car=job(8, 4)), 4)
    assert run.kwh("grid_kw") == pytest.approx(15)
    assert run.cost == pytest.approx(1.5)
