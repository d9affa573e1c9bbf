"""The peak shaver with a timer, on days that repeat."""

import numpy as np
import pytest

from gridhelm_training.backtest.peak_shaver import peak_shaver_policy
from gridhelm_training.backtest.run import backtest
from tests.backtest.histories import billed, timeline
from tests.sites import battery, charge, grid, load, site


def played(plant, day):
    """The third day's steps, and the figures of the second and the third."""
    found = backtest(
        timeline(plant, day * 3), {"rule": peak_shaver_policy(plant)}, [range(24, 72)], bound=False
    )
    return found.steps["rule"][0].iloc[24:], found.results["rule"]


def test_it_holds_the_lowest_limit_that_the_past_days_allow():
    """40 kWh take 20 kW off a peak of two hours."""
    day = [(90 if hour in (12, 13) else 30, 0, 1, 0) for hour in range(24)]
    plant = billed(battery(capacity_kwh=40))
    _, result = played(plant, day)
    assert max(result.peaks_kw["peak"].values()) == pytest.approx(70, abs=1)


def test_the_timer_trades_half_of_the_battery_between_cheap_and_dear_hours():
    day = [(30, 0, 0.1 if hour < 6 else 0.5 if 17 <= hour < 21 else 0.3, 0) for hour in range(24)]
    steps, _ = played(billed(battery(capacity_kwh=40), charges=[{"floor_kw": 60}]), day)
    power_kw = steps["power_kw:ess"]
    assert (power_kw.iloc[:6].sum(), power_kw.iloc[17:21].sum()) == pytest.approx((-20, 20))
    assert power_kw.abs().sum() == pytest.approx(40)


@pytest.mark.parametrize("seed", range(4))
def test_it_breaks_no_limit(seed):
    rng = np.random.default_rng(seed)
    link = grid(demand_charges=[charge(hours=[8, 20])], allow_grid_charging=bool(seed % 2))
    plant = site(
        link, battery(charge_efficiency=0.9, backup_soc=0.2), battery("small", capacity_kwh=9), load()
    )
    assert played(plant, (rng.random((24, 4)) * [130, 60, 1, 0]).tolist())[1].faults == 0
