"""What each view shows, in Chromium."""

import re

from playwright.sync_api import expect

from tests.api.support import stored_ids
from tests.page.fleet import ODD


def cells(table_row):
    return table_row.locator("th, td")


def test_each_site_has_a_card_with_its_state_and_its_model(visit, server):
    visit.go()
    plant, odd, quiet = (
        visit.main.locator("article", has=visit.page.get_by_role("heading", name=name))
        for name in ("plant", ODD.name, "quiet")
    )
    models = server.client.get("/models").json()["models"]
    active = next(each["version"] for each in models if each["site"] == "plant" and each["active"])
    for words in ("No recent call", "days ago", "21 Jan 2025, 15:00", "Cost today–0 decisions", active):
        expect(plant).to_contain_text(words)
    expect(odd).to_contain_text(re.compile("1 warning.*(just now|minutes? ago).*is off and measures 5 kW"))
    expect(quiet).to_contain_text(re.compile("No decision yet.*POST /dispatch.*a plain rule decides"))


def test_a_site_with_unserved_load_comes_first(visit, server):
    fleet = server.client.get("/sites").json()
    fleet["sites"][-1]["activity"]["last_decision"]["unbalance_kw"] = 0.004
    visit.page.route("**/sites", lambda route: route.fulfill(json=fleet))
    visit.go()
    expect(visit.main.locator("article header").first).to_have_text("year0.004 kW unserved")


def test_a_site_whose_database_is_down_is_not_called_balanced(visit, server):
    fleet = server.client.get("/sites").json()
    fleet["sites"] = [fleet["sites"][0] | {"name": "plant", "activity": None}]
    visit.page.route("**/sites", lambda route: route.fulfill(json=fleet))
    visit.go()
    expect(visit.main).to_contain_text("plantUnknownThe database does not answer.")


def test_an_unbalance_leads_from_the_timeline_to_its_explanation_and_on(visit):
    visit.go("sites/plant")
    # 600 kW less 30 of PV, 200 from the grid, 200 from the generator and 57 from the battery.
    expect(visit.main).to_contain_text("Unbalance in this period: 113 kWh unserved")
    expect(visit.main).to_contain_text("Load870 kWhover 3 hours")
    for panel in ("Supply and load, kW", "Unbalance, peak kW", "State of charge", "Price per kWh"):
        expect(visit.main.locator(".plot").get_by_text(panel)).to_be_visible()

    visit.link("113 kW unserved on 21 Jan 2025, 14:00").click()
    expect(visit.main).to_contain_text("Of a load of 600 kW, 113 kW cannot be served")
    expect(visit.main.locator(".binding")).to_have_text(
        [
            "It is at its rating of 200 kW.",
            "It can give no more: its charge ends at 20%, held by its floor.",
            "It is at its import limit of 200 kW.",
        ]
    )
    expect(visit.main).to_contain_text(re.compile("one more kWh in ess at .* the import price of 0.2 EUR"))
    expect(visit.main.locator("tbody td")).to_have_text(
        ["62.00 EUR", "5.00 EUR", "40.00 EUR", "1,130.00 EUR", "1,237.00 EUR"]
    )

    visit.link("Earlier decision").click()
    expect(visit.main).to_contain_text("The load of 120 kW is met in full.")
    visit.link("Earlier decision").click()
    expect(visit.main).to_contain_text("This is where the site's record begins.")


def test_a_model_shows_its_validation_and_its_curves(visit):
    visit.go("sites/plant/models")
    rows = visit.main.locator("tbody tr")
    expect(cells(rows.nth(0))).to_have_text(["This model", "1,050.00 EUR", "50.00 EUR (5%)", "0 kWh"])
    expect(cells(rows.nth(1))).to_have_text(["Myopic rule", "1,200.00 EUR", "200.00 EUR (20%)", "3 kWh"])
    expect(visit.main.locator("figcaption")).to_have_text(["Critic loss", "Reward"])
    expect(visit.main.locator("figure .point")).to_have_count(6)

    visit.link("v1-").click()
    expect(visit.main).to_contain_text("This model recorded none.")
    visit.go("sites/plant/models?version=v9")
    expect(visit.main).to_contain_text("This site has no usable version v9.")


def test_a_what_if_solves_new_readings_and_stores_nothing(visit, server):
    before = stored_ids(server.client, site="plant")
    visit.go("sites/plant/what-if")
    load = visit.page.get_by_label("Load, kW")
    expect(load).to_have_value("150")
    load.fill("300")
    visit.page.get_by_role("group", name="Grid").get_by_label("Available").uncheck()
    visit.solve()
    # 30 of PV, 200 from the generator, and the 7 to which the last request held the battery.
    expect(visit.main).to_contain_text("Of a load of 300 kW, 63 kW cannot be served")

    visit.page.get_by_label("Keep that request's forecast and live limits").uncheck()
    outdated = visit.main.get_by_text("The readings have changed")
    expect(outdated).to_be_visible()
    visit.solve()
    expect(visit.main).to_contain_text("Of a load of 300 kW, 13 kW cannot be served")
    expect(outdated).to_be_hidden()

    assert stored_ids(server.client, site="plant") == before
    assert {url for url in visit.requested if "/dispatch" in url} == {f"{server.url}/dispatch?dry_run=true"}


def test_a_what_if_names_and_marks_a_refused_reading(visit):
    visit.go("sites/plant/what-if")
    load = visit.page.get_by_label("Load, kW")
    load.fill("150000")
    visit.solve()
    expect(visit.page.get_by_role("alert")).to_contain_text("it looks like watts")
    expect(load).to_have_attribute("aria-invalid", "true")


def test_a_new_site_says_what_comes_next_and_can_be_tried(visit):
    for view, words in [
        ("", "Decisions appear once the site's EMS calls POST /dispatch."),
        ("/decision", "No decision yet"),
        ("/models", "A plain rule decides until gridhelm train adds one."),
        ("/what-if", "Nothing solved yet"),
    ]:
        visit.go(f"sites/quiet{view}")
        expect(visit.main).to_contain_text(words)
    visit.page.get_by_label("Load, kW").fill("40")
    visit.page.get_by_label("Minutes on or off").fill("10")
    visit.solve()
    expect(visit.main).to_contain_text("Starts, and runs at 40 kW")
    expect(visit.main).to_contain_text("A plain rule decided, not the model.")


def test_an_address_that_leads_nowhere_says_why(visit, server):
    foreign = stored_ids(server.client, site=ODD.name)[0]
    for address, words in [
        ("sites/nowhere", "There is nothing here"),
        ("sites/plant/nothing", "There is nothing here"),
        ("sites/plant/decision?id=abc", "there is no such decision"),
        (f"sites/plant/decision?id={foreign}", "That decision is for the site"),
        ("sites/plant?days=7", "No decision in this periodThe last one was for 21 Jan 2025, 15:00."),
        ("sites/plant?since=2020-01-01&until=2025-01-01", "Choose again: the period may be at most 400 days"),
        (
            "sites/plant?since=2025-01-02&until=2025-01-01",
            "Choose again: the period must end after it begins",
        ),
    ]:
        visit.go(address)
        expect(visit.main).to_contain_text(words)


def test_a_service_that_does_not_answer_is_reported_and_tried_again(visit):
    visit.page.route("**/sites", lambda route: route.abort(), times=1)
    visit.go()
    expect(visit.page.get_by_role("alert")).to_contain_text("The service does not answer.")
    visit.page.route("**/sites", lambda route: route.fulfill(body="<h1>Log in</h1>"), times=1)
    visit.button("Try again").click()
    expect(visit.page.get_by_role("alert")).to_contain_text("is not gridhelm's")
    visit.button("Try again").click()
    expect(visit.link("plant")).to_be_visible()


def test_a_view_that_cannot_be_refreshed_is_marked_until_it_can(new_visit, server):
    visit = new_visit(server.url).with_key("reader")
    visit.page.clock.install()
    visit.go()
    visit.page.route("**/sites", lambda route: route.abort())
    visit.page.clock.fast_forward(10_000)
    stale = visit.page.get_by_text("What you see is out of date.")
    expect(stale).to_be_visible()
    expect(visit.link("plant")).to_be_visible()
    visit.page.unroute("**/sites")
    visit.page.clock.fast_forward(5000)
    expect(stale).to_be_hidden()
