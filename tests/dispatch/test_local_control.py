import pytest

from gridhelm.dispatch.local_control import follow
from gridhelm.dispatch.order import GridBand, Order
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
