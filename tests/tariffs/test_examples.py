"""The manual's tariffs against bills worked by hand."""

import re
from datetime import datetime
from pathlib import Path

import pytest

from gridhelm.dispatch.merit_order import merit_order_decision
from gridhelm.plant.events import at_time
from gridhelm.plant.physics import step
from gridhelm.plant.request import DispatchRequest
from gridhelm.plant.site_file import parse_site
from gridhelm.plant.state import cold_state
from gridhelm.plant.telemetry import ANY_POWER, read_state

PAGE = (Path(__file__).parents[2] / "docs" / "tariffs.md").read_text(encoding="utf-8")
CALIFORNIA, NORWAY, FLANDERS, GERMANY = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)


def bill(example, zone, minutes, net_kw, **prices):
    """Energy, and demand with each charge's least bill. `net_kw` is by local time, for one step each."""
    top = f'name = "a"\ntimezone = "{zone}"\nstep_minutes = {minutes}\nunbalance_cost_per_kwh = 1000\n'
    site, plant, energy = parse_site(top + example), None, 0.0
    demand = sum(charge.bill(0) for charge in site.demand_charges)
    for clock, kw in net_kw.items():
        time = datetime.fromisoformat(clock).replace(tzinfo=site.zone)
        sent = DispatchRequest(timestamp=time, load_kw=max(kw, 0), pv_kw=max(-kw, 0), **prices)
        read = read_state(site, sent, ANY_POWER)
        plant = at_time(site, plant or cold_state(site, time), read.time).with_readings(read.readings)
        outcome = step(site, plant, merit_order_decision(site, plant))
        plant, energy, demand = outcome.after, energy + outcome.costs.grid, demand + outcome.costs.demand
    return pytest.approx((energy, demand))


def test_california_in_summer():
    net_kw = {
        "2027-07-06 10:00": 300,
        "2027-07-06 15:45": 200,
        "2027-07-10 16:00": 160,
        "2027-07-12 21:00": 240,
    }
    energy = (300 * 0.14 + 200 * 0.17 + 160 * 0.22 + 240 * 0.17) / 4
    assert bill(CALIFORNIA, "America/Los_Angeles", 15, net_kw) == (energy, 300 * 38 + 160 * 50 + 240 * 11)


def test_california_in_spring():
    net_kw = {"2027-04-06 10:00": 300, "2027-04-06 15:45": 200, "2027-04-10 20:45": 160}
    energy = (300 * 0.07 + 200 * 0.14 + 160 * 0.20) / 4
    assert bill(CALIFORNIA, "America/Los_Angeles", 15, net_kw) == (energy, 300 * 38 + 160 * 3)


@pytest.mark.parametrize(("last_kw", "tier"), [(3, 147), (4, 147), (4.1, 252)])
def test_norway(last_kw, tier):
    """7 and 6 kW are on one day, so the days are 7, 4 and the last. 17 May is a holiday, on a Monday."""
    net_kw = {
        "2027-05-04 07:00": 7,
        "2027-05-04 22:00": 6,
        "2027-05-17 12:00": 4,
        "2027-05-18 12:00": last_kw,
    }
    energy = 7 * 1.4 + 6 * 1.3 + 4 * 1.3 + last_kw * 1.4
    assert bill(NORWAY, "Europe/Oslo", 60, net_kw, import_price=1) == (energy, tier)


@pytest.mark.parametrize(("peak_kw", "demand"), [(2, 11.25), (6, 27)])
def test_flanders(peak_kw, demand):
    net_kw = {"2027-02-03 12:00": -4, "2027-02-03 18:00": peak_kw, "2027-02-09 18:00": 1}
    assert bill(FLANDERS, "Europe/Brussels", 15, net_kw) == ((0.3 * (peak_kw + 1) - 4 * 0.04) / 4, demand)


def test_germany():
    net_kw = {"2027-03-31 04:45": 8, "2027-03-31 12:00": -4, "2027-03-31 17:00": 4, "2027-04-01 17:00": 2}
    energy = (8 * 0.12 - 4 * 0.08 + 4 * 0.24 + 2 * 0.19) / 4
    assert bill(GERMANY, "Europe/Berlin", 15, net_kw, import_price=0.1) == (energy, 0)
