"""Steps, live minimums, windows and jobs with no deadline, from the request to the page."""

import pytest
from pydantic import ValidationError

from tests.api.support import NOON, body, codes, decide, running
from tests.page.explaining import explained
from tests.sites import grid, load, site

HOME = site(
    grid(tariff=[{"price": 0.2}], export_price_factor=0.5), load(min_kw=4.14, max_kw=11.04, step_kw=0.69)
)
AT_ONE, AT_TWO = "2027-01-21T13:00:00Z", "2027-01-21T14:00:00Z"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with running(tmp_path_factory.mktemp("chargers"), HOME) as client:
        yield client


def sent(**job):
    return {"load_kw": 1, "pv_kw": 0, "flexible_loads": {"car": {"energy_kwh": 5} | job}}


def test_the_step_that_finishes_a_job_has_a_set_point_of_whole_amps(client):
    car = decide(client, HOME, **sent(deadline=AT_ONE))["flexible_loads"]["car"]
    assert (car["power_kw"], car["set_point_kw"]) == (5, 5.52)


@pytest.mark.parametrize(("worth_per_kwh", "power_kw"), [(0.1, 0), (0.3, 5)])
def test_a_job_with_no_deadline_is_never_short_and_is_stored_and_planned(client, worth_per_kwh, power_kw):
    answer = client.post("/dispatch?plan=true", json=body(HOME, **sent(worth_per_kwh=worth_per_kwh))).json()
    car, planned = answer["flexible_loads"]["car"], answer["plan_summary"]["jobs"]["car"]
    assert (car["power_kw"], car["short_kwh"], answer["warnings"]) == (power_kw, 0, [])
    assert planned == {"finish": AT_ONE if power_kw else None, "short_kwh": 0}
    assert answer["plan_summary"]["costs"]["missed_jobs"] == 0
    stored = client.get(f"/decisions/{answer['id']}").json()
    assert stored["request"]["flexible_loads"]["car"]["worth_per_kwh"] == worth_per_kwh


def test_the_first_answer_knows_what_a_window_leaves_short(client):
    dimmed = {"from": AT_ONE, "until": AT_TWO, "flexible_loads": {"car": {"max_kw": 4.2}}}
    answer = decide(client, HOME, **sent(energy_kwh=20, deadline=AT_TWO), limits_ahead=[dimmed])
    assert answer["flexible_loads"]["car"]["short_kwh"] == pytest.approx(20 - 11.04 - 4.14)
    assert codes(answer) == {"job_cannot_finish"}


@pytest.mark.parametrize("ignored", [{"worth_per_kwh": 0.01}, {"min_kw": 1.38}])
def test_the_deadline_and_the_site_files_minimum_win_with_a_warning(client, ignored):
    answer = decide(client, HOME, **sent(energy_kwh=2, deadline=AT_ONE, **ignored))
    assert (answer["flexible_loads"]["car"]["set_point_kw"], codes(answer)) == (4.14, {"reading_ignored"})


@pytest.mark.parametrize(
    ("job", "field"),
    [
        ({}, "deadline"),
        ({"worth_per_kwh": 15}, "worth_per_kwh"),
        ({"deadline": AT_TWO, "min_kw": 4140}, "min_kw"),
        ({"deadline": AT_TWO, "step_kw": 690}, "step_kw"),
    ],
)
def test_a_bad_job_is_refused_by_name(client, job, field):
    response = client.post("/dispatch", json=body(HOME, **sent(**job)))
    assert response.status_code == 422
    assert f"flexible_loads.car.{field}" in response.text


@pytest.mark.parametrize(("step_kw", "cause"), [(690, "more than the 6 kW"), (1e-5, "more than 1,000 steps")])
def test_a_step_that_does_not_fit_its_load_is_refused(step_kw, cause):
    with pytest.raises(ValidationError, match=cause):
        load(min_kw=4, step_kw=step_kw)


@pytest.mark.parametrize(
    ("limits", "power_kw", "words"),
    [
        ({"available": False}, 0, "A window keeps it off."),
        ({"max_kw": 5}, 4.83, "car draws at most 5 kW"),
        ({}, 6.9, "It moves in steps of 0.69 kW."),
        ({}, 0, "car: up to 20 kWh, at under 0.15"),
    ],
)
def test_the_explanation_names_what_holds_the_load(limits, power_kw, words):
    windows = [{"from": "2025-01-21T12:00Z", "until": NOON, "flexible_loads": {"car": limits}}]
    point = {"power_kw": power_kw, "set_point_kw": power_kw, "missed_kwh": 0, "short_kwh": 0}
    readings = sent(energy_kwh=20, worth_per_kwh=0.15) | {"limits_ahead": windows}
    assert words in str(explained(HOME, readings, flexible_loads={"car": point}, grid_kw=1 + power_kw))
