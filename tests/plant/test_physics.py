import pytest

from gridhelm.plant.physics import step
from tests.sites import CURTAILABLE, battery, decision, generator, grid, running, site, state


@pytest.mark.parametrize(("power_kw", "soc"), [(-100, 0.5 + 25 * 0.9 / 200), (100, 0.5 - 25 / 0.8 / 200)])
def test_100_kw_for_a_quarter_of_an_hour_is_25_kwh_before_losses(power_kw, soc):
    limits = {"charge_limit_kw": 100, "discharge_limit_kw": 100}
    unit = battery(capacity_kwh=200, charge_efficiency=0.9, discharge_efficiency=0.8, **limits)
    plant = site(grid(), unit, step_minutes=15)
    outcome = step(plant, state(plant, ess={"soc": 0.5}), decision(plant, ess=power_kw, grid_kw=-power_kw))
    assert outcome.after.batteries["ess"].soc == pytest.approx(soc)
    assert not outcome.faults


def test_each_part_of_the_cost():
    unit = generator(cost_a=0.01, cost_b=2, cost_c=6, start_cost=7)
    plant = site(grid(), unit, battery(wear_cost_per_kwh=0.1), step_minutes=30)
    now = state(plant, load_kw=254, import_price=3, export_price=1, ess={"soc": 1})
    outcome = step(plant, now, decision(plant, gen=100, ess=50, grid_kw=100))
    expected = {
        "fuel": 153,
        "starts": 7,
        "grid": 150,
        "wear": 2.5,
        "unbalance": 20,
        "demand": 0,
        "missed_jobs": 0,
        "discomfort": 0,
        "demand_response": 0,
    }
    assert outcome.costs.model_dump() == pytest.approx(expected)
    assert (outcome.costs.total, outcome.unbalance_kw, outcome.faults) == (332.5, 4, [])


def test_export_earns_the_export_price_and_the_rest_is_curtailed():
    plant = site(grid(), CURTAILABLE)
    now = state(plant, pv_kw=130, import_price=3, export_price=0.5)
    outcome = step(plant, now, decision(plant, pv_kw=100, grid_kw=-100))
    assert (outcome.costs.total, outcome.curtailed_kw) == (-50, 30)


def test_a_timer_counts_on_and_starts_again_at_a_switch():
    plant = site(generator("stays"), generator("stops"), step_minutes=15)
    now = state(plant, stays=running(0, minutes_in_state=30), stops=running(0, minutes_in_state=30))
    after = step(plant, now, decision(plant, stays=0)).after.generators
    assert [(unit.on, unit.minutes_in_state) for unit in after.values()] == [(True, 45), (False, 15)]


def test_the_reserve_counts_the_link_running_units_and_stored_energy():
    plant = site(grid(), generator("on"), generator("off"), battery(), reserve_kw=200)
    now = state(plant, load_kw=90, on=running(30, max_kw=80), ess={"soc": 0.1})
    assert step(plant, now, decision(plant, grid_kw=60, on=30)).reserve_miss_kw == 200 - (40 + 50 + 10)


@pytest.mark.parametrize(
    ("now", "powers", "fault"),
    [
        ({"load_kw": 101}, {"grid_kw": 101}, "grid at 101"),
        ({"load_kw": 5, "pv_kw": 9}, {"pv_kw": 5}, "pv at 5"),
        ({"load_kw": 1}, {"ess": 1}, "ess at 1"),
        ({"load_kw": 5}, {"gen": 5}, "gen at 5"),
        ({"load_kw": 20, "gen": {"available": False}}, {"gen": 20}, "gen may not be on"),
        ({"gen": running(20, minutes_in_state=5)}, {}, "gen may not be off"),
        ({"load_kw": 5}, {"grid_kw": 4}, "avoidable unbalance of 1"),
        ({"grid": {"available": False}}, {}, "no grid-forming unit"),
    ],
)
def test_the_check_names_what_is_wrong(now, powers, fault):
    plant = site(grid(), generator(min_kw=10, min_up_minutes=60), battery(grid_forming=False))
    assert step(plant, state(plant, **now), decision(plant, **powers)).faults[0].startswith(fault)
