"""The words for a decision, on hand-made set-points."""

import pytest

from tests.page.explaining import LINK, explained, with_battery, with_generator
from tests.sites import CURTAILABLE, battery, generator, site


@pytest.mark.parametrize(
    ("keys", "reading", "power_kw", "words"),
    [
        ({}, {"power_kw": 50}, 60, ""),
        ({}, {"power_kw": 50, "max_kw": 70}, 70, "It is at its live cap of 70 kW."),
        ({}, {"power_kw": 50, "available": False}, 0, "It was reported unavailable."),
        ({"min_kw": 20}, {"power_kw": 50, "max_kw": 10}, 0,
         "Its live cap of 10 kW is too low for it to run."),
        ({"ramp_up_kw_per_hour": 10}, {"power_kw": 50}, 60,
         "Its ramp lets it rise no further from 50 kW in one step."),
        ({"ramp_up_kw_per_hour": 10}, {"power_kw": 0}, 10,
         "Its ramp lets a start reach no more in one step."),
        ({"ramp_down_kw_per_hour": 10}, {"power_kw": 50}, 40,
         "Its ramp lets it fall no further from 50 kW in one step. It is too high to stop in one step."),
        ({"min_kw": 20, "must_run": True}, {"power_kw": 50}, 20,
         "It is at its minimum power of 20 kW. The site file says that it must run."),
        ({"min_kw": 20, "min_up_minutes": 90}, {"power_kw": 50, "minutes_in_state": 60}, 20,
         "It is at its minimum power of 20 kW. Its minimum up time keeps it on for 30 more minutes."),
        ({"min_down_minutes": 90}, {"power_kw": 0, "minutes_in_state": 15}, 0,
         "Its minimum down time keeps it off for 75 more minutes."),
    ],
)  # fmt: skip
def test_what_holds_a_generator(keys, reading, power_kw, words):
    _, unit, _ = with_generator(site(LINK, generator(**keys)), reading, power_kw).assets
    assert " ".join(unit.binding) == words


@pytest.mark.parametrize(
    ("reading", "power_kw", "words"),
    [
        ({"soc": 0.5}, 10, ""),
        ({"soc": 0.9}, 50, "It is at its discharge limit of 50 kW."),
        ({"soc": 0.5, "charge_limit_kw": 5}, -5, "It is at its live charge limit of 5 kW."),
        ({"soc": 0.9}, -10, "It can take no more: its charge ends at 100%, held by its ceiling."),
        ({"soc": 0.5, "soc_min": 0.4}, 10,
         "It can give no more: its charge ends at 40%, held by its live floor."),
        ({"soc": 0.5, "available": False}, 0, "It was reported unavailable."),
    ],
)  # fmt: skip
def test_what_holds_a_battery(reading, power_kw, words):
    _, unit, _ = with_battery(site(LINK, battery()), reading, power_kw).assets
    assert " ".join(unit.binding) == words


def test_stored_energy_is_set_against_the_price_after_losses_and_wear():
    lossy = battery(charge_efficiency=0.9, discharge_efficiency=0.8, wear_cost_per_kwh=0.05)
    assert with_battery(site(LINK, lossy, currency="EUR"), {"soc": 0.5}, 0, 0.4).worth == [
        "More energy in ess is valued at 0.4 EUR/kWh, above the import price of 0.2 EUR/kWh. After "
        "losses and wear, charging pays with power cheaper than 0.36 EUR/kWh, and discharging pays in place "
        "of power dearer than 0.55 EUR/kWh."
    ]
    assert "below the import price" in with_battery(site(LINK, lossy), {"soc": 0.5}, 0, 0.1).worth[0]
    assert "import price" not in with_battery(site(lossy), {"soc": 0.5}, 0, 0.1).worth[0]


def test_an_island_names_its_only_grid_former_its_reserve_and_its_marginal_cost():
    island = site(generator(min_kw=50, cost_a=0.001), reserve_kw=50)
    words = with_generator(island, {"power_kw": 50}, 50)
    assert words.assets[1].binding[-1] == "Off the grid, it is the only grid-forming unit in service."
    assert words.summary == (
        "gen runs because PV and storage cannot cover the load. The load of 50 kW is met in full. "
        "The reserve binds: just 50 kW is kept spare."
    )
    assert words.prices == "More power from gen costs 0.4 per kWh."


def test_too_much_pv_is_curtailed_or_is_a_surplus():
    capped = explained(
        site(LINK, CURTAILABLE), {"pv_kw": 200}, pv_kw=150, pv_limit_kw=150, curtailed_kw=50, grid_kw=-100
    )
    assert capped.assets[0].set_point == "Gives 150 kW of the 200 kW available; inverters capped at 150 kW"
    assert capped.assets[1].binding == ["It is at its export limit of 100 kW."]
    stuck = explained(site(LINK), {"pv_kw": 150.02}, pv_kw=150.02, grid_kw=-100, unbalance_kw=-0.02)
    assert "a surplus of 0.02 kW" in stuck.summary
    assert stuck.assets[0].binding == ["The site file says that it cannot be curtailed."]


def test_it_says_who_decided_where_no_model_did():
    by_rule, day_one = (
        explained(site(LINK), {}, grid_kw=50, model_version=None, status=status).summary
        for status in ("fallback", "optimal")
    )
    assert by_rule.endswith("is met in full. A plain rule decided, not the model.")
    assert day_one.endswith(
        "is met in full. The day-one critic decided, as the site had no model that fits it."
    )
