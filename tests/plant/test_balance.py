import pytest

from gridhelm.plant.balance import least_unbalance_kw
from gridhelm.plant.limits import step_limits
from tests.sites import battery, generator, grid, site, state


@pytest.mark.parametrize(("load_kw", "least_kw"), [(0, 0), (10, 0), (15, 5), (27, 3), (110, 0), (130, 20)])
def test_a_load_between_off_and_minimum_power_misses_by_the_nearer_edge(load_kw, least_kw):
    plant = site(grid(import_limit_kw=10, export_limit_kw=10), generator(min_kw=40))
    assert least_unbalance_kw(step_limits(plant, state(plant)), load_kw) == least_kw


def test_a_committed_generator_leaves_no_other_choice():
    plant = site(grid(import_limit_kw=10, export_limit_kw=0), generator(min_kw=40))
    limits = step_limits(plant, state(plant))
    assert [least_unbalance_kw(limits, 15, {0: on}) for on in (False, True)] == [5, 25]


@pytest.mark.parametrize(("battery_forms", "least_kw"), [(True, 0), (False, 30)])
def test_an_engine_that_must_form_the_grid_can_force_a_surplus(battery_forms, least_kw):
    plant = site(generator(min_kw=40), battery(grid_forming=battery_forms))
    assert least_unbalance_kw(step_limits(plant, state(plant, ess={"soc": 1})), 10) == least_kw
