"""The first estimate of a stored kWh's worth, on days that can be solved by hand."""

import numpy as np
import pytest

from gridhelm.dispatch.convex.storage_worth import SEGMENTS, StorageWorth
from tests.sites import CURTAILABLE, battery, generator, grid, site

ROOMY = {"capacity_kwh": SEGMENTS * 10, "charge_limit_kw": 500, "discharge_limit_kw": 500}
"""Each segment holds 10 kWh."""


def worths(of, *scenarios):
    """A scenario's hours are rows of load, PV and import price. Exports earn nothing."""
    load_kw, pv_kw, price = np.array(scenarios, float).transpose(2, 1, 0)
    prices = np.array([price[:, 0], 0 * price[:, 0]])
    return StorageWorth(of).per_kwh(load_kw, pv_kw, prices, prices[:, 0], np.ones(len(price)))


def test_energy_serves_the_dearest_hours_first_and_is_worthless_once_the_sun_will_refill():
    of = site(grid(import_limit_kw=1000), CURTAILABLE, battery(**ROOMY))
    found = worths(of, [(30, 0, 0.5), (20, 0, 0.2), (0, 900, 0.2)])
    assert found == pytest.approx([0.5] * 3 + [0.2] * 2 + [0] * 19, abs=1e-6)


def test_energy_is_worth_no_more_than_buying_it_before_it_is_needed():
    of = site(grid(import_limit_kw=1000), CURTAILABLE, battery(**ROOMY, charge_efficiency=0.8))
    found = worths(of, [(0, 0, 0.2), (30, 0, 0.5), (0, 900, 0.2)])
    assert found == pytest.approx([0.2 / 0.8] * 3 + [0] * 21, abs=1e-6)


def test_losses_and_wear_come_off_and_a_generator_sets_the_price_on_an_island():
    of = site(
        generator(cost_b=0.3), CURTAILABLE, battery(**ROOMY, discharge_efficiency=0.5, wear_cost_per_kwh=0.1)
    )
    found = worths(of, [(20, 0, 0), (0, 900, 0)])
    assert found == pytest.approx([0.5 * (0.3 - 0.1)] * 4 + [0] * 20, abs=1e-6)


def test_a_peak_above_the_link_is_priced_by_its_chance():
    of = site(grid(import_limit_kw=100), CURTAILABLE, battery(**ROOMY), unbalance_cost_per_kwh=10)
    found = worths(of, [(120, 0, 0.2), (0, 900, 0.2)], [(0, 0, 0.2), (0, 900, 0.2)])
    assert found == pytest.approx([10 / 2] * 2 + [0.2 / 2] * 10 + [0] * 12, abs=1e-5)
