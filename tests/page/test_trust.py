"""The page tells the truth about live sites: trouble, causes, peaks, jobs, overrides and the saving."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.api.support import api_key, body, decide
from tests.page.fleet import CARS, EARLY, ISLE, NOW, SHOP, WORKS, YARD
from tests.page.test_ahead import topic
from tests.page.visit import PHONE, SITES, visiting

MACHINES_WORDS = re.compile(r"flexible_loads|limits_ahead|_kwh?\b|self_consume|charge_surplus|0\.00\d+ hours")


def at(hours: float) -> str:
    """From the start of the present hour."""
    return (NOW + timedelta(hours=hours)).isoformat()


def local(of, hours: float, form="%Y-%m-%dT%H:%M") -> str:
    return datetime.fromisoformat(at(hours)).astimezone(of.zone).strftime(form)


def call(server, of, load_kw=25, ahead_kw=(), **keys):
    """At the start of this hour, with the load and the price forecast to stay, but for `ahead_kw` by hour."""
    flat = {"pv_kw": 0, "import_price": 0.2}
    forecast = [{"timestamp": at(h), "load_kw": dict(ahead_kw).get(h, load_kw)} | flat for h in range(1, 49)]
    return decide(
        server.client, of, **{"timestamp": at(0), "load_kw": load_kw, "forecast": forecast} | flat | keys
    )


def job(energy_kwh, hours):
    return {"energy_kwh": energy_kwh, "deadline": at(hours)}


def card(visit, of):
    return visit.main.locator("article", has=visit.page.get_by_role("heading", name=of.name, exact=True))


def drawn(visit, text):
    return visit.main.locator(".plot").get_by_text(text, exact=True)


@pytest.fixture(scope="module")
def timed_tab(browser, server):
    """One whose clock a test moves on."""
    with visiting(browser, server.url) as shared:
        shared.page.clock.install()
        yield shared.with_key("boss")


def test_an_outage_is_on_the_card_with_how_long_the_battery_lasts_and_stays_on_the_timeline(visit, server):
    call(server, SHOP, timestamp=at(-3), grid={"available": False})
    call(server, SHOP, grid={"available": False})
    visit.go()
    expect(card(visit, SHOP).locator(".badge")).to_have_text("Grid down")
    expect(card(visit, SHOP)).to_contain_text(
        re.compile(f"last about 2 hours, until ({local(SHOP, 1, '%H')}:5|{local(SHOP, 2, '%H')}:0)")
    )
    visit.go("sites/shop?days=1")
    expect(drawn(visit, "Grid down")).to_have_count(2)
    expect(visit.main).to_contain_text("The grid is down. The battery is expected")

    call(server, SHOP)
    visit.go("sites/shop")
    expect(drawn(visit, "Grid down")).to_have_count(1)
    expect(visit.main).to_contain_text(
        re.compile(f"The grid was down in this period.*{local(SHOP, -3, '%H:%M')}")
    )


def test_trouble_ahead_sorts_first_and_the_battery_fills_for_it(visit, server):
    """A full battery carries 4 hours of the 15."""
    outage = {"from": at(2), "until": at(17), "grid": {"available": False}}
    call(server, SHOP, ess={"soc": 0}, limits_ahead=[outage])
    call(server, YARD, 20, flexible_loads={"anna": job(20, 2), "ben": job(20, 2)})
    call(server, ISLE)
    visit.go()
    expect(card(visit, SHOP)).to_contain_text(re.compile("Unserved load ahead.*unserved for 1[1-5] hours"))
    expect(card(visit, YARD)).to_contain_text(re.compile(r"Jobs will be short.*will be [\d.]+ kWh short"))
    expect(card(visit, YARD)).not_to_contain_text("Unserved load ahead")
    expect(card(visit, YARD)).not_to_contain_text(MACHINES_WORDS)
    names = visit.main.locator("article h2").all_inner_texts()
    assert max(names.index("shop"), names.index("yard")) < min(names.index("plant"), names.index("isle"))

    visit.go("sites/shop/decision")
    expect(visit.main.locator(".lead")).to_contain_text(
        re.compile("^ess charges 50 kW to be ready for the outage")
    )
    visit.go("sites/shop")
    expect(drawn(visit, "Outage")).to_be_visible()


def test_a_missed_job_warns_and_its_penalty_is_not_in_the_cost(visit, server):
    call(server, YARD, 0, timestamp=at(-2), flexible_loads={"anna": job(19, -1)})
    call(server, YARD, 0)
    visit.go()
    expect(card(visit, YARD)).to_contain_text(
        re.compile(
            "Job missed today.*Cost today2.00.*Saving today0.00.*Penalties today90.00.*short, by 9 kWh"
        )
    )


def test_a_battery_that_is_kept_for_a_peak_says_so_and_the_peak_links_to_its_decision(visit, server):
    last_month = NOW.replace(day=1, hour=0) - timedelta(hours=1)
    call(server, WORKS, 150, timestamp=last_month.isoformat(), ess={"available": False})
    setter = call(server, WORKS, 100, {1: 150, 2: 150}, ess={"soc": 1}, grid={"peak_kw": {"monthly": 100}})
    visit.go("sites/works/decision")
    expect(visit.main.locator(".lead")).to_contain_text(
        re.compile("^ess rests because its charge is kept for a peak")
    )
    visit.go(f"sites/works?since={last_month:%Y-%m-%d}&until={local(WORKS, 48, '%Y-%m-%d')}")
    expect(visit.main.locator(".figures")).to_contain_text("Peak, monthly100 kW")
    visit.link("Set on").click()
    expect(visit.main).to_contain_text(setter["id"])


def test_each_car_has_its_times_a_short_one_comes_first_and_a_fold_stays_open(timed_tab, server):
    visit, jobs = timed_tab, {name: job(5, 9) for name in CARS} | {"van5": job(150, 10)}
    call(server, YARD, 0, flexible_loads=jobs)
    visit.go("sites/yard/decision")
    lines = topic(visit, "Jobs").locator("p")
    expect(lines.first).to_contain_text(re.compile("^van5: 150 kWh.*will be 50 kWh short"))
    expect(lines.nth(1)).to_contain_text(re.compile(r"It runs .*until \d\d:\d\d, and is then done"))
    expect(visit.main).not_to_contain_text(MACHINES_WORDS)
    visit.main.get_by_text("4 more").click()
    before = lines.last.element_handle()
    visit.page.clock.fast_forward(10_000)
    before.wait_for_element_state("hidden")
    expect(lines.last).to_be_visible()


def test_on_a_phone_the_coming_day_and_a_what_ifs_answer_are_in_view(new_visit, server):
    call(server, YARD, 5, flexible_loads={"anna": job(5, 3)})
    visit = new_visit(server.url, **PHONE).with_key("reader")
    visit.go("sites/yard")
    coming = visit.main.locator(".coming p")
    expect(coming).to_have_text(
        re.compile(r"^The job is done by \d\d:\d\d\. The site imports 1[23][\d.]+ kWh, at up to .*W\.$")
    )
    expect(coming).to_be_in_viewport()

    visit.go("sites/yard/what-if")
    visit.page.get_by_label("Time", exact=True).fill(local(YARD, 4))
    visit.solve()
    expect(visit.page.get_by_role("alert")).to_contain_text("Deadline: it has passed")
    expect(visit.page.get_by_role("alert")).to_be_in_viewport()
    visit.page.get_by_label("Time", exact=True).fill(local(YARD, 1))
    visit.solve()
    expect(visit.main.locator(".lead")).to_be_in_viewport()


def test_a_what_if_is_the_stored_decision_until_the_time_changes_and_then_the_apis(visit, server):
    call(server, WORKS, 100, timestamp=at(0), grid={"peak_kw": {"monthly": 180}, "interval_kwh": 70})
    visit.go("sites/works/what-if")
    visit.solve()
    expect(visit.main).to_contain_text(re.compile("this is the stored decision.*180 kW so far"))
    assert not any("/dispatch" in url for url in visit.requested)

    visit.page.get_by_label("Time", exact=True).fill(local(WORKS, 24 * 40))
    visit.page.get_by_label("Keep that request's").uncheck()
    with visit.page.expect_response(re.compile("dry_run")) as solved:
        visit.solve()
    asked = body(WORKS, timestamp=at(24 * 40), load_kw=100, pv_kw=0)
    expected = server.client.post("/dispatch?dry_run=true", json=asked).json()
    assert {key: solved.value.json()[key] for key in expected} == expected


def test_a_what_if_makes_up_no_reading_after_a_rename_or_without_the_database(visit, server):
    fleet = server.client.get("/sites?site=shop").json()
    (shop,) = fleet["sites"]
    shop["activity"]["last_decision"] = server.client.get(f"/decisions/{call(server, SHOP)['id']}").json()
    shop["definition"]["batteries"][0]["name"] = "new"
    visit.page.route(SITES, lambda route: route.fulfill(json=fleet))
    for words in ("has no reading for new", "The database does not answer"):
        visit.go(f"sites/shop/what-if?{len(words)}")
        expect(visit.main).to_contain_text(words)
        expect(visit.page.get_by_label("SOC, %")).to_have_value("")
        shop["activity"] = None


def test_the_models_view_follows_a_rollback(timed_tab, server):
    versions = [
        each["version"] for each in server.client.get("/models").json()["models"] if each["site"] == "plant"
    ]
    timed_tab.go("sites/plant/models")
    for version in versions:
        server.client.post(f"/models/plant/{version}/activate")
        timed_tab.page.clock.fast_forward(10_000)
        expect(timed_tab.main.locator(".versions tr", has_text="Active")).to_contain_text(version)
        timed_tab.page.wait_for_selector("figure .point, p:text('recorded none')")


def test_an_island_has_no_grid_and_no_price_and_a_silent_site_says_so(visit, server):
    call(server, ISLE)
    visit.go("sites/isle")
    expect(drawn(visit, "Plan")).to_be_visible()
    expect(visit.main).not_to_contain_text(re.compile("Price per kWh|Import price|Grid|silent"))
    visit.go("sites/plant?since=2025-01-21T12:00:00Z&until=2025-01-21T12:00:08Z")
    expect(visit.main).to_contain_text(re.compile("The site is silent.*over 8 seconds"))


def test_decisions_stamped_an_hour_ahead_get_the_badge_and_one_figure_for_today(visit, server):
    for minutes in range(-30, 61, 15):
        decide(server.client, EARLY, timestamp=(NOW + timedelta(minutes=minutes)).isoformat(), load_kw=10)
    visit.go()
    expect(card(visit, EARLY).locator(".badge")).to_have_text("Stamped in the future")
    today = card(visit, EARLY).locator(".figure", has_text="Cost today").locator("dd").inner_text()
    visit.go("sites/early?days=1")
    assert visit.main.locator(".figure", has_text="decisions").locator("dd").inner_text() == today


def test_a_hung_service_is_told_within_seconds_and_an_error_goes_once_it_is_back(timed_tab):
    visit, hanging = timed_tab, []
    visit.go("sites/quiet/decision")
    visit.page.route(SITES, lambda route: hanging.append(route), times=1)
    with visit.page.expect_request(SITES):
        visit.page.clock.fast_forward(10_000)
    visit.page.clock.fast_forward(4000)
    expect(visit.page.get_by_text("The service is slow to answer.")).to_be_visible()

    visit.page.route(SITES, lambda route: route.abort(), times=1)
    visit.link("What if").click()
    expect(visit.main).to_contain_text("This cannot be shown")
    visit.page.clock.fast_forward(5000)
    expect(visit.button("Solve")).to_be_visible()


def test_what_was_typed_is_forgotten_with_the_key(timed_tab):
    visit, load = timed_tab, timed_tab.page.get_by_label("Load, kW")
    visit.go("sites/plant/what-if")
    load.fill("333")
    visit.link("Decision").click()
    visit.button("Forget key").click()
    visit.page.get_by_label("API key").fill(api_key("boss"))
    visit.page.keyboard.press("Enter")
    expect(visit.link("Earlier decision")).to_be_visible()
    visit.page.evaluate("history.back()")
    expect(load).to_have_value("150")


def test_an_override_shows_its_cost_first_and_then_stands_on_the_card_and_in_explanations(visit, server):
    readings = {"ess": {"soc": 0}, "grid": {"peak_kw": {"monthly": 100}, "interval_kwh": 0}}
    call(server, WORKS, 100, **readings)
    visit.go("sites/works/overrides")
    visit.button("Show the cost").click()
    expect(visit.page.get_by_role("alert")).to_have_text("Until: enter a date and a time")
    visit.page.get_by_label("Until").fill(local(WORKS, 5))
    visit.button("Show the cost").click()
    expect(visit.main).to_contain_text(re.compile(r"cost about [\d,.]+ more.*monthly will be 1[5-9]\d"))
    assert server.client.get("/sites/works/overrides").json() == {"overrides": {}}
    visit.button("Confirm").click()
    expect(visit.main).to_contain_text("with the role admin")

    call(server, WORKS, 100, **readings)
    for address in ("", "sites/works/decision", "sites/works"):
        visit.go(address)
        expect(visit.main).to_contain_text(
            re.compile("Override keep-full: from now .* ess is to hold at least 100%")
        )
    expect(drawn(visit, "Override")).to_be_visible()
    visit.link("Change").click()
    visit.button("End keep-full").click()
    expect(visit.main).to_contain_text("None stands")


def test_a_trial_is_told_and_a_months_report_is_saved(visit, server):
    for hours in range(-8, 1):
        call(server, SHOP, 240, timestamp=at(hours))
    visit.go()
    expect(card(visit, SHOP)).to_contain_text(
        re.compile("Saving today–orders were not followed.*does not follow")
    )
    visit.go("sites/plant?since=2025-01-21&until=2025-01-22")
    expect(visit.main.locator(".figures")).to_contain_text("against the inverter's own rule")
    with visit.page.expect_download() as saving:
        visit.button("Owner's report").click()
    assert saving.value.suggested_filename == "plant-2025-01.html"
    assert "With gridhelm the bill is" in saving.value.path().read_text()


def test_warnings_lose_the_names_of_fields(visit):
    visit.go("sites/quiet")
    plainly = "async message => (await import('./page/messages.js')).plainly(message)"
    for message, words in [
        ("flexible_loads.anna: 5 kWh cannot be delivered.", "anna: 5 kWh cannot be delivered."),
        ("flexible_loads.a_b.power_kw is missing.", "a_b's power reading is missing."),
        ("flexible_loads: 9 kWh are owed.", "Jobs: 9 kWh are owed."),
        ("limits_ahead[2].until has passed.", "The end of an announced limit has passed."),
        ("load_kw is 9. Send the same timestamp again.", "The load is 9. Send the same time again."),
    ]:
        assert visit.page.evaluate(plainly, message) == words
