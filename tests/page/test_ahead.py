"""What lies ahead of a live site: its plan, order, peak, jobs and announced limits."""

import re
from datetime import timedelta
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from tests.api.support import decide
from tests.page.fleet import DEPOT, NOW, ms

HOUR = timedelta(hours=1)


@pytest.fixture
def called(server):
    """The start of the hour in which the depot has just called."""
    cap = {"from": (NOW + 3 * HOUR).isoformat(), "until": (NOW + 5 * HOUR).isoformat()}
    decide(
        server.client,
        DEPOT,
        timestamp=(NOW + timedelta(seconds=5)).isoformat(),
        load_kw=40,
        pv_kw=0,
        grid={"peak_kw": {"monthly": 90}, "power_kw": 43},
        flexible_loads={"van": {"energy_kwh": 25, "deadline": (NOW + 9 * HOUR).isoformat()}},
        limits_ahead=[cap | {"grid": {"import_limit_kw": 45}}],
    )
    return NOW


def topic(visit, title):
    return visit.main.locator(".outlook section", has=visit.page.get_by_role("heading", name=title))


def test_the_timeline_goes_on_into_the_plan_and_tells_what_stands(visit, server, called):
    visit.go("sites/depot")
    expect(visit.main.locator(".readout")).to_contain_text(
        re.compile("Explain this decision.*Grid meter 43 kW")
    )
    for title, words in [
        ("Standing order", "If its inverter takes only modes"),
        ("Peak", "monthly: 90 kW so far, which bills 900.00 EUR"),
        ("Jobs", f"van: 25 kWh by {called + 9 * HOUR:%H:%M}"),
        ("Announced limits", "the grid imports at most 45 kW"),
    ]:
        expect(topic(visit, title)).to_contain_text(words)
    expect(visit.main.locator(".figures")).to_contain_text(
        re.compile("Grid cost, metered.*Peak, monthly90 kW")
    )

    plan = server.client.get("/sites/depot/plan").json()["plan"]
    plot = visit.page.evaluate("(({ data, layout }) => ({ data, layout }))(document.querySelector('.plot'))")
    drawn = {trace["name"]: dict(zip(trace["x"], trace["y"], strict=True)) for trace in plot["data"]}
    for before, step in pairwise(plan[:20]):
        assert drawn["grid_kw"][ms(step["start"])] == pytest.approx(step["grid_kw"])
        assert drawn["soc"][ms(step["start"])] == pytest.approx(before["batteries"]["ess"]["soc_after"])
    window = [ms((called + hours * HOUR).isoformat()) for hours in (3, 5)]
    assert window in [[shape["x0"], shape["x1"]] for shape in plot["layout"]["shapes"]]
    assert plot["layout"]["xaxis"]["range"][1] >= ms((called + 24 * HOUR).isoformat())

    for key in ("End", "Enter"):
        visit.page.get_by_role("slider").press(key)
    expect(visit.main.locator(".readout")).to_contain_text("Planned, from forecasts")
    assert visit.page.evaluate("location.hash") == "#/sites/depot"


def test_an_expected_job_is_drawn_apart_and_an_unlikely_unbalance_has_no_marker(visit, server, called):
    planned = server.client.get("/sites/depot/plan").json()
    for row in planned["plan"]:
        row["unbalance_kw"] = 0
    rare, sure = planned["plan"][12:14]
    rare |= {"unbalance_kw": 0.3, "flexible_loads": {"car": {"power_kw": 7, "expected": True}}}
    sure |= {"unbalance_kw": 30}
    visit.page.route("**/plan?*", lambda route: route.fulfill(json=planned))
    visit.go("sites/depot")
    expect(visit.main.locator(".readout")).to_contain_text("Expected jobs 0 kW")
    visit.page.wait_for_function("() => document.querySelector('.plot').data")
    traces = visit.page.evaluate("document.querySelector('.plot').data")
    drawn = {trace["name"]: dict(zip(trace["x"], trace["y"], strict=True)) for trace in traces}
    assert [drawn[name][ms(rare["start"])] for name in ("flexible_kw", "expected_kw")] == [0, -7]
    assert list(drawn["peak_unserved_kw"].values()) == [30]


def test_a_plan_that_cannot_be_had_leaves_the_past_and_a_note(visit, called):
    visit.page.route("**/plan?*", lambda route: route.fulfill(status=503, json={"detail": "Too busy."}))
    visit.go("sites/depot")
    expect(visit.main).to_contain_text("The plan cannot be shown. Too busy.")
    expect(visit.main.locator(".readout")).to_contain_text("Load 40 kW")


def test_a_what_if_takes_jobs_and_a_peak_and_keeps_what_was_announced(visit, called):
    van, car = (visit.page.get_by_role("group", name=name) for name in ("van", "car"))
    visit.go("sites/depot/what-if")
    expect(van.get_by_label("Energy owed")).to_have_value("25")
    van.get_by_label("Energy owed").fill("")
    car.get_by_label("Energy owed").fill("7,5")
    visit.page.get_by_label("Peak so far, monthly").fill("60")
    visit.solve()
    expect(visit.page.get_by_role("alert")).to_contain_text("Deadline: is required")

    car.get_by_label("Deadline").fill(f"{called + 6 * HOUR:%Y-%m-%dT%H:%M}")
    visit.solve()
    expect(topic(visit, "Jobs").locator("p")).to_contain_text([f"car: 7.5 kWh by {called + 6 * HOUR:%H:%M}"])
    expect(topic(visit, "Jobs")).not_to_contain_text("van")
    expect(topic(visit, "Peak")).to_contain_text("60 kW so far")
    expect(topic(visit, "Announced limits")).to_contain_text("at most 45 kW")
