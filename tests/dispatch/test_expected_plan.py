"""The plan against playing its future, step by step."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from gridhelm.dispatch.expected_plan import expected_plan
from gridhelm.dispatch.observation import add_tariff
from gridhelm.plant.decision import Decision
from gridhelm.plant.physics import step
from tests.dispatch.random_worlds import random_world
from tests.dispatch.worlds import HOUR, World, hourly
from tests.sites import at, battery, charge, grid, job, load, site, window

DEAR_EVENING = hourly(0.2, (2, 3, 0.1), (3, 4, 0.12), (17, 20, 0.5))


def plan_of(world, now, observation=None):
    observation = observation or world.observation(now)
    grounds = world.dispatcher.grounds(observation, now)
    return expected_plan(
        world.dispatcher, observation, now, grounds, world.dispatcher.decide(now, grounds)
    ).plan


def hours_of(row):
    return (row.end - row.start) / HOUR


@pytest.mark.parametrize("trait", ["plain", "windows", "several batteries", "generator", "island", "jobs"])
def test_on_an_hourly_site_its_first_hours_are_what_then_happens(trait):
    """Later stages last several hours, and later decisions see further."""
    world, start = random_world(trait, seed=3)
    plan, run = plan_of(world, start)[:8], world.play(start, 8, standing=False)
    assert [row.start for row in plan] == [call.state.time for call in run]
    sizes_kwh = np.array([b.usable_kwh for b in world.site.batteries])
    shares = sizes_kwh / sizes_kwh.sum()
    assert [np.dot(shares, [b.soc_after for b in row.batteries.values()]) for row in plan] == pytest.approx(
        [np.dot(shares, [b.soc for b in call.after.batteries.values()]) for call in run], abs=0.05
    )
    assert sum(row.cost for row in plan) == pytest.approx(run.cost, rel=0.02)


def test_on_a_site_with_short_steps_its_first_hours_are_what_then_happens():
    of = site(grid(), battery(charge_efficiency=0.9, wear_cost_per_kwh=0.11), load(), step_minutes=15)
    world = World(of, 40, hourly(0, (10, 14, 45)), DEAR_EVENING, 0.02)
    start = world.state(0.6, car=job(15, by_hour=7))
    plan, run = [row for row in plan_of(world, start) if row.end <= at(8)], world.play(start, 7.4)
    after = {call.after.time: call.after.batteries["ess"].soc for call in run}
    assert [row.end for row in plan[:4]] == [at(0.75), at(1), at(1.5), at(2)]
    assert [row.batteries["ess"].soc_after for row in plan] == pytest.approx(
        [after[row.end] for row in plan], abs=0.1
    )
    assert sum(row.cost for row in plan) == pytest.approx(run.cost, rel=0.01)
    assert sum(
        row.flexible_loads["car"].power_kw * hours_of(row) for row in plan if row.flexible_loads
    ) == pytest.approx(15)


@pytest.mark.parametrize("step_minutes", [5, 15, 40, 45, 60])
@pytest.mark.parametrize(
    "day", [datetime(2025, 3, 29, 20, 7, tzinfo=UTC), datetime(2025, 10, 25, 20, 7, tzinfo=UTC)]
)
def test_it_covers_a_day_without_a_gap_and_keeps_every_limit(step_minutes, day):
    link = grid(import_limit_kw=60, demand_charges=[charge(period="day")])
    of = site(link, battery(), load(), step_minutes=step_minutes, timezone="Europe/Berlin")
    world, hour = World(of, 20, 0, DEAR_EVENING), (day - at(0)) / HOUR
    now = world.state(hour, car=job(30, by_hour=0, deadline=of.start_of(day + 9 * HOUR, step_minutes)))
    plan = plan_of(world, now)
    assert plan[0].start == now.time
    assert timedelta(hours=24) <= plan[-1].end - plan[0].start
    assert all(row.end == later.start for row, later in pairwise(plan))
    for row in plan:
        now = now.covering(row.start, row.end).with_readings(
            [row.load_kw, row.pv_available_kw, row.import_price, row.export_price]
        )
        battery_kw, flexible_kw = (
            {name: unit.power_kw for name, unit in units.items()}
            for units in (row.batteries, row.flexible_loads)
        )
        outcome = step(
            of,
            now,
            Decision(
                generators={},
                battery_kw=battery_kw,
                flexible_kw=flexible_kw,
                grid_kw=row.grid_kw,
                pv_kw=row.pv_kw,
            ),
        )
        assert not outcome.faults
        # The midnight after a clock change cuts a step of 40 or 45 minutes short, but no row.
        if 60 % step_minutes == 0 or row.end <= day + 24 * HOUR:
            assert outcome.costs.total == pytest.approx(row.cost, abs=1e-3)
        # A row's powers are rounded, which leaves a trace of the job.
        owed = {name: each for name, each in outcome.after.flexible_loads.items() if each.energy_kwh > 1e-4}
        now = outcome.after.model_copy(update={"flexible_loads": owed})


@pytest.mark.parametrize(("start", "until"), [(6.25, 6.75), (6.5, 8.25)])
def test_it_imports_nothing_in_load_shedding_off_the_hour(start, until):
    world = World(site(grid(), battery(), step_minutes=15), 20, 0, DEAR_EVENING)
    plan = plan_of(world, world.state(limits_ahead=[window(start, until, grid={"available": False})]))
    shed = [row for row in plan if row.start < at(until) and row.end > at(start)]
    assert (shed[0].start, shed[-1].end) == (at(start), at(until))
    assert all(row.grid_kw == row.unbalance_kw == 0 for row in shed)


def test_it_follows_the_tariff_on_a_sites_first_call():
    tariff = [{"price": 0.2}, {"price": 0.5, "from": "17:00", "to": "20:00"}]
    world = World(
        site(grid(tariff=tariff, export_price_factor=0), battery()), 20, 0, hourly(0.2, (17, 20, 0.5))
    )
    now = world.state(18)
    known = world.observation(now)
    ahead = np.full_like(known.ahead, np.nan)
    add_tariff(world.site, now.time, ahead)
    first = replace(known, past=known.past * np.nan, ahead=ahead, earlier=np.array([[20, 0, 0.5, 0]]))
    plan = plan_of(world, now, first)[:24]
    assert [row.import_price for row in plan] == pytest.approx([0.5] * 2 + [0.2] * 21 + [0.5])
    assert plan[-1].grid_kw == pytest.approx(0)
