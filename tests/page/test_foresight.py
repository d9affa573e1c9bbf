"""What an explanation reads from hand-made plans, whose rows have unequal lengths."""

from datetime import timedelta

import pytest

from gridhelm.dispatch.expected_plan import PlanStep
from tests.page.explaining import LINK, NOON, explained, with_battery
from tests.sites import battery, charge, grid, load, site

HOME = site(LINK, battery())
OUTAGE = {"from": "2025-01-21T15:00Z", "until": "2025-01-22T02:00Z", "grid": {"available": False}}


def plan(*rows):
    """Each is its hours, and what differs from 50 kW of load on the grid at 0.2."""
    steps, start = [], NOON
    for hours, keys in rows:
        fields = {
            "load_kw": 50,
            "import_price": 0.2,
            "grid_kw": 50,
            "generators": {},
            "grid_band": None,
        } | keys
        power_kw, soc = fields.pop("ess", (0, 0.5))
        fields["batteries"] = {"ess": {"power_kw": power_kw, "soc_after": soc, "mode": "hold"}}
        fields["flexible_loads"] = {"car": {"power_kw": fields.pop("car", 0), "expected": "expected" in keys}}
        zeros = dict.fromkeys(("pv_available_kw", "pv_kw", "export_price", "unbalance_kw", "cost"), 0)
        steps.append(PlanStep(start=start, end=(start := start + timedelta(hours=hours)), **zeros | fields))
    return steps


def with_car(energy_kwh, deadline, rows, short_kwh=0, finish=None):
    point = {"power_kw": 0, "set_point_kw": 0, "missed_kwh": 0, "short_kwh": 0}
    sent = {"flexible_loads": {"car": {"energy_kwh": energy_kwh, "deadline": deadline}}}
    jobs = {"car": {"finish": finish, "short_kwh": short_kwh}}
    return explained(site(LINK, load()), sent, plan(*rows), jobs, flexible_loads={"car": point}, grid_kw=50)


def test_the_coming_day_gives_the_batterys_chief_runs_and_the_grids_sum():
    rows = plan(
        (1, {}),
        (0.25, {"ess": (-40, 0.6), "grid_kw": 90}),
        (0.75, {"ess": (-40, 0.9), "grid_kw": 90}),
        (1, {"ess": (10, 0.8), "grid_kw": 40}),
        (10, {"ess": (1, 0.7), "grid_kw": 49}),
        (1, {"ess": (50, 0.2), "grid_kw": 0}),
    )
    assert with_battery(HOME, {"soc": 0.5}, 0, plan=rows, grid_kw=50).coming_day == [
        "The battery charges to 90% from 13:00 until 14:00 and "
        "discharges to 20% from 01:00 until 02:00 on 22 Jan.",
        "The site imports 670 kWh, at up to 90 kW.",
    ]


@pytest.mark.parametrize(
    ("energy_kwh", "deadline", "ending", "short"),
    [
        (15, "2025-01-21T17:00Z", "and is then done.", 0),
        (19, "2025-01-21T17:00Z", "and will be 4 kWh short.", 1),
        (19, "2025-01-25T17:00Z", "and gets 4 kWh after 18:00.", 0),
    ],
)
def test_a_job_is_told_with_its_runs_and_its_end(energy_kwh, deadline, ending, short):
    rows = [(1, {"car": 0}), (0.5, {"car": 10}), (1.5, {"car": 0}), (1, {"car": 10}), (2, {})]
    found = with_car(energy_kwh, deadline, rows, short_kwh=4 * short)
    assert found.jobs[0].endswith(f"It runs from 13:00 until 13:30 and from 15:00 until 16:00, {ending}")
    assert (found.short_jobs, len(found.troubles)) == (short, short)


@pytest.mark.parametrize(
    ("short_kwh", "finish", "done"), [(0, "2025-01-21T14:00Z", "14:00"), (0.02, None, "15:00")]
)
def test_neither_a_job_that_is_only_expected_nor_an_unlikely_miss_is_told(short_kwh, finish, done):
    rows = [(1, {}), (1, {"car": 0.4}), (1, {}), (3, {"car": 10, "expected": True})]
    found = with_car(0.4 + short_kwh / 2, "2025-01-21T15:00Z", rows, short_kwh, finish)
    assert found.jobs[0].endswith("It runs from 13:00 until 14:00, and is then done.")
    assert (found.coming_day[0], found.troubles) == (f"The job is done by {done}.", [])


def test_an_outage_lasts_by_the_plans_load_even_if_the_plan_expects_the_grid_back():
    """50 kWh: 20 in the first hour, and the rest at 40 kW."""
    rows, down = (
        plan((1, {"load_kw": 20}), (0.25, {"load_kw": 40}), (1, {"load_kw": 40})),
        {"available": False},
    )
    (trouble,) = with_battery(HOME, {"soc": 0.5}, 20, sent={"grid": down, "load_kw": 20}, plan=rows).troubles
    assert (
        trouble.message == "The grid is down. The battery is expected to last about 1.8 hours, until 13:45."
    )


def test_unserved_hours_ahead_are_counted_and_a_warning_stands_in_for_a_missing_plan():
    rows = plan(
        (1, {}), (2, {"unbalance_kw": 0.1}), (0.5, {"unbalance_kw": 20}), (10.5, {"unbalance_kw": 50})
    )
    warnings = [{"code": "unserved_ahead", "message": "Load will go unserved."}]
    told, stand_in = (
        with_battery(HOME, {"soc": 0.5}, 0, plan=each, grid_kw=50, warnings=warnings).troubles[0].message
        for each in (rows, ())
    )
    assert told.endswith("unserved for 11 hours from 15:00 until 02:00 on 22 Jan: 535 kWh in all.")
    assert stand_in == "Load will go unserved."


@pytest.mark.parametrize(
    ("sent", "later_price", "power_kw", "worth", "words"),
    [
        ({"limits_ahead": [OUTAGE]}, 0.2, -30, 0.2, "charges 30 kW to be ready for the outage"),
        ({"limits_ahead": [OUTAGE]}, 0.2, 0, 9, "rests because its charge is kept for the outage"),
        ({}, 0.2, 0, 0.9, "rests because its charge is kept for a peak"),
        ({}, 0.5, -30, 0.4, "charges 30 kW because the grid costs 0.2"),
        ({}, 0.5, 0, 0.5, "rests because the grid costs 0.2"),
    ],
)  # fmt: skip
def test_a_cause_beyond_prices_is_named_only_if_no_price_ahead_would_pay(
    sent, later_price, power_kw, worth, words
):
    works = site(grid(export_price_factor=0.5, demand_charges=[charge()]), battery())
    rows = plan((1, {}), (5, {"import_price": later_price}))
    found = with_battery(works, {"soc": 0.5}, power_kw, worth, sent, plan=rows, grid_kw=50 - power_kw)
    assert found.summary.startswith(f"ess {words}")
