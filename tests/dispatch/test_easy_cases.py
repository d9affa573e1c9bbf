"""Peaks and shortages that any look-ahead should get right, with the forecaster's own doubt."""

from dataclasses import replace

import numpy as np
import pytest

from gridhelm.dispatch.expected_plan import expected_plan
from gridhelm.dispatch.observation import Observation
from tests.dispatch.manual_control import by_band
from tests.dispatch.worlds import World, hourly
from tests.sites import CURTAILABLE, at, battery, charge, generator, grid, site, window

LOSSY = {"charge_efficiency": 0.95, "discharge_efficiency": 0.95}
OUT = {"available": False}
SHOP = site(
    grid(
        import_limit_kw=200,
        tariff=[{"price": 0.1, "export_price": 0.03}, {"price": 0.25, "from": "17:00", "to": "21:00"}],
        demand_charges=[
            charge("any time", price_per_kw=30),
            charge("evening", price_per_kw=50, hours=[17, 21]),
        ],
    ),
    CURTAILABLE,
    battery(wear_cost_per_kwh=0.02, **LOSSY),
    step_minutes=30,
)


class NewWorld(World):
    """It knows the tariff, and its readings since the first midnight."""

    def observation(self, now):
        alone, steps = Observation.alone(self.site, now), round((now.time - at(0)) / self.site.step_length)
        is_known = np.arange(len(alone.past)) >= len(alone.past) - steps
        return replace(alone, past=np.where(is_known[:, None], super().observation(now).past, np.nan))


def plan_of(world, now, observation):
    grounds = world.dispatcher.grounds(observation, now)
    dispatch = world.dispatcher.decide(now, grounds)
    return dispatch, expected_plan(world.dispatcher, observation, now, grounds, dispatch).plan


def test_a_small_battery_shaves_a_large_daily_peak_by_all_its_power():
    link = grid(import_limit_kw=4000, export_limit_kw=0, demand_charges=[charge()])
    of = site(link, battery(charge_limit_kw=20, discharge_limit_kw=20, **LOSSY))
    world = World(of, hourly(2000, (8, 18, 2150), (11, 12, 2300)), 0, 0.15, exact=False)
    run = world.play(world.state(14 * 24, ess={"soc": 0.1}, grid={"peak_kw": {"peak": 2280}}), 40)
    assert run.kw("grid_kw").max() == pytest.approx(2280)


def test_a_new_site_with_a_steady_load_lowers_its_bill_and_does_not_charge_at_full_power():
    """Left alone, its peaks cost 80 × 60 kW. From a few night hours it expects a higher load by day."""
    world = NewWorld(SHOP, 60, 0, hourly(0.1, (17, 21, 0.25)), 0.03, exact=False)
    peaks_kw = world.play(world.state(ess={"soc": 0.5}), 24)[-1].after.grid.peak_kw
    assert peaks_kw["any time"] <= 60 + 50 / 2
    assert 30 * peaks_kw["any time"] + 50 * peaks_kw["evening"] < 80 * 60


@pytest.mark.parametrize("hour", [6, 12, 18])
def test_no_row_of_a_plan_charges_into_a_peak_even_under_a_higher_load(hour):
    world, billed_kw = (
        World(SHOP, 80, 50 * (hour == 12), 0.1, 0.03, exact=False),
        {"any time": 75, "evening": 45},
    )
    now = world.state(hour, ess={"soc": 0.5}, grid={"peak_kw": billed_kw})
    _, plan = plan_of(world, now, Observation.alone(SHOP, now))
    for row in plan[1:]:
        unit, is_dear = row.batteries["ess"], 17 <= row.start.hour < 21
        if is_dear and row.grid_kw > billed_kw["evening"]:
            assert unit.power_kw >= -1
        if unit.mode == "charge":
            found = by_band(SHOP, now, row.grid_band, unit.power_kw, 1.5 * row.load_kw, row.pv_kw, 0)
            most_kw = max(row.grid_kw, billed_kw["evening" if is_dear else "any time"])
            assert found.battery_kw >= 0 or found.grid_kw <= most_kw + 1e-3
    assert any(row.batteries["ess"].mode == "charge" for row in plan)


@pytest.mark.parametrize("units", [[], [battery(capacity_kwh=30, **LOSSY)]])
def test_a_standby_diesel_runs_for_the_daily_peak_and_not_all_month(units):
    """A kW less of the steady 60 kW would save 20, and cost 0.3 more in each hour of the month."""
    diesel = generator(min_kw=20, max_kw=80, cost_b=0.4, cost_c=4, start_cost=2)
    world = World(
        site(grid(import_limit_kw=200, demand_charges=[charge(price_per_kw=20)]), diesel, *units),
        hourly(60, (18, 19, 130)),
        0,
        0.1,
        exact=False,
    )
    run = world.play(world.state(), 36)
    assert [call.hour for call, kw in zip(run, run.kw("gen"), strict=True) if kw > 0] == [18]
    assert run.kw("grid_kw").max() <= 70


def test_a_car_that_will_leave_is_not_counted_on_for_the_evening_peak():
    """The home's own battery must so be filled first, and kept through the dear afternoon."""
    link = grid(export_limit_kw=0, demand_charges=[charge(floor_kw=40)])
    of = site(link, battery(capacity_kwh=50, **LOSSY), battery("car", grid_forming=False, **LOSSY))
    world = World(of, hourly(10, (18, 20, 60)), 0, hourly(0.1, (12, 18, 0.4)), exact=False)
    away = window(10, 22, batteries={"car": OUT})
    run = world.play(world.state(6, car={"soc": 1}, limits_ahead=[away]), 15)
    assert run.between(10, 21).kw("car") == pytest.approx(0)
    assert run.kw("grid_kw").max() <= 40 + 1e-3


@pytest.mark.parametrize(("hours", "short_kwh"), [(2, 0), (8, 60)])
def test_an_answer_warns_of_the_unserved_load_that_its_plan_has(hours, short_kwh):
    world = World(site(grid(), battery()), 20, 0, 0.3)
    now = world.state(limits_ahead=[window(6, 6 + hours, grid=OUT)])
    dispatch, plan = plan_of(world, now, world.observation(now))
    planned_kwh = sum(row.unbalance_kw * (row.end - row.start).total_seconds() / 3600 for row in plan)
    assert planned_kwh == pytest.approx(short_kwh, abs=0.1)
    warned = [each.message for each in dispatch.warnings if each.code == "unserved_ahead"]
    assert ["60 kWh" in message for message in warned] == [True] * bool(short_kwh)


@pytest.mark.parametrize("hour", range(0, 24, 2))
def test_a_new_site_spends_no_charge_for_nothing_before_an_announced_peak(hour):
    """The price is flat, so a kWh saves the same later. The next two hours need all 100 kWh."""
    link = grid(import_limit_kw=200, export_price_factor=0, demand_charges=[charge(price_per_kw=100)])
    of = site(link, battery(), unbalance_cost_per_kwh=1000)
    world = World(of, hourly(100, (hour + 1, hour + 3, 150), hours=96), 0, 0.2, exact=False)
    now = world.state(hour, ess={"soc": 1}, grid={"peak_kw": {"peak": 100}})
    observation = replace(world.observation(now), past=Observation.alone(of, now).past)
    dispatch, _ = plan_of(world, now, observation)
    assert dispatch.decision.battery_kw["ess"] == pytest.approx(0, abs=1e-6)
