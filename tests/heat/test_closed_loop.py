"""Days whose best use of a store is plain."""

from itertools import groupby

import numpy as np
import pytest

from gridhelm.dispatch.solver import UNTIL_PROVED
from gridhelm_training.baselines import perfect_foresight_bound
from gridhelm_training.ems import Ems
from gridhelm_training.timeline import Timeline
from tests.dispatch.worlds import World, hourly
from tests.heat.support import celsius, history, kw, last_day
from tests.sites import battery, grid, site, store, window

PEAK_TARIFF = hourly(0.1, (16, 21, 0.5))
LINK = grid(day_ahead_prices=True)


@pytest.mark.parametrize(("cools", "ems"), [(False, Ems()), (True, Ems(thermostats=True))], ids=str)
def test_without_a_battery_a_store_is_filled_before_the_peak_tariff_and_rests_in_it(cools, ems):
    of = site(LINK, store(cools=cools, loss_kw_per_degree=0.002, ambient_c=80 if cools else 20))
    calls = last_day(of, history(9, import_price=PEAK_TARIFF, tank__draw_kw=-1 if cools else 1), ems)
    assert kw(calls)[16:21] == pytest.approx(0)
    assert kw(calls)[15] > 1
    assert sum(call.outcome.costs.discomfort for call in calls) == pytest.approx(0, abs=0.1)


def test_a_tank_keeps_a_margin_before_the_usual_shower_and_little_at_night():
    showers = np.concatenate([hourly(0, (7, 8, 4 * (day % 2))) for day in range(30)])
    of = site(LINK, store(loss_kw_per_degree=0.01))
    temperatures_c = celsius(last_day(of, history(30, tank__draw_kw=showers), tank={"temperature_c": 41}))
    assert temperatures_c[8] > 47.5, "no shower came that day, but the tank was ready for one of 8 °C"
    assert temperatures_c[2:5].max() < 42


@pytest.mark.parametrize("ems", [Ems(), Ems(calls_per_step=3, stale=True, noise=0.04)], ids=str)
def test_an_on_off_unit_keeps_its_timers_and_starts_seldom(ems):
    of = site(LINK, store(min_kw=4, min_up_minutes=45, min_down_minutes=30), step_minutes=15)
    calls = last_day(of, history(9, 15, tank__draw_kw=2), ems, hours=5, tank={"temperature_c": 43})
    runs = [(on, len(list(own)) * 15 / ems.calls_per_step) for on, own in groupby(kw(calls) > 0)]
    assert set(kw(calls)) == {0, 4}
    assert all(minutes >= (45 if on else 30) for on, minutes in runs[1:-1])
    assert sum(on for on, _ in runs) <= 3
    assert 40 <= celsius(calls).min() <= celsius(calls).max() <= 60


def test_an_announced_band_is_reached_as_it_begins():
    world = World(site(grid(), store(loss_kw_per_degree=0.01)), 1, 0, 0.2)
    comfort = [window(6, 9, heat_stores={"tank": {"min_c": 55}})]
    temperatures_c = celsius(world.play(world.state(tank={"temperature_c": 42}, limits_ahead=comfort), 9))
    assert temperatures_c[3] < 45
    assert temperatures_c[6:].min() >= 55


def test_comfort_follows_the_schedule():
    by_day = {"from": "06:00", "to": "09:00", "unless_needed": True, "heat_stores": {"tank": {"min_c": 55}}}
    of = site(LINK, store(loss_kw_per_degree=0.05), schedule=[by_day])
    temperatures_c = celsius(last_day(of, history(9), hours=14, tank={"temperature_c": 42}))
    assert temperatures_c[6:9].min() >= 55
    assert temperatures_c[[2, 13]].max() < 45
    with pytest.raises(ValueError, match="which a schedule can only narrow"):
        site(LINK, store(min_c=56), schedule=[by_day])


def test_in_an_outage_the_battery_is_kept_for_the_load_however_dear_the_discomfort():
    world = World(
        site(grid(), battery(capacity_kwh=10), store(discomfort_cost_per_degree_hour=100)), 2, 0, 0.2
    )
    outage = [window(0, 4, grid={"available": False})]
    run = world.play(world.state(ess={"soc": 1}, tank={"temperature_c": 30}, limits_ahead=outage), 4)
    assert (run.kwh("unbalance_kw"), run.kwh("tank")) == pytest.approx((0, 2), abs=1e-3)


@pytest.mark.parametrize("days", [2, 17], ids=["one window", "two windows"])
def test_the_bound_buys_all_heat_in_the_cheap_hours(days):
    """The 5 kWh above the floor are free, and the last step's draw of 1 kWh is never felt."""
    of = site(LINK, store())
    timeline = Timeline.from_history(of, history(days, load_kw=0, import_price=PEAK_TARIFF, tank__draw_kw=1))
    bound = perfect_foresight_bound(timeline, timeline.stretches(), UNTIL_PROVED)
    assert bound == pytest.approx(0.1 * (24 * days - 5 - 1))
