import random

import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.physics import step
from tests.sites import CURTAILABLE, battery, generator, grid, powers, running, site, state

PLANT = site(grid(), generator("dear", cost_b=3), generator("cheap", cost_b=1), battery(), CURTAILABLE)


@pytest.mark.parametrize(
    ("load_kw", "pv_kw", "expected"),
    [
        (10, 40, {"pv_kw": 40, "ess": -30}),
        (10, 90, {"pv_kw": 90, "ess": -50, "grid_kw": -30}),
        (10, 200, {"pv_kw": 160, "ess": -50, "grid_kw": -100}),
        (80, 10, {"pv_kw": 10, "ess": 50, "grid_kw": 20}),
        (200, 0, {"ess": 50, "cheap": 100, "grid_kw": 50}),
        (270, 0, {"ess": 50, "cheap": 100, "grid_kw": 100, "dear": 20}),
    ],
)
def test_the_order_of_sources_and_sinks(load_kw, pv_kw, expected):
    now = state(PLANT, load_kw=load_kw, pv_kw=pv_kw, import_price=2, ess={"soc": 0.5})
    assert powers(merit_order_decision(PLANT, now)) == expected


def test_a_running_unit_is_kept_before_another_starts():
    now = state(PLANT, load_kw=150, import_price=2, dear=running(50))
    assert powers(merit_order_decision(PLANT, now)) == {"grid_kw": 100, "dear": 50}


def test_the_one_set_of_fixed_engines_that_meets_the_load_is_found():
    plant = site(*(generator(f"g{kw}", min_kw=kw, max_kw=kw) for kw in (30, 50, 70, 110)))
    assert powers(merit_order_decision(plant, state(plant, load_kw=140))) == {"g30": 30, "g110": 110}


@pytest.mark.parametrize("seed", range(4))
def test_too_many_fixed_engines_to_enumerate_still_pass_the_check(seed):
    rng = random.Random(seed)
    sizes_kw = [rng.uniform(10, 100) for _ in range(14)]
    plant = site(
        *(generator(f"g{i}", min_kw=kw, max_kw=kw, cost_b=rng.random()) for i, kw in enumerate(sizes_kw))
    )
    now = state(plant, load_kw=rng.uniform(100, 500))
    outcome = step(plant, now, merit_order_decision(plant, now))
    assert not outcome.faults
    assert abs(outcome.unbalance_kw) < 2
