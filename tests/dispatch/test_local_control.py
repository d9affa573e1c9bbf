import numpy as np
import pytest

from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.dispatch.order import GridBand, Order
from gridhelm.plant.physics import step
from gridhelm.plant.site import Pv
from gridhelm.plant.state import cold_state
from tests.backtest.histories import eventful
from tests.sites import CURTAILABLE, battery, decision, generator, grid, powers, running, site, state

HALF = {"soc": 0.5}


def order(band=None, follower=None, **battery_kw):
    edges = band and GridBand(**dict(zip(("low_kw", "high_kw", "curtail_below_kw"), band, strict=True)))
    return Order(battery_kw=battery_kw, modes={}, grid_band=edges, follower=follower)


@pytest.mark.parametrize(
    ("band", "held_kw", "load_kw", "pv_kw", "expected"),
    [
        ((0, 0, -100), 5, 30, 10, {"pv_kw": 10, "ess": 20}),
        ((0, 0, -100), 5, 80, 0, {"ess": 50, "grid_kw": 30}),
        ((0, 100, -100), 0, 30, 10, {"pv_kw": 10, "grid_kw": 20}),
        ((0, 100, -100), 0, 10, 30, {"pv_kw": 30, "ess": -20}),
        ((-100, 40, -100), -10, 20, 0, {"ess": -10, "grid_kw": 30}),
        ((-100, 40, -100), -10, 45, 0, {"ess": 5, "grid_kw": 40}),
        ((0, 0, -5), 0, 10, 90, {"pv_kw": 65, "ess": -50, "grid_kw": -5}),
        ((-500, 500, -500), 0, 120, 0, {"ess": 20, "grid_kw": 100}),
    ],
)
def test_a_battery_keeps_the_band(band, held_kw, load_kw, pv_kw, expected):
    home = site(grid(), battery(), CURTAILABLE)
    now = state(home, load_kw=load_kw, pv_kw=pv_kw, ess=HALF)
    assert powers(follow(home, now, decision(home), order(band, ess=held_kw))) == pytest.approx(expected)


def test_batteries_share_by_their_room_and_none_charges_another():
    pair = site(grid(), battery("a"), battery("b", discharge_limit_kw=25))
    now = state(pair, load_kw=15, a=HALF, b=HALF)
    followed = follow(pair, now, decision(pair), order((0, 0, -100), a=-20, b=0))
    assert powers(followed) == pytest.approx({"a": 10, "b": 5})


@pytest.mark.parametrize(
    ("follower", "load_kw", "pv_kw", "expected"),
    [
        ("ess", 60, 0, {"gen": 40, "ess": 20}),
        ("gen", 60, 0, {"gen": 60}),
        ("ess", 120, 0, {"gen": 70, "ess": 50}),
        ("gen", 200, 0, {"gen": 100, "ess": 50}),
        ("gen", 10, 100, {"gen": 20, "ess": -50, "pv_kw": 40}),
    ],
)
def test_off_the_grid_the_follower_moves_first_and_nothing_starts(follower, load_kw, pv_kw, expected):
    island = site(generator(min_kw=20), generator("spare"), battery(), CURTAILABLE)
    now = state(island, load_kw=load_kw, pv_kw=pv_kw, ess=HALF, gen=running(40))
    followed = follow(island, now, decision(island, gen=40), order(follower=follower, ess=0))
    assert powers(followed) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "held_kw", "band", "expected"),
    [
        ("allow_grid_charging", -40, (-100, 100, -100), {"pv_kw": 15, "ess": -15, "grid_kw": 20}),
        ("allow_grid_charging", -10, (-100, 100, 100), {"pv_kw": 10, "ess": -10, "grid_kw": 20}),
        ("allow_battery_export", 40, (-100, 100, -100), {"pv_kw": 15, "ess": 20, "grid_kw": -15}),
    ],
)
def test_the_connections_rules_come_before_the_order(rule, held_kw, band, expected):
    home = site(grid(**{rule: False}), battery(), CURTAILABLE)
    now = state(home, load_kw=20, pv_kw=15, ess=HALF)
    assert powers(follow(home, now, decision(home), order(band, ess=held_kw))) == pytest.approx(expected)


@pytest.mark.parametrize(("pv_kw", "ess_kw"), [(20, 10), (45, -15)])
def test_a_shared_inverter_passes_its_rating_and_the_battery_stores_what_is_clipped(pv_kw, ess_kw):
    home = site(grid(), battery(shares_pv_inverter=True), Pv(inverter_kw=30))
    followed = follow(
        home, state(home, load_kw=70, pv_kw=pv_kw, ess=HALF), decision(home), order((0, 0, -100), ess=0)
    )
    assert powers(followed) == pytest.approx({"pv_kw": pv_kw, "ess": ess_kw, "grid_kw": 40})


@pytest.mark.parametrize("seed", range(20))
def test_no_order_makes_it_break_a_limit(seed):
    history, rng = eventful(seed), np.random.default_rng(seed)
    plant, now = history.site, cold_state(history.site)
    for row in range(len(history)):
        now = history.enter(now, row, len(history))
        low_kw, high_kw = sorted(rng.uniform(-80, 80, 2))
        band = (low_kw, high_kw, rng.uniform(-80, 80)) if now.grid.available else None
        given = order(band, ess=rng.uniform(-60, 60), small=rng.uniform(-60, 60))
        stale = merit_order_decision(plant, now.with_readings(history.values[row - 1].tolist()))
        outcome = step(plant, now, follow(plant, now, stale, given))
        assert [fault for fault in outcome.faults if "avoidable unbalance" not in fault] == []
        now = outcome.after
