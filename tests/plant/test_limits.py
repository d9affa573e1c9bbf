import pytest

from gridhelm.plant.limits import step_limits
from tests.sites import CURTAILABLE, battery, generator, grid, running, site, state

RAMPS = {"ramp_up_kw_per_hour": 30, "ramp_down_kw_per_hour": 20}
TIMERS = {"min_up_minutes": 120, "min_down_minutes": 60}


@pytest.mark.parametrize(
    ("unit", "now", "may_stop", "span"),
    [
        ({"min_kw": 10}, {}, True, (10, 100)),
        (RAMPS, running(50), False, (30, 80)),
        (RAMPS, running(20), True, (0, 50)),
        (RAMPS, running(101), False, (81, 100)),
        (RAMPS, {"power_kw": 0.2}, True, (0, 30)),
        (RAMPS | {"min_kw": 40}, {}, True, (40, 40)),
        (RAMPS | {"min_kw": 40}, running(40), True, (40, 70)),
        (RAMPS | {"min_kw": 40}, running(5), True, (40, 40)),
        (RAMPS, running(90, max_kw=50), False, (50, 50)),
        (TIMERS, running(50, minutes_in_state=119), False, (0, 100)),
        (TIMERS, running(50, minutes_in_state=120), True, (0, 100)),
        (TIMERS, {"minutes_in_state": 59}, True, None),
        (TIMERS | RAMPS, running(90, minutes_in_state=0, available=False), True, None),
        (TIMERS | {"min_kw": 40}, running(90, minutes_in_state=0, max_kw=39), True, None),
        ({}, {"max_kw": 500}, True, (0, 100)),
        ({"must_run": True}, {}, False, (0, 100)),
        ({"must_run": True}, running(50, available=False), True, None),
        ({"must_run": True} | TIMERS, {"minutes_in_state": 0}, True, None),
    ],
)
def test_what_a_generator_may_do(unit, now, may_stop, span):
    plant = site(generator(**unit))
    [allowed] = step_limits(plant, state(plant, gen=now)).generators
    assert (allowed.may_stop, allowed.running if allowed.may_run else None) == (may_stop, span)


def test_a_ramp_is_per_hour():
    plant = site(generator(**RAMPS), step_minutes=15)
    assert step_limits(plant, state(plant, gen=running(50))).generators[0].running == (45, 57.5)


@pytest.mark.parametrize(
    ("now", "span"),
    [
        ({"soc": 0.5}, (-37.5, 15)),
        ({"soc": 0.14}, (-50, 0)),
        ({"soc": 1.0}, (0, 40)),
        ({"soc": 0.5, "state_of_health": 0.5}, (-18.75, 7.5)),
        ({"soc": 0.5, "charge_limit_kw": 5, "discharge_limit_kw": 4}, (-5, 4)),
        ({"soc": 0.5, "soc_min": 0.4, "soc_max": 0.58}, (-10, 5)),
        ({"soc": 0.5, "soc_min": 0, "soc_max": 1}, (-37.5, 15)),
        ({"soc": 0.5, "soc_min": 0.7, "soc_max": 0.3}, (0, 0)),
        ({"soc": 0.5, "available": False}, (0, 0)),
    ],
)
def test_what_a_battery_may_do(now, span):
    plant = site(battery(soc_min=0.2, soc_max=0.8, charge_efficiency=0.8, discharge_efficiency=0.5))
    assert step_limits(plant, state(plant, ess=now)).batteries[0] == pytest.approx(span)


@pytest.mark.parametrize(
    ("live", "span"),
    [
        ({}, (-100, 100)),
        ({"import_limit_kw": 20, "export_limit_kw": 0}, (0, 20)),
        ({"import_limit_kw": 900}, (-100, 100)),
        ({"available": False}, (0, 0)),
    ],
)
def test_what_the_grid_may_do(live, span):
    plant = site(grid())
    assert step_limits(plant, state(plant, grid=live)).grid == span


def test_pv_gives_way_only_if_it_is_curtailable():
    spans = [step_limits(plant, state(plant, pv_kw=7)).pv for plant in (site(), site(CURTAILABLE))]
    assert spans == [(7, 7), (0, 7)]
