"""The draw and the constants, from the temperatures that come in."""

import numpy as np
import pytest

from gridhelm.assets.heat.balances import Balances, fit, last_balance
from gridhelm.assets.heat.kind import HeatStoreKind
from gridhelm.plant.physics import step
from gridhelm.plant.synthetic import correlated_noise
from gridhelm_training.history import write_history
from tests.api.support import as_toml
from tests.heat.support import history
from tests.lifecycle.support import gridhelm
from tests.sites import at, decision, grid, site, state, store

ROOMS = {"name": "rooms", "cop": 3, "ambient_c": None, "min_c": 20, "max_c": 23}
TRUE_SIZE, TRUE_LOSS = 8, 0.2


def rooms(size_factor=1, loss_factor=1):
    return store(**ROOMS, kwh_per_degree=size_factor * TRUE_SIZE, loss_kw_per_degree=loss_factor * TRUE_LOSS)


def heated_by_a_thermostat(days, seed):
    """Temperature, power and weather. Its night setback moves it, and a wandering draw disturbs it."""
    rng, hours = np.random.default_rng(seed), 24 * days
    outdoor_c, draw_kw = 6 * correlated_noise(rng, hours, 30), 0.3 * correlated_noise(rng, hours, 5)
    temperatures_c, powers_kw = [21.0], []
    for hour in range(hours):
        now_c = temperatures_c[-1]
        powers_kw.append(4.0 * (now_c < (22 if hour % 24 > 5 else 20)))
        gain_kw = 3 * powers_kw[-1] - TRUE_LOSS * (now_c - outdoor_c[hour]) - draw_kw[hour]
        temperatures_c.append(now_c + gain_kw / TRUE_SIZE)
    return np.round(temperatures_c[:-1], 1), np.array(powers_kw), outdoor_c


@pytest.mark.parametrize("calls", [1, 4])
@pytest.mark.parametrize("is_measured", [False, True])
def test_a_steps_draw_is_found_at_any_call_rate(calls, is_measured):
    """A measured unit runs at twice the power that it is told."""
    of, notes, told = site(grid(), rooms()), {}, None
    now = state(of, outdoor_c=5, rooms={"draw_kw": 1.5, "is_measured": is_measured})
    for call in range(1, calls + 2):
        notes, told = HeatStoreKind().learn(of, now, told, notes, 60 / calls), decision(of, rooms=call / 4)
        done = decision(of, rooms=call / 4 * (1 + is_measured))
        now = step(of, now.covering(now.time, at(call / calls)), done).after
    found = Balances(*last_balance(rooms(), notes).values())
    assert found.draw_kw(TRUE_SIZE, TRUE_LOSS) == pytest.approx(1.5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("factors", [(0.5, 1), (2, 1), (1, 0.5), (1, 2), (2, 0.5)])
def test_a_week_of_readings_corrects_wrong_constants(factors, seed):
    stated = rooms(*factors)
    found = fit(stated, Balances.measured(site(stated), stated, *heated_by_a_thermostat(7, seed)), 1)
    assert found.kwh_per_degree == pytest.approx(TRUE_SIZE, rel=0.05)
    assert found.loss_kw_per_degree == pytest.approx(TRUE_LOSS, rel=0.3)


@pytest.mark.parametrize(("steps", "error_c"), [(1, 4), (1, -21), (5, -21)])
def test_wrong_readings_teach_no_draw(steps, error_c):
    temperature_c, *rest = heated_by_a_thermostat(3, 0)
    temperature_c[30 : 30 + steps] += error_c
    kept = Balances.measured(site(rooms()), rooms(), temperature_c, *rest).without_glitches(rooms(), 1)
    assert np.flatnonzero(np.isnan(kept.heat_kw)).tolist() == [29, 29 + steps]


def test_readings_that_show_nothing_leave_the_constants_alone():
    steady = Balances(np.full(200, 3.0), np.full(200, 15.0), np.zeros(200))
    assert fit(rooms(), steady, 1)[:2] == pytest.approx((TRUE_SIZE, TRUE_LOSS))


def test_the_command_estimates_both_constants_from_a_history_with_a_gap(tmp_path):
    temperature_c, power_kw, outdoor_c = heated_by_a_thermostat(30, 0)
    frame = history(30, outdoor_c=outdoor_c, rooms__temperature_c=temperature_c, rooms__power_kw=power_kw)
    write_history(frame.drop(frame.index[100:200]), tmp_path / "history.csv")
    (tmp_path / "site.toml").write_text(as_toml(site(grid(), rooms(2, 0.5), store())))
    hours, size, loss, error, tank = gridhelm(
        f"fit-heat {tmp_path}/site.toml {tmp_path}/history.csv"
    ).splitlines()
    assert hours == "rooms: from 616 hours"
    assert [float(line.split()[2]) for line in (size, loss)] == pytest.approx([TRUE_SIZE, TRUE_LOSS], rel=0.1)
    assert "predicted within 0.0" in error
    assert "'tank.temperature_c' and 'tank.power_kw'" in tank
