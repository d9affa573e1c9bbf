"""What each view shows, in Chromium."""

import re

from playwright.sync_api import expect

from tests.api.support import decide, stored_ids
from tests.page.fleet import ODD, RENAMED
from tests.page.visit import SITES
from tests.sites import battery, grid, site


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
    expect(quiet).to_contain_text(re.compile("No decision yet.*POST /dispatch.*the day-one critic decides"))


def test_a_live_shortage_comes_first_and_an_old_one_is_a_silence(visit, server):
    fleet = server.client.get("/sites").json()
    live = next(each for each in fleet["sites"] if each["name"] == ODD.name)
    fleet["now"] = live["activity"]["last_decision"]["valid_from"]

    def short(name, unbalance_kw, **keys):
        last = live["activity"]["last_decision"] | {"unbalance_kw": unbalance_kw} | keys
        return live | {"name": name, "activity": live["activity"] | {"last_decision": last}}

    old = {"valid_from": "2020-01-01T00:00Z", "valid_until": "2020-01-01T01:00Z"}
    fleet["sites"] = [short("a", 4, **old), short("b", 0.004), short("c", 224)]
    visit.page.route(SITES, lambda route: route.fulfill(json=fleet))
    visit.go()
    expect(visit.main.locator("article header")).to_have_text(
        ["c224 kW unserved", "b0.004 kW unserved", "brokenNot served", "aNo recent call"]
    )
    expect(visit.main.locator("article").last.locator(".notice")).to_have_count(0)


def test_a_site_whose_file_is_invalid_says_why_it_is_not_served(visit):
    for address in ("", "sites/broken/decision"):
        visit.go(address)
        expect(visit.main).to_contain_text(re.compile("brokenNot servedsite.toml: .*max_kv", re.DOTALL))


def test_a_model_that_no_longer_fits_is_not_called_active(visit):
    visit.go("sites/renamed/models")
    expect(visit.main.locator(".badge")).to_have_text(["Not deciding"] * 2)
    expect(visit.main).to_contain_text("Train a new one")


def test_an_open_decision_follows_newer_ones_and_says_when_it_cannot(visit, new_visit, server):
    visit.go(f"sites/plant/decision?id={stored_ids(server.client, site='plant')[1]}")
    expect(visit.main).to_contain_text("This is not the site's latest decision.")

    renamed = site(grid(export_price_factor=0.5), battery("new"), name=RENAMED.name)
    decide(server.client, renamed, timestamp="2025-03-01T10:00:00Z", load_kw=60)
    visit = new_visit(server.url).with_key("reader")
    visit.page.clock.install()
    visit.go("sites/renamed/decision")
    expect(visit.main).to_contain_text(re.compile("ran out .* days ago.*The load of 60 kW is met in full"))
    decide(server.client, renamed, timestamp="2025-03-01T11:00:00Z", load_kw=404)
    visit.page.clock.fast_forward(10_000)
    expect(visit.main).to_contain_text("224 kW cannot be served")
    expect(visit.main).not_to_contain_text("224.000")
    visit.settle()
    visit.page.route(SITES, lambda route: route.abort())
    visit.page.clock.fast_forward(10_000)
    expect(visit.page.get_by_text("What you see is out of date.")).to_be_visible()


def test_a_site_whose_database_is_down_is_not_called_balanced(visit, server):
    fleet = server.client.get("/sites").json()
    fleet["sites"] = [fleet["sites"][0] | {"name": "plant", "activity": None}]
    visit.page.route(SITES, lambda route: route.fulfill(json=fleet))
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
            "It can give no more: its charge ends at 20%, held by its floor.",
            "It is at its rating of 200 kW.",
            "It is at its import limit of 200 kW.",
        ]
    )
    expect(visit.main).to_contain_text(
        re.compile("More energy in ess is valued at .* the import price of 0.2 EUR/kWh")
    )
    expect(visit.main.locator("tbody td")).to_have_text(
        ["62.00 EUR", "5.00 EUR", "40.00 EUR", "1,130.00 EUR", "1,237.00 EUR"]
    )

    visit.link("Earlier decision").click()
    expect(visit.main).to_contain_text("The load of 120 kW is met in full.")
    visit.link("Earlier decision").click()
    expect(visit.main).to_contain_text("This is where the site's record begins.")


def test_a_model_shows_its_validation_and_its_curves(visit):
    visit.go("sites/plant/models")
    newer, older = (cells(visit.main.locator(".versions tbody tr").nth(each)) for each in (0, 1))
    expect(newer).to_contain_text(["Active", "4", "1,050.00 EUR", "50.00 EUR (5%)", "200.00 EUR (20%)"])
    expect(older).to_contain_text(["v1-", "0.00 EUR"])
    expect(visit.main).to_contain_text("not all tried on the same days")
    rows = visit.main.locator(".detail tbody tr")
    expect(cells(rows.nth(0))).to_have_text(["This model", "1,050.00 EUR", "50.00 EUR (5%)", "0 kWh"])
    expect(cells(rows.nth(1))).to_have_text(["Day-one critic", "1,100.00 EUR", "100.00 EUR (10%)", "0 kWh"])
    expect(visit.main).to_contain_text("The learned correction did not help")
    expect(cells(rows.nth(2))).to_have_text(["Myopic rule", "1,200.00 EUR", "200.00 EUR (20%)", "3 kWh"])
    expect(visit.main.locator("figcaption")).to_have_text(["Critic loss", "Reward"])
    expect(visit.main.locator("figure .point")).to_have_count(6)

    visit.link("v1-").click()
    expect(visit.main).to_contain_text("This model recorded none.")
    visit.go("sites/plant/models?version=v9")
    expect(visit.main).to_contain_text("This site has no usable version v9.")


def test_a_new_site_says_what_comes_next_and_can_be_tried(visit):
    for view, words in [
        ("", "Decisions appear once the site's EMS calls POST /dispatch."),
        ("/decision", "No decision yet"),
        ("/models", "The day-one critic decides until gridhelm train adds one."),
        ("/what-if", "Nothing solved yet"),
    ]:
        visit.go(f"sites/quiet{view}")
        expect(visit.main).to_contain_text(words)
    visit.page.get_by_label("Load, kW").fill("40")
    visit.page.get_by_label("Minutes on or off").fill("10")
    visit.solve()
    expect(visit.main).to_contain_text("Starts, and runs at 40 kW")
    expect(visit.main).to_contain_text("The day-one critic decided")


def test_an_address_that_leads_nowhere_says_why(visit, server):
    foreign = stored_ids(server.client, site=ODD.name)[0]
    for address, words in [
        ("sites/nowhere", "There is nothing here"),
        ("sites/plant/nothing", "There is nothing here"),
        ("sites/plant/decision?id=abc", "there is no such decision"),
        (f"sites/plant/decision?id={foreign}", "That decision is for the site"),
        ("sites/plant?days=7", "No decision in this periodThe last one was for 21 Jan 2025, 15:00."),
        (
            "sites/plant?since=1/2/2025&until=2025-03-01",
            "Choose again: the address needs a since and an until",
        ),
        ("sites/plant?since=2020-01-01&until=2025-01-01", "Choose again: the period may be at most 400 days"),
        (
            "sites/plant?since=2025-01-02&until=2025-01-01",
            "Choose again: the period must end after it begins",
        ),
    ]:
        visit.go(address)
        expect(visit.main).to_contain_text(words)


def test_a_service_that_does_not_answer_is_reported_and_tried_again(visit):
    visit.page.route(SITES, lambda route: route.abort(), times=1)
    visit.go()
    expect(visit.page.get_by_role("alert")).to_contain_text("The service does not answer.")
    visit.page.route(SITES, lambda route: route.fulfill(body="<h1>Log in</h1>"), times=1)
    visit.button("Try again").click()
    expect(visit.page.get_by_role("alert")).to_contain_text("is not gridhelm's")
    visit.button("Try again").click()
    expect(visit.link("plant")).to_be_visible()


def test_a_view_that_cannot_be_refreshed_is_marked_until_it_can(new_visit, server):
    visit = new_visit(server.url).with_key("reader")
    visit.page.clock.install()
    visit.go()
    visit.page.route(SITES, lambda route: route.abort())
    visit.page.clock.fast_forward(10_000)
    stale = visit.page.get_by_text("What you see is out of date.")
    expect(stale).to_be_visible()
    expect(visit.link("plant")).to_be_visible()
    visit.page.unroute(SITES)
    visit.page.clock.fast_forward(5000)
    expect(stale).to_be_hidden()
