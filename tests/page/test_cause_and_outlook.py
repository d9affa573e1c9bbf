"""An explanation's first sentence, and what it says of the order, the peak, jobs and limits ahead."""

import pytest

from tests.page.explaining import LINK, explained, with_battery, with_generator
from tests.sites import CURTAILABLE, battery, generator, grid, site

MONTHLY = {"name": "monthly", "price_per_kw": 10}
BILLED = grid(export_price_factor=0.5, demand_charges=[MONTHLY])
CARS = site(LINK, flexible_loads=[{"name": name, "max_kw": 10} for name in "ab"], timezone="Europe/Berlin")
STORM = {"from": "2025-01-21T13:00Z", "until": "2025-01-21T18:00Z", "batteries": {"ess": {"soc_min": 0.9}}}


def first_sentence(explanation):
    return explanation.summary.split(". ")[0].removesuffix(".")


def with_jobs(**owed_and_drawn):
    """All are due in four hours."""
    jobs = {n: {"energy_kwh": kwh, "deadline": "2025-01-21T16:00Z"} for n, (kwh, _) in owed_and_drawn.items()}
    points = {
        name: {"power_kw": kw, "set_point_kw": kw, "missed_kwh": 0, "short_kwh": max(0, kwh - kw - 30)}
        for name, (kwh, kw) in ({"a": (0, 0), "b": (0, 0)} | owed_and_drawn).items()
    }
    grid_kw = 50 + sum(kw for _, kw in owed_and_drawn.values())
    return explained(CARS, {"flexible_loads": jobs}, flexible_loads=points, grid_kw=grid_kw)


@pytest.mark.parametrize(
    ("sent", "power_kw", "worth", "grid_kw", "words"),
    [
        ({}, 50, 0.1, 0, "discharges 50 kW because the grid costs 0.2 per kWh, more than its stored energy"),
        ({"load_kw": 0}, 50, 0.05, -50, "discharges 50 kW because export earns 0.1 per kWh"),
        ({"load_kw": 120}, 20, 0.9, 100, "discharges 20 kW because the grid can give no more than 100 kW"),
        ({"grid": {"peak_kw": {"monthly": 40}}}, 10, 0.9, 40,
         "discharges 10 kW because more import would raise the demand charge monthly"),
        ({"grid": {"available": False}}, 50, 0.9, 0, "discharges 50 kW because the grid is down"),
        ({}, -30, 0.4, 80, "charges 30 kW because the grid costs 0.2 per kWh, less than stored energy"),
        ({"pv_kw": 80}, -30, 0.4, 0, "charges 30 kW to store PV that the load does not need"),
        ({"limits_ahead": [STORM]}, -40, 0.1, 90, "charges 40 kW to reach the announced 90% by 13:00"),
        ({}, 0, 0.3, 50, "rests because the grid costs 0.2 per kWh, and its stored energy is worth more"),
        ({"pv_kw": 80}, 0, 0.05, -30, "rests because export earns 0.1 per kWh, more than storing"),
        ({}, 10, 0.3, 40, "discharges 10 kW as that is expected to cost least"),
    ],
)  # fmt: skip
def test_why_a_battery_does_what_it_does(sent, power_kw, worth, grid_kw, words):
    sent = {"grid": {"peak_kw": {"monthly": 95}}} | sent
    of = site(BILLED, battery())
    found = with_battery(of, {"soc": 0.5}, power_kw, worth, sent, grid_kw=grid_kw, pv_kw=sent.get("pv_kw", 0))
    assert found.summary.startswith(f"ess {words}")


def test_beyond_the_grids_limit_a_battery_competes_with_the_generator():
    sent = {"load_kw": 150, "generators": {"gen": {"power_kw": 60}}}
    answered = {"grid_kw": 100, "generators": {"gen": {"on": True, "power_kw": 60}}}
    found = with_battery(site(LINK, battery(), generator()), {"soc": 0.5}, -10, 0.4, sent, **answered)
    assert found.summary.startswith("ess charges 10 kW because power from gen costs 0.3 per kWh, less than")


def test_a_shortage_names_what_was_lost():
    out = with_generator(site(generator()), {"power_kw": 0, "available": False}, 0, unbalance_kw=50)
    assert out.summary == "Of a load of 50 kW, 50 kW cannot be served, because gen is out of service."
    down = {"grid": {"available": False}}
    dark = with_battery(site(LINK, battery()), {"soc": 0.2}, 20, sent=down, unbalance_kw=30)
    assert first_sentence(dark).endswith("because the grid is down and ess can give only 20 kW")
    large = explained(site(LINK), {"load_kw": 130}, grid_kw=100, unbalance_kw=30)
    assert first_sentence(large).endswith("because all the supply together is too small")


def test_a_rule_of_the_connection_is_named_where_it_binds():
    of = site(grid(export_price_factor=0.5, allow_grid_charging=False), battery())
    words = "The batteries may take no more than the site's own production."
    for power_kw, binds in ((-20, True), (-5, False)):
        found = with_battery(of, {"soc": 0.5}, power_kw, 0.4, {"pv_kw": 20}, pv_kw=20, grid_kw=30 - power_kw)
        assert (words in found.summary) == binds


def test_jobs_are_told_with_their_deadlines_on_the_sites_clock():
    assert first_sentence(with_jobs(a=(20, 0))) == "The jobs wait because their deadlines leave time"
    pressed = with_jobs(a=(20, 0), b=(45, 10))
    assert first_sentence(pressed) == "The jobs draw 10 kW because their deadlines leave no time to wait"
    assert pressed.jobs == [
        "b: 45 kWh by 17:00, in 4 hours. It draws 10 kW, and will be 5 kWh short.",
        "a: 20 kWh by 17:00, in 4 hours. It waits.",
    ]


def test_a_peak_is_set_against_its_period():
    """20.5 of January's 31 days have passed."""
    assert explained(
        site(BILLED, currency="EUR"), {"grid": {"peak_kw": {"monthly": 40}}}, grid_kw=50
    ).peaks == [
        "monthly: 40 kW so far, which bills 400.00 EUR. The period ends at 00:00 on 1 Feb, and 66% of "
        "it has passed. This decision takes the peak to 50 kW."
    ]
    evenings = grid(export_price_factor=0.5, demand_charges=[MONTHLY | {"floor_kw": 60, "hours": [17, 20]}])
    (words,) = explained(site(evenings), {"grid": {"peak_kw": {"monthly": 40}}}, grid_kw=50).peaks
    assert "40 kW so far, under the floor of 60 kW, which bills 600.00." in words
    assert words.endswith("Import at this time does not count.")


@pytest.mark.parametrize(
    ("band", "power_kw", "mode", "words"),
    [
        ((0, 0, -100), 50, "self_consume",
         ["Move the batteries to hold the grid at 0 kW.", "Curtail PV to keep export within 100 kW.",
          "If its inverter takes only modes, ess covers the load and stores any surplus."]),
        ((-100, 70, 0), -10, "charge",
         ["Keep the batteries charging 10 kW while the grid is between 100 kW of export and 70 kW of import. "
          "Beyond that, move them to hold it at the edge.", "Curtail PV to keep export within 0 kW.",
          "If its inverter takes only modes, ess charges at its set-point."]),
    ],
)  # fmt: skip
def test_the_standing_order_in_words(band, power_kw, mode, words):
    grid_band = dict(zip(("low_kw", "high_kw", "curtail_below_kw"), band, strict=True))
    of = site(LINK, CURTAILABLE, battery())
    assert with_battery(of, {"soc": 0.5}, power_kw, mode=mode, grid_band=grid_band).order == words


def test_windows_that_have_not_ended_are_told_in_order():
    begun = {"from": "2025-01-21T11:00Z", "until": "2025-01-21T14:00Z", "grid": {"import_limit_kw": 30}}
    ended = begun | {"until": "2025-01-21T12:00Z"}
    sent = {"limits_ahead": [STORM | {"grid": {"available": False}}, begun, ended]}
    assert with_battery(site(LINK, battery()), {"soc": 0.5}, 0, sent=sent).limits_ahead == [
        "From now until 14:00, the grid imports at most 30 kW.",
        "From 13:00 until 18:00, the grid is out and ess is to hold at least 90%.",
    ]
